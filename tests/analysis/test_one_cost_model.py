"""The time, the peak and the findings of a report come from one graph, and so agree."""

import re
from functools import reduce
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

import shardviz as sv
from shardviz._analysis.cost import op_costs
from tests.cases.arrays import abstract, make_mesh

MIB = 2**20


def stated_share(finding, whole):
    return float(re.search(rf"an estimated ([\d.]+)% of {whole}", finding.message)[1]) / 100


def test_a_finding_whose_gather_is_hidden_claims_what_its_cure_saves():
    mesh = make_mesh(d=8)
    shapes = ((32768, 8192), "d"), ((8192, 8192),), ((65536, 2048), "d")
    args = [abstract(mesh, *shape, dtype="bfloat16") for shape in shapes]

    def top(scores):
        return lax.top_k(scores, 2)[0]

    sick, cured = (
        sv.explore(lambda x, w, scores, f=f: (jnp.tanh(x @ w) @ w, f(scores)), *args).on("tpu-v5e")
        for f in (top, jax.shard_map(top, mesh=mesh, in_specs=P("d"), out_specs=P("d")))
    )
    [finding] = sick.findings
    assert sick.estimate.exposed == 0 and "hides" in finding.message
    saved = 1 - cured.estimate.seconds / sick.estimate.seconds
    assert stated_share(finding, "the step's time on tpu-v5e") == pytest.approx(saved, abs=0.006)


def test_a_share_of_the_peak_is_of_the_peak_that_the_report_shows():
    mesh = make_mesh(d=8)
    report = sv.explore(lambda cache, row: cache.at[0].set(row), abstract(mesh, (64, 2**16), None, "d"), 1.0)
    [finding] = report.findings
    assert stated_share(finding, "the peak") == pytest.approx(finding.cost / report.memory.peak, abs=0.006)


def test_a_split_running_total_is_not_said_to_run_at_full_size():
    x = abstract(make_mesh(s=4), (4, 2**16), None, "s")
    report = sv.explore(jax.jit(lambda x: jnp.cumsum(x, 1), out_shardings=x.sharding), x)
    [finding] = report.findings
    assert (finding.kind, finding.severity) == ("gathered-op", "problem")
    assert "its own part" in finding.message and not re.search("full size|repeats", str(finding))
    assert report.estimate.repeated_flops < 100


def test_permutes_to_different_devices_are_different_arrays():
    mesh = make_mesh(d=4)

    @jax.shard_map(mesh=mesh, in_specs=P("d"), out_specs=P("d"))
    def shifts(x):
        a, b, c = (lax.ppermute(x, "d", [(i, (i + by) % 4) for i in range(4)]) for by in (1, 2, 3))
        return jnp.sum(a * b * c * x, 1)

    report = sv.explore(shifts, abstract(mesh, (16384, 4096), "d"))
    estimated = report.on("tpu-v5e").memory
    assert estimated.estimated and estimated.peak // MIB == 4 * 64 <= report.memory.peak // MIB


def test_matmuls_of_different_transposes_are_different_arrays():
    x = abstract(make_mesh(d=4), (4096, 4096))
    reports = [
        sv.explore(f, x, x).on("tpu-v5e")
        for f in (
            lambda x, w: jnp.sum((x @ w) * (x.T @ w) * (x @ w.T), 1),
            lambda x, w: jnp.sum((x @ w) * (w @ x) * (x @ x), 1),
        )
    ]
    assert [report.memory.peak // MIB for report in reports] == [5 * 64] * 2
    assert reports[0].estimate.flops == reports[1].estimate.flops


def test_work_that_xla_does_once_is_counted_once():
    x = jax.ShapeDtypeStruct((256, 256), "float32")
    twice = jax.jit(lambda x, w: (x @ w) * jnp.tanh(x @ w))
    expected = twice.lower(x, x).compile().cost_analysis()["flops"]
    assert sv.explore(twice, x, x).estimate.flops == pytest.approx(expected, rel=0.01)


def test_the_manual_s_way_to_add_an_op_s_cost_prices_it(monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    [code] = re.findall(r"```python\n(@for_calls.*?)```", manual, re.DOTALL)
    call = 'custom-call(x), custom_call_target="rms_norm"'
    text = (
        f"HloModule m, is_scheduled=true\nENTRY main {{\nx = f32[64,8] parameter(0)\ny = f32[64,8] {call}\n}}"
    )
    assert sv.explore(text).estimate.unpriced == ("rms_norm",)
    monkeypatch.setattr(op_costs, "_CALL_RULES", op_costs._CALL_RULES[:])
    exec(code, dict(vars(op_costs)))
    estimate = sv.explore(text).estimate
    assert (estimate.unpriced, estimate.flops) == ((), 4 * 64 * 8)


def undonated_step(rows):
    mesh = make_mesh(d=8)

    def step(weights, x):
        def loss(weights):
            return jnp.square(reduce(lambda h, w: jnp.tanh(h @ w), weights, x)).sum()

        return jax.tree.map(jnp.subtract, weights, jax.grad(loss)(weights))

    return step, [abstract(mesh, (16384, 16384))] * 4, abstract(mesh, (rows, 16384), "d")


@pytest.mark.parametrize("rows", [1024, 16384 * 8])
def test_state_that_is_not_donated_claims_no_room_that_is_lent_out_at_the_peak(rows):
    step, *args = undonated_step(rows)
    kept, donated = (sv.explore(jax.jit(step, donate_argnums=d), *args).on("tpu-v5p") for d in ((), 0))
    claimed = sum(stated_share(found, "the peak") for found in kept.findings if found.kind == "not-donated")
    assert claimed == pytest.approx(1 - donated.memory.peak / kept.memory.peak, abs=0.02)


def test_state_that_is_replicated_is_still_said_to_lack_its_donation():
    mesh = make_mesh(d=8)
    split, whole = (abstract(mesh, (32768, 32768), *spec) for spec in (["d"], []))
    weights = {"split": split, "whole": whole}
    step = jax.jit(
        lambda w: jax.tree.map(jnp.negative, w), out_shardings=jax.tree.map(lambda w: w.sharding, weights)
    )
    kinds = {found.kind for found in sv.explore(step, weights).findings if "w['whole']" in found.values}
    assert kinds == {"replicated-array", "not-donated"}
