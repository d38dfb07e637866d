from collections import Counter
from collections.abc import Hashable

from .._compile.stage import Stage
from .._compile.stages import Stages
from .._lazy import gc_paused, once
from .._model import Program
from .collectives import Collective, find_collectives
from .cost.estimate import Estimate
from .cost.memory import MemoryUse
from .cost.network import Network
from .cost.step import StepCost
from .cost.verdict import estimate_of
from .cost.wire import price_collectives
from .cost.work import Work
from .counterparts import Counterparts
from .dataflow import Flows
from .phrases import Names
from .propagation import Propagation
from .provenance import Provenance
from .transfers import Transfer, find_transfers
from .uses import Uses

_SAME_AT_EVERY_STAGE = ("flows", "names", "counterparts", "all_transfers", "uses")
_SAME_WHEN_FUSED = ("propagation", "provenance", "work", "memory", "estimated_memory", "warnings")


class Analysis:
    """Everything that is worked out about one program, each part when it is first needed."""

    def __init__(self, stages: Stages) -> None:
        self.stages = stages
        self.program = stages.program
        self.warnings: list[str] = []
        self._provisional: dict[bool, Analysis] = {}
        self._collectives_when_fused: Counter[Hashable] | None = None

    @once
    def flows(self) -> Flows:
        return Flows(self.program)

    @once
    def names(self) -> Names:
        return Names(self.program, self.flows)

    @once
    def propagation(self) -> Propagation | None:
        with gc_paused():
            trace = self.stages.trace
            return Propagation(self.program, trace) if trace else None

    @once
    def provenance(self) -> Provenance:
        return Provenance(self.program, self.propagation, self.names)

    @once
    def explanations(self) -> Provenance:
        """What a finding's words and lines draw on. It may know no origins, so a rule decides by `provenance`."""
        return self.provenance

    @once
    def counterparts(self) -> Counterparts | None:
        return Counterparts(self.program, self.stages.partitioned) if self.stages.partitioned else None

    @once
    def all_transfers(self) -> list[Transfer]:
        """Every collective of the partitioned module, whether or not it survives later passes."""
        partitioned = self.stages.partitioned
        with gc_paused():
            return (
                find_transfers(self.program, partitioned, self.counterparts)
                if partitioned and self.counterparts
                else []
            )

    @once
    def uses(self) -> Uses | None:
        partitioned = self.stages.partitioned
        return Uses(partitioned, self.counterparts) if partitioned and self.counterparts else None

    @once
    def optimized(self) -> Program | None:
        """The module that says which collectives remain, and which donations are used."""
        return self.stages.outline

    @once
    def collectives(self) -> list[Collective]:
        # Transfers first: their dump is ready long before the compiled module.
        transfers = self.all_transfers
        compiled = self.optimized or self.stages.partitioned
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
        return Network.of(self.program, self.stages.hardware) if self.stages.hardware else None

    @once
    def work(self) -> Work | None:
        """One device's kernels. They are those of the compiled module only if there is no earlier one."""
        unfused = self.stages.per_device
        module = unfused or self.stages.compiled
        if module is None or module.entry is None:
            return None
        with gc_paused():
            counterparts = self.counterparts or (
                None if module is self.program else Counterparts(self.program, module)
            )
            return Work(self.program, module, counterparts, is_fused=unfused is None)

    @once
    def cost(self) -> StepCost | None:
        """FLOPs, wire bytes and seconds: in all, and by op, transfer and collective. None if they are unknown."""
        work = self.work
        return StepCost(work, self.collectives, self.all_transfers, self.network) if work else None

    @once
    def estimate(self) -> Estimate:
        cost = self.cost
        with gc_paused():
            return estimate_of(cost)

    @once
    def memory(self) -> MemoryUse:
        return MemoryUse(self.stages)

    @once
    def estimated_memory(self) -> MemoryUse:
        """Always the estimate, which needs no stage after partitioning."""
        return MemoryUse(self.stages, estimate_only=True)

    def provisional(self, *, with_origins: bool = True) -> "Analysis":
        """The analysis of the partitioned module alone. Its findings come sooner if they need not name origins."""
        known = self._provisional.get(with_origins)
        return known or self._provisional.setdefault(with_origins, _Provisional(self, with_origins))

    def for_findings(self) -> "Analysis":
        """The analysis that the rules read: this one, or one that need not wait for XLA's last passes."""
        compiler = self.stages.compiler
        return _Fused(self) if compiler and compiler.dumps_when_fused and self.stages.partitioned else self

    def check_findings(self) -> None:
        """Warns if the compile changed a collective after the findings were made. No known XLA does."""
        early = self._collectives_when_fused
        if early is not None and self.stages.outline and early != _counted(self.collectives):
            self.note_limit(
                "XLA's last passes changed the collectives after the findings were made, so some findings may "
                "be out of date. `report.collectives` is that of the final module."
            )

    def read_ahead(self) -> None:
        """Does all that needs only the early dumps, while the compile goes on."""
        if not self.stages.wait(0, Stage.PARTITIONED):
            _ = self.explanations
        self.stages.wait(stage=Stage.PARTITIONED)
        with gc_paused():
            _ = self.all_transfers
            if self.stages.partitioned:
                _ = self.work
            _ = self.explanations

    def traffic(self, transfer: Transfer) -> int:
        repeats = self.transfers[transfer].repeats if transfer in self.transfers else 0
        return transfer.bytes * (1 if repeats is None else repeats)

    def note_limit(self, message: str) -> None:
        """Records that a walk stopped at a limit, for `report.warnings`."""
        if message not in self.warnings:
            self.warnings.append(message)


class _Provisional(Analysis):
    """Shares with the whole analysis what does not depend on later stages."""

    def __init__(self, whole: Analysis, with_origins: bool) -> None:
        super().__init__(whole.stages.until_partitioned())
        self._whole = whole
        vars(self).update({name: getattr(whole, name) for name in _SAME_AT_EVERY_STAGE})
        if whole.stages.per_device:
            self.work, self.estimated_memory = whole.work, whole.estimated_memory
        if not with_origins:
            self.explanations = Provenance(self.program, None, self.names)

    @once
    def propagation(self) -> Propagation | None:
        return self._whole.propagation

    def for_findings(self) -> Analysis:
        return self


class _Fused(Analysis):
    """The whole analysis, but with the collectives of the module at `Stage.FUSED`."""

    def __init__(self, whole: Analysis) -> None:
        super().__init__(whole.stages)
        self._whole = whole
        vars(self).update({name: getattr(whole, name) for name in _SAME_AT_EVERY_STAGE + _SAME_WHEN_FUSED})

    @once
    def optimized(self) -> Program | None:
        return self.stages.read_fused() or self._whole.optimized

    @once
    def collectives(self) -> list[Collective]:
        found = super().collectives
        self._whole._collectives_when_fused = _counted(found)
        return found


def _counted(collectives: list[Collective]) -> Counter[Hashable]:
    return Counter((c.kind, c.axes, c.bytes, c.repeats) for c in collectives)
