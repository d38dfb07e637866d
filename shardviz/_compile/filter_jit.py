"""Equinox's `filter_jit` as a plain `jax.jit` of the user's own parameters.

Equinox hands JAX flat lists of arrays, so JAX would call a weight `dynamic_nodonate['first'][3]`. It also takes a
`ShapeDtypeStruct` for a static value, and can lower only for the default platform.
"""

import inspect
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from .jit_kind import JAX_JIT, JitKind


@jax.tree_util.register_static
@dataclass(frozen=True)
class _StaticLeaf:
    """A leaf that is no array, such as an activation function. JAX sees it as part of the tree's structure."""

    value: Any
    # 1, 1.0 and True are equal, and trace differently.
    kind: type


def _frozen(tree: Any) -> Any:
    """The tree with every leaf but its arrays hidden from `jax.jit`."""
    arrays = jax.Array | jax.ShapeDtypeStruct | np.ndarray | np.generic
    return jax.tree.map(
        lambda leaf: leaf if isinstance(leaf, arrays) else _StaticLeaf(leaf, type(leaf)), tree
    )


def _thawed(tree: Any) -> Any:
    """Undoes `_frozen`."""
    return jax.tree.map(
        lambda leaf: leaf.value if isinstance(leaf, _StaticLeaf) else leaf,
        tree,
        is_leaf=lambda node: isinstance(node, _StaticLeaf),
    )


def jit_kind(function: Any) -> JitKind:
    """Tells a `filter_jit` from any other function."""
    if (type(function).__module__, type(function).__name__) != ("equinox._jit", "_JitWrapper"):
        return JAX_JIT
    return JitKind(first=next(iter(inspect.signature(function.__wrapped__).parameters), ""))


def trace_filter_jit(wrapper: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Traces what a `filter_jit` wraps, with the same arguments static and the same ones donated.

    If that is a module with arrays of its own, they are the first argument, `self`.
    """
    function = wrapper.__wrapped__
    own = 1 if jax.tree.leaves(_frozen(function)) else 0

    def thawing(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = _thawed((args, kwargs))
        return _frozen((args[0] if own else function)(*args[own:], **kwargs))

    self_ = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)] * own
    signature = inspect.Signature([*self_, *inspect.signature(function).parameters.values()])
    thawing.__name__ = getattr(function, "__name__", type(function).__name__)
    thawing.__signature__ = signature  # type: ignore[attr-defined]
    bound = signature.bind(*_frozen((*[function] * own, *args)), **_frozen(kwargs))
    donates = [wrapper.donate_first if i == own else wrapper.donate_rest for i in range(len(bound.args))]
    jitted = jax.jit(
        thawing,
        donate_argnums=[i for i, donated in enumerate(donates) if donated],
        donate_argnames=list(bound.kwargs) if wrapper.donate_rest else [],
    )
    return jitted.trace(*bound.args, **bound.kwargs)
