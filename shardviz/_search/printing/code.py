"""A change as code. It calls the user's mesh `mesh`."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..._analysis.dataflow import grouped
from ..._analysis.state import donation_option
from ..._compile.change import SET_LEVEL, Change
from ..._compile.hardware import Hardware
from ..._compile.selection import root_name
from ..._model import Frame, Mesh, Program, Sharding
from ..._model.source import place_label
from ..._report.subject import Subject
from ..._words import without_numbers
from ..._xla.jax_objects import partition_spec
from .patterns import LOOKUP, REPLICATED, rules_for
from .placing import named_sharding, placing_code

_IMPORTS = "import re\n\nimport jax\nfrom jax.sharding import AxisType, NamedSharding, PartitionSpec as P\n"
_MOST_LINES = 6


class _Code(str):
    """Prints without quotes inside a tuple or a dict."""

    __repr__ = str.__str__


def as_code(
    change: Change, subject: Subject, hardware: Hardware | None = None, as_table: bool = False
) -> str:
    """The change as the user would make it to their own code.

    With `as_table`, and for a search's plan, it is a script that defines the mesh and a table of all the specs.
    Otherwise it has a line for each array that moves.
    """
    program = subject.sites.program
    arrays = [value.name for value in program.inputs if value.type.is_array]
    lines = _constraints_in_words(change)
    donation = [f"{donation_option(program, change.donated, subject.jit)[0]},"] if change.donated else []
    level = [f"{SET_LEVEL.format(change.level)}  # Before anything is compiled."] if change.level else []
    if as_table or (change.mesh and change.shardings.keys() >= set(arrays)):
        table = _table(change, subject, hardware, donation)
        return "\n".join([*table, *(["", "# Constraints:", *lines] if lines else []), *level])
    shardings = change.signature(program)
    moved = {name: shardings[name] for name in arrays if name in shardings}
    placing = placing_code(moved, subject) if moved else []
    results = _out_shardings(shardings, program, subject.live and subject.live.result_tree)
    options, jit = [*results, *donation], subject.jit.name
    return "\n".join([
        *level,
        *(_mesh_code(change.mesh, subject, hardware, "jax.sharding.") if change.mesh else []),
        *(_specs_by_name(moved) if placing is None else placing),
        *lines,
        *([f"# In {jit}:", *(f"#     {option}" for option in options)] if options else []),
    ])  # fmt: skip


def _place(frame: Frame) -> str:
    """Such as `model.py:12`. A file's name may hold a line break, which would end a comment."""
    return " ".join(place_label(frame).splitlines())


def _specs_by_name(shardings: Mapping[str, Sharding]) -> list[str]:
    """The arguments' specs in words, with those of like layers together."""
    alike = grouped(shardings, lambda name: (without_numbers(name), str(shardings[name])))
    named = (
        (name, spec)
        for (general, spec), names in alike.items()
        for name in (names if len(names) < 3 else [general])
    )
    return [f"# Give {' '.join(name.splitlines())} the spec {spec}." for name, spec in named]


def _constraints_in_words(change: Change) -> list[str]:
    """A comment for each constraint and `shard_map` that changes, at the line that holds it."""
    said = []
    for site, new in change.constraints.items():
        # The same line may make constraints for other callers, which have to stay.
        where = f", where {_place(site[-1])} leads to it" * (site[-1][:2] != site[0][:2])
        what = f"give the constraint the spec {new}" if new else "take the constraint out"
        said.append(f"# {_place(site[0])}: {what}{where}.")
    for site, arrays in change.mapped.items():
        at = _place(site[0]) if site else "The shard_map"
        said += [f"# {at}: in its specs, write {new} for {old}." for (_, old), new in arrays.items()]
    for frame, new in change.wrapped.items():
        said.append(f"# {_place(frame)}: constrain the expression at column {frame.column + 1} to {new}.")
    return list(dict.fromkeys(said))


def as_choices(change: Change) -> dict[str, Any]:
    """The change as data: the mesh's shape, and a `PartitionSpec` for each name and each constraint's place."""
    constraints = [*((site[-1], new) for site, new in change.constraints.items()), *change.wrapped.items()]
    return {
        "mesh": dict(change.mesh.shape) if change.mesh else {},
        "specs": {name: partition_spec(sharding) for name, sharding in change.shardings.items()},
        "constraints": {f"{_place(f)}:{f.column}": new and partition_spec(new) for f, new in constraints},
    }


def _quoted(text: str) -> str:
    """The text as a Python string in double quotes."""
    return json.dumps(text, ensure_ascii=False)


def _table(
    change: Change, subject: Subject, hardware: Hardware | None, jit_options: Sequence[str]
) -> list[str]:
    """The mesh, the specs as patterns, and how to apply them."""
    assert change.mesh
    # The call's names include those of arguments that the program does not use.
    names = (subject.call and subject.call.names) or [value.name for value in subject.sites.program.inputs]
    specs = dict.fromkeys(names, REPLICATED) | {name: str(spec) for name, spec in change.shardings.items()}
    call = (subject.base or subject).call
    if call and call.names and not call.has_plain_names:
        # Flax's `nnx.jit` renames the arrays, so no pattern would find them in the user's own trees.
        return [_IMPORTS, *_mesh_code(change.mesh, subject, hardware), "", *_specs_by_name(change.shardings)]
    rules = "".join(f"    {_quoted(pattern)}: {spec},\n" for pattern, spec in rules_for(specs).items())
    roots = list(dict.fromkeys(root_name(name) for name in names if name in change.shardings))
    usage = [f"{root} = placed({_quoted(root)}, {root})" for root in roots[:_MOST_LINES]]
    usage += [f"and so on for the other {len(roots) - _MOST_LINES}"] * (len(roots) > _MOST_LINES)
    # On Explicit axes the results' shardings follow from the types.
    if not subject.has_explicit_axes:
        jit_options = [
            'out_shardings=shardings("result", jax.eval_shape(function, *arguments)),',
            *jit_options,
        ]
    return [
        _IMPORTS,
        *_mesh_code(change.mesh, subject, hardware),
        "",
        "# By an array's path, where * is anything. Its own path wins, then the last match. With none it is replicated.",
        f"specs = {{\n{rules}}}" if rules else "specs = {}",
        LOOKUP,
        "# Use this mesh wherever the program names one. Place the arguments:",
        *(f"#     {line}" for line in usage),
        *[f"# and give {subject.jit.name} these, in place of any in_shardings and out_shardings that it has:"]
        * bool(jit_options),
        *(f"#     {option}" for option in jit_options),
    ]


def _mesh_code(mesh: Mesh, subject: Subject, hardware: Hardware | None, module: str = "") -> list[str]:
    """The lines that make the mesh. `module` is what stands before `AxisType`."""
    # Only a search changes the mesh, and it needs hardware.
    assert hardware
    first, expression = subject.placement(hardware, mesh).code(module)
    return [*[first] * bool(first), f"mesh = {expression}"]


def _out_shardings(shardings: Mapping[str, Sharding], program: Program, tree: Any) -> list[str]:
    """The option of `jax.jit` that places the results. `tree` is their structure, where that is known."""
    changed = [value.name for value in program.outputs if value.name in shardings]
    if not changed:
        return []
    outputs = [value for value in program.outputs if value.type.is_array]
    layouts = [shardings.get(v.name) or v.stated for v in outputs]
    written = [_Code(named_sharding(layout)) if layout else None for layout in layouts]
    if len(set(written)) == 1:
        return [f"out_shardings={written[0]},"]
    if tree is not None and tree.num_leaves == len(written) and "CustomNode" not in str(tree):
        return [f"out_shardings={tree.unflatten(written)},"]
    return [f"In out_shardings, {name} is {named_sharding(shardings[name])}" for name in changed]
