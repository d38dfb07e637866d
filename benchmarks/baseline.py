"""What JAX and jaxlib take for the same work, which every target is a ratio to."""

import gc
from functools import cache
from typing import Any

import jax

import shardviz as sv

from .measure import seconds
from .transformer import build


def warm_up() -> None:
    """Starts the workers, and imports what JAX and shardviz import on first use."""
    function, args = build(1)
    report = sv.explore(function, *args)
    _ = report.warnings, report.findings, report.explorer._handle("graph.view", {})


def jax_alone(function: Any, args: tuple[Any, ...]) -> tuple[float, float]:
    """Seconds to lower and to compile, with empty caches. Nothing of it stays in them."""
    jax.clear_caches()
    gc.collect()
    lowered = []
    times = seconds(lambda: lowered.append(function.lower(*args))), seconds(lambda: lowered.pop().compile())
    jax.clear_caches()
    gc.collect()
    return times


@cache
def lower_and_compile(layers: int) -> tuple[float, float]:
    """`jax_alone` for the transformer, measured once."""
    return jax_alone(*build(layers))


@cache
def texts(layers: int) -> dict[str, str]:
    function, args = build(layers)
    lowered = function.lower(*args)
    return {"StableHLO": lowered.as_text(debug_info=True), "HLO": lowered.compile().as_text()}
