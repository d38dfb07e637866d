"""A function that the user's JAX has lowered."""

import copy
import os
import pickle
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax._src import compiler, config
from jaxlib import _jax, utils
from jaxlib.mlir import ir

from .._model import Mesh, Sharding
from .._parse.signature import Leaf, Signature
from . import custom_partitioning
from .edits import Edits
from .executables import ALONE_ON_GPU, ModuleCompiler, numbered_level
from .jax_objects import array_type, read_jax_mesh, read_jax_sharding
from .kernel_notes import with_visited_shares
from .leaf_names import UPDATED, argument_names, result_names
from .locations import tag_ops
from .modules import parse_module
from .outcome import Outcome, memory_figures
from .settings import JaxSettings

_quiet_compiles = 0
_quiet_lock = threading.Lock()


@contextmanager
def _without_warnings() -> Iterator[None]:
    """The partitioner logs a screenful for each problem that a finding explains in two lines."""
    global _quiet_compiles
    if jax.config.jax_logging_level not in (None, "NOTSET") or os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "1":
        yield
        return
    with _quiet_lock:
        _quiet_compiles += 1
        utils.absl_set_min_log_level(2)
    try:
        yield
    finally:
        with _quiet_lock:
            _quiet_compiles -= 1
            utils.absl_set_min_log_level(2 if _quiet_compiles else 1)


def _meshes(shardings: Sequence[Any]) -> list[Any]:
    """The distinct meshes with axes that these shardings are on."""
    found = [s.mesh for s in shardings if isinstance(s, jax.sharding.NamedSharding)]
    return [mesh for mesh in dict.fromkeys(found) if mesh.axis_names]


def _signature(stage: Any, everything: Any, kept: set[int], results: Sequence[Any], refs: Any) -> Signature:
    """Constants that the function closes over come before its arguments, and `Ref`s after them.

    The program returns each `Ref`'s last value, after the function's own results.
    """
    described = jax.tree.leaves(stage.args_info)
    constants = len(everything.in_avals) - len(described)
    names = list(everything.debug_info.arg_names or ())
    paths = result_names(stage, names)
    names = [""] * (len(everything.in_avals) - len(names)) + names
    names[constants:] = argument_names(stage.in_tree, names)
    leaves = [
        Leaf(
            name or f"constant[{i}]",
            array_type(aval),
            donated=i >= constants and described[i - constants].donated,
        )
        for i, (name, aval) in enumerate(zip(names, everything.in_avals))
    ]
    inputs = [leaf for i, leaf in enumerate(leaves) if i in kept]
    if refs:
        inputs += [Leaf(f"ref[{i}]", array_type(jax.typeof(ref))) for i, ref in enumerate(refs.in_mut)]
        paths += [UPDATED + inputs[i].name for i in refs.out_mut if i is not None]
    paths += [""] * (len(results) - len(paths))
    return Signature(
        inputs,
        [Leaf(path, array_type(aval)) for path, aval in zip(paths, results)],
        [leaf.name for i, leaf in enumerate(leaves) if i not in kept],
    )


def compiled_signature(compiled: Any) -> Signature:
    executable = compiled._executable
    signature = _signature(
        compiled, executable._all_args_info, executable._kept_var_idx, executable.out_avals, executable._mut
    )
    meshes = _meshes([*executable._in_shardings, *executable._out_shardings])
    signature.mesh = read_jax_mesh(meshes[0]) if meshes else None
    some = [*executable._in_shardings, *executable._out_shardings]
    signature.assignment = [device.id for device in some[0]._device_assignment] if some else None
    sides = (signature.inputs, executable._in_shardings), (signature.outputs, executable._out_shardings)
    for leaves, shardings in sides:
        leaves[:] = [
            leaf._replace(sharding=read_jax_sharding(sharding, signature.mesh, len(leaf.type.shape or ())))
            for leaf, sharding in zip(leaves, shardings)
        ]
    return signature


def compiled_device(compiled: Any) -> Any:
    """One of the devices that it is compiled for, which may be compile-only."""
    executable = compiled._executable
    shardings = [*executable._in_shardings, *executable._out_shardings]
    return shardings[0]._device_assignment[0] if shardings else jax.devices()[0]


def compiled_outcome(compiled: Any) -> Outcome:
    memory = memory_figures(compiled.memory_analysis())
    return Outcome(compiled_device(compiled).platform, memory, executable=compiled)


class LiveLowering:
    """Works on a tagged copy of JAX's module, so the user's `Lowered` and JAX's caches stay as they were."""

    def __init__(self, lowered: Any) -> None:
        self._lowered = lowered
        self._settings = JaxSettings.current()
        module = lowered._lowering._hlo.operation.clone(ip=False)
        tag_ops(module)
        self.payload = with_visited_shares(module, lowered._lowering.const_args)
        # This op calls a Python function of this process while the module is partitioned.
        self.needs_this_process = b"InspectSharding" in self.payload

    @property
    def _arguments(self) -> dict[str, Any]:
        """What JAX would pass to the compiler with the module."""
        arguments: dict[str, Any] = self._lowered._lowering.compile_args
        return arguments

    @property
    def _devices(self) -> list[Any]:
        """Empty where the function was lowered for an abstract mesh."""
        return list(self._lowered._lowering._device_list or ())

    @property
    def all_devices(self) -> list[Any]:
        """Those of the whole job, of which the program may use only some."""
        return list(self._devices[0].client.devices())

    @property
    def out_shardings(self) -> list[Any]:
        """JAX's sharding of each result that is an array. None where the compiler chooses it."""
        results = zip(self._arguments["global_out_avals"], self._arguments["out_shardings"])
        return [
            s if isinstance(s, jax.sharding.Sharding) else None for a, s in results if hasattr(a, "shape")
        ]

    @property
    def is_committed(self) -> bool:
        """Whether its results are bound to their devices."""
        return bool(self._arguments["committed"])

    @property
    def everywhere(self) -> Any:
        """The sharding of an array that each of the program's devices has whole."""
        meshes = [mesh for mesh in self._jax_meshes if isinstance(mesh, jax.sharding.Mesh)]
        if len(self._devices) == 1 and not meshes:
            return jax.sharding.make_single_device_sharding(self._devices[0])
        return jax.NamedSharding(
            meshes[0] if meshes else jax.sharding.Mesh(self._devices, ("devices",)), jax.P()
        )

    @property
    def name(self) -> str:
        """The module's."""
        return str(self._lowered._lowering._name)

    @property
    def result_tree(self) -> Any:
        """The pytree structure of what the function returns."""
        return self._lowered.out_tree

    @property
    def device_count(self) -> int:
        return int(self._arguments["num_devices"])

    @property
    def platforms(self) -> tuple[str, ...]:
        return tuple("cuda" if name == "gpu" else name for name in self._lowered._lowering._platforms)

    @property
    def backend(self) -> str:
        return str(self._devices[0].platform)

    @property
    def device_kind(self) -> str:
        return str(self._devices[0].device_kind)

    @property
    def can_compile_here(self) -> bool:
        """Whether it has devices, and was lowered for their platform."""
        backends = {"gpu" if name in ("cuda", "rocm") else name for name in self.platforms}
        return bool(self._devices) and self.backend in backends

    @property
    def can_run(self) -> bool:
        return self.can_compile_here and not isinstance(self._devices[0].client, _jax.CompileOnlyPyClient)

    @property
    def _jax_meshes(self) -> list[Any]:
        """Every mesh that the lowering mentions, with that of `jax.set_mesh` last."""
        arguments = self._arguments
        shardings = [*arguments["in_shardings"], *arguments["out_shardings"]]
        meshes = _meshes([*shardings, *(arguments["intermediate_shardings"] or ())])
        context = arguments["context_mesh"]
        return meshes + ([context] if context is not None and context.axis_names else [])

    @property
    def has_explicit_axes(self) -> bool:
        return any(jax.sharding.AxisType.Explicit in mesh.axis_types for mesh in self._jax_meshes)

    def signature(self) -> Signature:
        keys = "all_args_info", "kept_var_idx", "global_out_avals", "mut"
        signature = _signature(self._lowered, *(self._arguments[key] for key in keys))
        signature.assignment = [device.id for device in self._devices] or None
        concrete = [mesh for mesh in self._jax_meshes if isinstance(mesh, jax.sharding.Mesh)]
        signature.mesh = read_jax_mesh(concrete[0]) if concrete else None
        return signature

    def compile_options(self) -> bytes:
        """What JAX would compile with here, for a worker: its config, XLA_FLAGS and the jit's own options."""
        overrides = dict(self._lowered._lowering._compiler_options_kvs)
        profile = overrides.pop("fdo_profile", None)
        options = compiler.get_compile_options(1, 1, env_options_overrides=overrides, fdo_profile=profile)
        return pickle.dumps(options)

    def compile(self, payload: bytes, options: Mapping[str, Any]) -> Outcome:
        """Compiles this module, or an edited one, in this process."""
        module = parse_module(payload)
        with module.context:
            # A hit in the persistent cache writes no dumps, so this compile must have a key of its own.
            module.operation.attributes["jax.shardviz_compile"] = ir.StringAttr.get(uuid.uuid4().hex)
        lowered = self._copy()
        lowered._lowering._hlo = module
        with (
            # This may be another thread than the one that lowered.
            self._settings.applied(),
            config.persistent_cache_min_compile_time_secs(sys.float_info.max),
            config.share_binary_between_hosts(False),
            _without_warnings(),
        ):
            alone = ALONE_ON_GPU if self.backend == "gpu" else {}
            start = time.perf_counter()
            compiled = lowered.compile(compiler_options={**numbered_level(options), **alone})
            seconds = time.perf_counter() - start
            return replace(compiled_outcome(compiled), seconds=seconds)

    def partition(self, question: Any, mesh: Mesh | None = None) -> Any:
        """Answers a worker that partitions a custom call. `mesh` is one that has replaced the program's."""
        with self._settings.applied():
            return custom_partitioning.answer(question, mesh and self.jax_mesh(mesh))

    def edited(self, edits: Edits) -> "LiveLowering | ModuleCompiler":
        """The same, with what JAX keeps beside the module brought in line with these edits to it."""
        if edits.mesh:
            # The old mesh is in every type that JAX has traced, so only the module can go on.
            return ModuleCompiler(self._devices, self.compile_options(), self.needs_this_process)
        other = copy.copy(self)
        other._lowered = self._copy()
        for key, changes in (("in_shardings", edits.inputs), ("out_shardings", edits.outputs)):
            shardings = list(self._arguments[key])
            for index, sharding in changes.items():
                shardings[index] = self.jax_sharding(sharding)
            other._arguments[key] = tuple(shardings)
        described, tree = jax.tree.flatten(self._lowered.args_info)
        constants = len(self._arguments["all_args_info"].in_avals) - len(described)
        refs = len(self._arguments["mut"].in_mut) if self._arguments["mut"] else 0
        positions = [index - constants for index in sorted(self._arguments["kept_var_idx"])] + [-1] * refs
        donated = {positions[index] for index in edits.donated}
        other._lowered.args_info = tree.unflatten(
            [replace(info, donated=True) if i in donated else info for i, info in enumerate(described)]
        )
        return other

    def jax_sharding(self, sharding: Sharding) -> Any:
        spec = [tuple(axis.name for axis in dim.axes) or None for dim in sharding.dims]
        return jax.sharding.NamedSharding(self.jax_mesh(sharding.mesh), jax.sharding.PartitionSpec(*spec))

    def jax_mesh(self, mesh: Mesh) -> Any:
        """An axis is Explicit if the program has such an axis of that name."""
        for known in self._jax_meshes:
            if read_jax_mesh(known) == mesh:
                return known
        kinds = {
            name: kind for known in self._jax_meshes for name, kind in zip(known.axis_names, known.axis_types)
        }
        types = tuple(kinds.get(name, jax.sharding.AxisType.Auto) for name in mesh.axis_names)
        sizes = tuple(mesh.shape.values())
        if not (by_id := {device.id: device for device in self._devices}):
            return jax.sharding.AbstractMesh(sizes, mesh.axis_names, types)
        return jax.sharding.Mesh(
            np.reshape([by_id[i] for i in mesh.device_ids], sizes), mesh.axis_names, types
        )

    def _copy(self) -> Any:
        """A copy of the `Lowered` whose compile arguments can be changed without touching the user's."""
        lowered = copy.copy(self._lowered)
        lowered._lowering = copy.copy(lowered._lowering)
        lowered._lowering.compile_args = dict(self._arguments)
        return lowered
