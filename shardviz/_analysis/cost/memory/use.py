"""The peak and what is live, from the best evidence that a report has."""

from collections.abc import Callable, Iterable, Mapping

from ...._compile.stages import Stages
from ...._lazy import once
from ...._model import Op, Value
from ...._parse.attributes.signature import compiled_for
from ...._parse.buffer_assignment import (
    Allocation,
    LiveRanges,
    read_allocations,
    read_live_ranges,
    read_usage_report,
)
from ...._xla.gpu_memory import fraction_variable
from ..added_work import has_recomputations
from ..building import kernel_graph
from ..kernels import KernelGraph
from ..offloading import find_offloading, moves_to_host, offloads_activations
from .assigned import assigned_schedule
from .buffers import Buffer, Describer
from .liveness import estimated_schedule
from .margins import can_be_recomputed, least_bytes, more_bytes
from .schedule import Schedule

# NCCL and the driver need the rest. No TPU keeps as much from a program.
_MOST_OF_A_GPU = 0.95


class MemoryUse:
    """One device's memory through one call. Each part is worked out when it is first needed.

    The figures are the compiler's where the hardware's own compiler ran, or no hardware is named. They are
    estimated otherwise, or if the compile did not get that far. `estimate_only` never waits for a stage
    after partitioning. `graph` gives the kernels that the time is estimated from.
    """

    def __init__(
        self,
        stages: Stages,
        graph: Callable[[], KernelGraph | None] = lambda: None,
        *,
        estimate_only: bool = False,
    ) -> None:
        self._graph = graph
        self._stages = stages
        self._program = stages.program
        self._estimate_only = estimate_only
        self.hardware = stages.hardware
        self.capacity = self.hardware.usable_memory if self.hardware else None

    @once
    def backend(self) -> str | None:
        """Which compiler ran. For a file or a dump folder, the compiled module shows it."""
        stages = self._stages
        return stages.backend or (compiled_for(stages.compiled) if stages.compiled else None)

    @once
    def _trusts_compiler(self) -> bool:
        """Whether the compiler that ran is the hardware's own, or no hardware is named."""
        return not self._estimate_only and (not self.hardware or self.hardware.platform == self.backend)

    @once
    def _dumps(self) -> Mapping[str, Callable[[], str]]:
        """The compiler's dumps about memory, by kind. Empty if they do not count."""
        return self._stages.dumps().buffers if self._trusts_compiler else {}

    @once
    def _live_ranges(self) -> LiveRanges | None:
        """When each array is live, by the compiler."""
        # Older versions of XLA put the ranges at the end of the assignment.
        text = self._dumps.get("live-range") or self._dumps.get("buffer-assignment")
        return read_live_ranges(text()) if text else None

    @once
    def _allocations(self) -> list[Allocation] | None:
        """The blocks of memory that the compiler assigned."""
        text = self._dumps.get("buffer-assignment")
        return read_allocations(text(), self._live_ranges, self.backend == "tpu") if text else None

    @once
    def _compilers_peak(self) -> int | None:
        """The compiler's peak, from the most detailed account that it gave."""
        if self._allocations is not None:
            return sum(allocation.bytes for allocation in self._allocations)
        outcome = self._stages.outcome if self._trusts_compiler else None
        if outcome and "peak" in outcome.memory:
            return outcome.memory["peak"]
        text = self._dumps.get("memory-usage-report")
        return read_usage_report(text(), self.backend == "tpu") if text else None

    @once
    def _assigned(self) -> Schedule | None:
        """The schedule of the compiler's own assignment."""
        if self._allocations is None or not self._live_ranges or not (compiled := self._stages.compiled):
            return None
        return assigned_schedule(compiled, self._allocations, self._live_ranges)

    @once
    def _kernels(self) -> KernelGraph | None:
        """The kernels to estimate from: the compiler's own where it is trusted."""
        stages = self._stages
        compiled = stages.compiled if self._trusts_compiler else None
        return (
            kernel_graph(compiled, find_offloading(stages.given, self._program))
            if compiled
            else self._graph()
        )

    @once
    def _estimated(self) -> Schedule | None:
        """The schedule that follows from the kernels."""
        return estimated_schedule(self._kernels) if self._kernels else None

    @once
    def _at_least(self) -> list[Buffer]:
        """What is in memory at the peak of the estimate's most frugal order."""
        schedule = estimated_schedule(self._kernels, lag=0) if self._kernels else None
        if schedule is None or max(schedule.live_bytes) >= _bytes(self.at_peak):
            return self.at_peak
        return list(map(Describer(self._program, schedule).buffer, schedule.live_at(schedule.fullest)))

    @property
    def schedule(self) -> Schedule | None:
        return self._assigned or self._estimated

    @property
    def is_estimate(self) -> bool:
        """Whether `peak` is estimated."""
        return self._compilers_peak is None and self._estimated is not None

    @once
    def is_recomputed(self) -> bool:
        """Whether the hardware's own compiler has lowered the peak by computing some arrays twice."""
        return self._trusts_compiler and self.backend != "cpu" and has_recomputations(self._stages.compiled)

    @once
    def misses_offloading(self) -> bool:
        """Whether the estimate counts arrays that the program moves to the host, since the moves were lost."""
        given = self._stages.given
        if not offloads_activations(given) or not self.is_estimate or not self._estimated:
            return False
        module, found = self._estimated.module, find_offloading(given, self._program)
        keepers = {lineage for lineage, _ in found.operands}
        return not moves_to_host(module) and not any(op.lineage in keepers for op in module.ops)

    @property
    def buffers_are_estimated(self) -> bool:
        """They can be so while the peak is the compiler's, as for a program that was compiled with no dumps."""
        return self._assigned is None

    @once
    def peak(self) -> int | None:
        """The bytes that a device must have free for one call, arguments included."""
        if self._compilers_peak is not None:
            return self._compilers_peak
        return max(self._estimated.live_bytes) if self._estimated else None

    @once
    def _margins(self) -> tuple[int, int]:
        """How far below and above `peak` the real one may be."""
        if not self.is_estimate:
            return 0, 0
        return _bytes(self.at_peak) - least_bytes(self._at_least), more_bytes(self.at_peak, self.hardware)

    @property
    def range(self) -> tuple[int, int] | None:
        """The least and the most that the hardware's own compiler is likely to need."""
        return None if self.peak is None else (self.peak - self._margins[0], self.peak + self._margins[1])

    @property
    def is_over(self) -> bool:
        """Whether `peak` is more than the hardware has. A compiler may yet find a way."""
        return self.capacity is not None and (self.peak or 0) > self.capacity

    @property
    def fits(self) -> bool | None:
        """False only if even the low end of the range is too much, and None if only the figure itself is."""
        if self.capacity is None or self.peak is None:
            return None
        if self.is_over:
            return False if self.peak - self._margins[0] > self.capacity else None
        return True

    @property
    def share_to_recompute(self) -> float:
        """The share of the saved arrays that a compiler would have to drop, for an estimated peak to fit."""
        if not (self.capacity and self.is_estimate and self.is_over):
            return 0
        saved = _bytes(filter(can_be_recomputed, self._at_least))
        return min(1, max(0, _bytes(self._at_least) - self.capacity) / saved) if saved else 0

    @property
    def rest(self) -> int:
        """The part of `peak` that is in none of the arrays of `at_peak`."""
        return max(0, (self.peak or 0) - _bytes(self.at_peak)) if self.at_peak else 0

    @property
    def how_to_take_more(self) -> str:
        """Advice for a program that JAX's share of a GPU cannot hold, and the card could. Otherwise empty."""
        hardware, peak = self.hardware, self.peak or 0
        if not hardware or not hardware.usable_memory < peak <= _MOST_OF_A_GPU * hardware.memory:
            return ""
        return (
            f"With this version and these settings JAX takes {hardware.usable_memory / hardware.memory:.0%} of the "
            f"card: set `{fraction_variable()}={_MOST_OF_A_GPU}`."
        )

    @once
    def describer(self) -> Describer | None:
        return Describer(self._program, self.schedule) if self.schedule else None

    def live_at(self, moment: int) -> list[Buffer]:
        """The buffers at one of the schedule's moments, largest first."""
        if not self.schedule or not self.describer:
            return []
        spans = self.schedule.live_at(moment)
        return sorted(map(self.describer.buffer, spans), key=lambda buffer: -buffer.bytes)

    @once
    def at_peak(self) -> list[Buffer]:
        return self.live_at(self.schedule.fullest) if self.schedule else []

    @once
    def outputs_at_peak(self) -> set[Value]:
        """The results whose room is not lent to a temporary at the peak. With no schedule, all of them."""
        schedule, outputs = self.schedule, self._program.outputs
        spans = schedule.live_at(schedule.fullest) if schedule else ()
        held = {span.output for span in spans if span.input is None}
        return {value for position, value in enumerate(outputs) if position in held or not schedule}

    @once
    def bytes_by_op(self) -> dict[Op, int]:
        """For each op of the user's program, the bytes that its results take at the peak."""
        sizes: dict[Op, int] = {}
        for buffer in self.at_peak:
            if buffer.op:
                sizes[buffer.op] = sizes.get(buffer.op, 0) + buffer.bytes
        return sizes


def _bytes(buffers: Iterable[Buffer]) -> int:
    """The size of all of these."""
    return sum(buffer.bytes for buffer in buffers)
