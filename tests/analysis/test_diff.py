import re

import jax
import jax.numpy as jnp
import pytest

import shardviz as sv
from tests.programs import case_report, transformer_report


def chain(extra):
    def f(x):
        for layer in range(20):
            x = jnp.tanh(x) * x
            x = jnp.sin(x) if extra and layer == 3 else x
        return x

    return jax.jit(f).lower(jnp.ones(4))


def changed_lines(difference):
    return [line for line in str(difference).splitlines() if line.startswith(("+", "-"))]


@pytest.mark.parametrize("dialect", ["stablehlo", "hlo"])
def test_one_inserted_op_shows_as_one_op(dialect):
    before, after = (chain(extra).as_text(dialect) for extra in (False, True))
    assert len(set(after.splitlines()) - set(before.splitlines())) > 20 or dialect == "hlo"
    difference = sv.diff(before, after)
    assert difference.summary == "1 sine op added"
    [line] = changed_lines(difference)
    assert line.startswith("+") and "sine" in line
    assert sv.diff(after, before).summary == "1 sine op removed"


def test_names_and_metadata_are_no_change():
    text = case_report("topk_batch").steps[-1].text
    renamed = re.sub(r"stack_frame_id=\d+", "stack_frame_id=1", re.sub(r"(%[\w.-]+)", r"\1.7", text))
    assert changed_lines(sv.diff(text, renamed)) == []


def test_swapped_operands_are_a_change():
    text = "HloModule m\nENTRY e {\n  %a = f32[] parameter(0)\n  %b = f32[] parameter(1)\n  ROOT %c = f32[] subtract(%a, %b)\n}"
    assert len(changed_lines(sv.diff(text, text.replace("(%a, %b)", "(%b, %a)")))) == 2


def test_the_partitioner_s_summary_counts_the_collectives_that_it_added():
    step = next(step for step in transformer_report(2).steps if step.name == "spmd-partitioning")
    assert f"{step.text.count(' all-gather(')} all-gathers added" in step.summary


def test_two_reports():
    difference = sv.diff(case_report("axis_order"), case_report("axis_order", "build_fixed"))
    assert difference.summary == "3 values sharded, 1 value resharded"
