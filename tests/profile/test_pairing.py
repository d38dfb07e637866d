import json
import re

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P
from typer.testing import CliRunner

import shardviz as sv
from benchmarks import kernels, profiles
from benchmarks.xplanes import XEvent, plane, programs
from shardviz._api.cli import app
from tests.cases.arrays import abstract, make_mesh, normal
from tests.internals import stages_of
from tests.profile.made_up import DOWN, SIDE, TANH, UP, arguments, hlo, schedule, step, write


@pytest.fixture(scope="module")
def report():
    return sv.explore(step(), *arguments()).on("tpu-v5e")


def by_line(report):
    return {
        row["source"]["line"]: round(1e3 * row["measured"], 2)
        for row in report.to_dict()["measured"]["lines"]
    }


@pytest.mark.parametrize("moved", [0, 40])
def test_a_tpus_times_land_on_the_lines_of_the_cpus_compile(report, tmp_path, moved):
    paired = report.with_profile(write(tmp_path, "tpu", module=hlo("tpu", moved=moved)))
    assert report.measured is None
    if not moved:
        assert by_line(paired) == {UP: 2, TANH: 1, DOWN: 4}
    assert by_line(paired)[TANH] == 1 and sum(by_line(paired).values()) == 7
    # All but the copy, of 0.25 ms in 7.25.
    assert any(warning.startswith("97% of the measured time was matched") for warning in paired.warnings)
    assert paired.measured.axes == {"all-gather-start.7": ("fsdp",)}
    assert str(paired.why("result")) == str(report.why("result"))


def test_the_largest_difference_leads(report, tmp_path):
    paired = report.with_profile(write(tmp_path, "tpu", [schedule(dot=6.8, tanh=5)] * 3))
    assert str(paired).split("\n")[2].startswith(f"  Line {TANH} of made_up.py takes 5 ms, against ")


@pytest.mark.parametrize(
    ("module", "rows", "message"),
    [
        (hlo("tpu", name="jit_other"), SIDE, "no call of `jit_layer`, only of jit_other"),
        (hlo("tpu"), SIDE // 2, r"have bf16\[8192, 8192\] where this one's have bf16\[4096, 8192\]"),
        (hlo("tpu", activation="sine", moved=40), SIDE, "ops that this one lacks, such as fusion.2"),
        (hlo("tpu").replace("6,7}}", "6,7},{8,9,10,11,12,13,14,15}}"), SIDE, "ran on 16 devices"),
    ],
    ids=["name", "batch", "ops", "devices"],
)
def test_the_profile_of_another_program_is_refused(report, tmp_path, module, rows, message):
    report = report if rows == SIDE else sv.explore(step(), *arguments(rows)).on("tpu-v5e")
    with pytest.raises(sv.ShardvizError, match=message):
        report.with_profile(write(tmp_path, "tpu", [schedule(tanh=9)] * 3, module))


def test_findings_are_weighed_by_the_measured_wait(tmp_path):
    def spectrum(x):
        return jnp.fft.fft(x)

    mesh = make_mesh(data=8)
    report = sv.explore(spectrum, abstract(mesh, (2**20,), "data", dtype=jnp.complex64)).on("tpu-v5e")
    [estimated] = report.findings
    compiled, [gather] = stages_of(report).compiled, report.collectives
    [fft] = [op for op in compiled.ops if op.role == "fft"]

    def findings(waited):
        ops = [XEvent(name, 99 * n + at, length) for n in range(3) for name, at, length in [(gather.name, 0, waited), (fft.name, waited, 1), ("copy.99", waited + 1, 49 - waited)]]  # fmt: skip
        lines = {"XLA Modules": [XEvent("jit_spectrum(1)", 99 * n, 50) for n in range(3)], "XLA Ops": ops}
        tpu = plane("/device:TPU:0", lines, {"device_type_string": "TPU v5 Lite"})
        (tmp_path / "a.xplane.pb").write_bytes(programs(compiled.text) + tpu)
        return report.with_profile(tmp_path).findings

    assert estimated.severity == "problem" and "measured" not in estimated.message
    # The wait, and the seven eighths of the transform that other devices repeat.
    assert re.search(r"It costs 8[02]% of the step's measured time on tpu-v5e", findings(40)[0].message)
    assert "It costs 8" not in findings(0.01)[0].message


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_real_profile_of_a_training_step(tmp_path, kind):
    mesh = make_mesh(kind, data=2, model=4)

    def loss(weights, x):
        for up, down in weights:
            h = jax.nn.gelu(x @ up)
            x = x + jnp.dot(h, down, out_sharding=P("data") if kind == AxisType.Explicit else None)
        return (x**2).mean()

    @jax.jit
    def train(weights, x):
        return jax.tree.map(lambda w, g: w - g / 99, weights, jax.grad(loss)(weights, x))

    weights = [(normal(0, (128, 512), mesh, P(None, "model")), normal(1, (512, 128), mesh, P("model")))] * 2
    x = normal(2, (256, 128), mesh, P("data"))
    with jax.set_mesh(mesh), jax.profiler.trace(tmp_path):
        for _ in range(4):
            jax.block_until_ready((train(weights, x), x + 1))
    with jax.set_mesh(mesh):
        paired = sv.explore(train, weights, x).on("tpu-v5e").with_profile(tmp_path)
    alone = sv.explore(tmp_path)
    assert alone.program.name == "jit_train" and alone.measured.seconds == paired.measured.seconds
    assert "median of 3 calls" in str(alone) and len(alone.measured.devices) == 8
    assert paired.to_dict()["measured"]["matched"] > 0.8
    assert set(paired.measured.axes.values()) == {("data",), ("model",)}
    assert "predicted" not in str(paired) and any("CPU devices" in warning for warning in paired.warnings)
    with pytest.raises(sv.ShardvizError, match="CPU devices"):
        paired.calibrated()


def test_a_diff_says_which_lines_got_slower_also_after_an_edit_moved_them(tmp_path):
    before = sv.explore(write(tmp_path, "gpu", [schedule(gather=1)] * 3))
    after = sv.explore(write(tmp_path, "gpu", [schedule(gather=1, tanh=4)] * 3, hlo("gpu", moved=1)))
    difference = sv.diff(before, after)
    [(source, times)] = difference.changes.lines.items()
    assert source.line == TANH + 1 and times == pytest.approx((1e-3, 4e-3))
    assert f"Slower: made_up.py:{TANH + 1}, 1 ms → 4 ms" in str(difference)


def test_a_line_has_one_figure_wherever_it_is_shown(report, tmp_path):
    paired = report.with_profile(write(tmp_path, "tpu"))
    assert {s.line: round(1e3 * seconds, 2) for s, seconds in paired.measured.lines.items()} == by_line(
        paired
    )
    assert paired.measured.without_line == pytest.approx(0.25e-3)


def test_other_hardware_than_the_profile_s_is_refused(tmp_path):
    refused = CliRunner().invoke(app, ["report", str(write(tmp_path, "tpu")), "--hardware", "h100"])
    assert refused.exit_code == 2 and "The profile is of tpu-v5e" in refused.output


def test_the_command_line(tmp_path):
    (tmp_path / "step.mlir").write_text(step().lower(*arguments()).as_text(debug_info=True))
    profile = str(write(tmp_path, "tpu"))
    for given in ([profile], [str(tmp_path / "step.mlir"), "--profile", profile]):
        data = json.loads(CliRunner().invoke(app, ["report", *given, "--json"]).stdout)
        assert data["hardware"]["name"] == "tpu-v5e" and data["measured"]["exposed"] == pytest.approx(
            2e-3, rel=0.01
        )


def test_calibration_finds_the_figures_that_made_the_profile(tmp_path):
    """By arithmetic: a v5e at half of its 197 TFLOP/s, 400 GB/s of memory, and links that take three times as long."""
    preset, array = sv.Hardware("tpu-v5e"), 2 * SIDE**2
    [gather] = sv.explore(write(tmp_path, "tpu")).collectives
    memory = 2 * array / (400e9 * preset.memory_efficiency)
    times = schedule(1e3 * 3 * gather.seconds, 1e3 * 2 * SIDE**3 / (0.5 * 197e12), 1e3 * memory, 1e3 * memory)
    # Nothing overlaps, so nothing slows a kernel.
    waited = times["all-gather-start.7"][1]
    report = sv.explore(_serial(tmp_path, times, waited))
    fitted = report.calibrated()
    expected = {"efficiency": 0.5, "memory_bandwidth": 400e9, "link_bandwidth": preset.link_bandwidth / 3}
    assert fitted.overrides == pytest.approx(expected, rel=0.01)
    assert "could not inform `link_latency`, `network_bandwidth`" in fitted.note
    refitted = report.on(fitted)
    assert (
        fitted.note in refitted.estimate.assumptions and refitted.measured.seconds == report.measured.seconds
    )

    mesh = AbstractMesh((512,), ("fsdp",), axis_types=(AxisType.Auto,))
    large = arguments(mesh=mesh)
    lowered = (
        jax.jit(step().__wrapped__, out_shardings=large[0].sharding)
        .trace(*large)
        .lower(lowering_platforms=("tpu",))
    )
    small, truth = (
        sv.explore(lowered).on(chip).estimate for chip in (fitted, sv.Hardware(preset, **expected))
    )
    assert small.seconds == pytest.approx(truth.seconds, rel=0.01)


_ARRAY, _STACK = "f32[1024,1024]{1,0}", "f32[4,1024,1024]{2,1,0:S(5)}"
_ON_HOST = "f32[1024,1024]{1,0:S(5)}"
_HOST_COPIES = {
    "sent": f"""move-start = ({_ON_HOST}, {_ARRAY}, u32[]) copy-start(x)
  move-done = {_ON_HOST} copy-done(move-start)""",
    "fetched": f"""move-start = ({_ARRAY}, {_ON_HOST}, u32[]) copy-start(kept)
  move-done = {_ARRAY} copy-done(move-start)""",
    "sliced": f"""move-start = (({_STACK}), f32[1,1024,1024], u32[]) slice-start(stack), slice={{[0:1], [0:1024], [0:1024]}}
  move-done = f32[1,1024,1024] slice-done(move-start)""",
}


@pytest.mark.parametrize(
    ("copy", "is_hidden"), [("sent", False), ("fetched", False), ("sliced", False), ("sent", True)]
)
def test_calibration_fits_the_copies_to_the_host_that_a_tpu_waits_for(tmp_path, copy, is_hidden):
    """By arithmetic: 4 MiB in 1 ms. Behind a kernel, the copy may have ended at any time before it was needed."""
    result = re.search(r"move-done = (\S+)", _HOST_COPIES[copy])[1]
    module = f"""HloModule jit_offload, is_scheduled=true
ENTRY main {{
  x = {_ARRAY} parameter(0)
  kept = {_ON_HOST} parameter(1)
  stack = {_STACK} parameter(2)
  work = {_ARRAY} tanh(x)
  {_HOST_COPIES[copy]}
  ROOT both = ({_ARRAY}, {result}) tuple(work, move-done)
}}"""
    ops = [("move-start", 0, 0.001), ("move-done", 0.001, 0.999), ("work", 1, 1)]
    if is_hidden:
        ops = [("move-start", 0, 0.001), ("work", 0.001, 1.998), ("move-done", 1.999, 0.001)]
    lines = {
        "XLA Modules": [XEvent("jit_offload(1)", 9 * call, 2) for call in range(3)],
        "XLA Ops": [XEvent(name, 9 * call + at, length) for call in range(3) for name, at, length in ops],
    }
    path = tmp_path / "offload.xplane.pb"
    path.write_bytes(programs(module) + plane("/device:TPU:0", lines, {"device_type_string": "TPU v5 Lite"}))
    fitted = sv.explore(path).calibrated()
    assert fitted.overrides.get("host_bandwidth") == (
        None if is_hidden else pytest.approx(2**22 / 1e-3, 0.01)
    )
    assert ("`host_bandwidth`" in fitted.note.partition("could not inform")[2]) == is_hidden


def _serial(folder, times, waited):
    order = ["all-gather-start.7", "all-gather-done.7", "dot.1", "fusion.2", "dot.3", "copy.4"]
    lengths = [0, waited, *(times[name][1] for name in order[2:])]
    ops = [
        XEvent(name, 99 * call + sum(lengths[:n]), lengths[n])
        for call in range(3)
        for n, name in enumerate(order)
    ]
    lines = {
        "XLA Modules": [XEvent("jit_layer(1)", 99 * call, sum(lengths)) for call in range(3)],
        "XLA Ops": ops,
    }
    path = folder / "serial.xplane.pb"
    path.write_bytes(
        programs(hlo("tpu")) + plane("/device:TPU:0", lines, {"device_type_string": "TPU v5 Lite"})
    )
    return path


@pytest.mark.exhaustive
def test_a_fit_to_half_of_a_real_trace_predicts_the_other_half(corpus):
    for _, cost, times in kernels.traces():
        for _, after in profiles.held_out(cost, times):
            assert profiles.weighted_error(after) < 20
