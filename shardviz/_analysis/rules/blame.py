"""Turns the place where an axis went missing into words, and into something that the user can change."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from ..._model import Op, Sharding, Value
from ..annotations import is_users_constraint
from ..conflicts import rule_of
from ..phrases import op_phrase, op_word, sentence
from ..transfers import Transfer
from .facts import PartitionedFacts
from .lost_axes import How, Loss, dimension_with, with_axis


@dataclass(frozen=True)
class Blame:
    """What is at fault, in a sentence, and what to do about it."""

    # Equal for all the findings that one mistake leads to.
    cause: Hashable
    sentence: str
    advice: str
    culprit: Op | Value | None = None
    wanted: Mapping[Op | Value, Sharding] = field(default_factory=dict)
    # Whether the culprit is a constraint or an `out_shardings`.
    is_annotation: bool = False

    def around(self, effect: str) -> str:
        """The sentence together with one on its effect. An annotation comes first, since it is what to change."""
        return f"{self.sentence} {effect}" if self.is_annotation else f"{effect} {self.sentence}".strip()


def cause_at(op: Op) -> Hashable:
    """The cause of whatever goes wrong because of this op, or of its like in another layer."""
    return op.telling_source or op


def cause_of_annotation(annotated: Value, axis: str) -> Hashable:
    """One rule of a model sets many constraints, so those that leave an axis out of one spec are one cause."""
    return axis, str(annotated.sharding)


def layout_after(transfer: Transfer, argument: Value | None) -> dict[Op | Value, Sharding]:
    """The layout that a transfer gives an argument, in which it could have been passed."""
    same_shape = argument and transfer.value and argument.shape == transfer.value.shape
    return {argument: transfer.after} if argument and same_shape and transfer.after else {}


def blame_for(facts: PartitionedFacts, op: Op, axis: str) -> Blame:
    """Why an op's work is not split over an axis, and what to do about it."""
    loss = facts.lost_axes.of_op(op, axis)
    culprit = loss.culprit
    if isinstance(culprit, Op) and is_users_constraint(culprit):
        return _annotation(culprit, culprit.results[0], op, axis, loss)
    if isinstance(culprit, Value) and culprit in facts.program.outputs:
        return _annotation(culprit, culprit, op, axis, loss)
    if isinstance(culprit, Value):
        wanted = with_axis(culprit, axis, facts.splittable(culprit))
        example = f", for example as {wanted}" if wanted else ""
        return Blame(
            ("arguments", axis),
            f"Nothing that goes into it is split over `{axis}`: `{culprit.name}` is {culprit.written}.",
            f"Split `{culprit.name}` over `{axis}`{example}, or another array that goes into the op. If nothing "
            "can be split, give those devices to another axis of the mesh.",
            culprit,
            {culprit: wanted} if wanted else {},
        )
    if culprit is None:
        return Blame(
            cause_at(op),
            f"It is made from nothing that is split, and no annotation gives it `{axis}`.",
            f"Split its result over `{axis}` with `jax.lax.with_sharding_constraint` or `out_shardings`.",
        )
    return _op(facts, culprit, axis, loss)


def _annotation(culprit: Op | Value, value: Value, op: Op, axis: str, loss: Loss) -> Blame:
    """Blames a constraint or an `out_shardings` that leaves the axis out."""
    wanted = with_axis(value, axis, [_dimension_for(value, op, axis, loss), *range(len(value.shape or ()))])
    name = op_phrase(culprit) if isinstance(culprit, Op) else f"the `out_shardings` of `{culprit.name}`"
    change = f"Change {name} to {wanted}" if wanted else f"Add `{axis}` to {name}"
    removable = isinstance(culprit, Op) and op_word(culprit) == "sharding constraint"
    return Blame(
        cause_of_annotation(value, axis),
        f"{sentence(name)} asks for {value.sharding}, which leaves `{axis}` out.",
        f"{change}{', or remove it' if removable else ''}, so that each device works on its own part.",
        culprit,
        {culprit: wanted} if wanted else {},
        is_annotation=True,
    )


def _dimension_for(value: Value, op: Op, axis: str, loss: Loss) -> int | None:
    """The dimension of the annotated value that would get the axis if nothing were asked."""
    rule = rule_of(op)
    if rule and value.shape == op.results[0].shape and loss.split in op.operands:
        for operand, factors in zip(op.operands, rule.operands):
            dimension = dimension_with(operand, axis)
            if dimension is not None and factors[dimension] in rule.results[0]:
                return rule.results[0].index(factors[dimension])
    dimension = dimension_with(loss.split, axis) if loss.split and loss.split.shape == value.shape else None
    # The last dimension is the one that a matmul contracts, so an axis there came from a weight.
    return None if op.role == "dot" and dimension == len(value.shape or ()) - 1 else dimension


def _op(facts: PartitionedFacts, culprit: Op, axis: str, loss: Loss) -> Blame:
    """Blames an op that sums the axis away, or does not pass it on."""
    what = facts.names.phrase(loss.split) if loss.split else "its operand"
    if loss.how == How.SUMMED:
        return Blame(
            cause_at(culprit),
            f"{sentence(op_phrase(culprit))} sums over the dimension of {what} that `{axis}` splits, which "
            "leaves the whole result on every device.",
            f"Put `{axis}` on a dimension that survives. If the same is done to many arrays, stack them and split "
            f"the stack, so that each device has whole ones. Otherwise constrain that result to be split over `{axis}`.",
            culprit,
        )
    return Blame(
        cause_at(culprit),
        f"{sentence(what)} is split over `{axis}`, but {op_phrase(culprit)} does not pass that on.",
        f"Constrain the result of {op_phrase(culprit)} to be split over `{axis}`, or run that part under "
        "`jax.shard_map`.",
        culprit,
    )
