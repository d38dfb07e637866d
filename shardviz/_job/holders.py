"""Gives a notebook's objects their arrays back, where a dry run has put others in their place."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import jax

from .._model.source import is_installed

# The packages whose objects hold no model, and lead to the whole process.
_UNSEARCHED = {"jax", "jaxlib", "shardviz", "IPython", "ipykernel", "ipywidgets", "logging", "threading"}
# One thing that an object refers to, and a way to make it refer to that again.
_Reference = tuple[Any, Callable[[], object] | None]


def _entries(holder: Any) -> Iterator[_Reference]:
    """What an object refers to."""
    kind = type(holder)
    if issubclass(kind, dict):
        # The class's own `__setitem__` may refuse, or wrap the value.
        put: Any = kind.__setitem__ if kind.__module__ == "collections" else dict.__setitem__
        yield from ((value, partial(put, holder, key, value)) for key, value in list(dict.items(holder)))
    elif issubclass(kind, list):
        restore = partial(list.__setitem__, holder, slice(None), list.copy(holder))
        yield from ((value, restore) for value in filter(gc.is_tracked, list.copy(holder)))
    elif kind is CellType:
        yield from (
            (value, partial(setattr, holder, "cell_contents", value)) for value in gc.get_referents(holder)
        )
    elif kind is FunctionType:
        if not is_installed(holder.__code__.co_filename):
            yield from ((each, None) for each in (holder.__globals__, *(holder.__closure__ or ())))
    elif issubclass(kind, tuple) or kind in (partial, MethodType):
        yield from ((value, None) for value in gc.get_referents(holder))
    elif (
        not issubclass(kind, type | ModuleType) and str(kind.__module__).partition(".")[0] not in _UNSEARCHED
    ):
        yield from _attributes(holder)


def _attributes(holder: Any) -> Iterator[_Reference]:
    """An object's attributes and slots, without running any of its code."""
    with suppress(AttributeError):
        yield object.__getattribute__(holder, "__dict__"), None
    for slot in (
        v for base in type(holder).__mro__ for v in vars(base).values() if type(v) is MemberDescriptorType
    ):
        with suppress(AttributeError):
            yield (value := slot.__get__(holder)), partial(slot.__set__, holder, value)


@contextmanager
def arrays_put_back(*roots: Any) -> Iterator[None]:
    """Afterwards, each way that led from the roots to an array leads to that array again."""
    met = {id(root): root for root in roots} if jax.live_arrays() else {}
    ways_in: dict[int, list[tuple[int, Callable[[], object] | None]]] = {}
    pending = list(met.values())
    for holder in pending:
        for value, restore in _entries(holder):
            if gc.is_tracked(value):
                ways_in.setdefault(id(value), []).append((id(holder), restore))
                pending += [met.setdefault(id(value), value)] if id(value) not in met else []
    wanted = [key for key, value in met.items() if issubclass(type(value), jax.Array)]
    restores: dict[Callable[[], object] | None, None] = {}
    for key in wanted:
        for holder, restore in ways_in.pop(key, ()):
            restores[restore] = None
            wanted.append(holder)
    del met, ways_in, pending
    try:
        yield
    finally:
        for restore in filter(None, restores):
            with suppress(AttributeError):
                restore()
