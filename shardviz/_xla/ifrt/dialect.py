"""Parsing with XLA's own IFRT dialect. This runs in a worker only."""

import importlib
import re
import sys
from functools import cache
from typing import Any

import jaxlib
from jaxlib import _jax
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import mpmd

from ..._errors import ShardvizError
from ..._lazy import gc_paused
from ..._parse.snapshot import Operation
from ..modules import bytecode, new_context, parse_module, plain_text
from ..snapshot import snapshot
from .spelling import respelled

# What makes a function an MPMD one, which is all that `lower_to_ifrt` asks of its input.
TOPOLOGY = '#mpmd.topology<<"m" : <["x"=1]>>>'
_HINTS = {
    r"!ifrt\.string": "This jaxlib's IFRT dialect has no string type. Upgrade JAX.",
    r"BitcastArrays' op requires `donated`": (
        "From jax 0.12.2 a bitcast must donate its inputs. Add <donated = true>, or use an older JAX."
    ),
    r"#vifrt|!vifrt": "VIFRT attributes and types cannot be mixed into IFRT IR. Remove it.",
    r"!ifrt\.array<tensor<[^>]*>,\s*[\dx]* to \[": (
        "This is the syntax of 2023. Write each sharding as #ifrt.sharding_param<...>."
    ),
}


@cache
def partitioner() -> Any:
    """jaxlib's MPMD extension. Its initialiser imports a sibling under a misspelt name."""
    sys.modules.setdefault("jax.jaxlib", jaxlib)
    sys.modules.setdefault("jax.jaxlib._jax", _jax)
    return importlib.import_module("jaxlib._sdy_mpmd")


def ifrt_context() -> Any:
    """Lowering any MPMD module loads the dialect into its context. There is no other way in."""
    context = new_context()
    mpmd.register_dialect(context)
    empty = f"func.func public @main() attributes {{topology = {TOPOLOGY}}} {{ return }}"
    partitioner().lower_to_ifrt(ir.Module.parse(empty, context))
    return context


@cache
def _properties_have_brackets() -> bool:
    """Whether the installed jaxlib writes properties apart from attributes. See spelling.py."""
    module = ir.Module.parse(
        '"builtin.module"() <{sym_visibility = "private"}> ({^a:}) : () -> ()', new_context()
    )
    return "attributes" not in str(module)


def parse_ifrt(payload: str | bytes) -> Any:
    """Bytecode, or text in the syntax of any supported jaxlib, verified."""
    if isinstance(payload, str):
        payload = respelled(payload, _properties_have_brackets())
    try:
        return parse_module(payload, ifrt_context())
    except ShardvizError as error:
        hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, str(error))]
        raise ShardvizError("\n".join([str(error), *hints])) from None


@gc_paused()
def read(payload: str | bytes) -> tuple[bytes, Operation]:
    module = parse_ifrt(payload)
    return bytecode(module), snapshot(module)


def printed(payload: str | bytes) -> str:
    return plain_text(parse_ifrt(payload))


def members(op: Any) -> list[Any]:
    """The ops directly inside a module or a function."""
    regions = op.operation.regions
    return [inner.operation for region in regions for block in region.blocks for inner in block.operations]


def symbol(op: Any) -> str:
    return str(op.attributes["sym_name"].value) if "sym_name" in op.attributes else ""


def is_ifrt_function(op: Any) -> bool:
    marks = ("ifrt.function", "ifrt.reshard_function")
    return op.name == "func.func" and any(mark in op.attributes for mark in marks)


def callee_path(call: Any) -> tuple[str, ...]:
    return tuple(ir.SymbolRefAttr(call.attributes["callee"]).value)
