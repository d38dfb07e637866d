"""HLO text as a stream of statements. hlo.py links them into a graph.

jaxlib's parser gives few attributes and takes only whole modules in the syntax of its own version,
so this one is ours. It is as lenient as that one about spacing, `%`, operand shapes and comments.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from .._errors import ShardvizError, error_at
from .brackets import GROUP, NUMBER, SPACE, STRING, check_nesting

NAME = r"[A-Za-z_][\w.\-]*+"
_MESH_GROUPS = rf"mesh{GROUP}(?:,\s*device_ids={GROUP})?+\s*+{GROUP}"
_VALUE = rf"""(?:{_MESH_GROUPS}|(?:[^\s,\[\](){{}}"]++|{STRING}|{GROUP})++)"""
_ATTRIBUTES = rf"(?:{SPACE},{SPACE}{NAME}\s*+=\s*+{_VALUE})*+"
_SHAPE = rf"(?:(?=\(){GROUP}|\w++{GROUP}(?:\s*+(?=\{{[\d,\s]*+[:}}]){GROUP})?+)"
_ATTRIBUTE = re.compile(rf",{SPACE}({NAME})\s*+=\s*+({_VALUE})")
_HEADER = re.compile(rf"{SPACE}HloModule\s++([^\s,]++)({_ATTRIBUTES})")
_TABLE = re.compile(
    rf"{SPACE}(FileNames|FunctionNames|FileLocations|StackFrames)\b((?:\s++{NUMBER}\s++(?:{STRING}|{GROUP}))*+)"
)
_ROW = re.compile(rf"({NUMBER})\s++({STRING}|{GROUP})")
_COMPUTATION = re.compile(rf"{SPACE}(ENTRY\s++)?+%?({NAME})\s*+(?:(?=\(){GROUP}\s*+->\s*+{_SHAPE}\s*+)?+\{{")
# An instruction on a line of its own, as XLA prints it. The usual shapes and operands come first, for speed.
_PRINTED = re.compile(
    rf"""\n  (ROOT |)%({NAME}) = (\w++\[[\d,]*+\](?:\{{[\d,]*+\}})?+(?= )|{_SHAPE}) ([a-z][\w\-]*+)"""
    rf"""(\([%\w.\-, #]*+\)|(?=\(){GROUP})(.*+)"""
)
# The empty group marks where the instruction starts.
_INSTRUCTION = re.compile(
    rf"{SPACE}()(ROOT\s++)?+%?({NAME})\s*+=\s*+({_SHAPE})?+\s*+([a-z][\w\-]*+)\s*+(?=\()({GROUP})({_ATTRIBUTES})"
)
_CLOSE = re.compile(rf"{SPACE}\}}{_ATTRIBUTES}")
_SPACE = re.compile(SPACE)
_LOOKS_LIKE_INSTRUCTION = re.compile(rf"^[ \t]*+(?:ROOT\s++)?+%?{NAME} = (?:\(|\w++\[)", re.MULTILINE)


# `ROOT` or nothing, its name, shape, opcode, `(operands)` and attributes.
Instruction: TypeAlias = tuple[str, ...]


@dataclass
class Computation:
    name: str
    is_entry: bool
    instructions: list[Instruction] = field(default_factory=list)
    # Where each instruction starts in the text. Empty if they were read by the line.
    offsets: list[int] = field(default_factory=list)
    # Where its instructions start, if they were skipped. `HloText.read_instructions` takes that.
    skipped_at: int | None = None


def attributes_of(text: str, *, checked: bool = True) -> dict[str, str]:
    """`checked` says that the text is known to hold attributes and nothing else."""
    parts = _ATTRIBUTE.split(text)
    if not checked and any(parts[::3]):
        raise ShardvizError("expected attributes")
    return dict(zip(parts[1::3], parts[2::3]))


class HloText:
    def __init__(self, text: str, by_line: bool) -> None:
        """`by_line` takes the rest of an instruction's line for its attributes, unchecked, which is much faster."""
        self.text = text
        # How much text may still be searched in vain for computations that are laid out as XLA prints them.
        self._patience = len(text) if by_line else 0
        header = _HEADER.match(text)
        self.name = header[1] if header else "module"
        self.attributes = attributes_of(header[2]) if header else {}
        self.at = header.end() if header else 0
        self.tables: dict[str, dict[int, str]] = {}
        # Whether the text stops in the middle of the module.
        self.cut_off = False
        self._read_tables()

    def _read_tables(self) -> None:
        while table := _TABLE.match(self.text, self.at):
            self.tables[table[1]] = {int(number): row for number, row in _ROW.findall(table[2])}
            self.at = table.end()

    def computations(self, skip: Callable[[str, str], bool] | None = None) -> Iterator[Computation]:
        """Afterwards `at` is where the module ends, and log lines may follow.

        `skip` is given a computation's name and the text of its instructions, and says whether to leave them unread.
        """
        text = self.text
        seen_entry = False
        while opening := _COMPUTATION.match(text, self.at):
            computation = Computation(opening[2], bool(opening[1]))
            seen_entry |= computation.is_entry
            start = opening.end()
            end = text.find("\n}", start) if skip else -1
            if skip and end > 0 and text.startswith("\n}\n\n", end) and skip(opening[2], text[start:end]):
                computation.skipped_at, self.at = start, end + 2
                yield computation
                continue
            at = self.read_instructions(computation, start)
            closing = _CLOSE.match(text, at)
            self.at = closing.end() if closing else at
            if not closing:
                self._stop("expected an instruction, such as `name = f32[2] add(a, b)`, or '}'")
                self.cut_off = True
                # A last line with no end may have lost attributes, or half of a callee's name.
                if computation.instructions and not text.startswith(("\n", "\r"), at):
                    computation.instructions.pop()
                    self.at = computation.offsets.pop()
                yield computation
                return
            yield computation
            self._read_tables()
        if not seen_entry:
            self._stop("expected a computation, such as `ENTRY main {`")
            # jaxlib takes the last computation for the entry, but a dump always marks its own.
            self.cut_off = "entry_computation_layout" in self.attributes

    def read_instructions(self, computation: Computation, start: int) -> int:
        """Adds those from `start` on to the computation, and returns where they end."""
        at = self._read_by_line(computation, start)
        while found := _INSTRUCTION.match(self.text, at):
            computation.instructions.append(found.groups("")[1:])
            computation.offsets.append(found.start(1))
            at = found.end()
        return at

    def _read_by_line(self, computation: Computation, start: int) -> int:
        """Reads all the instructions and returns where they end, or reads none and returns `start`."""
        if self._patience <= 0 or not self.text.startswith("\n  ", start):
            return start
        end = self.text.find("\n}", start)
        lines = _PRINTED.findall(self.text, start, end) if end >= 0 else []
        if lines and len(lines) == self.text.count("\n", start, end):
            computation.instructions = lines
            return end
        self._patience -= end - start if end >= 0 else len(self.text)
        return start

    def _stop(self, expected: str) -> None:
        """Text that cannot be read is the end of the module only if no instruction comes after it."""
        at = _SPACE.match(self.text, self.at).end()  # type: ignore[union-attr]
        check_nesting(self.text, at)
        line_end = self.text.find("\n", at)
        rest = self.text[line_end:] if line_end >= 0 else ""
        if _LOOKS_LIKE_INSTRUCTION.search(rest) or re.search(r"^[ \t]*\}", rest, re.MULTILINE):
            raise error_at(self.text, at, expected)
