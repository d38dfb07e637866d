import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import shardviz as sv
from shardviz._run.preparing import from_function
from shardviz._run.preparing.preparation import Preparation
from shardviz._run.preparing.prepare import prepare
from shardviz._run.preparing.variants import Variant
from shardviz._xla.targets import simulated_devices
from tests.cases import donation_lost, shmap_missing_psum
from tests.cases.arrays import abstract, make_mesh, normal
from tests.cases.healthy.more import import_nnx
from tests.ifrt.programs import BY_HAND

pytestmark = pytest.mark.filterwarnings("ignore:Some donated buffers were not usable")
SAME = ("identical", "rounding")


def layer(params, x):
    return jnp.tanh(x @ params["w"] + params["b"])


@pytest.fixture(scope="module")
def mesh():
    return make_mesh(data=2, model=4)


@pytest.fixture
def args(mesh):
    params = {"w": normal(0, (32, 16), mesh, P()), "b": normal(1, (16,), mesh, P("model"))}
    return params, normal(2, (8, 32), mesh, P("data"))


def layouts(result):
    assert result.error is None
    return {value.name: str(value.sharding) for value in result.report.program.inputs}


def test_plans_in_every_spelling(mesh, args):
    line = make_mesh(model=4)
    plans = {
        "as is": None,
        "by position": ({"w": P("model"), "b": None}, P(None, "model")),
        "by name": {"params": P("data"), 'params["w"]': P(None, "model")},
        "with its mesh": (line, {"params": {"w": P("model")}}),
        "another mesh": make_mesh(data=4, model=2),
        "a device": jax.devices()[3],
    }
    found = sv.compare(layer, *args, plans=plans, budget=0)
    assert list(found) == list(plans)
    expected = {
        "as is": ['P("model")', "P()", 'P("data")'],
        "by position": ['P("model")', 'P("model")', 'P(None, "model")'],
        "by name": ['P("data")', 'P(None, "model")', 'P("data")'],
        "with its mesh": ['P("model")', 'P("model")', "P()"],
    }
    assert {name: list(layouts(found[name]).values()) for name in expected} == expected
    assert [result.device_count for result in found.values()] == [8, 8, 8, 4, 8, 1]
    assert found["another mesh"].report.program.mesh.shape == {"data": 4, "model": 2}
    assert all(result.verdict in SAME for result in found.values())


def test_a_plan_can_name_an_output(args):
    found = sv.compare(layer, *args, plans={"a": None, "b": {"result": P()}}, budget=0)
    assert found["b"].verdict in SAME
    assert [bool(result.report.collectives) for result in found.values()] == [False, True]


def test_timings_and_compile_time_are_kept_apart(args):
    found = sv.compare({"a": (layer, args), "b": (jax.jit(layer), args)}, budget=0.1, profile=False)
    for result in found.values():
        assert result.spread[0] <= result.seconds == np.median(result.samples) <= result.spread[1]
        assert len(result.samples) >= 3 and result.compile_seconds > 0
    assert (
        found["a"].ratio is None and found["b"].ratio.low <= found["b"].ratio.value <= found["b"].ratio.high
    )
    assert "do not predict a real network" in repr(found)


def test_another_threads_compile_is_not_counted(args):
    def while_another_thread_compiles(params, x):
        event = "/jax/core/compile/backend_compile_duration"
        with ThreadPoolExecutor() as other:
            other.submit(jax.monitoring.record_event_duration_secs, event, 1e6).result()
        return layer(params, x)

    assert 0 < sv.compare(while_another_thread_compiles, *args, budget=0)["as given"].compile_seconds < 1e6


def test_a_variant_that_fails_is_alone(mesh, args):
    def broken(params, x):
        raise ValueError("no such layer")

    def explodes(params, x):
        return jax.pure_callback(lambda x: 1 / 0, x, x)

    def enormous(x):
        return jnp.sort(jnp.broadcast_to(x, (1 << 20, 1 << 22)).cumsum(0))[0, 0]

    gone = jnp.ones(3)
    gone.delete()
    variants = {
        "broken": (broken, args),
        "good": (layer, args),
        "explodes": (explodes, (None, np.ones(3, np.float32))),
        "enormous": (enormous, (1.0,)),
        "deleted": (jnp.sin, (gone,)),
        "also good": (layer, args),
    }
    found = sv.compare(variants, budget=0.05, profile=False)
    said = {
        "broken": "no such layer",
        "explodes": "ZeroDivision",
        "enormous": "Out of memory",
        "deleted": "deleted",
    }
    for name, message in said.items():
        assert message in found[name].error and message in repr(found)
        assert (found[name].verdict, found[name].seconds) == (None, None)
    assert found.baseline is found["good"] and found["enormous"].report is not None
    assert found["also good"].verdict == "identical" and found["also good"].ratio


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"y": P()}, "No argument is named `y`"),
        ({"x": P("batch")}, "cannot be laid out"),
        ({"x": P(None, None, "data")}, "cannot be laid out"),
        ({"x": "data"}, "Give a PartitionSpec"),
        ((P(),), "does not match the 2 positional"),
    ],
)
def test_a_bad_plan_says_what_is_wrong(args, plan, message):
    assert message in sv.compare(layer, *args, plans={"bad": plan})["bad"].error


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ({}, {}, "nothing to compare"),
        ({"a": 3}, {}, "is a int"),
        ({"a": (abs, np.ones(2))}, {}, "not a tuple"),
        (abs, {"plans": [P()]}, "plans by name"),
        (abs, {"budget": -1}, "budget="),
        (abs, {"tolerance": "tight"}, "tolerance="),
        (abs, {"mesh": "data"}, "mesh="),
        (abs, {"backends": "abacus"}, "no 'abacus' backend"),
        ({"one device": abs}, {"reference": True}, "Two variants"),
    ],
)
def test_a_bad_call_is_refused(target, options, message):
    with pytest.raises(sv.ShardvizError, match=message):
        sv.compare(target, **options)


def test_an_absent_backend_fails_alone(args):
    found = sv.compare(layer, *args, backends=["cpu", "abacus"], budget=0)
    assert found["cpu"].device_count == 8 and "no 'abacus' backend" in found["abacus"].error
    with pytest.raises(sv.ShardvizError, match="'cpu' and 'abacus'"):
        found["gpu"]


@pytest.mark.parametrize("count", [8, 1])
@pytest.mark.parametrize("names_its_mesh", [False, True])
def test_a_variant_moves_to_the_devices_of_another_client(mesh, args, monkeypatch, count, names_its_mesh):
    """A second CPU client stands in for an accelerator: JAX keeps their arrays apart in the same way."""
    other = simulated_devices(8)[:count]
    devices, local_devices = jax.devices, jax.local_devices
    monkeypatch.setattr(
        jax, "devices", lambda backend=None: other if backend == "other" else devices(backend)
    )
    monkeypatch.setattr(
        jax,
        "local_devices",
        lambda backend=None: other if backend == "other" else local_devices(backend=backend),
    )
    monkeypatch.setattr(from_function, "lowering_platform", lambda device: "cpu")
    function = jax.jit(layer, out_shardings=NamedSharding(mesh, P()) if names_its_mesh else None)
    runnable = prepare(Variant("moved", function, args, backend="other"), Preparation(0))
    assert runnable.outputs()[0][1].sharding.device_set == set(other)
    result = sv.compare(function, *args, backends=["cpu", "other"], budget=0)["other"]
    assert result.verdict in SAME and bool(result.notes) == (count == 1)


def test_donated_arrays_survive_and_every_run_sees_them_unchanged():
    lost, kept = donation_lost.build(), donation_lost.build_fixed()
    before = np.array(kept[1][0])
    found = sv.compare({"lost": lost, "kept": kept}, reference=True, budget=0.05)
    assert [result.verdict in SAME for result in found.values()] == [True] * 3
    assert found["one device"].device_count == 1 and not lost[1][0].is_deleted()
    np.testing.assert_array_equal(kept[1][0], before)


def test_a_comparison_holds_no_array(mesh):
    x = normal(0, (8,), mesh, P("data"))
    alive, found = weakref.ref(x), sv.compare(jnp.sin, x, budget=0.01)
    del x
    gc.collect()
    assert alive() is None and found["as given"].seconds


def test_static_unused_keyword_and_scalar_arguments(args):
    @partial(jax.jit, static_argnums=1, static_argnames="how", donate_argnames="key")
    def scaled(unused, power, x, factor, *, key, how):
        return getattr(jnp, how)(x**power * factor), jax.random.split(key)

    x, key = args[1], jax.random.key(0)
    variants = {
        "plain": (lambda x: (jnp.sin(x**2 * 3), jax.random.split(jax.random.key(0))), (x,)),
        "static": (scaled, (np.ones(3), 2, x, 3), {"key": key, "how": "sin"}),
        "fewer outputs": (jnp.sin, (x,)),
    }
    found = sv.compare(variants, budget=0.01, profile=False)
    assert [result.verdict for result in found.values()] == ["identical", "identical", "different"]
    assert not key.is_deleted()


def test_the_reference_of_a_function_that_names_its_mesh(mesh, args):
    def constrained(params, x):
        return jax.lax.with_sharding_constraint(layer(params, x), NamedSharding(mesh, P("data", "model")))

    variants = {"constrained": (constrained, args), "numpy": (layer, jax.device_get(args))}
    found = sv.compare(variants, reference=True, budget=0)
    assert found["one device"].device_count == 1
    assert (found["constrained"].verdict in SAME, found["numpy"].verdict) == (True, "identical")


def test_the_reference_of_a_function_that_names_its_mesh_and_takes_no_array(mesh):
    filled = jax.jit(lambda value: jnp.full((8, 8), value), out_shardings=NamedSharding(mesh, P("data")))
    found = sv.compare({"filled": (filled, (2.0,))}, reference=True, budget=0)
    assert [(result.device_count, result.verdict) for result in found.values()] == [
        (1, "identical"),
        (8, "identical"),
    ]


def test_the_reference_under_a_mesh_of_explicit_axes():
    def mapped():
        return jax.shard_map(lambda x: jax.lax.psum(x.sum(), "data"), in_specs=P("data"), out_specs=P())

    mesh = make_mesh(AxisType.Explicit, data=8)
    x, total = normal(0, (64,), mesh, P("data")), mapped()
    with jax.set_mesh(mesh):
        found = sv.compare(lambda x: mapped()(x), x, reference=True, budget=0)
        assert [result.device_count for result in found.values()] == [1, 8]
        assert found["as given"].verdict in SAME
        # JAX ties this one to the first mesh that it sees.
        assert sv.compare(total, x, reference=True, budget=0)["as given"].error is None
        assert total(x) == pytest.approx(np.sum(np.asarray(x)), abs=1e-4)


def test_a_shard_map_on_its_own_mesh_has_no_reference():
    found = sv.compare({"mapped": shmap_missing_psum.build()}, reference=True, budget=0)
    assert "shard_map" in found["one device"].error and found["mapped"].replicas_agree is False


def test_every_form_of_one_program_agrees(args):
    lowered = jax.jit(layer).lower(*args)
    report, program = sv.explore(layer, *args), sv.load(lowered.as_text())
    variants = {
        "function": (layer, args),
        "report": report,
        "lowered": (lowered, args),
        "compiled": (lowered.compile(), args),
        "exported": (jax.export.export(jax.jit(layer))(*args), args),
        "program": (program, args),
        "hlo": (program.to_hlo(), args),
        "report of a file": (sv.explore(program), args),
    }
    found = sv.compare(variants, budget=0)
    assert {name: result.error or result.verdict for name, result in found.items()} == dict.fromkeys(
        variants, "identical"
    )


@pytest.mark.parametrize("from_file", [False, True])
def test_a_what_if_gets_the_same_random_inputs(mesh, from_file):
    specs = {"w": abstract(mesh, (32, 16)), "b": abstract(mesh, (16,))}, abstract(mesh, (8, 32), "data")
    text = jax.jit(layer).lower(*specs).as_text(debug_info=True)
    report = sv.explore(text) if from_file else sv.explore(layer, *specs)
    found = sv.compare({"before": report, "after": report.what_if({"params['w']": P("model")})}, budget=0)
    assert found["after"].verdict in SAME and "random" in found["after"].notes[0]
    assert layouts(found["after"])["params['w']"] == 'P("model")'


@pytest.mark.parametrize("form", ["report", "what-if", "lowered", "file"])
def test_every_form_has_a_reference_even_under_a_mesh(mesh, args, form):
    step = jax.jit(layer, donate_argnums=0)
    with jax.set_mesh(mesh):
        report, lowered = sv.explore(step, *args), step.lower(*args)
        target = report.what_if({"x": P(None, "model")}) if form == "what-if" else report
        target = {"lowered": lowered, "file": lowered.as_text()}.get(form, target)
        found = sv.compare(target, reference=True, budget=0.01, profile=False)
    assert [result.error or result.device_count for result in found.values()] == [1, 8]
    assert found["as given"].verdict in SAME


def test_flax_jit_runs_and_leaves_the_model_alone():
    nnx = import_nnx()
    model, x = nnx.BatchNorm(4, rngs=nnx.Rngs(0)), np.arange(8, dtype=np.float32).reshape(2, 4)

    def forward(model, x):
        return model(x)

    found = sv.compare({"jax": (forward, (model, x)), "flax": (nnx.jit(forward), (model, x))}, budget=0.01)
    assert found["flax"].verdict == "identical"
    np.testing.assert_array_equal(model.mean[...], 0)
    explored = sv.compare(sv.explore(nnx.jit(forward), model, x), budget=0)["as given"]
    assert explored.error is None and not explored.notes


def test_an_ifrt_program_is_a_variant():
    x = np.arange(16, dtype=np.float32).reshape(4, 4)
    found = sv.compare({"jax": (lambda x: 4 * x, (x,)), "ifrt": (sv.load(BY_HAND), (x,))}, budget=0.02)
    assert (found["ifrt"].error, found["ifrt"].verdict) == (None, "identical")
    assert found["ifrt"].ratio and found["ifrt"].profile.events
