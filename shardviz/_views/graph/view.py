"""A scene as the JSON that widgets/graph/view.js draws."""

from collections.abc import Mapping

from ..._model import Op, Value
from ..protocol import Answer, Hyperlink, Identify, Runs
from .cards import Card, Cards, Marks, by_weight, type_runs
from .engine import LayoutEngine
from .layout import GraphLayout, Spline
from .node import TreeNode
from .scene import Edge, Scene, Stub

_MOST_IN_TIP = 8


class GraphCard(Answer):
    """A card, or a box around others, which has no `lines`. `ops` and `values` are the numbers of what it holds."""

    def __init__(
        self, node: TreeNode, card: Card, is_box: bool, identify: Identify, numbers: Mapping[Value, int]
    ) -> None:
        op, subject = node.ops[0] if node.kind == "op" else None, _subject(node)
        held = node.all_ops if not is_box else node.ops if op else []
        values = [] if is_box else [*node.values, *(target for flow in node.flows for target in flow.targets)]
        self.id: str = node.id
        self.kind: str = "collective" if card.is_collective and not is_box else node.kind
        self.role: str = op.role if op else node.label if node.kind == "region" else ""
        self.lineage: str | None = op.lineage if op else None
        self.title: str = card.title
        self.label: str = node.label
        self.note: str = card.note
        self.times: str = card.times
        self.aside: str = card.aside
        self.lines: list[Runs] | None = None if is_box else card.lines
        self.opens: bool = bool(node.expand)
        # For each kind of collective: its line, and those collectives.
        self.traffic: list[tuple[Runs, list[Hyperlink]]] = [(r, [*map(identify, c)]) for r, c in card.traffic]
        # The severity and the title of each.
        self.findings: list[tuple[str, str, Hyperlink]] = [
            (f.severity, f.title, identify(f)) for f in card.findings
        ]
        self.changes: dict[str, int] = card.changes
        self.select: Hyperlink | None = identify(subject) if subject else None
        self.ops: list[int] = sorted(each.index for each in held)
        self.values: list[int] = sorted(numbers.get(value, -1) for value in values)
        # Its place: in a column, or as Graphviz chose it.
        self.row: int | None = None
        self.frame: list[float] | None = None


class Carried(Answer):
    """The chief type among some values, and the number of `others`."""

    def __init__(self, values: list[Value]) -> None:
        kinds = by_weight(values) or values[:1]
        sharding = kinds[0].sharding
        self.axes: list[str] = list(kinds[0].axis_names)
        self.runs: Runs = type_runs(kinds[0])
        self.spec: str = str(sharding) if sharding and sharding.mesh.named else ""
        self.others: int = len(kinds) - 1
        self.tip: str = _tip([value.written for value in kinds], "more types")


class GraphEdge(Carried):
    """An edge that is drawn. In a column it has no `spline`."""

    def __init__(self, edge: Edge, spline: Spline | None) -> None:
        super().__init__(edge.values)
        self.source: str = edge.source.id
        self.target: str = edge.target.id
        self.style: str = edge.style
        self.lane: int | None = edge.lane
        self.spline: Spline | None = spline


class GraphStub(Carried):
    """Stands for the edges between the card `at` and the `ends`, which are out of sight.

    Its type is that of the array that its label names.
    """

    def __init__(self, stub: Stub, frame: list[float] | None) -> None:
        super().__init__([*stub.ends.values()][:1])
        self.tip = _tip([f"{name}: {value.written}" for (name, _), value in stub.ends.items()], "more")
        self.label: str = stub.label
        self.at: str = stub.at.id
        self.incoming: bool = stub.incoming
        self.terminal: bool = all(node.values for node in stub.others)
        self.ends: list[str] = list(dict.fromkeys(node.id for _, node in stub.ends))
        self.frame: list[float] | None = frame


class Drawing(Answer):
    """A scene's cards and edges. A column has no positions, because the browser fits it to the room that it has."""

    def __init__(self, scene: Scene, marks: Marks, identify: Identify, engine: LayoutEngine) -> None:
        cards = Cards(scene, marks)
        layout = None if scene.is_column else GraphLayout(scene, cards, engine)

        def placed(node: TreeNode, is_box: bool) -> GraphCard:
            card = GraphCard(node, cards[node], is_box, identify, scene.tree.program.value_numbers)
            card.row, card.frame = scene.rows.index(node), layout.frame(node) if layout else None
            return card

        self.column: bool = scene.is_column
        self.width: float = layout.width if layout else 0
        self.height: float = layout.height if layout else 0
        self.nodes: list[GraphCard] = [placed(node, False) for node in scene.nodes]
        self.boxes: list[GraphCard] = [placed(node, True) for node in scene.boxes]
        self.around: GraphCard = GraphCard(scene.root, cards[scene.root], True, identify, {})
        self.edges: list[GraphEdge] = [
            GraphEdge(edge, layout.path(f"e{index}") if layout else None)
            for index, edge in enumerate(scene.edges)
        ]
        self.stubs: list[GraphStub] = [
            GraphStub(stub, layout.frame(f"s{index}") if layout else None)
            for index, stub in enumerate(scene.stubs)
        ]
        if layout:
            self.edges += [
                GraphEdge(s.edges[0], layout.path(f"s{index}")) for index, s in enumerate(scene.stubs)
            ]
            for index, lane in enumerate(filter(None, scene.lanes)):
                self.boxes.insert(index, GraphCard(TreeNode("lane", lane, id=""), Card(), True, identify, {}))
                self.boxes[index].frame = layout.frame(f"lane{index}")


def _subject(node: TreeNode) -> Op | Value | None:
    """What a click on a card selects. A click on a group opens it instead."""
    if node.kind == "op" or node.chooser:
        return node.chooser or node.ops[0]
    return None if node.expand else next(iter([*node.values, *(f.targets[0] for f in node.flows)]), None)


def _tip(lines: list[str], rest: str) -> str:
    """The first few lines, and how many more there are."""
    more = [f"and {len(lines) - _MOST_IN_TIP} {rest}"] if lines[_MOST_IN_TIP:] else []
    return "\n".join([*lines[:_MOST_IN_TIP], *more])
