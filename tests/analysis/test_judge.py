"""Rules propose, whatever their order, and the judge decides."""

import dataclasses
import random
from inspect import get_annotations

import pytest

from shardviz._analysis import rules
from shardviz._analysis.analysis import Analysis
from shardviz._analysis.dataflow import walk
from shardviz._analysis.rules.facts import Facts
from shardviz._compile.stages import Stages
from tests.internals import analysis_of
from tests.programs import case_report

# In each of these, several rules suspect one collective, argument or line.
CONTESTED = [
    "scan_layer_axis",
    "batch_misses_axis",
    "moe_global_permute",
    "kv_cache_replicated",
    "donation_lost",
]


@pytest.mark.parametrize("name", CONTESTED)
def test_the_order_of_the_rules_changes_no_word(name, monkeypatch):
    expected = list(map(str, case_report(name).findings))
    assert expected
    rng = random.Random(0)
    for _ in range(5):
        for table in ("RULES", "CATCH_ALLS"):
            rows = list(getattr(rules, table).items())
            monkeypatch.setattr(rules, table, dict(rng.sample(rows, len(rows))))
        assert list(map(str, rules.find_findings(analysis_of(case_report(name))))) == expected


def test_precedence_alone_says_which_explanation_wins(monkeypatch):
    assert [finding.kind for finding in case_report("scan_layer_axis").findings] == [
        "loop-over-split-dimension"
    ]
    monkeypatch.setattr(
        rules, "PRECEDENCE", sorted(rules.PRECEDENCE, key=lambda r: r is rules.loop_over_split)
    )
    assert [finding.kind for finding in rules.find_findings(analysis_of(case_report("scan_layer_axis")))] == [
        "cut-across-shards"
    ]


def test_every_rule_has_one_place_in_the_precedence():
    assert sorted(rules.PRECEDENCE, key=id) == sorted(
        [*rules.RULES, *rules.CATCH_ALLS, *rules.LAST_RESORT], key=id
    )


@pytest.mark.parametrize("name", CONTESTED)
def test_no_transfer_is_charged_twice(name):
    charged = [transfer for finding in case_report(name).findings for transfer in finding._evidence.transfers]
    assert len(charged) == len(set(charged))


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("shmap_missing_psum", ["missing-reduction"]),
        ("same_noise", ["same-random-numbers"]),
        ("kv_cache_replicated", ["replicated-array"]),
        ("params_drift", ["state-drift"]),
        ("scan_layer_axis", []),
    ],
)
def test_before_partitioning_only_the_rules_that_ask_for_no_more_run(name, kinds):
    propagated = Analysis(Stages(case_report(name).program))
    assert [finding.kind for finding in rules.find_findings(propagated)] == kinds


def test_a_rule_cannot_read_a_later_stage_than_it_is_given():
    facts = Facts(analysis_of(case_report("scan_layer_axis")))
    assert get_annotations(rules.loop_over_split)["facts"] is not Facts
    with pytest.raises(AttributeError, match="transfers"):
        list(rules.loop_over_split(facts))


def test_a_finding_cannot_be_changed():
    [finding] = case_report("scan_layer_axis").findings
    with pytest.raises(dataclasses.FrozenInstanceError):
        finding.severity = "note"


def test_a_walk_gives_each_thing_once_the_nearest_first_and_stays_within_its_bounds():
    edges = {0: [1, 2], 1: [3, 0], 2: [3, 4, None], 3: [5], 4: [6], 5: []}
    assert list(walk([0, None, 0], edges.__getitem__, lambda n: n != 4)) == [0, 1, 2, 3, 5]
    # It asks for no more steps than its reader needs: 6 has no entry.
    assert 6 in walk([0], edges.__getitem__)
