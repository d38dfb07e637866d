"""A large program's findings come from the module before XLA's last passes. Here, every program counts as large."""

import re

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import PartitionSpec as P

from benchmarks import transformer
from shardviz._compile import lowering
from shardviz._compile.stage import Stage
from shardviz._report.report import analysis_of, provisional, stages_of
from shardviz._xla.outcome import DONATION_PASS
from tests.programs import case, case_report, explored, nested, nested_report, transformer_report
from tests.views.held_compile import held_after_partitioning

# Those whose findings depend on what XLA hoists, merges or aliases.
CASES = ["donation_lost", "grad_accum_allreduce", "fsdp_hoisted", "vmap_while"]
# None of these adds, moves or removes a collective. Nothing registers a transform in a worker.
HARMLESS = {
    "pipeline-start", "copy-insertion", "small-while-loop-hoisting", "propagate-call-metadata",
    "apply-xla-transforms", "dce", "cse_barrier_expander", "tuple-simplifier",
}  # fmt: skip


def as_if_large(function, args):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lowering, "_LARGE_MODULE_BYTES", 0)
        report = explored(function, args)
    assert stages_of(report).has_fused_dump
    return report


def told(report):
    return [(str(f), f.values, f.cost, f.count) for f in report.findings], report.warnings


@pytest.mark.parametrize("name", CASES)
def test_the_findings_are_those_of_the_final_module(name):
    assert not stages_of(case_report(name)).has_fused_dump
    assert told(as_if_large(*case(name).build())) == told(case_report(name))


@pytest.mark.parametrize("build", [nested, lambda: transformer.build(2)])
def test_the_collectives_are_those_of_the_final_module(build):
    report = as_if_large(*build())
    early = analysis_of(report).for_findings()

    def described(collectives):
        return {c.name: (c.kind, c.groups, c.bytes, c.repeats, c.reason, c._transfers) for c in collectives}

    assert early.optimized is not stages_of(report).outline and early.collectives
    assert described(early.collectives) == described(report.collectives)
    assert told(report) == told(nested_report() if build is nested else transformer_report(2))


def test_xla_runs_only_harmless_passes_after_that(tmp_path):
    # Unlike ".*", this pattern dumps the passes that change nothing too.
    options = {"xla_dump_to": str(tmp_path), "xla_dump_hlo_pass_re": ".+"}
    jax.jit(lambda x: x * 2).lower(jnp.ones(4)).compile(options)
    names = sorted(path.name for path in tmp_path.glob("*.after_*.before_*"))
    passes = [re.search(r"\.after_(.+?)(-\d+)?\.before_", name)[1] for name in names]
    assert passes.count(DONATION_PASS) == 1
    assert set(passes[passes.index(DONATION_PASS) + 1 :]) <= HARMLESS


def test_the_findings_do_not_wait_for_the_last_passes():
    report, go_on = held_after_partitioning(as_if_large(*case("donation_lost").build()))
    go_on(Stage.FUSED)
    assert [finding.kind for finding in report.findings] == ["donation-not-used"]
    assert not stages_of(report).wait(0, Stage.OPTIMIZED)


def test_a_what_if_does_not_read_the_final_module(monkeypatch):
    report = case_report("scan_layer_axis")
    monkeypatch.setattr(lowering, "_LARGE_MODULE_BYTES", 0)
    better = report.what_if({"stack": P(None, "fsdp")})
    assert better.findings == [] and "outline" not in vars(stages_of(better))


def test_a_collective_that_changed_after_all_is_reported():
    report, go_on = held_after_partitioning(as_if_large(*case("topk_batch").build()))
    go_on(Stage.FUSED)
    assert report.findings
    stages = stages_of(report)
    stages.job._settle(Stage.FINISHED, stages_of(case_report("topk_batch", "build_fixed")).dumps())
    assert any("changed the collectives after the findings" in warning for warning in report.warnings)


def test_provisional_findings_still_come_from_the_partitioned_module_alone():
    report, _ = held_after_partitioning(as_if_large(*transformer.build(2)))
    assert provisional(report, with_origins=False).findings
    assert "trace" not in vars(stages_of(report))
