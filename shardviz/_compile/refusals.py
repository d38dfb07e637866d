"""Explains why JAX would not trace or lower a function, in terms of its arguments."""

import re
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from .._model import Frame, Mesh, Stack, Value
from .._model.source import with_cell_names
from .._words import clipped, code_list
from .._xla.refused_call import refused_calls

_MOST_ARGUMENTS = 8


def explain_refusal(
    error: Exception, function: Any, arguments: Sequence[Value], trace: Callable[[], object] | None
) -> str:
    """The message for an error of JAX's. `trace` traces the function again, if that is what failed."""
    placed = {value.name: (value.type, value.sharding) for value in arguments if value.sharding}
    said = f"{type(error).__name__}: {with_cell_names(str(error)).strip()[:1500]}"
    lines = [f"JAX cannot lower {getattr(function, '__name__', 'the function')}{_place(error)}."]
    by_mesh: dict[tuple[int, ...], tuple[Mesh, list[str]]] = {}
    for name, (_, sharding) in placed.items():
        by_mesh.setdefault(tuple(sharding.mesh.device_ids), (sharding.mesh, []))[1].append(name)
    if "incompatible devices" in said.lower() and by_mesh:
        same_devices = len(by_mesh) > 1 and len({frozenset(order) for order in by_mesh}) == 1
        differ = "the same devices in a different order" if same_devices else "different devices"
        among = "Its arguments" if len(by_mesh) > 1 else "Its arguments and a mesh that it uses"
        lines.append(f"{among} are on {differ}:")
        for order, (mesh, names) in by_mesh.items():
            lines.append(f"  {code_list(names)}: mesh {mesh}, devices {clipped(str(list(order)), 200)}")
        lines.append(
            "One jit needs one device order. Put every argument on one mesh, with jax.device_put(x, "
            "NamedSharding(mesh, spec)); to swap two axes, change the PartitionSpec and not the mesh."
        )
    elif placed and re.search(r"(?i)shard|mesh|divisible|varying|\d@\w", said):
        lines += _about_the_call(error, trace) if trace else []
        lines.append("The function's arguments are laid out as:")
        split_first = sorted(placed.items(), key=lambda item: not item[1][1].axes)
        for name, (type_, sharding) in split_first[:_MOST_ARGUMENTS]:
            lines.append(f"  `{name}`: {type_.written(sharding)}, {sharding}")
        if not any("out_sharding=" in line for line in lines) and re.search(
            r"ShardingTypeError|\bout_sharding\b", said
        ):
            lines.append(
                "On Explicit axes JAX does not choose a layout for you. State the result's with out_sharding= "
                "(for indexing, x.at[i].get(out_sharding=...)), or change an operand's with jax.reshard."
            )
    if "PartitionSpec" in said and "jax.set_mesh" in said:
        lines.append("A bare P(...) does not say which mesh it means. Write NamedSharding(mesh, P(...)).")
    if "interpret mode is supported on CPU" in said:
        lines.append(
            "A Pallas kernel is lowered only for its accelerator. Name that first, as in "
            'sv.simulate_devices(8, hardware="tpu-v5e").'
        )
    if "cudnn" in said.lower():
        lines.append(
            'cuDNN attention is for GPUs. Name one first, as in sv.simulate_devices(8, hardware="h100"). For other '
            'hardware, pass implementation="xla".'
        )
    if "static_argnums" in said:
        lines.append("To keep an argument static, pass jax.jit(function, static_argnums=...) to sv.explore.")
    return "\n".join([*lines, f"JAX said: {said}"])


def _about_the_call(error: Exception, trace: Callable[[], object]) -> list[str]:
    """The refused call's operands, each with where its sharding is from, and a change that has been tried."""
    lines: list[str] = []
    for call in refused_calls(error, trace):
        if call.operands and not lines:
            lines.append("That call gets:")
            for name, type_, origin in call.operands[:_MOST_ARGUMENTS]:
                lines.append(
                    "  " + f"`{name}`: " * bool(name) + str(type_) + f", from {origin}" * bool(origin)
                )
        if cure := call.cure():
            return [*lines, cure]
    return lines


def _place(error: Exception) -> str:
    """The end of a sentence that gives the user's line at which the error arose, or nothing."""
    summary = traceback.extract_tb(error.__traceback__)
    source = Stack(tuple(Frame(frame.filename, frame.lineno or 0) for frame in reversed(summary))).source
    if source is None:
        return ""
    code = next(f.line for f in summary if (f.filename, f.lineno or 0) == (source.file, source.line))
    return f", at {source}" + (f": `{code}`" if code else "")
