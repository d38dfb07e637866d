"""Statements that give the arguments their new shardings. They are shown only once they have been run."""

import re
from collections.abc import Mapping
from itertools import groupby
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ..._compile.selection import root_name
from ..._model import Sharding
from ..._report.subject import Subject
from ..._xla.jax_objects import read_jax_sharding

if TYPE_CHECKING:
    from ..._compile.call import Call

_DICT_KEYS = re.compile(r"(?:\['[^'\\]*'\])*")


def named_sharding(sharding: Sharding) -> str:
    """Code for the sharding that needs only `jax` and `mesh`."""
    return f"jax.NamedSharding(mesh, jax.{str(sharding).replace('P.UNCONSTRAINED', 'jax.P.UNCONSTRAINED')})"


def placing_code(shardings: Mapping[str, Sharding], subject: Subject) -> list[str] | None:
    """The statements, or None if no form of them does what it should."""
    base = subject.base or subject
    if not ((call := base.call) and call.names and base.live):
        return None
    mesh = base.live.jax_mesh(next(iter(shardings.values())).mesh)
    for assigns in (True, False):
        lines = []
        for root, names in groupby(shardings, root_name):
            own = {name: shardings[name] for name in names}
            paths = {name.removeprefix(root): named_sharding(new) for name, new in own.items()}
            move = (
                "{0}.update(sharding={1})" if call.shapes_only.issuperset(own) else "jax.device_put({0}, {1})"
            )
            if assigns and all(map(_DICT_KEYS.fullmatch, paths)):
                lines += [f"{root}{path} = {move.format(root + path, new)}" for path, new in paths.items()]
                continue
            # A tuple or a frozen dataclass cannot be assigned into.
            lines += [
                "placed = {",
                *(f"    {path!r}: {new}," for path, new in paths.items()),
                "}",
                "def place(path, leaf):",
                "    new = placed.get(jax.tree_util.keystr(path))",
                f"    return {move.format('leaf', 'new')} if new else leaf",
                f"{root} = jax.tree.map_with_path(place, {root})",
            ]
        if _places_as_meant("\n".join(lines), shardings, call, mesh):
            return lines
    return None


def _places_as_meant(code: str, shardings: Mapping[str, Sharding], call: "Call", mesh: Any) -> bool:
    """Runs code on the arguments' shapes. It says whether they then have these shardings, and JAX takes them so."""
    import jax

    # The arguments are shapes here, and nothing may move.
    used = ("NamedSharding", "P", "ShapeDtypeStruct", "tree", "tree_util")
    ours = SimpleNamespace(**{name: getattr(jax, name) for name in used})
    ours.device_put = lambda leaf, sharding: leaf.update(sharding=sharding)
    try:
        bound = call.bound()
        names: dict[str, Any] = {**bound.arguments, "jax": ours, "mesh": mesh}
        exec(code, names)
        bound.arguments.update({name: names[name] for name in bound.arguments})
        placed = dict(zip(call.names, jax.tree.leaves((bound.args, bound.kwargs))))
        if not all(
            read_jax_sharding(placed[name].sharding).same_layout(new) for name, new in shardings.items()
        ):
            return False
        # JAX would refuse them, or move them back, where `jit` has `in_shardings`. Only a trace shows that.
        return not call.has_in_shardings(bound)
    except Exception:
        return False
