"""What a saved page holds. tests/browser opens such pages."""

import base64
import gc
import gzip
import json
import re

import msgspec
import pytest

import shardviz as sv
from benchmarks import transformer
from shardviz._compile.stages import Stages
from tests.programs import case
from tests.views.protocol_schema import REQUESTS

PROGRAMS = {"small": lambda: case("bf16_partial_sums").build(), "large": lambda: transformer.build(1)}


def saved_answers(report, path):
    packed = re.search(r'id="answers">([^<]*)', report.save(path).read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def check_that_nothing_is_dead(report, answers):
    """Each op and value has details, or one that stands for it has, and the graph has the group that holds it."""
    alike = answers["inspector.alike{}"]["result"]
    first = {op: card[0][0] for card in alike["copies"] for op, _ in card}
    counts = {"op": len(report.program.ops), "value": len(report.program.values)}
    for selection in (f"{kind}:{number}" for kind, count in counts.items() for number in range(count)):
        selection = alike["same"].get(selection, selection)
        selection = selection if selection in alike["originals"] else first[selection]
        home = answers[f'inspector.details{{"selection":"{selection}"}}']["result"]["home"]
        assert home in (None, "0") or f'graph.view{{"root":"{home}"}}' in answers


@pytest.mark.parametrize("size", PROGRAMS)
def test_a_page_has_every_pass_whether_or_not_they_were_known_before(size, tmp_path):
    function, args = PROGRAMS[size]()
    report = sv.explore(function, *args)
    during, after = (saved_answers(report, tmp_path / name) for name in ("first.html", "second.html"))
    assert during == after and gc.isenabled()
    steps = during["passes.timeline{}"]["result"]["steps"]
    assert [step["name"] for step in steps] == [step.name for step in report.steps]
    for step, real in zip(steps, report.steps):
        sides = json.dumps({"left": step["before"], "right": step["after"]}, separators=(",", ":"))
        full = during.get(f"diff.text{sides}")
        assert bool(full or during.get(f"diff.quick{sides}")) == real.changed
        if real.changed and (size == "small" or real.name == "spmd-partitioning"):
            assert full["result"]["summary"] == real.summary
    if size == "large":
        check_that_nothing_is_dead(report, during)
    assert "sv~" not in json.dumps(during)
    for key, answer in during.items():
        declared = REQUESTS[key.partition("{")[0]][1]
        msgspec.convert(answer["result"], declared, str_keys=True, dec_hook=lambda kind, text: kind(text))


def test_a_page_whose_passes_cannot_be_had_says_why_and_has_the_rest(monkeypatch, tmp_path):
    tries = []

    def refuse(stages):
        tries.append(stages)
        raise sv.ShardvizError("The temporary folder is full.")

    function, args = PROGRAMS["small"]()
    report = sv.explore(function, *args)
    monkeypatch.setattr(Stages, "with_every_pass", refuse)
    answers = saved_answers(report, tmp_path / "page.html")
    assert answers["passes.timeline{}"] == {"error": "The temporary folder is full."}
    assert answers["graph.view{}"]["result"]["nodes"] and len(tries) == 1
