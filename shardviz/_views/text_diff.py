"""A quick diff of two modules that parses neither. A saved page has it where the full one would take too long."""

import re
from collections import Counter
from typing import Any

from .._analysis.diff import without_noise
from .._words import clipped, counted

_NAME = re.compile(r"%[\w.$#-]+")
_MOST_ROWS, _LONGEST_LINE = 100, 400
# In characters: about how long a block is, and how far ahead it is looked for.
_BLOCK, _REACH = 2000, 100_000
# After this many blocks in a row that the other text lacks, the rest is compared by the line.
_MOST_MISSES = 30
_Span = tuple[int, int]


def _unmatched(lines: dict[int, str], others: dict[int, str]) -> list[int]:
    """The numbers of the lines that `others` lacks, each of those matching one line at most."""
    spare, numbers = Counter(others.values()), []
    for number, line in lines.items():
        spare[line] -= 1
        if spare[line] < 0:
            numbers.append(number)
    return numbers


def _unshared(before: str, after: str) -> tuple[list[_Span], list[_Span]]:
    """Runs of whole lines in each text. What lies between them is the same in both.

    Most passes change a few lines in thousands, and comparing blocks is far faster than looking each line up.
    """
    old: list[_Span] = []
    new: list[_Span] = []
    at = other = misses = 0
    while at < len(before) and misses < _MOST_MISSES:
        end = before.find("\n", at + _BLOCK) + 1 or len(before)
        block = before[at:end]
        found = _start_of(block, after, other)
        if found is None:
            old.append((at, end))
            misses += 1
        else:
            new += [(other, found)] * (found > other)
            other, misses = found + len(block), 0
        at = end
    return [*old, (at, len(before))], [*new, (other, len(after))]


def _start_of(block: str, text: str, start: int) -> int | None:
    """Where the block's lines stand in the text, at the line that begins at `start` or soon after it."""
    if not block.endswith("\n"):
        return None
    if text.startswith(block, start):
        return start
    newline = text.find("\n" + block, start, start + _REACH)
    return newline + 1 if newline >= 0 else None


def _lines_in(text: str, spans: list[_Span]) -> dict[int, str]:
    """Those that have a name, by their numbers from 0."""
    lines: dict[int, str] = {}
    at = number = 0
    for start, end in spans:
        number += text.count("\n", at, start)
        found = text[start:end].split("\n")
        lines |= {n: line for n, line in enumerate(found, number) if "%" in line}
        at, number = end, number + len(found) - 1
    return lines


def _bare(lines: dict[int, str], shared: set[str]) -> dict[int, str]:
    """Those that are not shared, without their names and metadata."""
    return {n: _NAME.sub("%", without_noise(line)) for n, line in lines.items() if line not in shared}


def _shared(old: dict[int, str], new: dict[int, str]) -> set[str]:
    """The lines that both have equally often. In MLIR, several functions may have the same line."""
    return {line for line, _ in Counter(old.values()).items() & Counter(new.values()).items()}


def text_diff(before: str, after: str) -> dict[str, Any]:
    """The lines that only one text has, apart from names and metadata, in the form that `diff.text` gives."""
    sides = list(map(_lines_in, (before, after), _unshared(before, after)))
    shared = _shared(*sides)
    old, new = (_bare(lines, shared) for lines in sides)
    removed, added = _unmatched(old, new), _unmatched(new, old)
    # By how far through its text each line is, which keeps a line near the one that replaced it.
    lengths = [text.count("\n") + 1 for text in (before, after)]
    edits = sorted(
        (n / lengths[side], side, n) for side, numbers in enumerate((removed, added)) for n in numbers
    )
    rows = []
    for _, side, n in edits[:_MOST_ROWS]:
        line = clipped(without_noise(sides[side][n]), _LONGEST_LINE)
        numbers, shown = ([None, n + 1], [None, line]) if side else ([n + 1, None], [line, None])
        rows.append({"skipped": 0, "changed": True, "numbers": numbers, "texts": shown})
    note = (
        "To keep saving quick, this page compares only the text of this pass, which misses an op that just takes "
        "another operand. The full diff needs a kernel."
    )
    if len(edits) > len(rows):
        note += f" These are the first {len(rows)} of {len(edits):,} lines."
    summary = f"{counted(len(added), 'line')} added, {len(removed):,} removed"
    return {"summary": summary, "note": note, "rows": rows, "page": 0, "pages": 1, "oneSided": True}
