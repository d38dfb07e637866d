"""Runs a comparison: compiles, checks, times and profiles each variant. One that fails stops no other."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import jax

from .._errors import ShardvizError
from .._model.source import with_cell_names
from .._parse.printed_locations import with_plain_places
from .._report.core import ReportCore
from .._report.start import simulated_hardware
from .._words import clipped
from .._xla.leaf_names import UPDATED
from .checking.precision import output_precisions
from .checking.verdicts import Baseline, Ran
from .measuring.statistics import ENOUGH_ROUNDS, paired_ratio
from .measuring.timing import time_in_turns
from .measuring.tracing import profile_of
from .preparing.preparation import Preparation
from .preparing.prepare import prepare
from .preparing.runnable import Runnable
from .preparing.variants import Variant
from .processes import ProcessGroup
from .progress import Progress
from .results import Result

# How much of the progress bar is filled as each stage begins.
_CHECKING, _TIMING, _PROFILING = 0.3, 0.4, 0.95
_GRAPH_KERNELS = (
    "Some kernels ran inside CUDA graphs, where the profiler does not know their ops or lines. To see them, "
    "start Python with XLA_FLAGS=--xla_gpu_enable_command_buffer= set."
)


class ComparisonRunner:
    """Takes variants through the steps of one comparison, and reports to `progress` as it goes."""

    def __init__(self, variants: Sequence[Variant], progress: Progress) -> None:
        self._variants = variants
        self._progress = progress
        self._results = {variant.name: Result(variant.name) for variant in variants}
        self._running: dict[str, Runnable] = {}
        self._processes = ProcessGroup()

    def results(
        self,
        budget: float,
        tolerance: float | None = None,
        profile: bool = True,
        seed: int = 0,
        bindings: Mapping[str, Any] | None = None,
    ) -> list[Result]:
        """Runs every step. The arguments are those of `sv.compare`."""
        self._compile(seed, bindings)
        self._check(tolerance)
        self._note_other_hardware()
        if budget and self._running:
            self._time(budget)
        if budget and profile:
            self._profile()
        return list(self._results.values())

    def _fail(self, name: str, error: Exception | str) -> None:
        """Records why a variant failed, and leaves it out from here on."""
        self._results[name].error = error if isinstance(error, str) else _explained(error)
        self._running.pop(name, None)

    @contextmanager
    def _catching(self, name: str) -> Iterator[None]:
        """Records an exception as the failure of this variant."""
        try:
            yield
        except Exception as error:
            self._fail(name, error)

    def _share_failures(self) -> None:
        """Drops a variant in every process if it failed in one, for which the others would wait forever."""
        mine = {name: result.error for name, result in self._results.items() if result.error}
        for process, theirs in enumerate(self._processes.gather(mine)):
            for name in theirs.keys() & self._running.keys():
                self._fail(name, f"On process {process}: {theirs[name]}")

    def _compile(self, seed: int, bindings: Mapping[str, Any] | None) -> None:
        """Prepares each variant, and finds out whether any of them spans processes."""
        for position, variant in enumerate(self._variants):
            self._progress(f"Compiling {variant.name}", _CHECKING * position / len(self._variants))
            preparation = Preparation(seed, bindings)
            with self._catching(variant.name):
                self._running[variant.name] = prepare(variant, preparation)
            result = self._results[variant.name]
            result.core, result.notes = preparation.report, preparation.notes
            result.compile_seconds = preparation.compile_seconds
        given = jax.tree.leaves([(variant.args, variant.kwargs) for variant in self._variants])
        self._processes = ProcessGroup.holding(
            [*given, *(x for runnable in self._running.values() for x in runnable.inputs)]
        )
        self._share_failures()

    def _check(self, tolerance: float | None) -> None:
        """Runs each variant once, and judges its outputs by those of the first that ran."""
        baseline = None
        for name in self._results:
            if not (runnable := self._running.get(name)):
                continue
            self._progress(f"Checking the results of {name}", _CHECKING)
            result, outputs = self._results[name], []
            with self._catching(name):
                outputs = runnable.outputs()
            self._share_failures()
            if name not in self._running:
                continue
            with self._catching(name):
                leaves = [leaf for _, leaf in outputs]
                _note_devices(result, [*leaves, *runnable.used_inputs])
                ran = Ran(runnable, outputs, _precisions(result, len(outputs)), result.core)
                first = baseline or Baseline(ran, self._processes, tolerance)
                result.outputs = first.judge(ran)
                baseline = first

    def _note_other_hardware(self) -> None:
        """Says so where a variant is meant for some hardware, and ran on other devices."""
        for variant in self._variants:
            result, target = self._results[variant.name], variant.target
            meant = target.hardware if isinstance(target, ReportCore) else simulated_hardware()
            ran_on = result.hardware
            if meant and result.backend and not (ran_on and ran_on.name == meant.name):
                result.notes.append(
                    f"This ran on the {result.backend} devices at hand, not on {meant.name}. Its time, memory "
                    f"and communication here are not those of {meant.name}."
                )

    def _time(self, budget: float) -> None:
        """Times the variants in turns, and sets each against the first."""

        def progress(done: float) -> None:
            self._progress("Timing", _TIMING + done * (_PROFILING - _TIMING))

        progress(0.0)
        timers = {name: runnable.time_once for name, runnable in self._running.items()}
        timings = time_in_turns(timers, budget, self._processes, progress)
        for name, error in timings.errors.items():
            self._fail(name, error)
        first = next(iter(timers))
        for name in self._running:
            result, medians = self._results[name], timings.medians(name)
            result.samples = timings.samples(name)
            if name != first and first in self._running:
                result.ratio = paired_ratio(medians, timings.medians(first))
                if len(medians) < ENOUGH_ROUNDS and not result.ratio.clear:
                    result.notes.append(
                        f"Only {len(medians)} rounds fit. A larger budget narrows the interval."
                    )

    def _profile(self) -> None:
        """Profiles one call of each variant. One that cannot be profiled only gets a note."""
        for name, runnable in self._running.items():
            self._progress(f"Profiling {name}", _PROFILING)
            result = self._results[name]
            try:
                result.profile = profile_of(runnable, result.core, result.backend, self._processes)
                if result.profile.has_graph_kernels:
                    result.notes.append(_GRAPH_KERNELS)
            except Exception as error:
                result.notes.append(f"There is no profile. {_explained(error)}")


def _explained(error: Exception) -> str:
    """Returns the message to show for an exception."""
    said = clipped(with_cell_names(with_plain_places(str(error).strip())), 3000)
    if isinstance(error, ShardvizError):
        return said
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in said:
        return f"Out of memory. Every variant's inputs are on the devices at once, so compare fewer. {said}"
    return f"{type(error).__name__}: {said}"


def _note_devices(result: Result, leaves: list[Any]) -> None:
    """Records the backend and the number of the devices that these arrays are on."""
    placed = [leaf for leaf in leaves if isinstance(leaf, jax.Array)]
    committed = [leaf for leaf in placed if leaf.committed] or placed
    devices = {device for leaf in committed for device in leaf.sharding.device_set}
    result.device_count = len(devices)
    result.backend = next((device.platform for device in devices), jax.default_backend())


def _precisions(result: Result, count: int) -> list[str]:
    """Returns the coarsest dtype that went into each of `count` outputs, or "" where it is not known."""
    if not result.core:
        return [""] * count
    program = result.core.stages.given
    pairs = zip(program.outputs, output_precisions(program, result.backend))
    # As in `Runnable.outputs`: updates come last, and only the IR has tokens.
    pairs_in_order = sorted(pairs, key=lambda pair: pair[0].name.startswith(UPDATED))
    found = [dtype for value, dtype in pairs_in_order if value.type.is_array]
    return found[:count] if len(found) >= count else [""] * count
