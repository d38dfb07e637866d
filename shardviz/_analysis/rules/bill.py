"""The share of a call that a cure would save, read off the estimate. Nothing here prices anything.

A finding is weighed with no latency and no overlap. So a small copy of a program has much the same shares as the
real one, and a mistake in it is found. What a finding says that it costs has both, as `report.estimate` does.
"""

from collections.abc import Iterable

from ..._compile.hardware import Hardware
from ..._lazy import once
from ..._model import Op
from ..analysis import Analysis
from ..cost.network import Network
from ..cost.step import Cost, Prices, StepCost, summed
from .suspicion import Moved

# Shares need some ratio of arithmetic to bandwidth. Where no hardware is named, it is this one's.
REFERENCE_HARDWARE = "h100"


class Bill:
    """Sizes transfers, repeated work and held bytes against the whole call, by its `measured` seconds if it has any."""

    def __init__(self, analysis: Analysis, measured: Prices | None = None) -> None:
        self._analysis, self.measured = analysis, measured
        self.hardware = analysis.stages.hardware or Hardware(REFERENCE_HARDWARE)

    @once
    def network(self) -> Network:
        return self._analysis.network or Network(
            self.hardware, self._analysis.stages.placement_on(self.hardware)
        )

    @once
    def prices(self) -> StepCost | Prices | None:
        """The report's own estimate, or the one that it would have on the reference hardware."""
        analysis = self._analysis
        if analysis.work is None and analysis.all_transfers:
            analysis.note_limit("The program's cost is unknown, so findings of wasted time are missing.")
        return self.measured or (analysis.cost if analysis.network else analysis.cost_on(self.network))

    @once
    def total(self) -> Cost:
        """The cost of one call."""
        return self.prices.total if self.prices else Cost()

    @once
    def repetitions(self) -> dict[Op, Cost]:
        """The cost of each op whose work several devices do."""
        costs = self.prices.by_op if self.prices else {}
        return {op: cost for op, cost in costs.items() if op and cost.repeated_flops}

    @once
    def _moves(self) -> dict[Moved, Cost]:
        """The cost of each transfer, and of each collective."""
        return {**self.prices.by_transfer, **self.prices.by_collective} if self.prices else {}  # type: ignore[dict-item]

    def saving(
        self, transfers: Iterable[Moved] = (), repeated: Iterable[Op] = (), unfused: Iterable[Op] = ()
    ) -> Cost:
        """What would go with these transfers, with the copies of some ops' work, and with the traffic of others."""
        moves, work = self._moves, self.prices.by_op if self.prices else {}
        saving = summed(moves[transfer] for transfer in dict.fromkeys(transfers) if transfer in moves)
        for cost in filter(None, map(work.get, dict.fromkeys(repeated))):
            wasted = _share(cost.wasted_flops, cost.flops)
            saving.wasted_flops += cost.wasted_flops
            saving.compute += cost.working * wasted
            saving.arithmetic += cost.arithmetic * wasted
            # The op may be fused into a kernel that is charged to another.
            saving.working += max(cost.working, cost.arithmetic) * wasted
        for cost in filter(None, map(work.get, dict.fromkeys(unfused))):
            saving.compute += max(0, cost.working - cost.arithmetic)
            saving.working += max(0, cost.working - cost.arithmetic)
        return saving

    def share_of_step(
        self, transfers: Iterable[Moved] = (), repeated: Iterable[Op] = (), unfused: Iterable[Op] = ()
    ) -> float:
        """The weight of a saving."""
        return _share(self.saving(transfers, repeated, unfused).weight, self.total.weight)

    def share_of_arithmetic(self, repeated: Iterable[Op]) -> float:
        """The weight of repeated work, if memory were no limit."""
        return _share(self.saving(repeated=repeated).arithmetic, self.total.arithmetic)

    @once
    def input_bytes(self) -> int:
        return sum(value.bytes() or 0 for value in self._analysis.program.inputs)

    def share_of_peak(self, held: int) -> float:
        """The weight of some bytes, against the estimated peak, which is the same whichever compiler ran."""
        # The peak takes a while to work out, and is never less than the inputs.
        if held * 1024 <= self.input_bytes:
            return 0.0
        outputs = (value.bytes() or 0 for value in self._analysis.program.outputs)
        return _share(held, self._analysis.estimated_memory.peak or self.input_bytes + sum(outputs) or 1)

    def stated_shares(self, saving: Cost, held: int, saved: float) -> dict[str, float]:
        """The shares that may be printed, the most telling first. Each is of a figure that the report shows."""
        of_peak = {"the peak memory": _share(held, self._analysis.memory.peak or 0)} if held else {}
        time = f"the step's {'measured ' * bool(self.measured)}time on {self.hardware.name}"
        return of_peak | {
            time: _share(saving.seconds * saved, self.total.seconds),
            "each device's FLOPs": _share(saving.wasted_flops, self.total.flops),
        }

    @once
    def does_not_fit(self) -> bool:
        """Whether the peak is more than the hardware has. Only ever true where hardware is named."""
        return self._analysis.memory.is_over


def _share(part: float, whole: float) -> float:
    """Return a part over its whole, at most 1. Of an unknown whole it is 0."""
    return min(1.0, part / whole) if whole else 0.0
