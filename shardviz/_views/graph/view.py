"""A scene as the JSON that widgets/graph/view.js draws."""

from collections.abc import Callable, Mapping
from typing import Any

from ..._model import Op, Value
from .cards import Cards, Marks, by_weight, stub_ends, stub_label, type_runs
from .engine import Layouts
from .layout import Layout
from .node import Node
from .scene import Edge, Scene, Stub

Json = dict[str, Any]
_MOST_IN_TIP = 8


def view_json(
    scene: Scene, marks: Marks, identify: Callable[[Any], str], numbers: Mapping[Value, int], engine: Layouts
) -> Json:
    """A column has no positions, because the browser fits it to the room that it has."""
    cards = Cards(scene, marks)
    rows = {node: row for row, node in enumerate(scene.rows)}

    def described(node: Node, is_box: bool = False) -> Json:
        card, op = cards[node], node.ops[0] if node.kind == "op" else None
        held = node.all_ops if not is_box else node.ops if op else []
        values = [] if is_box else [*node.values, *(target for flow in node.flows for target in flow.targets)]
        return {
            "id": node.id,
            "row": rows.get(node),
            "kind": "collective" if card.is_collective and not is_box else node.kind,
            "role": op.role if op else node.label if node.kind == "region" else "",
            "lineage": op and op.lineage,
            "title": card.title,
            "label": node.label,
            "note": card.note,
            "count": node.count,
            "times": card.times,
            "aside": card.aside,
            "lines": None if is_box else card.lines,
            "opens": bool(node.expand),
            "traffic": [{"runs": runs, "select": [*map(identify, alike)]} for runs, alike in card.traffic],
            "findings": [
                {"title": f.title, "severity": f.severity, "select": identify(f)} for f in card.findings
            ],
            "changes": card.changes,
            "select": (subject := _subject(node)) and identify(subject),
            "ops": sorted(each.index for each in held),
            "values": sorted(numbers.get(value, -1) for value in values),
        }

    view: Json = {
        "column": scene.is_column,
        "nodes": [described(node) for node in scene.nodes],
        "boxes": [described(node, is_box=True) for node in scene.boxes],
        "around": described(scene.root, is_box=True),
        "edges": [_edge(edge) for edge in scene.edges],
        "stubs": [_stub(stub) for stub in scene.stubs],
    }
    if not scene.is_column:
        _add_positions(view, scene, Layout(scene, cards, engine))
    return view


def _subject(node: Node) -> Op | Value | None:
    if node.kind == "op" or node.chooser:
        return node.chooser or node.ops[0]
    return None if node.expand else node.values[0] if node.values else node.flows[0].targets[0]


def _carried(values: list[Value]) -> Json:
    kinds = by_weight(values) or values[:1]
    sharding = kinds[0].sharding
    more = [f"and {len(kinds) - _MOST_IN_TIP} more types"] if kinds[_MOST_IN_TIP:] else []
    return {
        "axes": list(dict.fromkeys(axis.name for axis in (sharding.axes if sharding else ()))),
        "runs": type_runs(kinds[0]),
        "spec": str(sharding) if sharding and sharding.mesh.named else "",
        "others": len(kinds) - 1,
        "tip": "\n".join([*(value.written for value in kinds[:_MOST_IN_TIP]), *more]),
    }


def _edge(edge: Edge) -> Json:
    ends = {"from": edge.source.id, "to": edge.target.id}
    return ends | {"style": edge.style, "lane": edge.lane} | _carried(edge.values)


def _stub(stub: Stub) -> Json:
    """Its type is that of the array that its label names."""
    ends = stub_ends(stub)
    listed = [f"{name}: {value.written}" for name, _, value in ends[:_MOST_IN_TIP]]
    more = [f"and {len(ends) - _MOST_IN_TIP} more"] if ends[_MOST_IN_TIP:] else []
    return _carried([ends[0][2]]) | {
        "tip": "\n".join([*listed, *more]),
        "label": stub_label(stub, ends),
        "at": stub.at.id,
        "incoming": stub.incoming,
        "terminal": all(node.values for node in stub.others),
        "ends": list(dict.fromkeys(node.id for _, node, _ in ends)),
    }


def _add_positions(view: Json, scene: Scene, layout: Layout) -> None:
    view.update(width=layout.width, height=layout.height)
    for node, entry in zip(scene.nodes + scene.boxes, view["nodes"] + view["boxes"]):
        entry["frame"] = layout.frame(node)
    for index, entry in enumerate(view["edges"]):
        entry.update(layout.path(f"e{index}"))
    for index, (stub, entry) in enumerate(zip(scene.stubs, view["stubs"])):
        entry["frame"] = layout.frame(f"s{index}")
        view["edges"].append(_edge(stub.edges[0]) | layout.path(f"s{index}"))
    lanes = dict.fromkeys(n.ops[0].lane for n in scene.root.children if n.kind == "op" and n.ops[0].lane)
    blank = {"id": "", "kind": "lane", "ops": [], "values": [], "traffic": [], "findings": [], "changes": {}}
    view["boxes"][:0] = [
        blank | {"label": lane, "frame": layout.frame(f"lane{index}")} for index, lane in enumerate(lanes)
    ]
