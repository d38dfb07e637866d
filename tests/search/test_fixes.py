"""A fix must be what its text does when it is pasted into the user's code."""

import gc
import inspect
import runpy
import weakref
from collections import namedtuple

import jax
import jax.numpy as jnp
import pytest

import shardviz as sv
from shardviz._xla.worker import Worker
from tests.cases import costly
from tests.cases.arrays import abstract, make_mesh
from tests.programs import case, case_report, explored
from tests.search.following import with_constraints_as_told


def outcome(report):
    collectives = sorted((c.kind, c.axes, c.bytes, c.repeats) for c in report.collectives)
    return collectives, [array.value.written for array in report.memory], report.memory.peak


def problems(report):
    return [finding.kind for finding in report.findings if finding.severity == "problem"]


def pasted(module, builder, text, folder):
    """The report of the program with the fix's text applied as a user would apply it."""
    (folder / "pasted.py").write_text(with_constraints_as_told(inspect.getsource(module), text))
    function, args = runpy.run_path(str(folder / "pasted.py"))[builder]()
    function = function if hasattr(function, "lower") else jax.jit(function)
    names = inspect.signature(function).bind(*args).arguments
    statements, _, options = text.partition("# In jax.jit:")
    mesh = next(leaf.sharding.mesh for leaf in jax.tree.leaves(args))
    variables = {"jax": jax, "mesh": mesh, **names}
    exec(statements, variables)
    if options:
        donated = [
            name
            for name, info in zip(names, function.lower(*args).args_info[0])
            if jax.tree.leaves(info)[0].donated
        ]
        function = jax.jit(
            function.__wrapped__,
            **{"donate_argnames": donated} | eval(f"dict({options.replace('#', '')})", variables),
        )
    return explored(function, [variables[name] for name in names])


QUICK = ["batch_misses_axis", "kv_cache_replicated"]
OTHERS = ["axis_order", "donation_lost", "fsdp_gathers_batch", "full_remat", "params_drift", "replicated_moments", "scan_layer_axis", "uneven_vocab"]  # fmt: skip


@pytest.mark.parametrize(
    "name", QUICK + [pytest.param(name, marks=pytest.mark.exhaustive) for name in OTHERS]
)
def test_pasting_the_text_gives_the_fix_s_report(name, tmp_path):
    fix = case_report(name).findings[0].fix
    assert problems(fix.report) == []
    assert outcome(pasted(case(name), "build", fix.text, tmp_path)) == outcome(fix.report)


@pytest.mark.parametrize(
    "name",
    [
        "cache_not_donated",
        pytest.param("expert_weights_gathered", marks=pytest.mark.exhaustive),
        pytest.param("lost_batch_axis_beside_large_logits", marks=pytest.mark.exhaustive),
    ],
)
def test_donations_new_constraints_and_two_mistakes_at_once(name, tmp_path):
    fix = explored(*getattr(costly, name)()).findings[0].fix
    assert problems(fix.report) == []
    assert outcome(pasted(costly, name, fix.text, tmp_path)) == outcome(fix.report)


def test_a_tree_that_cannot_be_assigned_into_is_mapped_over():
    mesh, Weights = make_mesh(fsdp=8), namedtuple("Weights", "stack")

    def forward(x, weights):
        return jax.lax.scan(lambda h, w: (jnp.tanh(h @ w), None), x, weights.stack)[0]

    weights = Weights(jax.device_put(jnp.ones((8, 64, 64)), jax.NamedSharding(mesh, jax.P("fsdp"))))
    report = sv.explore(forward, abstract(mesh, (256, 64), "fsdp"), weights)
    fix, variables = report.findings[0].fix, {"jax": jax, "mesh": mesh, "weights": weights}
    exec(fix.text, variables)
    assert variables["weights"].stack.sharding.shard_shape((8, 64, 64))[0] == 8
    assert repr(fix).startswith("Fix that saves") and fix.report.changes.fixed == report.findings
    freed = weakref.ref(report)
    del report, fix
    gc.collect()
    assert freed() is None


@pytest.mark.parametrize("name", ["vmap_while", "shmap_missing_psum"])
def test_no_fix_is_offered_where_the_cure_needs_other_code(name):
    assert case_report(name).findings[0].fix is None


@pytest.mark.parametrize(("name", "words"), [("chunked_map", "shard_map"), ("sampler_vocab_gather", "top_k")])
def test_following_the_advice_helps(name, words):
    before, after = case_report(name), case_report(name, "build_fixed")
    assert words in before.findings[0].advice and words in inspect.getsource(case(name).build_fixed)
    changes = sv.diff(before, after).changes
    assert before.findings[0] in changes.fixed and problems(after) == []
    assert changes.wire_bytes[1] < changes.wire_bytes[0] / 10


def test_a_worker_that_is_killed_does_not_mean_no_fix(monkeypatch):
    finding = explored(*case("scan_layer_axis").build()).findings[0]
    running = Worker._running

    def killed(worker):
        # The worker's lock is held here, so the kill cannot reach a later compile.
        process = running(worker)
        worker.kill()
        return process

    with monkeypatch.context() as patch, pytest.raises(sv.ShardvizError, match="Try it again"):
        patch.setattr(Worker, "_running", killed)
        _ = finding.fix
    assert "stack" in finding.fix.text


def test_a_stack_that_is_transposed_for_its_loop_is_split_where_the_loop_does_not_walk():
    mesh = make_mesh(data=8)

    def forward(x, stack):
        return jax.lax.scan(lambda h, w: (jnp.tanh(h @ w), None), x, stack.transpose(1, 0, 2))[0]

    report = explored(
        forward, [abstract(mesh, (256, 64), "data"), abstract(mesh, (64, 128, 64), None, "data")]
    )
    [walked] = [found for found in report.findings if found.kind == "loop-over-split-dimension"]
    assert [str(new) for new in walked._evidence.wanted.values()] == ['P("data")']
    assert "loop-over-split-dimension" not in problems(walked.fix.report)
