import json

import pytest
from typer.testing import CliRunner

from shardviz._api.cli import app
from tests.programs import case


@pytest.fixture
def saved(tmp_path):
    def save(build, compiled=False):
        function, args = getattr(case("topk_batch"), build)()
        lowered = function.lower(*args)
        path = tmp_path / "program.txt"
        path.write_text(lowered.compile().as_text() if compiled else lowered.as_text(debug_info=True))
        return str(path)

    return save


def run(*words):
    return CliRunner().invoke(app, ["report", *map(str, words)])


def test_check_tells_a_problem_from_none_and_from_not_knowing(saved):
    assert (run(saved("build")).exit_code, run(saved("build"), "--check").exit_code) == (0, 1)
    assert "top_k" in run(saved("build")).stdout
    assert run(saved("build_fixed"), "--check").exit_code == 0
    assert run(saved("build", compiled=True), "--check").exit_code == 1
    assert run(saved("build_fixed", compiled=True), "--check").exit_code == 3


def test_a_baseline_is_checked_without_the_check_option(saved, tmp_path):
    baseline = tmp_path / "baseline.json"
    baseline.write_text(run(saved("build_fixed"), "--json").stdout)
    assert run(saved("build_fixed"), "--against", baseline).exit_code == 0
    worse = run(saved("build"), "--against", baseline)
    assert worse.exit_code == 1 and "New problem" in worse.stdout


def test_check_covers_every_sharded_module(tmp_path):
    for build in ("build", "build_fixed"):
        function, args = getattr(case("topk_batch"), build)()
        options = {"xla_dump_to": str(tmp_path), "xla_dump_hlo_pass_re": "shardy|spmd"}
        function.lower(*args).compile(compiler_options=options)
    # The healthy module is made the larger, and so the one that is shown.
    with max(tmp_path.glob("*before_optimizations.txt")).open("a") as file:
        file.write("\n" * 100_000)
    assert run(tmp_path, "--check", "--module", 1).exit_code == 0
    result = run(tmp_path, "--check", "--json", "--hardware", "tpu-v5e")
    assert (result.exit_code, json.loads(result.stdout)["findings"]) == (1, [])
    assert "Module 0" in result.stderr and "top_k" in result.stderr and "tpu-v5e" in result.stdout


def test_json_has_the_fields_of_schema_1(saved):
    data = json.loads(run(saved("build"), "--json").stdout)
    assert data["schema_version"] == 1
    assert {"name", "format", "backend", "device_count", "meshes", "warnings"} < data.keys()
    assert data["findings"][0].keys() >= {
        "kind",
        "severity",
        "title",
        "message",
        "advice",
        "cost",
        "count",
        "sources",
        "values",
    }
    assert data["collectives"][0].keys() >= {
        "name",
        "kind",
        "axes",
        "groups",
        "dtype",
        "bytes",
        "repeats",
        "sources",
        "reason",
        "inserted",
        "is_reduce_scatter",
    }
    assert data["memory"]["inputs"][0] == {
        "name": "tokens", "dtype": "f32", "shape": [256, 32], "type": "f32[256@data, 32]", "sharding": 'P("data")', "bytes": 4096, "replication": 1,
    }  # fmt: skip


def test_a_page_is_written_but_never_over_the_input(saved, tmp_path):
    path = saved("build")
    assert run(path, "-o", tmp_path / "page.html").exit_code == 0
    assert (tmp_path / "page.html").read_text().startswith("<!DOCTYPE html>")
    for output, said in ((path, "is the input"), (tmp_path / "no" / "page.html", "folder that exists")):
        result = run(path, "-o", output)
        assert result.exit_code == 2 and said in result.stderr


def test_bad_input_is_one_message(tmp_path):
    result = run(tmp_path / "[red]gone")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "no such file" in result.stderr and "[red]gone" in result.stderr
