"""Collectives inside `shard_map` that move more than is needed, each beside its cure."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

import shardviz as sv
from tests.analysis.test_one_cost_model import stated_share
from tests.cases.arrays import abstract, make_mesh

ROWS, COLUMNS = P("d"), P(None, "d")


def own_rows(x):
    rows = len(x) // 8
    return lax.dynamic_slice_in_dim(x, rows * lax.axis_index("d"), rows)


def gathered(w):
    return lax.all_gather(w, "d", tiled=True)


def narrow(x):
    return x.astype(jnp.bfloat16)


# The specs of `x` and `w`, the mistake, and its cure. Each gives rows.
CASES = {
    "sum-then-slice": (
        (COLUMNS, ROWS),
        lambda x, w: own_rows(lax.psum(x @ w, "d")),
        lambda x, w: lax.psum_scatter(x @ w, "d", tiled=True),
    ),
    "gather-then-narrow": (
        (ROWS, ROWS),
        lambda x, w: narrow(x) @ narrow(gathered(w)),
        lambda x, w: narrow(x) @ gathered(narrow(w)),
    ),
    "needless-collective": ((ROWS, P()), lambda x, w: x @ lax.psum(w, "d"), lambda x, w: x @ (8 * w)),
}


@pytest.mark.parametrize("kind", CASES)
def test_the_mistake_is_found_and_its_cure_is_quiet(kind):
    mesh, (specs, *bodies) = make_mesh(d=8), CASES[kind]
    args = [abstract(mesh, (4096, 4096), *spec) for spec in specs]
    wrong, cured = (
        sv.explore(jax.shard_map(body, mesh=mesh, in_specs=specs, out_specs=ROWS, check_vma=False), *args)
        for body in bodies
    )
    assert [found.kind for found in wrong.findings if found.severity == "problem"] == [kind]
    assert [found.kind for found in cured.findings if found.severity == "problem"] == []
    before, after = (report.on("tpu-v5p") for report in (wrong, cured))
    [finding] = [found for found in before.findings if found.kind == kind]
    claimed = stated_share(finding, "the step's time") if "It costs" in finding.message else 0
    saved = before.estimate.exposed - after.estimate.exposed
    assert claimed == pytest.approx(saved / before.estimate.seconds, abs=0.02)


def test_devices_that_share_the_tokens_and_have_their_own_experts_repeat_no_work():
    mesh = make_mesh(d=8)

    def local(x, experts):
        return lax.psum_scatter(jnp.einsum("td,edf->tf", x, experts), "d", tiled=True)

    mapped = jax.shard_map(local, mesh=mesh, in_specs=(P(), ROWS), out_specs=ROWS)
    report = sv.explore(mapped, abstract(mesh, (4096, 1024), "d"), abstract(mesh, (16, 1024, 1024), "d"))
    assert not report.estimate.repeated_flops
    assert [found for found in report.findings if "repeat" in found.message] == []
