"""An atom program as a module of its own, ready to compile."""

from collections.abc import Collection, Sequence
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.passmanager import PassManager

from ..._model import Sharding
from ..._model.mesh import ways
from ..editing import edit
from ..edits import Edits
from ..modules import bytecode, functions, plain_text, set_count
from .dialect import is_ifrt_function, members, parse_ifrt, symbol


def extracted(
    payload: str | bytes,
    path: Sequence[str],
    devices: Sequence[int],
    inputs: Sequence[Sharding | None],
    outputs: Sequence[Sharding | None],
    *,
    local_view: bool,
    donors: Collection[int],
    aliases: bool,
) -> bytes:
    """A worker task. An input or output that the atom does not annotate gets the sharding given here.

    Only the inputs in `donors` stay donated, and those that name their output do if `aliases` is set.
    """
    module = _standalone(parse_ifrt(payload), path)
    main = functions(module)["main"]
    text = plain_text(module)
    uses_shardy = "sdy." in text or "mhlo.sharding" not in text
    unannotated: list[dict[int, Sharding]] = []
    with module.context:
        for key, shardings in (("arg_attrs", inputs), ("res_attrs", outputs)):
            entries = [_portable(held) for held in main.attributes.get(key) or [()] * len(shardings)]
            for index, entry in enumerate(entries):
                if index not in donors:
                    entry.pop("jax.buffer_donor", None)
                if not aliases:
                    entry.pop("tf.aliasing_output", None)
            missing = {
                index: sharding
                for index, (entry, sharding) in enumerate(zip(entries, shardings))
                if sharding and len(devices) > 1 and not local_view and "sharding" not in str(entry)
            }
            if not uses_shardy:
                for index, sharding in missing.items():
                    entries[index]["mhlo.sharding"] = ir.StringAttr.get(_hlo_text(sharding, devices))
            unannotated.append(missing if uses_shardy else {})
            main.attributes[key] = ir.ArrayAttr.get([ir.DictAttr.get(entry) for entry in entries])
        edit(module, Edits(unannotated[0], unannotated[1], assignment=devices))
        # With a local view each device runs the function as it is, which XLA calls a replica.
        set_count(module, "replicas", len(devices) if local_view else 1)
        set_count(module, "partitions", 1 if local_view else len(devices))
    return bytecode(module)


def _standalone(top: Any, path: Sequence[str]) -> Any:
    """A module with only the function at `path`, as its `@main`, and what that uses."""
    holder = top.operation
    for name in path[:-1]:
        holder = next(op for op in members(holder) if symbol(op) == name)
    module = ir.Module.parse(bytecode(holder), top.context)
    for op in members(module):
        if op.name not in ("func.func", "sdy.mesh") or is_ifrt_function(op):
            op.erase()
    named = functions(module)
    for name, op in named.items():
        op.attributes["sym_visibility"] = ir.StringAttr.get(
            "public" if name == path[-1] else "private", module.context
        )
    PassManager.parse("builtin.module(symbol-dce)", module.context).run(module.operation)
    ir.SymbolTable.set_symbol_name(functions(module)[path[-1]], "main")
    attributes = module.operation.attributes
    for entry in list(attributes):
        key = getattr(entry, "name", entry)
        if key == "sym_visibility" or key.startswith("ifrt."):
            del attributes[key]
    attributes["sym_name"] = ir.StringAttr.get(path[0], module.context)
    return module


def _portable(dictionary: Any) -> dict[str, Any]:
    """A dictionary's entries, without what only a context that has the IFRT dialect could read."""
    return {entry.name: entry.attr for entry in dictionary if not entry.name.startswith("ifrt.")}


def _hlo_text(sharding: Sharding, devices: Sequence[int]) -> str:
    """HLO's notation for a sharding as `sharding_param` gives it, with dimensions first and replicas last."""
    if not sharding.axes and not sharding.unreduced:
        return "{replicated}"
    trailing = {"unreduced": ways(sharding.unreduced), "replicated": sharding.replication}
    trailing = {kind: size for kind, size in trailing.items() if size > 1}
    tiles = ",".join(map(str, [*(ways(dim.axes) for dim in sharding.dims), *trailing.values()]))
    order = ",".join(str(devices.index(device)) for device in sharding.mesh.device_ids)
    kinds = f" last_tile_dims={{{', '.join(trailing)}}}" if trailing else ""
    return f"{{devices=[{tiles}]{order}{kinds}}}"
