import inspect

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import PartitionSpec as P

import shardviz as sv
from benchmarks.xplanes import XEvent, kernel, plane
from shardviz._parse.xplane import read_xplane
from shardviz._profile.profile import Event, Profile
from shardviz._run.measuring import tracing
from shardviz._run.measuring.tracing import read_profile
from tests.cases.arrays import make_mesh, normal

STEPS = 3


def repeated(x, w):
    def step(x, _):
        h = x @ w.T
        return jnp.tanh(h @ w), None

    return jax.lax.scan(step, x, length=STEPS)[0]


@pytest.fixture(scope="module")
def args():
    mesh = make_mesh(model=8)
    return normal(0, (32, 256), mesh, P(None, "model")), normal(1, (64, 256), mesh, P(None, "model"))


def test_one_call_is_seen_on_every_device(args):
    profile = sv.compare(repeated, *args, budget=0.01)["as given"].profile
    assert list(profile.devices) == list(range(8))
    assert jax.jit(repeated).lower(*args).compile().as_text().count(" all-reduce(") == 1
    for device, time in profile.devices.items():
        events = [event for event in profile.events if event.device == device]
        assert sum(event.collective for event in events) == STEPS
        assert time.collectives == pytest.approx(sum(event.seconds for event in events if event.collective))
        assert time.compute > 0
    assert not any(time.op.role == "while" for time in profile.ops)
    assert sum(time.seconds if time.collective else time.exposed for time in profile.ops) == pytest.approx(
        sum(map(sum, profile.devices.values())) / 8
    )
    first = inspect.getsourcelines(repeated)[1]
    assert {first + 2, first + 3} <= {source.line for source in profile.lines if source.file == __file__}


def test_the_users_own_trace_is_left_running(args, tmp_path):
    with jax.profiler.trace(tmp_path):
        result = sv.compare(repeated, *args, budget=0.01)["as given"]
    assert result.seconds and result.profile is None and "did not start" in result.notes[0]
    assert list(tmp_path.rglob("*.xplane.pb"))


def test_events_on_an_accelerators_own_plane():
    kernels = [kernel("all-reduce-start.1", 5, 10, name="ncclKernel"), XEvent("MemcpyH2D", 0, 10)]
    tpu = {
        "XLA Modules": [XEvent("jit_f(1)", 0, 40)],
        "XLA Ops": [XEvent("%fusion.2 = f32[] fusion()", 25, 10)],
    }
    data = plane("/device:GPU:1", {"Stream #7": kernels}) + plane("/device:TPU:0", tpu)
    events = read_profile(read_xplane(data), None, {0: 4, 1: 5}).events
    assert [(e.op, e.device, e.start, e.collective) for e in events] == [
        ("all-reduce-start.1", 5, 0, True),
        ("fusion.2", 4, pytest.approx(20e-3), False),
    ]


def test_kernels_inside_a_cuda_graph_are_listed_by_their_own_names():
    names = "loop_add_fusion_1", "ncclDevKernel_AllReduce"
    kernels = [kernel("command_buffer_3", 20 * n, 10, name=name) for n, name in enumerate(names)]
    profile = read_profile(read_xplane(plane("/device:GPU:0", {"Stream #7": kernels})), None, {})
    assert profile.has_graph_kernels and [(event.op, event.collective) for event in profile.events] == [
        ("kernel loop_add_fusion_1", False),
        ("kernel ncclDevKernel_AllReduce", True),
    ]


@pytest.mark.parametrize("from_file", [False, True])
def test_a_call_that_used_cuda_graphs_is_profiled_again_without_them(args, monkeypatch, from_file):
    """The CPU has no graphs, so its first profile is made to look as a GPU's does."""
    first = [Profile([Event("kernel gemm", 0, 0, 1, False)])]
    monkeypatch.setattr(tracing, "read_profile", lambda *data: first.pop() if first else read_profile(*data))
    target = jax.jit(repeated).lower(*args).as_text(debug_info=True) if from_file else repeated
    result = sv.compare(target, *args, budget=0.01)["as given"]
    assert not result.notes and any(source.file == __file__ for source in result.profile.lines)
