"""Many specs as a few patterns, with the code that applies them to a pytree."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from ..._compile.selection import path_steps

# A pattern has at most this many steps of a path on either side of its `*`.
_MOST_STEPS = 3
REPLICATED = "P()"
LOOKUP = '''

def shardings(name, tree):
    """Gives a sharding for each array of the argument `name`, or of "result"."""
    def find(path, _):
        full = name + jax.tree_util.keystr(path)
        found = [s for p, s in specs.items() if re.fullmatch(re.escape(p).replace(r"\\*", ".*"), full)]
        return NamedSharding(mesh, specs.get(full, found[-1] if found else P()))
    return jax.tree.map_with_path(find, tree)


def placed(name, tree):
    """Gives the argument `name` with those shardings, whether it holds arrays or their shapes."""
    def move(leaf, sharding):
        if isinstance(leaf, jax.ShapeDtypeStruct):
            return leaf.update(sharding=sharding)
        return jax.device_put(leaf, sharding) if hasattr(leaf, "shape") else leaf
    return jax.tree.map(move, tree, shardings(name, tree))

'''


def rules_for(specs: Mapping[str, str]) -> dict[str, str]:
    """A few patterns that give each name its spec, where the last one that matches wins.

    It keeps adding the rule that puts the most names right, less those that it puts wrong.
    """
    members: dict[str, list[str]] = defaultdict(list)
    for name in specs:
        steps = path_steps(name)
        for start, end in itertools.product(range(_MOST_STEPS + 1), repeat=2):
            if 0 < start + end < len(steps):
                members[f"{''.join(steps[:start])}*{''.join(steps[len(steps) - end :])}"].append(name)
    wanted = {
        pattern: Counter(specs[name] for name in names).most_common(1)[0]
        for pattern, names in members.items()
    }
    # A rule for a whole subtree reads well only if it has no exceptions.
    members = {p: names for p, names in members.items() if p[-1] != "*" or wanted[p][1] == len(names)}
    rules: dict[str, str] = {}
    right = {name for name, spec in specs.items() if spec == REPLICATED}

    def worth(pattern: str) -> tuple[int, int]:
        return wanted[pattern][1] - len(right.intersection(members[pattern])), -len(pattern)

    while (best := max(members, key=worth, default="")) and worth(best)[0] > 1:
        spec = wanted[best][0]
        rules = {pattern: old for pattern, old in rules.items() if pattern != best} | {best: spec}
        # A pattern may match more than its members: `x*` also matches `xs[0]`.
        for name in filter(_matcher(best).fullmatch, specs):
            right.add(name) if specs[name] == spec else right.discard(name)
        del members[best]
    rules |= {name: spec for name, spec in specs.items() if name not in right}
    # A name that has a `*` of its own is a pattern too.
    starred = [_matcher(name) for name in rules if name in specs and "*" in name]
    return rules | {name: spec for name, spec in specs.items() if any(p.fullmatch(name) for p in starred)}


def _matcher(pattern: str) -> re.Pattern[str]:
    """The regular expression for a pattern, as `LOOKUP` builds it."""
    return re.compile(re.escape(pattern).replace(r"\*", ".*"))
