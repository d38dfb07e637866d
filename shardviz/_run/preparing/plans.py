"""A sharding plan: where each argument of one function goes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..._compile.selection import covers, flattened, select
from ..._errors import ShardvizError
from ..._words import code_list
from .inputs import is_missing


@dataclass
class ArgumentLayout:
    """The shardings that a plan gives a function's arguments and results, and the mesh that they are on."""

    # By the name of the leaf. One that is left out stays where it is.
    inputs: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, Any] = field(default_factory=dict)
    mesh: Any = None

    def described(self, leaves: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the leaves, with a `ShapeDtypeStruct` for each one that this places."""
        return {**leaves} | {name: _with_sharding(leaves[name], s) for name, s in self.inputs.items()}


def _with_sharding(leaf: Any, sharding: Any) -> Any:
    """Returns a `ShapeDtypeStruct` like the leaf, with this sharding."""
    like = leaf if is_missing(leaf) else jax.typeof(leaf)
    return jax.ShapeDtypeStruct(like.shape, like.dtype, sharding=sharding, weak_type=like.weak_type)


def is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | jax.ShapeDtypeStruct | np.ndarray)


def mesh_of(leaves: Mapping[str, Any]) -> Any:
    """Returns the mesh that the arguments are on, or else the one of `jax.set_mesh`, or None."""
    meshes = [getattr(getattr(leaf, "sharding", None), "mesh", None) for leaf in leaves.values()]
    concrete = (mesh for mesh in (*meshes, jax.sharding.get_mesh()) if isinstance(mesh, Mesh))
    return next((mesh for mesh in concrete if not mesh.empty), None)


def layout_of(plan: Any, args: tuple[Any, ...], leaves: Mapping[str, Any], mesh: Any) -> ArgumentLayout:
    """Reads a plan in any of its spellings.

    `leaves` are those of `args` by name, in order, and then those of the keyword arguments.
    """
    if plan is None:
        return ArgumentLayout()
    if isinstance(plan, jax.Device):
        return moved(leaves, [plan])
    if isinstance(plan, Mesh):
        return _completed(ArgumentLayout(mesh=plan), leaves)
    if isinstance(plan, tuple) and len(plan) == 2 and isinstance(plan[0], Mesh):
        mesh, plan = plan
    if isinstance(plan, Mapping):
        chosen, outputs = _by_name(plan, leaves)
    else:
        chosen, outputs = _by_position(plan, args, leaves), {}
    named = [entry.mesh for entry in chosen.values() if isinstance(entry, NamedSharding)]
    layout = ArgumentLayout(outputs=outputs, mesh=named[0] if named else mesh or mesh_of(leaves))
    for name, entry in chosen.items():
        if entry is not None and is_array(leaves[name]):
            layout.inputs[name] = _sharding(name, entry, layout.mesh, leaves[name].shape)
    return _completed(layout, leaves)


def _is_entry(node: Any) -> bool:
    """Whether it is what a plan may give one array."""
    return node is None or isinstance(node, PartitionSpec | jax.sharding.Sharding)


def _by_position(plan: Any, args: tuple[Any, ...], leaves: Mapping[str, Any]) -> dict[str, Any]:
    """The entries for arguments, by leaf, from a plan that is a prefix of their pytree."""
    prefix = tuple(plan) if isinstance(plan, list) else plan
    try:
        entries, tree = jax.tree.flatten(prefix, is_leaf=_is_entry)
        counts = [len(jax.tree.leaves(part)) for part in tree.flatten_up_to(args)]
    except (TypeError, ValueError) as error:
        raise ShardvizError(
            f"The plan does not match the {len(args)} positional arguments. Give one PartitionSpec for each, "
            f'or name them, as in {{"x": P("data")}}. JAX said: {str(error)[:300]}'
        ) from None
    return dict(zip(leaves, (entry for entry, count in zip(entries, counts) for _ in range(count))))


def _by_name(plan: Mapping[Any, Any], leaves: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The entries for arguments, by leaf, and those for results, which are known only after tracing."""
    entries = flattened(plan)
    chosen, others = select(entries, leaves)
    for name in others:
        if not covers("result", name):
            raise ShardvizError(f"No argument is named `{name}`. The arguments are {code_list(leaves, 8)}.")
    return chosen, {name: entries[name] for name in others}


def _sharding(name: str, entry: Any, mesh: Any, shape: tuple[int, ...]) -> Any:
    """Returns the sharding that an entry stands for, or raises if the array cannot have it."""
    if not _is_entry(entry):
        raise ShardvizError(f"The plan gives `{name}` {entry!r}. Give a PartitionSpec, a Sharding or None.")
    if isinstance(entry, PartitionSpec) and mesh is None:
        raise ShardvizError(f"{entry} names axes, but no argument is on a mesh. Pass mesh= too.")
    try:
        sharding = NamedSharding(mesh, entry) if isinstance(entry, PartitionSpec) else entry
        if isinstance(sharding, NamedSharding):
            sharding.check_compatible_aval(shape)
        sharding.shard_shape(shape)
    except Exception as error:
        raise ShardvizError(f"`{name}`, of shape {shape}, cannot be laid out as {entry}. {error}") from None
    return sharding


def _completed(layout: ArgumentLayout, leaves: Mapping[str, Any]) -> ArgumentLayout:
    """Moves the other arrays to the layout's mesh, since one jit needs one. They keep the axes that it has."""
    for name, leaf in leaves.items():
        old = getattr(leaf, "sharding", None)
        if layout.mesh is None or name in layout.inputs or not is_array(leaf):
            continue
        if getattr(old, "mesh", None) != layout.mesh:
            dims = (entry if isinstance(entry, tuple) else (entry,) for entry in getattr(old, "spec", ()))
            kept = (tuple(axis for axis in dim if axis in layout.mesh.axis_names) or None for dim in dims)
            layout.inputs[name] = _sharding(name, PartitionSpec(*kept), layout.mesh, leaf.shape)
    return layout


def moved(
    leaves: Mapping[str, Any], devices: list[Any], base: ArgumentLayout | None = None
) -> ArgumentLayout:
    """Returns the same layout on these devices if there are enough of them, and otherwise all on the first."""
    base = base or ArgumentLayout()
    placed = base.described(leaves)
    mesh = base.mesh or mesh_of(placed)
    if mesh is None:
        single = jax.sharding.make_single_device_sharding(devices[0])
        return ArgumentLayout({name: single for name, leaf in leaves.items() if is_array(leaf)})
    fits = mesh.size <= len(devices)
    if fits and devices[0].client is mesh.devices.flat[0].client:
        return base
    # Axes of size one keep the function's constraints and collectives meaningful.
    grid = np.reshape(devices[: mesh.size if fits else 1], mesh.axis_sizes if fits else [1] * len(mesh.shape))
    target = Mesh(grid, mesh.axis_names, axis_types=mesh.axis_types)
    return _completed(ArgumentLayout(outputs=base.outputs if fits else {}, mesh=target), placed)
