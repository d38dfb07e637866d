"""What is written on each node."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from ..._analysis.collectives import Collective
from ..._analysis.dataflow import grouped
from ..._analysis.rules import Finding
from ..._model import Op, Value
from ..._model.roles import COLLECTIVES
from ..._parse.attributes.loops import trip_count
from ..._words import byte_size, clipped, counted
from ..protocol import Runs
from .node import TreeNode
from .places import variable_of
from .scene import Scene

_MOST_RESULTS, _MOST_FOLDED_TYPES = 3, 2


@dataclass
class Marks:
    """What the analyses have to say of each op, input and output."""

    collectives: Mapping[Op | Value, Sequence[Collective]] = field(default_factory=dict)
    findings: Mapping[Op | Value, Sequence[Finding]] = field(default_factory=dict)
    # "added", "removed" or "resharded".
    changes: Mapping[Op | Value, str] = field(default_factory=dict)
    # Collectives that could not be traced to any op, input or output.
    unplaced: Sequence[Collective] = ()

    @property
    def must_show(self) -> Set[Op | Value]:
        return self.collectives.keys() | self.findings.keys()


@dataclass
class Card:
    title: str = ""
    note: str = ""
    # How often it is repeated, beyond the repeats of the box that it is in.
    times: str = ""
    # Its place in the source, and its size.
    aside: str = ""
    lines: list[Runs] = field(default_factory=list)
    # One line for each kind of collective, with those collectives, the largest first.
    traffic: Sequence[tuple[Runs, list[Collective]]] = ()
    findings: Sequence[Finding] = ()
    changes: Counter[str] = field(default_factory=Counter)
    is_collective: bool = False


def type_runs(value: Value) -> Runs:
    if not value.elements:
        written = value.written
        return value.type.pieces(value.sharding) if len(written) < 70 else [(clipped(written, 70), None)]
    return [(f"tuple of {len(value.elements)}", None)]


def axes_runs(axes: Sequence[str]) -> Runs:
    return [run for index, axis in enumerate(axes) for run in (("×" if index else " ", None), (axis, axis))]


def by_weight(values: Iterable[Value]) -> list[Value]:
    """One value of each type and sharding. The kind that has the most bytes in all comes first."""
    arrays = (value for value in values if value.dtype != "control")
    alike = grouped(arrays, lambda value: (value.type, value.sharding and value.sharding.dims))
    ranked = sorted(alike.values(), key=lambda same: -len(same) * (same[0].type.bytes() or 0))
    return list({same[0].written: same[0] for same in ranked}.values())


def traffic_lines(collectives: Iterable[Collective]) -> list[tuple[Runs, list[Collective]]]:
    largest_first = sorted(set(collectives), key=lambda collective: (-collective.traffic, collective.name))
    lines: list[tuple[Runs, list[Collective]]] = []
    for kind, alike in grouped(largest_first, lambda collective: collective.kind).items():
        overs = dict.fromkeys(collective.axes for collective in alike if collective.axes)
        axes = [run for over in overs for run in ((",", None), *axes_runs(over))][1:]
        # XLA merges collectives, and only a part of such a one may belong here.
        size = f" {byte_size(alike[0].bytes)}" if len(alike) == 1 == len(alike[0]._parts) else ""
        name = counted(len(alike), kind) if alike[1:] else kind
        lines.append(([(name, None), *axes, (size, None)], alike))
    return lines


def repeat_mark(node: TreeNode) -> str:
    """`×12` on the outermost node that is repeated, and nothing on what runs once in each repeat."""
    if node.is_loop and (steps := trip_count(node.ops[0])) is not None and node.count == 1:
        return f"×{steps:,}"
    around = max((outer.count for outer in node.path[:-1]), default=1)
    # The layers may all call one function, whose ops exist once.
    if node.count == around or (node.count == 1 and (node.kind != "group" or not node.ops)):
        return ""
    if node.count < around:
        return f"in {node.count} of {around}" if node.kind == "op" else ""
    return f"×{node.count // around}" if node.count % around == 0 else f"×{node.count} in all"


class Cards:
    """The cards of one scene.

    Every mark under the scene's root is on one of them: on the card that holds its op, or else on
    the title of the innermost box that does. The root counts as a box.
    """

    def __init__(self, scene: Scene, marks: Marks) -> None:
        self._scene, self._marks = scene, marks
        self._leaving = grouped(scene.all_edges, lambda edge: edge.source)
        marked = marks.must_show | marks.changes.keys()
        self._cards = {
            node: self._card(node, node.members & marked, self._lines(node)) for node in scene.nodes
        }
        left = marked - {member for node in scene.nodes for member in node.members & marked}
        for box in (*reversed(scene.boxes), scene.root):
            own = left & box.members if box.parent or box.id == "around" else left
            self._cards[box] = self._card(box, own, [], is_box=True)
            left -= own

    def __getitem__(self, node: TreeNode) -> Card:
        return self._cards[node]

    def _card(self, node: TreeNode, marked: Set[Op | Value], lines: list[Runs], is_box: bool = False) -> Card:
        """Writes a node's card, with the marks of the ops and values in `marked`."""
        marks, op = self._marks, node.ops[0] if node.kind == "op" else None
        collectives = [collective for thing in marked for collective in marks.collectives.get(thing, ())]
        traffic = traffic_lines([*collectives, *(marks.unplaced if node is self._scene.tree.root else ())])
        is_collective = op is not None and op.role in COLLECTIVES
        if not (marks.collectives or is_box or is_collective):
            written = Counter(inner.role for inner in node.all_ops if inner.role in COLLECTIVES)
            traffic = [([(counted(count, kind), None)], []) for kind, count in written.items()]
        findings = {finding for thing in marked for finding in marks.findings.get(thing, ())}
        variable = op and variable_of(op, self._scene.tree)
        return Card(
            node.label if self._scene.is_column else clipped(node.label, 38),
            f"→ {clipped(variable, 24)}" if variable else node.note,
            repeat_mark(node),
            self._aside(node),
            lines,
            traffic,
            sorted(findings, key=lambda f: (f.severity != "problem", -f.cost, f.title)),
            Counter(sorted(marks.changes[thing] for thing in marked if thing in marks.changes)),
            is_collective,
        )

    def _aside(self, node: TreeNode) -> str:
        """The size of a group, or the line of an op."""
        if node.kind != "op":
            return node.detail or (counted(len(node.all_ops), "op") if node.ops else "")
        if not (source := node.ops[0].telling_source):
            return ""
        place = self._scene.tree.paths.place(source.file, source.line)
        return place if self._scene.is_column else f":{source.line}"

    def _lines(self, node: TreeNode) -> list[Runs]:
        """An op's results. For anything folded, the chief types of what leaves it."""
        if node.kind == "op" and not (self._scene.is_column and node.ops[0].results[_MOST_RESULTS:]):
            results = (leaf for result in node.ops[0].results for leaf in result.elements or [result])
            return _type_lines([leaf for leaf in results if leaf.dtype != "control"], _MOST_RESULTS)
        if not node.ops:
            return _type_lines(by_weight([*node.values, *node.defines] or node.uses), 1)
        edges = self._leaving.get(node, [])
        # What the forward pass only keeps for the backward one is not its result.
        onward = [edge for edge in edges if edge.target.enclosing_phase == node.enclosing_phase]
        values = [value for edge in onward or edges for value in edge.values]
        last = node.ops[-1].results
        return _type_lines(by_weight(values or last), _MOST_FOLDED_TYPES if onward or node.phase else 1)


def _type_lines(values: list[Value], most: int) -> list[Runs]:
    """A line for each of the first few values. The last one counts the rest."""
    lines = [type_runs(value) for value in values[:most]]
    if len(values) > most:
        lines[-1] = [*lines[-1], (f" +{len(values) - most}", None)]
    return lines
