"""The Memory tab: what one device holds over the course of a call."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from itertools import accumulate, groupby

from ..._analysis.cost.memory import KINDS, Buffer
from ..._analysis.cost.memory.buffers import REST, Describer
from ..._analysis.cost.memory.schedule import Schedule, Span
from ..._model import Op
from ..._model.scopes import scope_path
from ..._model.source import place_label
from ..._parse.attributes.loops import trip_count
from ..._words import byte_size
from ..graph.cards import type_runs
from ..graph.layers import by_layer
from ..protocol import Answer, Hyperlink, Runs, saved_endpoint
from ..report_view import ReportView
from .panel import Panel

# The chart is about this many pixels wide.
_MOST_COLUMNS = 400
# Below this share of the fullest moment, a temporary is counted in the chart and has no row.
_SMALLEST_SHARE = 1e-5


class BufferRow(Answer):
    """The same array of each layer, or a group of arguments or outputs."""

    def __init__(self, name: str, buffer: Buffer, view: ReportView) -> None:
        thing = buffer.value or buffer.op or next(iter(buffer.sources), None)
        self.name: str = name
        self.group: str | None = buffer.group
        self.kind: str = buffer.kind
        self.local: str = str(buffer.type or "")
        self.runs: Runs | None = type_runs(buffer.value) if buffer.value else None
        self.stacked: bool = buffer.stacked
        self.place: str = place_label(buffer.sources[0]) if buffer.sources else ""
        self.scope: str = scope_path(buffer.scope, 3)
        self.select: Hyperlink | None = view.identify(thing) if thing else None


class MemoryChart(Answer):
    """What is live in each column. A range of columns is its first, and the one after its last.

    It holds every column, so picking one needs no kernel.
    """

    def __init__(self, schedule: Schedule, describer: Describer, view: ReportView) -> None:
        moments = _columns(schedule)
        self.fullest: int = moments.index(schedule.fullest)
        self.phases: list[tuple[str, int, int]] = _phases([describer.phases[at] for at in moments])
        self.loops: list[tuple[int | None, int, int]] = _loops([schedule.moments[at] for at in moments])
        # The largest array that is written in each.
        self.columns: list[str] = [""] * len(moments)
        self.rows: list[BufferRow] = []
        # Each has its row, its range, its bytes, and its value's number.
        self.spans: list[tuple[int, int, int, int, int | None]] = []
        smallest = _SMALLEST_SHARE * schedule.live_bytes[schedule.fullest]
        by_kind: dict[str, list[Span]] = {kind: [] for kind in KINDS}
        listed: list[tuple[Buffer, int, int, int]] = []
        for span in sorted(schedule.spans, key=lambda span: -span.bytes):
            first, end = bisect_left(moments, span.start), bisect_left(moments, span.end)
            if first == end:
                continue
            buffer = describer.buffer(span)
            by_kind[buffer.kind].append(span)
            if span.start == moments[first] and buffer.kind != "argument":
                self.columns[first] = self.columns[first] or buffer.name
            if span.bytes >= smallest or buffer.group:
                listed.append((buffer, first, end, span.bytes))
        rows = by_layer(listed, lambda each: each[0].group or each[0].name, lambda each: _row_key(each[0]))
        for row, (name, alike) in enumerate(rows):
            largest = alike[0][0]
            self.rows.append(BufferRow(largest.name if largest.group else name, largest, view))
            for buffer, first, end, size in alike:
                value = view.report.program.value_numbers[buffer.value] if buffer.value else None
                self.spans.append((row, first, end, size, value))
        totals = {kind: schedule.totals(of_kind) for kind, of_kind in by_kind.items()}
        # Each kind, its words, and its bytes in each column.
        self.kinds: list[tuple[str, str, list[int]]] = [
            (kind, words, [totals[kind][at] for at in moments]) for kind, words in KINDS.items()
        ]


class MemoryTimeline(Answer):
    def __init__(self, view: ReportView) -> None:
        memory, use = view.report.memory, view.report.results.memory
        chart = MemoryChart(use.schedule, use.describer, view) if use.schedule and use.describer else None
        self.peak: int | None = memory.peak
        self.capacity: int | None = memory.capacity
        self.fits: bool | None = memory.fits
        self.basis: str = memory.basis_and_range
        self.verdict: str = memory.verdict
        self.chart: MemoryChart | None = chart
        self.caveat: str = memory.caveat
        if use.rest > (memory.peak or 0) / 100 and not use.buffers_are_estimated:
            self.caveat += f" Besides these arrays the peak has {byte_size(use.rest)} of {REST}."
        if chart and use.buffers_are_estimated and not memory.estimated:
            self.caveat += " The compiler's list of buffers is not at hand, so the chart is estimated."


class MemoryPanel(Panel):
    @saved_endpoint
    def timeline(self) -> MemoryTimeline:
        return MemoryTimeline(self._view)


def _row_key(buffer: Buffer) -> Hashable:
    """What the buffers of one row share besides their name: an array of each layer, or a group of arguments."""
    return buffer.kind, buffer.group or (buffer.type, buffer.sources[:1])


def _columns(schedule: Schedule) -> list[int]:
    """The moments to draw: those at which an array is written, and of too many the fullest of each stretch."""
    moments = sorted({0, schedule.fullest, *(span.start for span in schedule.spans)})
    width = -(-len(moments) // _MOST_COLUMNS)
    stretches = (moments[start : start + width] for start in range(0, len(moments), width))
    return [max(stretch, key=schedule.live_bytes.__getitem__) for stretch in stretches]


def _phases(phases: Sequence[str]) -> list[tuple[str, int, int]]:
    """Each phase's name and range of columns. XLA moves a few ops across, so the borders are best fits."""
    if "backward" not in phases:
        return []

    def border(earlier: set[str], start: int) -> int:
        leads = list(accumulate((1 if phase in earlier else -1 for phase in phases[start:]), initial=0))
        return start + leads.index(max(leads))

    first = next(index for index, phase in enumerate(phases) if phase)
    backward = border({"forward"}, first)
    after = border({"forward", "backward"}, backward)
    ranges = [("forward", 0, backward), ("backward", backward, after), ("after", after, len(phases))]
    return [(name, start, end) for name, start, end in ranges if start < end]


def _loops(ops: Sequence[Op | None]) -> list[tuple[int | None, int, int]]:
    """For each stretch of columns inside one loop: its number of iterations, and the range."""
    loops, start = [], 0
    for loop, run in groupby(map(_innermost_loop, ops)):
        end = start + len(list(run))
        if loop:
            loops.append((trip_count(loop), start, end))
        start = end
    return loops


def _innermost_loop(op: Op | None) -> Op | None:
    """The nearest loop that an op is in, or the op itself if it is one."""
    while op and op.role != "while":
        op = next(iter(op.parent.callers), None)
    return op
