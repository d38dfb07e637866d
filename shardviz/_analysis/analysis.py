from typing import Any, TypeVar

from .._compile.stages import Stages
from .._lazy import once
from .._model import Value
from .._parse.attributes.kernels import kernel_name
from .._parse.attributes.operations import call_target
from .collectives import Collective, find_collectives
from .cost.added_work import (
    AddedWork,
    dense_ragged_dots,
    likely_recomputations,
    recomputations,
    returned_arguments,
)
from .cost.building import kernel_graph
from .cost.estimate import Estimate
from .cost.kernels import KernelGraph
from .cost.memory import MemoryUse
from .cost.network import Network
from .cost.offloading import find_offloading
from .cost.op_costs import FREE, cost_of
from .cost.step import StepCost
from .cost.verdict import estimate_of
from .cost.wire import price_collectives
from .cost.work import Work
from .counterparts import Counterparts
from .dataflow import Flows
from .phrases import Names
from .propagation import Propagation
from .provenance import Provenance, Why
from .transfers import Transfer, find_transfers
from .uses import Uses
from .varying import Varying

T = TypeVar("T")


class early(once[T]):
    """A part that needs no stage after partitioning, so that the provisional analysis and the whole one share it."""

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        return super().__get__(instance and (instance.whole or instance), owner)


class Analysis:
    """Everything that is worked out about one program, each part when it is first needed.

    Args:
        stages: The forms of the program to work from.
        whole: For stages that end after partitioning, the analysis of the whole compile.
    """

    def __init__(self, stages: Stages, whole: "Analysis | None" = None) -> None:
        self.stages, self.whole = stages, whole
        self.program = stages.program
        self.warnings: list[str] = []

    @early
    def flows(self) -> Flows:
        return Flows(self.program)

    @early
    def names(self) -> Names:
        return Names(self.program, self.flows)

    @early
    def propagation(self) -> Propagation | None:
        trace = self.stages.trace
        return Propagation(self.program, trace, self.stages.has_explicit_axes) if trace else None

    @early
    def provenance(self) -> Provenance:
        return Provenance(self.program, self.propagation, self.names)

    def why(self, value: Value) -> Why:
        """Why a value is sharded as it is. In a shard_map, that waits for the partitioned module."""
        is_mapped = value.sharding and value.sharding.manual
        return self.provenance.why(value, self.varying.same_along(value) if is_mapped else ())

    @early
    def counterparts(self) -> Counterparts | None:
        return Counterparts(self.program, self.stages.partitioned) if self.stages.partitioned else None

    @early
    def all_transfers(self) -> list[Transfer]:
        """Every collective of the partitioned module, whether or not it survives later passes."""
        partitioned = self.stages.partitioned
        return (
            find_transfers(self.program, partitioned, self.counterparts)
            if partitioned and self.counterparts
            else []
        )

    @early
    def uses(self) -> Uses | None:
        partitioned = self.stages.partitioned
        return Uses(partitioned, self.counterparts) if partitioned and self.counterparts else None

    @once
    def collectives(self) -> list[Collective]:
        # Transfers first: their dump is ready long before the compiled module.
        transfers = self.all_transfers
        compiled = self.stages.compiled or self.stages.partitioned
        if not compiled:
            return []
        found = find_collectives(compiled, transfers, self.names)
        price_collectives(found, compiled, self.network)
        return found

    @once
    def transfers(self) -> dict[Transfer, Collective]:
        """Those that are still in the compiled program, with what each became."""
        became = {transfer: c for c in reversed(self.collectives) for transfer in c._transfers}
        return {transfer: became[transfer] for transfer in self.all_transfers if transfer in became}

    @once
    def network(self) -> Network | None:
        """The links between the program's devices, or None with no hardware."""
        hardware = self.stages.hardware
        return Network(hardware, self.stages.placement_on(hardware)) if hardware else None

    @early
    def varying(self) -> Varying:
        return Varying(self.program, self.all_transfers)

    @early
    def graph(self) -> KernelGraph | None:
        """One device's kernels. They are those of the compiled module only if there is no earlier one."""
        program, stages = self.program, self.stages
        is_per_device = program.format != "ifrt" and (program.partitioned or program.device_count == 1)
        module = stages.per_device or stages.compiled or (program if is_per_device else None)
        return kernel_graph(module, find_offloading(stages.given, program)) if module else None

    @early
    def work(self) -> Work | None:
        if not (graph := self.graph):
            return None
        counterparts = self.counterparts or Counterparts(self.program, graph.module)
        return Work(self.program, graph, counterparts, self.varying)

    @once
    def cost(self) -> StepCost | None:
        """FLOPs, wire bytes and seconds: in all, and by op, transfer and collective. None if they are unknown."""
        return self.cost_on(self.network)

    def cost_on(self, network: Network | None) -> StepCost | None:
        if not self.work:
            return None
        is_for_a_gpu = network and network is self.network and network.hardware.platform == "gpu"
        compiled = self._compiled_work if is_for_a_gpu and self.collectives else None
        return StepCost(self.work, self.collectives, self.all_transfers, network, self._added_work, compiled)

    @once
    def _compiled_work(self) -> Work | None:
        """The kernels in the order that a GPU's compiler has given them, where `work` is of an earlier module."""
        compiled = self.stages.compiled if self.memory.backend == "gpu" else None
        if not compiled or not self.work or self.work.graph.is_compiled:
            return None
        graph = kernel_graph(compiled, self.work.graph.offloading)
        return (
            Work(self.program, graph, Counterparts(self.program, compiled), self.varying) if graph else None
        )

    @once
    def _added_work(self) -> list[AddedWork]:
        """What the hardware's compiler does beyond `work`, so that the time is of the same program as the peak."""
        work, stages = self.work, self.stages
        if not work or work.graph.is_compiled:
            return []
        added = list(returned_arguments(work))
        if self.memory.backend != "gpu":
            return [*added, *likely_recomputations(work, self.memory.share_to_recompute)]
        added += dense_ragged_dots(work, stages.compiled)
        if self.memory.is_recomputed and self._compiled_work:
            added += recomputations(self._compiled_work)
        return added

    @once
    def estimate(self) -> Estimate:
        return estimate_of(self.cost, bool(self.network and self.memory.misses_offloading))

    @once
    def memory(self) -> MemoryUse:
        return self.estimated_memory if self.whole else MemoryUse(self.stages, lambda: self.graph)

    @early
    def estimated_memory(self) -> MemoryUse:
        """Always the estimate, which needs no stage after partitioning."""
        return MemoryUse(self.stages, lambda: self.graph, estimate_only=True)

    @once
    def provisional(self) -> "Analysis":
        """The analysis of the partitioned module alone, which need not wait for the rest of the compile."""
        return Analysis(self.stages.until_partitioned(), self)

    @once
    def stand_ins(self) -> list[str]:
        """The kernels of other libraries that a worker's compiler has taken for opaque, by name."""
        compiler, written, compiled = self.stages.compiler, self.stages.per_device, self.stages.compiled
        if not (compiler and compiler.target and compiler.target.stands_in and written and compiled):
            return []
        # XLA replaces the calls that it knows, but for its own markers and the CPU's `TopK`.
        kept = {call_target(op) for op in compiled.ops if op.role == "custom-call"}
        calls = (op for op in written.ops if op.role == "custom-call" and call_target(op) in kept - {"TopK"})
        return list(dict.fromkeys(kernel_name(op) for op in calls if cost_of(op) is not FREE))

    def note_limit(self, message: str) -> None:
        """Records that a walk stopped at a limit, for `report.warnings`."""
        if message not in self.warnings:
            self.warnings.append(message)
