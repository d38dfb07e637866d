"""What the graph says of a model: its order, names, layers, shardings and collectives."""

import re
from functools import cache

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import PartitionSpec as P

import shardviz as sv
from shardviz._views.graph.order import in_flow_order, lanes_for
from tests.cases.arrays import abstract, make_mesh
from tests.internals import Session
from tests.programs import explored, nested_report, transformer_report


def asker(report):
    assert report.collectives is not None
    session = Session(report)
    return lambda request, **params: session.handle(request, params)


def text(runs):
    return "".join(piece for piece, _ in runs)


def inside(view, label):
    [box] = [box for box in view["boxes"] if box["label"] == label]
    return box, [node for node in view["nodes"] if node["id"].startswith(box["id"] + ".")]


@cache
def entry_report():
    """A shard_map and a loop that each take a value in another layout than it has."""
    mesh = make_mesh(data=2, model=4)

    def both(w, x):
        doubled = jax.shard_map(lambda part: part * 2, mesh=mesh, in_specs=P("model"), out_specs=P("model"))(
            w
        )

        def step(carry, _):
            return jax.lax.with_sharding_constraint(
                jnp.sin(carry), jax.NamedSharding(mesh, P(None, "data"))
            ), None

        return doubled, jax.lax.scan(step, x, length=3)[0]

    return explored(both, (abstract(mesh, (16, 16), None, "model"), abstract(mesh, (8, 8), "data")))


@cache
def scanned_program():
    mesh = make_mesh(data=2, model=4)

    def attention(x, w):
        for _ in range(10):
            x = jnp.tanh(jnp.cos(jnp.sin(jnp.exp(x))))
        return x @ w

    def mlp(x, w):
        for _ in range(10):
            x = jnp.sin(jnp.tanh(jnp.exp(jnp.cos(x))))
        return x @ w

    def layer(x, weights):
        mixed = attention(x, weights["a"])
        return mlp(mixed, weights["b"]), None

    def model(stack, x):
        return jax.lax.scan(layer, x, stack)[0]

    stack = dict.fromkeys("ab", abstract(mesh, (5, 8, 8), None, "model"))
    return jax.jit(model).lower(stack, abstract(mesh, (8, 8), "data")).as_text(debug_info=True)


@pytest.mark.parametrize("make", [entry_report, nested_report, lambda: transformer_report(2)])
def test_every_collective_is_drawn_in_every_view(make):
    report = make()
    ask = asker(report)

    def drawn(view):
        holders = [*view["nodes"], *view["boxes"], view["around"]]
        return {one for holder in holders for _, links in holder["traffic"] for one in links}

    opening = ask("graph.view")
    every = {f"collective:{number}" for number in range(len(report.collectives))}
    assert every and drawn(opening) == drawn(ask("graph.view", plumbing="hidden")) == every
    closed = ask("graph.view", open=[])
    assert drawn(closed) == every
    pending = [node for node in closed["nodes"] if node["opens"]]
    for card in pending:
        own = {one for _, links in card["traffic"] for one in links}
        if own:
            within = ask("graph.view", root=card["id"], open=[], plumbing="hidden")
            assert drawn(within) == own, card["label"]
            pending += [node for node in within["nodes"] if node["opens"]]


def test_a_collective_at_the_entry_of_an_open_box_is_in_the_static_picture_too():
    picture = entry_report()._repr_mimebundle_()[0]["image/svg+xml"].replace("&#45;", "-")
    assert "all-to-all" in {collective.kind for collective in entry_report().collectives}
    assert all(collective.kind in picture for collective in entry_report().collectives)


def test_a_layer_is_drawn_once_from_top_to_bottom_in_the_user_s_words():
    view = asker(transformer_report(2))("graph.view")
    box, cards = inside(view, "block")
    assert [(card["title"], card["note"], card["times"]) for card in cards] == [
        ("norm", "→ h", ""),
        ("q, k, v", "matmul", "×3"),
        ("scores", "einsum, softmax", ""),
        ("x", "einsum, matmul", ""),
        ("norm", "", ""),
        ("gelu, matmul", "", ""),
    ]
    assert box["times"] == "×2"
    assert text(cards[2]["lines"][0]) == "f32[16@data, 16@model, 64, 64]"
    rows = {node["id"]: node["row"] for node in view["nodes"]}
    assert all(rows[edge["source"]] < rows[edge["target"]] and edge["runs"] for edge in view["edges"])
    assert all(node["lines"] for node in view["nodes"])
    titles = [node["title"] for node in view["nodes"]]
    assert titles[:4] == ["params", "mu", "nu", "tokens"]
    assert titles[-5:-3] == ["backward", "update"]
    assert [stub["at"] for stub in view["stubs"] if stub["label"].startswith("↻")] == [cards[-1]["id"]]


def test_a_stub_gives_the_type_of_the_argument_that_it_names():
    report = transformer_report(2)
    stubs = asker(report)("graph.view")["stubs"]
    named = [(re.fullmatch(r"from (params\S+).*", stub["label"]), stub) for stub in stubs]
    pairs = [(found[1].replace("*", "0"), text(stub["runs"])) for found, stub in named if found]
    assert len(pairs) > 5
    assert all(report.program.find_value(name).written == written for name, written in pairs)


def test_the_update_is_named_by_its_variables():
    ask = asker(transformer_report(2))
    [update] = [node for node in ask("graph.view")["nodes"] if node["title"] == "update"]
    cards = ask("graph.view", root=update["id"], open=[])["nodes"]
    assert [(card["title"], card["times"]) for card in cards] == [
        ("mu", "×17"),
        ("nu", "×17"),
        ("new", "×17"),
    ]


def test_an_op_s_layer_is_that_of_the_weight_that_it_reads():
    """The backward pass runs the layers in reverse, so counting copies would get these wrong."""
    report = transformer_report(2)
    hits = {
        copy[0]: (entry["path"][0], copy[1])
        for entry in asker(report)("graph.index")
        for copy in entry["copies"]
        if entry["path"]
    }
    seen = set()
    for weight in report.program.inputs:
        if found := re.match(r"params\['layers'\]\[(\d)\]", weight.name):
            for op in report.program.users(weight):
                phase, layer = hits[f"op:{op.index}"]
                if op.role == "dot":
                    assert layer == f"layer {found[1]}"
                    seen.add((phase, layer))
    assert len(seen) == 4


def test_the_inspector_names_an_op_and_gives_its_layer_and_call_stack():
    report = transformer_report(2)
    op = [op for op in report.program.ops if op.role == "rsqrt"][-1]
    details = asker(report)("inspector.details", selection=f"op:{op.index}")
    sections = {section["kind"]: section for section in details["sections"]}
    assert (details["title"], details["where"]) == ("rsqrt", "forward › block › norm")
    assert sections["copies"]["text"].startswith("layer 1 ")
    assert [call["function"] for call in sections["stack"]["calls"]] == ["norm", "block", "loss", "step"]


def test_only_the_op_that_yields_a_variable_is_named_after_it():
    nodes = asker(nested_report())("graph.view")["nodes"]
    notes = {node["title"]: node["note"] for node in nodes}
    assert (notes["matmul"], notes["maximum"], notes["cosine"]) == ("", "→ hidden", "→ bias")
    assert notes["compare"] == notes["tanh"] == ""


def test_a_scanned_model_opens_on_its_layer_without_the_scan_s_own_ops():
    view = asker(sv.explore(scanned_program()))("graph.view")
    loop, cards = inside(view, "while")
    assert view["column"] and loop["times"] == "×5"
    assert [card["title"] for card in cards] == ["loop carry", "attention", "mlp"]
    assert {"from stack['a']", "from stack['b']"} <= {stub["label"] for stub in view["stubs"]}


def test_the_predicate_of_a_cond_leads_to_its_result():
    view = asker(nested_report())("graph.view")
    titles = {node["id"]: node["title"] for node in view["nodes"]}
    edges = {(titles[edge["source"]], titles[edge["target"]]) for edge in view["edges"]}
    assert {("flag", "convert"), ("convert", "which branch"), ("which branch", "branch result")} <= edges


def test_neighbours_lead_to_the_op_or_follow_from_it():
    def function(a, b):
        shared = jnp.sin(a)
        return jnp.exp(jnp.tanh(shared) * 2) + jnp.log(b), jnp.cos(shared) * 2

    report = explored(function, (jnp.ones(4), jnp.ones(4)))
    [tanh] = [op for op in report.program.ops if op.role == "tanh"]
    view = asker(report)("graph.view", around=f"op:{tanh.index}")
    assert [node["title"] for node in view["nodes"]] == [
        "a",
        "sine",
        "tanh",
        "multiply",
        "exponential",
        "add",
    ]


def test_a_card_waits_for_what_feeds_it_unless_that_closes_a_cycle():
    edges = [("norm", "line"), ("line", "end"), ("end", "line")]
    assert in_flow_order(["line", "norm", "end"], edges) == ["norm", "line", "end"]


def test_edges_that_overlap_get_different_lanes_until_there_are_none():
    lanes = lanes_for([(start, 20 - start) for start in range(6)] + [(20, 22)])
    assert lanes == {(20, 22): 0, (5, 15): 0, (4, 16): 1, (3, 17): 2, (2, 18): 3}


def test_a_lambda_s_result_is_not_named_after_the_statement_that_holds_the_lambda():
    report = sv.explore(lambda x: jnp.tanh(x), jnp.ones(8))
    assert [node["note"] for node in asker(report)("graph.view")["nodes"] if node["title"] == "tanh"] == [""]
