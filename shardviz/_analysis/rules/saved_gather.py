"""Gathered arrays stay in memory for the backward pass, although their split versions would do."""

from ..._model import Op, Value
from ..._model.roles import RELABELS
from ..annotations import is_users_constraint
from ..dataflow import downstream
from ..phases import in_backward_pass, is_differentiated
from ..phrases import axis_list, op_phrase, sentence
from ..traffic import enclosing_loop
from ..transfers import Transfer
from .blame import cause_of_annotation
from .facts import PartitionedFacts
from .suspicion import COST, Suspicion, Suspicions
from .thresholds import BY_SHARE, GATHERED_AT_ONCE, SAVED_ACTIVATIONS, SAVED_WEIGHTS, Gate


def saved_gather(facts: PartitionedFacts) -> Suspicions:
    saved: dict[Transfer, Value] = {}
    for transfer in facts.transfers:
        near = transfer.near
        if transfer.kind != "all-gather" or not transfer.value or not near or in_backward_pass(near):
            continue
        readers = _readers(facts, transfer)
        writes = (op for op in readers if op.role == "dynamic-update-slice")
        stacking = next(filter(enclosing_loop, writes), None)
        if stacking and (not transfer.written or is_differentiated(near)):
            held = stacking.results[0].bytes() or 0
            if held > GATHERED_AT_ONCE * transfer.bytes:
                yield _suspicion(facts, transfer, held - transfer.bytes, BY_SHARE, stacking)
        elif not enclosing_loop(transfer.local) and any(map(in_backward_pass, readers)):
            saved[transfer] = transfer.value
    sizes = [transfer.bytes for transfer in saved]
    needless = sum(sizes) - GATHERED_AT_ONCE * max(sizes, default=0)
    for transfer, value in saved.items() if needless > 0 else ():
        gate = SAVED_WEIGHTS if facts.names.argument_behind(value, through_slices=True) else SAVED_ACTIVATIONS
        yield _suspicion(facts, transfer, transfer.bytes * needless // sum(sizes), gate)


def _readers(facts: PartitionedFacts, transfer: Transfer) -> list[Op]:
    """The ops of the partitioned module that read the gathered array or a cast of it, and do not write into it."""

    def is_no_larger(value: Value) -> bool:
        op = value.producer
        return not op or op.role != "broadcast" or op.operands[0].bytes() == value.bytes()

    partitioned = facts.analysis.stages.partitioned
    assert partitioned
    reads = downstream(partitioned, transfer.local.results, RELABELS | {"broadcast"}, is_no_larger)
    ops = (op for value, op in reads if op.role != "dynamic-update-slice" or op.operands[1] is value)
    return [op for op in ops if op.role not in RELABELS]


def _suspicion(
    facts: PartitionedFacts, transfer: Transfer, held: int, gate: Gate, stacking: Op | None = None
) -> Suspicion:
    """The suspicion of a gathered array that is kept. `stacking` is the write by which a loop keeps each step's."""
    around, counterparts = stacking and enclosing_loop(stacking), facts.analysis.counterparts
    loop = counterparts.namesake(around[0]) if around and counterparts else None
    value, near = transfer.value, transfer.near
    assert value and near
    pin = transfer.consumer if is_users_constraint(transfer.consumer) else None
    asked = f", as {op_phrase(pin)} asks," if pin else ""
    for_gradient = is_differentiated(near)
    kept = f"{op_phrase(loop)} keeps every step's copy" if loop else "that copy is kept"
    return Suspicion(
        f"{sentence(facts.names.phrase(value))} is gathered over {axis_list(transfer.axes)}{asked} and {kept}"
        f"{' for the backward pass' if for_gradient else ''}. That holds {COST} more on each device.",
        "Put `jax.checkpoint` around the layer, with the gather inside it. Then the split array is kept, and it is "
        "gathered again in the backward pass."
        if for_gradient
        else "Constrain what each step returns to be split.",
        [near, loop, transfer.producer],
        facts.names.signature_names(value),
        subjects=[near, value, *filter(None, [loop])],
        held=held,
        gate=gate,
        batch="stacked" if stacking else "kept",
        cause=cause_of_annotation(pin.results[0], transfer.axes[0].name) if pin and transfer.axes else None,
        culprits=[pin] if pin else (),
        axes=sorted(transfer.axis_names),
    )
