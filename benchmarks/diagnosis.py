"""How often `report.diagnose` names a planted mistake, and how long it takes. It runs for about 20 minutes."""

import linecache
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import jax
import jax.numpy as jnp

import shardviz as sv
from shardviz._report.core import core_of
from shardviz._report.start import start_report

from .measure import Figure, ratio, seconds, share
from .mistakes.cases import Case, costly_cases, report_of
from .mistakes.programs import SEEN, UNSEEN, Healthy
from .mistakes.sources import write

# The programs with a `shard_map` allow only a few mistakes, so this makes just over 200 in all.
_EACH = 17
_LAYERS = 80


def _diagnosed(report: sv.Report) -> list[sv.Finding]:
    """With no patch, which `benchmarks.patches` measures. The findings then name the annotation itself."""
    vars(core_of(report).subject)["entry"] = None
    return report.diagnose()


def _outcome(case: Case) -> tuple[bool, float]:
    """Whether the mistake is named first, and the share of the loss that the first finding's fix has back."""
    first = next(iter(_diagnosed(case.report)), None)
    fix = first.fix if first else None
    named, back = (
        bool(first and case.is_named_first(first)),
        case.recovered(fix.report.estimate.seconds if fix else None),
    )
    if not named or back < 0.9:
        line = (
            linecache.getline(first.sources[0].file, first.sources[0].line) if first and first.sources else ""
        )
        print(
            f"     {case.program.name}: {case.mistake}, {back:.0%} back.",
            first and first.advice,
            line.strip(),
        )
    return named, back


def _scores(what: str, programs: Sequence[Healthy]) -> Iterator[Figure]:
    outcomes = [
        _outcome(case) for program in programs for case in costly_cases(program, "literals", _EACH, 7)
    ]
    yield share(f"diagnosis, {what}, mistakes named first", [named for named, _ in outcomes], 0.9)
    yield Figure(f"diagnosis, {what}, loss recovered", mean(back for _, back in outcomes), "of it", least=0.9)
    alarms = []
    for program in programs:
        with tempfile.TemporaryDirectory() as folder:
            findings = _diagnosed(report_of(write(program, "literals", None, Path(folder))))
        alarms += [f"{program.name}: {found.advice}" for found in findings if found.severity == "problem"]
    detail = f"in {len(programs)} programs {'; '.join(alarms)}"
    yield Figure(f"diagnosis, {what}, false alarms", len(alarms), "problems", 0, detail=detail)


def _deep_model() -> Figure:
    """An unrolled model in which one constraint, in every layer, gathers the batch."""
    mesh = jax.make_mesh((8,), ("fsdp",), axis_types=(jax.sharding.AxisType.Auto,))

    def array(*shape: int) -> Any:
        return jax.ShapeDtypeStruct(shape, jnp.bfloat16, sharding=jax.NamedSharding(mesh, jax.P("fsdp")))

    def step(layers: Any, x: Any) -> Any:
        def loss(layers: Any) -> Any:
            h = x
            for w in layers:
                whole = jax.lax.with_sharding_constraint(h, jax.NamedSharding(mesh, jax.P()))
                h = h + jax.nn.gelu(whole @ w["up"]) @ w["down"]
            return jnp.square(h).sum()

        return jax.tree.map(jnp.subtract, layers, jax.grad(loss)(layers))

    args = [{"up": array(1024, 4096), "down": array(4096, 1024)} for _ in range(_LAYERS)], array(65536, 1024)
    jitted, found = jax.jit(step, donate_argnums=0), list[sv.Finding]()
    compiling = seconds(lambda: jitted.lower(*args).compile())
    report = start_report(jitted, args, {}, sv.Hardware("tpu-v5p")).public
    _ = report.findings
    took = seconds(lambda: found.extend(_diagnosed(report)))
    assert "sharding constraint" in found[0].advice and found[0].fix, found
    return ratio(f"diagnosis, {_LAYERS} unrolled layers, to JAX's compile", took, compiling, 3)


def figures() -> Iterator[Figure]:
    yield _deep_model()
    yield from _scores("kinds that were kept out", UNSEEN)
    yield from _scores("kinds that it was developed on", SEEN)
