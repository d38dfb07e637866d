"""The header, and what the explorer needs once the compile is over."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct

from ..._analysis.cost.memory import Memory
from ..._compile.hardware import known_names
from ..._model.source import with_cell_names
from ..._profile.observations import headline
from ..._report.changes import ChangedFigure, Changes
from ..._report.core import ReportCore
from ..._report.summary import title_of
from ..._search.printing.code import as_code
from ..._words import byte_size, counted, duration
from ..premises import Premise, premises
from ..protocol import Answer, Tone, endpoint, saved_endpoint
from ..report_view import ReportView
from .findings import FindingList
from .panel import Panel

_MOST_SHARDINGS = 40


class Header(Answer):
    """What is known of a report at once."""

    def __init__(self, view: ReportView) -> None:
        report, program, hardware = view.report, view.report.program, view.report.hardware
        mesh = program.named_mesh if program.format != "ifrt" else None
        self.report: int = view.number
        self.title: str = title_of(report)
        self.format: str = program.format
        self.mesh: list[tuple[str, int]] = list(mesh.shown_axes) if mesh else []
        self.devices: str = counted(program.device_count, "device")
        self.backend: str | None = report.compile.backend
        # Its name, and its description.
        self.hardware: tuple[str, str] | None = (str(hardware), repr(hardware)) if hardware else None
        self.presets: Sequence[str] = known_names() if program.format != "ifrt" else ()
        self.axes: dict[str, int] = view.palette.numbers
        self.ops: str = counted(len(program.ops), "op")
        self.inputs: str | None = byte_size(report.input_bytes) if program.inputs else None
        self.warnings: list[str] = list(map(with_cell_names, report.warnings_so_far))
        self.ready: bool = view.is_ready
        self.has_profile: bool = report.measured is not None
        self.has_job: bool = report.job is not None


class HeaderFigure(Struct):
    """A figure, with its caveats in `tip`, and the `tab` that explains it."""

    name: str
    value: str
    tip: str
    tab: str
    alert: bool = False


class ComparedFigure(Answer):
    """One figure of a what-if against its parent's, in words."""

    def __init__(self, figure: ChangedFigure, memory: Memory) -> None:
        name, before, after, growth = figure
        self.text: str = f"{name} {before} → {after}"
        self.tone: Tone = "plain" if not growth else "good" if growth < 0 else "bad"
        if name == "Peak" and memory.fits is False:
            self.tone = "bad"
        elif name == "Peak" and memory.verdict.startswith("may"):
            self.text += f" ({memory.verdict})"
            self.tone = "bad" if self.tone == "bad" else "warn"
        elif growth is not None and before == after:
            # A change that rounding hides would show as "12 GiB → 12 GiB", in red.
            self.text, self.tone = f"{name} {'about the same' if growth else 'unchanged'}", "plain"


class WhatIfOutcome(Answer):
    """How a report differs from its `parent`. Each tuple has a name, and what it was before and is after."""

    def __init__(self, view: ReportView, parent: ReportCore, changes: Changes) -> None:
        self.parent: int = view.session.adopt(parent)
        self.premises: list[Premise] = premises(view.report)
        shardings = [(name, *pair) for name, pair in changes.shardings.items()]
        # Specs alone would give another program where the mesh or a constraint has changed too.
        self.has_only_specs: bool = not replace(view.report.change, shardings={})
        self.chained: bool = parent.origin is not None
        self.resharded: int = len(changes.shardings)
        self.shardings: list[tuple[str, str, str]] = shardings[:_MOST_SHARDINGS]
        self.collectives: list[tuple[str, int, int]] = [(n, *pair) for n, pair in changes.collectives.items()]
        self.sizes: list[ComparedFigure] = [ComparedFigure(f, view.report.memory) for f in changes.figures()]
        self.fixed: list[str] = [finding.title for finding in changes.fixed]
        self.introduced: list[str] = [finding.title for finding in changes.introduced]


class FinalResults(FindingList):
    """What waits for the compile."""

    def __init__(self, view: ReportView) -> None:
        super().__init__(view)
        report, origin, changes = view.report, view.report.origin, view.report.changes
        outcome = WhatIfOutcome(view, origin.report, changes) if changes and origin else None
        self.collectives: int = len(report.collectives)
        self.figures: list[HeaderFigure] = _figures(report)
        self.warnings: list[str] = list(map(with_cell_names, report.warnings))
        self.changes: WhatIfOutcome | None = outcome


class OverviewPanel(Panel):
    @saved_endpoint
    def header(self) -> Header:
        """The first thing that the front end asks about a report that it opens."""
        self._view.session.note_opened(self._view)
        return Header(self._view)

    @saved_endpoint
    def results(self) -> FinalResults:
        return FinalResults(self._view)

    @endpoint
    def code(self) -> str:
        """All that a what-if has changed, as code."""
        report = self._report
        assert report.subject
        return as_code(report.change, report.subject, report.hardware)

    @endpoint
    def figures(self) -> list[HeaderFigure]:
        return _figures(self._report)


def _figures(report: ReportCore) -> list[HeaderFigure]:
    """The header's figures."""
    estimate, memory, figures = report.estimate, report.memory, []
    if report.measured:
        tip = f"One call takes {headline(report.measured)}."
        figures.append(HeaderFigure("measured", duration(report.measured.profile.seconds), tip, "Time"))
    if estimate.seconds is not None:
        tip = "\n".join(
            [f"The step takes {estimate.headline}.", estimate.summary, *estimate.assumptions]
        ).replace("`", "")
        value = ("≥ " if estimate.gap_count else "≈ ") + duration(estimate.seconds)
        name = f"step time: {estimate.range_text}" if estimate.range_text else "step time, estimated"
        figures.append(HeaderFigure(name, value, tip, "Time"))
    if memory.peak:
        name = f"peak: {memory.verdict}" if memory.verdict else "peak / device"
        capacity = f" of {byte_size(memory.capacity)}" if memory.capacity else ""
        value = f"{'≈ ' * memory.estimated}{byte_size(memory.peak)}{capacity}"
        tip = f"The most memory in use on one device, {memory.basis_and_range}. {memory.caveat}"
        figures.append(HeaderFigure(name, value, tip, "Memory", alert=memory.fits is False))
    if estimate.wire_bytes is not None:
        tip = "What one device sends in one call, by the ring algorithms"
        figures.append(HeaderFigure("on the wire", byte_size(estimate.wire_bytes), tip, "Collectives"))
    if estimate.seconds is None and report.traffic is not None:
        tip = "Bytes of the collectives' results on one device, in one call"
        figures.append(HeaderFigure("traffic", byte_size(report.traffic), tip, "Collectives"))
    return figures
