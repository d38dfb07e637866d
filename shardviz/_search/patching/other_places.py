"""The edits for the parts of a change that are no spec: the mesh's shape, a donation, and a new constraint."""

import ast
import re
from collections.abc import Iterator, Mapping

from ..._compile.change import Change
from ..._compile.selection import root_name
from ..._model import Frame, Mesh, Sharding
from ..._report.subject import Subject
from .documents import Document, Piece, TextEdit
from .spec_places import Option


def other_options(change: Change, base: Subject, documents: Mapping[str, Document]) -> Iterator[list[Option]]:
    """For each such part, the ways to make it."""
    old = base.given.mesh
    if change.mesh and old and change.mesh.axes != old.axes:
        yield _ranked(_mesh_shapes(old, change.mesh, documents))
    if change.donated:
        names = tuple(
            dict.fromkeys(
                root_name(v.name) for v in base.given.inputs if v.name in change.donated or v.is_donated
            )
        )
        yield _ranked(_donations(base.given.name.removeprefix("jit_"), names, documents))
    for frame, new in change.wrapped.items():
        yield (
            _ranked(_constraints(frame, new, documents[frame.file]))
            if new and frame.file in documents
            else []
        )
    # The level is set before JAX starts, which no edit of a spec's place can do.
    yield from [[]] * bool(change.level)


def _ranked(options: Iterator[Option]) -> list[Option]:
    """The likeliest first."""
    return sorted(options, key=lambda option: -option.score)


def _mesh_shapes(old: Mesh, new: Mesh, documents: Mapping[str, Document]) -> Iterator[Option]:
    """Edits a sequence that is the mesh's shape, or the numbers whose names have its axes' in them."""
    if old.axis_names != new.axis_names:
        return
    sizes = list(old.shape.values())
    # What was read last overrides the rest.
    for age, document in enumerate(reversed(list(documents.values()))):
        by_axis: dict[str, TextEdit] = {}
        for piece in document.pieces:
            if piece.items and not piece.is_call and [item.value for item in piece.items] == sizes:
                edits = (
                    item.replaced(str(n))
                    for item, n in zip(piece.items, new.shape.values())
                    if item.value != n
                )
                around = " ".join(
                    [piece.key, *(each.text for each in piece.outward() if each.is_call)]
                ).lower()
                yield Option(frozenset(edits), 2 + 2 * ("mesh" in around) - 0.01 * age)
            for axis, size in old.axes:
                if (
                    type(piece.value) is int
                    and piece.value == size != new.shape[axis]
                    and axis in re.split(r"[-_.]", piece.key)
                ):
                    by_axis.setdefault(axis, piece.replaced(str(new.shape[axis])))
        if by_axis:
            yield Option(frozenset(by_axis.values()), 2 + len(by_axis) - 0.01 * age)


def _donations(function: str, names: tuple[str, ...], documents: Mapping[str, Document]) -> Iterator[Option]:
    """Adds `donate_argnames` to a function's `jit`, as a call or as a decorator."""
    for document in (
        each for each in documents.values() if each.language == "python" and function in each.text
    ):
        defined = re.search(rf"(?m)^\s*(?:@.*\n\s*)*def {re.escape(function)}\(", document.text)
        for piece in document.pieces:
            is_decorator = not piece.parent and bool(
                defined and defined.start() <= piece.start < defined.end()
            )
            is_on_it = is_decorator or (
                piece.is_call and bool(piece.items and piece.items[0].text == function)
            )
            if (
                is_on_it
                and re.match(r"(?:[\w.]*partial\(\s*)?[\w.]*jit\b", piece.text)
                and "donate" not in piece.text
            ):
                option = f"donate_argnames={document.written(names, Piece(document, 0, 0, items=[], parent=piece))}"
                inside = piece.text[:-1].rstrip().removesuffix(",")
                at = piece.start + len(inside) if piece.is_call else piece.end
                text = f"{', ' * (not inside.endswith('('))}{option}" if piece.is_call else f"({option})"
                yield Option(frozenset([TextEdit(document.file, at, at, text)]), 3)


def _constraints(frame: Frame, new: Sharding, document: Document) -> Iterator[Option]:
    """Wraps an expression in a constraint, with the names that the file has for JAX's things and for a mesh."""

    def name(short: str, long: str) -> str:
        own = (p.node.id for p in document.pieces if isinstance(p.node, ast.Name))
        return next((each for each in own if re.fullmatch(short, each)), long)

    spec = name("P|PartitionSpec", "jax.P") + str(new).removeprefix("P").replace(
        "P.UNCONSTRAINED", "jax.P.UNCONSTRAINED"
    )
    function, named = (
        name("with_sharding_constraint", "jax.lax.with_sharding_constraint"),
        name("NamedSharding", "jax.NamedSharding"),
    )
    meshes = dict.fromkeys(re.findall(r"NamedSharding\(\s*([\w.]+)", document.text) or ["mesh"])
    for piece in document.at(frame)[-1:]:
        for rank, sharding in enumerate([*(f"{named}({mesh}, {spec})" for mesh in meshes), spec]):
            edits = (
                TextEdit(frame.file, at, at, text)
                for at, text in ((piece.start, f"{function}("), (piece.end, f", {sharding})"))
            )
            yield Option(frozenset(edits), 3 - 0.1 * rank)
