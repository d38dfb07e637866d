"""A matmul moves a large array where moving a much smaller one would do.

FSDP moves weights, which are smaller than a training batch's activations. Tensor parallelism moves
activations, but once for a pair of matmuls. Both are left alone.
"""

from typing import NamedTuple

from ..._model import Op, Value
from ..._model.mesh import ways
from ..._model.roles import SAME_ARRAY, WRITES_INTO
from ..._parse.attributes.dimensions import dot_dimensions
from ..._parse.factor_rule import contracted_dimensions
from ..._words import byte_size
from ..annotations import is_users_constraint
from ..dataflow import grouped
from ..phases import in_backward_pass
from ..phrases import op_phrase, sentence
from ..provenance import Chain
from ..transfers import Transfer
from ..uses import Use
from .blame import layout_after
from .facts import PartitionedFacts
from .lost_axes import dimension_with
from .suspicion import COST, Suspicion, Suspicions
from .thresholds import LIKE_SIZE, TIMES_THE_BYTES

_KEEP_THE_BATCH_SPLIT = (
    "Split the batch over `{}`, and keep it so with `jax.lax.with_sharding_constraint` on the result of "
    "each such op. Then the smaller operand is gathered, as in FSDP."
)


class _OperandMove(NamedTuple):
    op: Op
    axis: str
    transfer: Transfer
    # The operand or result that moves, the operand that could, and the bytes that it would take.
    moved: Value
    other: Value
    instead: int
    advice: str


def larger_operand_moves(facts: PartitionedFacts) -> Suspicions:
    at_ops = _transfers_at_ops(facts)
    # The backward pass has the forward one's call stack, and suffers from the same layouts.
    by_call = {
        call: list(dict.fromkeys(transfer for transfer, _, _ in found))
        for call, found in grouped(at_ops, lambda found: found[1].stack.frames or found[1]).items()
    }
    moving = (t for t in facts.inserted if not t.is_reduction)
    by_argument = grouped(moving, lambda t: t.value and _argument_behind(facts, t.value))
    for transfer, op, use in (found for found in at_ops if not in_backward_pass(found[1])):
        axes = sorted(transfer.axis_names)
        moves = (
            _operand_move(facts, transfer, use, a) if use else _sum(facts, transfer, op, a) for a in axes
        )
        if move := next(filter(None, moves), None):
            at_call = (t for t in by_call[op.stack.frames or op] if move.axis in t.axis_names)
            related = [t for t in at_call if t.bytes >= LIKE_SIZE * transfer.bytes]
            # A cache that is moved for a matmul is also moved back, to be returned.
            argument = _argument_behind(facts, move.moved)
            if argument and transfer.kind != "all-gather" and argument in facts.updates:
                related += by_argument.get(argument, ())
            yield _suspicion(facts, move, related)


def _transfers_at_ops(facts: PartitionedFacts) -> list[tuple[Transfer, Op, Use | None]]:
    """The transfers that bring an operand to a matmul or lookup, and those that sum a matmul's result."""
    found: list[tuple[Transfer, Op, Use | None]] = []
    for transfer in facts.inserted:
        if transfer.value and not transfer.is_reduction:
            for use in facts.uses_of(transfer):
                # An array that is moved for one op and then added to is not moved for the next.
                is_same = use.operand and use.operand.size == transfer.value.size
                found += [(transfer, use.op, use)] if is_same and use.op.role in ("dot", "gather") else []
        elif transfer.is_reduction and transfer.producer and transfer.producer.role == "dot":
            found.append((transfer, transfer.producer, None))
    return found


def _argument_behind(facts: PartitionedFacts, value: Value) -> Value | None:
    """The argument that the value is a form of. A cache is still its argument after it has been written to."""
    while not (found := facts.names.argument_behind(value, through_slices=True)):
        if not value.producer or value.producer.role not in SAME_ARRAY | WRITES_INTO:
            return None
        value = value.producer.operands[0]
    return found


def _unsplit(value: Value, transfer: Transfer) -> int:
    """Its bytes on one device if the transfer's axes did not split it. Sparing the transfer takes all of them."""
    return (value.bytes() or 0) * ways(axis for axis in value.axes if axis.name in transfer.axis_names)


def _operand_move(facts: PartitionedFacts, transfer: Transfer, use: Use, axis: str) -> _OperandMove | None:
    """The move of an operand over the axis, if another way would take far fewer bytes."""
    op, operand, value = use.op, use.operand, transfer.value
    assert operand and value
    index = op.operands.index(operand)
    other, result = op.operands[1 - index], op.results[0]
    argument = _argument_behind(facts, value)
    around = _unsplit(other, transfer) + _unsplit(result, transfer)
    dims = dot_dimensions(op)
    if transfer.kind != "all-gather":
        instead, sort = around // ways(transfer.axes), "other layout"
        keep = "Keep `{}` in the layout that the op needs, from one call to the next."
        advice = keep.format(argument.name) if argument else ""
    elif dims and value.shape == operand.shape and dimension_with(value, axis) in dims.batch[index]:
        instead, sort = around // ways(transfer.axes), "other layout"
        advice = (
            f"Constrain the other operand and the result to be split over `{axis}` on the same dimension, as "
            "the experts' tokens are in expert parallelism. Then they move, by an all-to-all."
        )
    elif argument and (
        not _argument_behind(facts, other) or op.role == "gather" or result.size < operand.size
    ):
        instead, sort = around, "weight in training" if facts.has_gradient else "weight"
        advice = (
            f"With so few rows for each weight, leave `{argument.name}` split: take `{axis}` off the batch, so "
            "that the activations move, as in tensor parallelism. Or use a larger batch."
        )
    elif axis not in facts.tensor_parallel or op.role == "gather":
        instead, sort = around if op.role == "gather" else _unsplit(other, transfer), "activation"
        advice = _KEEP_THE_BATCH_SPLIT.format(axis)
    else:
        return None
    is_larger = advice and transfer.bytes >= TIMES_THE_BYTES[sort] * instead
    return _OperandMove(op, axis, transfer, value, other, instead, advice) if is_larger else None


def _sum(facts: PartitionedFacts, transfer: Transfer, op: Op, axis: str) -> _OperandMove | None:
    """The sum of a matmul's result over the axis, if gathering its weight would take far fewer bytes."""
    smaller, larger = sorted(op.operands, key=lambda operand: operand.size)
    # Two arguments that are both split along the contraction were meant to be summed.
    is_summed = dimension_with(larger, axis) in contracted_dimensions(op, op.operands.index(larger))
    meant = axis in facts.tensor_parallel or (is_summed and _argument_behind(facts, larger))
    instead = _unsplit(smaller, transfer)
    if (
        meant
        or not _argument_behind(facts, smaller)
        or transfer.bytes < TIMES_THE_BYTES["activation"] * instead
    ):
        return None
    return _OperandMove(
        op, axis, transfer, op.results[0], smaller, instead, _KEEP_THE_BATCH_SPLIT.format(axis)
    )


def _annotation_behind(facts: PartitionedFacts, move: _OperandMove) -> Chain | None:
    """Where the axis came from that splits an activation along a matmul's sum, which is what forces the move."""
    for index, operand in enumerate(move.op.operands if move.op.role == "dot" else ()):
        if dimension_with(operand, move.axis) in contracted_dimensions(move.op, index):
            chain = facts.provenance.chain_end(operand, move.axis)
            if chain.origin and not _argument_behind(facts, operand):
                return chain
    return None


def _suspicion(facts: PartitionedFacts, move: _OperandMove, transfers: list[Transfer]) -> Suspicion:
    """The suspicion of one move, which also accounts for these transfers."""
    op, transfer, names = move.op, move.transfer, facts.names
    argument = _argument_behind(facts, move.moved)
    what = "its result" if transfer.is_reduction else names.phrase(move.moved)
    verb = "sums" if transfer.is_reduction else "gathers" if transfer.kind == "all-gather" else "exchanges"
    near = (move.other.producer, *facts.program.users(op.results[0]), transfer.consumer)
    pins = [pin for pin in near if pin and is_users_constraint(pin)]
    pins = [pin for pin in pins if not names.argument_behind(pin.operands[0], through_slices=True)]
    lines, origins = facts.provenance.blame(op.results[0], move.moved)
    forced_by = _annotation_behind(facts, move)
    origin = forced_by.origin if forced_by else None
    wanted = layout_after(transfer, argument) if verb == "exchanges" else {}
    return Suspicion(
        f"{sentence(op_phrase(op))} {verb} {f'`{argument.name}`' if argument else what}, {move.moved.written}, over "
        f"`{move.axis}`: {byte_size(transfer.bytes)} each time, and {COST} in all. Moving {names.phrase(move.other)} "
        f"instead would take about {byte_size(move.instead)} each time."
        + (f" The split along its sum comes from {forced_by.origin_phrase}." if forced_by else ""),
        move.advice + "".join(f" That is {sharding}." for sharding in wanted.values()),
        [op, *pins, *lines],
        [*([argument.name] if argument else ()), *names.signature_names(move.other), *origins],
        subjects=[op, move.moved, move.other, *pins],
        about=transfer,
        transfers=transfers,
        cause=(move.axis, transfer.kind, argument is None),
        culprits=[*pins, *filter(None, [origin, argument, _argument_behind(facts, move.other)])],
        axes=[move.axis],
        wanted=wanted,
    )
