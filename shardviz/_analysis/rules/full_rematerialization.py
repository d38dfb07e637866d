"""The partitioner had no route from one layout to another, and went through the whole array."""

from ..._words import byte_size
from ..annotations import is_users_constraint
from ..dataflow import walk
from ..phrases import op_phrase, sentence
from ..transfers import Transfer, wanted_layout
from .facts import PartitionedFacts
from .suspicion import Suspicion, Suspicions
from .thresholds import PADDED_FOR_A_WINDOW


def full_rematerialization(facts: PartitionedFacts) -> Suspicions:
    followed = {transfer.previous for transfer in facts.transfers}
    for transfer in facts.inserted:
        value, consumer = transfer.value, transfer.consumer
        if transfer in followed or not value or not _goes_through_the_whole(transfer):
            continue
        result = transfer.output or (consumer.results[0] if consumer and consumer.results else None)
        wanted = wanted_layout(consumer, value) if consumer else result and result.sharding
        target = f"as {wanted}" if wanted else "in another layout"
        user = op_phrase(consumer) if consumer else f"`{result.name}`" if result else "its user"
        (asked, asked_names), (given, given_names) = map(facts.provenance.blame, (result, value))
        pin = next(filter(is_users_constraint, (consumer, value.producer)), None)
        how = (
            f", by the spec of {op_phrase(pin)} or by the annotation behind the other"
            if pin
            else " with `jax.lax.with_sharding_constraint` on this value"
        )
        yield Suspicion(
            f"{sentence(facts.names.phrase(value))} is {value.sharding}, and {user} needs it {target}. The "
            f"partitioner has no direct route, so it gathers all {byte_size(transfer.bytes)} on every device "
            "and slices that again.",
            f"Make the two layouts agree{how}. If both are needed, go through a layout between them, moving one "
            "mesh axis at a time.",
            [*asked, consumer, transfer.producer, *given],
            [*facts.names.signature_names(value, transfer.output), *asked_names, *given_names],
            subjects=[*filter(None, [consumer]), value],
            transfers=list(walk([transfer], lambda t: [t.previous], lambda t: not t.is_reduction)),
            culprits=[*filter(None, [consumer if is_users_constraint(consumer) else None, transfer.output])],
            axes=sorted(transfer.axis_names),
        )


def _goes_through_the_whole(transfer: Transfer) -> bool:
    """Whether the transfer gathers all of an array, of which each device then keeps a tile."""
    if transfer.kind != "all-gather" or not transfer.resliced or not transfer.value:
        return False
    whole, held = transfer.value.size, transfer.types[0].elements() or 0
    sliced = transfer.resliced.operands[0].size
    return 0 < whole <= held and sliced < PADDED_FOR_A_WINDOW * held
