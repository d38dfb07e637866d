"""Shardy's record of its propagation, in terms of the values of the report's program."""

from dataclasses import dataclass

from .._model import Op, Program, Value
from .._model.roles import CONSTRAINTS
from .._parse.attributes import PropagationEdge, propagation_edges
from .dataflow import Flows
from .matching import match_ops, match_values
from .phrases import op_phrase


@dataclass(slots=True, eq=False)
class Spread:
    """In one of Shardy's numbered steps, an op passed an axis from one of its values to another."""

    step: int
    axis: str
    # None at the function's return.
    op: Op | None
    source: Value
    target: Value


class Propagation:
    """Works on the trace, which still has its data-flow edges and its copies of constants."""

    def __init__(self, program: Program, trace: Program) -> None:
        self._trace = trace
        self._flows = Flows(trace)
        self._ops = match_ops(program, trace)
        self._values = match_values(program, trace, self._ops)
        self._traced = {value: traced for traced, value in self._values.items()}
        self.spreads = sorted(self._read_spreads(), key=lambda spread: spread.step)
        self._received = {(spread.target, spread.axis): spread for spread in reversed(self.spreads)}
        self._origins: dict[tuple[Value, str], Value | Op | None] = {}

    def _read_spreads(self) -> list[Spread]:
        records: list[tuple[tuple[PropagationEdge, ...], Op | None, list[Value], list[Value]]] = []
        for op in self._trace.ops:
            if edges := propagation_edges(op):
                edge = self._flows.edge_of(op.results[0]) if op.role == "data-flow-edge" else None
                records.append((edges, op, edge.sources if edge else op.operands, op.results))
        spreads = []
        for edges, at, operands, results in records:
            ends = {("operand", i): self._flows.holder(value) for i, value in enumerate(operands)}
            ends |= {("result", i): self._flows.holder(value) for i, value in enumerate(results)}
            for step, axis, start, end in edges:
                source, target = ends.get(start), ends.get(end)
                if source and target and target is not source:
                    spreads.append(Spread(step, axis, at, source, target))
        return spreads + self._spreads_at_the_return(spreads)

    def _spreads_at_the_return(self, inside: list[Spread]) -> list[Spread]:
        """Shardy files the steps of every result under the first, so these are read from the shardings.

        An annotated result passes its axes back before any op does. The other results get theirs last.
        """
        received = {(spread.target, spread.axis) for spread in inside}
        last = 1 + max((spread.step for spread in inside), default=0)
        spreads = []
        for output in self._trace.outputs:
            if not output.inner:
                continue
            inner = self._flows.holder(output.inner)
            for axis in _axis_names(output):
                if axis not in _axis_names(inner):
                    continue
                if not _annotates(output, axis):
                    spreads.append(Spread(last, axis, None, inner, output))
                elif (inner, axis) not in received and not self._is_pinned(inner, axis):
                    spreads.append(Spread(0, axis, None, output, inner))
        return spreads

    def _is_pinned(self, traced: Value, axis: str) -> bool:
        """Whether the value had the axis before propagation began."""
        pins = CONSTRAINTS | {"manual-computation"}
        op = self.op_in_program(traced.producer)
        return _annotates(traced, axis) or bool(op and op.role in pins)

    def place_in_words(self, spread: Spread) -> str:
        """Such as "through the matmul on line 3", or "through a loop carry of the loop on line 5"."""
        op = self.op_in_program(spread.op)
        if spread.op is None:
            backward = spread.source in self._trace.outputs
            return f"from the result {spread.source.name}" if backward else "to the results"
        edge = self._flows.edge_of(spread.op.results[0]) if spread.op.role == "data-flow-edge" else None
        phrase = op_phrase(op or spread.op).replace("`", "")
        return f"through a {edge.kind} of {phrase}" if edge else f"through {phrase}"

    def value_in_program(self, traced: Value) -> Value | None:
        edge = self._flows.edge_of(traced)
        return self._values.get(edge.targets[0] if edge else traced)

    def op_in_program(self, traced: Op | None) -> Op | None:
        edge = self._flows.edge_of(traced.results[0]) if traced and traced.role == "data-flow-edge" else None
        return self._ops.get(edge.owner if edge else traced) if traced else None

    def path(self, value: Value, axis: str) -> tuple[list[Spread], Value | Op | None]:
        """The steps that brought `axis` to a value of the program, last first, and the annotation behind them."""
        if value not in self._traced:
            return [], None
        traced = self._flows.holder(self._traced[value])
        spreads: list[Spread] = []
        seen = {traced}
        while not _annotates(traced, axis) and (spread := self._received.get((traced, axis))):
            if spread.source in seen:
                break
            spreads.append(spread)
            traced = spread.source
            seen.add(traced)
        return spreads, self._annotation(traced, axis)

    def origin(self, value: Value, axis: str) -> Value | Op | None:
        """The annotation at the end of `path`. A path can run through every layer, so each step is walked once."""
        if value not in self._traced:
            return None
        traced = self._flows.holder(self._traced[value])
        walked = {traced}
        while (traced, axis) not in self._origins:
            spread = None if _annotates(traced, axis) else self._received.get((traced, axis))
            if spread is None:
                self._origins[traced, axis] = self._annotation(traced, axis)
            elif spread.source in walked:
                # Where a circle ends depends on where it was entered.
                return self._annotation(traced, axis)
            else:
                traced = spread.source
                walked.add(traced)
        origin = self._origins[traced, axis]
        self._origins.update(dict.fromkeys(((step, axis) for step in walked), origin))
        return origin

    def _annotation(self, traced: Value, axis: str) -> Value | Op | None:
        """Where the steps end. Shardy copies a constraint onto its operand before the first of them."""
        op = traced.producer
        if _annotates(traced, axis):
            return self.value_in_program(traced)
        if op is None:
            return None if traced.inner else self.value_in_program(traced)
        constraints = (user for user in self._trace.users(traced) if user.role in CONSTRAINTS)
        copied = (user for user in constraints if user.results[0].written == traced.written)
        return self.op_in_program(op if op.role in CONSTRAINTS else next(copied, op))


def _axis_names(value: Value) -> list[str]:
    return list(dict.fromkeys(axis.name for axis in value.sharding.axes)) if value.sharding else []


def _annotates(traced: Value, axis: str) -> bool:
    if traced.inner and traced.sharding and not traced.declared:
        # HLO does not say which results have `out_shardings`, but Shardy leaves the others' dimensions open.
        return any(not dim.open and used.name == axis for dim in traced.sharding.dims for used in dim.axes)
    return declares(traced, axis)


def declares(value: Value, axis: str) -> bool:
    """Whether the sharding that an input or output was given has this axis."""
    declared = value.declared and value.declared.sharding
    return bool(declared and any(used.name == axis for used in declared.axes))
