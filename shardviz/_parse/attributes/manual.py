"""What a `shard_map` says of its arguments."""

import re

from ..._model import Mesh, Op, Sharding
from ..brackets import STRING, mlir_string

_KEPT_OFF = re.compile(r"replicated=\{.*?\}")


def manual_axes(op: Op) -> frozenset[str]:
    """The names of the mesh axes that a manual computation splits by hand."""
    return _names(op.attributes.get("manual_axes", ""))


def input_axes(op: Op) -> list[frozenset[str]]:
    """For each operand of a manual computation, the manual axes that its `in_specs` name."""
    items = op.attributes.get("in_shardings", "").split(">, <")
    return [_names(_KEPT_OFF.sub("", item[item.rfind(", [") :])) & manual_axes(op) for item in items]


def input_shardings(op: Op, mesh: Mesh) -> list[Sharding | None]:
    """The `in_specs` of a manual computation, on its mesh. None for one with a part of an axis, or with partial sums."""
    found: list[Sharding | None] = []
    for item in op.attributes.get("in_shardings", "").split(">, <"):
        dims = re.findall(r"\{[^{}]*\}", item[item.rfind(", [") :].partition("]")[0])
        names = [[mlir_string(name) for name in re.findall(STRING, dim)] for dim in dims]
        is_plain = (
            '":(' not in item and "unreduced" not in item and all(n in mesh.shape for d in names for n in d)
        )
        found.append(Sharding.over(mesh, (map(mesh.axis, dim) for dim in names)) if is_plain else None)
    return found


def _names(text: str) -> frozenset[str]:
    """The quoted names in a text."""
    return frozenset(map(mlir_string, re.findall(STRING, text)))
