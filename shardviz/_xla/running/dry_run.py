"""Worker tasks that try a module out, so that one which aborts does so outside the kernel."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import jax
from jaxlib.mlir import ir

from ..._errors import ShardvizError
from ..host_memory import check_fits
from ..modules import bytecode, call_target, count_of, functions, ops_named, parse_module, with_main
from ..targets import simulated_devices
from .loaded import Loaded

_HOST_OPS = re.compile(r"\w+\.(infeed|outfeed|send|recv)")


def checked(payload: str | bytes) -> bytes:
    """Returns the module's bytecode, or raises if it cannot run apart from the process that made it."""
    module = with_main(parse_module(payload))
    for op in ops_named(module):
        if _HOST_OPS.fullmatch(op.name) or re.search("(?i)callback|py_func", call_target(op)):
            raise ShardvizError(
                f"The program calls back into the host ({call_target(op) or op.name}), and the Python "
                "function that it calls is not in the module. Run the JAX function itself, or lower it "
                "without jax.debug.print, pure_callback and io_callback."
            )
    signature = functions(module)["main"].attributes["function_type"].value
    for type_ in (*signature.inputs, *signature.results):
        if not isinstance(type_, ir.RankedTensorType) or not type_.has_static_shape:
            raise ShardvizError(
                f"The program takes or returns a {type_}, and only arrays of known shape can be passed. "
                "Give it a main function that takes and returns those."
            )
    if count_of(module, "replicas") > 1 and count_of(module, "partitions") > 1:
        raise ShardvizError("The program has both replicas and partitions. Lower it with jax.jit to run it.")
    return bytecode(module)


def run_once(payload: bytes, device_count: int, arrays: Sequence[Any]) -> None:
    """Compiles the module for simulated devices, and runs it on these arrays."""
    loaded = Loaded(payload, simulated_devices(device_count))
    check_fits(loaded.memory, device_count)
    with jax.enable_x64(True):
        jax.block_until_ready(loaded(*map(jax.device_put, arrays, loaded.input_shardings)))


def compile_once(payload: bytes, device_count: int) -> None:
    """Compiles a module for the CPU. An accelerator's may well be refused, and only a crash counts."""
    with suppress(jax.errors.JaxRuntimeError):
        Loaded(payload, simulated_devices(device_count))
