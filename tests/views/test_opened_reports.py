"""What the explorer says of the what-ifs, fixes and plans that are opened from a report."""

import xml.etree.ElementTree as ET
from types import SimpleNamespace

import jax
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import shardviz as sv
from shardviz._compile.change import Change
from shardviz._report.changes import ChangedFigure
from shardviz._report.core import core_of
from shardviz._search.candidate import Candidate
from shardviz._search.ranking import Ranking
from shardviz._search.summary import EARLY_NOTE
from shardviz._views.panels.overview import ComparedFigure
from shardviz._views.search.chart import ranking_svg
from tests.cases.arrays import abstract, make_mesh
from tests.internals import Session


@pytest.fixture(scope="module")
def report():
    mesh = make_mesh(data=8)

    def gathered(x):
        return 2 * jax.lax.with_sharding_constraint(x, NamedSharding(mesh, P()))

    return sv.explore(gathered, abstract(mesh, (64, 8), "data"))


def test_run_lists_a_change_once_it_is_opened_and_says_what_it_is(report):
    site = next(op.stack.own_frames[:1] for op in report.program.ops if op.stack.own_frames)
    session = Session(report)
    number = session.adopt(core_of(report).changed(Change(constraints={site: None})))

    def listed():
        return [(row["name"], row["detail"]) for row in session.handle("run.state", {})["reports"]]

    assert listed() == [("as written", "")]
    session.handle("overview.header", {"report": number})
    dropped = f"if the constraint at test_opened_reports.py:{site[0].line} were dropped"
    assert listed() == [("as written", ""), ("what-if 1", dropped)]


@pytest.mark.exhaustive
def test_versions_does_not_offer_the_code_of_another_report(report):
    session = Session(report)
    number = session.adopt(core_of(report).what_if({"x": P()}))
    own, other = (session.handle("ifrt.versions", {"report": each}) for each in (0, number))
    assert (own["variable"], other["variable"]) == ("report", "this_report")
    assert "not the one that it was opened from" in other["meaning"]


@pytest.mark.parametrize(
    ("fits", "verdict", "tone", "ending"),
    [
        (True, "fits", "good", "2 GiB"),
        (None, "", "good", "2 GiB"),
        (True, "may just fit", "warn", "(may just fit)"),
        (None, "may not fit", "warn", "(may not fit)"),
        (False, "does not fit", "bad", "2 GiB"),
    ],
)
def test_a_smaller_peak_is_good_only_if_it_is_not_too_large(fits, verdict, tone, ending):
    shown = ComparedFigure(
        ChangedFigure("Peak", "3 GiB", "2 GiB", -1), SimpleNamespace(fits=fits, verdict=verdict)
    )
    assert shown.tone == tone and shown.text.endswith(ending)


@pytest.fixture(scope="module")
def ranking(report):
    fast = report.on("tpu-v5p")
    reports = {"one": fast, "the same": fast, "slow": report.on(sv.Hardware("tpu-v5p", memory_bandwidth=1e6))}
    return sv.sweep(lambda given: given, given=reports)


def test_the_caveat_of_a_verdict_follows_the_plan_that_it_is_about(ranking, monkeypatch):
    monkeypatch.setattr(Candidate, "stopped_early", property(lambda candidate: candidate is ranking.best))
    about_the_best, _, rest = Ranking(ranking, start=ranking[-1]).verdict.partition(EARLY_NOTE)
    assert about_the_best.startswith("The best takes") and about_the_best.endswith("(estimated). ")
    assert "It is a tie" in rest and "The starting plan takes" in rest


def test_the_chart_of_a_ranking_rings_the_plans_that_tie(ranking):
    chart = ET.fromstring(ranking_svg(ranking))
    places = [(g[1].get("cx"), g[1].get("cy")) for g in chart.iterfind("{*}g")]
    rings = [(ring.get("cx"), ring.get("cy")) for ring in chart.iterfind("{*}circle[@class='sv-tie']")]
    # The points are drawn from the last to the first, and the legend has a ring too.
    assert (
        rings[:-1] == places[1:]
        and places[0] not in rings
        and "tie for the best" in "".join(chart.itertext())
    )
