"""Writes a program as a user might have: with its specs in literals, constants, a dataclass, rules or a config."""

import json
import random
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from .programs import Axes, Healthy

Spec = tuple[Axes, ...]
BY_SPEC, BY_RULE = ("literals", "constants", "dataclass", "json"), ("rules", "yaml")
_HEAD = """\
import shardviz as sv

sv.simulate_devices(8, hardware={hardware!r})

import dataclasses, json, pathlib
import jax
import jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

mesh = jax.make_mesh({shape}, {names}, axis_types=(AxisType.{kind},) * {count})
HERE = pathlib.Path(__file__).parent

def array(shape, spec, dtype=jnp.bfloat16):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, spec))

def pin(x, spec):
    return {pin}(x, NamedSharding(mesh, spec))

"""
_LOOK_UP = """
def logical(*names):
    entries, used = [], set()
    for name in names:
        axes = dict(RULES).get(name) or ()
        entries.append(tuple(axis for axis in ([axes] if isinstance(axes, str) else axes) if axis not in used) or None)
        used.update(entries[-1] or ())
    return P(*entries)
"""
_TAIL = "\nwith jax.set_mesh(mesh):\n    report = sv.explore(step, *arguments)\n"


class Mistake(NamedTuple):
    """Another spec for one placeholder, or other axes for one logical name."""

    name: str
    value: Spec


def specs_of(program: Healthy, rules: Mapping[str, Axes] | None = None) -> dict[str, Spec]:
    """The spec of each placeholder, by the rules."""

    def entries(names: str) -> Iterator[Axes]:
        used: set[str] = set()
        for name in names.split():
            yield (
                entry := tuple(axis for axis in (rules or program.rules).get(name, ()) if axis not in used)
            )
            used.update(entry)

    return {placeholder: tuple(entries(names)) for placeholder, names in program.logical.items()}


def rules_of(program: Healthy) -> dict[str, Axes]:
    """The table of rules, with an entry for each logical name."""
    names = (name for names in program.logical.values() for name in names.split() if name != "_")
    return {name: program.rules.get(name, ()) for name in names}


def mistakes(program: Healthy, style: str, seed: int) -> list[Mistake]:
    """Every slip in one annotation, shuffled: an axis left out, added, moved or mixed up with another."""
    found = []
    own = (
        {name: (axes,) for name, axes in rules_of(program).items()} if style in BY_RULE else specs_of(program)
    )
    for name, spec in own.items():
        if program.mapped and (name in program.mapped or style in BY_RULE):
            # Any other change to a `shard_map`'s specs changes its result.
            lost = (program.mapped.get(name), *(program.mapped.values() if style in BY_RULE else ()))
            found.append(
                Mistake(name, tuple(tuple(axis for axis in axes if axis not in lost) for axes in spec))
            )
            continue
        found.append(Mistake(name, ((),) * len(spec)))
        for axis in program.mesh:
            without = [tuple(other for other in axes if other != axis) for axes in spec]
            found.append(Mistake(name, tuple(without)))
            for d in range(len(spec)):
                found += [
                    Mistake(name, (*without[:d], axes, *without[d + 1 :]))
                    for axes in ((*without[d], axis), (axis,))
                ]
        swap = dict(zip(program.mesh, reversed(list(program.mesh))))
        found.append(Mistake(name, tuple(tuple(swap[axis] for axis in axes) for axes in spec)))
    found = [mistake for mistake in dict.fromkeys(found) if mistake.value != own[mistake.name]]
    random.Random(f"{program.name} {style} {seed}").shuffle(found)
    return found


def _entry(axes: Axes) -> str | tuple[str, ...] | None:
    """One dimension's axes as users write them."""
    return axes[0] if len(axes) == 1 else axes or None


def _code(value: object) -> str:
    return repr(value).replace("'", '"')


def write(program: Healthy, style: str, mistake: Mistake | None, folder: Path) -> Path:
    """Writes the script, and any config beside it. Run, it leaves its `report`. Each spec's line ends in its name."""
    rules, specs = rules_of(program), specs_of(program)
    if mistake and style in BY_RULE:
        rules[mistake.name] = mistake.value[0]
    elif mistake:
        specs[mistake.name] = mistake.value
    entries = {name: [_entry(axes) for axes in spec] for name, spec in specs.items()}
    literals = {name: f"P({', '.join(map(_code, own))})" for name, own in entries.items()}
    by_name = {
        name: f"logical({', '.join(map(_code, own.split()))})" for name, own in program.logical.items()
    }
    table, uses = {
        "literals": ("", literals),
        "constants": (
            "".join(f"{n.upper()}_SPEC = {s}\n" for n, s in literals.items()),
            {n: f"{n.upper()}_SPEC" for n in specs},
        ),
        "dataclass": (
            "@dataclasses.dataclass\nclass Layout:\n"
            + "".join(f"    {name}: tuple = {_code(tuple(own))}\n" for name, own in entries.items())
            + "\nlayout = Layout()\n",
            {name: f"P(*layout.{name})" for name in specs},
        ),
        "json": (
            'SPECS = json.loads((HERE / "specs.json").read_text())\n'
            "SPECS = {name: P(*(tuple(e) if isinstance(e, list) else e for e in s)) for name, s in SPECS.items()}\n",
            {name: f'SPECS["{name}"]' for name in specs},
        ),
        "rules": (
            "RULES = (\n"
            + "".join(f"    {_code((n, _entry(a)))},\n" for n, a in rules.items())
            + ")\n"
            + _LOOK_UP,
            by_name,
        ),
        "yaml": (
            'import yaml\nRULES = yaml.safe_load((HERE / "rules.yaml").read_text())["rules"]\n' + _LOOK_UP,
            by_name,
        ),
    }[style]
    if style == "json":
        rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(own)}" for name, own in entries.items())
        (folder / "specs.json").write_text(f"{{\n{rows}\n}}\n")
    if style == "yaml":
        (folder / "rules.yaml").write_text(
            "rules:\n" + "".join(f"  {n}: [{', '.join(a)}]\n" for n, a in rules.items())
        )
    dot = r"jnp.einsum(\1, out_sharding=\2)" if program.is_explicit else r"pin(jnp.einsum(\1), \2)"
    body = re.sub(r"dot\((.*), (\$\w+)\)", dot, program.source)
    body = re.sub(r"\$(\w+)(.*)", lambda found: f"{uses[found[1]]}{found[2]}  # {found[1]}", body)
    body = re.sub(
        r", out_shardings=KEPT(\(.*\))\)", ")" if program.is_explicit else r", out_shardings=\1)", body
    )
    head = _HEAD.format(
        hardware=program.hardware,
        shape=tuple(program.mesh.values()),
        names=_code(tuple(program.mesh)),
        kind="Explicit" if program.is_explicit else "Auto",
        count=len(program.mesh),
        pin="jax.sharding.reshard" if program.is_explicit else "jax.lax.with_sharding_constraint",
    )
    (folder / "train.py").write_text(head + table + body + _TAIL)
    return folder / "train.py"
