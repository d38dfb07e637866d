"""The changes to a program's annotations that are worth a trial, each with how promising it is.

A move is promising if it is near a large part of the gap, touches that part's mesh axes, and makes an annotation agree
with the others. That only decides the order of the trials. The compiler says what helps.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

from ..._analysis.inlined import Array
from ..._lazy import remembered
from ..._model.places import Site
from .annotations import Annotation, Annotations, Spec
from .gap import Item

# For some of the program's dimensions: the axes that they have, and those that they get.
Edit = frozenset[tuple[int, tuple[str, ...], tuple[str, ...]]]
# An annotation this many ops from an item is half as likely its cause as one beside it, and one out of reach a tenth.
_HALF_AS_NEAR, _OUT_OF_REACH, _MOST_ARRAYS_SEEN = 8, 0.1, 600
# How much two annotations disagree where one has an axis on a dimension, and the other has that dimension and…
_LEAVES_IT_UNUSED, _HAS_IT_ELSEWHERE, _NEEDS_IT_ELSEWHERE, _HAS_ANOTHER_ORDER = 1.0, 1.5, 0.1, 1.0
# Users make one mistake in a table of rules less often than in one spec.
_WHOLE_DIMENSION = 0.6
# Splitting less seldom helps, and neither does dropping a constraint that agrees with the others.
_FEWER_AXES, _DROPPING = 0.5, 0.35


@dataclass(eq=False)
class Move:
    """New specs for some annotations. None drops a constraint."""

    specs: dict[Annotation, Spec | None]
    edit: Edit
    # How much better the annotations then agree, and how soon to try it.
    agreement: float = 0.0
    promise: float = 0.0


class Moves:
    """Lists the moves of a program."""

    def __init__(self, annotations: Annotations, items: Sequence[Item], can_drop: bool) -> None:
        self._annotations, self._items, self._can_drop = annotations, items, can_drop
        self._sizes = (
            {name: size for name, size in annotations.mesh.axes if size > 1} if annotations.mesh else {}
        )
        self._having: dict[int, list[Annotation]] = defaultdict(list)
        for annotation in annotations.all:
            for dimension in set(annotation.dimensions):
                self._having[dimension].append(annotation)
        self._nearness = [self._near(annotations.nodes_of(item.things)) for item in items]

    def all(self) -> list[Move]:
        """Every move, the most promising first."""
        found: dict[frozenset[tuple[Annotation, Spec | None]], Move] = {}
        for annotation in self._annotations.all:
            for move, weight in self._moves_from(annotation):
                move.promise = weight * self._relevance(move)
                key = frozenset(move.specs.items())
                found[key] = max(found.get(key, move), move, key=lambda each: each.promise)
        return sorted(
            (move for move in found.values() if move.specs and move.promise), key=lambda m: -m.promise
        )

    def _moves_from(self, seed: Annotation) -> Iterator[tuple[Move, float]]:
        """Each other spec for one annotation: for it alone, and for the groups that may share its source."""
        if seed.kind == "constraint" and self._can_drop:
            best = min((self._discord(seed, spec, {}) for spec in self._other_specs(seed)), default=0)
            odds = _odds(self._discord(seed, seed.spec, {}) - best)
            yield Move({seed: None}, frozenset()), _DROPPING * odds
        for spec in self._other_specs(seed):
            changed = [(d, old, new) for d, old, new in zip(seed.dimensions, seed.spec, spec) if old != new]
            edit, fewer = frozenset(changed), _FEWER_AXES if _count(spec) < _count(seed.spec) else 1
            for group, weight in self._groups(seed, edit):
                specs = {
                    one: new for one in group if (new := spec if one is seed else self._edited(one, edit))
                }
                if specs and self._is_safe(specs):
                    gained = sum(
                        self._discord(o, o.spec, {}) - self._discord(o, n, specs) for o, n in specs.items()
                    )
                    share = fewer * weight / math.sqrt(len(specs))
                    yield Move({**specs}, edit, gained), share * _odds(gained / len(specs))

    def _groups(self, seed: Annotation, edit: Edit) -> Iterator[tuple[list[Annotation], float]]:
        """The annotation alone, all with its spec, and all with its dimension, as one logical name would give."""
        sharing = [
            one
            for one in self._annotations.all
            if any((d, old) in zip(one.dimensions, one.spec) for d, old, _ in edit) and not one.is_open
        ]
        sharing += [seed] * (seed not in sharing)
        inner = ("constraint", "shard_map")
        yield [seed], 1
        if seed.kind == "shard_map":
            yield [one for one in sharing if one.sites.keys() == seed.sites.keys()], 1
        yield [one for one in sharing if one.spec == seed.spec], _WHOLE_DIMENSION
        yield [one for one in sharing if (one.kind in inner) == (seed.kind in inner)], _WHOLE_DIMENSION
        yield sharing, _WHOLE_DIMENSION

    def _is_safe(self, specs: Mapping[Annotation, Spec]) -> bool:
        """Whether the program still computes the same. A `shard_map` may only gain an idle axis, on a batch dimension."""
        for one, spec in ((one, spec) for one, spec in specs.items() if one.kind == "shard_map"):
            peers = [other for other in self._annotations.all if other.sites.keys() == one.sites.keys()]
            used = {axis for other in peers for axes in other.spec for axis in axes}
            for dimension, old, new in zip(one.dimensions, one.spec, spec):
                added = set(new) - set(old)
                alike = [other for other in peers if dimension in other.dimensions]
                # A result goes by its rank, and an argument by its shape.
                arrays = (array for other in alike for array in other.sites.values() if array)
                is_in_a_result = any(isinstance(size, int) for size, _ in arrays)
                if old != new and (
                    added & used
                    or tuple(axis for axis in new if axis in old) != old
                    or not all(other in specs and other.dimensions.count(dimension) == 1 for other in alike)
                    or not is_in_a_result
                    or not all(self._can_split(next(iter(one.sites)), dimension, axis) for axis in added)
                ):
                    return False
        return True

    @remembered
    def _can_split(self, site: Site, dimension: int, axis: str) -> bool:
        """Remembers what is slow to ask."""
        return self._annotations.can_split_in_shard_map(site, dimension, axis)

    @remembered
    def _other_specs(self, one: Annotation) -> list[Spec]:
        """The specs that are one slip away, and the one on which the other annotations agree best."""
        found = list(self._neighbours(one, one.spec))
        agreed = one.spec
        for _ in one.spec:
            agreed = min(
                [agreed, *self._neighbours(one, agreed)], key=lambda spec: self._discord(one, spec, {})
            )
        return [spec for spec in dict.fromkeys([agreed, *found]) if spec != one.spec]

    def _neighbours(self, one: Annotation, spec: Spec) -> Iterator[Spec]:
        """The specs in which one dimension has other axes, or two have traded theirs."""
        options: list[Spec] = []
        for position, (dimension, old) in enumerate(zip(one.dimensions, spec)):
            seen = [
                axes
                for other in self._having[dimension]
                for d, axes in zip(other.dimensions, other.spec)
                if d == dimension
            ]
            added = [(*old, axis) for axis in self._sizes if axis not in old]
            fewer = [tuple(other for other in old if other != axis) for axis in old]
            for new in dict.fromkeys([*seen, *added, *fewer, *((axis,) for axis in self._sizes), old[::-1]]):
                rest = [tuple(axis for axis in axes if axis not in new) for axes in spec]
                options.append((*rest[:position], new, *rest[position + 1 :]))
        for a, b in permutations(range(len(spec)), 2):
            options.append(tuple(spec[{a: b, b: a}.get(position, position)] for position in range(len(spec))))
        return (option for option in options if option != spec and self._fits(one, option))

    def _fits(self, one: Annotation, spec: Spec) -> bool:
        """Whether the spec divides each of the annotation's arrays, and adds no axis where a loop walks."""
        shapes = {array.shape for array in one.arrays}
        for position, (dimension, old, new) in enumerate(zip(one.dimensions, one.spec, spec)):
            ways = math.prod(self._sizes[axis] for axis in new)
            if old != new and (
                any(s[position] % ways for s in shapes) or (dimension < 0 and set(new) - set(old))
            ):
                return False
        return True

    def _edited(self, one: Annotation, edit: Edit) -> Spec | None:
        """An annotation's spec after an edit that was made for another. An axis that it uses elsewhere stays there."""
        changes = {(dimension, old): new for dimension, old, new in edit}
        wanted = [changes.pop(pair, None) for pair in zip(one.dimensions, one.spec)]
        kept = {axis for new, old in zip(wanted, one.spec) if new is None for axis in old}
        spec = tuple(
            old if new is None else tuple(a for a in new if a not in kept)
            for new, old in zip(wanted, one.spec)
        )
        return spec if spec != one.spec and self._fits(one, spec) else None

    def _discord(self, one: Annotation, spec: Spec, others: Mapping[Annotation, Spec]) -> float:
        """How much a spec would disagree with the other annotations, of which `others` change too."""
        total, near = 0.0, self._near_to(one)
        for dimension in set(one.dimensions):
            peers = {
                p: near.get(p, _OUT_OF_REACH)
                for p in self._having[dimension]
                if p is not one and not p.is_open
            }
            each = (
                weight
                * _disagreement(dimension, one.dimensions, spec, peer.dimensions, others.get(peer, peer.spec))
                for peer, weight in peers.items()
            )
            total += sum(each) / math.sqrt(max(1, sum(peers.values())))
        return total

    @remembered
    def _near_to(self, one: Annotation) -> dict[Annotation, float]:
        """How near each other annotation is. Neighbours have the most reason to agree."""
        return self._near(one.arrays[:2])

    def _near(self, starts: list[Array]) -> dict[Annotation, float]:
        """How near each annotation is that can be reached from these arrays without passing another."""
        found: dict[Annotation, float] = {}
        distances, queue = dict.fromkeys(starts, 0), deque(starts)
        while queue and len(distances) < _MOST_ARRAYS_SEEN:
            array = queue.popleft()
            own = self._annotations.by_array.get(array, [])
            for one in own:
                found.setdefault(one, 1 / (1 + distances[array] / _HALF_AS_NEAR))
            if not (own and distances[array]):
                for other in self._annotations.graph.neighbours(array):
                    if other not in distances and len(other.shape) and not other.is_constant:
                        distances[other] = distances[array] + 1
                        queue.append(other)
        return found

    def _relevance(self, move: Move) -> float:
        """The share of the gap that a move may bear on."""
        axes = {axis for _, old, new in move.edit for axis in (set(old) ^ set(new) or old)}
        return sum(
            item.share
            * max(near.get(one, _OUT_OF_REACH) for one in move.specs)
            * (1 if axes & item.axes or not axes else 0.2)
            for item, near in zip(self._items, self._nearness)
        )


def _count(spec: Spec) -> int:
    """The number of axes in a spec."""
    return sum(map(len, spec))


def _odds(agreement: float) -> float:
    """How much likelier a move is for each annotation agreeing this much better."""
    return math.exp(0.8 * max(-3, min(3, agreement)))


def _disagreement(
    dimension: int, ours: tuple[int, ...], our: Spec, theirs: tuple[int, ...], their: Spec
) -> float:
    """How much two specs disagree about one dimension that both have."""
    mine, yours = our[ours.index(dimension)], their[theirs.index(dimension)]
    if set(mine) == set(yours):
        return _HAS_ANOTHER_ORDER * (mine != yours)
    total = 0.0
    for axis in set(mine) ^ set(yours):
        having, (dimensions, spec) = (ours, (theirs, their)) if axis in mine else (theirs, (ours, our))
        elsewhere = next((d for d, axes in zip(dimensions, spec) if axis in axes), None)
        # FSDP has its axis on the batch of an activation, and on the width of a weight, which has no batch.
        if elsewhere is None:
            total += _LEAVES_IT_UNUSED
        else:
            total += _HAS_IT_ELSEWHERE if elsewhere in having else _NEEDS_IT_ELSEWHERE
    return total
