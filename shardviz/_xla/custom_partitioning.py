"""Custom partitioning across two processes.

Its rules are Python functions of the process that traced the program, and the compiler that needs them runs in a
worker, where it may abort. So the worker asks for each partitioned kernel as XLA comes to it.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax._src import custom_partitioning, sharding_impls
from jaxlib import xla_client

from . import asking

TARGET = "CustomSPMDPartitioning"
# JAX has registered its own rules under the first name in the worker too, and XLA keeps the first that it is given.
ASKING_TARGET = "CustomSPMDPartitioningByAsking"
# A shape as plain data: a list for a tuple, and otherwise its dtype and its sizes.
_Shape = list[Any] | tuple[Any, tuple[int, ...]]


def register(adapt: Callable[[bytes], bytes], c_api: Any = None) -> None:
    """In the worker: makes a compiler ask for its partitioned kernels. `adapt` prepares each for that compiler."""

    def partition(shapes: Any, shardings: Any, result_shape: Any, result_sharding: Any, key: bytes) -> Any:
        protos = [sharding.to_proto() for sharding in (*shardings, result_sharding)]
        module, protos = asking.ask((key, list(map(_plain, (*shapes, result_shape))), protos))
        *shardings, result_sharding = map(xla_client.HloSharding.from_proto, protos)
        return adapt(module), shardings, result_sharding

    # Shardy propagates by the op's sharding rule, and does not call the other two.
    xla_client.register_custom_call_partitioner(
        ASKING_TARGET, lambda sharding, shape, key: sharding, partition, lambda *arguments: None, True, c_api
    )


def answer(question: Any, mesh: Any = None) -> Any:
    """In the user's process: runs a kernel's `partition` function. `mesh` takes the place of the one it was traced on."""
    key, shapes, protos = question
    if mesh is not None:
        moved = _on_mesh(custom_partitioning._sharding_callbacks[key], mesh)
        custom_partitioning._sharding_callbacks[key := str(id(moved)).encode()] = moved
    *shapes, result_shape = map(_shape, shapes)
    *shardings, result_sharding = map(xla_client.HloSharding.from_proto, protos)
    module, shardings, result_sharding = custom_partitioning._custom_partitioning_partition(
        shapes, shardings, result_shape, result_sharding, key
    )
    return module, [sharding.to_proto() for sharding in (*shardings, result_sharding)]


def keys_in(payload: bytes) -> list[bytes]:
    """The names by which this process knows the rules of the kernels in a module, in the order of their tracing."""
    return [key for key in list(custom_partitioning._sharding_callbacks) if key in payload]


def _on_mesh(rules: Any, mesh: Any) -> Any:
    """A copy of what JAX keeps of a kernel's rules, which reads shardings as specs on another mesh."""
    moved = copy.copy(rules)
    moved.mesh, moved.to_mesh_pspec_sharding = mesh, partial(_named, mesh)
    return moved


def _named(mesh: Any, sharding: Any, rank: int) -> Any:
    """XLA's sharding as a `NamedSharding` with an entry for each dimension."""
    spec = sharding_impls.parse_flatten_op_sharding(sharding, mesh)[0]
    return jax.NamedSharding(mesh, jax.P(*spec, *[None] * (rank - len(spec))))


def _plain(shape: Any) -> _Shape:
    """XLA's shape as plain values, which can be sent between processes."""
    return (
        list(map(_plain, shape.tuple_shapes()))
        if shape.is_tuple()
        else (shape.numpy_dtype(), shape.dimensions())
    )


def _shape(plain: _Shape) -> Any:
    """Undoes `_plain`."""
    if isinstance(plain, list):
        return xla_client.Shape.tuple_shape(list(map(_shape, plain)))
    return xla_client.Shape.array_shape(*plain)
