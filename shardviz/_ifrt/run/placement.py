"""Puts `jax.Array`s where an IFRT type says, whole or shard by shard."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from ..._errors import ShardvizError
from ..._lazy import remembered
from ..._model import ArrayType, Sharding
from ..._parse.hlo_sharding import anonymous_mesh
from ..._words import counted
from ..._xla.jax_objects import numpy_dtype
from ..arrays import IfrtArray
from ..program import IfrtProgram


def replicated(devices: Sequence[int]) -> Sharding:
    return Sharding(anonymous_mesh(len(devices)).on_devices(devices))


class ArrayPlacer:
    """The live devices that a program's device numbers stand for."""

    def __init__(self, program: IfrtProgram, backend: str | None) -> None:
        live = jax.local_devices(backend=backend)
        by_id = {device.id: device for device in live}
        if program.assignment and by_id.keys() >= set(program.assignment):
            live = [by_id[device] for device in program.assignment]
        if len(live) < program.device_count:
            raise ShardvizError(
                f"{program.name} runs on {counted(program.device_count, 'device')}, and the "
                f"{live[0].platform} backend has {len(live)}. Restart the kernel and call "
                f"sv.simulate_devices({program.device_count}) before any other use of JAX."
            )
        self.devices: list[Any] = live

    def check(self, name: str, array: IfrtArray) -> None:
        """Refuses what IFRT IR allows and a `jax.Array` cannot hold."""
        dtype, shape, sharding = numpy_dtype(array.type.dtype), array.type.shape or (), array.sharding
        if dtype is None or None in shape:
            raise ShardvizError(f"{name} is {array.type}. Only numeric arrays of known shape can be run.")
        if array.contradictory:
            raise ShardvizError(f"An unreduced axis of {name} also splits a dimension. Use another axis.")
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ShardvizError(f"{name} is {array.type}. Call jax.config.update('jax_enable_x64', True).")
        if sharding and not sharding.divides(shape):
            raise ShardvizError(f"{name} is {array.type}, which {sharding.raw} splits unevenly. Pad it.")
        kinds = [memory.kind for memory in self.devices[array.devices[0]].addressable_memories()]
        if array.memory_kind and array.memory_kind not in kinds:
            raise ShardvizError(f"{name} is in the memory {array.memory_kind!r}. Use one of {kinds}.")

    @remembered
    def sharding(self, array: IfrtArray) -> Any:
        """Replicated, where the type leaves it unspecified.

        jax 0.12 has no arrays of partial sums outside `jit`, so those are held as if they were replicas.
        """
        layout = array.sharding or replicated(array.devices)
        spec = PartitionSpec(*(tuple(axis.name for axis in dim.axes) or None for dim in layout.dims))
        shape = layout.mesh.shape or {"devices": 1}
        grid = np.reshape([self.devices[number] for number in layout.mesh.device_ids], list(shape.values()))
        mesh = jax.sharding.Mesh(grid, tuple(shape), axis_types=(AxisType.Auto,) * len(shape))
        return NamedSharding(mesh, spec, memory_kind=array.memory_kind)

    def put(self, data: Any, array: IfrtArray) -> Any:
        """`data` is a whole value. It may be anywhere, and split in any way."""
        target = self.sharding(array)
        placed = data if getattr(data, "sharding", None) == target else jax.device_put(data, target)
        if not array.sharding or not array.sharding.unreduced:
            return placed
        # One device of each group takes the whole sum, and the others take zero.
        mesh = array.sharding.mesh
        parts = dict(zip(mesh.device_ids, mesh.index_along(array.sharding.unreduced)))
        shards = zip(array.devices, self.shards(placed, array.devices))
        return self.assemble([jax.numpy.zeros_like(s) if parts[number] else s for number, s in shards], array)

    def whole(self, data: Any, array: IfrtArray) -> Any:
        """With its partial sums added up."""
        return _summing(self.sharding(array))(data) if array.sharding and array.sharding.unreduced else data

    def move(self, data: Any, source: IfrtArray, target: IfrtArray) -> Any:
        if source.sharding and source.sharding.unreduced and source.sharding == target.sharding:
            return self.assemble(self.shards(data, target.devices), target)
        return self.put(self.whole(data, source), target)

    def shards(self, data: Any, devices: Sequence[int]) -> list[Any]:
        by_device = {shard.device: shard.data for shard in data.addressable_shards}
        return [by_device[self.devices[number]] for number in devices]

    def assemble(self, shards: Sequence[Any], array: IfrtArray) -> Any:
        """From one shard for each of the type's devices, in their order. A shard that is elsewhere moves."""
        target = self.sharding(array)
        wanted = target.shard_shape(array.type.shape)
        if any(shard.shape != wanted for shard in shards):
            raise ShardvizError(
                f"Shards of shape {list(shards[0].shape)} do not make {array.type} as it is sharded, which "
                f"takes {list(wanted)}. Correct the type."
            )
        moved = [
            self._on_device(shard, number, target.memory_kind) for shard, number in zip(shards, array.devices)
        ]
        return jax.make_array_from_single_device_arrays(array.type.shape, target, moved)

    def _on_device(self, shard: Any, number: int, memory_kind: str) -> Any:
        """The shard on this device and in this memory. It is moved only if it must be."""
        if shard.devices() == {self.devices[number]} and shard.sharding.memory_kind == memory_kind:
            return shard
        return jax.device_put(shard, self.sharding(IfrtArray(ArrayType(""), (number,), None, memory_kind)))


@lru_cache(maxsize=64)
def _summing(sharding: Any) -> Any:
    """The jitted function that adds up an array's partial sums."""
    add = partial(jax.lax.psum, axis_name="unreduced")
    specs = {"in_specs": sharding.spec, "out_specs": sharding.spec}
    return jax.jit(jax.shard_map(add, mesh=sharding.mesh, check_vma=False, **specs))
