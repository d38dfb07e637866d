"""What the rules have to go on, at each stage of the compile.

A rule declares its stage by the class that it takes. It is not run before that stage, and has no way to a later one.
"""

from ..._compile.stage import Stage
from ..._lazy import once
from ..._model import Op, Value
from ..._model.scopes import is_backward
from ..analysis import Analysis
from ..collectives import Collective
from ..dataflow import grouped
from ..provenance import Provenance
from ..state import Update, find_updates
from ..traffic import enclosing_loop
from ..transfers import Transfer, cut_dimensions
from ..uses import CUT_SHORT, Use
from ..varying import Varying
from .bill import Bill
from .lost_axes import LostAxes
from .suspicion import Moved
from .tensor_parallel import tensor_parallel_axes


class Facts:
    """What is known once every value has its sharding."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self.program, self.flows, self.names = analysis.program, analysis.flows, analysis.names
        self.hardware, mesh = analysis.stages.hardware, analysis.program.mesh
        self.placement = analysis.stages.placement_on(self.hardware) if self.hardware else None
        # The mesh axes that have more than one device.
        self.axes = [name for name, size in mesh.axes if size > 1] if mesh else []
        self.has_gradient = any(is_backward(op.scope) for op in self.program.ops)
        self.jit = analysis.stages.jit
        self.shard_maps = [op for op in self.program.ops if op.role == "manual-computation"]

    @property
    def provenance(self) -> Provenance:
        return self._analysis.provenance

    @once
    def updates(self) -> dict[Value, Update]:
        return find_updates(self.program, self.flows)

    # The rest only sharpen what a rule can say without them. They know no collective before partitioning.

    @property
    def varying(self) -> Varying:
        return self._analysis.varying

    @property
    def outputs_at_peak(self) -> set[Value]:
        # With no hardware, the CPU compiler's order of ops says nothing of an accelerator's.
        return (self._analysis.memory if self.hardware else self._analysis.estimated_memory).outputs_at_peak

    @once
    def tensor_parallel(self) -> dict[str, bool]:
        return tensor_parallel_axes(self._analysis.all_transfers, self.names)

    @once
    def moves_of(self) -> dict[Value, list[Transfer]]:
        """For each result, the transfers that give it its layout."""
        return grouped(self._analysis.transfers, lambda transfer: transfer.output)

    def traffic(self, *transfers: Moved) -> int:
        """The bytes that these transfers bring in one call. One that XLA has removed brings none."""
        became = self._analysis.transfers
        repeats = (
            t.repeats if isinstance(t, Collective) else became[t].repeats if t in became else 0
            for t in transfers
        )
        return sum((t.bytes or 0) * (1 if count is None else count) for t, count in zip(transfers, repeats))

    @once
    def _walked(self) -> set[tuple[Value, int]]:
        """Each argument that a loop takes slices of, with the dimension. After a transpose, its size tells which."""
        found = set()
        for op in self.program.ops:
            is_a_step = op.role == "dynamic-slice" and enclosing_loop(op)
            if not (argument := self.names.argument_behind(op.operands[0]) if is_a_step else None):
                continue
            shape = op.operands[0].shape or ()
            for cut in cut_dimensions(op):
                alike = (d for d, size in enumerate(argument.shape or ()) if size == shape[cut])
                found |= {(argument, d) for d in ([cut] if argument.shape == shape else alike)}
        return found

    def splittable(self, argument: Value) -> list[int]:
        """An argument's dimensions, but for those that a loop walks."""
        return [d for d in range(len(argument.shape or ())) if (argument, d) not in self._walked]


class PartitionedFacts(Facts):
    """What is known once the collectives are. If only a compiled module was given, it has no transfers."""

    def __init__(self, analysis: Analysis, bill: Bill) -> None:
        super().__init__(analysis)
        self.analysis, self.bill = analysis, bill
        # Those that are still in the compiled program, with what each became. The partitioner's are `inserted`.
        self.transfers = analysis.transfers
        self.inserted = [transfer for transfer in self.transfers if not transfer.written]

    @once
    def summed_axes(self) -> dict[Op, set[str]]:
        """For each op that leaves partial results, the axes over which they are combined."""
        sums = grouped(self.analysis.all_transfers, lambda t: t.producer if t.is_reduction else None)
        return {op: {axis for t in transfers for axis in t.axis_names} for op, transfers in sums.items()}

    @once
    def lost_axes(self) -> LostAxes:
        return LostAxes(self.program, self.flows, self.names, self.summed_axes)

    def uses_of(self, transfer: Transfer) -> list[Use]:
        """The first ops after a transfer that do real work, nearest first."""
        uses = self.analysis.uses
        assert uses
        found = uses.of(transfer)
        if transfer in uses.cut_short:
            self.analysis.note_limit(CUT_SHORT)
        return found


class OptimizedFacts(PartitionedFacts):
    """What is known once XLA has hoisted and merged the collectives, and given each result its buffer."""


def facts_of(analysis: Analysis, bill: Bill) -> Facts:
    """The facts of the last stage whose module there is. No rule waits for code generation."""
    if not analysis.stages.wait(0, Stage.OPTIMIZED):
        # The rules will ask for these, which need only the earlier stages.
        _ = analysis.provenance, analysis.work
    if analysis.stages.compiled:
        return OptimizedFacts(analysis, bill)
    return PartitionedFacts(analysis, bill) if analysis.stages.partitioned else Facts(analysis)
