"""The Time tab's requests, the hardware picker's, and the figures that shade the graph and the source."""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

from ..._analysis.cost.estimate import Estimate
from ..._analysis.cost.step import StepCost
from ..._lazy import remembered
from ..._report.core import ReportCore
from ..._words import byte_size, duration, metric
from ..panels.panel import Ask, Panel
from ..pictures.mesh import hosts_picture
from ..protocol import Answer, endpoint, saved_endpoint
from ..report_view import ReportView
from .measured import MeasuredTime
from .timeline import StepTimeline, Timelines
from .totals import TotalsTable, totals


class StepTime(Answer):
    def __init__(self, step: StepCost, view: ReportView) -> None:
        estimate, network, mesh = view.report.estimate, step.network, view.report.program.mesh
        shows_hosts = mesh and mesh.named and mesh.size == step.work.program.device_count > 1
        hosts = hosts_picture(network, view.palette) if network and shows_hosts else None
        self.has_hardware: bool = network is not None
        self.figures: list[tuple[str, str, str]] = _figures(estimate)
        self.timelines: list[StepTimeline] = Timelines(step, view.identify).all() if estimate.seconds else []
        self.totals: list[TotalsTable] = totals(step, view.identify)
        self.mesh: str | None = hosts.svg("The mesh on its hosts") if hosts else None
        self.gaps: tuple[str, ...] = estimate.assumptions[: estimate.gap_count]
        self.assumptions: tuple[str, ...] = estimate.assumptions[estimate.gap_count :]


class TimeOverview(Struct):
    """Where the step's cost is not known, `summary` says why."""

    summary: str
    step: StepTime | None
    measured: MeasuredTime | None


class Shading(Struct):
    """A figure for each op that has one, by its position in the program."""

    label: str
    unit: Literal["bytes", "flops", "seconds"]
    by_op: Mapping[int, float]


class TimePanel(Panel):
    def save_more(self, ask: Ask) -> Iterator[None]:
        ask("time.shading", by="time")
        ask("time.shading", by="memory")
        if self._report.measured:
            ask("time.shading", by="measured")
        yield

    @saved_endpoint
    def overview(self) -> TimeOverview:
        """Everything that the tab shows."""
        report, view = self._report, self._view
        step, measured = report.analysis.cost, report.measured
        return TimeOverview(
            report.estimate.summary,
            StepTime(step, view) if step else None,
            MeasuredTime(measured, view) if measured else None,
        )

    @endpoint
    def shading(self, by: Literal["time", "memory", "measured"]) -> Shading:
        analysis, measured = self._report.analysis, self._report.measured
        if by == "measured":
            times = {op.index: cost.seconds for op, cost in measured.by_op.items() if op} if measured else {}
            return Shading("measured time", "seconds", times)
        if by == "memory":
            sizes = {op.index: size for op, size in analysis.memory.bytes_by_op.items() if size}
            return Shading("memory at the peak", "bytes", sizes)
        costs = [(op.index, cost) for op, cost in analysis.cost.by_op.items() if op] if analysis.cost else []
        if self._report.hardware is None:
            return Shading("FLOPs on a device", "flops", {i: cost.flops for i, cost in costs if cost.flops})
        seconds = {index: float(f"{cost.seconds:.4g}") for index, cost in costs if cost.seconds}
        return Shading("estimated time", "seconds", seconds)

    @endpoint
    def on(self, hardware: str) -> int:
        """Returns the number of the report for other hardware, which is made only once."""
        return self._view.session.adopt(self._report_on(hardware))

    @remembered
    def _report_on(self, hardware: str) -> ReportCore:
        """The report that this one came from, if that is for this hardware, and otherwise a new one."""
        origin = self._report.origin
        if origin and not origin.change and str(origin.report.hardware) == hardware:
            return origin.report
        return self._report.on(hardware)


def _figures(estimate: Estimate) -> list[tuple[str, str, str]]:
    """The figures above the timeline. Each has a name, a value and an explanation."""
    counts = [("arithmetic", metric(estimate.flops, "FLOP"), "On one device, with loops included")]
    if estimate.flops and estimate.repeated_flops and estimate.repeated_flops > estimate.flops / 200:
        share = f"{estimate.repeated_flops / estimate.flops:.0%}"
        counts.append(("repeated", share, "The share of the arithmetic that other devices do too"))
    counts.append(
        ("on the wire", byte_size(estimate.wire_bytes), "What one device sends, by the ring algorithms")
    )
    if estimate.seconds is None:
        return counts
    utilization = f"{estimate.utilization or 0:.0%}"
    return [
        ("compute", duration(estimate.compute), "The time of the kernels"),
        ("communication", duration(estimate.communication), "The time of the collectives, hidden or not"),
        ("exposed", duration(estimate.exposed), "The communication that the device waits for"),
        ("of peak FLOP/s", utilization, "Useful arithmetic against the chip's bf16 peak"),
        *counts,
    ]
