"""Compiling a module that no `Lowered` stands behind, for real, simulated or compile-only devices."""

import pickle
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jax._src import compiler
from jaxlib import _jax, xla_client
from jaxlib.mlir import ir

from .edits import Edits
from .modules import count_of, functions, parse_module, plain_text, with_main, with_plain_axis_names
from .outcome import LEVEL, DumpRequest, Outcome, memory_figures
from .stand_ins import MARKS, put_stand_ins
from .targets import NOT_WANTED, GpuTarget, Target

# On several hosts XLA shares its GPU tuning among the processes, and would wait for the others to compile too.
ALONE_ON_GPU = {"xla_gpu_shard_autotuning": False}
# How the CPU's compiler says, after all of its passes, that it has no code for another platform's kernel.
_NO_CODE = re.compile(
    "No registered implementation for|No FFI handler registered|ragged-(all-to-all|dot)` is not supported"
)
# `ExecutionOptions.EffortLevel` in `xla.proto`.
_LEVELS = {"O0": 9, "O1": 19, "O2": 29, "O3": 39}
_SMALLEST_MODULE = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }"


def compile_module(
    module: Any,
    devices: Sequence[Any],
    overrides: Mapping[str, Any] | None = None,
    settings: bytes | None = None,
) -> Any:
    """jaxlib's executable. As in JAX, an input or output with no sharding is left to propagation.

    `settings` are the pickled options of the JAX that lowered the module, where that is known.
    """
    main = functions(with_main(module))["main"]
    signature = ir.FunctionType(main.attributes["function_type"].value)
    replicas = count_of(module, "replicas")
    backend = devices[0].client
    options = pickle.loads(settings) if settings else _options_for_file(module, backend)
    options.num_replicas, options.num_partitions = replicas, len(devices) // replicas
    ids = np.reshape([device.id for device in devices], (replicas, -1))
    options.device_assignment = xla_client.DeviceAssignment.create(ids)
    alone = ALONE_ON_GPU if devices[0].platform == "gpu" else {}
    flags = {**dict(options.env_option_overrides), **alone, **numbered_level(overrides or {})}
    if LEVEL in flags:
        options.executable_build_options.optimization_level = flags.pop(LEVEL)
    options.env_option_overrides = list(flags.items())

    def unannotated(key: str, count: int) -> list[bool]:
        written = [str(entry) for entry in main.attributes.get(key) or ()] or [""] * count
        return [".sharding = " not in entry or "?" in entry for entry in written] or [False]

    build = options.executable_build_options
    build.allow_spmd_sharding_propagation_to_parameters = unannotated("arg_attrs", len(signature.inputs))
    build.allow_spmd_sharding_propagation_to_output = unannotated("res_attrs", len(signature.results))
    compile_it = (
        backend.compile if isinstance(backend, _jax.CompileOnlyPyClient) else backend.compile_and_load
    )
    return compile_it(module, xla_client.DeviceList(tuple(devices)), options)


def numbered_level(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with the optimization level as the number that every jaxlib takes."""
    return {key: _LEVELS[value] if key == LEVEL else value for key, value in options.items()}


def level_in(settings: bytes) -> str | None:
    """The name of the optimization level in pickled options, if one is set."""
    number = pickle.loads(settings).executable_build_options.optimization_level
    return next((name for name, known in _LEVELS.items() if known == number), None)


def _options_for_file(module: Any, backend: Any) -> Any:
    """A file may be from a JAX that passed shardings to XLA in another way than the installed one does."""
    text = plain_text(module)
    is_gspmd = "mhlo.sharding" in text and "sdy." not in text and "{mesh[" not in text
    tells_notation = is_gspmd or "xla.sdy.meshes" in text or "{mesh[" in text
    overrides = {"xla_enable_hlo_sharding_v3": "{mesh[" in text} if tells_notation else {}
    options = compiler.get_compile_options(1, 1, env_options_overrides=overrides, backend=backend)
    options.executable_build_options.use_shardy_partitioner = not is_gspmd
    return options


class ModuleCompiler:
    """Compiles a bare module for devices of this process, for its dumps and its memory figures."""

    can_run = False

    def __init__(self, devices: Sequence[Any], settings: bytes, needs_this_process: bool) -> None:
        self.backend, self.device_kind = str(devices[0].platform), str(devices[0].device_kind)
        self.needs_this_process = needs_this_process
        self._devices, self._settings = devices, settings

    def compile(self, payload: bytes, options: Mapping[str, Any]) -> Outcome:
        executable = compile_module(parse_module(payload), self._devices, options, self._settings)
        return Outcome(self.backend, memory_figures(executable.get_compiled_memory_stats()))

    def edited(self, edits: Edits) -> "ModuleCompiler":
        return self


def compile_for_dumps(
    payload: bytes,
    device_count: int,
    settings: bytes | None,
    flags: dict[str, Any],
    request: DumpRequest,
    target: Target,
) -> Outcome:
    """A worker task: compiles for the target's devices, which need not exist."""
    devices = target.devices(device_count)
    options = flags | request.options() | target.options(request)
    module = with_plain_axis_names(parse_module(payload))
    if MARKS.search(payload):
        put_stand_ins(module, target.opaque_kernels)
    try:
        with target.ending(request):
            executable = compile_module(module, devices, options, settings)
    except _jax.JaxRuntimeError as error:
        if NOT_WANTED in str(error) or (target.stands_in and _NO_CODE.search(str(error))):
            return Outcome(target.backend, {})
        raise
    memory = {} if request.partition_only else memory_figures(executable.get_compiled_memory_stats())
    return Outcome(devices[0].platform, memory)


def usable_flags(flags: dict[str, Any], gpu: GpuTarget) -> tuple[dict[str, Any], list[str]]:
    """A worker task: the flags in the types that the GPU compiler wants, and those that it takes in none.

    The text of `XLA_FLAGS` does not say whether `0` is a number or false. Only XLA knows each flag's type.
    """

    def accepts(options: dict[str, Any]) -> bool:
        try:
            compile_module(parse_module(_SMALLEST_MODULE), gpu.devices(1), options)
        except _jax.JaxRuntimeError:
            return False
        return True

    if accepts(flags):
        return flags, []
    usable = {}
    for name, value in flags.items():
        readings = [value, *[bool(value)] * (value in (0, 1)), str(value)]
        if (reading := next((one for one in readings if accepts({name: one})), None)) is not None:
            usable[name] = reading
    return usable, [name for name in flags if name not in usable]


def try_gpu_compiler(gpu: GpuTarget) -> None:
    """A worker task: raises if the installed plugin cannot compile with the installed jaxlib."""
    compile_module(parse_module(_SMALLEST_MODULE), gpu.devices(1))
