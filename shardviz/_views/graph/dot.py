"""A scene as a `graphviz.Digraph`: with labels for SVG, or as bare boxes for the explorer to fill."""

from collections.abc import Callable
from typing import Any

import graphviz

from ..._analysis.dataflow import grouped
from ..._model import Program
from ..palette import Palette
from ..pictures.canvas import as_text
from ..protocol import Runs
from . import engine
from .cards import Card, Cards, Marks
from .node import TreeNode
from .scene import Edge, Scene, Stub
from .tree import Tree

Attributes = dict[str, str]
_FONT = "Helvetica,Arial,sans-serif"
_FILLS = {"input": "#eef4ff", "output": "#eef4ff", "group": "#f3f4f8", "region": "#f3f4f8", "flow": "#f6f0ff"}
_STYLES = {"use": "solid", "flow": "dashed", "control": "dotted"}


def name_of(node: TreeNode) -> str:
    return "n" + node.id.replace(".", "_")


def assemble(
    scene: Scene,
    node_attributes: Callable[[TreeNode | Stub], Attributes],
    box_attributes: Callable[[TreeNode | str], Attributes],
    edge_attributes: Callable[[Edge], Attributes],
) -> Any:
    """Nodes are named after their ids, stubs `s0`, `s1`..., and edges have the ids `e0`, `e1`...

    A box is an open node, or the name of a lane of devices.
    """
    graph = graphviz.Digraph("program", node_attr={"shape": "box"}, edge_attr={"arrowsize": "0.6"})
    graph.graph_attr.update(ranksep="0.34", nodesep="0.25", newrank="true", nslimit="6", mclimit="0.6")
    shown, boxes = set(scene.nodes), set(scene.boxes)
    stubs = grouped(enumerate(scene.stubs), lambda numbered: numbered[1].at)

    def fill(target: Any, nodes: list[TreeNode]) -> None:
        for node in nodes:
            if node in boxes:
                with target.subgraph(name=f"cluster_{name_of(node)}") as box:
                    box.attr(**box_attributes(node))
                    fill(box, node.children)
            elif node in shown:
                target.node(name_of(node), **node_attributes(node))
                for index, stub in stubs.get(node, ()):
                    target.node(f"s{index}", **node_attributes(stub))

    lanes = scene.lanes
    fill(graph, lanes.pop("", []))
    for index, (lane, nodes) in enumerate(lanes.items()):
        with graph.subgraph(name=f"cluster_lane{index}") as box:
            box.attr(**box_attributes(lane))
            fill(box, nodes)
    for index, edge in enumerate(scene.edges):
        ends = [name_of(edge.source), name_of(edge.target)]
        turned = {"dir": "back"} if edge.backward else {}
        graph.edge(*ends[:: -1 if edge.backward else 1], id=f"e{index}", **turned, **edge_attributes(edge))
    for index, stub in enumerate(scene.stubs):
        ends = [f"s{index}", name_of(stub.at)][:: 1 if stub.incoming else -1]
        graph.edge(*ends, id=f"s{index}", **edge_attributes(stub.edges[0]))
    return graph


def _label(text: str) -> str:
    """Escapes text. Graphviz reads `\\N` and its like even in HTML labels, and fails on a `]` just before a tag."""
    return as_text(text, quote=False).replace("\\", "\\\\").replace("]", "&#93;") or " "


def _html(card: Card, palette: Palette) -> str:
    """A card as one of Graphviz's HTML labels."""

    def line(runs: Runs) -> str:
        return "".join(
            f'<FONT COLOR="{palette.hex(axis)}"><B>{_label(text)}</B></FONT>' if axis else _label(text)
            for text, axis in runs
            if text
        )

    alert = '<FONT COLOR="#c0262d"><B> !</B></FONT>' * any(f.severity == "problem" for f in card.findings)
    aside = " ".join(filter(None, [card.note, card.times, card.aside]))
    rows = [f'<TD><B>{_label(card.title)}</B><FONT COLOR="#667085">  {_label(aside)}</FONT>{alert}</TD>']
    rows += [f"<TD>{line(runs)}</TD>" for runs in card.lines]
    rows += [f'<TD BGCOLOR="#fff1cf">{line(runs)}</TD>' for runs, _ in card.traffic]
    table = "".join(f"<TR>{row}</TR>" for row in rows)
    return f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{table}</TABLE>>'


def opening_digraph(tree: Tree, marks: Marks) -> Any:
    """The graph as the explorer first shows it, with its labels."""
    scene = Scene(tree, tree.root, None, not tree.is_small, marks.must_show)
    palette, cards = Palette(tree.program.meshes), Cards(scene, marks)

    def node(thing: TreeNode | Stub) -> Attributes:
        if isinstance(thing, Stub):
            return {"label": f"<{_label(thing.label)}>", "shape": "plain", "fontcolor": "#667085"}
        card = cards[thing]
        fill = "#ffe2a0" if card.is_collective else _FILLS.get(thing.kind, "white")
        borders = "2" if card.is_collective else "1"
        return {"label": _html(card, palette), "fillcolor": fill, "peripheries": borders}

    def box(thing: TreeNode | str) -> Attributes:
        label = f"<{_label(thing)}>" if isinstance(thing, str) else _html(cards[thing], palette)
        return {"label": label, "labeljust": "l", "style": "rounded", "color": "#aab2c0"}

    def edge(edge: Edge) -> Attributes:
        colours = dict.fromkeys(map(palette.hex, edge.values[0].axis_names))
        return {"color": ":".join(colours) or "#98a2b3", "style": _STYLES[edge.style]}

    graph = assemble(scene, node, box, edge)
    graph.graph_attr.update(fontname=_FONT, fontsize="11", bgcolor="white", pad="0.15")
    if cards[scene.root].traffic:
        graph.graph_attr.update(label=_html(cards[scene.root], palette), labelloc="t")
    graph.node_attr.update(fontname=_FONT, fontsize="10", margin="0.1,0.04", height="0.3")
    graph.node_attr.update(style="rounded,filled", color="#aab2c0", fillcolor="white")
    return graph


def draw_program(program: Program, format: str) -> Any:
    """A program's graph, as Graphviz's `Digraph` or as SVG."""
    digraph = opening_digraph(Tree(program), Marks())
    return engine.draw(digraph.source, "svg") if format == "svg" else digraph
