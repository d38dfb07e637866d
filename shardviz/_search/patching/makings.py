"""Notes each `PartitionSpec` that a script makes. Equal ones are one object, so only their making tells them apart."""

import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from types import FrameType
from typing import Any, NamedTuple

import jax

from ..._model import Frame
from ..._model.source import is_installed
from ..._patching import Patches
from ..._xla.jax_objects import spec_entries
from ..._xla.overrides import frame_of

_MOST_FRAMES, _MOST_MAKINGS, _MOST_ITEMS = 10, 20_000, 12


class SpecMaking(NamedTuple):
    """One call of `PartitionSpec`."""

    entries: tuple[tuple[str, ...], ...]
    # The number of arguments that it got.
    length: int
    # The user's own calls that led to it, innermost first, each with whether it lists those arguments as its last.
    calls: tuple[tuple[Frame, bool], ...]
    # What the functions on the way held: sequences with a name for each dimension, shapes, and short strings.
    names: frozenset[tuple[str | None, ...]]
    shapes: frozenset[tuple[int, ...]]
    words: frozenset[str]


@contextmanager
def noting_makings() -> Iterator[dict[SpecMaking, None]]:
    """Gives the makings so far, in order. JAX's own are left out."""
    found: dict[SpecMaking, None] = {}
    own = jax.P.__new__

    def make(cls: type, *entries: Any, **options: Any) -> Any:
        spec, caller = own(cls, *entries, **options), sys._getframe(1)
        if (
            not caller.f_globals.get("__name__", "").startswith(("jax.", "shardviz."))
            and len(found) < _MOST_MAKINGS
        ):
            found[_making(spec, entries, caller)] = None
        return spec

    with Patches() as patches:
        patches.replace(jax.P, "__new__", staticmethod(make))
        yield found


def _making(spec: Any, entries: tuple[Any, ...], caller: FrameType) -> SpecMaking:
    """Describes a call from the frames that are running."""
    calls, held, lists_them = [], list[Any](), True
    outside_jax = (
        f for f, _ in traceback.walk_stack(caller) if not f.f_globals.get("__name__", "").startswith("jax.")
    )
    for frame in islice(outside_jax, _MOST_FRAMES):
        if not is_installed(frame.f_code.co_filename):
            calls.append((frame_of(frame), lists_them))
        if frame.f_code.co_name == "<module>":
            break
        _, spread, _, values = inspect.getargvalues(frame)
        lists_them = type(values.get(spread or "")) is tuple and _are_same(values[spread or ""], entries)
        held += values.values()
    held += [value.shape for value in held if isinstance(value, jax.Array | jax.ShapeDtypeStruct)]
    sequences = [
        tuple(value.partitions if isinstance(value, jax.P) else value)
        for value in held
        if (type(value) in (tuple, list) or isinstance(value, jax.P)) and 0 < len(value) <= _MOST_ITEMS
    ]
    names = (
        tuple(item if isinstance(item, str) else None for item in items)
        for items in sequences
        if len(items) >= len(entries) and all(item is None or type(item) in (str, tuple) for item in items)
    )
    return SpecMaking(
        spec_entries(spec),
        len(entries),
        tuple(calls),
        frozenset(filter(any, names)),
        frozenset(items for items in sequences if all(type(item) is int for item in items)),
        frozenset(value for value in held if type(value) is str and len(value) < 80),
    )


def _are_same(ours: tuple[Any, ...], theirs: tuple[Any, ...]) -> bool:
    """Whether two tuples hold the very same objects. Comparing arrays would raise."""
    return len(ours) == len(theirs) and all(a is b for a, b in zip(ours, theirs))
