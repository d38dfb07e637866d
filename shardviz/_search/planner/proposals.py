"""Makes a `Change` of a layout: the specs of arguments and results, and the constraints that hold the compiler to it."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..._analysis.dataflow import grouped
from ..._analysis.expressions import Expression, Expressions
from ..._analysis.inlined import Array, InlinedOp
from ..._compile.change import Change, on_mesh
from ..._model import Axis, Frame, Mesh, Sharding
from ..._model.mesh import ways
from ..._model.places import Site
from ..._model.roles import CONSTRAINTS
from ..._report.subject import Subject
from .dimensions import HEAVY
from .layouts import Layout
from .names import LayoutNames
from .rough_cost import CostModel, Strategy, is_stored
from .written import typed_spec

# An argument this many times smaller than the largest is not worth gathering for each use.
_NEGLIGIBLE = 200
# How many calls outward from a matmul an expression to constrain is looked for.
_MOST_CALLS_OUT = 3


class Proposal(NamedTuple):
    """A change that gives every argument and result a spec, with a name for the user."""

    name: str
    change: Change
    layout: Layout | None = None


class Proposer:
    """Turns layouts into proposals for one program.

    Args:
        model: The program's cost model.
        current: The sharding that each argument and result has now, by name.
        pinned: The names of those that keep their spec.
        subject: What the program was compiled from.
    """

    def __init__(
        self, model: CostModel, current: Mapping[str, Sharding], pinned: Collection[str], subject: Subject
    ) -> None:
        self._model, self._dimensions = model, model.dimensions
        self._current, self._earlier = current, subject.change
        # On Explicit axes the results follow from the types, and no constraint can be added.
        self._is_explicit = subject.has_explicit_axes
        self._names = LayoutNames(model)
        graph = self._graph = model.dimensions.graph
        self._inputs = list(zip(graph.program.inputs, graph.inputs))
        self._outputs = list(zip(graph.program.outputs, graph.outputs))
        self._state = {
            self._outputs[result][0].name: self._inputs[argument][0].name
            for result, argument in model.dimensions.state.items()
        }
        # For each name that keeps a spec, the name whose spec that is. State is pinned going in and coming out,
        # to the argument's spec unless the user wrote one for the result.
        self._pinned = {name: name for name in pinned}
        for value, _ in self._outputs:
            if value.name in pinned and (argument := self._state.get(value.name)):
                kept = value.name if value.stated else argument
                self._pinned = {argument: kept} | self._pinned | {value.name: kept}
        self._largest = max((array.value.type.bytes() or 0 for array in graph.inputs), default=0)
        self._held = Counter[int | None]()
        for array in graph.inputs:
            self._held.update(dict.fromkeys(self._dimensions.of(array), array.value.type.bytes() or 0))
        self._expressions = Expressions(graph)
        self._heavy = [
            node
            for node in self._dimensions.factors
            if node.op.role in HEAVY and node.is_forward and not node.in_shard_map
        ]
        written = (n for n in graph.nodes if n.scope.endswith("sharding_constraint") and not n.in_shard_map)
        self._constraints = grouped(written, lambda node: subject.sites.site_of(node.op))
        self._typed = list(filter(None, map(typed_spec, graph.nodes))) if self._is_explicit else []
        self._written = {node for nodes in self._constraints.values() for node in nodes}

    def propose(self, layout: Layout, mesh: Mesh) -> Proposal | None:
        """None if a spec that has to stay does not divide its array on this mesh."""
        axes = list(zip((mesh.axis(name) for name, size in mesh.axes if size > 1), layout.strategies))
        specs = self._specs(mesh, axes, layout.keeps_specs)
        for value, _ in (*self._inputs, *self._outputs):
            if value.name in specs and not specs[value.name].divides(value.shape):
                return None
        if layout.keeps_specs:
            return Proposal(f"{_split_axes(mesh)}, with your specs", Change(specs, mesh=mesh), layout)
        name = self._names.of(axes)
        if self._is_explicit:
            typed = {
                site: Sharding.over(mesh, self._split(array, axes, _maker(array)))
                for site, array in self._typed
            }
            return Proposal(name, Change(specs, typed, mesh=mesh), layout)
        # What an earlier fix or search added was meant for another layout.
        wrapped = dict.fromkeys(self._earlier.wrapped) | self._added(mesh, axes)
        return Proposal(name, Change(specs, self._changed(mesh, axes), wrapped, mesh=mesh), layout)

    def _specs(self, mesh: Mesh, axes: list[tuple[Axis, Strategy]], keep: bool) -> dict[str, Sharding]:
        """The spec of each argument and result. With `keep`, the arguments keep those that they have."""
        specs: dict[str, Sharding] = {}
        for value, array in (*self._inputs, *([] if self._is_explicit else self._outputs)):
            name = value.name
            if name not in self._current:
                continue
            if name in self._pinned or (keep and name not in self._state):
                specs[name] = on_mesh(self._current[self._pinned.get(name, name)], mesh)
            elif self._state.get(name) in specs:
                specs[name] = specs[self._state[name]]
            else:
                dims = self._split(array, axes)
                if array.producer is None:
                    self._store(array, dims, axes)
                specs[name] = Sharding.over(mesh, dims[: len(value.shape or ())])
        return specs

    def _split(
        self, array: Array, axes: list[tuple[Axis, Strategy]], made_by: InlinedOp | None = None
    ) -> list[list[Axis]]:
        """The mesh axes on each axis of an array. A matmul's result stays as the matmul's own work is split."""
        signature, dims = self._dimensions.of(array), [list[Axis]() for _ in array.shape]
        for axis, strategy in axes:
            chosen = self._model.chosen_dimension(made_by, strategy) if made_by else None
            if chosen is not None:
                strategy = Strategy((chosen, *strategy.dimensions))
            position = strategy.axis_of(signature)
            if position is not None and array.shape[position] % ways([*dims[position], axis]) == 0:
                dims[position].append(axis)
        return dims

    def _store(self, array: Array, dims: list[list[Axis]], axes: list[tuple[Axis, Strategy]]) -> None:
        """Adds the axes that split an argument between uses, by preference along a dimension that many have."""
        if (array.value.type.bytes() or 0) * _NEGLIGIBLE < self._largest:
            return
        signature = self._dimensions.of(array)
        for axis, strategy in axes:
            if is_stored(strategy, array in self._model.before_matmuls) and not any(axis in d for d in dims):
                possible = [
                    position
                    for position, size in enumerate(array.shape)
                    if signature[position] is not None and size % ways([*dims[position], axis]) == 0
                ]
                if possible:
                    dims[max(possible, key=lambda p: (not dims[p], self._held[signature[p]]))].append(axis)

    def _changed(self, mesh: Mesh, axes: list[tuple[Axis, Strategy]]) -> dict[Site, Sharding | None]:
        """The user's constraints, moved to this layout. A place whose values would need different specs loses its."""
        changes = {}
        for site, nodes in self._constraints.items():
            wanted = {Sharding.over(mesh, self._split(node.results[0], axes)) for node in nodes}
            is_writable = len(wanted) == 1 and not any("vmap(" in node.scope for node in nodes)
            new = wanted.pop() if is_writable else None
            written = [node.op.results[0].sharding for node in nodes]
            if not (new and all(old and on_mesh(old, mesh).same_layout(new) for old in written)):
                changes[site] = new
        return changes

    def _added(self, mesh: Mesh, axes: list[tuple[Axis, Strategy]]) -> dict[Frame, Sharding | None]:
        """A constraint on each matmul or lookup, at the innermost expression where one spec serves every call."""
        found: dict[Frame, Sharding | None] = {}
        for node in self._heavy:
            for frame in node.frames[: _MOST_CALLS_OUT + 1]:
                if frame not in found:
                    found[frame] = self._one_sharding(self._expressions[frame], mesh, axes)
                if found[frame]:
                    break
        return {f: new for f, new in found.items() if new and not self._is_constrained(self._expressions[f])}

    def _is_constrained(self, expression: Expression) -> bool:
        """Whether the user has wrapped it in a constraint already."""
        return all(self._written.intersection(value.users) for value in expression.values)

    def _one_sharding(
        self, expression: Expression, mesh: Mesh, axes: list[tuple[Axis, Strategy]]
    ) -> Sharding | None:
        """The layout of all of an expression's values, if they have one in common that can be written."""
        if not expression.can_be_wrapped:
            return None
        wanted = {Sharding.over(mesh, self._split(value, axes, _maker(value))) for value in expression.values}
        return wanted.pop() if len(wanted) == 1 else None


def _maker(array: Array) -> InlinedOp | None:
    """The heavy op whose result this is, perhaps transposed or cast."""
    while array.producer and array.producer.op.role in {"transpose", "convert", "reshape", *CONSTRAINTS}:
        array = array.producer.operands[0]
    return array.producer if array.producer and array.producer.op.role in HEAVY else None


def _split_axes(mesh: Mesh) -> str:
    """The axes with more than one device, such as "data=2 × model=4"."""
    return " × ".join(f"{name}={size}" for name, size in mesh.axes if size > 1)
