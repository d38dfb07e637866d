"""JAX's meshes, shardings and array types, read into the model."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from .._errors import ShardvizError
from .._model import ArrayType, Dim, Mesh, Sharding

_SHORT = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}


@lru_cache(maxsize=64)
def short_dtype(dtype: Any) -> str:
    """`float32` is `f32`, and `float8_e4m3fn` is `f8e4m3fn`."""
    name = getattr(dtype, "name", str(dtype))
    numeric = re.fullmatch(r"(bfloat|float|uint|int|complex)(\d\w*)", name)
    return _SHORT[numeric[1]] + numeric[2].replace("_", "") if numeric else str(name)


@lru_cache(maxsize=64)
def numpy_dtype(name: str) -> Any:
    """The dtype with a short name such as `f32`, or None for a type that JAX has no numbers of."""
    import jax.numpy as jnp

    scalars = (scalar for scalar in vars(jnp).values() if isinstance(scalar, type(jnp.float32)))
    return next((scalar.dtype for scalar in scalars if short_dtype(scalar.dtype) == name.lower()), None)


def array_type(array: Any) -> ArrayType:
    """Of anything with a shape and a dtype. A symbolic size is unbounded, and keeps its name."""
    sizes = tuple(int(size) if isinstance(size, int | np.integer) else None for size in array.shape)
    symbols = tuple(map(str, array.shape)) if None in sizes else ()
    return ArrayType(short_dtype(array.dtype), sizes, symbols=symbols)


def _on(axes: tuple[tuple[str, int], ...], devices: Any) -> Mesh:
    """A mesh of these axes over JAX's devices."""
    processes = tuple(device.process_index for device in devices)
    return Mesh(axes, tuple(d.id for d in devices), processes=processes if any(processes) else None)


@lru_cache(maxsize=64)
def _jax_mesh(mesh: Any) -> Mesh:
    """JAX's mesh as ours. An abstract one gets its devices in order."""
    import jax

    axes = tuple((str(name), int(size)) for name, size in mesh.shape.items())
    return _on(axes, list(mesh.devices.flat)) if isinstance(mesh, jax.sharding.Mesh) and axes else Mesh(axes)


def read_jax_mesh(mesh: Any) -> Mesh:
    import jax

    if isinstance(mesh, Mesh):
        return mesh
    if not isinstance(mesh, jax.sharding.Mesh | jax.sharding.AbstractMesh):
        raise ShardvizError(f"Expected a mesh, as jax.make_mesh gives, not a {type(mesh).__name__}.")
    return _jax_mesh(mesh)


def read_partition_spec(spec: Any, mesh: Mesh) -> Sharding:
    def dimension(entry: Any) -> Dim:
        if entry is type(spec).UNCONSTRAINED:
            return Dim(open=True)
        names = entry if isinstance(entry, tuple) else () if entry is None else (entry,)
        return Dim(tuple(mesh.axis(str(name)) for name in names))

    unreduced = tuple(mesh.axis(name) for name in mesh.shape if name in spec.unreduced)
    return Sharding(mesh, tuple(map(dimension, spec.partitions)), unreduced=unreduced, raw=repr(spec))


def partition_spec(sharding: Sharding) -> Any:
    """The sharding's `PartitionSpec`, without trailing `None`s."""
    from jax.sharding import PartitionSpec

    entries = [
        tuple(axis.name for axis in dim.axes) or (PartitionSpec.UNCONSTRAINED if dim.open else None)
        for dim in sharding.dims
    ]
    while entries and entries[-1] is None:
        entries.pop()
    return PartitionSpec(*entries)


def spec_entries(spec: Any, sizes: Mapping[str, int] | None = None) -> tuple[tuple[str, ...], ...]:
    """The axes of each dimension of a `PartitionSpec`, up to the last that has any. With `sizes`, only those that split."""
    named = (
        entry if isinstance(entry, tuple) else (entry,) * isinstance(entry, str) for entry in spec.partitions
    )
    entries = [tuple(name for name in names if not sizes or sizes.get(name) != 1) for names in named]
    while entries and not entries[-1]:
        entries.pop()
    return tuple(entries)


def read_jax_sharding(sharding: Any, mesh: Mesh | None = None, rank: int | None = None) -> Sharding:
    """`mesh` is needed for a bare `PartitionSpec`, and lends its axis names to a list of devices."""
    import jax

    if isinstance(sharding, Sharding):
        return sharding.named_by(mesh) if mesh and not sharding.mesh.named else sharding
    if isinstance(sharding, jax.sharding.NamedSharding):
        return read_partition_spec(sharding.spec, read_jax_mesh(sharding.mesh))
    if isinstance(sharding, jax.sharding.PartitionSpec):
        if mesh is None:
            raise ShardvizError(f"{sharding} names axes but no devices. Pass the mesh too.")
        return read_partition_spec(sharding, mesh)
    if not isinstance(sharding, jax.sharding.Sharding):
        raise ShardvizError(f"Expected a sharding or its text, not a {type(sharding).__name__}.")
    if len(sharding.device_set) == 1:
        return Sharding(_on((), list(sharding.device_set)), raw=repr(sharding))
    from .._parse.hlo_sharding import read_hlo_shardings

    assignment = [device.id for device in sharding._device_assignment]
    [found] = read_hlo_shardings(hlo_text(sharding, rank or 0), len(assignment), assignment)
    if found is None:
        raise ShardvizError(f"{sharding} does not say where the array is.")
    return found.named_by(mesh) if mesh else found


def hlo_text(sharding: Any, rank: int = 0) -> str:
    """Any JAX sharding in HLO's notation, which numbers its devices by their position."""
    return str(sharding._to_xla_hlo_sharding(rank))


def without_data(leaf: Any) -> Any:
    """An array's `ShapeDtypeStruct`, which traces as the array does. Anything else stays as it is."""
    import jax

    if not isinstance(leaf, jax.Array) or isinstance(leaf, jax.core.Tracer):
        return leaf
    sharding = leaf.sharding if leaf.committed else None
    return jax.ShapeDtypeStruct(
        leaf.shape, leaf.dtype, sharding=sharding, weak_type=jax.typeof(leaf).weak_type
    )
