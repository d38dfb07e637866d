"""Every device along an axis does the same costly work."""

from collections.abc import Container

from ..._model import Op, Value
from ..._model.roles import ELEMENTWISE, MATMULS
from ..._words import code_list, counted, metric
from ..cost.op_costs import is_factorization
from ..dataflow import walk
from ..phrases import op_phrase, op_word, sentence
from ..primitives import library_call
from ..random_bits import mixes_bits
from .blame import Blame, blame_for, cause_at
from .facts import PartitionedFacts
from .suspicion import Suspicion, Suspicions
from .thresholds import FAR_LARGER, REPEATED, REPEATED_ON_TENSOR_AXIS, REPEATED_ON_UNUSED_AXIS, Gate

# An op that is repeated along several axes is blamed on the one that has the least excuse.
_GATES = [REPEATED, REPEATED_ON_TENSOR_AXIS, REPEATED_ON_UNUSED_AXIS]


def repeated_work(facts: PartitionedFacts, explained: Container[object]) -> Suspicions:
    repetitions, ordinary, gates = facts.bill.repetitions, _largest_ordinary_array(facts), _gates(facts)
    costly = [op for op in repetitions if op not in explained and _is_costly(op, ordinary)]
    blames: dict[object, Blame] = {}
    by_cause: dict[object, tuple[Blame, Gate, list[str], list[Op]]] = {}
    for op in sorted(costly, key=lambda op: -facts.bill.saving(repeated=[op]).weight):
        if (axes := _idle_axes(facts, op)) and not _follows_gather(facts, op, axes):
            axis = min(axes, key=lambda axis: _GATES.index(gates[axis]))
            # The hundreds of ops of one draw have one cause.
            key = op.stack.frames if mixes_bits(op) else op
            blame = blames[key] = blames.get(key) or _blame(facts, op, axis)
            by_cause.setdefault((blame.cause, blame.culprit), (blame, gates[axis], axes, []))[3].append(op)
    return (_suspicion(facts, *found) for found in by_cause.values())


def _gates(facts: PartitionedFacts) -> dict[str, Gate]:
    """For each mesh axis, how much work must be repeated along it."""
    used = {axis for value in facts.program.values for axis in value.axis_names}
    gates = {axis: REPEATED if axis in used else REPEATED_ON_UNUSED_AXIS for axis in facts.axes}
    return gates | {axis: REPEATED_ON_TENSOR_AXIS for axis in facts.axes if facts.tensor_parallel.get(axis)}


def _largest_ordinary_array(facts: PartitionedFacts) -> int:
    """The size, in elements on one device, up to which elementwise work is repeated by design.

    Data parallelism repeats the optimizer, and tensor parallelism the norms that follow each sum.
    """
    sums = (t.types[0].elements() or 0 for t in facts.analysis.all_transfers if t.is_reduction and t.types)
    inputs = (value.local_size for value in facts.program.inputs)
    return max((*sums, *inputs), default=0)


def _is_costly(op: Op, ordinary: int) -> bool:
    """Whether repeating the op is worth a word. Elementwise work is only on unusually large arrays."""
    if op.role not in ELEMENTWISE | {"reduce", "scatter"} or mixes_bits(op):
        return True
    largest = max((*op.operands, *op.results), key=lambda value: value.local_size)
    # Masks and indices are made inside the fusion that uses them.
    is_number = largest.dtype.startswith(("f", "bf", "c"))
    return is_number and largest.local_size > FAR_LARGER * ordinary


def _follows_gather(facts: PartitionedFacts, op: Op, idle: list[str]) -> bool:
    """Whether this is lesser work that shard_map repeats by design, as on the candidates that an `all_gather` brings."""
    sharding = op.results[0].sharding
    if op.role in MATMULS or not sharding or not sharding.manual:
        return False
    arguments = (value for region in _shard_map_around(op).regions for value in region.arguments)
    return {axis for value in arguments for axis in facts.varying[value].possible}.issuperset(idle)


def _shard_map_around(op: Op) -> Op:
    """The innermost shard_map that the op is in, or else the op itself."""
    around = walk([op], lambda inner: inner.parent.callers[:1])
    return next((outer for outer in around if outer.role == "manual-computation"), op)


def _idle_axes(facts: PartitionedFacts, op: Op) -> list[str]:
    """The mesh axes along which devices have the same part of the op."""
    result = op.results[0]
    manual = {axis.name for axis in result.sharding.manual} if result.sharding else set()
    busy = facts.summed_axes.get(op, set()) | (facts.varying[result].possible if manual else set())
    on_result = [axis for axis in facts.axes if axis in result.axis_names]
    # An op that the partitioner cannot split runs whole, and each device then keeps its part.
    return [axis for axis in facts.axes if axis not in busy and axis not in on_result] or on_result


def _blame(facts: PartitionedFacts, op: Op, axis: str) -> Blame:
    """Why the op is repeated along the axis, and what to do about it."""
    result = op.results[0]
    if result.sharding and axis in {manual.name for manual in result.sharding.manual}:
        mapped = _shard_map_around(op)
        if any(
            axis in facts.varying[value].possible for region in mapped.regions for value in region.arguments
        ):
            return Blame(
                cause_at(op),
                f"A gather or a sum over `{axis}` before it has made its operands the same on every device.",
                "Work on each device's own part, and gather or sum the result.",
            )
        return Blame(
            cause_at(mapped),
            f"The `in_specs` of {op_phrase(mapped)} do not split its operands over `{axis}`.",
            f"Name `{axis}` in the `in_specs` and `out_specs`, on a dimension whose parts are independent.",
            mapped,
        )
    if mixes_bits(op) and (axis in result.axis_names or not _counts_by_position(facts)):
        return Blame(
            cause_at(op),
            "This generator cannot make one part of an array by itself.",
            "Use the default keys with `jax_threefry_partitionable` on, and make sure that the result is split. Or "
            "draw under `jax.shard_map`, with `jax.lax.axis_index` folded into the key.",
        )
    if axis in result.axis_names:
        advice = "If its parts are independent, run it under `jax.shard_map`."
        return Blame(cause_at(op), "The partitioner runs it whole, and each device keeps a part.", advice)
    if is_factorization(op) and all(len(value.shape or ()) <= 2 for value in op.operands):
        advice = "Stack several matrices, and split the stack. Splitting one matrix only adds a gather."
        return Blame(cause_at(op), "XLA cannot split the factorization of one matrix.", advice)
    blame = blame_for(facts, op, axis)
    if mixes_bits(op) and not blame.is_annotation:
        return Blame(
            cause_at(op),
            f"No annotation splits the random numbers over `{axis}`.",
            f"Split them over `{axis}` with `jax.lax.with_sharding_constraint` or `out_shardings`.",
        )
    return blame


def _counts_by_position(facts: PartitionedFacts) -> bool:
    """Whether the program draws with JAX's partitionable generator, which numbers the elements."""
    return any(op.role == "iota" and op.scope.endswith("iota_2x32_shape") for op in facts.program.ops)


def _suspicion(
    facts: PartitionedFacts, blame: Blame, gate: Gate, axes: list[str], ops: list[Op]
) -> Suspicion:
    """The suspicion of the repeated ops that have one cause. The first, which is the costliest, is named."""
    op, repetitions = ops[0], facts.bill.repetitions
    what = op_phrase(op)
    if mixes_bits(op) and not library_call(op):
        what = what.replace(op_word(op), "drawing of random bits", 1)
    others = {other.telling_source for other in ops} - {op.telling_source}
    more = f", as does the work on {counted(len(others), 'other line')}" if others else ""
    flops = sum(repetitions[other].repeated_flops for other in ops)
    culprits = [blame.culprit] if blame.culprit else []
    named = facts.names.signature_names(*(culprit for culprit in culprits if isinstance(culprit, Value)))
    largest = max(other.results[0].bytes() or 0 for other in ops)
    return Suspicion(
        blame.around(
            f"{sentence(what)} runs with the same operands on {repetitions[op].copies} devices along "
            f"{code_list(axes)}{more}: {metric(flops, 'FLOP')} on each."
        ),
        blame.advice,
        [*(culprits if blame.is_annotation else ()), op, *culprits, *(other.telling_source for other in ops)],
        named or facts.names.signature_names(*op.operands),
        cost=largest - largest // repetitions[op].copies,
        subjects=[op, *culprits, *(other for other in ops[1:] if other.role in MATMULS)],
        repeated=ops,
        gate=gate,
        batch="all",
        cause=blame.cause,
        culprits=culprits,
        axes=axes,
        wanted=blame.wanted,
    )
