"""Where an op is, in the user's words: its variable, its layer, and the groups around it."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from ..._analysis.dataflow import grouped
from ..._analysis.phrases import Names
from ..._analysis.statements import Statement
from ..._lazy import remembered
from ..._model import Frame, Op
from ..._model.roles import FILLERS
from .node import TreeNode
from .phases import BACKWARD
from .tree import Tree

# An index in the name of an argument or scope, with all that comes before it: `params['layers'][` and `3`.
_NUMBER = re.compile(r"(?<=[\[_])\d+(?=[\]'/]|$)")


def variable_of(op: Op, tree: Tree) -> str:
    """The names that the op's result is assigned to, or nothing if it is only a step towards them."""
    paths = tree.paths
    phase = paths.phases.of(op)
    if phase == BACKWARD or op.role in FILLERS or op.parent.name == "apply":
        return ""
    frames = paths.frames(op.stack)
    # The backward pass reads intermediate values too, and a scan stacks them for it.
    users = [
        user
        for result in op.results
        for user in tree.program.users(result)
        if not phase or not (paths.phases.of(user) == BACKWARD or "dynamic_update_index" in user.scope)
    ]
    # What a loop's body or a branch returns goes to the op that holds it.
    users += [caller for user in users if user.role == "return" for caller in user.parent.callers]
    for depth in reversed(range(len(frames))):
        statement = paths.statements.at(*frames[depth][:2])
        if depth + 1 < len(frames) and not statement.is_just_the_call_at(frames[depth]):
            break
        inside = (
            user.role != "return" and _is_under(paths.frames(user.stack), frames[: depth + 1], statement)
            for user in users
        )
        if not users or any(inside):
            break
        # A lambda's body returns its value, whatever the statement around it assigns.
        if not statement.returns and not frames[depth].function.endswith("<lambda>"):
            return statement.targets
    return ""


def _is_under(frames: list[Frame], path: list[Frame], statement: Statement) -> bool:
    """Whether these frames pass through the statement that `path` ends in, by the same calls."""
    *callers, last = path
    if len(frames) < len(path) or frames[: len(callers)] != callers:
        return False
    return frames[len(callers)].file == last.file and statement.covers(frames[len(callers)].line)


class _Repeats:
    """Tells which run of a repeated node an op belongs to, and what each run is called."""

    def __init__(self, node: TreeNode, tree: Tree, names: Names) -> None:
        self._positions = tree.positions
        ops = (
            op for op in sorted(node.ops, key=self._position) if op.role not in FILLERS or node.kind == "op"
        )
        self._regions = {op.parent for op in node.ops}
        self._run_of: dict[Op, int] = {}
        self._runs: list[list[Op]] = [[] for _ in range(node.count)]
        for copies in grouped(ops, tree.site).values():
            for index, op in enumerate(copies if len(copies) % node.count == 0 else ()):
                self._run_of[op] = index * node.count // len(copies)
                self._runs[self._run_of[op]].append(op)
        self._starts = [min(map(self._position, run), default=0.0) for run in self._runs]
        self._ends = [max(map(self._position, run), default=-1.0) for run in self._runs]
        self.titles, self.are_layers = self._titles(names)

    def _position(self, op: Op) -> float:
        """Where an op stands in the order that JAX made them in."""
        return self._positions[op.index]

    def run_of(self, op: Op) -> int | None:
        """None for an op that some runs lack, if it stands between two runs, and for one that all runs call."""
        while op.parent not in self._regions:
            if len(op.parent.callers) != 1:
                return None
            [op] = op.parent.callers
        if op in self._run_of:
            return self._run_of[op]
        run = bisect_right(self._starts, self._position(op)) - 1
        return run if run >= 0 and self._position(op) <= self._ends[run] else None

    def _titles(self, names: Names) -> tuple[list[str], bool]:
        """What each run is called, and whether the runs are layers.

        A run is a layer if a scope, or the arguments that it reads, give it a number of its own.
        """
        read = [
            list(dict.fromkeys(a.name for op in run for v in op.operands if (a := names.argument_behind(v))))
            for run in self._runs
        ]
        numbers = [
            _numbers([*dict.fromkeys(op.scope for op in run), *arguments])
            for run, arguments in zip(self._runs, read)
        ]
        for stem in numbers[-1]:
            found = [each.get(stem, set()) for each in numbers]
            if all(len(own) == 1 for own in found) and len(set().union(*found)) == len(found):
                return [_numbered(stem, own.pop()) for own in found], True
        if all(read) and len({arguments[0] for arguments in read}) == len(read):
            return [f"for {arguments[0]}" for arguments in read], False
        return [f"repeat {run + 1} of {len(read)}" for run in range(len(read))], False


def _numbered(stem: str, number: str) -> str:
    """`layer 3` for `params['layers'][3]` and `Block_3`. Any other name, such as `expert_3`, is kept."""
    name = re.split(r"\W", stem)[-1]
    return f"layer {number}" if not name or re.search("layer|block", name.lower()) else name + number


def _numbers(names: Sequence[str]) -> dict[str, set[str]]:
    """The indices in some names, by the text before each."""
    found: dict[str, set[str]] = {}
    for name in names:
        for number in _NUMBER.finditer(name):
            found.setdefault(name[: number.start()], set()).add(number[0])
    return found


class OpPlaces:
    def __init__(self, tree: Tree, names: Names) -> None:
        self._tree, self._names = tree, names

    @remembered
    def _repeats(self, node: TreeNode) -> _Repeats:
        return _Repeats(node, self._tree, self._names)

    def layer(self, op: Op, leaf: TreeNode) -> str:
        """Such as `layer 5`, as the user's own names count them. Empty if the op is not repeated."""
        titles = []
        for node in leaf.path:
            if node.count > 1 and node.ops:
                repeats = self._repeats(node)
                if (run := repeats.run_of(op)) is not None:
                    if repeats.are_layers:
                        return repeats.titles[run]
                    titles.append(repeats.titles[run])
        return next(iter(titles), "")

    def copy_label(self, position: int, leaf: TreeNode) -> str:
        """Says which of a card's ops is the one at this position, as in `layer 5 · 6 of 12 alike`."""
        layer, count = self.layer(leaf.ops[position], leaf), f"{position + 1} of {len(leaf.ops)} alike"
        return f"{layer} · {count}" if layer and not layer.startswith("repeat") else count

    def path(self, leaf: TreeNode) -> list[str]:
        """The labels of the groups around a node, outermost first."""
        return [node.label for node in leaf.path[1:-1] if not node.is_part]
