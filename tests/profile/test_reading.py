import gzip
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shardviz as sv
from benchmarks.xplanes import XEvent, host, kernel, plane, programs
from shardviz._parse.xplane import read_xplane
from shardviz._profile.events import events_of
from shardviz._profile.op_kinds import OpKinds
from tests.profile import made_up
from tests.profile.made_up import gpu_plane, hlo, schedule, write


def milliseconds(report, name):
    [time] = [time for time in report.measured.ops if time.name == name]
    return round(1e3 * time.seconds, 2), round(1e3 * time.exposed, 2)


def said(report):
    return " ".join(str(report).split())


# The totals of XProf 2.24's `hlo_stats`, in microseconds over all calls and devices.
XPROF = {
    "tpu_v6e_4": {
        "copy-done.4": 77773215.7, "copy-done": 75671038.5, "broadcast_add_fusion.1": 3262107.4,
        "all-reduce": 1460345.3, "broadcast.2": 4443.8,
    },
    "amd_gpu_attention": {
        "te_fused_attn_backward_ffi.18": 2330.62, "te_fused_attn_forward_ffi.10": 1069.529,
        "gemm_fusion_dot": 857.328, "loop_reduce_fusion.3": 171.642,
    },
}  # fmt: skip


@pytest.mark.parametrize("name", XPROF)
def test_the_totals_are_xprofs(corpus, name):
    trace, totals = read_xplane((corpus / "profiles" / f"{name}.xplane.pb").read_bytes()), Counter()
    for track in (track for tracks in trace.devices.values() for track in tracks if track.kind == "ops"):
        for label, start, end in zip(*track[1:]):
            totals[trace.labels[label].op] += 1e6 * (end - start)
    assert {op: totals[op] for op in XPROF[name]} == pytest.approx(XPROF[name], rel=1e-4)


def test_a_real_tpus_profile(corpus):
    path = corpus / "profiles" / "tpu_v6e_4.xplane.pb"
    report = sv.explore(path)
    assert (report.program.name, report.hardware.name) == ("jit_f", "tpu-v6e")
    assert report.program.modules[:2] == ["jit_f", "jit__psum"] and "1: jit__psum (1%)" in said(report)
    # XProf has 400 waits for this copy.
    assert milliseconds(report, "copy-start")[1] == pytest.approx(
        XPROF["tpu_v6e_4"]["copy-done"] / 400e3, rel=0.01
    )
    summed = sv.explore(path, module="_psum")
    assert milliseconds(summed, "all-reduce") == (pytest.approx(1460.3453 / 12, rel=1e-3),) * 2
    assert [source.line for source in summed.measured.lines] == [38] and "4 of the 8 devices" in said(summed)


def test_a_real_gpus_profile(corpus):
    report = sv.explore(corpus / "profiles" / "amd_gpu_attention.xplane.pb")
    assert report.hardware is None and "No preset has the figures of this AMD GPU" in said(report)
    # XProf has five calls.
    assert "median of 4 calls" in said(report)
    assert milliseconds(report, "te_fused_attn_backward_ffi.18")[0] == pytest.approx(2.33062 / 5, rel=0.03)
    assert [source.line for source in report.measured.lines][:2] == [77, 92]


@pytest.mark.parametrize(("platform", "hardware"), [("gpu", "h100"), ("tpu", "tpu-v5e")])
def test_a_collectives_duration_is_told_from_the_wait_for_it(tmp_path, platform, hardware):
    report = sv.explore(write(tmp_path, platform))
    assert report.hardware.name == hardware and list(report.measured.devices) == list(range(8))
    assert milliseconds(report, "all-gather-start.7") == (5, 2)
    assert report.measured.seconds == pytest.approx(7.25e-3, rel=1e-3) and report.measured.idle < 1e-5
    lines = {source.line: round(1e3 * seconds, 2) for source, seconds in report.measured.lines.items()}
    assert lines == {made_up.UP: 2, made_up.TANH: 1, made_up.DOWN: 4}
    hidden = sv.explore(write(tmp_path, platform, [schedule(dot=4)] * 3))
    assert milliseconds(hidden, "all-gather-start.7") == (5, 0)


def test_a_sparsecore_says_how_long_a_hidden_collective_really_took(tmp_path):
    runs = [XEvent("%all-gather-start.7 = bf16[] op()", 20 * n + 0.5, 1.5) for n in range(4)]
    cores = (
        plane(f"/device:TPU:{n} SparseCore {core}", {"Sparse Core Ops": runs})
        for n in range(8)
        for core in (0, 1)
    )
    report = sv.explore(write(tmp_path, "tpu", [schedule(gather=2)] * 4, more=b"".join(cores)))
    assert milliseconds(report, "all-gather-start.7") == (1.5, 0) and len(report.measured.devices) == 8


@pytest.mark.parametrize("platform", ["gpu", "tpu"])
def test_the_first_call_is_left_out_and_the_median_counts(tmp_path, platform):
    calls = [schedule(gather=gather) for gather in (15, 5, 9, 6)]
    assert sv.explore(write(tmp_path, platform, calls)).measured.seconds == pytest.approx(8.25e-3, rel=1e-3)


def test_a_capture_that_begins_and_ends_inside_a_call(tmp_path):
    cut = {op: time for op, time in schedule().items() if time[0] < 3}
    (tmp_path / "a.xplane.pb").write_bytes(
        programs(hlo("gpu")) + gpu_plane(0, [*[schedule()] * 3, cut], since=4)
    )
    assert "7.25 ms (the median of 2 calls, 7.25 ms to 7.25 ms)" in said(sv.explore(tmp_path))


def test_idle_time_inside_and_between_calls(tmp_path):
    report = sv.explore(write(tmp_path, "gpu", [schedule(gap=3)] * 4))
    assert report.measured.idle == pytest.approx(3e-3) and "3 ms, is before `copy.4`" in said(report)
    assert "Between two calls the device is idle for 9.75 ms" in said(report)


@pytest.mark.parametrize(("slow", "named"), [({(1, 2)}, "device 6 (on `b`)"), ({(1, n) for n in range(4)}, "all devices of `b`"), (set(), None)])  # fmt: skip
def test_several_hosts_and_the_slow_one(tmp_path, slow, named):
    for number, (name, second) in enumerate([("a", "00"), ("b", "02")]):
        folder = tmp_path / "plugins" / "profile" / f"2026_01_02_03_04_{second}"
        folder.mkdir(parents=True)
        planes = (gpu_plane(n, [schedule(dot=3 if (number, n) in slow else 2)] * 4) for n in range(4))
        (folder / f"{name}.xplane.pb").write_bytes(programs(hlo("gpu")) + b"".join(planes) + host(name))
    older = tmp_path / "plugins" / "profile" / "2026_01_01_00_00_00"
    older.mkdir()
    write(older, "tpu", name="c")
    report = sv.explore(tmp_path)
    assert list(report.measured.devices) == list(range(8)) and "holds several runs" in said(report)
    assert (f"38% longer on {named} than" in said(report)) if named else ("longer on" not in said(report))


@pytest.mark.parametrize("platform", ["gpu", "tpu"])
def test_of_a_very_long_profile_the_end_is_read(tmp_path, monkeypatch, platform):
    monkeypatch.setattr("shardviz._parse.xplane.MOST_EVENTS", 250)
    report = sv.explore(write(tmp_path, platform, [schedule(gather=9)] * 20 + [schedule()] * 10))
    assert report.measured.seconds == pytest.approx(7.25e-3, rel=1e-3) and "only its last" in said(report)


def test_cuda_graphs_are_explained(tmp_path):
    names = ["gemm", "loop_tanh_fusion", "gemm"]
    kernels = [
        kernel("command_buffer_1", 20 * call + n, 1, name=name)
        for call in range(4)
        for n, name in enumerate(names)
    ]
    (tmp_path / "a.xplane.pb").write_bytes(
        programs(hlo("gpu")) + plane("/device:GPU:0", {"Stream #1": kernels})
    )
    report = sv.explore(tmp_path)
    assert report.measured.seconds == pytest.approx(3e-3)
    assert "3 ms ran inside CUDA graphs" in said(report) and "--xla_gpu_enable_command_buffer=`" in said(
        report
    )


def test_a_file_is_known_by_its_content_gzipped_or_renamed(tmp_path):
    data = write(tmp_path, "gpu").read_bytes()
    (tmp_path / "renamed").write_bytes(data)
    (tmp_path / "b.xplane.pb.gz").write_bytes(gzip.compress(data))
    for name in ("renamed", "b.xplane.pb.gz"):
        assert sv.explore(tmp_path / name).measured.seconds == pytest.approx(7.25e-3)
    assert sv.load(tmp_path / "renamed").name == "jit_layer"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "cut off.*once the block has ended"),
        (lambda data: b"", "No compiled program ran.*jax.profiler.trace"),
        (lambda data: programs(hlo("gpu")), "No compiled program ran"),
        (lambda data: gpu_plane(0, [schedule()]), "lacks the HLO.*enable_hlo_proto"),
    ],
)
def test_a_poor_profile_says_how_to_record_a_better_one(tmp_path, damage, message):
    path = write(tmp_path, "gpu")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(sv.ShardvizError, match=message):
        sv.explore(path)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 30), st.integers(0, 12)), min_size=1, max_size=12))
def test_each_moment_goes_to_the_kernel_or_else_to_the_collective_that_ends_first(spans):
    names = [f"{'all-reduce' if sends else 'fusion'}.{n}" for n, (sends, _, _) in enumerate(spans)]
    streams = {
        f"Stream #{name}": [kernel(name, start, length)] for name, (_, start, length) in zip(names, spans)
    }
    trace = read_xplane(plane("/device:GPU:0", streams))
    events = events_of(trace, 0, (0, np.inf), None, OpKinds(None, ()))
    expected, found = Counter(), Counter()
    for moment in range(45):
        if running := [
            (sends, start + length) for sends, start, length in spans if start <= moment < start + length
        ]:
            sends, end = min(running)
            expected[sends and end] += 1
    for event in events:
        found[event.collective and round(1e3 * (event.start + event.seconds))] += 1e3 * (
            event.seconds - event.hidden
        )
    assert {key: round(value, 6) for key, value in found.items() if value > 1e-6} == expected
