"""Which names are those of one array in different layers, and what they are called together."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

from ..._analysis.dataflow import grouped
from ..._model import Program, Value
from ..._words import clipped, number_ranges

T = TypeVar("T")
Indices = tuple[str, ...]
_INDEX = re.compile(r"(?<=[\[_])(\d+)(?=[\]'])")


@lru_cache(maxsize=1 << 13)
def _split(name: str) -> tuple[tuple[str, ...], Indices]:
    """The text around a name's indices, and the indices. A first index picks a result, so it counts as text."""
    head = found[0] if (found := re.match(r"\w*(?:\[\d+\])?", name)) else ""
    first, *rest = _INDEX.split(name[len(head) :])
    return (head + first, *rest[1::2]), tuple(rest[::2])


def layer_name(name: str) -> str:
    """The name with `*` for every index, as in `layers[*]['w']`. `by_layer` tells which of them count layers."""
    return "*".join(_split(name)[0])


def by_layer(
    things: Iterable[T], name: Callable[[T], str], kind: Callable[[T], Hashable]
) -> list[tuple[str, list[T]]]:
    """Groups the things of one kind that play the same part in each layer, and names each group.

    `Block_0/Dense_1` and `Block_1/Dense_1` are `Block_*/Dense_1`. A group that has only some of the layers says
    which, as in `Block_{1–11}`. Groups come in the order of their first members.
    """
    listed = list(things)
    names = [_split(name(thing)) for thing in listed]
    groups: list[tuple[list[int], str]] = []
    for family in grouped(range(len(listed)), lambda at: names[at][0]).values():
        every = {names[at][1] for at in family}
        for alike in grouped(family, lambda at: kind(listed[at])).values():
            for part in _parts({at: names[at][1] for at in alike}):
                groups.append((part, _joint_name(names[part[0]][0], [names[at][1] for at in part], every)))
    return [(label, [listed[at] for at in part]) for part, label in sorted(groups)]


def _varying(rows: Sequence[Indices]) -> list[int]:
    """The positions at which these indices are not all the same."""
    return [position for position, column in enumerate(zip(*rows)) if len(set(column)) > 1]


def _parts(rows: dict[int, Indices]) -> Iterable[list[int]]:
    """The keys of the rows, by their part in a layer.

    The first index that varies counts the layers. One that varies within a layer too tells its parts apart.
    """
    first = _varying([*rows.values()])[:1]
    layers = grouped(rows.values(), lambda row: tuple(row[position] for position in first))
    telling = sorted({position for layer in layers.values() for position in _varying(layer)})
    return grouped(rows, lambda at: tuple(rows[at][position] for position in telling)).values()


def _joint_name(texts: Sequence[str], rows: Sequence[Indices], every: set[Indices]) -> str:
    """The one name of a group with these indices, where `every` has those of all names with the same text."""
    varying, written = _varying(rows), list(rows[0])
    fixed = [position for position in range(len(written)) if position not in varying]
    rivals = [row for row in every if all(row[at] == rows[0][at] for at in fixed)] if varying else []
    for position in varying:
        own = {row[position] for row in rows}
        is_all = own == {row[position] for row in rivals}
        written[position] = "*" if is_all else f"{{{clipped(number_ranges(map(int, own)), 16)}}}"
    return "".join(text + index for text, index in zip(texts, [*written, ""]))


def in_every_layer(value: Value, program: Program) -> list[Value]:
    """An input or output, with those that have its type and sharding and play its part in the other layers."""
    side, name = program.outputs if value in program.outputs else program.inputs, layer_name(value.name)
    family = (other for other in side if layer_name(other.name) == name)
    groups = by_layer(family, lambda other: other.name, lambda other: (other.type, other.written))
    return next(group for _, group in groups if value in group)
