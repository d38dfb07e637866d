"""Why a value is not split over a mesh axis: the annotation or op at which that axis went missing."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from ..._model import Op, Program, Sharding, Value
from ..._model.mesh import ways
from ..._model.roles import RELABELS
from ..annotations import is_users_constraint, restates_a_type
from ..dataflow import Flows, downstream, walk
from ..phrases import Names


class How(IntEnum):
    """The ways to lack an axis. Where an op's operands lack it in several, the last of these is blamed."""

    # It is made from nothing, as random numbers are.
    NEVER_REACHED = 0
    # It comes from an argument that is replicated.
    ARGUMENT = 1
    # A split dimension was summed, which leaves every device with the total.
    SUMMED = 2
    # It is such an argument itself.
    IS_ARGUMENT = 3
    # A constraint leaves the axis out, on a value that never had it or on an argument.
    CONSTRAINED = 4
    # An op could not pass the axis on.
    LOST_AT_OP = 5
    # A constraint took it away.
    DROPPED = 6


class Loss(NamedTuple):
    how: How
    culprit: Op | Value | None = None
    # The last value on the way that had the axis.
    split: Value | None = None


_NEVER_REACHED = Loss(How.NEVER_REACHED)


def dimension_with(value: Value, axis: str) -> int | None:
    """The dimension of a value that this axis splits, if any does."""
    return next(iter(value.split_dimensions([axis])), None)


def with_axis(value: Value, axis: str, dimensions: Iterable[int | None]) -> Sharding | None:
    """The value's sharding with the axis added to the first of these dimensions that it divides."""
    return None if axis in value.axis_names else next(iter(placings(value, axis, dimensions)), None)


def placings(value: Value, axis: str, dimensions: Iterable[int | None]) -> list[Sharding]:
    """The value's sharding with the axis on each of these dimensions that it divides, and on no other."""
    sharding, shape = value.sharding, value.shape or ()
    if sharding is None or axis not in sharding.mesh.shape:
        return []
    added = sharding.mesh.axis(axis)
    rest = [[used for used in sharding.axes_of(d) if used.name != axis] for d in range(len(shape))]
    return [
        Sharding.over(sharding.mesh, (*rest[:d], [*rest[d], added], *rest[d + 1 :]))
        for d in dimensions
        if d is not None and d < len(shape) and (shape[d] or 1) % ways((*rest[d], added)) == 0
    ]


class LostAxes:
    """Goes through the program once for each axis that is asked about."""

    def __init__(self, program: Program, flows: Flows, names: Names, summed: Mapping[Op, set[str]]) -> None:
        self._program, self._flows, self._names, self._summed = program, flows, names, summed
        self._inputs = program.input_of
        self._losses: dict[str, dict[Value, Loss]] = {}
        self._downstream: dict[str, dict[Value, Loss]] = {}

    def of_op(self, op: Op, axis: str) -> Loss:
        """Why an op's work is not split over the axis."""
        if axis not in self._losses:
            self._follow(axis)
        losses = [self._loss(operand, axis) for operand in op.operands if axis not in operand.axis_names]
        before = max(losses, key=_blame, default=_NEVER_REACHED)
        # An operand that has the axis could have passed it on, but for what is asked of the result.
        split = next((operand for operand in op.operands if axis in operand.axis_names), None)
        after = self._pin_after(op, axis) if before.how < How.DROPPED else None
        if after and (split or before.how == How.NEVER_REACHED):
            return Loss(How.DROPPED if split else How.CONSTRAINED, after, split)
        return self._loss_downstream(op, axis) if before.how == How.NEVER_REACHED else before

    def _loss_downstream(self, op: Op, axis: str) -> Loss:
        """The loss of the first array that the op's result is combined with, from which it takes its layout."""
        known = self._downstream.setdefault(axis, {})
        later = walk(op.results, self._flows.after, lambda value: axis not in value.axis_names)
        first = next((v for v in later if v in known or self._loss(v, axis).how != How.NEVER_REACHED), None)
        found = (known.get(first) or self._loss(first, axis)) if first else _NEVER_REACHED
        known.update(dict.fromkeys(op.results, found))
        return found

    def _pin_after(self, op: Op, axis: str) -> Op | Value | None:
        """The constraint or `out_shardings` that keeps the axis off an op's result."""
        reads = list(downstream(self._program, op.results, RELABELS))
        for _, user in reads:
            if is_users_constraint(user) and axis not in user.results[0].axis_names:
                return user
        forms, pinned = {value for value, _ in reads}, (out for out in self._program.outputs if out.stated)
        return next((out for out in pinned if out.inner in forms and axis not in out.axis_names), None)

    def _follow(self, axis: str) -> None:
        """Works out the loss of every result that lacks the axis."""
        losses = self._losses[axis] = {}
        for op in self._program.ops:
            for result in op.results:
                if result.shape and axis not in result.axis_names and result not in self._flows.into:
                    losses[result] = self._at(op, axis)

    def _loss(self, value: Value, axis: str) -> Loss:
        """Why a value lacks the axis, looking out of the loops and calls that it was passed to."""
        while (edge := self._flows.into.get(value)) and value not in self._losses[axis]:
            if split := next((source for source in edge.sources if axis in source.axis_names), None):
                return Loss(How.LOST_AT_OP, edge.owner, split)
            value = edge.sources[0]
        if value in self._inputs and value.shape:
            return Loss(How.IS_ARGUMENT, self._inputs[value])
        return self._losses[axis].get(value, _NEVER_REACHED)

    def _at(self, op: Op, axis: str) -> Loss:
        """Why the op's result lacks the axis."""
        split = [operand for operand in op.operands if axis in operand.axis_names]
        losses = (self._loss(operand, axis) for operand in op.operands if operand not in split)
        before = max(losses, key=_blame, default=_NEVER_REACHED)
        if is_users_constraint(op):
            return self._at_constraint(op, Loss(How.LOST_AT_OP, op, split[0]) if split else before)
        is_argument = bool(op.results and self._names.argument_behind(op.results[0], through_slices=True))
        if not is_argument and before.how == How.IS_ARGUMENT:
            before = before._replace(how=How.ARGUMENT)
        if not split:
            return before
        if op.role != "gather" and axis in self._summed.get(op, ()):
            return Loss(How.SUMMED, op, split[0])
        # A matmul that gathers its weight has not lost anything that its other operand had.
        is_gathering = op.role == "dot" and before.how >= How.CONSTRAINED
        return before if is_gathering else Loss(How.LOST_AT_OP, op, split[0])

    def _at_constraint(self, constraint: Op, before: Loss) -> Loss:
        """Why a constraint's result lacks the axis, given why its operand does."""
        # An `out_sharding` that only repeats what the operands give is not at fault.
        is_own_doing = before.culprit in (constraint, constraint.operands[0].producer)
        if before.how == How.SUMMED or (restates_a_type(constraint) and not is_own_doing):
            return before
        # FSDP constrains a weight to gather it, so an activation's constraint is the likelier mistake.
        on_argument = self._names.argument_behind(constraint.operands[0], through_slices=True)
        how = How.DROPPED if before.split and not on_argument else How.CONSTRAINED
        return Loss(how, constraint, before.split)


def _blame(loss: Loss) -> tuple[How, int]:
    """Sorts losses by how much they are to blame. Of two alike, the larger array is the one to split."""
    value = loss.culprit.results[0] if isinstance(loss.culprit, Op) and loss.culprit.results else loss.culprit
    return loss.how, value.size if isinstance(value, Value) else 0
