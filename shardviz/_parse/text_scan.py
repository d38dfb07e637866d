"""Quick looks at a module's text, for when there are too many versions of it to parse each."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from .._errors import ShardvizError
from .._model.roles import COLLECTIVES
from .hlo_shapes import read_shape, value_of
from .mlir_types import read_type

_KINDS = "|".join(sorted(COLLECTIVES))
_HLO_COLLECTIVE = re.compile(rf" ({_KINDS})(-start)?\(")
_MLIR_COLLECTIVE = re.compile(rf'= "?(?:stablehlo|sdy)\.(?:{_KINDS.replace("-", "_")})\b')
_OP_LINE = re.compile(r"\n[ \t]+(?:ROOT )?%[\w.$:, %-]+ = ")
_ENDS_IN_TYPE = re.compile(r".*(tensor<[^>]*>)\)?\n")
# The type ends the op's last line, after any reducer.
_LAST_LINE = re.compile(r"^(?!.*\(\{$)(?!\s*(?:\^|%|stablehlo\.return)).*(tensor<[^>]*>)\)?$", re.MULTILINE)
_CALL = re.compile(r" ([a-z][\w-]*)\(([^)]*)")
_DEVICE_COUNT = re.compile(r"(?:num_partitions|num_replicas|replica_count) ?= ?(\d+)")
_OP_NAME = re.compile(r'op_name="([^"]*)')


class Size(NamedTuple):
    ops: int
    edges: int
    collectives: int
    # Of the collectives' results, each counted once, in the types that they have at this point.
    bytes: int


def size_of(text: str) -> Size:
    """Counts what a module of HLO or MLIR holds, as XLA or MLIR prints it."""
    if text.startswith("HloModule"):
        results, edges = _hlo_results(text), 0
        # Counting is twice as fast, and a dump marks every name.
        ops = text.count("\n  %") + text.count("\n  ROOT %") or len(_OP_LINE.findall(text))
    else:
        results, ops, edges = _mlir_results(text), len(_OP_LINE.findall(text)), text.count("data_flow_edge ")
    return Size(ops, edges, len(results), sum(results))


def _hlo_results(text: str) -> list[int]:
    sizes = []
    for found in _HLO_COLLECTIVE.finditer(text):
        with suppress(ShardvizError):
            shape = text[text.rfind("\n", 0, found.start()) : found.start()].partition(" = ")[2]
            sizes.append(_result_bytes(shape, bool(found[2]) and found[1] != "all-reduce"))
    return sizes


@lru_cache(maxsize=1024)
def _result_bytes(shape: str, holds_operands: bool) -> int:
    """The start of an asynchronous collective gives its operands, and then its result."""
    result = value_of("", read_shape(shape))
    return (result.elements[1] if holds_operands and result.elements[1:] else result).bytes() or 0


def _mlir_results(text: str) -> list[int]:
    ends = (
        _ENDS_IN_TYPE.match(text, found.start(), found.start() + 9999) or _LAST_LINE.search(text, found.end())
        for found in _MLIR_COLLECTIVE.finditer(text)
    )
    return [value_of("", read_type(end[1])).bytes() or 0 for end in ends if end]


def instruction_outline(text: str, name: str) -> tuple[str, int, str] | None:
    """The opcode, the number of operands and the `op_name` of the HLO instruction with this name."""
    start = text.find(f"%{name} = ")
    line = text[start : text.find("\n", start)] if start >= 0 else ""
    call, op_name = _CALL.search(line), _OP_NAME.search(line)
    return call and (call[1], call[2].count("%"), op_name[1] if op_name else "")


def is_for_several_devices(text: str) -> bool:
    """Whether the header of an HLO or MLIR module says so."""
    end = text.find("\n", text.find("HloModule")) if text.lstrip().startswith("HloModule") else -1
    return any(count != "1" for count in _DEVICE_COUNT.findall(text, 0, len(text) if end < 0 else end))
