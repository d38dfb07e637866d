"""Whether `sv.compare`'s timings can be trusted."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import shardviz as sv

from .measure import Figure

TRIES = 20
# The machine's speed drifts, so the two ways of timing alternate.
ALTERNATIONS = 7
SECONDS = 0.5


def layers(x: Any, up: Any, down: Any) -> Any:
    return jnp.tanh(x @ up) @ down


def arguments(width: int, sharded: bool) -> list[Any]:
    arrays = list(np.random.default_rng(0).standard_normal((3, width, width), np.float32))
    mesh = jax.make_mesh((2, 4), ("data", "model"), axis_types=(AxisType.Auto,) * 2)
    shardings = [NamedSharding(mesh, spec) for spec in (P("data"), P(None, "model"), P("model"))]
    return list(jax.device_put(arrays, shardings if sharded else None))


def by_hand(function: Any, args: list[Any]) -> float:
    function(*args).block_until_ready()
    times: list[float] = []
    while sum(times) < SECONDS:
        start = time.perf_counter()
        function(*args).block_until_ready()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def figures() -> Iterator[Figure]:
    function = jax.jit(layers)
    for where, args in (("one device", arguments(512, False)), ("8 devices", arguments(384, True))):
        twice = {"a": (function, args), "b": (function, args)}
        pairs = [
            (
                sv.compare(twice, budget=2 * SECONDS, profile=False)["a"].seconds or 0.0,
                by_hand(function, args),
            )
            for _ in range(ALTERNATIONS)
        ]
        ours, theirs = sorted(pairs, key=lambda pair: pair[0] / pair[1])[ALTERNATIONS // 2]
        detail = f"{ours * 1e3:.3g} ms against {theirs * 1e3:.3g} ms"
        error = 100 * abs(ours / theirs - 1)
        yield Figure(f"compare's median against a hand-written loop, {where}", error, "%", 10, detail=detail)
        ratios = [sv.compare(twice, budget=2 * SECONDS, profile=False)["b"].ratio for _ in range(TRIES)]
        unclear = sum(str(ratio) == "no clear difference" for ratio in ratios)
        yield Figure(f"no clear difference from itself, {where}", unclear, f"of {TRIES}", least=TRIES - 1)
