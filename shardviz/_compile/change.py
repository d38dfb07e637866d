"""A change to where a program's values go, in the user's terms. What-ifs, fixes and search all make one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from .._errors import ShardvizError
from .._model import Frame, Mesh, Program, Sharding, Value
from .._model.mesh import ways
from .._model.places import MappedArray, Site
from .._model.roles import CONSTRAINTS
from .._words import code_list
from .._xla.jax_objects import read_jax_sharding
from .notation import parse_sharding
from .selection import flattened, select

K = TypeVar("K")
# The code that makes a change's `level`.
SET_LEVEL = 'jax.config.update("jax_optimization_level", "{}")'


@dataclass(frozen=True)
class Change:
    """What the user would edit. It names no op, so it holds for any lowering of the function."""

    # For arguments and results, by their full name.
    shardings: Mapping[str, Sharding] = field(default_factory=dict)
    # The new sharding of a constraint, or None to drop it.
    constraints: Mapping[Site, Sharding | None] = field(default_factory=dict)
    # A new constraint around the expression that starts at a frame. None takes back that of an earlier change.
    wrapped: Mapping[Frame, Sharding | None] = field(default_factory=dict)
    # The names of arguments to donate.
    donated: frozenset[str] = frozenset()
    # Takes the place of the program's mesh. What is not given above keeps the axes that this has too.
    mesh: Mesh | None = None
    # A value for `jax_optimization_level`, such as "O1".
    level: str | None = None
    # For a `shard_map`, the new spec of some arguments and results.
    mapped: Mapping[Site, Mapping[MappedArray, Sharding]] = field(default_factory=dict)

    @classmethod
    def by_name(cls, program: Program, specs: Mapping[Any, Any]) -> "Change":
        """The change that `what_if` is given, checked. See `selection.py` for what a name stands for."""
        if not isinstance(specs, Mapping) or not specs:
            raise ShardvizError(
                "Give a dict from inputs or outputs to PartitionSpecs, such as {'x': P('data')}."
            )
        values = {value.name: value for value in (*program.inputs, *program.outputs)}
        entries = flattened({key.name if isinstance(key, Value) else key: s for key, s in specs.items()})
        chosen, unknown = select(entries, values)
        for name in unknown:
            program.find_value(name)
            raise ShardvizError(f"`{name}` is neither an input nor an output. To place it, add a constraint.")
        shardings = {name: checked(values[name], spec, program) for name, spec in chosen.items()}
        mesh = _replacing_mesh(program, shardings)
        if mesh:
            # A bare PartitionSpec beside a NamedSharding means the new mesh.
            shardings = {name: checked(values[name], spec, program, mesh) for name, spec in chosen.items()}
        return cls(shardings, mesh=mesh)

    def __bool__(self) -> bool:
        return self != Change()

    def then(self, later: "Change") -> "Change":
        """This change and a later one, as one. Where both name a place, the later wins."""

        def moved(layouts: Mapping[K, Any]) -> dict[K, Any]:
            return {key: on_mesh(s, later.mesh) if s and later.mesh else s for key, s in layouts.items()}

        return Change(
            moved(self.shardings) | dict(later.shardings),
            moved(self.constraints) | dict(later.constraints),
            {frame: new for frame, new in (moved(self.wrapped) | dict(later.wrapped)).items() if new},
            self.donated | later.donated,
            later.mesh or self.mesh,
            later.level or self.level,
            {
                site: _chained(self.mapped.get(site, {}), later.mapped.get(site, {}))
                for site in {**self.mapped, **later.mapped}
            },
        )

    def signature(self, program: Program) -> dict[str, Sharding]:
        """The sharding of each argument and result that changes, also by following the mesh."""
        if self.mesh and (held := _axes_of_shard_maps(program, self.mesh)):
            raise ShardvizError(
                f"A shard_map is traced for the size of {code_list(held)}, which {self.mesh} changes. Build the "
                "function for that mesh, and explore it."
            )
        specs = {
            value.name: on_mesh(value.declared.sharding, self.mesh)
            for value in (*program.inputs, *program.outputs)
            if self.mesh and value.declared and value.declared.sharding
        } | dict(self.shardings)
        return {
            value.name: checked(value, specs[value.name], program, whole_axes=False)
            for value in (*program.inputs, *program.outputs)
            if value.name in specs
        }


def _chained(
    first: Mapping[tuple[K, Sharding], Sharding], later: Mapping[tuple[K, Sharding], Sharding]
) -> dict[tuple[K, Sharding], Sharding]:
    """Two changes to a `shard_map`'s specs as one. The later goes by the specs that the first has left."""
    return {**later} | {(size, old): later.get((size, new), new) for (size, old), new in first.items()}


def checked(
    value: Value, spec: Any, program: Program, mesh: Mesh | None = None, whole_axes: bool = True
) -> Sharding:
    """`spec`, in any notation, as a sharding that this argument or result can have."""
    mesh = mesh or (value.sharding.mesh if value.sharding and value.sharding.mesh.axes else program.mesh)
    try:
        sharding = parse_sharding(spec, mesh) if isinstance(spec, str) else read_jax_sharding(spec, mesh)
        sharding.check_rank(len(value.shape or ()))
    except ShardvizError as error:
        raise ShardvizError(f"`{value.name}`, {value.type}, cannot be {spec}. {error}") from None
    if whole_axes and not (sharding.mesh.named and all(axis.whole for axis in sharding.axes)):
        raise ShardvizError(f"Give `{value.name}` a PartitionSpec of whole, named mesh axes.")
    if set(sharding.mesh.device_ids) != set(program.assignment or range(program.device_count)):
        raise ShardvizError(
            f"`{value.name}` cannot go on {sharding.mesh}: those are not the program's devices."
        )
    for dimension, size in enumerate(value.shape or ()):
        axes = sharding.axes_of(dimension)
        if size and size % ways(axes):
            raise ShardvizError(
                f"`{value.name}` cannot be {sharding}: dimension {dimension} has size {size}, which "
                f"{code_list(axes)} ({ways(axes)} devices) does not divide. Split another dimension, or pad it."
            )
    return Sharding(sharding.mesh, sharding.dims[: len(value.shape or ())])


def on_mesh(sharding: Sharding, mesh: Mesh) -> Sharding:
    """The same `PartitionSpec` on another mesh, less the axes which that one lacks."""
    dims = tuple(
        dim._replace(axes=tuple(mesh.axis(axis.name) for axis in dim.axes if axis.name in mesh.shape))
        for dim in sharding.dims
    )
    return replace(Sharding(mesh), dims=dims)


def _replacing_mesh(program: Program, shardings: Mapping[str, Sharding]) -> Mesh | None:
    """The mesh that the whole program moves to: the old one reshaped, or one that every split input is on."""
    old = program.mesh
    others = {sharding.mesh for sharding in shardings.values()} - set(program.meshes)
    if not old or not old.named or len(others) != 1:
        return None
    [new] = others
    if set(new.axis_names) == set(old.axis_names):
        return new
    split = (value.name for value in program.inputs if value.sharding and value.sharding.axes)
    all_move = all(name in shardings and shardings[name].mesh == new for name in split)
    # With other names, a constraint or a shard_map can only have meant the old mesh.
    return new if all_move and not _axes_in_ops(program) - set(new.axis_names) else None


def _axes_in_ops(program: Program) -> set[str]:
    """The mesh axes that the user's constraints and `shard_map`s name."""
    stating = (op for op in program.ops if op.lineage and op.role in CONSTRAINTS | {"manual-computation"})
    values = [
        value for op in stating for value in (*op.results, *(a for r in op.regions for a in r.arguments))
    ]
    shardings = [value.sharding for value in values if value.sharding]
    return {axis.name for sharding in shardings for axis in (*sharding.axes, *sharding.manual)}


def _axes_of_shard_maps(program: Program, mesh: Mesh) -> Iterable[str]:
    """The axes whose size is part of a shard_map's shapes, and is another in `mesh`."""
    bodies = (op.regions[0] for op in program.ops if op.role == "manual-computation")
    manual = {
        a for body in bodies for v in body.arguments + body.returned if v.sharding for a in v.sharding.manual
    }
    return sorted(axis.name for axis in manual if mesh.shape.get(axis.name) != axis.size)
