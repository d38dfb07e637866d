"""One device's events in one call, each with the part of its time that other work hides.

Kernels hold the device. A collective or an asynchronous copy runs beside them, and the device waits for it only
while no kernel runs. Of several that are under way then, it waits for the one that ends first.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._parse.xplane import HostTrace, TrackKind
from .op_kinds import OpKinds
from .profile import Event

_Moments = Sequence[float] | NDArray[np.float64]


@dataclass(slots=True, eq=False)
class _OpRun:
    """One run of an op."""

    name: str
    start: float
    end: float
    is_beside: bool

    @property
    def seconds(self) -> float:
        return self.end - self.start


def events_of(
    host: HostTrace, device: int, window: tuple[float, float], program: int | None, kinds: OpKinds
) -> list[Event]:
    """The events that start within a window of time: those of one program, or with None those of all."""

    def runs(kind: TrackKind) -> Iterator[tuple[float, float, str]]:
        for track in (track for track in host.devices[device] if track.kind == kind):
            part = slice(*np.searchsorted(track.starts, (window[0], np.nextafter(window[1], np.inf))))
            for number, start, end in zip(*(column[part].tolist() for column in track[1:])):
                label = host.labels[number]
                # A TPU runs one program at a time.
                is_own = program in (None, label.program) or host.platform == "tpu"
                if is_own and not kinds.encloses(name := kinds.name(label)):
                    yield start, end, name

    spans: list[_OpRun] = []
    by_name: dict[str, list[_OpRun]] = defaultdict(list)
    ended: set[_OpRun] = set()
    for start, end, name in sorted(runs("ops")):
        if started := by_name.get(kinds.started_by(name) or ""):
            started[-1].end, started[-1].is_beside = end, True
            ended.add(started[-1])
        else:
            spans.append(_OpRun(name, start, end, kinds.is_collective(name)))
            by_name[name].append(spans[-1])
    # A TPU's asynchronous line only joins starts to ends too. A SparseCore knows how long the work really took.
    kind: TrackKind
    for kind in ("async", "sparse"):
        exact: dict[_OpRun, tuple[float, float]] = {}
        for start, end, name in sorted(runs(kind)):
            alike = by_name[name := kinds.wrapper(name)]
            if kind == "async" and ended.intersection(alike):
                continue
            span = next((span for span in alike if span.start <= end and start <= span.end), None)
            if span is None:
                spans.append(span := _OpRun(name, start, end, True))
                alike.append(span)
            first, last = exact.get(span, (start, end))
            exact[span] = first, max(last, end)
        for span, (start, end) in exact.items():
            span.start, span.end, span.is_beside = start, end, True
    exposed = _exposed(spans)
    return [
        Event(s.name, device, s.start, s.seconds, kinds.is_collective(s.name), s.seconds - exposed[s])
        for s in sorted(spans, key=lambda span: span.start)
    ]


def covered(starts: _Moments, ends: _Moments, until: _Moments) -> NDArray[np.float64]:
    """For each moment in `until`, how much of the time before it lies in some of these intervals, which are in order."""
    if not len(starts):
        return np.zeros(len(until))
    reached = np.maximum.accumulate(ends)
    fresh = np.maximum(starts, np.r_[starts[0], reached[:-1]])
    total = np.cumsum(reached - fresh)
    moments, sums = np.ravel([fresh, reached], "F"), np.ravel([np.r_[0, total[:-1]], total], "F")
    return np.asarray(np.interp(until, moments, sums))


def _exposed(spans: list[_OpRun]) -> dict[_OpRun, float]:
    """Gives each moment in which something runs to one span, so that their sum is the device's busy time."""
    kernels = [span for span in spans if not span.is_beside]
    exposed, reached = {}, -np.inf
    for span in kernels:
        exposed[span] = max(0.0, span.end - max(span.start, reached))
        reached = max(reached, span.end)
    beside = sorted((span for span in spans if span.is_beside), key=lambda span: span.end)
    edges = [edge for span in beside for edge in (span.start, span.end)]
    # The edges by a clock that stops while a kernel runs.
    free = (edges - covered([s.start for s in kernels], [s.end for s in kernels], edges)).tolist()
    taken: list[tuple[float, float]] = []
    for span, start, end in zip(beside, free[::2], free[1::2]):
        earlier = 0.0
        while taken and taken[-1][1] > start:
            first, last = taken.pop()
            start, earlier = min(start, first), earlier + last - first
        taken.append((start, end))
        exposed[span] = min(max(0.0, end - start - earlier), span.seconds)
    return exposed
