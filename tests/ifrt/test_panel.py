from collections import Counter
from types import SimpleNamespace

import plotly.graph_objects as go

import shardviz as sv
from shardviz._views.ifrt.matrix import transfer_matrix
from tests.internals import Session
from tests.views.test_page import saved_answers

from .programs import BY_HAND, DOUBLE, pipeline


def test_the_matrix_is_of_the_selected_transfer_or_of_all():
    session = Session(sv.explore(BY_HAND))
    copy, reshard = session.handle("ifrt.overview", {})["transfers"]
    assert (copy["bytes"], copy["source"]["where"], copy["target"]["where"]) == (
        64,
        "devices 0–1",
        "devices 2–3",
    )
    assert session.handle("ifrt.matrix", {})["bytes"] == 112
    figure = session.handle("ifrt.matrix", {"selection": reshard["select"]})["figure"]
    [trace] = figure["data"]
    assert go.Figure(figure).data[0].type == "heatmap"
    assert trace["x"] == trace["y"] == ["2", "3", "4", "5"]
    assert trace["z"] == [[0, 8, 8, 8], [8, 0, 8, 8], [0] * 4, [0] * 4]


def test_many_devices_are_added_up_and_nothing_is_lost():
    [trace] = transfer_matrix(Counter({(d, d + 500): 3 for d in range(500)}), range(1000))["data"]
    assert len(trace["x"]) <= 64 and trace["x"][0] == "0–15"
    assert sum(map(sum, trace["z"])) == 1500


def test_an_atom_becomes_a_report_of_the_session_once():
    session = Session(sv.explore(pipeline()))
    decode = session.handle("ifrt.overview", {})["calls"][1]
    assert len(decode["donated"]) == 1
    assert [session.handle("ifrt.atom", {"op": decode["op"]}) for _ in range(2)] == [1, 1]
    assert [collective.kind for collective in session.views[1].report.collectives] == ["all-reduce"]


def test_a_saved_page_can_hold_every_answer_it_asks_for(tmp_path):
    for text, count in ((BY_HAND, 5), (DOUBLE, 1)):
        saved = saved_answers(sv.explore(text), tmp_path / "page.html")
        answers = [answer.get("result") for key, answer in saved.items() if key.startswith("ifrt.")]
        assert len(answers) == count and all(answers)


def test_the_picture_has_a_lane_for_each_set_of_devices():
    svg = sv.load(BY_HAND).to_svg()
    assert all(lane in svg for lane in ("devices 0–1", "devices 2–3", "devices 2–5"))


def test_a_copy_leads_to_the_pass_that_made_it():
    report = sv.explore(pipeline())
    copy = next(op for op in report.program.ops if op.role == "copy-arrays")
    found = Session(report).handle("passes.introduced", {"selection": f"op:{copy.index}"})
    step = report.steps[found["step"]]
    assert "ifrt.CopyArrays" in step.text and "ifrt.CopyArrays" not in step._before.text
    assert found["text"] == "This pass introduced the selection."


def test_the_call_to_copy_names_the_users_variable(monkeypatch):
    report = sv.explore(DOUBLE)
    session, shell = Session(report), SimpleNamespace(user_ns={"_3": report, "doubling": report})
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    assert session.handle("ifrt.versions", {})["variable"] == "doubling"
