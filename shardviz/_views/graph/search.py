"""What the graph's search box looks through. The search itself is in widgets/graph/search.js."""

from collections.abc import Iterator

from msgspec import Struct

from ..._analysis.phrases import op_word
from ..._model import Op, Value
from ..._words import byte_size
from ..protocol import Identify, Runs
from .cards import Marks, axes_runs, type_runs
from .layers import layer_name
from .node import TreeNode
from .places import OpPlaces, variable_of
from .plumbing import is_plumbing
from .tree import Tree


class SearchEntry(Struct):
    """`name`, `runs`, `path` and `place` are shown, and `text` holds the other words that find it."""

    name: str
    runs: Runs
    path: list[str]
    place: str
    text: str
    # The library's functions that made it, which count as its name.
    calls: str = ""
    weight: float = 0
    # Each is a hit: its selection, its layer, and the words that find that copy alone. These are no links, since a
    # saved page lets one copy stand for the others.
    copies: list[tuple[str, str, str]] = []


def search_index(tree: Tree, places: OpPlaces, marks: Marks, identify: Identify) -> list[SearchEntry]:
    """One entry for each card that cannot be opened further, and one for each collective."""
    entries: list[SearchEntry] = []
    located: dict[Op | Value, tuple[SearchEntry, str, str]] = {}
    nowhere = SearchEntry("", [], [], "", ""), "", ""
    for leaf in leaves(tree.root, tree):
        held: list[Op | Value] = [*leaf.ops, *leaf.values]
        things = [thing for thing in held if thing not in located]
        # The layers may all call one function.
        if not things:
            continue
        lines = _lines(leaf.ops[0], tree) if leaf.ops else ""
        entry = _op_entry(leaf, tree, places, lines) if leaf.ops else _value_entry(leaf)
        for thing in things:
            layer = places.layer(thing, leaf) if isinstance(thing, Op) else thing.name * bool(things[1:])
            own = f"{thing.name} {thing.scope}" if isinstance(thing, Op) else ""
            entry.copies.append((str(identify(thing)), layer, own))
            located[thing] = entry, layer, lines
        entries.append(entry)
    at = {c: thing for thing, collectives in reversed([*marks.collectives.items()]) for c in collectives}
    for collective in sorted([*at, *marks.unplaced], key=lambda c: (-c.traffic, c.name)):
        host, layer, lines = located.get(at[collective], nowhere) if collective in at else nowhere
        runs = [*axes_runs(collective.axes)[1:], (f" {byte_size(collective.bytes)}", None)]
        text = f"{collective.kind}s collectives {host.name} {lines}"
        copy = str(identify(collective)), layer, collective.name
        entries.append(SearchEntry(collective.kind, runs, host.path, host.place, text, copies=[copy]))
    return entries


def _lines(op: Op, tree: Tree) -> str:
    """The words that find an op by its line, or by the line that calls that one."""
    return " ".join(f"line {f.line} {tree.paths.place(*f[:2])}" for f in tree.paths.frames(op.stack)[-2:])


def leaves(parent: TreeNode, tree: Tree) -> Iterator[TreeNode]:
    """The nodes of single ops, inputs and outputs under this one, in the order of the program."""
    for node in sorted(parent.children, key=tree.position):
        if node.kind == "op" or (node.values and not node.expand):
            yield node
        if node.ops or node.values:
            yield from leaves(node, tree)


def _value_entry(leaf: TreeNode) -> SearchEntry:
    """The entry of an input or an output."""
    value = leaf.values[0]
    text = f"{layer_name(value.name)} {value.sharding or ''}"
    return SearchEntry(leaf.label, type_runs(value), [leaf.kind], "", text)


def _op_entry(leaf: TreeNode, tree: Tree, places: OpPlaces, lines: str) -> SearchEntry:
    """The entry of an op, with every word that a user may know it by."""
    op, paths = leaf.ops[0], tree.paths
    frames = paths.frames(op.stack)
    targets = paths.statements.at(*frames[-1][:2]).targets if frames else ""
    # Ops carry the position of the call that made them, such as `softmax`.
    calls = paths.statements.calls_at(frames[-1]) if frames else None
    variable = variable_of(op, tree)
    words = [op.kind, op.role, op_word(op), paths.phases.of(op), lines, targets]
    words += [node.note for node in reversed(leaf.path[:-1]) if "→" in node.note]
    words += [value.written for value in op.results[1:3]]
    words += [str(value.sharding) for value in op.results[:1] if value.sharding]
    words += ["matmul"] * (op.role == "dot")
    return SearchEntry(
        name=f"{leaf.label} → {variable}" if variable else leaf.label,
        runs=type_runs(op.results[0]) if op.results else [],
        path=places.path(leaf),
        place=paths.place(*frames[-1][:2]) if frames else "",
        text=" ".join(dict.fromkeys(filter(None, words))),
        calls=" ".join(call.name for call in calls or ()),
        # Among hits that match as well, a named value comes first and a constant last.
        weight=-0.5 if is_plumbing(op) or op.parent.name == "apply" else 0.25 * bool(variable),
    )
