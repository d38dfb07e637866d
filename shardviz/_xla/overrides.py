"""Traces a function as if some of its calls into JAX had other arguments. The user's code is not touched.

On Explicit axes and in `shard_map` a spec decides types and shapes, so another one cannot be edited into the module.
"""

import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby, islice
from types import FrameType
from typing import Any

import jax
from jax._src import shard_map

from .._model import Frame, Sharding, Stack
from .._model.places import MappedArray, Site
from .._model.source import is_framework
from .._patching import Patches
from .jax_objects import partition_spec, spec_entries
from .jaxprs import past_the_caches


def frame_of(frame: FrameType, instruction: int | None = None) -> Frame:
    """Where a running frame is, or was at an instruction, as JAX would record it."""
    at = frame.f_lasti if instruction is None else instruction
    line, _, column, _ = next(islice(frame.f_code.co_positions(), max(0, at // 2), None))
    return Frame(frame.f_code.co_filename, line or 0, column or 0, frame.f_code.co_qualname)


def _is_at(site: Site, caller: FrameType) -> bool:
    """Whether the user's running frames, from `caller` outward, are those of a site."""
    own = Stack(tuple(frame_of(frame) for frame, _ in traceback.walk_stack(caller))).own_frames
    # JAX repeats the frame of a call such as `scan`.
    ours, theirs = ([place for place, _ in groupby(frame[:3] for frame in frames)] for frames in (own, site))
    return all(a == b for a, b in zip(ours, theirs))


@contextmanager
def editing_calls(edits: Mapping[Site, Callable[[dict[str, Any]], None]]) -> Iterator[None]:
    """Whenever this thread calls a library from one of the sites, its edit may change the callee's parameters."""
    lines = {site[0][:2] for site in edits}

    def on_call(callee: FrameType, event: str, argument: Any) -> None:
        caller = callee.f_back
        if (
            caller
            and (caller.f_code.co_filename, caller.f_lineno) in lines
            and is_framework(callee.f_code.co_filename)
        ):
            for site, edit in edits.items():
                if _is_at(site, caller):
                    # Python writes these back when a trace function returns.
                    edit(callee.f_locals)

    previous = sys.gettrace()
    sys.settrace(on_call if edits else previous)
    try:
        with past_the_caches():
            yield
    finally:
        sys.settrace(previous)


def replace_parameters(parameters: dict[str, Any], replace: Callable[[Any], Any]) -> None:
    """Passes each of a callee's parameters through `replace`, and each item of its `*args` and `**kwargs`."""
    for name, value in list(parameters.items()):
        if type(value) is dict and name.startswith("kw"):
            value.update({key: replace(item) for key, item in value.items()})
        elif type(value) is tuple and name == "args":
            parameters[name] = tuple(map(replace, value))
        elif (new := replace(value)) is not value:
            parameters[name] = new


def _is_spec_of(spec: Any, sharding: Sharding) -> bool:
    """Whether a `PartitionSpec` splits as this sharding does."""
    sizes = sharding.mesh.shape
    return isinstance(spec, jax.P) and spec_entries(spec, sizes) == spec_entries(
        partition_spec(sharding), sizes
    )


@dataclass(frozen=True)
class Overrides:
    """Other specs for some of the user's calls."""

    # For an `out_sharding`, a `reshard` or a constraint: the shardings that it may have, and the new one.
    typed: Mapping[Site, tuple[Sequence[Sharding], Sharding]] = field(default_factory=dict)
    mapped: Mapping[Site, Mapping[MappedArray, Sharding]] = field(default_factory=dict)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside this, what this thread traces has the new specs."""
        if not (self.typed or self.mapped):
            yield
            return
        with Patches() as patches, editing_calls({site: _respec(*both) for site, both in self.typed.items()}):
            if self.mapped:
                patches.wrap(shard_map, "broadcast_prefix", self._leaf_specs(threading.current_thread()))
            yield

    def _leaf_specs(self, thread: threading.Thread) -> Callable[..., Any]:
        """Stands in front of the function by which a `shard_map` gives each argument, and each result, its spec."""

        def leaf_specs(own: Callable[..., Any], specs: Any, tree: Any, **options: Any) -> Sequence[Any]:
            found = list(own(specs, tree, **options))
            for site, changes in self.mapped.items() if threading.current_thread() is thread else ():
                if _is_at(site, sys._getframe(2)):
                    # Only for the arguments does JAX pass options.
                    shapes = [getattr(leaf, "shape", ()) for leaf in jax.tree.leaves(tree, **options)]
                    for position, shape in enumerate(shapes):
                        for (size, old), new in changes.items():
                            if size == (shape if options else len(shape)) and _is_spec_of(
                                found[position], old
                            ):
                                found[position] = partition_spec(new)
                                break
            return found

        return leaf_specs


def _respec(olds: Sequence[Sharding], new: Sharding) -> Callable[[dict[str, Any]], None]:
    """The edit that puts a new spec for any of the old ones."""

    def replace(value: Any) -> Any:
        spec = value.spec if isinstance(value, jax.NamedSharding) else value
        if not any(_is_spec_of(spec, old) for old in olds):
            return value
        if spec is value:
            return partition_spec(new)
        # A change of the mesh's shape reaches only what is set with `jax.set_mesh`, and this.
        is_moved = dict(value.mesh.shape) != new.mesh.shape and not jax.sharding.get_abstract_mesh().empty
        return partition_spec(new) if is_moved else value.update(spec=partition_spec(new))

    return lambda parameters: replace_parameters(parameters, replace)
