"""Where the values on Explicit axes got their types from.

JAX settles those while it traces, and pins each with a constraint. Shardy's record then says only that every op got
its axes from its own constraint. So the types are followed instead: nothing is decided here, only traced back.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import count

from .._model import Op, Program, Value
from .._model.roles import CONSTRAINTS
from .annotations import is_added, passes_on, restates_a_type
from .dataflow import Flows, grouped
from .phases import is_gradient
from .primitives import primitive_of
from .spread import Spread


class TypedSpreads:
    """The steps by which JAX's types carried each Explicit axis, on the trace of Shardy's propagation.

    Attributes:
        exist: Whether the program has Explicit axes, used or not.
        axes: The Explicit axes that split something.
        spreads: The steps, in order. They replace Shardy's for the values that `covers` accepts.
    """

    def __init__(self, trace: Program, flows: Flows, recorded: list[Spread]) -> None:
        self._trace, self._flows = trace, flows
        pins = [op for op in trace.ops if op.role in CONSTRAINTS and _pins_a_type(op)]
        received = {(spread.target, spread.axis) for spread in (recorded if pins else ())}
        # The calls whose results have an axis in their types. The others ran on Auto axes, as under `auto_axes`.
        calls: defaultdict[str, set[Hashable]] = defaultdict(set)
        for pin in pins:
            for axis in pin.results[0].axis_names:
                if (pin.results[0], axis) not in received:
                    calls[axis].add(_call(pin))
        self.exist, self.axes = bool(calls), set(calls)
        self.spreads: list[Spread] = []
        self._covered: dict[str, dict[Value, None]] = {}
        for axis, typed in calls.items():
            self._covered[axis] = self._typed_values(axis, typed, received)
            steps = [spread for spread in recorded if spread.axis == axis]
            self.spreads += _AxisWalk(trace, flows, axis, self._covered[axis], steps).run()
        self._number_steps()

    def covers(self, value: Value, axis: str) -> bool:
        """Whether the value has the axis because of its type."""
        return value in self._covered.get(axis, ())

    def _typed_values(
        self, axis: str, calls: set[Hashable], received: set[tuple[Value, str]]
    ) -> dict[Value, None]:
        """The values whose type has the axis, in order, but for those on which the user stated it."""
        found: dict[Value, None] = {}
        for op in self._trace.ops:
            if edge := self._flows.spelled_by(op):
                is_typed = edge.owner.role != "manual-computation" or (op.results[0], axis) in received
            elif op.role in CONSTRAINTS and primitive_of(op) == "sharding_constraint":
                # It cannot change an Explicit axis. JAX adds those of its operand's type to what the user wrote.
                [operand] = op.operands
                is_pinned = not operand.producer or operand.producer.role in CONSTRAINTS | {"data-flow-edge"}
                is_typed = axis in operand.axis_names and (operand in found or is_pinned)
            elif op.role in CONSTRAINTS:
                is_typed = is_added(op) and (not op.lineage or _call(op) in calls)
            else:
                is_typed = _call(op) in calls
            if is_typed:
                found.update(
                    (v, None) for v in op.results if axis in v.axis_names and self._flows.holder(v) is v
                )
        return found

    def _number_steps(self) -> None:
        """Gives the axes that one op passes one step, and puts the steps in the order of the program."""
        places = {spread: (spread.op.index if spread.op else 0) for spread in self.spreads}
        arrived: dict[tuple[Value, str], tuple[int, int]] = {}
        order: dict[Spread, tuple[int, int]] = {}
        for spread in self.spreads:
            # A step comes after the one that brought the axis to its source, as where a loop is entered.
            place, later = arrived.get((spread.source, spread.axis), (-1, 0))
            edge = spread.op and spread.op.role == "data-flow-edge"
            own = (places[spread], 0) if not edge else (-1, 0)
            order[spread] = arrived[spread.target, spread.axis] = max(own, (place, later + 1))
        steps = sorted({(order[spread], places[spread]) for spread in self.spreads})
        numbers = dict(zip(steps, count(-len(steps))))
        for spread in self.spreads:
            spread.step = numbers[order[spread], places[spread]]


class _AxisWalk:
    """Follows one axis from the values on which it is stated to all whose types have it."""

    def __init__(
        self, trace: Program, flows: Flows, axis: str, typed: dict[Value, None], recorded: list[Spread]
    ) -> None:
        self._trace, self._flows, self._axis, self._typed = trace, flows, axis, typed
        self._recorded = {spread.target: spread for spread in reversed(recorded)}
        self._onward: defaultdict[Value, list[Spread]] = defaultdict(list)
        for value in typed:
            for source in self._sources(value):
                self._onward[source].append(Spread(0, axis, value.producer, source, value))
        for value, spread in self._recorded.items():
            if value not in typed:
                self._onward[spread.source].append(spread)
        calling = (op for op in trace.ops if op.role not in CONSTRAINTS or primitive_of(op) == "reshard")
        self._by_call = grouped(calling, _call)
        self._reached: set[Value] = set()
        self._spreads: list[Spread] = []

    def run(self) -> list[Spread]:
        """The steps, each after the one that leads to its source."""
        self._reach([v for v in self._onward if v not in self._typed and v not in self._recorded])
        # What no operand explains is an origin itself only once nothing else is left to explain it: in the second
        # round, or for an implied broadcast in the third.
        for round_ in range(3):
            for value in self._typed:
                if value in self._reached:
                    continue
                if steps := self._as_gradient(value) or self._from_its_user(value):
                    self._spreads += steps
                    self._reach([step.target for step in steps])
                elif round_ > _is_implied_broadcast(value.producer):
                    self._reach([value])
        return self._spreads

    def _sources(self, value: Value) -> list[Value]:
        """The values that hand the axis on to this one."""
        op = value.producer
        assert op
        if edge := self._flows.spelled_by(op):
            return [v for v in map(self._flows.holder, edge.sources) if self._axis in v.axis_names]
        held = map(self._flows.holder, op.operands)
        return [v for i, v in enumerate(held) if passes_on(op, i, self._axis, value.index, v)]

    def _reach(self, values: list[Value]) -> None:
        """Marks these values, and all that they hand the axis on to."""
        self._reached.update(values)
        for value in values:
            for spread in self._onward.get(value, ()):
                if spread.target not in self._reached:
                    self._reached.add(spread.target)
                    values.append(spread.target)
                    if spread.target in self._typed:
                        self._spreads.append(spread)

    def _as_gradient(self, value: Value) -> list[Spread]:
        """The step to a gradient from the operand of the same call in the forward pass, if just one fits."""
        op = value.producer
        if not op or not is_gradient(op):
            return []
        forward = (other for other in self._by_call.get(_call(op), ()) if not is_gradient(other))
        fitting = {
            operand
            for other in forward
            for operand in other.operands
            if self._axis in operand.axis_names
            # The gradient of one operand of a product is computed from the other.
            and (operand not in op.operands or len(other.operands) == 1)
            and sorted(operand.shape or (), key=str) == sorted(value.shape or (), key=str)
            and not (operand.producer and _call(operand.producer) == _call(op))
        }
        if len(fitting) != 1 or ((primal := fitting.pop()) in self._typed and primal not in self._reached):
            return []
        return [Spread(0, self._axis, op, primal, value, to_gradient=True)]

    def _from_its_user(self, value: Value) -> list[Spread]:
        """The steps back from a later op of the same call: its `out_sharding`, or the other operand of `x * 2`."""
        assert value.producer
        # What JAX hoists out of a loop has the same line, and other callers.
        place = value.producer.stack.own_frames[:1]
        pending: list[tuple[Value, list[Spread]]] = [(value, [])]
        seen = {value}
        for earlier, steps in pending:
            for user, result in self._uses(earlier):
                is_elsewhere = user.stack.own_frames[:1] != place and bool(user.lineage)
                if is_elsewhere or result in seen or self._axis not in result.axis_names:
                    continue
                seen.add(result)
                others = self._sources(result) if result in self._typed else []
                known = [v for v in (*others, result) if v in self._reached]
                if known or (result not in self._typed and result not in self._recorded):
                    return [Spread(0, self._axis, user, (known or [result])[0], earlier), *steps]
                pending.append((result, [Spread(0, self._axis, user, result, earlier), *steps]))
        return []

    def _uses(self, value: Value) -> Iterator[tuple[Op, Value]]:
        """The ops and data-flow edges that read the value, each with what it makes."""
        results = [result for user in self._trace.users(value) if not user.regions for result in user.results]
        for result in (*results, *map(self._flows.holder, self._flows.targets_of(value))):
            if result.producer:
                yield result.producer, result


def _pins_a_type(constraint: Op) -> bool:
    """Whether this is a constraint that JAX makes only on Explicit axes."""
    return restates_a_type(constraint) or (bool(constraint.lineage) and primitive_of(constraint) == "reshard")


def _is_implied_broadcast(op: Op | None) -> bool:
    """Whether JAX broadcast an operand to fit another, as it does the 2 in `x * 2`."""
    return op is not None and op.role in ("broadcast", "reshape") and primitive_of(op) != "broadcast_in_dim"


def _call(op: Op) -> Hashable:
    """What the ops that one call in the user's source makes have in common."""
    return op.stack.own_frames or op.scope
