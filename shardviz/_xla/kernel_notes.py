"""Notes on each kernel how much of its work it skips. That follows from constants, which XLA's dumps leave out."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from .._parse.attributes.kernels import VISITED_SHARE
from .constants import Constants
from .modules import bytecode, call_target, ops_named

# In the bytecode of a module that has any such kernel. Most have none, and need not be walked.
_SKIPPING_KERNELS = re.compile(b"tpu_custom_call|ragged_dot")


def with_visited_shares(module: Any, hoisted: Sequence[Any] = ()) -> bytes:
    """The module's bytecode, with the notes. `hoisted` has the constants that JAX passes as its first arguments."""
    if not _SKIPPING_KERNELS.search(payload := bytecode(module)):
        return payload
    _note_visited_shares(module, hoisted)
    return bytecode(module)


def _note_visited_shares(module: Any, hoisted: Sequence[Any]) -> None:
    """Notes the share of a splash kernel's blocks that its mask leaves, and that of a grouped matmul's rows in use."""
    constants, calls = Constants(module, hoisted), ops_named(module, "stablehlo.custom_call")
    # With even routing a device receives as many rows as it sends, into a buffer that is sized for the worst case.
    exchanges = (op for op in calls if call_target(op) == "ragged_all_to_all")
    received = {_rows(op.operands[1]): _rows(op.operands[0]) for op in exchanges}

    def note_rows(op: Any, rows: int, sizes: Any) -> None:
        known = None if sizes is None else constants.behind(sizes)
        used = received.get(rows) if known is None else known.mean() * sizes.type.shape[-1]
        if used and used < rows:
            _note(op, used / rows)

    for op in ops_named(module, "chlo.ragged_dot"):
        note_rows(op, _rows(op.operands[0]), op.operands[2])
    for op in calls:
        if str(op.attributes.get("kernel_name", "")).startswith('"splash_'):
            is_mask = isinstance(op.operands[1].type.element_type, ir.IntegerType)
            if is_mask and (mask := constants.behind(op.operands[1])) is not None:
                _note(op, np.mean(mask != 0))
        elif call_target(op) == "tpu_custom_call":
            by_rank = {
                operand.type.rank: operand
                for operand in reversed(list(op.operands))
                if isinstance(operand.type, ir.ShapedType)
            }
            if (
                1 in by_rank
                and 2 in by_rank
                and by_rank[1].type.element_type == ir.IntegerType.get_signless(32, op.context)
            ):
                note_rows(op, _rows(by_rank[2]), _summed_up(by_rank[1]))


def _rows(value: Any) -> int:
    """The length of an array's first dimension."""
    return int(next(iter(value.type.shape), 1))


def _summed_up(offsets: Any) -> Any:
    """The sizes, if these are their offsets as megablox works them out: a zero, and then their `cumsum`."""
    joined = offsets.owner
    if isinstance(joined, ir.Block) or joined.operation.name != "stablehlo.concatenate":
        return None
    summed = joined.operands[len(joined.operands) - 1].owner
    is_sum = not isinstance(summed, ir.Block) and "cumsum" in str(summed.attributes.get("callee", ""))
    return summed.operands[0] if is_sum else None


def _note(op: Any, share: float) -> None:
    """Adds the share to the op's frontend attributes, which XLA keeps."""
    noted = {entry.name: entry.attr for entry in op.attributes.get("mhlo.frontend_attributes") or ()}
    noted[VISITED_SHARE] = ir.StringAttr.get(f"{share:.9f}", op.context)
    op.attributes["mhlo.frontend_attributes"] = ir.DictAttr.get(noted, op.context)
