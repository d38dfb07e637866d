"""The edits for the parts of a change that are no spec: the mesh's shape, a donation, a level and a new constraint."""

import ast
import re
from collections.abc import Iterator, Mapping

from ..._analysis.state import donation_option
from ..._compile.change import SET_LEVEL, Change
from ..._model import Frame, Mesh, Sharding
from ..._report.subject import Subject
from .documents import Document, TextEdit
from .spec_places import Option, ranked

_JIT = re.compile(r"(?:[\w.]*partial\(\s*)?[\w.]*jit\b")


def other_options(change: Change, base: Subject, documents: Mapping[str, Document]) -> Iterator[list[Option]]:
    """For each such part, the ways to make it."""
    old = base.given.mesh
    if change.mesh and old and change.mesh.axes != old.axes:
        yield ranked(_mesh_shapes(old, change.mesh, documents))
    if change.donated:
        option = donation_option(base.given, change.donated, base.jit)[0]
        yield ranked(_donations(base.given.name.removeprefix("jit_"), option, documents))
    for frame, new in change.wrapped.items():
        document = documents.get(frame.file)
        yield ranked(_constraints(frame, new, document)) if new and document else []
    if change.level:
        yield ranked(_levels(change.level, documents))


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
                pairs = zip(piece.items, new.shape.values())
                edits = (item.replaced(str(size)) for item, size in pairs if item.value != size)
                calls = (each.text for each in piece.outward() if each.is_call)
                around = " ".join([piece.key, *calls]).lower()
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


def _donations(function: str, option: str, documents: Mapping[str, Document]) -> Iterator[Option]:
    """Adds the option that donates to a function's `jit`, as a call or as a decorator."""
    python = (each for each in documents.values() if each.language == "python" and function in each.text)
    for document in python:
        defined = re.search(rf"(?m)^\s*(?:@.*\n\s*)*def {re.escape(function)}\(", document.text)
        for piece in document.pieces:
            is_decorator = not piece.parent and defined and defined.start() <= piece.start < defined.end()
            is_call_on_it = piece.is_call and piece.items and piece.items[0].text == function
            if (is_decorator or is_call_on_it) and _JIT.match(piece.text) and "donate" not in piece.text:
                inside = piece.text[:-1].rstrip().removesuffix(",")
                at = piece.start + len(inside) if piece.is_call else piece.end
                text = f"{', ' * (not inside.endswith('('))}{option}" if piece.is_call else f"({option})"
                yield Option(frozenset([document.inserted(at, document.with_its_quotes(text))]), 3)


def _levels(level: str, documents: Mapping[str, Document]) -> Iterator[Option]:
    """Sets the optimization level on a new line, after an import of JAX."""
    python = (each for each in documents.values() if each.language == "python")
    for rank, document in enumerate(python):
        if found := re.search(r"(?m)^import (?:[\w. ]+, *)*jax(?:,.*?| *#.*?| *)(\r?\n)", document.text):
            line = document.with_its_quotes(SET_LEVEL.format(level)) + found[1]
            yield Option(frozenset([document.inserted(found.end(), line)]), 3 - 0.01 * rank)


def _constraints(frame: Frame, new: Sharding, document: Document) -> Iterator[Option]:
    """Wraps an expression in a constraint, with the names that the file has for JAX's things and for a mesh."""

    def name(short: str, long: str) -> str:
        own = (p.node.id for p in document.pieces if isinstance(p.node, ast.Name))
        return next((each for each in own if re.fullmatch(short, each)), long)

    entries = str(new).removeprefix("P").replace("P.UNCONSTRAINED", "jax.P.UNCONSTRAINED")
    spec = name("P|PartitionSpec", "jax.P") + entries
    function = name("with_sharding_constraint", "jax.lax.with_sharding_constraint")
    named = name("NamedSharding", "jax.NamedSharding")
    meshes = dict.fromkeys(re.findall(r"NamedSharding\(\s*([\w.]+)", document.text) or ["mesh"])
    for piece in document.at(frame)[-1:]:
        for rank, sharding in enumerate([*(f"{named}({mesh}, {spec})" for mesh in meshes), spec]):
            edits = (
                document.inserted(piece.start, f"{function}("),
                document.inserted(piece.end, f", {sharding})"),
            )
            yield Option(frozenset(edits), 3 - 0.1 * rank)
