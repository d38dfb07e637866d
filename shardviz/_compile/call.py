"""A function with its arguments, traced once and lowered for any platform."""

import copy
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jax

from .._errors import ShardvizError
from .._model import Value
from .._xla import gpu_pallas
from .._xla.disguise import Disguise
from .._xla.jax_objects import array_type, read_jax_sharding, without_data
from .._xla.jaxprs import interpreted_kernels, past_the_caches, primitive_counts, takes_as_placed
from .._xla.leaf_names import argument_names
from .._xla.overrides import Overrides
from .._xla.settings import JaxSettings
from .filter_jit import jit_kind, trace_filter_jit
from .refusals import explain_refusal


class Call:
    """Holds the user's arrays weakly: a report that a notebook keeps must not keep their memory."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.jitted = function if hasattr(function, "lower") else jax.jit(function)
        self.jit = jit_kind(function)
        # As they are now, so that whatever is traced or lowered later means the same.
        self.settings = JaxSettings.current()
        leaves, self.tree = jax.tree.flatten((args, kwargs))
        self.names = argument_names(self.tree, paths := leaf_names(function, args, kwargs))
        self.has_plain_names = self.names == paths and not type(function).__module__.startswith("flax.nnx")
        self._function = function
        self._specs = [without_data(leaf) for leaf in leaves]
        self._arrays: list[Callable[[], Any]] = [
            weakref.ref(leaf) if isinstance(leaf, jax.Array) else _constant(leaf) for leaf in leaves
        ]
        self._traced: Any = None
        # The names of the arguments that were given as a `ShapeDtypeStruct`.
        self.shapes_only = {
            n for n, leaf in zip(self.names, leaves) if isinstance(leaf, jax.ShapeDtypeStruct)
        }

    @classmethod
    def of_traced(cls, traced: Any) -> "Call":
        """For a `jax.stages.Traced`, which can be lowered but has neither its function nor its arguments."""
        call = cls(traced, (), {})
        call._traced = _unwrapped(traced)
        return call

    def answered_by(self, disguise: Disguise | None) -> "Call":
        """The same call, for whatever is traced or lowered from now on with devices that answer as these do."""
        call = copy.copy(self)
        call.settings = replace(self.settings, disguise=disguise)
        return call

    def traces_as_before(self) -> bool:
        """Whether tracing again gives the same program. It does not if a context of the user's has been left since."""
        if not self.names or not self.can_choose_platform:
            return False
        try:
            with past_the_caches():
                again = self.with_shardings({})
        except ShardvizError:
            return False
        return primitive_counts(self._traced.jaxpr) == primitive_counts(again._traced.jaxpr)

    def trace(self, args: tuple[Any, ...], kwargs: dict[str, Any], look_for_cure: bool = True) -> "Call":
        """Traces now, inside whatever contexts the user has entered, such as Flax's axis rules."""

        def traced() -> Any:
            if self.jit.is_filter_jit:
                return trace_filter_jit(self.jitted, args, kwargs)
            # Some wrappers, such as Equinox's `filter_pmap`, can only lower.
            return getattr(self.jitted, "trace", self.jitted.lower)(*args, **kwargs)

        with self._explaining(traced if look_for_cure else None):
            self._traced = _unwrapped(traced())
        return self

    @property
    def can_choose_platform(self) -> bool:
        return hasattr(self._traced, "lower")

    def interpreted_kernels(self) -> list[str]:
        """The Pallas kernels that it calls with `interpret=True`. Only where Pallas is loaded can there be any."""
        may_have_any = self.can_choose_platform and "jax.experimental.pallas" in sys.modules
        return interpreted_kernels(self._traced.jaxpr) if may_have_any else []

    def lower(self, platform: str | None = None) -> Any:
        """A `jax.stages.Lowered`, by default for the platform of the arguments' devices."""
        if not self.can_choose_platform:
            return self._traced
        with self._explaining():
            return gpu_pallas.lower(self._traced, platform)

    @contextmanager
    def _explaining(self, trace: Callable[[], object] | None = None) -> Iterator[None]:
        """Applies the call's settings, and turns JAX's refusal into an error that names the cause."""
        with self.settings.applied():
            try:
                yield
            except ShardvizError:
                raise
            except Exception as error:
                raise ShardvizError(explain_refusal(error, self._function, self.placed(), trace)) from error

    def placed(self) -> list[Value]:
        """The arguments that are committed to devices."""
        return [
            Value(name, array_type(spec), read_jax_sharding(spec.sharding, rank=len(spec.shape)))
            for name, spec in zip(self.names, self._specs)
            if isinstance(spec, jax.ShapeDtypeStruct) and isinstance(spec.sharding, jax.sharding.Sharding)
        ]

    def with_shardings(
        self, shardings: Mapping[str, Any], mesh: Any = None, overrides: Overrides | None = None
    ) -> "Call":
        """Traces again with some arguments, by name, placed otherwise. `mesh` replaces `jax.set_mesh`'s."""
        call = copy.copy(self)
        call._specs = [
            jax.ShapeDtypeStruct(spec.shape, spec.dtype, sharding=shardings[name])
            if name in shardings
            else spec
            for name, spec in zip(self.names, self._specs)
        ]
        call.settings = self.settings.on_mesh(mesh) if mesh else self.settings
        with (overrides or Overrides()).applied():
            args, kwargs = self.tree.unflatten(call._specs)
            return call.trace(args, kwargs, look_for_cure=False)

    def bound(self) -> inspect.BoundArguments:
        """The arguments by their parameters' names, with shapes for arrays."""
        args, kwargs = self.tree.unflatten(self._specs)
        return inspect.signature(self._function).bind(*args, **kwargs)

    def has_in_shardings(self, bound: inspect.BoundArguments) -> bool:
        """Whether the function would not take these arguments as they are placed."""
        try:
            traced = copy.copy(self).trace(bound.args, bound.kwargs, look_for_cure=False)
            return not takes_as_placed(traced._traced)
        except ShardvizError:
            return True

    def leaves(self) -> dict[str, Any]:
        """Each argument by name: the user's array if it still exists, and otherwise its `ShapeDtypeStruct`."""
        held = zip(self.names, self._specs, (array() for array in self._arrays))
        return {name: spec if _is_gone(leaf) else leaf for name, spec, leaf in held}


def _unwrapped(stage: Any) -> Any:
    """JAX's own `Traced` or `Lowered`. Flax's jit wraps those, and so does Equinox's."""
    return getattr(stage, "traced", getattr(stage, "lowered", stage))


def _is_gone(leaf: Any) -> bool:
    """Whether an argument has been freed or donated since the call was noted."""
    return leaf is None or (isinstance(leaf, jax.Array) and leaf.is_deleted())


def _constant(leaf: Any) -> Callable[[], Any]:
    """Stands in for a weak reference, for a leaf that is kept."""
    return lambda: leaf


def leaf_names(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
    """As JAX names them, in the order of `jax.tree.leaves((args, kwargs))`."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
    more = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), "kwargs")
    positional += [f"{rest}[{i}]" for i in range(len(args) - len(positional))]
    named = {p.name for p in parameters}
    roots = [
        *zip(positional, args),
        *((k if k in named else f"{more}[{k!r}]", kwargs[k]) for k in sorted(kwargs)),
    ]
    return [
        root + jax.tree_util.keystr(path)
        for root, tree in roots
        for path, _ in jax.tree.leaves_with_path(tree)
    ]
