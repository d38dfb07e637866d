"""Records what eager JAX code computes while it runs, so that it can be traced later without running it again."""

import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax._src import core, dispatch, pjit, source_info_util

from ..._patching import Patches
from .jit_calls import keep_off_fast_path


@dataclass(eq=False)
class TapeSlot:
    """An array on the tape. `held` is the array itself if no recorded step made it."""

    held: Any = None


@dataclass
class _TapeStep:
    """One primitive or jitted call. `apply` takes the operands, with an array for each slot, and returns a list."""

    apply: Callable[..., Any]
    operands: list[Any]
    results: list[TapeSlot]
    # Where the user's code called it, so that a report has the user's lines.
    traceback: Any


class Tape:
    """The steps that one thread took on concrete arrays. It keeps no array that a step made."""

    def __init__(self) -> None:
        self._steps: list[_TapeStep] = []
        # By the id of the array, for as long as that lives.
        self._slots: dict[int, tuple[Any, TapeSlot]] = {}
        # The thread to record, or None while a step is running, whose parts are no steps.
        self._thread: int | None = None
        self.is_on = False

    def slot_of(self, array: Any) -> TapeSlot | None:
        """Returns None for an array that the tape has not seen, or a NumPy array that has changed since."""
        reference, slot = self._slots.get(id(array), (None, None))
        if reference is None or slot is None or reference() is not array:
            return None
        has_changed = isinstance(array, np.ndarray) and array.tobytes() != slot.held.tobytes()
        return None if has_changed else slot

    def made(self, array: Any) -> bool:
        """Whether a recorded step computed this array."""
        slot = self.slot_of(array)
        return slot is not None and slot.held is None

    def hold(self, array: Any) -> TapeSlot:
        """Returns the array's slot, and makes one that holds it if there is none."""
        slot = self.slot_of(array)
        return slot or self._note(array, TapeSlot(array.copy() if isinstance(array, np.ndarray) else array))

    def _note(self, array: Any, slot: TapeSlot) -> TapeSlot:
        """Remembers an array's slot for as long as the array lives."""
        self._slots[id(array)] = weakref.ref(array), slot
        return slot

    def discard(self) -> None:
        """Stops recording, and lets go of every array."""
        self.is_on, self._steps, self._slots = False, [], {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Records this thread's steps. Enter it before `watching_jit_calls`, which looks at its own callers."""
        primitive_ = core.EvalTrace.process_primitive
        jit_, put_ = pjit._run_python_pjit, dispatch._batched_device_put_impl

        def process_primitive(trace: Any, primitive: Any, args: Any, params: Any) -> Any:
            __tracebackhide__ = True
            with self._step(partial(_bind, primitive, params), args) as results:
                found = primitive_(trace, primitive, args, params)
                results += found if primitive.multiple_results else [found]
            return found

        def run_jit(params: Any, flat: Any, function: Any, args: Any, kwargs: Any) -> Any:
            __tracebackhide__ = True
            jit_info = sys._getframe(1).f_locals.get("jit_info")
            if jit_info is None or not core.trace_state_clean():
                return jit_(params, flat, function, args, kwargs)
            leaves, tree = jax.tree.flatten((args, kwargs))
            with self._step(partial(_call_jitted, function, jit_info, tree), leaves) as results:
                found = jit_(params, flat, function, args, kwargs)
                results += jax.tree.leaves(found[0])
            return found

        def device_put(*arrays: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            with self._step(partial(_put, options["devices"]), arrays) as results:
                results += put_(*arrays, **options)
            return list(results)

        self._thread = threading.get_ident()
        with Patches() as patches:
            patches.replace(self, "is_on", True)
            patches.replace(core.EvalTrace, "process_primitive", process_primitive)
            patches.replace(pjit, "_run_python_pjit", run_jit)
            patches.replace(dispatch, "_batched_device_put_impl", device_put)
            keep_off_fast_path(patches, lambda frame: self.is_on)
            yield

    @contextmanager
    def _step(self, apply: Callable[..., Any], operands: Sequence[Any]) -> Iterator[list[Any]]:
        """Records the block as one step. The block adds its results to the list."""
        results: list[Any] = []
        if not self.is_on or self._thread != threading.get_ident():
            yield results
            return
        thread, self._thread = self._thread, None
        try:
            slots = [self.hold(x) if is_array(x) else x for x in operands]
            yield results
        finally:
            self._thread = thread
        if self.is_on:
            # A step may return its very operand, which then stays what it was.
            made = [self._note(x, TapeSlot()) if _is_new(x, operands) else TapeSlot() for x in results]
            self._steps.append(_TapeStep(apply, slots, made, source_info_util.current().traceback))

    def sources(self, results: Sequence[TapeSlot]) -> list[TapeSlot]:
        """Returns the slots that these were computed from and that no step made, in the order of first use."""
        used = (x for step in self._steps_to(results) for x in step.operands if isinstance(x, TapeSlot))
        return [slot for slot in dict.fromkeys([*used, *results]) if slot.held is not None]

    def replay(self, given: dict[TapeSlot, Any], results: Sequence[TapeSlot]) -> list[Any]:
        """Takes the steps to `results` again, with the `given` values in place of the arrays that were held."""
        values = {slot: slot.held for slot in self.sources(results)} | given
        for step in self._steps_to(results):
            with source_info_util.user_context(step.traceback):
                made = step.apply(*(values[x] if isinstance(x, TapeSlot) else x for x in step.operands))
            values.update(zip(step.results, made))
        return [values[slot] for slot in results]

    def _steps_to(self, results: Sequence[TapeSlot]) -> list[_TapeStep]:
        """Returns the steps that these results depend on, in order."""
        needed, steps = set(results), []
        for step in reversed(self._steps):
            if not needed.isdisjoint(step.results):
                steps.append(step)
                needed.update(x for x in step.operands if isinstance(x, TapeSlot))
        return steps[::-1]


def is_array(value: Any) -> bool:
    is_concrete = isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer)
    return is_concrete or (type(value) is np.ndarray and value.dtype.kind in "biufcV")


def _is_new(result: Any, operands: Sequence[Any]) -> bool:
    """Whether a step made this array, and did not just hand an operand back."""
    return isinstance(result, jax.Array) and is_array(result) and not any(result is x for x in operands)


def _bind(primitive: Any, params: dict[str, Any], *operands: Any) -> Any:
    """Applies a primitive. A jit's body is inlined, since its types are tied to the mesh that it first ran on."""
    if primitive is pjit.jit_p and not any(
        isinstance(s, jax.sharding.Sharding) for s in params["out_shardings"]
    ):
        return core.jaxpr_as_fun(params["jaxpr"])(*operands)
    found = primitive.bind(*operands, **params)
    return found if primitive.multiple_results else [found]


def _call_jitted(function: Any, jit_info: Any, tree: Any, *leaves: Any) -> Any:
    """Calls a jitted function again, on flat arguments."""
    args, kwargs = tree.unflatten(leaves)
    return jax.tree.leaves(pjit._cpp_pjit(function, jit_info)(*args, **kwargs))


def _put(places: Sequence[Any], *arrays: Any) -> Any:
    """Applies `device_put`. Only a layout on a mesh is part of the computation: a variant chooses the devices."""
    return [
        jax.device_put(array, place)
        if isinstance(place, jax.sharding.NamedSharding)
        else jax.numpy.asarray(array)
        for array, place in zip(arrays, places)
    ]
