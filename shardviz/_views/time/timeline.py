"""A schedule as lanes of bars: one lane for the device, and one for each mesh axis that communicates."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import Struct

from ..._analysis.collectives import Collective
from ..._analysis.cost.kernels import Kernel
from ..._analysis.cost.roofline import roofline
from ..._analysis.cost.schedule import KernelRun
from ..._analysis.cost.step import StepCost
from ..._analysis.cost.wire import run_as
from ..._analysis.phrases import op_word
from ..._model.scopes import phase_of
from ..._model.source import place_label
from ..._words import counted, duration
from ..protocol import Answer, Hyperlink, Identify

# Bars narrower than this share of a timeline are joined to their neighbours.
_FINEST = 1 / 400
_MOST_LOOPS = 3
# A loop gets a timeline of its own if it takes this share of the call.
_LOOP_SHARE = 0.05
_ADDED = (
    "Spread over the step: kernels that are slower beside a collective, recomputing, and waits for the host"
)


@dataclass
class _Bar:
    start: float
    end: float
    # "compute", "memory", "loop", "wait", "link" or "added".
    style: str
    kernel: Kernel | None
    # The part for which the device waits, and the part in which something runs.
    exposed: float = 0.0
    busy: float = 0.0
    count: int = 1


class TimeBar(Answer):
    """`left` and `width` are fractions of the timeline, and `busy` and `exposed` of the bar."""

    def __init__(self, bar: _Bar, length: float, name: str, label: str, select: Hyperlink | None) -> None:
        seconds = bar.end - bar.start
        others = f" and {counted(bar.count - 1, 'short one')} near it" if bar.count > 1 and bar.kernel else ""
        waited = f", {duration(bar.exposed)} exposed" if bar.exposed else ""
        self.left: float = round(bar.start / length, 5)
        self.width: float = round(seconds / length, 5)
        self.style: str = bar.style
        self.busy: float = round(min(1, bar.busy / seconds), 3)
        self.exposed: float = round(min(1, bar.exposed / seconds), 3)
        self.label: str = label
        self.tip: str = f"{name}{others}: {duration(bar.busy or seconds)}{waited}"
        self.select: Hyperlink | None = select


class TimeLane(Struct):
    """The device's lane has no `axes`."""

    axes: tuple[str, ...] | None
    bars: list[TimeBar]


class StepTimeline(Struct):
    title: str
    length: str
    lanes: list[TimeLane]


class Timelines:
    """Draws the call, and one typical iteration of each of its longest loops."""

    def __init__(self, step: StepCost, identify: Identify) -> None:
        assert step.network
        self._step, self._hardware, self._identify = step.scheduled, step.network.hardware, identify
        self._seconds = step.total.seconds

    def all(self) -> list[StepTimeline]:
        """Return the timelines, that of the whole call first."""
        step = self._step
        whole = step.schedule_of(step.work.graph.entry)
        loops = [
            (step.demands[kernel].seconds * runs, kernel)
            for body, runs in step.work.runs.items()
            for kernel in body.kernels
            if kernel.op.role == "while" and kernel.bodies
        ]
        loops = [loop for loop in loops if loop[0] > _LOOP_SHARE * whole.seconds]
        longest = {kernel for _, kernel in sorted(loops, key=lambda loop: -loop[0])[:_MOST_LOOPS]}
        timelines = [self._timeline("The whole step", whole.spans, self._seconds)]
        for kernel in (kernel for _, kernel in loops if kernel in longest):
            iteration = step.schedule_of(*step.work.parts(kernel)[-1])
            timelines.append(self._timeline(f"One iteration of the {self._name(kernel)}", iteration.spans))
        return timelines

    def _timeline(self, title: str, spans: list[KernelRun], seconds: float = 0) -> StepTimeline:
        """Lays the kernels of one schedule out in lanes, with a bar wherever the device waits.

        What the whole step's `seconds` have beyond the schedule is a last bar.
        """
        scheduled = max((span.end for span in spans), default=0.0)
        length = max(scheduled, seconds) or 1.0
        device: list[_Bar] = []
        links: dict[tuple[str, ...], list[_Bar]] = {}
        for kernel, start, end, exposed in sorted(spans, key=lambda span: span.start):
            if end <= start:
                continue
            if kernel.collectives:
                axes = self._collective(kernel).axes
                links.setdefault(axes, []).append(_Bar(start, end, "link", kernel, exposed, end - start))
                continue
            idle_since = device[-1].end if device else 0.0
            if start - idle_since > length * 1e-9:
                device.append(_Bar(idle_since, start, "wait", None))
            device.append(_Bar(start, end, self._style(kernel), kernel))
            for axes, (busy, waited) in self._communication_in(kernel).items():
                links.setdefault(axes, []).append(_Bar(start, end, "loop", kernel, waited, busy))
                device[-1].exposed += waited
        if (idle_since := device[-1].end if device else 0.0) < scheduled * (1 - 1e-9):
            device.append(_Bar(idle_since, scheduled, "wait", None))
        if scheduled < seconds * (1 - _FINEST):
            device.append(_Bar(scheduled, seconds, "added", None))
        lanes = [
            TimeLane(over, [self._bar(bar, length, over is None) for bar in _joined(bars, length * _FINEST)])
            for over, bars in [(None, device), *sorted(links.items())]
        ]
        return StepTimeline(title, duration(seconds or length), lanes)

    def _style(self, kernel: Kernel) -> str:
        """What bounds a kernel, or that it is a loop."""
        if kernel.bodies:
            return "loop"
        arithmetic, memory = roofline(kernel.load, self._hardware)
        return "compute" if arithmetic > memory else "memory"

    def _collective(self, kernel: Kernel) -> Collective:
        """The report's collective that a kernel carries out."""
        return self._step.collectives_of(kernel)[0]

    def _communication_in(self, outer: Kernel) -> dict[tuple[str, ...], tuple[float, float]]:
        """By mesh axes: the seconds of the collectives in one run of a loop or branch, and the exposed ones."""
        step = self._step
        totals: dict[tuple[str, ...], tuple[float, float]] = {}
        for body, count in step.work.parts(outer):
            exposed = step.schedule_of(body, count).exposed
            for kernel in body.kernels:
                inner = {
                    axes: (a * count, b * count) for axes, (a, b) in self._communication_in(kernel).items()
                }
                if kernel.collectives and (seconds := step.demands[kernel].seconds):
                    inner = {self._collective(kernel).axes: (seconds * count, exposed.get(kernel, 0.0))}
                for axes, (busy, waited) in inner.items():
                    before = totals.get(axes, (0.0, 0.0))
                    totals[axes] = before[0] + busy, before[1] + waited
        return totals

    def _name(self, kernel: Kernel) -> str:
        """What a kernel is called, with its line."""
        op = self._step.origin(kernel.charged_op) or kernel.charged_op
        place = f" at {place_label(op.source)}" if op.source else ""
        if kernel.collectives:
            return f"{run_as(self._collective(kernel))}{place}"
        if kernel.op.role == "while":
            return f"{self._loop_name(kernel)}{place}"
        return f"{op_word(op)}{place}"

    def _loop_name(self, loop: Kernel) -> str:
        """A loop's name, such as `backward loop`. One that XLA has rebuilt has no name, and goes by its matmuls."""
        bodies = () if loop.op.scope else loop.bodies
        inside = (k.charged_op for body in bodies for k in body.kernels if k.load.matmul_flops)
        phases = (phase_of((self._step.origin(op) or op).scope) for op in (loop.op, *inside))
        return f"{next(filter(None, phases), '')} loop".strip()

    def _bar(self, bar: _Bar, length: float, on_device: bool) -> TimeBar:
        """Names a bar, and links it to its op or its collective."""
        if not (kernel := bar.kernel):
            name = _ADDED if bar.style == "added" else "The device waits for communication"
            return TimeBar(bar, length, name, "", None)
        name, label, op = self._name(kernel), "", kernel.op
        if bar.style == "loop" and on_device:
            label = (
                f"{self._loop_name(kernel)} × {kernel.trips or '?'}" if op.role == "while" else op_word(op)
            )
        elif bar.style == "loop":
            name = f"Collectives in the {name}"
        target = self._collective(kernel) if kernel.collectives else self._step.origin(kernel.charged_op)
        return TimeBar(bar, length, name, label, self._identify(target) if target else None)


def _joined(bars: Iterable[_Bar], finest: float) -> list[_Bar]:
    """Join runs of bars that would be too thin to see. The longest of a run gives its name and its colour."""
    joined: list[_Bar] = []
    longest = 0.0
    for bar in bars:
        last, seconds = joined[-1] if joined else None, bar.end - bar.start
        if last is None or max(last.end - last.start, seconds) >= finest or bar.start - last.end > finest:
            joined.append(bar)
            longest = seconds
            continue
        if seconds > longest:
            last.style, last.kernel, longest = bar.style, bar.kernel, seconds
        last.end, last.count = max(last.end, bar.end), last.count + 1
        last.exposed, last.busy = last.exposed + bar.exposed, last.busy + bar.busy
    return joined
