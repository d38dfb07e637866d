"""A program's annotations, grouped as the user wrote them: one for all like layers, and for a weight with its state."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from ..._analysis.dataflow import walk
from ..._analysis.inlined import Array, Inlined, InlinedOp
from ..._analysis.primitives import primitive_of
from ..._compile.change import Change
from ..._model import Dim, Mesh, Op, Sharding, Value
from ..._model.places import MappedArray, Site
from ..._model.roles import CONSTRAINTS
from ..._parse.attributes.manual import input_shardings
from ..._report.core import ReportCore
from ..planner.dimensions import Dimensions
from ..planner.written import typed_spec

# For each dimension of an array, the names of the mesh axes that split it.
Spec = tuple[tuple[str, ...], ...]
Kind = Literal["argument", "result", "constraint", "shard_map"]


@dataclass(eq=False)
class Annotation:
    """Arrays of one shape that have one spec, for one reason."""

    kind: Kind
    spec: Spec
    # Which of the program's dimensions each of its own is. One that must not be split has minus its size.
    dimensions: tuple[int, ...]
    sharding: Sharding
    arrays: list[Array] = field(default_factory=list)
    # The arguments and results, by name, or else the sites. For a `shard_map`, each site has its array.
    names: list[str] = field(default_factory=list)
    sites: dict[Site, MappedArray | None] = field(default_factory=dict)
    # Whether propagation may add axes to it.
    is_open: bool = False


def is_spec(sharding: Sharding | None, mesh: Mesh | None) -> bool:
    """Whether it is a plain `PartitionSpec` on this mesh."""
    if sharding is None or sharding.mesh != mesh or not sharding.mesh.named:
        return False
    return not sharding.manual and not sharding.unreduced and all(axis.whole for axis in sharding.axes)


class Annotations:
    """What can be written otherwise in a report's program."""

    def __init__(self, report: ReportCore) -> None:
        assert report.subject
        self._subject, self._report = report.subject, report
        self.graph = Inlined(self._subject.with_factor_rules)
        self.dimensions = Dimensions(self.graph)
        self.mesh = self.graph.program.mesh
        self._found: dict[Hashable, Annotation] = {}
        self._add_signature()
        for node in self.graph.nodes:
            if node.op.role in CONSTRAINTS and not node.in_shard_map:
                self._add_constraint(node)
            elif node.op.role == "manual-computation" and node.is_forward and self._can_trace:
                self._add_shard_map(node)
        self.all = list(self._found.values())
        self.by_array: dict[Array, list[Annotation]] = {}
        for one in self.all:
            for array in one.arrays:
                self.by_array.setdefault(array, []).append(one)

    @property
    def _can_trace(self) -> bool:
        """Whether the function is at hand."""
        call = (self._subject.base or self._subject).call
        return bool(call and call.names)

    def _add(self, kind: Kind, key: Hashable, array: Array, sharding: Sharding | None) -> Annotation | None:
        """Adds an array to the annotation that has its key, shape and spec."""
        if not (sharding and is_spec(sharding, self.mesh) and array.value.shape and not array.value.physical):
            return None
        shape = array.shape
        # An axis of one device splits nothing.
        spec = tuple(tuple(a.name for a in sharding.axes_of(d) if a.size > 1) for d in range(len(shape)))
        known = self.dimensions.of(array)
        dimensions = tuple(-size if number is None else number for number, size in zip(known, shape))
        new = Annotation(kind, spec, dimensions, sharding, is_open=any(dim.open for dim in sharding.dims))
        annotation = self._found.setdefault((kind, key, shape, dimensions, spec), new)
        annotation.arrays.append(array)
        return annotation

    def _add_signature(self) -> None:
        """Adds the arguments, and the results that have a spec. State goes with its argument, and returns as it came."""
        program, graph, is_explicit = self.graph.program, self.graph, self._subject.has_explicit_axes
        chosen = {value.name: value.sharding for value in self._report.program.inputs}
        owners: dict[int, Annotation] = {}
        # On Explicit axes an argument's spec is part of its type, so only a new trace can change it.
        arguments = zip(program.inputs, graph.inputs) if self._can_trace or not is_explicit else ()
        for position, (value, array) in enumerate(arguments):
            if owner := self._add("argument", None, array, value.stated or chosen.get(value.name)):
                owner.names.append(value.name)
                owners[position] = owner
        # On Explicit axes JAX states every result, as its type says.
        for position, (value, array) in enumerate(() if is_explicit else zip(program.outputs, graph.outputs)):
            owner = owners.get(self.dimensions.state.get(position, -1))
            if not (owner and value.stated and value.stated.same_layout(owner.sharding)):
                owner = self._add("result", None, array, value.stated)
            if owner:
                owner.names.append(value.name)

    def _add_constraint(self, node: InlinedOp) -> None:
        """Adds a constraint, a `reshard` or an `out_sharding`, if the user wrote it and it can be changed."""
        op, sites = node.op, self._subject.sites
        if not op.stack.own_frames:
            return
        if self._subject.has_explicit_axes:
            if not (self._can_trace and (typed := typed_spec(node))):
                return
            site, array = typed
        elif (found := sites.site_of(op)) and sites.takes_one_spec(found) and primitive_of(op) != "shard_map":
            site, array = found, node.results[0]
        else:
            return
        # A site has one spec, whatever the shapes of its arrays.
        key = op.stack.own_frames[: op.stack.telling_depth + 1] if self._subject.has_explicit_axes else site
        owner = next((one for one in self._found.values() if site in one.sites), None)
        if owner:
            owner.arrays.append(array)
        elif owner := self._add("constraint", key, array, array.value.sharding):
            owner.sites[site] = None

    def _add_shard_map(self, node: InlinedOp) -> None:
        """Adds each of a `shard_map`'s `in_specs` and `out_specs`."""
        site, mesh = node.op.stack.own_frames[:1], self.mesh
        results = [array for array in node.results if not _is_only_saved(array)]
        sides: list[tuple[Array, Sharding | None, tuple[int, ...] | int]] = [
            (a, s, a.shape) for a, s in zip(node.operands, input_shardings(node.op, mesh) if mesh else ())
        ]
        sides += [(a, a.value.sharding, len(a.shape)) for a in results]
        for array, sharding, size in sides:
            if owner := self._add("shard_map", (site, size), array, sharding):
                owner.sites[site] = size, owner.sharding

    def can_split_in_shard_map(self, site: Site, dimension: int, axis: str) -> bool:
        """Whether a `shard_map` computes the same with one more axis on a dimension: its body must not mix along it."""
        inside = (n for n in self.dimensions.factors if n.in_shard_map and site in self._sites_around(n))
        for node in inside:
            factors, arrays = self.dimensions.factors[node], (*node.operands, *node.results)
            if node.op.role in ("custom-call", "rng-bit-generator", "partition-id") and node.operands:
                return False
            for array, own in zip(arrays, factors.axes):
                for number, factor in zip(self.dimensions.of(array), own):
                    is_kept = factor and any(factor in axes for axes in factors.axes[len(node.operands) :])
                    mixes = factor in factors.reduced | factors.whole | factors.permuted or not is_kept
                    if number == dimension and mixes and node.is_forward and not array.is_constant:
                        return False
        written = self._report.analysis.varying.written_axes
        return not any(
            axis in axes and site[0] in op.stack.own_frames for op, axes in written.items() if site
        )

    @staticmethod
    def _sites_around(node: InlinedOp) -> Iterator[Site]:
        """The sites of the forward `shard_map`s that a node is in. An op in a body does not know its own phase."""
        around = (outer for outer in walk([node], lambda inner: [inner.parent]) if outer.is_forward)
        return (outer.op.stack.own_frames[:1] for outer in around if outer.op.role == "manual-computation")

    def change(self, specs: Mapping[Annotation, Spec | None]) -> Change:
        """The change that gives these annotations new specs. None drops a constraint."""
        shardings: dict[str, Sharding] = {}
        constraints: dict[Site, Sharding | None] = {}
        mapped: dict[Site, dict[MappedArray, Sharding]] = {}
        for annotation, spec in specs.items():
            new = None if spec is None else _respecified(annotation.sharding, spec)
            for site, array in annotation.sites.items():
                if array and new:
                    mapped.setdefault(site, {})[array] = new
                else:
                    constraints[site] = new
            shardings |= dict.fromkeys(annotation.names, new) if new else {}
        return Change(shardings, constraints, mapped=mapped)

    def touched_by(self, change: Change) -> set[Annotation]:
        """The annotations of which a change alters some array."""

        def is_touched(one: Annotation) -> bool:
            by_site = (
                a in change.mapped.get(s, ()) if a else s in change.constraints for s, a in one.sites.items()
            )
            return any(by_site) or not change.shardings.keys().isdisjoint(one.names)

        return set(filter(is_touched, self.all))

    def nodes_of(self, things: Iterable[Op | Value]) -> list[Array]:
        """The arrays here that some ops and arguments of the report's program make or read."""
        found: list[Array] = []
        for thing in things:
            if isinstance(thing, Op):
                nodes = self.graph.by_tag.get(thing.lineage.rpartition("#")[2], [])[:1]
                found += [array for node in nodes for array in (*node.operands, *node.results)]
            else:
                found += [array for one in self.all if thing.name in one.names for array in one.arrays[:1]]
        return found


def _is_only_saved(array: Array) -> bool:
    """Whether autodiff has added this result, to keep it for the backward pass."""

    def is_read(user: InlinedOp) -> bool:
        is_stacked = user.op.role in ("broadcast", "call") and user.scope.endswith(
            ("/broadcast_in_dim", "_index_in_dim)")
        )
        return user.is_forward and not (is_stacked and "while/body" in user.scope and "jvp(" in user.scope)

    return bool(array.users) and not any(map(is_read, array.users))


def _respecified(old: Sharding, spec: Spec) -> Sharding:
    """A sharding with this spec. It keeps the axes of one device and the open dimensions that the user wrote."""
    dims = []
    for number, names in enumerate(spec):
        was = old.dims[number] if number < len(old.dims) else Dim()
        is_same = names == tuple(axis.name for axis in was.axes if axis.size > 1)
        axes = (*map(old.mesh.axis, names), *(axis for axis in was.axes if axis.size == 1))
        dims.append(was if is_same else was._replace(axes=axes))
    return Sharding(old.mesh, tuple(dims))
