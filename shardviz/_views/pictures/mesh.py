"""The devices of a mesh on a grid, with its axes along the edges."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..._analysis.cost.network import Network
from ..._model import Axis, Mesh
from ..._words import clipped, counted, metric
from ..palette import Palette
from .canvas import MUTED, Canvas, Coloured, Tint

# Past this a picture shows the first ones, and says so.
MOST_CELLS = 4096
_WIDTH = 250
# For the device at a position: its key, its tint, and more to say of it.
Describe = Callable[[int], tuple[int, Tint, str]]


def axis_runs(axes: Sequence[Axis], palette: Palette, sizes: bool = False) -> Coloured:
    runs = []
    for axis in axes:
        runs += [(" × ", MUTED), (clipped(str(axis), 20) + f"={axis.size}" * sizes, palette.css(axis.name))]
    return runs[1:]


def mesh_runs(mesh: Mesh) -> list[tuple[str, str | None]]:
    """`data=2 × model=4`, each piece with the axis that colours it."""
    runs: list[tuple[str, str | None]] = []
    for name, size in mesh.axes:
        runs += [(" × ", None), (f"{name}={size}", name)]
    return runs[1:]


def tint_along(axes: Sequence[Axis], index: int, palette: Palette) -> Tint:
    """Each axis lays its colour on more strongly the further along it a part is."""
    tint = []
    for axis in reversed(axes):
        index, step = divmod(index, axis.size)
        if axis.size > 1:
            tint.append((palette.css(axis.name), 0.07 + 0.42 / math.sqrt(len(axes)) * step / (axis.size - 1)))
    return tint


def draw_mesh(mesh: Mesh, palette: Palette, describe: Describe) -> Canvas:
    axes = [mesh.axis(name) for name, _ in mesh.shown_axes]
    sizes = [axis.size for axis in axes]
    split = min(range(len(axes) or 1), key=lambda n: abs(math.log(2 * math.prod(sizes[:n]) ** 2 / mesh.size)))
    split = 1 if len(axes) == 2 else split
    columns = math.prod(sizes[split:])
    count = min(mesh.size, MOST_CELLS)
    wrapped = max(columns, mesh.size // columns) > 32 or (columns > 10 and not split)
    if wrapped:
        columns, split = (8 if count <= 64 else 32 if count <= 1024 else 64), 0
    pitch = min(38, _WIDTH / columns)
    rows = -(-count // columns)
    row_pitch = min(pitch, 32, _WIDTH / rows)
    left, top = (22 if split else 2), (22 if axes else 2)
    canvas = Canvas()
    for position, device in enumerate(mesh.device_ids[:count]):
        row, column = divmod(position, columns)
        key, tint, said = describe(position)
        at = ", ".join(f"{a.name}={i}" for a, i in zip(axes, np.unravel_index(position, sizes or [1])))
        process = [f"p{mesh.processes[position]}"] if mesh.processes else []
        owner = f" on process {mesh.processes[position]}" if mesh.processes else ""
        gap = min(3, pitch / 8)
        box = left + column * pitch, top + row * row_pitch, pitch - gap, row_pitch - gap
        canvas.cell(
            box, "device", key, tint, [str(device), *process], f"device {device}{owner}\n{at}\n{said}".strip()
        )
    if axes:
        across = axis_runs(axes[split:], palette, sizes=True) + [(", row by row", MUTED)] * wrapped
        canvas.label_top(left, top, columns * pitch - 1, across, palette.css(axes[-1].name))
    if split:
        down = axis_runs(axes[:split], palette, sizes=True)
        canvas.label_side(top, rows * row_pitch - 1, down, palette.css(axes[0].name))
    if count < mesh.size:
        canvas.text(left, canvas.height + 13, f"the first {count:,} of {mesh.size:,} devices")
    return canvas


def mesh_picture(mesh: Mesh, palette: Palette) -> Canvas:
    axes = [mesh.axis(name) for name in mesh.shape]
    return draw_mesh(mesh, palette, lambda position: (position, tint_along(axes, position, palette), ""))


def hosts_picture(network: Network, palette: Palette) -> Canvas:
    """The mesh with the devices of each host shaded alike, and the links that each axis runs over."""
    mesh, hosts = network.mesh, network.hosts()
    numbers = {host: number for number, host in enumerate(dict.fromkeys(hosts.values()))}

    def describe(position: int) -> tuple[int, Tint, str]:
        host = numbers[hosts[mesh.device_ids[position]]]
        # Five shades, stepped so that hosts in neighbouring rows and columns differ.
        return host, [(MUTED, 0.06 + 0.11 * (host * 2 % 5))], f"host {host}"

    canvas = draw_mesh(mesh, palette, describe)
    caption = f"{counted(len(numbers), 'host')} of {network.hardware.name}, each in one shade"
    canvas.text(2, canvas.height + 14, caption)
    for name in (name for name, size in mesh.axes if size > 1):
        route = network.along(name)
        where = "crosses hosts" if route.crosses_hosts else "stays in a host"
        said = f" {where}: {route.link}, {metric(route.bandwidth, 'B/s')}"
        canvas.text(2, canvas.height + 11, [(clipped(name, 20), palette.css(name)), (said, MUTED)])
    return canvas


def groups_picture(
    mesh: Mesh, groups: Sequence[Sequence[int]], axes: Sequence[str], pairs: bool, palette: Palette
) -> Canvas:
    """A permute's groups are pairs, each a sender and a receiver."""
    group_of = {
        device: index for index, group in enumerate(groups) for device in group[: 1 if pairs else None]
    }
    colour = palette.css(axes[0] if axes else "")

    def describe(position: int) -> tuple[int, Tint, str]:
        index = group_of.get(mesh.device_ids[position])
        if index is None:
            return -1 - position, [], "takes no part"
        group = groups[index]
        said = (
            f"sends to {group[-1]}" if pairs else f"group {index}: {clipped(', '.join(map(str, group)), 80)}"
        )
        return index, [(colour, 0.12 + 0.45 * index / max(1, len(groups) - 1))], said

    return draw_mesh(mesh, palette, describe)
