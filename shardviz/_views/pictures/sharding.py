"""An array as tiles, each with the devices that hold it, and the mesh beside or below them."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..._model import ArrayType, Axis, Sharding
from ..._model.mesh import ways
from ..._words import clipped, number_ranges
from ..palette import Palette
from .canvas import MUTED, Canvas, Coloured, Tint
from .mesh import MOST_CELLS, axis_runs, draw_mesh, tint_along

_WIDTH, _HEIGHT = 232, 132
_MOST_PANELS = 8
_MOST_ALONG = 64


class _Tiles:
    """The parts of one array, numbered in row-major order, and their picture."""

    def __init__(self, type_: ArrayType, sharding: Sharding, palette: Palette) -> None:
        self.type, self.sharding, self.palette = type_, sharding, palette
        self.shape = type_.shape or ()
        self.counts = [ways(sharding.axes_of(d)) for d in range(len(self.shape))]
        self.tile_of: list[int] = sharding.mesh.index_along(sharding.axes).tolist()
        self.holders: dict[int, list[int]] = {}
        for device, tile in zip(sharding.mesh.device_ids, self.tile_of):
            self.holders.setdefault(tile, []).append(device)

    def span(self, dimension: int, part: int) -> tuple[int, int] | None:
        size = self.shape[dimension]
        if size is None:
            return None
        step = -(-size // self.counts[dimension])
        return min(part * step, size), min((part + 1) * step, size)

    def span_text(self, dimension: int, part: int) -> str:
        span = self.span(dimension, part)
        if self.counts[dimension] == 1:
            return ":"
        return f"{span[0]}:{span[1]}" if span else f"part {part}"

    def parts(self, tile: int) -> list[int]:
        return [tile // math.prod(self.counts[d + 1 :]) % count for d, count in enumerate(self.counts)]

    def describe(self, tile: int) -> str:
        return "[" + ", ".join(self.span_text(d, part) for d, part in enumerate(self.parts(tile))) + "]"

    def tint(self, tile: int) -> Tint:
        return tint_along(self.sharding.axes, tile, self.palette) or [(MUTED, 0.1)]

    def edges(self, dimension: int | None, length: float) -> list[float]:
        """Where each tile starts. A short last tile is drawn short, and an empty one as a sliver."""
        if dimension is None:
            return [0, length]
        spans = [self.span(dimension, part) for part in range(min(self.counts[dimension], _MOST_ALONG))]
        sizes = [span[1] - span[0] if span else 1 for span in spans]
        weights = [max(size / (max(sizes) or 1), 0.25) for size in sizes]
        return [0, *(length * total / sum(weights) for total in itertools.accumulate(weights))]

    def caption(self, dimension: int) -> Coloured:
        axes = self.sharding.axes_of(dimension)
        label = f"dim {dimension}: " if len(self.shape) > 2 else ""
        return [
            (label + self.type.size_text(dimension) + " @" * bool(axes), MUTED),
            *axis_runs(axes, self.palette),
        ]

    def panel(
        self, fixed: dict[int, int], down: int | None, across: int | None, size: tuple[float, float]
    ) -> Canvas:
        canvas = Canvas()
        left, top = (22 if down is not None else 2), (22 if across is not None else 2) + 13 * bool(fixed)
        xs, ys = self.edges(across, size[0]), self.edges(down, size[1])
        widths, heights = np.diff(xs).tolist(), np.diff(ys).tolist()
        gap = min(2, widths[0] / 8, heights[0] / 8)
        for row, column in np.ndindex(len(heights), len(widths)):
            parts = [
                row if d == down else column if d == across else fixed.get(d, 0)
                for d in range(len(self.shape))
            ]
            tile = sum(part * math.prod(self.counts[d + 1 :]) for d, part in enumerate(parts))
            devices = self.holders.get(tile, [])
            box = left + xs[column], top + ys[row], widths[column] - gap, heights[row] - gap
            spans = [self.span(d, part) for d, part in enumerate(parts)]
            empty = any(span and span[0] == span[1] for span in spans)
            ids = number_ranges(devices)
            label = ids if len(ids) * 6.1 < box[2] else f"×{len(devices)}"
            tip = f"{self.describe(tile)}{' (empty)' * empty}\non devices {clipped(ids, 120)}"
            canvas.cell(
                box, "tile", tile, [] if empty else self.tint(tile), [label], tip, empty or None in spans
            )
        if fixed:
            canvas.text(
                left, 9, ", ".join(f"dim {d}: {self.span_text(d, part)}" for d, part in fixed.items()), 9
            )
        if across is not None:
            canvas.label_top(left, top, size[0], self.caption(across), self.colour(across))
        if down is not None:
            canvas.label_side(top, size[1], self.caption(down), self.colour(down))
        return canvas

    def colour(self, dimension: int) -> str:
        axes = self.sharding.axes_of(dimension)
        return self.palette.css(axes[0].name) if axes else MUTED

    def draw(self) -> Canvas:
        """Two dimensions make the grid, split ones first. Further split ones repeat it."""
        rank = len(self.shape)
        shown = sorted(sorted(range(rank), key=lambda d: (self.counts[d] > 1, d))[-2:])
        down, across = [None, None, *shown][-2:]
        outer = [d for d in range(rank) if self.counts[d] > 1 and d not in shown]
        panels = list(
            itertools.islice(itertools.product(*(range(self.counts[d]) for d in outer)), _MOST_PANELS)
        )
        rows = self.counts[down] if down is not None else 1
        height = 34 if down is None else max(_HEIGHT if not outer else 72, min(rows * 15, _WIDTH))
        canvas = Canvas()
        for parts in panels:
            panel = self.panel(dict(zip(outer, parts)), down, across, (_WIDTH if rank else 90, height))
            canvas.place(panel, 0, canvas.height + 6 * bool(canvas.height))
        drawn = len(panels) * math.prod(min(self.counts[d], _MOST_ALONG) for d in shown)
        if drawn < (count := math.prod(self.counts)):
            canvas.text(22, canvas.height + 12, f"the first {min(drawn, MOST_CELLS):,} of {count:,} tiles")
        return canvas


def sharding_picture(
    type_: ArrayType, sharding: Sharding, palette: Palette, *, wide: bool = False, mesh: bool = True
) -> Canvas:
    tiles = _Tiles(type_, sharding, palette)
    canvas = tiles.draw()
    if not mesh:
        return canvas

    def describe(position: int) -> tuple[int, Tint, str]:
        tile = tiles.tile_of[position]
        return tile, tiles.tint(tile), f"holds {tiles.describe(tile)}"

    devices = draw_mesh(sharding.mesh, palette, describe)
    canvas.place(devices, *((canvas.width + 28, 0) if wide else (0, canvas.height + 12)))
    return canvas


def layout_facts(type_: ArrayType, sharding: Sharding, same: Sequence[Axis] = ()) -> str:
    """Such as "8 tiles of [64, 32], each on 2 devices". In a shard_map, the value is the `same` along some axes."""
    count, shape = ways(sharding.axes), type_.shape or ()
    tile = "[" + ", ".join("?" if size is None else str(size) for size in sharding.shard_shape(shape)) + "]"
    uneven = not sharding.divides(shape)
    copies = f"{sharding.replication} devices" if sharding.replication > 1 else "one device"
    if sharding.manual:
        own, shared = (
            ", ".join(str(a) for a in sharding.manual if (a in same) == side) for side in (False, True)
        )
        if not own:
            return f"Every device has the same {tile} along {shared}"
        return f"Each device has its own {tile} along {own}" + f", and the same along {shared}" * bool(shared)
    if sharding.unreduced:
        return f"Each device has a partial {tile} along {', '.join(map(str, sharding.unreduced))}"
    if count == 1:
        return f"Whole on {'all ' * (sharding.replication > 1)}{copies}"
    return f"{count:,} tiles of {'at most ' * uneven}{tile}, each on {copies}"
