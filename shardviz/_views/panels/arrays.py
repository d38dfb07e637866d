"""The inputs and outputs, in the Memory tab."""

import re
from collections import Counter

from msgspec import Struct

from ..._analysis.cost.memory import ArrayMemory
from .. import charts
from ..graph.cards import type_runs
from ..graph.layers import by_layer
from ..protocol import Answer, Hyperlink, Runs, saved_endpoint
from ..report_view import ReportView
from .panel import Panel

_MOST_TILES = 400


class ArrayRow(Answer):
    """An input or an output. `layer` is the name that it shares with its copies in the other layers."""

    def __init__(self, array: ArrayMemory, layer: str, side: str, view: ReportView) -> None:
        value = array.value
        self.select: Hyperlink = view.identify(value)
        self.name: str = array.name
        self.layer: str = layer
        self.side: str = side
        self.runs: Runs = type_runs(value)
        self.bytes: int | None = array.bytes
        self.copies: int | None = array.replication
        self.devices: int | None = value.sharding.mesh.size if value.sharding else None
        self.donated: bool = value.is_donated


class ArrayTable(Struct):
    rows: list[ArrayRow]
    treemap: charts.Figure | None


class ArraysPanel(Panel):
    @saved_endpoint
    def table(self) -> ArrayTable:
        memory, rows = self._report.memory, []
        for side, arrays in ("input", memory.inputs), ("output", memory.outputs):
            alike = by_layer(arrays, lambda array: array.name, lambda array: array.value.written)
            layers = {array.value: name for name, same in alike for array in same}
            rows += [ArrayRow(array, layers[array.value], side, self._view) for array in arrays]
        return ArrayTable(rows, charts.treemap(_tiles(rows)) if any(row.bytes for row in rows) else None)


def _tiles(rows: list[ArrayRow]) -> list[charts.TreemapTile]:
    """The pytree, with the copies of a layer as one leaf where there are many."""
    tiles: dict[str, charts.TreemapTile] = {}
    layers = Counter(row.layer for row in rows)
    for row in rows:
        name = row.layer if len(rows) > 60 and layers[row.layer] > 1 else row.name
        keys = re.findall(r"\[[^\]]*\]|\.?[^.\[]+", name) or [name]
        split = 2 if keys[0] == "result" and keys[2:] else 1
        leaf = ".".join(key.strip("[].'") for key in keys[split:])
        # The one root is the way back from a tile that fills the map.
        path = ["all arrays", f"{row.side}s", "".join(keys[:split]), *([leaf] if leaf else [])]
        for depth in range(len(path)):
            id = "\n".join(path[: depth + 1])
            tile = tiles.setdefault(id, charts.TreemapTile(id, id.rpartition("\n")[0], path[depth]))
            tile.bytes += row.bytes or 0
        copies = row.copies or 1
        level = 0 if copies == 1 else 2 if copies == row.devices else 1
        tile.select = tile.select or row.select
        tile.colour, tile.note = f"var(--sv-copies-{level})", f" × {copies}"
    return sorted(tiles.values(), key=lambda tile: (-tile.bytes, len(tile.id)))[:_MOST_TILES]
