"""A module that no `Lowered` stands behind, compiled for real devices and called like a function."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.sharding import GSPMDSharding

from ..edits import Edits
from ..executables import compile_module
from ..modules import count_of, functions, parse_module, with_main
from ..outcome import Outcome, memory_figures


class Loaded:
    """Every replica of a replicated program gets the same inputs, and its results get a leading axis."""

    def __init__(
        self, payload: bytes, devices: Sequence[Any], options: Mapping[str, Any] | None = None
    ) -> None:
        module = parse_module(payload)
        signature = functions(with_main(module))["main"].attributes["function_type"].value
        self._shapes = [tuple(result.shape) for result in signature.results]
        self._replicas = count_of(module, "replicas")
        self._devices = list(devices)
        start = time.perf_counter()
        self._executable = compile_module(module, devices, options)
        self.compile_seconds = time.perf_counter() - start
        self.memory = memory_figures(self._executable.get_compiled_memory_stats())
        self.input_shardings = self._shardings(self._executable.get_parameter_shardings(), signature.inputs)
        self.output_shardings = self._shardings(self._executable.get_output_shardings(), signature.results)

    def _shardings(self, chosen: Sequence[Any] | None, values: Sequence[Any]) -> list[Any]:
        """JAX's shardings for the inputs or the outputs, from those that XLA chose."""
        if len(self._devices) == 1:
            return [jax.sharding.make_single_device_sharding(self._devices[0])] * len(values)
        if not chosen or self._replicas > 1:
            return [GSPMDSharding.get_replicated(self._devices)] * len(values)
        return [GSPMDSharding(self._devices, sharding) for sharding in chosen]

    def __call__(self, *placed: Any) -> list[Any]:
        outputs = zip(self._shapes, self.output_shardings, self.result_shards(placed))
        return [self._joined(*output) for output in outputs]

    def result_shards(self, placed: Sequence[Any]) -> list[list[Any]]:
        """Runs it, and returns for each result its shard on each device."""
        return list(self._executable.execute_sharded(list(placed)).disassemble_into_single_device_arrays())

    def _joined(self, shape: tuple[int, ...], sharding: Any, parts: list[Any]) -> Any:
        """Makes one result of each device's part."""
        if self._replicas > 1:
            mesh = jax.sharding.Mesh(np.array(self._devices), ("replica",))
            sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("replica"))
            shape, parts = (self._replicas, *shape), [part[None] for part in parts]
        if len(self._devices) == 1:
            return parts[0]
        return jax.make_array_from_single_device_arrays(shape, sharding, parts)


class DeviceCompiler:
    """Compiles a module that a worker has tried out in this process, so that its report is that of what runs."""

    needs_this_process = can_run = True

    def __init__(self, devices: Sequence[Any]) -> None:
        self.backend, self.device_kind = str(devices[0].platform), str(devices[0].device_kind)
        self._devices = list(devices)

    def compile(self, payload: bytes, options: Mapping[str, Any]) -> Outcome:
        loaded = Loaded(payload, self._devices, options)
        return Outcome(self.backend, loaded.memory, loaded, loaded.compile_seconds)

    def edited(self, edits: Edits) -> None:
        """An edited module has not been tried, so it goes back to a worker."""
