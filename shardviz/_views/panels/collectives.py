"""The Collectives tab."""

from collections.abc import Callable

from msgspec import Struct

from ..._analysis.collectives import Collective
from ..._analysis.dataflow import grouped
from ..._model.source import place_label
from .. import charts
from ..graph.cards import axes_runs
from ..graph.layers import by_layer
from ..protocol import Answer, Hyperlink, Runs, saved_endpoint
from ..report_view import ReportView
from ..selection import CodeLine
from .panel import Panel

_MOST_BARS = 6
_Text = Callable[[Collective], str]


class CollectiveRow(Answer):
    """Collectives that are alike, with their totals."""

    def __init__(self, reason: str, alike: list[Collective], view: ReportView) -> None:
        first, step = alike[0], view.report.analysis.cost
        costs = step.by_collective if step else {}
        self.members: list[Hyperlink] = list(map(view.identify, alike))
        self.kind: str = first.kind
        self.axes: Runs = axes_runs(first.axes) or [(f" {len(first.groups[0])} devices", None)]
        self.dtype: str = first.dtype
        self.bytes: int | None = first.bytes
        self.repeats: int | None = first.repeats
        self.traffic: int = sum(collective.traffic for collective in alike)
        self.wire_bytes: int | None = None if first.wire_bytes is None else sum(map(_sent, alike))
        self.seconds: float = sum(collective.seconds or 0 for collective in alike)
        self.exposed: float = sum(costs[c].exposed if c in costs else c.seconds or 0 for c in alike)
        self.inserted: bool = first.inserted
        self.scatters: bool = first.is_reduce_scatter
        self.reason: str = reason
        self.place: CodeLine | None = view.place(first.sources[0]) if first.sources else None


class CollectiveTable(Struct):
    known: bool
    rows: list[CollectiveRow]
    charts: list[charts.Figure]


def _sent(collective: Collective) -> int:
    """What one device sends for it in one call, or 0 if that is unknown."""
    return collective.wire_bytes or 0


class CollectivesPanel(Panel):
    @saved_endpoint
    def table(self) -> CollectiveTable:
        groups = by_layer(
            self._report.collectives,
            lambda c: c.reason,
            lambda c: (c.kind, c.axes, c.dtype, c.bytes, c.repeats, c.sources[:1]),
        )
        rows = [CollectiveRow(reason, alike, self._view) for reason, alike in groups]
        return CollectiveTable(self._report.traffic is not None, rows, self._charts() if rows else [])

    def _charts(self) -> list[charts.Figure]:
        """The wire bytes by mesh axis, by kind and by line."""

        def axis_colour(first: Collective) -> str:
            return self._view.palette.variable(first.axes[0]) if len(first.axes) == 1 else charts.NEUTRAL

        return [
            self._chart("On the wire, by mesh axis", lambda c: " × ".join(c.axes) or "unnamed", axis_colour),
            self._chart("By kind", lambda c: c.kind),
            self._chart("By source line", lambda c: place_label(c.sources[0]) if c.sources else "no line"),
        ]

    def _chart(self, title: str, name_of: _Text, colour: _Text = lambda _: charts.TRAFFIC) -> charts.Figure:
        """A bar for each name. Its largest collective gives it a colour, and is what a click on it selects."""
        groups = grouped(sorted(self._report.collectives, key=_sent, reverse=True), name_of)
        bars = sorted(groups.items(), key=lambda bar: -sum(map(_sent, bar[1])))
        if len(bars) > _MOST_BARS:
            rest = bars[_MOST_BARS - 1 :]
            bars[_MOST_BARS - 1 :] = [(f"{len(rest)} others", [c for _, found in rest for c in found])]
        identify = self._view.identify
        return charts.bar_chart(
            title, [(n, sum(map(_sent, cs)), colour(cs[0]), identify(cs[0])) for n, cs in bars]
        )
