"""Much of the step goes to changes of layout that nobody asked for, and that no other rule explains."""

from collections.abc import Container

from ..._model.roles import CONSTRAINTS
from ..annotations import is_users_constraint
from ..reasons import reason_for
from ..transfers import Transfer
from ..uses import is_cheap
from .blame import cause_at, layout_after
from .facts import PartitionedFacts
from .suspicion import COST, Suspicion, Suspicions
from .thresholds import HALO_OF_SMALLER, MAYBE_MEANT, MUCH_OF_THE_STEP


def costly_reshard(facts: PartitionedFacts, explained: Container[object]) -> Suspicions:
    unasked = [t for t in facts.inserted if t not in explained and _is_unasked(facts, t)]
    # Shardy's record takes a while to make, so it is consulted only if the judge could care.
    if facts.bill.share_of_step(unasked) < MUCH_OF_THE_STEP:
        return
    for transfer in (transfer for transfer in unasked if not _serves_an_annotation(facts, transfer)):
        op = transfer.near
        assert op and transfer.value
        lines, names = facts.provenance.blame(transfer.value, *op.results[:1])
        argument = facts.names.argument_behind(transfer.value)
        yield Suspicion(
            f"{reason_for(transfer, facts.names)} That moves {COST} to each device.",
            f"Pass `{argument.name}` in the layout that the op needs, or change the spec that asks for another."
            if argument
            else "Choose one layout for this value, and pin it with `jax.lax.with_sharding_constraint` where it is "
            "made. If the op works along the split dimension, split another.",
            [op, *lines, transfer.producer],
            [*facts.names.signature_names(transfer.value), *names],
            subjects=[op, transfer.value],
            transfers=[transfer],
            gate=MAYBE_MEANT,
            cause=cause_at(op),
            is_about_specs=True,
            culprits=[argument] if argument else (),
            axes=sorted(transfer.axis_names),
            wanted=layout_after(transfer, argument),
        )


def _is_unasked(facts: PartitionedFacts, transfer: Transfer) -> bool:
    """Whether the transfer changes a layout, with no annotation at either end that asks for it."""
    op, value = transfer.near, transfer.value
    if transfer.is_reduction or transfer.cut or transfer.output or not op or not value:
        return False
    if is_users_constraint(transfer.consumer) or is_users_constraint(transfer.producer):
        return False
    # Two shard_maps in a row with other specs are a transpose that the user wrote.
    if op.role == "manual-computation" and value.producer and value.producer.role == op.role:
        return False
    if transfer.kind == "all-gather":
        # Others bring an operand that the op needs whole. This one is only a way to another layout.
        return bool(transfer.resliced) and all(use.op.role != "dot" for use in facts.uses_of(transfer))
    return transfer.bytes >= HALO_OF_SMALLER * (value.bytes() or 0)


def _serves_an_annotation(facts: PartitionedFacts, transfer: Transfer) -> bool:
    """Whether the move is for a later constraint, whose layout Shardy gave to the elementwise ops before it."""
    op = transfer.near
    if not op or op.role in CONSTRAINTS or not op.results or not is_cheap(op):
        return False
    return any(origin not in facts.program.inputs for origin in facts.provenance.origins(op.results[0]))
