"""What shardviz needs to know of a jaxpr, which is JAX's own form of a traced function."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
from jax._src import core
from jaxlib import xla_client

# The primitives, by the starts of their names, that the CPU has no code for.
_KERNELS = (
    "pallas_call",
    "mpmd_map",
    "core_map",
    "mosaic_gpu",
    "dot_product_attention_",
    "scaled_matmul",
    "ragged_all_to_all",
)
_MATMULS = ("dot_general", "conv_general", "ragged_dot", *_KERNELS)
_cache_key = jax.make_user_context(None)


def past_the_caches() -> AbstractContextManager[Any]:
    """Inside this, JAX runs a function's Python again, though it has traced it before."""
    context: AbstractContextManager[Any] = _cache_key(object())
    return context


def _equations(jaxpr: Any) -> Iterator[Any]:
    """Those of a jaxpr, and of each jaxpr inside it, once."""
    pending, seen = [jaxpr], set[int]()
    for each in pending:
        for equation in each.eqns:
            yield equation
            inner = [found for found in core.jaxprs_in_params(equation.params) if id(found) not in seen]
            seen.update(map(id, inner))
            pending += inner


def primitive_counts(jaxpr: Any) -> Counter[str]:
    """How often each primitive occurs."""
    return Counter(equation.primitive.name for equation in _equations(jaxpr))


def takes_as_placed(traced: Any) -> bool:
    """Whether the `jit` of a `jax.stages.Traced` leaves the shardings of its arguments to them."""
    return not any(isinstance(sharding, jax.sharding.Sharding) for sharding in traced._params["in_shardings"])


def interpreted_kernels(jaxpr: Any) -> list[str]:
    """The names of the Pallas kernels that are to be emulated with ordinary ops."""
    kernels = (equation.params for equation in _equations(jaxpr) if equation.params.get("interpret"))
    return list(
        dict.fromkeys(params["jaxpr"].debug_info.func_name for params in kernels if "jaxpr" in params)
    )


def size_of(aval: Any) -> int:
    """The bytes of a whole array. Anything else, such as a token, has none."""
    return math.prod(aval.shape) * int(aval.dtype.itemsize) if isinstance(aval, core.ShapedArray) else 0


class Traits(NamedTuple):
    """What a dry run goes by."""

    largest_array: int
    needs_accelerator: bool
    multiplies: bool
    # Whether it has a loop or a `shard_map`, whose body is the user's even where JAX has jitted it.
    has_bodies: bool
    # Whether it computes nothing, and only lays its arguments out anew.
    only_moves: bool
    # The bytes of the results that are not simply its arguments.
    new_bytes: int
    # The position of each of the others, and that of its argument.
    passed_on: list[tuple[int, int]]


def traits_of(jaxpr: Any) -> Traits:
    """Goes through the whole jaxpr once."""
    equations = list(_equations(jaxpr))
    names = {equation.primitive.name for equation in equations if not equation.params.get("interpret")}
    targets = {
        equation.params["target_name"] for equation in equations if equation.primitive.name == "ffi_call"
    }
    given, results = {variable: at for at, variable in enumerate(jaxpr.jaxpr.invars)}, jaxpr.jaxpr.outvars
    variables = (*given, *(result for equation in equations for result in equation.outvars))
    return Traits(
        max((size_of(variable.aval) for variable in variables), default=0),
        any(name.startswith(_KERNELS) for name in names)
        or not targets <= set(xla_client.custom_call_targets("cpu")),
        any(name.startswith(_MATMULS) for name in names),
        bool(names & {"scan", "while", "shard_map"}),
        names <= {"sharding_constraint", "reshard", "device_put", "copy", "jit"},
        sum(size_of(v.aval) for v in results if isinstance(v, core.Literal) or v not in given),
        [(to, given[v]) for to, v in enumerate(results) if not isinstance(v, core.Literal) and v in given],
    )


def small_part(
    jaxpr: Any,
    is_known: Sequence[bool],
    is_known_constant: Callable[[Any], bool],
    most_bytes: int,
    most_result: int,
) -> tuple[Callable[..., Any], list[int]]:
    """A function for the results that follow from known arguments by small steps alone, and their positions.

    No array on the way is larger than `most_bytes`, and no such result than `most_result`. The function takes
    all the arguments, with None for each that is not known.
    """
    inner = jaxpr.jaxpr
    known = {
        variable
        for variable, flag in zip(inner.invars[len(inner.invars) - len(is_known) :], is_known)
        if flag
    }
    known |= {variable for variable, value in zip(inner.constvars, jaxpr.consts) if is_known_constant(value)}

    def has(variable: Any) -> bool:
        return isinstance(variable, core.Literal) or variable in known

    equations = []
    for equation in inner.eqns:
        if not equation.effects and all(map(has, equation.invars)):
            steps = list(_equations(SimpleNamespace(eqns=[equation])))
            is_small = all(size_of(result.aval) <= most_bytes for step in steps for result in step.outvars)
            if is_small and not any(
                step.primitive.name.startswith((*_KERNELS, "ffi_call")) for step in steps
            ):
                equations.append(equation)
                known.update(equation.outvars)
    positions = [
        n for n, result in enumerate(inner.outvars) if has(result) and size_of(result.aval) <= most_result
    ]
    part = inner.replace(
        eqns=equations,
        outvars=[inner.outvars[n] for n in positions],
        debug_info=inner.debug_info.with_unknown_names(),
    )
    constants = [value if is_known_constant(value) else None for value in jaxpr.consts]
    return lambda *args: core.eval_jaxpr(part, constants, *args), positions
