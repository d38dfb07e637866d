"""The call at which JAX refuses a function: its operands, and a change to it that JAX accepts.

Each change is tried by tracing again, with the call's parameters altered as they pass.
"""

import inspect
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations, islice, pairwise
from types import FrameType, SimpleNamespace
from typing import Any, NamedTuple

import jax

from .._model import Frame, Source, Stack
from .overrides import editing_calls, frame_of, replace_parameters

# A large model takes seconds to trace, and the user is waiting for an error.
_SECONDS, _MOST_TRIALS = 10, 16
_Edit = Callable[[dict[str, Any]], None]


class Operand(NamedTuple):
    """An array that the call gets, or that a function which it gets closes over."""

    # As the user's code has it, such as `params['w']`. Empty for the value of an expression.
    name: str
    type: Any
    origin: str

    @property
    def label(self) -> str:
        return f"`{self.name}`" if self.name else f"the operand of type {self.type}"


class _CallPlace(NamedTuple):
    """A call in the user's code. Chained calls start at one place, so its end is needed too."""

    frame: Frame
    end: object


def refused_calls(error: Exception, trace: Callable[[], object]) -> Iterator["RefusedCall"]:
    """The user's call that JAX refused, and then the one around it, as of a `shard_map`. `trace` traces again."""
    deadline = time.monotonic() + _SECONDS
    return (RefusedCall(error, place, trace, deadline) for place in _places(error)[:2])


class RefusedCall:
    """One of the calls that an error came through."""

    def __init__(
        self, error: Exception, place: _CallPlace, trace: Callable[[], object], deadline: float
    ) -> None:
        self._error, self._place, self._trace, self._deadline = error, place, trace, deadline
        self.operands: list[Operand] = []
        self._specs: list[Any] = []
        self._closed_over: list[str] = []
        self._mesh: Any = None
        # The name of the function that it calls, such as `__matmul__`.
        self._callee = ""
        self._outcome(self._note)

    def cure(self) -> str:
        """A change that has been tried, in a sentence. Empty if none helped."""
        here = self._place.frame
        for words, edit in islice(self._changes(), _MOST_TRIALS):
            if time.monotonic() > self._deadline:
                break
            words = words.replace("this line", f"line {here.line}")
            if (error := self._outcome(edit)) is None:
                return f"It traces if you {words}."
            later = [place.frame for place in _places(error)[:1] if place not in _places(self._error)]
            if (
                later
                and later[0].file == here.file
                and later[0].line > here.line
                and _is_as(error, self._error)
            ):
                return f"It gets as far as a like error on line {later[0].line} if you {words}."
        return ""

    def _outcome(self, edit: _Edit) -> Exception | None:
        """Traces with an edit, and returns what that raises."""

        def at_the_call(parameters: dict[str, Any]) -> None:
            caller, callee = _caller()
            if _place_of(caller, caller.f_lasti) == self._place:
                self._callee = f"__{parameters['name']}__" if callee == "op" else callee
                edit(parameters)

        try:
            with editing_calls({(self._place.frame,): at_the_call}):
                self._trace()
        except Exception as error:
            return error
        return None

    def _note(self, parameters: dict[str, Any]) -> None:
        """Takes down what a call at the site gets. The last call is the refused one."""
        operands: list[Operand] = []
        names = _names_in(_caller()[0])

        def note(value: Any, name: str = "") -> Any:
            if isinstance(value, jax.core.Tracer):
                operands.append(Operand(name or names.get(id(value), ""), jax.typeof(value), _origin(value)))
                self._closed_over += [name] * bool(name)
            elif isinstance(value, jax.NamedSharding | jax.P):
                self._specs.append(value)
            return value

        _map_operands(parameters, note)
        self.operands = list(dict.fromkeys(operands)) or self.operands
        meshes = (operand.type.sharding.mesh for operand in self.operands)
        self._mesh = next((mesh for mesh in meshes if not mesh.empty), None)
        self._mesh = self._mesh or next(
            (s.mesh for s in self._specs if isinstance(s, jax.NamedSharding)), None
        )

    def _changes(self) -> Iterator[tuple[str, _Edit]]:
        """What to try, the likeliest and the cheapest first."""
        operands = sorted(
            self.operands, key=lambda one: (one.type.size, len(_trimmed(one.type.sharding.spec)))
        )
        manual = tuple(self._mesh.manual_axes) if self._mesh else ()
        for count in range(1, len(manual) + 1):
            for axes in combinations(manual, count):
                written = repr(axes if count > 1 else axes[0])
                cast = partial(jax.lax.pcast, axis_name=axes, to="varying")
                for operand in operands:
                    yield _wrapping(operand, f"jax.lax.pcast({{}}, {written}, to='varying')", cast)
        if not (self._mesh and self._mesh.explicit_axes):
            return
        if self._callee == "with_sharding_constraint":
            yield "write `jax.sharding.reshard` for `with_sharding_constraint` on this line", _reshard_instead
        whole, sharding = self._as_argument(jax.P())
        for name in self._closed_over if "Closing over" in str(self._error) else ():
            words = (
                f"give the `shard_map` on this line `jax.sharding.reshard({name}, {whole})` as an argument"
            )
            yield f"{words}, with the spec `jax.P()`", partial(_pass_as_argument, name=name, whole=sharding)
        own = [operand.type.sharding.spec for operand in self.operands]
        if "out_sharding" in str(self._error):
            # A result tends to start as the first operand does, or as the indices do.
            leading = own[::-1] if self._callee == "__getitem__" else own
            fewest = (0, 1) if self._callee == "__getitem__" else (1, 0)
            starts = (jax.P(*spec[: len(spec) - fewer]) for fewer in fewest for spec in leading)
            for spec in dict.fromkeys(map(_trimmed, [*starts, jax.P()])):
                yield self._with_out_sharding(*self._as_argument(spec))
        given = [getattr(sharding, "spec", sharding) for sharding in self._specs]
        for operand in operands:
            spec = operand.type.sharding.spec
            # Aligned at their ends, as a scan's rows are with their stack.
            others = (other.type for other in operands if other.type.ndim >= operand.type.ndim)
            alike = [jax.P(*other.sharding.spec[other.ndim - operand.type.ndim :]) for other in others]
            fewer = [jax.P(*spec[:d], None, *spec[d + 1 :]) for d in reversed(range(len(spec)))]
            for new in dict.fromkeys(map(_trimmed, [*given, *alike, *fewer, jax.P()])):
                if len(new) <= operand.type.ndim and new != _trimmed(spec):
                    written, sharding = self._as_argument(new)
                    move = partial(jax.sharding.reshard, out_shardings=sharding)
                    yield _wrapping(operand, f"jax.sharding.reshard({{}}, {written})", move)

    def _with_out_sharding(self, written: str, sharding: Any) -> tuple[str, _Edit]:
        """The change that states the result's sharding. An operator has to become a call for that."""
        first, second, *_ = [*(operand.name or "..." for operand in self.operands), "...", "..."]

        def edit(parameters: dict[str, Any]) -> None:
            array: Any = parameters.get("self")
            # A tracer's operators go through its `aval`.
            operators = SimpleNamespace(
                _matmul=lambda _, other: jax.numpy.matmul(array, other, out_sharding=sharding),
                _getitem=lambda _, index: array.at[index].get(out_sharding=sharding),
            )
            if self._callee in ("__matmul__", "__getitem__"):
                parameters["self"] = SimpleNamespace(aval=operators)
            else:
                (parameters if "out_sharding" in parameters else parameters["kwargs"])["out_sharding"] = (
                    sharding
                )

        return {
            "__matmul__": f"write `jnp.matmul({first}, {second}, out_sharding={written})` for the `@` on this line",
            "__getitem__": f"write `{first}.at[{second}].get(out_sharding={written})` for the indexing on this line",
        }.get(self._callee, f"pass `out_sharding={written}` on this line"), edit

    def _as_argument(self, spec: Any) -> tuple[str, Any]:
        """A spec as code and as an object. A bare one will do only under `jax.set_mesh`."""
        written = f"jax.P({', '.join(map(repr, spec))})"
        if jax.sharding.get_abstract_mesh().empty:
            return f"jax.NamedSharding(mesh, {written})", jax.NamedSharding(self._mesh, spec)
        return written, spec


def _wrapping(operand: Operand, template: str, wrap: Callable[[Any], Any]) -> tuple[str, _Edit]:
    """The change that puts a call around an operand. The template has `{}` for the operand."""

    def edit(parameters: dict[str, Any]) -> None:
        names = _names_in(_caller()[0])

        def changed(value: Any, name: str = "") -> Any:
            is_it = isinstance(value, jax.core.Tracer) and jax.typeof(value) == operand.type
            return wrap(value) if is_it and (name or names.get(id(value), "")) == operand.name else value

        _map_operands(parameters, changed)

    code = template.replace("{}", operand.name or "...", 1)
    words = f"write `{operand.name} = {code}` before this line" if operand.name.isidentifier() else ""
    return words or f"write `{code}` in place of {operand.label} on this line", edit


@dataclass
class _Deferred:
    """A tree with no leaves, which comes out of any function over trees as what `give` returns."""

    give: Callable[[], Any]


jax.tree_util.register_pytree_node(_Deferred, lambda result: ((), result.give), lambda give, _: give())


def _reshard_instead(parameters: dict[str, Any]) -> None:
    """Makes `with_sharding_constraint` return what `reshard` does."""
    moved = jax.sharding.reshard(parameters["x"], parameters["shardings"])
    parameters.update(x=_Deferred(lambda: moved), shardings=None)


def _pass_as_argument(parameters: dict[str, Any], name: str, whole: Any) -> None:
    """Makes a `shard_map` hand its body, whole, an array that the body closes over."""
    mapped = _cells(parameters["fun"])
    body, specs, args = mapped["f"].cell_contents, mapped["in_specs"].cell_contents, parameters["args"]
    held = _cells(body)[name]
    array = held.cell_contents

    def with_argument(inner: Any, *rest: Any) -> Any:
        held.cell_contents = inner
        try:
            return body(*rest)
        finally:
            held.cell_contents = array

    mapped["f"].cell_contents = with_argument
    if isinstance(specs, jax.P | tuple):
        mapped["in_specs"].cell_contents = (
            jax.P(),
            *((specs,) * len(args) if isinstance(specs, jax.P) else specs),
        )
    parameters["args"] = jax.sharding.reshard(array, whole), *args


def _cells(function: Any) -> dict[str, Any]:
    """The variables that a function closes over."""
    return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))


def _map_operands(parameters: dict[str, Any], function: Callable[..., Any]) -> None:
    """Passes each leaf of the parameters through a function, and with its name each array that they close over."""

    seen: set[object] = set()

    def closed_over(outer: Any) -> None:
        seen.add(outer)
        for name, cell in _cells(outer).items():
            # A cell is empty until its variable is set.
            with suppress(ValueError):
                if isinstance(held := cell.cell_contents, jax.core.Tracer):
                    cell.cell_contents = function(held, name)
                elif inspect.isfunction(held) and held not in seen:
                    closed_over(held)

    def mapped(value: Any) -> Any:
        if inspect.isfunction(value):
            closed_over(value)
        leaves, tree = jax.tree.flatten(value)
        new = list(map(function, leaves))
        return value if all(a is b for a, b in zip(leaves, new)) else tree.unflatten(new)

    replace_parameters(parameters, mapped)


def _place_of(frame: FrameType, instruction: int) -> _CallPlace:
    """The call that a frame makes at an instruction."""
    position = next(islice(frame.f_code.co_positions(), max(0, instruction // 2), None))
    return _CallPlace(frame_of(frame, instruction), position[1::2])


def _places(error: Exception) -> list[_CallPlace]:
    """The user's calls that an error came through, innermost first."""
    places, entry = [], error.__traceback__
    while entry:
        places.append(_place_of(entry.tb_frame, entry.tb_lasti))
        entry = entry.tb_next
    return [place for place in reversed(places) if Stack((place.frame,)).own_frames]


def _is_as(error: Exception, other: Exception) -> bool:
    """Whether two errors are of one kind, by their type and their first words."""
    return type(error) is type(other) and str(error).split()[:3] == str(other).split()[:3]


def _caller() -> tuple[FrameType, str]:
    """The user's innermost running frame, and the name of the function that it has called."""
    frames = pairwise(frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return next(
        (outer, inner.f_code.co_name) for inner, outer in frames if Stack((frame_of(outer),)).own_frames
    )


def _names_in(frame: FrameType) -> dict[int, str]:
    """How a frame's code would name each array that its variables hold, by the array's id."""
    return {
        id(leaf): name + jax.tree_util.keystr(path)
        for name, value in frame.f_locals.items()
        if isinstance(value, jax.core.Tracer | dict | list | tuple) and frame.f_locals is not frame.f_globals
        for path, leaf in reversed(jax.tree.leaves_with_path(value))
    }


def _origin(tracer: Any) -> str:
    """Where an array has its split from: the argument or the line at which its axes first appear."""

    def axes(array: Any) -> set[object]:
        return set(jax.tree.leaves(tuple(jax.typeof(array).sharding.spec)))

    while hasattr(tracer, "primal"):
        tracer = tracer.primal
    while (wanted := axes(tracer)) and getattr(tracer, "parent", None):
        same = [earlier for earlier in tracer.parent.in_tracers if wanted <= axes(earlier)]
        if not same or tracer.parent.primitive.name == "reshard":
            break
        tracer = same[0]
    frame = getattr(tracer._trace, "frame", None)
    if frame and any(variable is tracer.val for variable in frame.invars):
        names, position = tracer._debug_info.arg_names, frame.invars.index(tracer.val)
        return f"the argument `{names[position]}`" if names and position < len(names) else "an argument"
    stack = getattr(getattr(tracer, "_line_info", None), "traceback", None)
    source: Source | None = (
        stack and Stack(tuple(Frame(f.file_name, f.line_num) for f in stack.frames)).source
    )
    return str(source or "")


def _trimmed(spec: Any) -> Any:
    """The spec without the `None`s at its end."""
    return _trimmed(jax.P(*spec[:-1])) if len(spec) and spec[-1] is None else jax.P(*spec)
