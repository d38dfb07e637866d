"""Follows a spec back to where the user wrote it, and gives the edits that would grant a wish there.

These are guesses, ranked by how well the names around a place agree with those of the wish. A rerun checks them.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

import jax
from asttokens.util import replace as spliced

from ..._analysis.dataflow import grouped
from ..._lazy import once, remembered
from ..._model import Frame, Mesh
from ..._xla.jax_objects import spec_entries
from .documents import Document, Piece, TextEdit
from .makings import SpecMaking
from .wishes import Entries, Wish

# How sure each way is, before names count: the spec itself, an entry of a table, and a sequence that merely looks like it.
_WRITTEN, _IN_A_TABLE, _LOOKS_LIKE = 3.0, 3.5, 1.0
# How much it counts to be inside the constraint's own call, to bear an array's name, and to have its shape nearby.
_INSIDE, _NAMED, _PARTLY_NAMED, _SHAPED = 4.0, 3.0, 1.5, 1.0
_MOST_MAKINGS = 40

# Each dimension that changes, with its old axes and its new.
_Changed = Sequence[tuple[int, tuple[str, ...], tuple[str, ...]]]


class Option(NamedTuple):
    """One way to grant a wish."""

    edits: frozenset[TextEdit]
    score: float
    # Whether it is an entry of a table of rules, which many specs follow.
    is_rule: bool = False


def ranked(options: Iterable[Option]) -> list[Option]:
    """The likeliest first."""
    return sorted(options, key=lambda option: -option.score)


class SpecPlaces:
    """The places in some documents where specs are written.

    Args:
        documents: By file.
        makings: Each call of `PartitionSpec` in a run of that code.
        mesh: The mesh that the change is for.
        shared: The specs that something has which is to stay as it is.
    """

    def __init__(
        self,
        documents: Mapping[str, Document],
        makings: Sequence[SpecMaking],
        mesh: Mesh,
        shared: set[Entries],
    ) -> None:
        self._documents, self._mesh, self._shared = documents, mesh, shared
        self._makings = grouped(makings, lambda making: self._splitting(making.entries))

    def options(self, wish: Wish) -> list[Option]:
        """The ways to grant a wish, the likeliest first."""
        if wish.new is None:
            return ranked(self._removals(wish))
        best: dict[frozenset[TextEdit], Option] = {}
        for old in (old for old in wish.olds if old != wish.new):
            scored = [(self._affinity_of(making, wish), making) for making in self._makings.get(old, ())]
            for affinity, making in sorted(scored, key=lambda pair: -pair[0])[:_MOST_MAKINGS]:
                for option in self._from_making(making, old, wish, affinity):
                    known = best.get(option.edits)
                    if option.edits and option.score > (known.score if known else -1):
                        best[option.edits] = option
        inside = [
            option for option in best.values() if option.score >= _WRITTEN + _INSIDE and not option.is_rule
        ]
        if wish.is_mapped and inside[1:]:
            edits = frozenset(edit for option in inside for edit in option.edits)
            best[edits] = Option(edits, max(option.score for option in inside) + 0.1)
        return ranked(best.values())

    def _calls_at(self, frame: Frame) -> list[Piece]:
        """The calls at a frame, the innermost first."""
        document = self._documents.get(frame.file)
        return [piece for piece in document.at(frame) if piece.is_call] if document else []

    def _splitting(self, entries: Iterable[tuple[str, ...]]) -> Entries:
        """Entries as a wish has them: without the axes of one device."""
        return spec_entries(jax.P(*entries), self._mesh.shape)

    def _axes(self, piece: Piece) -> tuple[str, ...] | None:
        """The mesh axes that a piece lists. None if it is anything else."""
        if piece.items is None and piece.value is None:
            return ()
        names = [item.value for item in ([piece] if piece.items is None else piece.items)]
        is_entry = not piece.is_call and all(isinstance(n, str) and n in self._mesh.shape for n in names)
        return tuple(names) if is_entry else None

    def _is_computed(self, items: list[Piece], dimension: int) -> bool:
        """Whether a spec has an entry for the dimension, and that is no plain list of mesh axes."""
        return dimension < len(items) and self._axes(items[dimension]) is None

    def _affinity_of(self, making: SpecMaking, wish: Wish) -> float:
        """How much speaks for a making being that of the wish's spec."""
        calls = [call for frame, _ in making.calls for call in self._calls_at(frame)[:1]]
        uses = [use for call in calls[:1] for use in self._uses(call)]
        by_place = max((self._affinity(piece, wish) for piece in (*calls, *uses)), default=0)
        by_words = _PARTLY_NAMED * bool(making.words.intersection(wish.path[:2]))
        by_shape = _SHAPED * (wish.shape in making.shapes)
        return by_place + by_words + by_shape + 0.5 * bool(wish.shape and making.length == len(wish.shape))

    @remembered
    def _affinity(self, piece: Piece, wish: Wish) -> float:
        """How much speaks for a piece being about the wish: its place, and the names around it."""
        around = list(piece.outward())
        sites = [call for frame in wish.site[:3] for call in self._calls_at(frame)]
        if any(call in around for call in sites):
            return _INSIDE
        # At a site, the spec comes after the array. A `shard_map` may have its specs from the lines above.
        hints = {
            word for call in sites for word in call.words - (call.items[0].words if call.items else set())
        }
        keys = [each.key for each in around if each.key]
        if hints.intersection(keys) or set(keys[:2]).intersection(wish.path[:1]):
            named = _NAMED
        else:
            parts = {part for key in keys for part in key.lower().split("_")}
            named = _PARTLY_NAMED * min(1.5, sum(word.lower() in parts or word in keys for word in wish.path))
        shape = r",\s*".join(map(str, wish.shape or ()))
        has_shape = bool(shape) and any(re.search(rf"\({shape},?\)", each.text) for each in around[:3])
        return named + _SHAPED * has_shape

    @remembered
    def _uses(self, piece: Piece) -> list[Piece]:
        """Where the constant is read that a piece is the value of, or is wrapped in."""
        constant = piece.constant
        return [
            use
            for use in (piece.document.pieces if constant.key and constant.is_call else ())
            if isinstance(use.node, ast.Name)
            and use.node.id == constant.key
            and isinstance(use.node.ctx, ast.Load)
        ]

    def _from_making(self, making: SpecMaking, old: Entries, wish: Wish, affinity: float) -> Iterator[Option]:
        """The options if this making is that of the wish's spec."""
        assert wish.new is not None
        pairs = enumerate(zip_longest(old, wish.new, fillvalue=()))
        changed = [(d, was, new) for d, (was, new) in pairs if was != new]
        spread: set[str] | None = None if making.calls and making.calls[0][1] else set()
        for frame, lists_them in making.calls:
            for call in self._calls_at(frame)[:1] if lists_them else ():
                assert call.items is not None
                is_starred = any(isinstance(item.node, ast.Starred) for item in call.items)
                if is_starred or len(call.items) < making.length:
                    spread = (spread or set()) | call.words
                    continue
                items = call.items[len(call.items) - making.length :]
                names = {d: items[d].words for d, _, _ in changed if self._is_computed(items, d)}
                if names:
                    yield from self._by_rules(changed, names, affinity)
                yield from self._in_place(call, items, changed, wish, _WRITTEN - bool(names) + affinity, old)
        for names_of_dimensions in making.names:
            given = {d: {name} for d, name in enumerate(names_of_dimensions) if name}
            yield from self._by_rules(
                changed, given, affinity - 0.5 * (len(names_of_dimensions) != making.length)
            )
        for piece in self._sequences.get(old, ()) if spread is not None else ():
            key = next((each.key for each in piece.outward() if each.key), "")
            named = max(self._affinity(piece, wish), _NAMED * (key in (spread or ())) * affinity / _INSIDE)
            yield Option(
                frozenset(self._respelled(piece, piece.items or [], changed)), _LOOKS_LIKE + 2 * named
            )

    def _in_place(
        self,
        call: Piece,
        items: list[Piece],
        changed: _Changed,
        wish: Wish,
        score: float,
        old: Entries,
    ) -> Iterator[Option]:
        """Edits a spec where it is written. If it is a constant's that others share, also writes it out for one use."""
        edits, uses = self._respelled(call, items, changed), self._uses(call)
        # A literal in place of an expression would cut the spec off from the option or the config that it reads.
        computed = [i.text for i in items if self._axes(i) is None and not isinstance(i.node, ast.Name)]
        overwritten = (call.document.text[edit.start : edit.end] for edit in edits)
        if any(text in computed and all(text != edit.text for edit in edits) for text in overwritten):
            return
        is_shared = len(uses) > 1 and old in self._shared
        yield Option(frozenset(edits), score - is_shared)
        constant = call.constant
        if len(uses) > 1 and "\n" not in constant.text:
            text = spliced(
                constant.text, [(e.start - constant.start, e.end - constant.start, e.text) for e in edits]
            )
            for use in uses:
                yield Option(frozenset([use.replaced(text)]), _WRITTEN - 0.5 + self._affinity(use, wish))
                for name in self._constants_like(constant, wish):
                    yield Option(frozenset([use.replaced(name)]), _WRITTEN - 0.4 + self._affinity(use, wish))

    def _constants_like(self, constant: Piece, wish: Wish) -> list[str]:
        """The names of the document's constants that are made as this one is, and have the wanted spec already."""
        frames = (frame for making in self._makings.get(wish.new or (), ()) for frame, _ in making.calls[:1])
        others = (call.constant for frame in frames for call in self._calls_at(frame)[:1])
        maker = constant.text.partition("(")[0]
        return [
            other.key
            for other in others
            if other.key and other.document is constant.document and other.text.startswith(f"{maker}(")
        ]

    def _respelled(self, holder: Piece, items: list[Piece], changed: _Changed) -> list[TextEdit]:
        """The edits that give the entries of a call or a sequence their new axes."""
        document, wanted = holder.document, {d: new for d, _, new in changed}
        # An expression that gave some axes moves with them, since it may give others in another run.
        moving = {was: items[d].text for d, was, _ in changed if was and self._is_computed(items, d)}
        edits = [
            items[d].replaced(moving[new])
            if new in moving
            else self._entry_edit(items[d], was, new, is_rule=False)
            for d, was, new in changed
            if d < len(items)
        ]
        scalar = Piece(document, holder.start, holder.start, parent=holder)
        if more := [document.written(wanted.get(d, ()), scalar) for d in range(len(items), max(wanted) + 1)]:
            if holder.items:
                edits.append(document.inserted(holder.items[-1].end, f", {', '.join(more)}"))
            else:
                # Before a call's keywords, or inside its empty brackets.
                keywords = getattr(holder.node, "keywords", [])
                at = holder.start + holder.text.index(f"{keywords[0].arg}=") if keywords else holder.end - 1
                comma = ", " if keywords else "," * (isinstance(holder.node, ast.Tuple) and len(more) == 1)
                edits.append(document.inserted(at, ", ".join(more) + comma))
        return edits

    def _entry_edit(
        self, piece: Piece, was: tuple[str, ...], new: tuple[str, ...], is_rule: bool
    ) -> TextEdit:
        """Gives one entry its new axes. It keeps those that the program never got, as axes of one device."""
        written = self._axes(piece) or ()
        kept = [axis for axis in written if axis in new or axis not in was]
        if [axis for axis in kept if axis in new] != [axis for axis in new if axis in kept]:
            kept = [*new, *(axis for axis in kept if axis not in new)]
        for position, axis in reversed(list(enumerate(new))):
            if axis not in kept:
                # Before the axis that is to follow it, or else where the mesh has it.
                order = self._mesh.axis_names
                later = [n for n, other in enumerate(kept) if other in new[position:]]
                earliest = max((n + 1 for n, other in enumerate(kept) if other in new[:position]), default=0)
                by_mesh = [
                    n
                    for n, other in enumerate(kept)
                    if n >= earliest and order.index(other) > order.index(axis)
                ]
                kept.insert(min(later + by_mesh, default=len(kept)), axis)
        keeps_brackets = is_rule or len(kept) > 1 or len(written) == 1
        like = piece if keeps_brackets else Piece(piece.document, 0, 0, parent=piece)
        is_same = tuple(kept) == self._axes(piece)
        return piece.replaced(piece.text if is_same else piece.document.written(kept, like))

    @once
    def _entries(self) -> dict[str, list[Piece]]:
        """Each piece that could be a rule, by its key. What was read last comes first, since it overrides the rest."""
        pieces = (piece for document in reversed(list(self._documents.values())) for piece in document.pieces)
        return grouped(
            (piece for piece in pieces if piece.key and self._axes(piece) is not None), lambda p: p.key
        )

    @once
    def _sequences(self) -> dict[Entries, list[Piece]]:
        """Each sequence that could be a spec, by that spec."""

        def spec(piece: Piece) -> Entries | None:
            entries = [self._axes(item) for item in piece.items or ()]
            is_spec = piece.items is not None and not piece.is_call and None not in entries
            return self._splitting(entry or () for entry in entries) if is_spec else None

        return grouped((piece for document in self._documents.values() for piece in document.pieces), spec)

    def _by_rules(
        self,
        changed: _Changed,
        names: Mapping[int, set[str]],
        affinity: float,
    ) -> Iterator[Option]:
        """Edits the rules for the logical names of the changed dimensions."""
        rules = [
            [
                p
                for name in sorted(names.get(d, ()))
                for p in self._entries.get(name, ())
                if set(was) <= set(self._axes(p) or ())
            ]
            for d, was, _ in changed
        ]
        for rank in range(max(map(len, rules)) if all(rules) else 0):
            chosen = [own[min(rank, len(own) - 1)] for own in rules]
            edits = (
                self._entry_edit(piece, was, new, is_rule=True)
                for piece, (_, was, new) in zip(chosen, changed)
            )
            needed = frozenset(edit for edit, piece in zip(edits, chosen) if edit.text != piece.text)
            # A keyword that is None may be anything, unless it stands among rules.
            is_sure = all(
                piece.document.language != "python" or piece.parent or self._axes(piece) for piece in chosen
            )
            yield Option(needed, _IN_A_TABLE + affinity - 0.1 * rank - 0.3 * (not is_sure), is_rule=True)

    def _removals(self, wish: Wish) -> Iterator[Option]:
        """Puts a constraint's array in its place, at each call that leads to it."""
        for depth, frame in enumerate(wish.site):
            for call in self._calls_at(frame)[:1]:
                if call.items and not isinstance(call.items[0].node, ast.Starred):
                    array = call.items[0]
                    is_simple = isinstance(array.node, ast.Name | ast.Call | ast.Subscript | ast.Attribute)
                    is_whole_line = call.parent is None and "\n" not in array.text
                    text = array.text if is_simple or is_whole_line else f"({array.text})"
                    is_own = "constraint" in call.text.partition("(")[0]
                    yield Option(frozenset([call.replaced(text)]), _WRITTEN + is_own - 0.1 * depth)
