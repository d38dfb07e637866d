"""The part of the tree that is on screen, with the edges between its nodes."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from rapidfuzz.distance import Prefix

from ..._analysis.annotations import past_idle
from ..._analysis.dataflow import grouped
from ..._model import Op, Value
from ..._words import path_end
from .layers import by_layer
from .node import TreeNode
from .opening import MOST_NODES, opened_at_first
from .order import in_flow_order, lanes_for
from .plumbing import is_constant, is_plumbing
from .tree import Tree

# Graphviz is slow on long edges more than on many nodes, and they are hard to follow too.
_LONGEST_EDGE, _UNCROWDED = 5, 24
_FLOW_OPS = ("data-flow-edge", "opt-barrier")


@dataclass(eq=False)
class Edge:
    source: TreeNode
    target: TreeNode
    values: list[Value] = field(default_factory=list)
    # Against the order of the program: to the next step of a loop, or to the next layer.
    backward: bool = False
    # In a column, where it runs beside the cards. None if it goes straight to the next card.
    lane: int | None = None

    @property
    def style(self) -> str:
        ends = self.source, self.target
        if self.values[0].dtype == "control" or self.source.chooser:
            return "control"
        flows = any(n.kind == "flow" or (n.kind == "op" and n.ops[0].role in _FLOW_OPS) for n in ends)
        return "flow" if flows else "use"


@dataclass(eq=False)
class Stub:
    """Stands for edges that are too long to draw, or that leave the view."""

    at: TreeNode
    incoming: bool
    edges: list[Edge]

    @property
    def others(self) -> list[TreeNode]:
        return [edge.source if self.incoming else edge.target for edge in self.edges]

    @cached_property
    def ends(self) -> dict[tuple[str, TreeNode], Value]:
        """The largest array of each other end, by that end's name and node, from the largest down.

        An input or output is named itself, and not by the card that it is folded into.
        """
        arrays = []
        for edge, end in zip(self.edges, self.others):
            carried = set(edge.values)
            named = [value for value in end.values if (value.inner or value) in carried]
            alike = by_layer(named, lambda value: value.name, lambda value: value.type)
            arrays += [(name, end, same[0]) for name, same in alike]
            if not named:
                arrays.append((end.label, end, max(edge.values, key=_size)))
        ends: dict[tuple[str, TreeNode], Value] = {}
        for name, end, value in sorted(arrays, key=lambda each: -_size(each[2])):
            ends.setdefault((name, end), value)
        return ends

    @property
    def label(self) -> str:
        (name, _), *others = self.ends
        verb = "from" if self.incoming else "↻ back to" if self.edges[0].backward else "to"
        return f"{verb} {path_end(name, 30)}" + (f" +{len(others)}" if others else "")


def _size(value: Value) -> int:
    """The bytes of the whole array, or 0 if they are unknown."""
    return value.type.bytes() or 0


class Scene:
    """`nodes` are the cards and `boxes` the open groups, both from top to bottom.

    A folded program is drawn as one column of cards. Graphviz lays out the others.
    With `hide_plumbing`, what is in `marked` still shows: a collective must not vanish with its broadcast.
    """

    def __init__(
        self,
        tree: Tree,
        root: TreeNode,
        opened: Iterable[str] | None,
        hide_plumbing: bool,
        marked: Set[Op | Value] = frozenset(),
    ) -> None:
        self.tree, self.root, self.hide_plumbing, self._marked = tree, root, hide_plumbing, marked
        self.is_column = not tree.is_small and root.id != "around"
        self.opened = opened_at_first(tree, root, self._shown) if opened is None else set(opened)
        self.nodes: list[TreeNode] = []
        self.boxes: list[TreeNode] = []
        self._hidden: list[TreeNode] = []
        self._collect(root)
        self.edges: list[Edge] = []
        self.stubs: list[Stub] = []
        # Those that are drawn, and those that stubs stand for.
        self.all_edges: list[Edge] = []
        # The cards and boxes, each box before what it holds.
        self.rows: list[TreeNode] = []
        if len(self.nodes) <= MOST_NODES or not self.opened:
            self.all_edges = self._connections()
            self._put_in_order()
            self._choose_drawn()

    @property
    def has_plumbing(self) -> bool:
        """Whether `hide_plumbing` makes a difference to this view."""
        return bool(self._hidden) or any(map(self._may_hide, self.rows))

    @property
    def lanes(self) -> dict[str, list[TreeNode]]:
        """The root's children by the devices that they run on. Only IFRT's ops name any, and the rest are under ""."""
        return grouped(self.root.children, lambda node: node.ops[0].lane if node.kind == "op" else "")

    def _is_plumbing(self, thing: Op | Value) -> bool:
        """Whether it is a constant or the like, with no mark on it."""
        plain = thing in self.tree.loop_plumbing or (isinstance(thing, Op) and is_plumbing(thing))
        return plain and thing not in self._marked

    def _may_hide(self, node: TreeNode) -> bool:
        """Whether a node holds nothing but plumbing."""
        things: Sequence[Op | Value] = node.ops or [flow.targets[0] for flow in node.flows]
        return bool(things) and all(map(self._is_plumbing, things))

    def is_hidden(self, node: TreeNode) -> bool:
        return self.hide_plumbing and self._may_hide(node)

    def _shown(self, node: TreeNode) -> list[TreeNode]:
        """The children that are not hidden."""
        return [child for child in node.children if not self.is_hidden(child)]

    def _collect(self, parent: TreeNode) -> None:
        """Sorts what is under an open node into cards, boxes and hidden nodes."""
        for node in parent.children:
            if self.is_hidden(node):
                self._hidden.append(node)
            elif node.id in self.opened and self._shown(node):
                self.boxes.append(node)
                self._collect(node)
            else:
                self.nodes.append(node)

    def _outside(self) -> Iterator[TreeNode]:
        """The nodes that make up the rest of the program, around the root of this view."""
        for inner, outer in pairwise(reversed(self.root.path)):
            yield from (sibling for sibling in outer.children if sibling is not inner)

    def _connections(self) -> list[Edge]:
        """An edge for each pair of nodes of which one makes what the other uses, looking through hidden nodes."""
        outside = [node for node in self._outside() if not self.is_hidden(node)]
        hidden = dict.fromkeys([*self._hidden, *filter(self.is_hidden, self._outside())])
        makers: dict[Value, list[TreeNode]] = {}
        for node in (*self.nodes, *hidden):
            for value in node.defines:
                makers.setdefault(value, []).append(node)
        # The rest of the program is large, so only what it exchanges with this view is looked at.
        wanted = {node: node.uses for node in self.nodes}
        wanted |= {node: list(filter(node.used.__contains__, makers)) for node in outside}
        read_here = frozenset[Value]().union(*(node.used for node in (*self.nodes, *hidden)))
        for node in outside:
            for value in read_here & node.defined:
                makers.setdefault(value, []).append(node)
        shown = set(self.nodes)
        edges: dict[tuple[TreeNode, TreeNode], Edge] = {}
        for target, values in wanted.items():
            pending = values[:]
            seen = set(pending)
            for value in pending:
                candidates, maker = makers.get(value, ()), value.producer
                if not candidates or target in candidates:
                    continue
                # XLA shares one constant between distant ops, which would otherwise look connected.
                if self.hide_plumbing and is_constant(value) and maker not in self._marked:
                    continue
                # A function that is open twice makes its values twice. The nearer is meant.
                source = (
                    max(candidates, key=lambda n: _kinship(n, target)) if candidates[1:] else candidates[0]
                )
                if source in hidden:
                    operands = list(map(past_idle, maker.operands)) if maker and not source.flows else []
                    pending += [operand for operand in operands if operand not in seen]
                    seen.update(operands)
                elif source in shown or target in shown:
                    if (source, target) not in edges:
                        edges[source, target] = Edge(source, target)
                    edges[source, target].values.append(value)
        return [*edges.values(), *self._choices()]

    def _choices(self) -> Iterator[Edge]:
        """The edges from a predicate to the results that it chooses."""
        for node in self.nodes:
            for other in self.nodes if node.chooser else ():
                chosen = any(flow.kind == "branch result" for flow in other.flows)
                if node.chooser and chosen and other.parent is node.parent:
                    yield Edge(node, other, node.chooser.operands[:1])

    def _put_in_order(self) -> None:
        """Orders the children of each box on their own, so that opening one box moves nothing in another."""
        shown, boxes = set(self.nodes), set(self.boxes)
        between_siblings: dict[TreeNode | None, list[tuple[TreeNode, TreeNode]]] = {}
        for edge in self.all_edges:
            if edge.source in shown and edge.target in shown:
                pairs = zip(edge.source.path, edge.target.path)
                source, target = next(pair for pair in pairs if pair[0] is not pair[1])
                between_siblings.setdefault(source.parent, []).append((source, target))

        def rows(parent: TreeNode) -> Iterator[TreeNode]:
            children = sorted(self._shown(parent), key=self.tree.position)
            for node in in_flow_order(children, between_siblings.get(parent, ())):
                yield node
                if node in boxes:
                    yield from rows(node)

        self.rows = list(rows(self.root))
        self.nodes = [node for node in self.rows if node in shown]
        self.boxes = [node for node in self.rows if node in boxes]

    def _choose_drawn(self) -> None:
        """Sorts the edges into those that are drawn and those that a stub stands for."""
        row = {node: index for index, node in enumerate(self.nodes)}
        inner = [edge for edge in self.all_edges if edge.source in row and edge.target in row]
        for edge in inner:
            edge.backward = row[edge.source] > row[edge.target]
        self.edges = _drawn_in_column(inner, row) if self.is_column else _drawn_by_graphviz(inner, self.nodes)
        drawn = set(self.edges)
        stubs: dict[tuple[TreeNode, bool, bool], Stub] = {}
        for edge in self.all_edges:
            if edge not in drawn:
                leaves = edge.backward or (self.is_column and edge.target.is_output)
                incoming = edge.target in row and not (leaves and edge.source in row)
                at = edge.target if incoming else edge.source
                apart = self.is_column and (edge.source.kind == "input" if incoming else edge.backward)
                stubs.setdefault((at, incoming, apart), Stub(at, incoming, [])).edges.append(edge)
        self.stubs = list(stubs.values())


def _drawn_in_column(edges: list[Edge], row: dict[TreeNode, int]) -> list[Edge]:
    """The edges that a column draws, with a lane for each that passes cards by.

    Inputs and outputs are named beside the cards that use them, and so is what one phase leaves another.
    """

    def span(edge: Edge) -> tuple[int, int]:
        return row[edge.source], row[edge.target]

    down = [e for e in edges if not (e.backward or e.source.kind == "input" or e.target.is_output)]
    straight = [edge for edge in down if row[edge.target] == row[edge.source] + 1]
    passing = [e for e in down if e not in straight and e.source.enclosing_phase == e.target.enclosing_phase]
    lanes = lanes_for(map(span, passing))
    for edge in passing:
        edge.lane = lanes.get(span(edge))
    return straight + [edge for edge in passing if edge.lane is not None]


def _drawn_by_graphviz(edges: list[Edge], nodes: list[TreeNode]) -> list[Edge]:
    """The edges to hand to Graphviz: in a crowded view, only the short ones and the data-flow edges."""
    if len(nodes) <= _UNCROWDED:
        return edges
    # Rows as Graphviz will roughly choose them.
    ranks: dict[TreeNode, int] = {}
    for node in nodes:
        ranks[node] = 1 + max(
            (ranks[e.source] for e in edges if e.target is node and not e.backward), default=0
        )
    for node in {*nodes} - {edge.target for edge in edges}:
        ranks[node] = min((ranks[edge.target] for edge in edges if edge.source is node), default=2) - 1
    return [e for e in edges if abs(ranks[e.target] - ranks[e.source]) <= _LONGEST_EDGE or e.style == "flow"]


def _kinship(one: TreeNode, other: TreeNode) -> int:
    """How many groups two nodes are both in."""
    return Prefix.similarity(one.id.split("."), other.id.split("."))
