from collections.abc import Iterator

import jax
from jax.sharding import PartitionSpec as P

import shardviz as sv

from .baseline import lower_and_compile, warm_up
from .measure import Figure, ratio, seconds
from .transformer import build


def _at(layers: int) -> Iterator[Figure]:
    baseline = sum(lower_and_compile(layers))
    jax.clear_caches()
    function, args = build(layers)
    reports = []

    def explore() -> object:
        reports.append(sv.explore(function, *args))
        return reports[0].findings, reports[0].collectives

    yield ratio(f"findings, {layers} layers, to JAX's lower and compile", seconds(explore), baseline, 1.5)
    # A change that leaves the program's problems, and so its compile time, as they were.
    what_if = seconds(lambda: reports[0].what_if({"params['layers'][*]['n1']": P("data")}).changes)
    yield ratio(f"what-if, {layers} layers, to JAX's lower and compile", what_if, baseline, 1.5)
    yield Figure(f"findings, {layers} layers", len(reports[0].findings), "entries", 7)


def figures() -> Iterator[Figure]:
    warm_up()
    for layers in (12, 48):
        yield from _at(layers)
