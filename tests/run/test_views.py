import json
import xml.etree.ElementTree as ET

import jax
import jax.numpy as jnp
import numpy as np
import plotly.graph_objects as go
import pytest
from jax.sharding import PartitionSpec as P

import shardviz as sv
from shardviz._model import Source
from shardviz._profile.profile import Event, Profile
from shardviz._report.core import core_of
from shardviz._run.measuring.statistics import Ratio
from shardviz._run.results import Output, Result
from shardviz._views.palette import Palette
from shardviz._views.protocol import answer
from shardviz._views.run.panel import RunPanel
from shardviz._views.run.timeline import timeline
from shardviz._views.run.view import ComparisonView, conclusions
from tests.cases.arrays import make_mesh, normal
from tests.ifrt.programs import BY_HAND
from tests.internals import Session


def ask(comparison, method, **params):
    return answer(ComparisonView(comparison), f"comparison.{method}", params)


HOSTILE = "<b>a</b> & %{x}"


def layer(x, w):
    return jnp.tanh(x @ w)


@pytest.fixture(scope="module")
def args():
    mesh = make_mesh(data=2, model=4)
    return normal(0, (8, 64), mesh, P("data")), normal(1, (64, 16), mesh, P("model"))


@pytest.fixture(scope="module")
def comparison(args):
    def spoiled(x, w):
        return layer(x, w).at[5, 2].set(jnp.nan).at[1, 1].add(3)

    return sv.compare({"good": (layer, args), HOSTILE: (spoiled, args), "broken": (layer, ())}, budget=0.05)


def test_figures_are_valid_plotly_and_strict_json(comparison):
    overview, variant = ask(comparison, "overview"), ask(comparison, "variant", number=1)
    heat = ask(comparison, "heat_map", number=1, position=0)
    json.dumps([overview, variant, heat, ask(comparison, "variant", number=2)], allow_nan=False)
    chart, _, heat = map(go.Figure, (overview["chart"], variant["profile"]["timeline"], heat))
    assert overview["opening"] == 1 and "<b>" not in chart.layout.yaxis.ticktext[1]
    assert [trace.median[0] for trace in chart.select_traces({"type": "box"})] == pytest.approx(
        [
            r.seconds * {" µs": 1e6, " ms": 1e3}[chart.layout.xaxis.ticksuffix]
            for r in comparison.values()
            if r.seconds
        ]
    )
    [traffic] = chart.select_traces({"name": "model"})
    # A ring all-reduce over 4 devices sends 3/4 of the f32[4, 16] tile twice.
    assert traffic.x[0] == 2 * 3 / 4 * (4 * 16 * 4)
    assert heat.data[0].z[1][1] == pytest.approx(3) and (heat.data[1].y, heat.data[1].x) == ((5,), (2,))


def test_without_a_kernel_there_is_a_picture_and_a_text(comparison):
    data, _ = comparison._repr_mimebundle_()
    drawn = "".join(ET.fromstring(data["image/svg+xml"]).itertext())
    for shown in (drawn, data["text/plain"]):
        assert all(
            word in shown for word in (HOSTILE, "different", "failed", "do not predict a real network")
        )


@pytest.mark.parametrize("target", [{"a": (layer, ())}, {"a": (lambda: None, ())}, {"a": (jnp.sin, (1.0,))}])
@pytest.mark.parametrize("budget", [0, 0.01])
def test_a_comparison_with_little_in_it_still_shows(target, budget):
    found = sv.compare(target, budget=budget)
    assert "image/svg+xml" in found._repr_mimebundle_()[0]
    assert ask(found, "variant", number=0)["name"] == "a"


def test_a_wrong_variant_is_never_called_the_fastest():
    def result(name, verdict, ratio):
        return Result(
            name, outputs=[Output("result", "f32[]", verdict=verdict)], ratio=ratio and Ratio(*[ratio] * 3)
        )

    results = [result("a", "identical", None), result("b", "different", 0.1), result("c", "rounding", 0.5)]
    assert [text for _, text in conclusions(sv.Comparison(results))] == [
        "Different results from “b”",
        "“c” is 2.00× faster than “a”",
    ]


def test_the_slowest_lines_add_up_to_the_whole_call():
    causes = {f"op.{line}": Source("model.py", line) for line in range(1, 9)}
    events = [Event(name, 0, 0, 1e-3, False) for name in causes] + [Event("copy", 0, 0, 2e-3, False)]
    result = Result("a", profile=Profile(events, {}, causes))
    lines = ask(sv.Comparison([result]), "variant", number=0)["profile"]["lines"]
    assert [(row["name"], row["time"]) for row in lines[6:]] == [
        ("2 other lines", "2 ms"),
        ("ops with no line", "2 ms"),
    ]
    assert sum(row["share"] for row in lines) == pytest.approx(1)


def test_a_long_timeline_is_coarsened_and_keeps_its_time():
    events = [Event(f"op.{i % 9}", i % 4, i * 1e-6, 2e-6, i % 7 == 0) for i in range(40_000)]
    bars = timeline(Profile(events), Palette([]))["data"]
    assert sum(len(bar["x"]) for bar in bars) <= 4000
    assert sum(sum(bar["x"]) for bar in bars) == pytest.approx(80)


@pytest.mark.parametrize("from_file", [False, True])
def test_the_run_tab_lays_times_on_the_reports_own_ops(args, from_file):
    text = jax.jit(layer).lower(*args).as_text(debug_info=True)
    report, events = sv.explore(text) if from_file else sv.explore(layer, *args), []
    session = Session(report, lambda event, _: events.append(event))
    number = session.adopt(core_of(report).what_if({"w": P()}))
    session.handle("overview.header", {"report": number})
    assert session.handle("run.overlay", {}) is None
    session.handle("run.start", {"reports": [0, number], "reference": True, "backends": [], "budget": 0.05})
    assert (events[0], events[-1]) == ("run.changed", "run.changed") and "run.progress" in events
    rows = session.handle("comparison.overview", {"report": number})["rows"]
    assert [row["name"] for row in rows] == ["one device", "as written", "what-if 1"]
    assert {row["verdict"] for row in rows[1:]} <= {"identical", "rounding"}
    for view in session.views:
        overlay = session.handle("run.overlay", {"report": view.number})
        assert {"dot", "tanh"} <= {view.report.program.ops[index].role for index in overlay}
        assert np.all(np.array(list(overlay.values())) > 0)


def start(session, reports, report=0, budget=0):
    params = {"reports": reports, "reference": False, "backends": [], "budget": budget, "report": report}
    session.handle("run.start", params)
    return session.handle("run.state", {"report": report})


def test_a_what_if_from_python_keeps_its_name_and_is_run_against_its_parent(args):
    report = sv.explore(layer, *args)
    what_if = report.what_if({"w": P()})
    session = Session(what_if)
    state = session.handle("run.state", {})
    assert [(r["name"], r["detail"]) for r in state["reports"]] == [
        ("as written", ""),
        ("what-if 1", "if w were P()"),
    ]
    start(session, sorted(state["suggested"]))
    comparison = session.views[0].panel(RunPanel)._history.comparison
    assert comparison.baseline is comparison["as written"]
    assert (comparison["as written"].report, comparison["what-if 1"].report) == (report, what_if)


def test_an_atom_is_run_as_a_program_of_its_own():
    pipeline = sv.explore(sv.load(BY_HAND))
    session = Session(pipeline)
    call = next(op for op in pipeline.program.ops if op.role == "call")
    atom = session.handle("ifrt.atom", {"op": call.index})
    state = session.handle("run.state", {"report": atom})
    assert [(r["number"], r["name"]) for r in state["reports"]] == [(atom, "as written")]
    assert start(session, [0, atom], report=atom)["finished"] == 1
    [row] = session.handle("comparison.overview", {"report": atom})["rows"]
    assert row["verdict"] == "baseline" and session.handle("run.state", {})["finished"] == 0


def test_the_state_shows_a_run_in_progress_and_one_that_was_stopped(args):
    during = []

    def stop_at_once(event, _):
        if event == "run.progress" and stopping:
            during.append(session.handle("run.state", {}))
            session.handle("run.stop", {})

    session, stopping = Session(sv.explore(layer, *args), stop_at_once), False
    assert start(session, [0])["interruption"] is None
    stopping = True
    after = start(session, [0], budget=60)
    assert during[0]["progress"][0] == "Compiling as written" and during[0]["request"]["budget"] == 60
    assert (after["progress"], after["finished"]) == (None, 1) and "stopped" in after["interruption"]


def test_a_report_for_other_hardware_says_that_it_runs_on_the_devices_at_hand(args):
    session = Session(sv.explore(layer, *args).on("tpu-v5e"))
    state = session.handle("run.state", {})
    assert "Run uses the devices at hand" in state["hardware"] and state["backends"] == []
    start(session, state["suggested"], budget=0.01)
    overview = session.handle("comparison.overview", {})
    [row] = overview["rows"]
    assert (row["name"], row["where"], row["predicted"]) == ("as written, for tpu-v5e", "8 × cpu", "–")
    assert "not on tpu-v5e" in overview["notes"][0]


def test_on_an_accelerator_the_prediction_stands_beside_the_measurement():
    x = jax.ShapeDtypeStruct((8192, 8192), jnp.bfloat16)
    result = Result("a", sv.explore(jnp.dot, x, x).on("tpu-v5e"), samples=[0.007], backend="tpu")
    found = sv.Comparison([result])
    header, row = repr(found).splitlines()
    assert header.split()[2:4] == ["median", "predicted"] and "7 ms" in row
    predicted = ask(found, "overview")["rows"][0]["predicted"]
    # The matmul's 1.1e12 FLOPs take 5.6 ms at the chip's peak of 1.97e14 a second.
    assert predicted in row and 5.6 <= float(predicted.removeprefix("about ").removesuffix(" ms")) < 12


def test_a_gathers_time_goes_to_the_op_that_needs_it():
    mesh = make_mesh(data=8)
    x, w = normal(0, (512, 64), mesh, P("data")), normal(1, (64, 16), mesh, P("data"))
    report = sv.explore(layer, x, w)
    session = Session(report)
    session.handle("run.start", {"reports": [0], "reference": False, "backends": [], "budget": 0.01})
    profile = session.views[0].panel(RunPanel)._history.results[0].profile
    [gather] = [time for time in profile.ops if time.collective]
    [dot] = [op for op in report.program.ops if op.role == "dot"]
    assert gather.op.role == "all-gather" and gather.source == dot.source
    assert session.handle("run.overlay", {})[dot.index] > gather.seconds


def test_the_run_tab_says_why_a_compiled_file_cannot_run(args):
    session = Session(sv.explore(jax.jit(layer).lower(*args).compile().as_text()))
    assert "cannot be run" in session.handle("run.state", {})["refusal"]
