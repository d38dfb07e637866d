"""The one selection, as a Python object and as the short text that the front end passes around.

`op:12`, `value:3`, `finding:0`, `collective:2`, `line:14:file.py`. An op or value of another version of
the program ends in that version's name, as in `op:12@v7`. `provisional:0` is a finding that was shown
before the compile ended, and `diagnosed:0` one that a diagnosis gave.
"""

from typing import Any

from .._analysis.collectives import Collective
from .._analysis.rules import Finding
from .._errors import ShardvizError
from .._lazy import once, remembered
from .._model import Op, Source, Value
from .._model.source import place_label
from .._report.core import ReportCore
from .program_versions import ProgramVersions
from .protocol import Answer, Hyperlink
from .source_text import code_at

Selected = Op | Value | Finding | Collective | Source


class CodeLine(Answer):
    """A line of the user's code."""

    def __init__(self, source: Source, select: Hyperlink) -> None:
        self.label: str = place_label(source)
        self.code: str = code_at(source)[:200]
        self.select: Hyperlink = select


class Selections:
    """Turns the things of one report into selections, and back."""

    def __init__(self, report: ReportCore, versions: ProgramVersions) -> None:
        self._report, self._versions = report, versions
        # The findings that were shown before the compile ended.
        self.provisional: list[Finding] = []
        self.diagnosed: list[Finding] = []

    @once
    def _collective_numbers(self) -> dict[Collective, int]:
        """The position of each of the report's collectives."""
        return {collective: number for number, collective in enumerate(self._report.collectives)}

    def identify(self, thing: Any, version: str | None = None) -> Hyperlink:
        """The link to a thing of this report, or to an op or a value of the named version of its program."""
        report = self._report
        if version and isinstance(thing, Op):
            return Hyperlink(f"op:{thing.index}@{version}")
        if version:
            return Hyperlink(f"value:{self._versions.program(version).value_numbers[thing]}@{version}")
        if isinstance(thing, Op) and report.program.has(thing):
            return Hyperlink(f"op:{thing.index}")
        if isinstance(thing, Source):
            return Hyperlink(f"line:{thing.line}:{thing.file}")
        if isinstance(thing, str):
            thing = report.program.find_value(thing)
        if isinstance(thing, Value) and thing in report.program.value_numbers:
            return Hyperlink(f"value:{report.program.value_numbers[thing]}")
        if isinstance(thing, Finding) and thing in self.provisional:
            return Hyperlink(f"provisional:{self.provisional.index(thing)}")
        if isinstance(thing, Finding) and thing in report.findings:
            return Hyperlink(f"finding:{report.findings.index(thing)}")
        if isinstance(thing, Finding) and thing in self.diagnosed:
            return Hyperlink(f"diagnosed:{self.diagnosed.index(thing)}")
        if isinstance(thing, Collective) and thing in self._collective_numbers:
            return Hyperlink(f"collective:{self._collective_numbers[thing]}")
        raise ShardvizError(
            f"Cannot select {thing!r}. Choose an op, value, finding, collective or source line of this report, "
            "or the name of a value."
        )

    @remembered
    def place(self, source: Source) -> CodeLine:
        """Describes a line. That is kept, since reading a line looks at its file again."""
        return CodeLine(source, self.identify(source))

    def resolve(self, selection: str) -> Selected:
        """The thing that a selection stands for."""
        kind, _, rest = selection.partition(":")
        if kind == "line":
            line, _, file = rest.partition(":")
            return Source(file, int(line))
        number, _, version = rest.partition("@")
        if kind in ("op", "value"):
            program = self._versions.program(version or "program")
            return program.ops[int(number)] if kind == "op" else program.values[int(number)]
        if kind == "collective":
            return self._report.collectives[int(number)]
        if kind == "finding":
            return self._report.findings[int(number)]
        return (self.provisional if kind == "provisional" else self.diagnosed)[int(number)]
