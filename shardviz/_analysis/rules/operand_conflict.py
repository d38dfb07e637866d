"""Two operands of an op are split in ways that cannot both be kept."""

from ..conflicts import Conflict, conflict_in, rule_of
from ..dataflow import grouped
from ..phrases import op_phrase, sentence
from .blame import cause_at
from .facts import PartitionedFacts
from .suspicion import COST, Suspicion, Suspicions

_HOW = {
    "axis order": "The tiles have one shape, but the axes are in another order, so each is on another device",
    "device order": "Their meshes have the devices in a different order",
    "axes": "They split one dimension over different axes",
    "dimensions": "They use one axis on different dimensions",
}


def operand_conflict(facts: PartitionedFacts) -> Suspicions:
    for op, transfers in grouped(facts.inserted, lambda t: None if t.is_reduction else t.consumer).items():
        conflict = conflict_in(op)
        if not conflict or _is_by_design(conflict):
            continue
        one, other = conflict.one, conflict.other
        if moved := [transfer for transfer in transfers if transfer.value in (one, other)]:
            lines, names = facts.provenance.blame(one, other)
            yield Suspicion(
                f"{sentence(op_phrase(op))} takes {facts.provenance.described(one)} and "
                f"{facts.provenance.described(other)}. {_HOW[conflict.over]}, which moves {COST} to each device.",
                "Change one of the annotations behind them, or pin the value that has the layout you do not want "
                "with `jax.lax.with_sharding_constraint`, where it is made.",
                [op, *lines, one, other],
                [*facts.names.signature_names(one, other), *names],
                subjects=[op, one, other],
                transfers=moved,
                cause=cause_at(op),
                is_about_specs=True,
                culprits=[*facts.provenance.origins(one), *facts.provenance.origins(other)],
                axes=[axis.name for axis in conflict.axes],
            )


def _is_by_design(conflict: Conflict) -> bool:
    """Whether this is FSDP, whose matmuls use one axis in two ways, or the same idea with a broadcast weight."""
    if conflict.over in ("axis order", "device order"):
        return False
    factors = rule_of(conflict.op)
    if not factors or not (factors.is_elementwise or conflict.op.role == "concatenate"):
        return True
    return any(v.producer and v.producer.role == "broadcast" for v in (conflict.one, conflict.other))
