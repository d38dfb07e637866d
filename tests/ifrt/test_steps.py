import re

import jax
import pytest

import shardviz as sv

from .programs import BY_HAND, ROWS, SHARDS, array, function, pipeline

OUTLINE = "ifrt-to-outlined-atom-programs-pipeline"
REMOVE, TO_VHLO, LEGALIZE, TO_VERSION = OURS = (
    "ifrt-remove-attrs-from-other-dialects",
    "ifrt-atom-programs-to-vhlo",
    "ifrt-legalize-to-vifrt",
    "vifrt-to-version",
)


def kinds(step):
    return [op.kind for op in step.program.entry.ops[:-1]]


def test_xlas_passes_come_first_and_ours_say_that_they_are_ours():
    steps = sv.explore(BY_HAND).steps
    named = {step.name: step for step in steps}
    assert [step.error for step in steps] == [None] * len(steps)
    assert {step.stage for step in steps} == {"ifrt"}
    assert [step.name for step in steps if "shardviz's own" in step.note] == [*OURS, "symbol-dce"]
    assert (steps[0].name, steps[0].changed) == ("ifrt-verify-donation", False)
    assert "+  module @double" in named["ifrt-outline-atom-program-to-module"].diff
    assert kinds(named["ifrt-reshard-to-copy-arrays"])[2:] == ["ifrt.CopyArrays", "ifrt.Reshard"]
    first, second = named["ifrt-add-ctrl-dependencies"].program.ops[:2]
    assert second.operands[-1] is first.results[-1]
    assert kinds(named[LEGALIZE]) == ["vifrt.CallV1", "vifrt.CallV1", "vifrt.CopyArraysV2", "vifrt.ReshardV1"]
    assert "vifrt.CopyArraysV1" in kinds(named[TO_VERSION])
    assert "stablehlo.add" not in steps[-1].text
    assert not any("topology" in step.text for step in steps)


def test_a_program_from_jax_starts_at_the_partitioners_module():
    steps = sv.explore(pipeline()).steps
    assert steps[0].name == "mpmd-lower-to-ifrt"
    assert re.search(r"(?m)^-.*mpmd\.transfer", steps[0].diff)
    assert [value.name for value in steps[2].program.inputs] == ["x", "w1", "w2"]
    assert not any(step.error for step in steps)
    # The pipeline editor starts from these names.
    again = sv.run_passes(pipeline(), [step.spelling for step in steps])
    assert [(step.name, step.text) for step in again] == [(step.name, step.text) for step in steps]


def test_a_program_that_is_outlined_already_passes_through():
    steps = sv.run_passes(pipeline().text, [OUTLINE])
    assert len(steps) == 8
    assert [(step.changed, step.error) for step in steps] == [(False, None)] * 8


def test_xlas_own_failure_is_the_last_step():
    text = BY_HAND.replace("ifrt.donated, ", "").replace("[0, 1] : (!a)", "[0, 1] {donated_input_indices = array<i32: 0>} : (!a)")  # fmt: skip
    [step] = sv.explore(text).steps
    assert step.name == "ifrt-verify-donation"
    assert "donated" in step.error


def test_a_module_with_no_main_does_not_abort():
    two = function("", "", "return").replace("@main", "@a") + function("", "", "return").replace(
        "@main", "@b"
    )
    assert "@main" in sv.run_passes(two, [OUTLINE])[-1].error


def test_one_of_xlas_passes_runs_where_those_before_it_do_nothing():
    outline = "ifrt-outline-atom-program-to-module"
    assert [step.changed for step in sv.run_passes(BY_HAND, [outline, "ifrt-reshard-to-copy-arrays"])] == [
        True
    ] * 2
    assert outline in sv.run_passes(BY_HAND, ["ifrt-add-ctrl-dependencies"])[0].error
    assert "cannot run ifrt-to-dot" in sv.run_passes(BY_HAND, ["ifrt-to-dot"])[0].error


def test_removal_lists_what_went_and_why():
    text = """
    module attributes {mhlo.num_partitions = 2 : i32, jax.kept, jax.list = [1, #sdy.mesh<["x"=2]>, {sdy.inner}]} {
      func.func @main() attributes {ifrt.function, sdy.mark} { return {mhlo.on_return} }
      func.func private @atom() attributes {mhlo.stays} { return }
    }"""
    [step] = sv.run_passes(text, [REMOVE])
    assert step.note.split("\n")[1:] == [
        "- `jax.list` on the module: it holds an attribute of the sdy dialect",
        "- `sdy.inner` on the module: its name belongs to the sdy dialect",
        "- `mhlo.num_partitions` on the module: its name belongs to the mhlo dialect",
        "- `sdy.mark` on @main: its name belongs to the sdy dialect",
        "- `mhlo.on_return` on the return of @main: its name belongs to the mhlo dialect",
    ]
    assert "{jax.kept, jax.list = [1, {}]}" in step.text
    assert re.findall(r"(?:mhlo|sdy)\.\w+", step.text) == ["mhlo.stays"]


def test_removal_does_what_xlas_test_of_it_expects(corpus):
    path = corpus / "ifrt" / "ifrt_remove_attrs_from_other_dialects.mlir"
    text = sv.run_passes(path, [REMOVE])[0].text
    checks = re.findall(r"// CHECK(-NOT|-LABEL|): (.*)", path.read_text())
    assert len(checks) >= 4
    assert [pattern in text for _, pattern in checks] == [kind != "-NOT" for kind, _ in checks]
    assert [step.error for step in sv.explore(path).steps if step.error] == []


def test_legalizing_fails_without_the_first_pass():
    steps = sv.run_passes(BY_HAND, [OUTLINE, TO_VHLO, LEGALIZE, TO_VERSION])
    assert steps[-1].name == LEGALIZE
    assert "`mhlo.sharding` on argument 0 of @main" in steps[-1].error


def test_legalizing_makes_defaults_explicit_and_reads_back():
    [step] = sv.run_passes(SHARDS, [LEGALIZE])
    assert not re.search(r"\bifrt[.<]", step.text)
    assert '[0, 1], memory_kind = "vifrt.default", layout = "vifrt.default">' in step.text
    assert sv.load(step.text).text == sv.load(SHARDS).text


@pytest.mark.parametrize(
    ("written", "properties", "fails", "works", "feature"),
    [
        (array("4xf32", "1 to [0] on 2 unreduced [0]", [0, 1]), "", "0.1.0", "0.2.0", "unreduced axes"),
        (array("!ifrt.token", None, [0]), "", "0.2.0", "0.3.0", "the token type"),
        (ROWS, "<reuse = true>", "0.3.0", "0.4.0", "`reuse`"),
    ],
)
def test_a_version_is_refused_below_a_feature_in_use(written, properties, fails, works, feature):
    text = function(
        "%x: !a", "", f"%0, %c = ifrt.CopyArrays(%x) {properties} : (!a) -> !a\nreturn", a=written
    )
    passes = [LEGALIZE, *(f"{TO_VERSION}{{target_version={version}}}" for version in (works, fails))]
    _, accepted, refused = sv.run_passes(text, passes)
    assert accepted.error is None
    assert f"VIFRT version {fails}" in refused.error and feature in refused.error


def test_the_downgrades_that_xla_refuses_are_refused(corpus):
    refused = 0
    for path in (corpus / "ifrt").glob("vifrt_to_version_downgrade_invalid.*"):
        text = path.read_text()
        if "!ifrt.string" in text and jax.__version_info__ < (0, 11):
            continue
        option, expected = re.search(r"(?s)='(target_version=.*?)'.*?{{(.*?)}}", text).groups()
        assert expected in sv.run_passes(path, [LEGALIZE, f"{TO_VERSION}{{{option}}}"])[-1].error
        refused += 1
    assert refused >= 2


def test_an_abort_inside_xlas_pipeline_costs_nothing():
    inner = "func.func private @inner(%x: !a) -> !a attributes {ifrt.function} { return %x : !a }"
    text = function("%x: !a", "!a", "%0 = func.call @inner(%x) : (!a) -> !a\nreturn %0 : !a", inner, a=ROWS)
    # jax 0.12 aborts on a call of one IFRT function by another, and 0.10.2 takes it.
    error = sv.run_passes(text, [OUTLINE])[-1].error
    assert error is None or "Check failed" in error
    assert sv.run_passes(BY_HAND, [OUTLINE])[-1].error is None


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ([TO_VHLO], "`@double` is not a module of its own"),
        ([TO_VERSION], "not VIFRT yet"),
        ([REMOVE, LEGALIZE, "canonicalize"], "no VIFRT dialect"),
        ([REMOVE, LEGALIZE, TO_VERSION + "{target=1}"], "no option `target`"),
        (["no-such-pass"], "no-such-pass"),
    ],
)
def test_passes_out_of_place_say_so(passes, message):
    assert message in sv.run_passes(BY_HAND, passes)[-1].error
