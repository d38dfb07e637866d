"""The cause is the annotation that was made wrong. The program before that is the oracle."""

import threading

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import PartitionSpec as P

import shardviz as sv
from benchmarks.mistakes.cases import Case, report_of
from benchmarks.mistakes.programs import SEEN
from benchmarks.mistakes.sources import Mistake, write
from shardviz._analysis.rules.judge import GUESS
from shardviz._report.core import core_of
from shardviz._search.fixes.diagnosis import Diagnosis
from tests.cases.arrays import abstract, make_mesh
from tests.programs import case, case_report

slow = pytest.mark.exhaustive
PROGRAMS = {program.name: program for program in SEEN}


def without_patches(report):
    vars(core_of(report).subject)["entry"] = None
    return report


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("decoding, model, Auto, tpu-v5e", Mistake("hidden", (("model",), ()))),
        ("decoding, model, Explicit, tpu-v5e", Mistake("queries", (("model",), (), ()))),
        pytest.param("dense, fsdp, Auto, tpu-v5p", Mistake("x", ((), (), ("fsdp",))), marks=slow),
        pytest.param("dense, data × model, shard_map, tpu-v5p", Mistake("rows", ((), (), ())), marks=slow),
        pytest.param("experts, expert, Auto, tpu-v5p", Mistake("up", ((), (), ())), marks=slow),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_mistake_is_named_first_and_its_loss_comes_back(name, mistake, tmp_path):
    healthy = without_patches(report_of(write(PROGRAMS[name], "literals", None, tmp_path)))
    (folder := tmp_path / "wrong").mkdir()
    script = write(PROGRAMS[name], "literals", mistake, folder)
    wrong = Case(
        PROGRAMS[name], mistake, script, without_patches(report_of(script)), healthy.estimate.seconds
    )
    first = wrong.report.diagnose(600)[0]
    assert first.severity == "problem" and wrong.is_named_first(first) and GUESS not in first.advice
    assert wrong.recovered(first.fix.report.estimate.seconds) > 0.98
    assert [found for found in healthy.diagnose(600) if found.severity == "problem"] == []


def test_advice_is_a_guess_until_it_has_been_tried():
    report = case_report("batch_misses_axis")
    assert GUESS in report.findings[0].advice
    [found] = report.diagnose(600)
    assert 'to P(("batch", "fsdp"))' in found.advice or "Take out" in found.advice
    assert GUESS not in found.advice and found.fix.report.findings == []


@pytest.mark.parametrize("number", [len, lambda x: jnp.arange(len(x))[:, None] + 1], ids=["len", "arange"])
def test_a_shard_map_keeps_its_specs_if_its_result_depends_on_the_size_of_a_part(number):
    mesh = make_mesh(data=2, model=4)

    def local(x, w):
        return jnp.tanh(x @ w) @ w / number(x)

    def mapped(x, w):
        return jax.shard_map(local, mesh=mesh, in_specs=(P("data"), P()), out_specs=P("data"))(x, w)

    report = sv.explore(mapped, abstract(mesh, (8192, 4096), "data"), abstract(mesh, (4096, 4096)))
    assert [(found.kind, found.fix) for found in report.findings] == [("repeated-work", None)]


def test_a_stopped_diagnosis_gives_the_findings_as_they_were():
    report, stop = core_of(case_report("scan_layer_axis")), threading.Event()
    stop.set()
    diagnosis = Diagnosis(report, 600, stop)
    assert diagnosis.run() == report.findings and not diagnosis.is_complete


def test_it_refuses_a_compile_that_has_happened_and_a_bad_budget():
    function, args = case("topk_batch").build()
    with pytest.raises(sv.ShardvizError, match="already happened"):
        sv.explore(jax.jit(function).lower(*args).compile()).diagnose()
    with pytest.raises(sv.ShardvizError, match="above 0"):
        case_report("topk_batch").diagnose(0)


@slow
def test_like_layers_are_folded_for_trials_and_the_fix_is_of_the_whole_model(simulate_hardware):
    simulate_hardware("tpu-v5e")
    mesh, layers = make_mesh(d=8), 24

    def build(spec):
        def loss(weights, h):
            for w in weights:
                pinned = jax.lax.with_sharding_constraint(h, jax.NamedSharding(mesh, spec))
                h = h + jax.nn.gelu(pinned @ w["up"]) @ w["down"]
            return jnp.square(h).sum()

        layer = {"up": abstract(mesh, (256, 1024)), "down": abstract(mesh, (1024, 256))}
        return sv.explore(jax.grad(loss), [layer] * layers, abstract(mesh, (65536, 256), "d"))

    report = build(P())
    subject = core_of(report).subject
    assert len(subject.folded().given.ops) < len(subject.given.ops) / 2
    assert report.diagnose(600)[0].fix.report.estimate.seconds <= 1.01 * build(P("d")).estimate.seconds
