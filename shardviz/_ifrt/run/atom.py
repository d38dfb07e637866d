"""One call of an atom, compiled for live devices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._errors import ShardvizError
from ..._model import Op, Sharding
from ..._model.mesh import ways
from ..._parse.hlo_sharding import read_hlo_shardings
from ..._xla import tasks
from ..._xla.jax_objects import array_type, hlo_text
from ..._xla.pool import POOL
from ..._xla.running.loaded import Loaded
from ..arrays import IfrtArray, read_sharding_param
from ..program import IfrtProgram
from .placement import ArrayPlacer, replicated


class CompiledCall:
    """An `ifrt.Call`. Where the compiled atom lays an array out otherwise than its type, the array moves."""

    def __init__(self, program: IfrtProgram, call: Op, placement: ArrayPlacer) -> None:
        self._placement = placement
        self._devices = program.call_devices[call]
        self._local_view = "ifrt.local_view" in call.attributes
        # Without donation the caller's arrays survive, and a prepared program can run again.
        payload = program.atom_payload(call, donate=False)
        live = [placement.devices[number] for number in self._devices]
        try:
            # What JAX lowered is as safe to compile here as any jitted function. A file may abort XLA.
            if program.partitioned_from is None:
                POOL.call(tasks.running_dry_run.compile_once, payload, len(live))
            self._atom = Loaded(payload, live)
        except Exception as error:
            name = program.callees[call][0]
            raise ShardvizError(f"The atom @{name} does not compile. {str(error)[:1500]}") from None
        self._inputs = self._boundary(program.types(call.operands), self._atom.input_shardings)
        self._outputs = self._boundary(program.types(call.results), self._atom.output_shardings)

    def _boundary(self, arrays: list[IfrtArray], shardings: list[Any]) -> list[tuple[IfrtArray, IfrtArray]]:
        """Each array's type outside the atom, and inside, where the executable has these shardings of JAX's."""
        return [(array, self._inside(array, sharding)) for array, sharding in zip(arrays, shardings)]

    def _inside(self, array: IfrtArray, sharding: Any) -> IfrtArray:
        """The array as the executable takes or gives it."""
        inside = replace(array, devices=self._devices, memory_kind=None)
        on_all = set(array.devices) == set(self._devices)
        if self._local_view and not on_all:
            raise ShardvizError("With ifrt.local_view every array must be on all the devices of the call.")
        # HLO's own record of a sharding does not always say that it holds partial sums.
        if self._local_view or (on_all and array.sharding and array.sharding.unreduced):
            return inside
        [compiled] = read_hlo_shardings(hlo_text(sharding), len(self._devices), self._devices)
        if compiled is None or compiled.mesh.size != len(self._devices):
            return replace(inside, sharding=replicated(self._devices))
        same = on_all and array.sharding and array.sharding.same_layout(compiled)
        return inside if same else replace(inside, sharding=_in_whole_axes(compiled))

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        placement = self._placement
        placed = [placement.move(data, *types) for data, types in zip(arrays, self._inputs)]
        results = self._atom.result_shards([self._in_device_order(data) for data in placed])
        return [
            placement.move(placement.assemble(shards, inside), inside, outside)
            for shards, (outside, inside) in zip(results, self._outputs)
        ]

    def _in_device_order(self, data: Any) -> Any:
        """The array's shards as if they were replicas, since the executable takes them by position."""
        shards = self._placement.shards(data, self._devices)
        type_ = replace(array_type(data), shape=shards[0].shape)
        return self._placement.assemble(shards, IfrtArray(type_, self._devices, None))


def _in_whole_axes(sharding: Sharding) -> Sharding:
    """The same layout with an axis for each dimension, since a `PartitionSpec` cannot name a part of one."""
    mesh = sharding.mesh
    order = np.argsort(mesh.index_along(sharding.axes), kind="stable")
    shards = "x".join(str(ways(dim.axes)) for dim in sharding.dims)
    devices = [mesh.device_ids[position] for position in order.tolist()]
    found = read_sharding_param(f"#ifrt.sharding_param<{shards} to [0] on {mesh.size}>", devices)
    assert found
    return found
