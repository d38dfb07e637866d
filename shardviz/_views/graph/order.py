"""The order of cards from top to bottom, and the lanes of the edges that pass cards by."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

from ..._analysis.dataflow import walk

T = TypeVar("T", bound=Hashable)
# More lines than this beside a column cannot be told apart.
_MOST_LANES = 4


def in_flow_order(items: Sequence[T], edges: Iterable[tuple[T, T]]) -> list[T]:
    """Keeps the given order, except that an item waits for those that feed it.

    An edge that closes a cycle, as from the end of a layer to the start of the next, is not waited for.
    """
    place = {item: index for index, item in enumerate(items)}
    feeders: dict[T, set[T]] = {item: set() for item in items}
    for source, target in sorted(set(edges), key=lambda e: (place[e[0]] > place[e[1]], *map(place.get, e))):
        if place[source] < place[target] or target not in walk([source], feeders.__getitem__):
            feeders[target].add(source)
    ordered: dict[T, None] = {}
    while len(ordered) < len(items):
        ordered[next(i for i in items if i not in ordered and feeders[i] <= ordered.keys())] = None
    return list(ordered)


def lanes_for(spans: Iterable[tuple[int, int]]) -> dict[tuple[int, int], int]:
    """A lane for each edge from one row to a later one, shortest first, for as long as there is room.

    Edges that start at one row share a lane.
    """
    lanes: list[list[tuple[int, int]]] = [[] for _ in range(_MOST_LANES)]
    found = {}
    for start, end in sorted(set(spans), key=lambda span: (span[1] - span[0], span)):
        free = [
            number
            for number, taken in enumerate(lanes)
            if all(first == start or last <= start or end <= first for first, last in taken)
        ]
        if free:
            number = min(free, key=lambda n: all(first != start for first, _ in lanes[n]))
            lanes[number].append((start, end))
            found[start, end] = number
    return found
