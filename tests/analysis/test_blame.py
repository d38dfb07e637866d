"""Which line, call and value a sentence names."""

import dataclasses
import pickle
import re

import jax
import jax.numpy as jnp
import pytest
from jax import lax

import shardviz as sv
from shardviz._analysis.line_values import line_values
from shardviz._analysis.phrases import op_word
from shardviz._views.links import Links
from tests.cases.arrays import abstract, make_mesh
from tests.cases.more_problems import pin
from tests.internals import analysis_of
from tests.programs import line_text, nested_report, transformer_report

MESH = make_mesh(x=8)


def dense(x, w):
    return x @ w  # helper


def test_ops_of_one_helper_are_told_apart_by_their_callers_and_scopes():
    def block(x, a, b, c, d):
        with jax.named_scope("attn"):
            x = x + dense(dense(x, a), b)  # attn
        with jax.named_scope("mlp"):
            return x + dense(dense(x, c), d)  # mlp

    def model(*args):
        return block(*args)  # model

    up, down = abstract(MESH, (64, 64), None, "x"), abstract(MESH, (64, 64), "x")
    report = sv.explore(model, abstract(MESH, (8, 64)), up, down, up, down)
    for collective, scope in zip(report.collectives, ["attn", "mlp"], strict=True):
        source = collective.sources[0]
        assert line_text(source).endswith(f"# {scope}") and source.scope == scope
        assert [line_text(caller).split("# ")[1] for caller in source.callers] == ["model"]
        assert f"in `{scope}` on line {source.line}" in collective.reason
    inner = next(op for op in report.program.ops if op.role == "dot").source
    assert [line_text(s).split("# ")[1] for s in (inner, *inner.callers)] == ["helper", "attn", "model"]
    assert inner.callers[0].callers == inner.callers[1:]

    bare = sv.Source(inner.file, inner.line)
    assert (bare, hash(bare), repr(bare), bare.callers, bare.scope) == (
        inner,
        hash(inner),
        repr(inner),
        (),
        "",
    )
    assert not bare < inner and dataclasses.astuple(inner) == (inner.file, inner.line)
    assert pickle.loads(pickle.dumps(inner)).callers == inner.callers


def test_a_constraint_is_blamed_where_its_wrappers_are_called_and_the_file_is_named():
    def logical(x, *spec):
        return pin(x, MESH, *spec)

    def model(x, w):
        h = logical(x * 2)  # culprit
        return logical(h @ w, None, None)

    report = sv.explore(model, abstract(MESH, (256, 64), "x"), abstract(MESH, (64, 64)))
    [finding], [gather] = report.findings, report.collectives
    assert "# culprit" in line_text(gather.sources[0])
    assert any("# culprit" in line_text(source) for source in finding.sources)
    assert not any("pin(" in line_text(s) or "lax." in line_text(s) for s in finding.sources)
    assert " of test_blame.py" not in gather.reason

    from benchmarks.transformer import norm

    report = sv.explore(lambda x: norm(jnp.sin(x), 2.0), abstract(MESH, (8, 64), None, "x"))
    assert re.search(r"on line \d+ of transformer\.py", report.collectives[0].reason)


def test_ops_are_named_after_the_call_that_was_written():
    def f(x, i):
        return jnp.roll(x, i[0], 0).at[i].set(1.0).at[i].add(x[:2]), jnp.cumsum(x, 1), jnp.argsort(x)

    program = sv.explore(f, abstract(MESH, (8, 8)), abstract(MESH, (2,), dtype="int32")).program
    roles = ("concatenate", "scatter", "reduce-window", "sort")
    words = sorted(op_word(op) for op in program.ops if op.role in roles)
    assert words == ["`.at[].add`", "`.at[].set`", "argsort", "cumsum", "roll"]


def test_every_result_s_axes_lead_back_to_an_argument():
    report = sv.explore(lambda logits: lax.top_k(logits, 5), abstract(MESH, (64, 128), "x"))
    chain = report.why("result[1]")["x"]
    assert (chain.origin.name, [op.role for op in chain]) == ("logits", ["topk"])
    report = transformer_report(2)
    chains = [chain for output in report.program.outputs for chain in report.why(output).values()]
    assert len(chains) > 70 and all(chain.origin in report.program.inputs for chain in chains)


def test_out_shardings_is_the_origin_of_its_own_result_only():
    split = abstract(MESH, (8,), "x").sharding
    f = jax.jit(lambda a, b: (jnp.sin(a), jnp.cos(b)), out_shardings=(None, split))
    report = sv.explore(f, abstract(MESH, (8, 8)), abstract(MESH, (16,)))
    cosine = next(op for op in report.program.ops if op.role == "cosine")
    for value in ("result[1]", cosine):
        assert report.why(value)["x"].headline == "`x` comes from the `out_shardings` of `result[1]`."
    assert len(report.why("result[0]")) == 0


def test_playback_says_when_an_axis_passes_through_a_carry():
    propagation = analysis_of(nested_report()).propagation
    places = {propagation.place_in_words(spread) for spread in propagation.spreads}
    assert any(place.startswith("through a loop carry of the loop on line") for place in places)
    assert {place for place in places if "the result" in place} == {"to the results"}


def shown_for_lines(report):
    by_line = Links(report).ops_by_line.items()
    return {line_text(s).strip(): [v.type for v in line_values(report.program, ops)] for s, ops in by_line}


@pytest.mark.parametrize("transform", [jax.grad, jax.value_and_grad, lambda f: f])
def test_a_line_shows_its_forward_value_or_nothing(transform):
    def loss(w, x, labels):
        def layer(h, _):
            wide = jax.nn.gelu(jnp.concatenate([h, h], -1))
            return wide[..., :32] * jnp.sum(wide, -1, keepdims=True), None

        hidden = lax.scan(layer, x @ w[:, :32], length=2)[0]
        logits = jax.nn.log_softmax(hidden @ w)
        return -jnp.mean(jnp.take_along_axis(logits, labels[..., None], -1))

    args = abstract(MESH, (32, 128)), abstract(MESH, (16, 4, 32), "x"), abstract(MESH, (16, 4), dtype="int32")
    shown = shown_for_lines(sv.explore(transform(loss), *args))
    expected = {"wide =": "f32[16, 4, 64]", "return wide": "f32[16, 4, 32]", "hidden =": "f32[16, 4, 32]"}
    unneeded = {"logits =": "f32[16, 4, 128]", "return -": "f32[]"}
    for start, type_ in (expected | unneeded).items():
        [types] = [list(map(str, types)) for line, types in shown.items() if line.startswith(start)]
        assert types == [type_] or (not types and transform is jax.grad and start in unneeded), start


@pytest.mark.parametrize("after", [jnp.tanh, lambda y: y.T, lambda y: pin(y, MESH, "x"), lambda y: y])
def test_the_exchanges_around_a_sort_are_blamed_on_the_sort(after):
    report = sv.explore(lambda x: after(jnp.sort(x, 0)), abstract(MESH, (32, 32), "x"))
    assert report.collectives
    for collective in report.collectives:
        assert collective.reason.startswith("The sort") or "that the sort" in collective.reason
        assert not re.search(r"(P\(.*?\)) .* as \1,", collective.reason)


def test_a_transposed_argument_is_not_given_the_transpose_s_layout():
    a = abstract(MESH, (64, 64), "x")
    [finding] = sv.explore(lambda a, b: a + b.T, a, a).findings
    assert 'the transpose of `b` as P(None, "x")' in finding.message


def test_a_function_that_is_only_a_shard_map_is_named_by_a_line_of_its_body():
    report = sv.explore(
        jax.shard_map(lambda x: jnp.tanh(x), mesh=MESH, in_specs=jax.P("x"), out_specs=jax.P("x")),
        abstract(MESH, (8, 8), "x"),
    )
    assert re.search(r"the shard_map (around|on) line \d+", str(report.why("result")))


def test_the_first_value_of_a_carry_is_not_said_to_be_held_for_the_whole_loop():
    def f(x, stack):
        def layer(h, w):
            return pin(jnp.tanh(h @ w), MESH), None

        return lax.scan(layer, pin(x, MESH), stack)[0]

    report = sv.explore(f, abstract(MESH, (4096, 64), "x"), abstract(MESH, (4, 64, 64)))
    assert [c.kind for c in report.collectives] == ["all-gather"]
    assert "gather-before-loop" not in [found.kind for found in report.findings]
