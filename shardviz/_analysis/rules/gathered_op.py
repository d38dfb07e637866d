"""An operand is gathered for an op that needs all of it, or that then runs at full size on every device."""

import math
from itertools import permutations

from ..._model import Op, Sharding, Value
from ..._model.mesh import ways
from ..._model.roles import MATMULS
from ..conflicts import rule_of, works_along
from ..counterparts import runs_on_one_device
from ..phrases import axis_list, op_phrase, op_word, sentence
from ..transfers import Transfer
from ..uses import Use
from .blame import Blame, blame_for, cause_at
from .facts import PartitionedFacts
from .suspicion import COST, Suspicion, Suspicions

_BEST_OF_EACH = (
    "If only the largest few are needed, take `jax.lax.top_k` of each device's part under `jax.shard_map`, "
    "`all_gather` those candidates, and choose among them. Otherwise split another dimension."
)
_RUNNING_TOTAL = (
    "Under `jax.shard_map`, accumulate each device's part, `all_gather` the parts' totals, and combine those of "
    "the devices before it. Or split another dimension."
)
# By the user's word for an op that works along the gathered dimension.
_ADVICE_ALONG = {
    **dict.fromkeys(("sort", "argsort", "top_k"), _BEST_OF_EACH),
    **dict.fromkeys(("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp"), _RUNNING_TOTAL),
    "fft": "Transform one dimension at a time, and move the split to another dimension before each.",
}
_OTHER_ADVICE_ALONG = (
    "Split another dimension than the one that the op works along. Or, in `jax.shard_map`, run it on each "
    "part and exchange only what the parts need from each other."
)


def gathered_op(facts: PartitionedFacts) -> Suspicions:
    gathers: dict[Op, dict[Transfer, Use]] = {}
    for transfer in facts.inserted:
        uses = facts.uses_of(transfer) if transfer.kind == "all-gather" else []
        # What a `shard_map` repeats shows in its body, where each device may well have work of its own.
        repeated = [u for u in uses if u.op.role != "manual-computation" and _runs_at_full_size(u, transfer)]
        # A gather that a split matmul needs anyway is not the fault of a small op that reads it too.
        if len(repeated) < len(uses) and any(use.op.role in MATMULS for use in uses if use not in repeated):
            repeated = [use for use in repeated if use.op.role in MATMULS]
        if repeated:
            gathers.setdefault(repeated[0].op, {})[transfer] = repeated[0]
    for found in gathers.values():
        # The largest gather that nothing else explains speaks for the op's others.
        for transfer in sorted(found, key=lambda transfer: -transfer.bytes):
            yield _suspicion(facts, found[transfer], transfer, list(found))


def _suspicion(facts: PartitionedFacts, use: Use, transfer: Transfer, transfers: list[Transfer]) -> Suspicion:
    """The suspicion of an op, with the words for one of the gathers before it."""
    op, value, blame = use.op, transfer.value, _blame(facts, use, transfer)
    what = facts.names.phrase(value) if value else "its operand"
    title, effect = "", "repeats the others' work"
    if runs_on_one_device(op):
        title, effect = "An op runs at full size on one device", "one works on it while the others wait"
    elif _is_split_over_gathered_axes(use, transfer):
        title = "An op needs a whole array on every device"
        effect = "computes its own part of the result from that"
    lines, names = facts.provenance.blame(value)
    culprits = [blame.culprit] if blame.culprit else []
    # The partitioner may first move the pieces to another axis, which the user never gave this array.
    is_its_own = not (value and value.axes) or not transfer.axis_names.isdisjoint(value.axis_names)
    over = f" over {axis_list(transfer.axes)}" * is_its_own
    return Suspicion(
        blame.around(
            f"{sentence(what)} is gathered{over} before {op_phrase(op)}, so each device "
            f"holds all of it and {effect}. That moves {COST} to each device."
        ),
        _ADVICE_ALONG.get(op_word(op), _OTHER_ADVICE_ALONG) if _needs_whole(use, transfer) else blame.advice,
        [*(culprits if blame.is_annotation else ()), op, *culprits, transfer.producer, *lines],
        facts.names.signature_names(*(c for c in culprits if isinstance(c, Value)), value) or names,
        title=title,
        subjects=[op, *filter(None, [value]), *culprits],
        about=transfer,
        transfers=transfers,
        repeated=[op],
        cause=blame.cause,
        culprits=culprits,
        axes=[axis.name for axis in transfer.axes],
        wanted=blame.wanted,
    )


def _blame(facts: PartitionedFacts, use: Use, transfer: Transfer) -> Blame:
    """What is at fault: for a matmul, which can always be split, something before it. Otherwise maybe the op."""
    if disagreement := _disagreement(facts, use.op):
        return disagreement
    blames = [blame_for(facts, use.op, axis.name) for axis in transfer.axes]
    for blame in blames:
        if blame.culprit in use.constraints:
            return blame
    if use.op.role in MATMULS and blames and blames[0].culprit:
        return blames[0]
    if runs_on_one_device(use.op):
        advice = "Call it under `jax.shard_map`, so that each device passes its own part."
    elif use.op.role in ("gather", "scatter"):
        advice = (
            "Any device may need any row. If each needs only its own, index under `jax.shard_map`; otherwise "
            "split a dimension that is not indexed."
        )
    else:
        advice = "The parts are independent if the op treats this dimension as a batch: run it under `jax.shard_map`."
    return Blame(cause_at(use.op), "", advice)


def _disagreement(facts: PartitionedFacts, op: Op) -> Blame | None:
    """Blames a matmul's argument that splits the summed dimension over only some of the other operand's axes."""
    if op.role != "dot" or not (factors := rule_of(op)):
        return None
    for (value, own), (other, theirs) in permutations(zip(op.operands, factors.operands), 2):
        argument = facts.names.argument_behind(value)
        if not (argument and argument.sharding and other.sharding and argument.shape == value.shape):
            continue
        for at in (
            at for at, factor in enumerate(own) if set(factor) <= factors.reduced and factor in theirs
        ):
            has, axes = argument.sharding.axes_of(at), other.sharding.axes_of(theirs.index(own[at]))
            if has and set(has) < set(axes) and set(axes).intersection(argument.axes) == set(has):
                dims = (axes if d == at else argument.sharding.axes_of(d) for d in range(len(own)))
                wanted = Sharding.over(argument.sharding.mesh, dims)
                said = (
                    f"The operands disagree on the summed dimension: `{argument.name}` splits that over "
                    f"{axis_list(has)}, and the other over {axis_list(axes)}."
                )
                return Blame(
                    cause_at(op), said, f"Place `{argument.name}` as {wanted}.", argument, {argument: wanted}
                )
    return None


def _runs_at_full_size(use: Use, transfer: Transfer) -> bool:
    """Whether each device does all the op's work along the gathered axes."""
    if runs_on_one_device(use.op):
        return True
    if _another_operand_stays_split(use, transfer):
        return False
    return _needs_whole(use, transfer) or not _is_split_over_gathered_axes(use, transfer)


def _gathered_dimensions(value: Value, transfer: Transfer) -> list[int]:
    """The dimensions of a value that the transfer's axes split. With no named axes, all that are split."""
    return value.split_dimensions(transfer.axis_names or None)


def _another_operand_stays_split(use: Use, transfer: Transfer) -> bool:
    """Whether the gathered axes still split another operand, as they do the batch when FSDP gathers a weight."""
    for operand, mine in zip(use.op.operands, use.local.operands):
        is_over_them = operand is not transfer.value and _gathered_dimensions(operand, transfer)
        if is_over_them and operand.local_shape == mine.shape:
            return True
    return False


def _needs_whole(use: Use, transfer: Transfer) -> bool:
    """Whether the op works along the gathered dimension, as a sort or a running total may."""
    value = transfer.value
    if value is None or use.op.role in ("gather", "scatter"):
        return False
    operand = use.operand if use.operand and use.operand.shape == value.shape else value
    return works_along(use.op, operand, _gathered_dimensions(value, transfer))


def _is_split_over_gathered_axes(use: Use, transfer: Transfer) -> bool:
    """Whether the work is cut into more pieces than the axes that were not gathered can account for."""
    operands = use.op.operands
    on_operands = {axis for value in operands for axis in value.axes}
    before = transfer.value.sharding if transfer.value else None
    left = before.without(transfer.axes).axes if before and transfer.axes else ()
    pieces = _pieces(use)
    if pieces > ways(axis for axis in {*left, *on_operands} if axis.name not in transfer.axis_names):
        return True
    # The gather may only have moved the axis to another dimension of an operand.
    is_still_used = any(_gathered_dimensions(value, transfer) for value in operands)
    return is_still_used and pieces >= ways(on_operands) > 1


def _pieces(use: Use) -> int:
    """How many times larger the whole op is than one device's part of it."""
    whole = [value.physical or value for value in (*use.op.operands, *use.op.results)]
    mine = [*use.local.operands, *use.local.results[0].leaves()]
    factors = rule_of(use.op)
    ranks = [[len(value.shape or ()) for value in side] for side in (whole, mine)]
    if not factors or ranks[0] != ranks[1]:
        size, own = (max((value.type.elements() or 1 for value in side), default=1) for side in (whole, mine))
        return math.ceil(size / own)
    by_factor: dict[object, int] = {}
    for value, part, dimensions in zip(whole, mine, factors.tensors):
        for full, cut, factor in zip(value.shape or (), part.shape or (), dimensions):
            by_factor[factor] = max(by_factor.get(factor, 1), math.ceil((full or 1) / (cut or 1)))
    return math.prod(by_factor.values())
