"""The estimates against other people's measurements, and what must hold of them on any hardware."""

import jax
import jax.numpy as jnp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.sharding import PartitionSpec as P

import shardviz as sv
from benchmarks import kernels, llama, runs
from benchmarks.peak_programs import unrolled
from shardviz._analysis.cost import schedule
from shardviz._report.core import ReportCore
from tests.analysis.test_estimate import array, by_hand, mesh_of
from tests.internals import stages_of

GIB = 2**30


def priced_for(report, hardware):
    return ReportCore(stages_of(report).priced_for(hardware))


@pytest.mark.parametrize("group", kernels.GROUPS, ids=lambda group: group.__name__)
@pytest.mark.exhaustive
def test_kernels_take_what_others_have_measured(corpus, group):
    figures = list(kernels.median_errors(group()))
    assert figures and [str(figure) for figure in figures if not figure.holds] == []


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "name",
    [
        pytest.param("llama2-70b-h100-64", marks=pytest.mark.gpu_compiler),
        "llama3-8b-v6e-8",
        "llama3-70b-128k-v7x-512",
    ],
)
def test_runs_outside_the_fit_are_inside_their_range(name):
    run = runs.predict(name)
    assert run.row["fitted"] == "no" and run.verdict != "does not fit"
    assert run.low < run.measured < run.high < 1.6 * run.low


@pytest.mark.gpu_compiler
@pytest.mark.parametrize(("side", "tflops"), [(1024, 253), (4096, 780)])
@pytest.mark.exhaustive
def test_a_small_matmul_is_far_from_the_peak(side, tflops):
    """The speeds are those of XLA's table for H100s."""
    x = jax.ShapeDtypeStruct((side, side), jnp.bfloat16)
    assert 2 * side**3 / sv.explore(jnp.matmul, x, x).on("h100").estimate.seconds == pytest.approx(
        tflops * 1e12, rel=0.1
    )


def test_a_tpu_pads_a_matmul_to_whole_tiles():
    def seconds(depth):
        x, w = (jax.ShapeDtypeStruct(shape, jnp.bfloat16) for shape in ((8192, depth), (depth, 8192)))
        return sv.explore(jnp.matmul, x, w).on(sv.Hardware("tpu-v6e", memory_bandwidth=1e15)).estimate.seconds

    assert seconds(128) == pytest.approx(seconds(256)) and seconds(257) == pytest.approx(
        2 * seconds(256), rel=0.02
    )


@pytest.mark.parametrize(
    "function",
    [lambda x, w, s: x @ w * s, lambda x, w, s: x @ (w.astype(s.dtype) * s)],
    ids=["after", "before"],
)
def test_quantized_weights_are_read_once_as_they_are_stored(function):
    shapes = ((8, 8192), jnp.bfloat16), ((8192, 28672), jnp.int8), ((28672,), jnp.bfloat16)
    report = sv.explore(function, *(jax.ShapeDtypeStruct(*each) for each in shapes)).on("tpu-v5e")
    at_the_peak = 8192 * 28672 / 820e9
    assert at_the_peak < report.estimate.range[0] < report.estimate.seconds < 1.1 * at_the_peak
    assert report.memory.peak < 1.01 * 8192 * 28672


@pytest.mark.parametrize(
    ("function", "passes"),
    [(jnp.transpose, 2), (lambda x: jnp.einsum("bd,bd->b", x, x), 1)],
    ids=["transpose", "rows"],
)
def test_what_only_goes_through_an_array_is_bound_by_memory(function, passes):
    estimate = sv.explore(function, jax.ShapeDtypeStruct((16384, 8192), jnp.float32)).on("tpu-v5e").estimate
    assert estimate.seconds == pytest.approx(passes * 2**29 / (0.95 * 820e9), rel=0.01)
    assert "Bound by memory" in estimate.summary


def test_a_lookup_costs_by_its_rows():
    def seconds(rows):
        table, ids = jax.ShapeDtypeStruct((4096, 128), jnp.int32), jax.ShapeDtypeStruct((rows,), jnp.int32)
        return sv.explore(lambda t, i: t[i], table, ids).on("tpu-v7x").estimate.seconds

    # JAX's guide to SparseCores times this gather on a TensorCore.
    assert seconds(2**22) == pytest.approx(18.1e-3, rel=0.1) and seconds(8) < 1e-6


@pytest.mark.parametrize("chip", ["tpu-v5e", pytest.param("h100", marks=pytest.mark.gpu_compiler)])
def test_offloading_takes_the_time_that_the_kernels_do_not_hide(chip):
    policy = jax.checkpoint_policies.save_and_offload_only_these_names(
        names_which_can_be_saved=[],
        names_which_can_be_offloaded=["h"],
        offload_src="device",
        offload_dst="pinned_host",
    )
    layer = jax.checkpoint(lambda x, w: (jnp.sin(checkpoint_name(x @ w, "h")), None), policy=policy)
    mesh = mesh_of(x=8)
    args = array(mesh, (4, 1024, 1024)), array(mesh, (65536, 1024), "x")
    report = sv.explore(jax.grad(lambda ws, x: lax.scan(layer, x, ws)[0].sum()), *args).on(chip)
    slow, fast = (priced_for(report, sv.Hardware(chip, host_bandwidth=b)).estimate for b in (1e8, 1e15))
    if "dropped the moves" in report.memory.caveat:
        assert "at least" in str(slow) and "take no time here" in str(slow)
        return
    assert (
        slow.seconds == pytest.approx(2 * 4 * 8192 * 1024 * 2 / 1e8, rel=0.01)
        and slow.range[1] < 2 * slow.seconds
    )
    assert (
        "Bound by offloading" in slow.summary
        and "the host" not in str(fast)
        and fast.seconds < slow.seconds / 100
    )


@pytest.fixture(scope="module")
def training():
    def step(ws, x):
        return ws - jax.grad(lambda ws: lax.scan(lambda h, w: (jnp.tanh(h @ w) @ w.T, None), x, ws)[0].sum())(
            ws
        )

    mesh = mesh_of(a=2, b=4)
    return sv.explore(step, array(mesh, (6, 1024, 4096), None, "a", "b"), array(mesh, (4096, 1024), "a")).on(
        "tpu-v5p"
    )


SPEEDS = ("flops", "vector_flops", "memory_bandwidth", "link_bandwidth")


@settings(max_examples=40)
@given(st.tuples(*[st.floats(0.1, 10)] * 4), st.sampled_from(SPEEDS), st.floats(1, 2))
def test_faster_hardware_is_never_slower(training, factors, name, faster):
    chip = sv.Hardware("tpu-v5p")
    slow = sv.Hardware(chip, **{key: getattr(chip, key) * factor for key, factor in zip(SPEEDS, factors)})
    fast = sv.Hardware(slow, **{name: getattr(slow, name) * faster})
    assert priced_for(training, fast).estimate.seconds <= priced_for(training, slow).estimate.seconds * (
        1 + 1e-9
    )


@pytest.mark.parametrize("tokens", [512, 2048, 8192])
@pytest.mark.exhaustive
def test_three_iterations_stand_for_a_long_loop(monkeypatch, tokens):
    step, args = llama.build(llama.LLAMA2_7B, mesh_of(fsdp=8, tensor=1), 8, tokens, attention=False)
    report = sv.explore(step, *args).on("tpu-v5e")
    quick = report.estimate.seconds
    monkeypatch.setattr(schedule, "_ITERATIONS", llama.LLAMA2_7B.layers)
    assert quick == pytest.approx(priced_for(report, report.hardware).estimate.seconds, rel=0.01)


def test_compute_is_slower_beside_a_collective():
    mesh = mesh_of(x=8)
    args = array(mesh, (8 * 4096, 4096), "x"), array(mesh, (4096, 4096))
    alone, beside = (
        sv.explore(by_hand(function, mesh, P("x"), P()), *args).on("tpu-v5p").estimate
        for function in (lambda x, w: x @ w, lambda x, w: (x @ w, lax.psum(x, "x")))
    )
    assert beside.exposed == 0 and alone.seconds < beside.seconds < alone.seconds + beside.communication / 2


def test_the_range_is_shown_and_has_no_end_where_work_is_missing(training):
    low, high = training.estimate.range
    assert low < training.estimate.seconds < high and training.to_dict()["estimate"]["range"] == [low, high]
    assert f"(estimated: {training.estimate.range_text})" in str(training)
    x = jax.ShapeDtypeStruct((64, 64), jnp.float32)
    unknown = sv.explore(lambda x: lax.while_loop(lambda c: c[0, 0] < 3, lambda c: c @ c, x), x)
    assert unknown.estimate.range is None and unknown.on("tpu-v5e").to_dict()["estimate"]["range"][1] is None


def test_a_ranking_calls_close_plans_a_tie(training):
    def on(speed):
        return priced_for(training, sv.Hardware("tpu-v5p", flops=459e12 * speed)).public

    ranking = sv.sweep(on, speed=[1, 0.99, 0.3])
    assert "tie with number 1:" in ranking.verdict and "= 1" in str(ranking) and "= 2" not in str(ranking)


@pytest.mark.gpu_compiler
@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit], ids=str)
def test_overlap_is_that_of_the_compiled_schedule_and_the_fix_brings_it(simulate_hardware, kind):
    simulate_hardware("h100")
    mesh = jax.make_mesh((8,), ("fsdp",), axis_types=(kind,))
    rows = jax.NamedSharding(mesh, P("fsdp"))
    place = lax.with_sharding_constraint if kind.name == "Auto" else jax.sharding.reshard

    def explored():
        def forward(weights, x):
            return lax.scan(
                lambda h, w: (place(jnp.tanh(h @ place(w, jax.NamedSharding(mesh, P()))), rows), None),
                x,
                weights,
            )[0]

        return sv.explore(
            forward, array(mesh, (32, 8192, 8192), None, "fsdp"), array(mesh, (16384, 8192), "fsdp")
        )

    report = explored()
    # Each layer's only matmul needs its own gather, and XLA does not fetch the next one's.
    assert report.estimate.exposed == pytest.approx(report.estimate.communication)
    [finding] = report.findings
    assert (finding.kind, finding.severity) == ("not-overlapped", "note") and finding.sources
    before = jax.config.jax_optimization_level
    try:
        exec(finding.fix.text, {"jax": jax})
        pasted = explored()
        assert pasted.findings == [] and pasted.estimate.exposed < report.estimate.exposed / 8
        assert pasted.estimate.seconds == finding.fix.report.estimate.seconds < 0.85 * report.estimate.seconds
    finally:
        jax.config.update("jax_optimization_level", before)


@pytest.mark.exhaustive
def test_the_peak_does_not_depend_on_the_chip():
    step, args = unrolled(mesh_of(data=4, model=2))
    report = sv.explore(step, *args).on("tpu-v5p")
    small = priced_for(report, sv.Hardware("tpu-v5e", memory=4 * GIB)).memory
    # XLA's GPU compiler needs 7.0 to 9.4 GiB, by its flags, and 2.4 if it does not reorder to hide collectives.
    assert 7 * GIB < report.memory.peak == small.peak < 10 * GIB
    assert small.range[0] < 2.4 * GIB and (small.fits, small.verdict) == (None, "may not fit")


@pytest.mark.exhaustive
def test_what_may_fit_by_recomputing_is_a_note_and_takes_longer():
    step, args = unrolled(mesh_of(data=4, model=2), remat=False)
    report = sv.explore(step, *args).on("tpu-v5p")
    tight, hopeless = (priced_for(report, sv.Hardware("tpu-v5p", memory=size * GIB)) for size in (10, 2))
    assert [(f.kind, f.severity) for f in tight.findings[:1]] == [
        ("does-not-fit", "note")
    ] and tight.memory.fits is None
    assert 1.03 < tight.estimate.seconds / report.estimate.seconds < 4 / 3
    assert hopeless.findings[0].severity == "problem" and hopeless.memory.fits is False


def test_the_high_end_allows_for_a_tpus_padding():
    x = jax.ShapeDtypeStruct((100, 100, 100), jnp.float32)
    memory = sv.explore(jnp.sin, x).on("tpu-v5e").memory
    assert memory.range == (8e6, pytest.approx(2 * 4 * 100 * 104 * 128))


@pytest.mark.parametrize("hardware", ["tpu-v5e", pytest.param("h100", marks=pytest.mark.gpu_compiler)])
def test_stacked_activations_are_saved_and_copies_of_weights_are_not(hardware):
    mesh = mesh_of(x=8)

    def layer(h, w):
        whole = lax.with_sharding_constraint(jnp.tanh(h), jax.NamedSharding(mesh, P()))
        return lax.with_sharding_constraint(
            whole @ w.astype(h.dtype), jax.NamedSharding(mesh, P(None, "x"))
        ), None

    args = (
        array(mesh, (16, 1024, 1024), None, None, "x", dtype=jnp.float32),
        array(mesh, (4096, 1024), None, "x"),
    )
    memory = sv.explore(jax.grad(lambda ws, x: lax.scan(layer, x, ws)[0].sum()), *args).on(hardware).memory
    kinds = {(buffer.type.elements() // 16, buffer.kind) for buffer in memory.at_peak if buffer.stacked}
    assert {kind for size, kind in kinds if size >= 4096 * 128} == {"saved"} and (
        4096 * 1024,
        "saved",
    ) in kinds
    assert {kind for size, kind in kinds if size == 1024 * 128} == {"temporary"}


def test_offloaded_state_is_not_taken_for_activations_that_were_missed():
    mesh = mesh_of(x=8)
    on_device = array(mesh, (4, 1024, 1024), None, "x")
    on_host = on_device.update(sharding=on_device.sharding.with_memory_kind("pinned_host"))

    def step(w, moment):
        moment = jax.device_put(moment, on_device.sharding) + w
        return w - moment, jax.device_put(moment, on_host.sharding)

    jitted = jax.jit(step, out_shardings=(on_device.sharding, on_host.sharding))
    report = sv.explore(jitted, on_device, on_host).on(sv.Hardware("tpu-v5e", host_bandwidth=1e8))
    assert "activations" not in report.memory.caveat and "at least" not in str(report.estimate)
    assert report.estimate.seconds == pytest.approx(2**20 / 1e8, rel=0.01)


def test_an_asynchronous_slice_of_a_stack_on_the_host_moves_only_that_slice():
    module = """HloModule offload, is_scheduled=true
ENTRY main {
  stack = f32[4,1024,1024]{2,1,0:S(5)} parameter(0)
  start = ((f32[4,1024,1024]{2,1,0:S(5)}), f32[1,1024,1024], u32[]) slice-start(stack), slice={[0:1], [0:1024], [0:1024]}
  ROOT done = f32[1,1024,1024] slice-done(start)
}"""
    report = sv.explore(module).on(sv.Hardware("tpu-v5e", host_bandwidth=1e8))
    assert report.estimate.seconds == pytest.approx(2**22 / 1e8, rel=0.01)
