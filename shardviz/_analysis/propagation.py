"""How each mesh axis got to each value: by Shardy's record of its propagation, or on Explicit axes by JAX's types."""

from collections.abc import Iterator

from .._model import Op, Program, Value
from .._model.roles import CONSTRAINTS
from .._parse.attributes.manual import input_axes
from .._parse.attributes.propagation import propagation_edges
from .annotations import is_added
from .dataflow import Flows, walk
from .explicit_axes import TypedSpreads
from .matching import match_ops, match_values
from .phrases import op_phrase
from .spread import Spread

_STATING = CONSTRAINTS | {"manual-computation"}


class Propagation:
    """Works on the trace, which still has its data-flow edges and its copies of constants."""

    def __init__(self, program: Program, trace: Program, is_explicit: bool) -> None:
        self._trace = trace
        self._flows = Flows(trace)
        self._ops = match_ops(program, trace)
        self._values = match_values(program, trace, self._ops)
        self._traced = {value: traced for traced, value in self._values.items()}
        recorded = self._read_spreads()
        self._typed = TypedSpreads(trace, self._flows, recorded)
        # A program that only returns an argument or a `shard_map` has no op that shows its axes to be Explicit.
        self.has_explicit_axes = is_explicit or self._typed.exist
        inside = self._typed.spreads + [s for s in recorded if not self._typed.covers(s.target, s.axis)]
        spreads = sorted(inside + self._spreads_at_the_return(inside), key=lambda spread: spread.step)
        self._received = {(spread.target, spread.axis): spread for spread in reversed(spreads)}
        self.spreads = [spread for spread in spreads if self._is_shown(spread)]
        self._origins: dict[tuple[Value, str], Value | Op | None] = {}

    def _is_shown(self, spread: Spread) -> bool:
        """Whether a step passes an op of the user's, as opposed to a constraint that nobody wrote."""
        return spread.op is None or spread.to_gradient or not is_added(spread.op)

    def _read_spreads(self) -> list[Spread]:
        """The steps that Shardy recorded on ops."""
        spreads = []
        for op in self._trace.ops:
            edge = self._flows.spelled_by(op)
            sides = {"operand": edge.sources if edge else op.operands, "result": op.results}
            for step, axis, *ends in propagation_edges(op):
                held = [
                    self._flows.holder(value) for side, i in ends for value in sides.get(side, [])[i : i + 1]
                ]
                if len(set(held)) == 2:
                    spreads.append(Spread(step, axis, op, held[0], held[1]))
        return spreads

    def _spreads_at_the_return(self, inside: list[Spread]) -> list[Spread]:
        """The steps between the results and their values. Shardy files all under the first, so they are not read.

        Each annotated result passes its axes back, in a step of its own, before any op does. The other results get
        theirs last. So do those on Explicit axes, for which JAX writes `out_shardings` from their types.
        """
        returned = {self._flows.holder(output.inner) for output in self._trace.outputs if output.inner}
        received = {(spread.target, spread.axis) for spread in inside if spread.target in returned}
        last = 1 + max([0, *(spread.step for spread in inside)])
        spreads: list[Spread] = []
        step = 0
        for output in self._trace.outputs:
            if not output.inner:
                continue
            inner, passed_back = self._flows.holder(output.inner), False
            for axis in output.axis_names:
                if axis not in inner.axis_names:
                    continue
                is_alike = inner.split_dimensions([axis]) == output.split_dimensions([axis])
                is_typed = axis in self._typed.axes or (
                    self.has_explicit_axes and self._is_pinned(inner, axis)
                )
                if not _annotates(output, axis) or (is_typed and is_alike):
                    spreads.append(Spread(last, axis, None, inner, output))
                elif (inner, axis) not in received and not self._is_pinned(inner, axis):
                    spreads.append(Spread(step, axis, None, output, inner))
                    received.add((inner, axis))
                    passed_back = True
            step += passed_back
        return spreads

    def _is_pinned(self, traced: Value, axis: str) -> bool:
        """Whether the value had the axis before propagation began."""
        op = self.op_in_program(traced.producer)
        is_stated = bool(op and op.role in _STATING and not is_added(op))
        return _annotates(traced, axis) or is_stated or self._typed.covers(traced, axis)

    def place_in_words(self, spread: Spread) -> str:
        """Such as "through the matmul on line 3", or "through a loop carry of the loop on line 5"."""
        op = self.op_in_program(spread.op)
        if spread.op is None:
            backward = spread.source in self._trace.outputs
            return f"from the result {spread.source.name}" if backward else "to the results"
        edge, phrase = self._flows.spelled_by(spread.op), op_phrase(op or spread.op).replace("`", "")
        if spread.to_gradient:
            return f"to {phrase}, from the value that it is the gradient of"
        return f"through a {edge.kind} of {phrase}" if edge else f"through {phrase}"

    def value_in_program(self, traced: Value) -> Value | None:
        edge = self._flows.edge_of(traced)
        return self._values.get(edge.targets[0] if edge else traced)

    def op_in_program(self, traced: Op | None) -> Op | None:
        edge = self._flows.spelled_by(traced)
        return self._ops.get(edge.owner if edge else traced) if traced else None

    def path(self, value: Value, axis: str) -> list[Spread]:
        """The steps that brought `axis` to a value of the program, last first."""
        if value not in self._traced:
            return []
        return list(filter(self._is_shown, self._steps_to(self._flows.holder(self._traced[value]), axis)))

    def origin(self, value: Value, axis: str) -> Value | Op | None:
        """The annotation at the end of `path`. A path can run through every layer, so ends are remembered."""
        if value not in self._traced:
            return None
        walked = [self._flows.holder(self._traced[value])]
        for spread in self._steps_to(walked[0], axis):
            if (spread.target, axis) in self._origins:
                break
            walked.append(spread.source)
        end = walked[-1], axis
        origin = self._origins[end] if end in self._origins else self._annotation(*end)
        self._origins.update(((step, axis), origin) for step in walked)
        return origin

    def _steps_to(self, traced: Value, axis: str) -> Iterator[Spread]:
        """Each value's first receipt of the axis, from this value back. A source had it earlier, so this ends."""
        seen = {traced}
        while (spread := self._received.get((traced, axis))) and spread.source not in seen:
            if spread.op and _annotates(traced, axis):
                return
            yield spread
            seen.add(traced := spread.source)

    def _annotation(self, traced: Value, axis: str) -> Value | Op | None:
        """What states the axis of a value that did not receive it. None if nothing does."""
        if _annotates(traced, axis):
            return self.value_in_program(traced)
        op = self.op_in_program(traced.producer)
        if op and (self._typed.covers(traced, axis) or (op.role in _STATING and not is_added(op))):
            return op
        if copied := self._copied_from(traced, axis):
            return self.op_in_program(copied)
        if op is None:
            return None if traced.inner else self.value_in_program(traced)
        # A module that JAX did not write may give an op a sharding directly.
        return None if is_added(op) else op

    def _copied_from(self, traced: Value, axis: str) -> Op | None:
        """The constraint or shard_map whose sharding Shardy copied onto its operand, before the first step."""
        users = self._trace.users
        pinned = walk([traced], lambda value: (user.results[0] for user in users(value) if is_added(user)))
        asking = (user for value in pinned for user in users(value) if _asks_for(user, value, axis))
        return next((user for user in asking if not is_added(user)), None)


def _asks_for(user: Op, value: Value, axis: str) -> bool:
    """Whether the op is a constraint or a shard_map that names the axis for this operand."""
    if user.role == "manual-computation":
        return any(given is value and axis in axes for given, axes in zip(user.operands, input_axes(user)))
    return user.role in CONSTRAINTS and axis in user.results[0].axis_names


def _annotates(traced: Value, axis: str) -> bool:
    """Whether the value is an argument or a result whose annotation has the axis."""
    if traced.inner and traced.sharding and not traced.declared:
        # HLO does not say which results have `out_shardings`, but Shardy leaves the others' dimensions open.
        return any(not dim.open and used.name == axis for dim in traced.sharding.dims for used in dim.axes)
    return declares(traced, axis)


def declares(value: Value, axis: str) -> bool:
    """Whether the sharding that an input or output was given has this axis."""
    return bool(value.stated and axis in value.stated.axis_names)
