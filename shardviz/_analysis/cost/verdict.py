"""From the costs of a call to its `Estimate`: the totals, what bounds it, and what the figures assume."""

import math
from collections import defaultdict

from ..._model import Op, Source
from ..._model.source import place_in_words
from ..._parse.attributes.kernels import kernel_name
from ..._words import code_list, counted, duration, listed
from ..dataflow import grouped
from .added_work import HOST
from .estimate import Estimate
from .roofline import roofline
from .step import StepCost, summed
from .wire import run_as

# With this much of a call spent waiting, communication is what to work on first.
_EXPOSED_SHARE = 0.25
# Real steps take from so many to so many times the estimate, by whether published runs have checked the chip.
_SPREAD = {True: (0.82, 1.3), False: (0.75, 1.5)}
# In a trace of MaxText on H100s, the embedding's gradient took this for each row. See docs/trust.md.
_COLLISION_SECONDS = 3e-6
_NO_OFFLOADING = (
    "This JAX's CPU compiler drops the moves of activations to the host, so they take no time here."
)
_NO_HARDWARE = 'Name the hardware to get seconds: `report.on("h100")`.'


def estimate_of(step: StepCost | None, misses_offloading: bool = False) -> Estimate:
    """Return the totals of a call, or an `Estimate` that says why there are none."""
    if step is None:
        return Estimate(
            summary="There is no estimate: that needs one whole program that XLA has partitioned."
        )
    total, work, network = step.total, step.work, step.network
    unknown = (op for body in work.runs for op, cost in body.costs if not cost.is_known)
    unpriced = tuple(dict.fromkeys(kernel_name(op) or op.name for op in unknown))
    gaps = _gaps(step, unpriced) + [_NO_OFFLOADING] * misses_offloading
    assumed = dict.fromkeys(cost.assumes for body in work.runs for _, cost in body.costs if cost.assumes)
    counts = total.flops, total.repeated_flops if work.knows_copies else None, round(total.wire_bytes)
    if network is None:
        return Estimate(
            *counts,
            summary=_NO_HARDWARE,
            unpriced=unpriced,
            assumptions=(*gaps, *assumed, *_branches(step)),
            gap_count=len(gaps),
        )
    peak = network.hardware.flops * total.seconds
    return Estimate(
        *counts,
        total.seconds,
        total.compute,
        total.communication,
        min(total.exposed, total.communication),
        (total.flops - total.wasted_flops) / peak if peak else None,
        f"What bounds it is unknown without a price for {code_list(unpriced)}."
        if unpriced
        else _summary(step),
        unpriced,
        (*gaps, *assumed, *_branches(step), *_model_assumptions(step)),
        len(gaps),
        _range(step, is_complete=not gaps),
    )


def _range(step: StepCost, is_complete: bool) -> tuple[float, float]:
    """The times between which a real step is likely to be."""
    assert step.network
    total, (low, high) = step.total, _SPREAD[step.network.hardware.calibrated]
    # Where no compiler has shown its schedule, the real one may hide nothing.
    unhidden = 0 if step.scheduled.is_as_compiled else step.seconds_with_no_overlap
    # However well they are tuned, matmuls have to read their operands.
    read = sum(cost.memory_bytes for kernel, cost in step.by_kernel.items() if kernel.load.matmul_flops)
    least = max(low * total.seconds, read / step.network.hardware.memory_bandwidth)
    return least, max(high * total.seconds, unhidden) if is_complete else math.inf


def _summary(step: StepCost) -> str:
    """What bounds the call, in a sentence."""
    total, network = step.total, step.network
    assert network
    if not total.seconds:
        return "The program does no work on the device."
    waits: dict[str, float] = defaultdict(float)
    busy: dict[int, float] = defaultdict(float)
    for collective, cost in step.by_collective.items():
        route = network.route(run_as(collective), collective.groups)
        over = " × ".join(f"`{axis}`" for axis in collective.axes) or "the devices"
        waits[f"{run_as(collective)}s over {over} ({route.link})"] += cost.exposed
        busy[route.links] += cost.communication
    share = total.exposed / total.seconds
    if share >= _EXPOSED_SHARE or max(busy.values(), default=0) > total.compute:
        return (
            f"Bound by communication: the device waits for {duration(total.exposed)}, {share:.0%} of the step, "
            f"most of all for {max(waits, key=waits.__getitem__)}."
        )
    host = sum(cost.compute for added, cost in step.by_addition if added.why == HOST)
    if host >= _EXPOSED_SHARE * total.seconds:
        return (
            f"Bound by offloading: the device waits {duration(host)} for the host's memory, "
            f"{host / total.seconds:.0%} of the step."
        )
    loads = [(kernel.load, cost) for kernel, cost in step.by_kernel.items()]
    loads += [(added.load, cost) for added, cost in step.by_addition]
    rooflines = ((roofline(load, network.hardware), cost) for load, cost in loads)
    memory = sum(cost.compute for needs, cost in rooflines if needs.memory >= needs.arithmetic)
    arithmetic = sum(cost.compute for _, cost in loads) - memory
    launches = sum(len(body.kernels) * runs for body, runs in step.work.runs.items())
    if total.working < (memory + arithmetic) / 3:
        bound = f"Bound by latency: its {counted(launches, 'kernel')} cannot fill the chip"
    elif memory <= arithmetic:
        bound = f"Bound by compute: arithmetic takes {arithmetic / total.seconds:.0%} of the step"
    else:
        bound = f"Bound by memory bandwidth: kernels that wait for memory take {memory / total.seconds:.0%} of the step"
    if memory > arithmetic and (line := _costliest_line(step)):
        bound += f", most of all on {line}"
    if min(total.wasted_flops, total.repeated_flops) > total.flops / 10:
        bound += f", {total.repeated_flops / total.flops:.0%} of the FLOPs are repeated on other devices"
    if not total.communication:
        return f"{bound}."
    return (
        f"{bound}, and exposed communication is {share:.0%}."
        if share >= 0.005
        else f"{bound}, and communication is hidden."
    )


def _costliest_line(step: StepCost) -> str:
    """The line whose kernels take the longest, if it stands out."""
    seconds: dict[Source, float] = defaultdict(float)
    for op, cost in step.by_op.items():
        if op and op.telling_source:
            seconds[op.telling_source] += cost.compute
    line = max(seconds, key=seconds.__getitem__, default=None)
    return place_in_words(line) if line and seconds[line] > step.total.compute / 4 else ""


def _lines(step: StepCost, ops: list[Op]) -> str:
    """The lines of these ops, in brackets. Empty if they have none."""
    sources = [(step.work.origin(op) or op).source for op in ops]
    lines = [place_in_words(source) for source in sources if source]
    return f" ({listed(lines)})" if lines else ""


def _gaps(step: StepCost, unpriced: tuple[str, ...]) -> list[str]:
    """What is known to be missing from the figures."""
    kernels = [kernel for body in step.work.runs for kernel in body.kernels]
    gaps = []
    if unpriced:
        gaps.append(
            f"Not priced: {code_list(unpriced)}. Only a lower bound is counted, such as moving their arrays. "
            "State a kernel's FLOPs with `sv.kernel_cost`."
        )
    if loops := [kernel.op for kernel in kernels if kernel.trips is None]:
        gaps.append(f"A loop whose length depends on the data{_lines(step, loops)} counts once.")
    if step.work.graph.has_unknown_sizes or any(c.wire_bytes is None for c in step.collectives):
        gaps.append("Arrays of unknown size count as empty.")
    return gaps


def _branches(step: StepCost) -> list[str]:
    """The assumption about conditionals, if there are any."""
    ops = [kernel.op for body in step.work.runs for kernel in body.kernels if kernel.op.role == "conditional"]
    return [f"Of the branches of a conditional{_lines(step, ops)}, the costliest counts."] if ops else []


def _collisions(step: StepCost) -> list[str]:
    """Says so if a GPU's scatters of 16-bit floats could take much of the step, with the worst indices."""
    assert step.network
    if step.network.hardware.platform != "gpu":
        return []
    scatters = [
        (op, cost.lookups // 2 * runs)
        for body, runs in step.work.runs.items()
        for op, cost in body.costs
        if op.role == "scatter" and op.operands[0].dtype in ("bf16", "f16")
    ]
    seconds = _COLLISION_SECONDS * sum(rows for _, rows in scatters)
    if seconds < step.total.seconds / 10:
        return []
    return [
        f"The indices of a scatter{_lines(step, [op for op, _ in scatters])} are taken to differ. If most are equal, "
        f"as in padding or made-up data, it can take up to {duration(seconds)}."
    ]


def _model_assumptions(step: StepCost) -> list[str]:
    """What the seconds assume of the chip, of overlap, and of where the devices are."""
    network = step.network
    assert network
    hardware = network.hardware
    basis = (
        "which is fitted to measurements"
        if hardware.calibrated
        else "which is uncalibrated: no published run has checked this chip"
    )
    if "efficiency" in hardware.overrides:
        basis = "as you set it"
    said = [f"Large matmuls reach {hardware.efficiency:.0%} of the peak of {hardware.name}, {basis}."]
    said += [hardware.note] * bool(hardware.note)
    for why, added in grouped(step.by_addition, lambda pair: pair[0].why).items():
        said.append(f"{why}, which adds {duration(summed(cost for _, cost in added).compute)} to the step.")
    said += _collisions(step)
    if step.total.communication:
        said.append(
            "Communication overlaps with compute as in the schedule that the GPU compiler made for these flags."
            if step.scheduled.is_as_compiled
            else "Communication hides behind all compute that does not depend on it, as a good scheduler would have it."
        )
        slices, is_assumed = network.slices, network.placement.assumed is not None
        if network.shape:
            several = f"{slices} slices" if slices > 1 else "one slice"
            placed = "as JAX would place this mesh" if is_assumed else "each where your mesh has it"
            said.append(
                f"The devices are in {several} of {' × '.join(map(str, network.shape))} chips, {placed}."
            )
        elif slices > 1:
            order = "the mesh" if is_assumed else "their ids"
            said.append(
                f"NVLink joins each {network.slice_size} GPUs in the order of {order}, and the network joins those."
            )
    return said
