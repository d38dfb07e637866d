"""Prepares a module's kernels for a worker's compiler, which has neither their libraries nor their rules."""

import re
from typing import Any

from jaxlib.mlir import ir

from . import custom_partitioning
from .modules import bytecode, call_target, ops_named, parse_module

# The kernels that the compile under way must take as opaque. A worker runs one at a time.
_opaque: tuple[str, ...] = ()
# In the bytecode of a module that has any such call. Most have none, and need not be walked.
MARKS = re.compile(b"CustomSPMDPartitioning|fmha|block_scaled_dot")


def put_stand_ins(module: Any, opaque: tuple[str, ...]) -> None:
    """Renames the calls that the compiler could not finish otherwise, here and in the kernels that it asks for.

    `opaque` has the starts of the targets about which XLA would ask cuDNN. Under any other name they keep their shapes.
    """
    global _opaque
    _opaque = opaque
    with module.context:
        for op in ops_named(module, "stablehlo.custom_call"):
            target = call_target(op)
            if target == custom_partitioning.TARGET:
                op.attributes["call_target_name"] = ir.StringAttr.get(custom_partitioning.ASKING_TARGET)
            elif target.startswith(opaque):
                op.attributes["call_target_name"] = ir.StringAttr.get(target.removeprefix("__"))


def register_partitioner(c_api: Any = None) -> None:
    """Lets the CPU's compiler, or that of a plugin, partition custom calls by asking."""

    def with_stand_ins(payload: bytes) -> bytes:
        put_stand_ins(module := parse_module(payload), _opaque)
        return bytecode(module)

    custom_partitioning.register(with_stand_ins, c_api)
