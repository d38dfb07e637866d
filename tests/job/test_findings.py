"""Each mistake of a whole job is found with its line, and is gone once the advice is followed."""

import inspect
import json
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import shardviz as sv
from benchmarks.peak_programs import unrolled
from tests.cases.arrays import make_mesh

GIB, SHAPE = 2**30, (2**16, 2**15)
# Those of the weights, which are f32.
WHOLE = 8 * GIB


@pytest.fixture(autouse=True)
def hardware(simulate_hardware):
    simulate_hardware("tpu-v6e")


def job_script(mistake=None, shape=SHAPE):
    mesh = make_mesh(data=8)
    rows, columns, everywhere = (jax.NamedSharding(mesh, spec) for spec in (P("data"), P(None, "data"), P()))
    on_host = rows.with_memory_kind("pinned_host")

    def init():
        return jnp.ones(shape)

    def train_step(w, x, count, scale=1):
        return w - scale * jnp.tanh(w) * x.sum(), count + np.int32(1)

    step = jax.jit(train_step, donate_argnums=0, static_argnames="scale", out_shardings=(rows, everywhere))
    if mistake == "made-on-one-device":
        w = jax.device_put(init(), rows)  # made-on-one-device
    elif mistake == "replicated-before-split":
        w = jax.device_put(jax.jit(init, out_shardings=everywhere)(), rows)  # replicated-before-split
    else:
        w = jax.jit(init, out_shardings=rows)()
    kept = [jnp.copy(w)] if mistake == "state-kept-twice" else []  # state-kept-twice
    count = 0 if mistake == "weak" else jax.device_put(np.int32(0), everywhere)
    for number in range(1000):
        x = jax.device_put(np.ones(8 * (1 + number * (mistake == "shape")), np.float32), rows)
        w, count = step(w, x, count, scale=number if mistake == "static" else 1)  # compiled-again
        if mistake == "reshard-between-calls":
            w = jax.device_put(jax.device_put(w, columns), rows)  # reshard-between-calls
        elif mistake == "pinned":
            w = jax.device_put(jax.device_put(w, on_host), rows)  # trip-through-host
        elif mistake == "numpy":
            w = jax.device_put(np.asarray(w), rows)
    return kept


def marked(kind):
    lines, first = inspect.getsourcelines(job_script)
    return first + next(number for number, line in enumerate(lines) if line.endswith(f"# {kind}\n"))


def test_a_healthy_job_has_no_finding_and_its_peak_is_that_of_its_step():
    job = sv.dry_run(job_script)
    assert (job.findings, job.error) == ([], None) and "No findings." in str(job)
    assert [report.program.name for report in job.reports] == ["jit_init", "jit_train_step"]
    assert job.main is job.reports[1] and job.peak == pytest.approx(job.main.memory.peak, abs=1024)


@pytest.mark.parametrize(
    ("mistake", "kind", "cost", "peak"),
    [
        ("made-on-one-device", "made-on-one-device", WHOLE, WHOLE * 9 / 8),
        ("replicated-before-split", "replicated-before-split", WHOLE, WHOLE * 9 / 8),
        ("state-kept-twice", "state-kept-twice", WHOLE / 8, WHOLE * 2 / 8),
        ("reshard-between-calls", "reshard-between-calls", WHOLE * 2 / 8, WHOLE * 3 / 8),
        ("pinned", "trip-through-host", WHOLE * 2 / 8, WHOLE * 2 / 8),
    ],
)
def test_a_mistake_between_programs_is_found_at_its_line_with_its_bytes(mistake, kind, cost, peak):
    job = sv.dry_run(job_script, mistake)
    [finding] = [finding for finding in job.findings if finding not in job.reports[0].findings]
    assert (finding.kind, finding.severity) == (kind, "problem")
    assert marked(kind) in [source.line for source in finding.sources]
    assert finding.cost == cost and job.peak == pytest.approx(peak, rel=1e-3)


@pytest.mark.parametrize(
    ("mistake", "name", "words"),
    [
        ("shape", "x", "was f32[8], and is f32[16]"),
        ("weak", "count", "weakly typed"),
        ("static", "scale", "was `0`, and is `1`"),
    ],
)
def test_a_step_that_compiles_again_names_the_argument(mistake, name, words):
    job = sv.dry_run(job_script, mistake)
    [finding] = job.findings
    assert (finding.kind, finding.values, finding.sources[0].line) == (
        "compiled-again",
        (name,),
        marked("compiled-again"),
    )
    assert words in finding.message and job.main is job.reports[-1]


@pytest.mark.parametrize("first", [P(), P(None), None])
def test_programs_are_counted_as_jax_compiles_them(first):
    mesh = make_mesh(data=8)

    def script():
        step = jax.jit(lambda w, b: (w @ w, b + w[0, :4]), out_shardings=jax.NamedSharding(mesh, P()))
        w, b = jnp.ones((8, 8), device=jax.NamedSharding(mesh, P())), jnp.ones(4)
        b = b if first is None else jax.device_put(b, jax.NamedSharding(mesh, first))
        compiles.clear()
        for _ in range(3):
            w, b = step(w, b)

    def count(event, *_, **__):
        compiles.extend([event] * ("backend_compile" in event))

    compiles = []
    reports = sv.dry_run(script).reports
    jax.monitoring.register_event_duration_secs_listener(count)
    try:
        script()
    finally:
        jax.monitoring.unregister_event_duration_listener(count)
    assert len(reports) == len(compiles)


def test_a_trip_through_numpy_is_found_and_ends_the_run_if_the_array_is_large():
    small, large = (sv.dry_run(job_script, "numpy", shape) for shape in ((1024, 1024), SHAPE))
    assert small.error is None and "reads f32[65536, 32768], which is 8 GiB" in large.error
    assert [(f.kind, f.severity) for f in small.findings] == [("trip-through-host", "problem")]
    assert [f.kind for f in large.findings] == ["trip-through-host"] and "No findings." not in str(
        large
    ).split("\n\n")[0]


def test_a_job_does_not_fit_though_each_program_does():
    shape = (2**17, 2**18)
    healthy, job = sv.dry_run(job_script, None, shape), sv.dry_run(job_script, "state-kept-twice", shape)
    assert all(report.memory.fits for report in job.reports)
    assert {finding.kind for finding in job.findings} == {"state-kept-twice", "does-not-fit"}
    assert job.peak == pytest.approx(32 * GIB, rel=1e-3) and job.to_dict()["memory"]["fits"] is False
    ranking = sv.sweep(lambda run: run, run={"twice": job, "once": healthy})
    assert [(c.name, c.fits, c.peak) for c in ranking] == [
        ("run=once", True, healthy.peak),
        ("run=twice", False, job.peak),
    ]


def test_a_failure_keeps_what_was_recorded_and_claims_no_fit():
    def script():
        jax.jit(lambda: jnp.ones(SHAPE))()
        raise KeyError("layers")

    job = sv.dry_run(script)
    assert f"test_findings.py:{script.__code__.co_firstlineno + 2}. KeyError: 'layers'" in job.error
    assert len(job.reports) == 1 and json.loads(json.dumps(job.to_dict()))["memory"]["fits"] is None
    assert "KeyError" in sv.sweep(lambda n: job, n=[1])[0].error


def test_jax_and_the_process_are_as_they_were(simulate_hardware):
    simulate_hardware("h100")
    before = dict(os.environ), dict(jax.config.values), os.getcwd(), jax.distributed.initialize

    def script():
        os.environ["XLA_CLIENT_MEM_FRACTION"] = "0.5"
        jax.distributed.initialize("127.0.0.1:1", 2, 0, cluster_detection_method="deactivate")
        jax.config.update("jax_default_matmul_precision", "highest")
        jax.config.update("jax_num_cpu_devices", 2)
        jax.set_mesh(make_mesh(data=8))
        os.chdir("/")
        jax.jit(lambda: jnp.ones(SHAPE))()
        raise KeyboardInterrupt

    job = sv.dry_run(script)
    assert before == (dict(os.environ), dict(jax.config.values), os.getcwd(), jax.distributed.initialize)
    assert jax.sharding.get_mesh().empty and float(jnp.ones(2**25).sum()) == 2**25
    assert "interrupted" in job.error and any("one process" in warning for warning in job.warnings)
    assert job.main.memory.capacity == sv.Hardware("h100").memory // 2


@pytest.mark.parametrize("is_steady", [True, False])
def test_a_script_that_would_fill_this_machine_is_ended_at_its_line(monkeypatch, is_steady):
    monkeypatch.setattr("shardviz._job.memory_guard.free_bytes", lambda: GIB // 2)

    def script():
        return [np.ones(2**20 if is_steady else 2**28) for _ in range(512 if is_steady else 1)]

    assert (
        f"fill this machine's memory at test_findings.py:{script.__code__.co_firstlineno + 1}"
        in sv.dry_run(script).error
    )


def test_a_model_in_an_installed_package_has_its_own_lines(tmp_path):
    library = str(tmp_path / "site-packages" / "models" / "layers.py")
    exec(compile("import jax\ndef layer(x):\n    return jax.numpy.tanh(x)", library, "exec"), names := {})
    [op] = [
        op for op in sv.explore(lambda x: names["layer"](x), jnp.ones(8)).program.ops if op.role == "tanh"
    ]
    assert (op.source, op.source.callers[0].file) == (sv.Source(library, 3), __file__)


def test_a_job_whose_step_may_fit_by_recomputing_is_not_said_not_to_fit(simulate_hardware):
    simulate_hardware(sv.Hardware("tpu-v5e", memory=10 * GIB))

    def script():
        mesh = jax.make_mesh((4, 2), ("data", "model"), axis_types=(jax.sharding.AxisType.Auto,) * 2)
        step, args = unrolled(mesh, remat=False)
        state, batch = jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype, device=a.sharding), args)
        while True:
            state, _ = step(state, batch)

    job = sv.dry_run(script)
    assert job.error is None and job.main.memory.verdict == "may not fit"
    assert [f.severity for f in job.findings if f.kind == "does-not-fit"] == ["note"]


def test_a_trip_through_the_host_goes_at_the_speed_of_the_hardware_s_link(simulate_hardware):
    simulate_hardware(sv.Hardware("tpu-v6e", host_bandwidth=GIB))
    [trip] = [
        found for found in sv.dry_run(job_script, "pinned").findings if found.kind == "trip-through-host"
    ]
    assert trip.cost == 2 * GIB and "takes at least 2 s" in trip.message
