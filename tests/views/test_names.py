"""What arrays, layers, lines and cells are called."""

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import PartitionSpec as P

import shardviz as sv
from shardviz._parse.printed_locations import with_plain_places
from shardviz._views.graph.layers import by_layer
from shardviz._words import path_end
from tests.cases.arrays import abstract, make_mesh
from tests.internals import Session
from tests.programs import line_text, nested_report


def folded(kinds):
    return {name: len(group) for name, group in by_layer(kinds, str, kinds.get)}


def test_only_the_index_that_counts_layers_is_folded():
    blocks = {f"p['Block_{b}']['Dense_{d}']": "square" for b in range(3) for d in range(2)}
    assert folded(blocks) == {"p['Block_*']['Dense_0']": 3, "p['Block_*']['Dense_1']": 3}
    assert folded({"p['Dense_0']": "up", "p['Dense_1']": "down"}) == {"p['Dense_0']": 1, "p['Dense_1']": 1}
    assert folded({f"s.opt[0].mu[{n}]": "" for n in range(2)}) == {"s.opt[0].mu[*]": 2}
    assert folded({f"`w['l_{n}']` times `b['l_{n}']`": "" for n in range(2)}) == {
        "`w['l_*']` times `b['l_*']`": 2
    }


def test_a_group_of_some_layers_says_which():
    assert folded({f"p['l'][{n}]": n > 0 for n in range(12)}) == {"p['l'][0]": 1, "p['l'][{1–11}]": 11}
    assert folded({f"p['l'][{n}]": n % 2 for n in range(4)}) == {"p['l'][{0,2}]": 2, "p['l'][{1,3}]": 2}


def test_the_tabs_tell_flax_layers_apart_and_keep_their_capitals():
    def model(p, x):
        for block in p.values():
            for name, kernel in block.items():
                with jax.named_scope(name):
                    x = x @ kernel
        with jax.named_scope("Router"):
            scores = jnp.tanh(x)
        return jax.lax.top_k(scores, 2)[0]

    mesh = make_mesh(data=8)
    p = {f"Block_{b}": {f"Dense_{d}": abstract(mesh, (8, 8)) for d in range(2)} for b in range(2)}
    session = Session(sv.explore(model, p, abstract(mesh, (64, 8), "data")))
    layers = [row["layer"] for row in session.handle("arrays.table", {})["rows"][:4]]
    assert layers == ["p['Block_*']['Dense_0']", "p['Block_*']['Dense_1']"] * 2
    first = session.handle("inspector.details", {"selection": "finding:0"})["sections"][0]
    assert first["text"].startswith("The result of the tanh in `Router`")


def test_long_paths_keep_the_keys_that_tell_them_apart():
    path = "state.params['params']['decoder']['layers']['self_attention']['{}']['kernel']".format
    assert path_end(path("query"), 22) == "…['query']['kernel']"
    assert path_end(path("out_projection"), 22) == "…out_projection.kernel"
    assert path_end("params['w']", 22) == "params['w']"


def test_a_value_in_a_shard_map_is_the_same_along_the_axes_that_were_summed():
    mesh = make_mesh(data=2, model=4)

    def summed(part):
        return jax.lax.pmax(jnp.cos(jax.lax.psum(jnp.sin(part), "model")), "data") * 2

    mapped = jax.shard_map(summed, mesh=mesh, in_specs=P("data", "model"), out_specs=P())
    report = sv.explore(mapped, abstract(mesh, (8, 16), "data", "model"))
    session, _ = Session(report), report.findings

    def said(role):
        op = next(op for op in report.program.ops if op.role == role)
        sections = session.handle("inspector.details", {"selection": f"op:{op.index}"})["sections"]
        by_kind = {section["kind"]: section for section in sections}
        return by_kind["picture"]["caption"], by_kind["why"]["note"]

    assert said("sine")[0] == "Each device has its own [4, 4] along data, model"
    assert said("cosine") == (
        "Each device has its own [4, 4] along data, and the same along model",
        "Inside shard_map it is the same on every device along `model`. Along `data` each device has its own.",
    )
    assert said("multiply")[0] == "Every device has the same [4, 4] along data, model"
    cosine = next(op for op in report.program.ops if op.role == "cosine")
    assert report.why(cosine.results[0]).note == said("cosine")[1]


OURS = '"f"("/lib/site-packages/flax/a.py":1:2 to :9)'


@pytest.mark.parametrize(
    ("printed", "plain"),
    [
        (f'x (at loc("jit(f)/a"(callsite({OURS} at "g"("/m (1).py":7:1 to :3))))).', "x (at /m (1).py:7)."),
        ('loc(callsite("g"("/m.py":7:1) at callsite("h"("/n.p', "/m.py:7"),
        ('loc(callsite("g"("/m.py":7:1) at \nnote: loc("/n.py":2:1): y', "/m.py:7\nnote: /n.py:2: y"),
        (f"at loc({OURS})", "at an unknown line"),
        ("df.loc(3) and alloc(size)", "df.loc(3) and alloc(size)"),
    ],
)
def test_a_printed_location_becomes_the_users_line(printed, plain):
    assert with_plain_places(printed) == plain


def test_a_pass_that_fails_names_the_users_line():
    report = nested_report()
    passes = ["sdy-convert-global-to-local"]
    [step] = sv.run_passes(report, passes)
    file, _, line = step.error.rpartition("(at ")[2].rstrip(")").rpartition(":")
    assert "loc(" not in step.error and "with_sharding_constraint" in line_text(sv.Source(file, int(line)))


def test_a_line_of_a_cell_is_printed_with_the_name_of_the_cell(monkeypatch):
    from IPython.core.compilerop import CachingCompiler

    shell = type("Shell", (), {"compile": CachingCompiler()})
    file = shell.compile.cache("x = 1", 3)
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    assert str(sv.Source(file, 1)) == "In[3]:1"
    assert str(sv.Source("/tmp/marimo_7/__marimo__cell_Hbol_.py", 2)) == "cell-Hbol:2"
    assert str(sv.Source("/src/model.py", 2)) == "/src/model.py:2"
