"""`show`: the picture of arrays, a sharding or a mesh."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from .._compile.notation import parse_sharding
from .._errors import ShardvizError
from .._model import ArrayType, Mesh, Sharding, Value
from .._words import byte_size, clipped, listed
from .._xla.jax_objects import array_type, read_jax_mesh, read_jax_sharding
from .palette import Palette
from .pictures.canvas import INK, Canvas
from .pictures.mesh import mesh_picture, mesh_runs
from .pictures.plain_output import gallery, image_tag
from .pictures.sharding import layout_facts, sharding_picture

_MOST_PICTURES = 12


@dataclass
class _ShownArray:
    name: str
    runs: list[tuple[str, str | None]]
    facts: str
    canvas: Canvas


class Picture:
    """What `show` returns. As the value of a notebook cell, it draws each array's parts and the devices that hold them.

    It is plain output, so it stays in a notebook that is reopened without its kernel. Printed, it is a line of text
    for each layout.

    Examples:
        >>> print(sv.show(x))
        bf16[8192@data, 1024]: P("data") · 8 tiles of [1024, 1024], each on one device · 2 MiB per device
    """

    def __init__(self, entries: list[_ShownArray], palette: Palette, notes: Sequence[str] = ()) -> None:
        self._entries, self._palette, self._notes = entries, palette, notes

    def __repr__(self) -> str:
        lines = (f"{e.name} {''.join(text for text, _ in e.runs)}: {e.facts}".strip() for e in self._entries)
        return "\n".join([*lines, *self._notes]).strip()

    def to_svg(self) -> str:
        """Returns the picture as the text of an SVG file.

        Examples:
            >>> sv.show(mesh).to_svg()
            '<svg ...</svg>'
        """
        canvas = Canvas()
        for entry in self._entries:
            runs = [(text, self._palette.css(axis) if axis else INK) for text, axis in entry.runs]
            canvas.text(4, canvas.height + 18, [(f"{entry.name}  " * bool(entry.name), INK), *runs], 12)
            canvas.text(4, canvas.height + 13, entry.facts)
            canvas.place(entry.canvas, 4, canvas.height + 6)
        for note in self._notes:
            canvas.text(4, canvas.height + 16, note)
        return canvas.svg(repr(self), background=True)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        figures = [
            (
                self._caption(e),
                e.canvas.svg(e.facts),
                image_tag(e.canvas.svg(e.facts, background=True), e.facts),
            )
            for e in self._entries
        ]
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes)
        return {
            "text/html": gallery(figures) + notes,
            "image/svg+xml": self.to_svg(),
            "text/plain": repr(self),
        }

    def _mime_(self) -> tuple[str, str]:
        """What marimo shows. It would give each form in the bundle a tab."""
        return "text/html", self._repr_mimebundle_()["text/html"]

    def _caption(self, entry: _ShownArray) -> str:
        """A picture's names, type and facts, as HTML."""
        type_ = "".join(
            f'<span style="font-weight:600;color:{self._palette.css(axis)}">{escape(text)}</span>'
            if axis
            else escape(text)
            for text, axis in entry.runs
        )
        name = f"<strong>{escape(entry.name)}</strong><br>" * bool(entry.name)
        return f'{name}<span style="font-family:monospace">{type_}</span><br><small>{escape(entry.facts)}</small>'


def show(x: object, shape: Sequence[int | None] | None = None) -> Picture:
    """Draws which device holds which part of an array, or how a mesh's devices are arranged.

    It reads no array's data, so it works on arrays that other processes hold too. Arrays that are laid out
    alike share a picture, and those that have no sharding, such as NumPy's, are named in a note.

    Args:
        x: An array, a `jax.ShapeDtypeStruct`, a `Value` or a pytree of those; a mesh; or a sharding, which needs
            `shape`. A bare `PartitionSpec` needs the mesh of `jax.set_mesh`.
        shape: The array's shape, where `x` is a sharding.

    Returns:
        The picture, which a notebook shows as the value of a cell.

    Examples:
        >>> sv.show(NamedSharding(mesh, P("data")), (64, 128))
        [64@data, 128]: P("data") · 8 tiles of [8, 128], each on one device
    """
    import jax

    if isinstance(x, Mesh | jax.sharding.Mesh | jax.sharding.AbstractMesh):
        mesh = read_jax_mesh(x)
        palette = Palette([mesh])
        return Picture(
            [_ShownArray("", mesh_runs(mesh), f"{mesh.size:,} devices", mesh_picture(mesh, palette))], palette
        )
    unplaced: list[str] = []
    if isinstance(x, str | Sharding | jax.sharding.Sharding | jax.sharding.PartitionSpec):
        layouts = {_with_shape(x, shape): [""]}
    else:
        layouts = {}
        for path, leaf in _leaves(x):
            name = leaf.name if isinstance(leaf, Value) else path
            if layout := _layout_of(leaf):
                layouts.setdefault(layout, []).append(name)
            elif hasattr(leaf, "shape"):
                unplaced.append(clipped(name, 44))
    if not layouts:
        raise ShardvizError(
            f"This {type(x).__name__} holds no array that has a sharding. Place it with jax.device_put first."
        )
    palette = Palette(sharding.mesh for _, sharding in layouts)
    largest = sorted(layouts, key=lambda layout: -(layout[0].bytes() or 0))[:_MOST_PICTURES]
    # Several pictures have the devices under the tiles, so that three fit side by side on a projector.
    wide = len(largest) == 1
    entries = [
        _entry(*layout, names, palette, wide) for layout, names in layouts.items() if layout in largest
    ]
    notes = []
    if left_out := len(layouts) - len(entries):
        notes.append(f"{left_out:,} smaller layouts are left out. Pass a part of the pytree.")
    if unplaced:
        notes.append(f"Not drawn, for lack of a sharding: {listed(unplaced, 6)}. jax.device_put gives one.")
    return Picture(entries, palette, notes)


def _leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf with its path. JAX sorts a dict's keys, and this keeps them in the user's order."""
    import jax

    children: list[tuple[Any, Any]] = (
        [((jax.tree_util.DictKey(key),), child) for key, child in tree.items()]
        if isinstance(tree, dict)
        else jax.tree.leaves_with_path(tree, is_leaf=lambda node: isinstance(node, dict))
    )
    for keys, child in children:
        name = path + jax.tree_util.keystr(keys)
        yield from (
            _leaves(child, name) if isinstance(tree, dict) or isinstance(child, dict) else [(name, child)]
        )


def _entry(
    type_: ArrayType, sharding: Sharding, names: list[str], palette: Palette, wide: bool
) -> _ShownArray:
    """The picture of one layout, under the names of the arrays that have it."""
    size = type_.bytes(sharding)
    facts = [str(sharding), layout_facts(type_, sharding), f"{byte_size(size)} per device" * bool(size)]
    picture = sharding_picture(type_, sharding, palette, wide=wide)
    name = listed((clipped(name, 44) for name in names), 2)
    return _ShownArray(name, type_.pieces(sharding), " · ".join(filter(None, facts)), picture)


def _layout_of(leaf: Any) -> tuple[ArrayType, Sharding] | None:
    """A leaf's type and sharding, or None if it lacks either."""
    sharding = getattr(leaf, "sharding", None)
    if sharding is None or getattr(leaf, "shape", None) is None:
        return None
    type_ = leaf.type if isinstance(leaf, Value) else array_type(leaf)
    return type_, read_jax_sharding(sharding, rank=len(leaf.shape))


def _with_shape(sharding: Any, shape: Any) -> tuple[ArrayType, Sharding]:
    """The type and the sharding for a sharding in any notation and the shape that the user gave with it."""
    import jax
    import numpy as np

    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if shape is None or not all(
        size is None or (isinstance(size, int | np.integer) and size >= 0) for size in sizes
    ):
        raise ShardvizError("A sharding needs the shape of an array, as in sv.show(sharding, (64, 128)).")
    ambient = jax.sharding.get_mesh()
    mesh = None if ambient.empty else read_jax_mesh(ambient)
    found = (
        parse_sharding(sharding, mesh)
        if isinstance(sharding, str)
        else read_jax_sharding(sharding, mesh, len(sizes))
    )
    found.check_rank(len(sizes))
    return ArrayType("", tuple(None if size is None else int(size) for size in sizes)), found
