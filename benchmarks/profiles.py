"""Opening a large profile, and how well figures that are fitted to half of a trace predict the other half."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from shardviz._analysis.cost.network import Network
from shardviz._analysis.cost.step import StepCost
from shardviz._analysis.traffic import RunCounts
from shardviz._parse.xplane import MESSAGES
from shardviz._profile.calibration import Sample, fitted, samples_of
from shardviz._profile.profile import Event, Profile

from . import kernels, xplanes
from .measure import Figure

_OPEN = """
import sys, time, shardviz as sv
from benchmarks.measure import peak_megabytes
start = time.perf_counter()
report = sv.explore(sys.argv[1])
str(report)
print(time.perf_counter() - start, peak_megabytes() / 1e3)
"""


def large_profile() -> Iterator[Figure]:
    """A GPU's file, which is the slower to read: eight devices, and a step of 5,000 kernels."""
    count, calls = 5000, 20
    ops = "".join(f"  n{n + 1} = f32[1024] negate(n{n})\n" for n in range(count))
    text = f"HloModule jit_step, is_scheduled=true\nENTRY main {{\n  n0 = f32[1024] parameter(0)\n{ops}}}"
    with tempfile.TemporaryDirectory() as folder:
        path, done = Path(folder, "large.xplane.pb"), 0
        with path.open("wb") as file:
            file.write(xplanes.programs(text))
            events = [xplanes.kernel(f"n{n % count + 1}", n / 100, 0.009) for n in range(count * calls)]
            space = MESSAGES["Space"].FromString(xplanes.plane("", {"Stream #1": events}))
            [plane], [line] = space.planes, space.planes[0].lines
            # Each copy is a later stretch of one device's time.
            while file.tell() < 1e9:
                plane.name, line.timestamp_ns = b"/device:GPU:%d" % (done % 8), done // 8 * 10**9
                file.write(space.SerializeToString())
                done += 1
        ran = subprocess.run([sys.executable, "-c", _OPEN, path], capture_output=True, text=True, check=True)
    seconds, gigabytes = map(float, ran.stdout.split())
    yield Figure("open a profile of 1 GB", seconds, "s", 60, detail=f"{done * count * calls:,} events")
    yield Figure("memory for that", gigabytes, "GB", 4)


def held_out(step: StepCost, times: dict[str, float]) -> Iterator[tuple[list[Sample], list[Sample]]]:
    """For each half of a trace's ops: their samples before and after a fit to the other half.

    The trace has no timeline, so its ops are laid end to end.
    """
    assert step.network
    module, events, start = step.work.graph.module, [], 0.0
    ops, runs = {op.name: op for op in module.ops}, RunCounts(module)
    collectives = {collective.name for collective in step.collectives}
    for name in sorted(times.keys() & ops.keys()):
        events.append(
            Event(name, 0, start, times[name] * runs.assumed(ops[name].parent), name in collectives)
        )
        start += events[-1].seconds
    profile = Profile(events, ops)
    before = sorted(samples_of(profile, step), key=lambda sample: sample.name)
    for half in (0, 1):
        network = Network(fitted(before[half::2], step.network.hardware), step.network.placement)
        after = {s.name: s for s in samples_of(profile, StepCost(step.work, step.collectives, (), network))}
        yield before[1 - half :: 2], [after[sample.name] for sample in before[1 - half :: 2]]


def weighted_error(samples: list[Sample]) -> float:
    """The error of the median second of predicted work, in percent."""
    each = sorted((abs(sample.predicted / sample.measured - 1), sample.predicted) for sample in samples)
    half, passed = sum(weight for _, weight in each) / 2, 0.0
    return 100 * next(error for error, weight in each if (passed := passed + weight) >= half)


def calibration() -> Iterator[Figure]:
    for name, step, times in kernels.traces():
        halves = list(held_out(step, times))
        before, after = ([sample for half in halves for sample in half[side]] for side in (0, 1))
        plain = [100 * median(abs(s.predicted / s.measured - 1) for s in side) for side in (before, after)]
        totals = [
            sum(s.predicted for s in side) / sum(s.measured for s in side) - 1 for side in (before, after)
        ]
        detail = (
            f"{weighted_error(before):.0f}% before; of {len(after)} ops, the median {plain[0]:.0f}% → {plain[1]:.0f}%, "
            f"their sum {totals[0]:+.0%} → {totals[1]:+.0%}"
        )
        yield Figure(
            f"ops outside the fit, {name}", weighted_error(after), "% off", float("inf"), detail=detail
        )


def figures() -> Iterator[Figure]:
    if "SHARDVIZ_CORPUS" in os.environ:
        yield from calibration()
    yield from large_profile()
