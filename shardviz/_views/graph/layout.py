"""Graphviz places the cards of a scene that is not a column. The browser draws what is in them."""

import json

from msgspec import Struct

from ..protocol import Runs
from .cards import Card, Cards
from .dot import assemble, name_of
from .engine import LayoutEngine
from .node import TreeNode
from .scene import Scene, Stub

# These match widgets/graph/graph.css.
_CHARACTER, _LINE, _PADDING = 6.7, 16, 10


def _length(runs: Runs) -> int:
    """The number of characters in a line."""
    return sum(len(text) for text, _ in runs)


def _size(card: Card) -> tuple[float, float]:
    """The width and the height that a card needs, in pixels."""
    lines = [*map(_length, card.lines), *(_length(runs) + 2 for runs, _ in card.traffic)]
    lines += [len(", ".join(f"{n} {kind}" for kind, n in card.changes.items()))] * bool(card.changes)
    marks = sum(len(text) + 1.5 for text in (card.note, card.times, card.aside) if text)
    title = len(card.title) * 1.12 + marks + 5.5
    return max([title, *lines]) * _CHARACTER + 2 * _PADDING, (1 + len(lines)) * _LINE + _PADDING


class Spline(Struct):
    """An edge's curve up to the base of its arrow, and the arrow's tip."""

    points: list[list[float]]
    head: list[float] | None


class GraphLayout:
    """Positions in pixels, from the top left. Things are named as `assemble` names them."""

    def __init__(self, scene: Scene, cards: Cards, engine: LayoutEngine) -> None:
        def sized(thing: TreeNode | Stub) -> dict[str, str]:
            size = (len(thing.label) * 6.1 + 16, 18) if isinstance(thing, Stub) else _size(cards[thing])
            width, height = (f"{points / 72:.3f}" for points in size)
            return {"label": "", "fixedsize": "true", "width": width, "height": height}

        def box(thing: TreeNode | str) -> dict[str, str]:
            lengths = [len(thing)] if isinstance(thing, str) else _title_lengths(cards[thing])
            # The browser writes the label. This only keeps room for it.
            label = "\\n".join("n" * min(length + 6, 56) for length in lengths)
            return {"label": label, "fontsize": "13", "fontname": "Courier", "margin": "12"}

        drawn = json.loads(engine.draw(assemble(scene, sized, box, lambda _: {}).source, "json0"))
        *_, self.width, self.height = map(float, drawn.get("bb", "0,0,0,0").split(","))
        self._objects = {entry["name"]: entry for entry in drawn.get("objects", ())}
        self._splines = {entry["id"]: entry.get("pos", "") for entry in drawn.get("edges", ())}

    def frame(self, thing: TreeNode | str) -> list[float]:
        name = thing if isinstance(thing, str) else name_of(thing)
        if entry := self._objects.get(f"cluster_{name}"):
            left, bottom, right, top = map(float, entry.get("bb", "0,0,0,0").split(","))
            return [round(n, 1) for n in (left, self.height - top, right - left, top - bottom)]
        entry = self._objects[name]
        x, y = map(float, entry["pos"].split(","))
        w, h = float(entry["width"]) * 72, float(entry["height"]) * 72
        return [round(n, 1) for n in (x - w / 2, self.height - y - h / 2, w, h)]

    def path(self, edge: str) -> Spline:
        """Graphviz gives the tip of the arrow, marked `s` or `e`, and then the curve up to its base."""
        points, tip, at_start = [], None, False
        for word in self._splines[edge].split():
            *mark, x, y = word.split(",")
            point = [round(float(x), 1), round(self.height - float(y), 1)]
            if mark:
                tip, at_start = point, mark[0] == "s"
            else:
                points.append(point)
        return Spline(points[::-1] if at_start else points, tip)


def _title_lengths(card: Card) -> list[int]:
    """The number of characters in each line of a box's title."""
    title = len(card.title) + len(card.note) + len(card.times) + 2 * bool(card.findings)
    return [title + 12 * len(card.changes), *(_length(runs) - 4 for runs, _ in card.traffic)]
