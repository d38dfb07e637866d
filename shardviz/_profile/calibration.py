"""Fits a hardware's figures to a profile.

Each op of the profiled module has a predicted time. Where one figure decides most of that time, the op is a sample of
the figure. The figure is scaled by the weighted median of its samples, so that one odd kernel does not move it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._analysis.cost.kernels import Kernel
from .._analysis.cost.roofline import launch_seconds, roofline
from .._analysis.cost.step import CONTENTION, StepCost
from .._analysis.cost.wire import run_as, seconds_of
from .._analysis.dataflow import grouped
from .._compile.hardware import Hardware
from .._model.roles import SLICES
from .._parse.attributes.collectives import is_asynchronous
from .._words import code_list
from .events import covered
from .op_kinds import parts_of
from .profile import Profile

FIGURES = (
    "efficiency",
    "memory_bandwidth",
    "link_bandwidth",
    "link_latency",
    "network_bandwidth",
    "network_latency",
    "host_bandwidth",
    "vector_flops",
)
# An op is a sample of a figure that decides this much of its time.
_DECIDING = 0.6
# A TPU ends a collective or a copy only when it needs the result. So the time of one that it hardly waited for is a bound.
_WAITED = 0.05
# The time of a smaller copy to or from the host is mostly latency.
_LEAST_HOST_BYTES = 2**20
_COPYING = SLICES | {"copy", "dynamic-update-slice"}


class Sample(NamedTuple):
    """One op in one call, in seconds."""

    name: str
    # The figure that decides most of its time, if one does.
    figure: str | None
    predicted: float
    # The part of `predicted` that the figure decides.
    decided: float
    measured: float


def calibrated(profile: Profile, step: StepCost) -> Hardware:
    """The hardware of `step`, which is the cost of the profiled module, with the figures that the profile gives."""
    assert step.network
    return fitted(list(samples_of(profile, step)), step.network.hardware)


def fitted(samples: Sequence[Sample], hardware: Hardware) -> Hardware:
    """The hardware with each figure scaled to its samples, and a note that says which had none."""
    figures = {}
    for figure, own in grouped(samples, lambda sample: sample.figure).items():
        ratios = [(sample.measured - sample.predicted) / sample.decided + 1 for sample in own]
        weights = [sample.decided for sample in own]
        slower = float(np.quantile(ratios, 0.5, weights=weights, method="inverted_cdf")) if figure else 0
        if figure and slower > 0:
            value = getattr(hardware, figure) * (slower if figure.endswith("latency") else 1 / slower)
            figures[figure] = float(f"{min(value, 1) if figure == 'efficiency' else value:.3g}")
    kept = [figure for figure in FIGURES if figure not in figures]
    found = f"A profile gave {code_list(sorted(figures), 8)}. " if figures else ""
    return Hardware(hardware, **figures).noted(f"{found}The run could not inform {code_list(kept, 8)}.")


def samples_of(profile: Profile, step: StepCost) -> Iterator[Sample]:
    """A sample for each op that both the profile and the estimate have."""
    assert step.network
    network, hardware = step.network, step.network.hardware
    kernels = {kernel.op: (kernel, runs) for body, runs in step.work.runs.items() for kernel in body.kernels}
    copies = {op: pair for op, pair in kernels.items() if _reaches_the_host(pair[0])}
    collectives = {collective._op: collective for collective in step.collectives}
    alone, quickest = _times_alone(profile, CONTENTION[hardware.platform])
    for time in profile.ops:
        parts = list(parts_of(time.op)) if time.op else []
        is_bound = hardware.platform == "tpu" and time.exposed < _WAITED * time.seconds
        if time.collective and len(own := [collectives[part] for part in parts if part in collectives]) == 1:
            route = network.route(run_as(own[0]), own[0].groups)
            if not route.link or own[0].repeats is None or (is_bound and is_asynchronous(own[0]._op)):
                continue
            latency, sending = seconds_of(own[0], network)
            level = "link" if route.link in ("NVLink", "ICI") else "network"
            hops = latency - hardware.collective_launch * own[0]._runs
            terms = {f"{level}_bandwidth": sending, f"{level}_latency": hops}
            yield _sample(time.name, terms, latency + sending, quickest[time.name])
        elif copy := next((copies[part] for part in parts if part in copies), None):
            kernel, runs = copy
            size, is_started = _copied_bytes(kernel), parts[0].kind.endswith("-start")
            if size >= _LEAST_HOST_BYTES and not (is_bound and is_started):
                seconds = runs * size / hardware.host_bandwidth
                yield Sample(time.name, "host_bandwidth", seconds, seconds, time.seconds)
        elif not time.collective and time.op in kernels and not time.op.kind.endswith("-start"):
            kernel, runs = kernels[time.op]
            load = kernel.load
            arithmetic, memory = roofline(load, hardware)
            terms = {"efficiency": runs * arithmetic} if load.matmul_flops and arithmetic > memory else {}
            # An opaque kernel may compute for long, and a lookup's time depends on its indices.
            if (
                memory >= arithmetic
                and not load.lookups
                and (load.matmul_flops or time.op.role != "custom-call")
            ):
                terms = {"memory_bandwidth": runs * memory}
            if predicted := runs * (max(arithmetic, memory) + launch_seconds(load, hardware)):
                yield _sample(time.name, terms, predicted, alone[time.name])


def _reaches_the_host(kernel: Kernel) -> bool:
    """Whether a kernel reads or writes the host's memory."""
    return any(array.on_host for array in (*kernel.reads, *kernel.results))


def _copied_bytes(kernel: Kernel) -> int:
    """What a copy or a slice moves between the host and the device. It is 0 for any other op, which may compute too."""
    if kernel.op.kind.removesuffix("-start") not in _COPYING:
        return 0
    arrays = (*kernel.reads, *kernel.results)
    on_host = max(array.bytes for array in arrays if array.on_host)
    on_device = max((array.bytes for array in arrays if not array.on_host), default=0)
    # The other side is the whole that the slice is a part of.
    return min(on_host, on_device)


def _sample(name: str, terms: dict[str, float], predicted: float, measured: float) -> Sample:
    """A sample of the figure whose term decides the predicted time, if there is one."""
    figure = next((figure for figure, seconds in terms.items() if seconds >= _DECIDING * predicted), None)
    return Sample(name, figure, predicted, terms[figure] if figure else predicted, measured)


def _times_alone(profile: Profile, contention: float) -> tuple[dict[str, float], dict[str, float]]:
    """Each kernel's time without what the estimate adds for collectives beside it, and each collective's least time.

    The device that comes last to a collective waits for no other.
    """
    alone: dict[str, float] = defaultdict(float)
    by_device: dict[str, list[float]] = defaultdict(list)
    for events in grouped(profile.events, lambda event: event.device).values():
        sent = [event for event in events if event.collective]
        kernels = [event for event in events if not event.collective]
        edges = [edge for event in kernels for edge in (event.start, event.start + event.seconds)]
        beside = covered([e.start for e in sent], [e.start + e.seconds for e in sent], edges)
        for event, overlap in zip(kernels, (beside[1::2] - beside[::2]).tolist()):
            alone[event.op] += (event.seconds - contention * overlap) / len(profile.devices)
        for name, own in grouped(sent, lambda event: event.op).items():
            by_device[name].append(sum(event.seconds for event in own))
    return alone, {name: min(seconds) for name, seconds in by_device.items()}
