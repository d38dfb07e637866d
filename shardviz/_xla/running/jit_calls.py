"""Sees the calls of jitted functions, for which JAX has no hook."""

import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import compress
from types import FrameType
from typing import Any, NamedTuple

from jax._src import core, pjit
from jaxlib import _jax

from ..._patching import Patches


class JitCall(NamedTuple):
    """A call of a jitted function that is about to run."""

    # Equal for calls that run the same compiled program.
    program: Hashable
    jitted: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # The arrays among the arguments that the call will delete.
    donated: list[Any]


def _is_jax_own(function: Any) -> bool:
    """Whether JAX jitted it, as it does `jnp.dot`. `jax.jit(jnp.dot)` is the user's."""
    while isinstance(function, partial):
        function = function.func
    return not hasattr(function, "lower") and str(getattr(function, "__module__", "")).startswith("jax.")


def keep_off_fast_path(patches: Patches, applies: Callable[[FrameType], bool]) -> None:
    """Makes JAX dispatch each call in Python, wherever `applies` holds for the frame of that dispatch.

    A call that JAX has seen before never leaves C++. So the dispatch caches are emptied, and kept empty of
    these functions. Their traces and executables are still cached, and nothing compiles again.
    """
    original = pjit._get_fastpath_data

    def fastpath_data(*args: Any, **kwargs: Any) -> Any:
        return None if applies(sys._getframe(1)) else original(*args, **kwargs)

    # C++ remembers a refused fast path, and the user's later calls would stay slow.
    patches.callback(_jax.PjitFunctionCache.clear_all)
    patches.replace(pjit, "_get_fastpath_data", fastpath_data)
    _jax.PjitFunctionCache.clear_all()


@contextmanager
def watching_jit_calls(listener: Callable[[JitCall], None]) -> Iterator[None]:
    """Tells `listener` of every call of the user's jitted functions from this thread, before it runs."""
    original_infer_params = pjit._infer_params
    thread = threading.get_ident()
    programs: dict[Hashable, tuple[Any, Any]] = {}

    def infer_params(function: Any, jit_info: Any, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        found = params, leaves = original_infer_params(function, jit_info, args, kwargs)
        if _is_users_call(sys._getframe(1)) and threading.get_ident() == thread and core.trace_state_clean():
            layouts = tuple(leaf.sharding if getattr(leaf, "committed", False) else None for leaf in leaves)
            key = id(jit_info), id(params.params["jaxpr"]), layouts
            if key not in programs:
                # This holds `jit_info` and the jaxpr, so that neither id is used again.
                programs[key] = pjit._cpp_pjit(function, jit_info), params.params["jaxpr"]
            donated = list(compress(leaves, params.params["donated_invars"]))
            called = _called_through_equinox(sys._getframe(1)) or (programs[key][0], args, kwargs)
            listener(JitCall(key, *called, donated))
        return found

    with Patches() as patches:
        patches.replace(pjit, "_infer_params", infer_params)
        keep_off_fast_path(patches, _is_users_call)
        yield


def _called_through_equinox(frame: FrameType) -> tuple[Any, Any, Any] | None:
    """Returns the `filter_jit` behind JAX's dispatch, if any, with the arguments as the user gave them."""
    caller = frame.f_back
    while caller and caller.f_globals.get("__name__", "").startswith("jax."):
        caller = caller.f_back
    known = caller.f_locals if caller and caller.f_globals.get("__name__") == "equinox._jit" else {}
    return (known["jit_wrapper"], known["args"], known["kwargs"]) if "jit_wrapper" in known else None


def _is_users_call(frame: FrameType) -> bool:
    """Whether JAX is dispatching a function of the user's here. `lower` and `eval_shape` call nothing."""
    return frame.f_code.co_name == "cache_miss" and not _is_jax_own(frame.f_locals["fun"])
