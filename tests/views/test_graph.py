import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import pytest

import shardviz as sv
from shardviz._views.graph import engine
from shardviz._views.graph.layers import in_every_layer
from shardviz._views.graph.opening import MOST_NODES
from shardviz._views.graph.scene import Scene
from shardviz._views.graph.tree import Tree
from tests.cases.healthy.more import HEALTHY
from tests.programs import explored, nested_report, transformer_report

HOSTILE = '</script><b onclick="x">\\N "; a -> b [label=<&'


def svg_text(svg):
    return "".join(ElementTree.fromstring(svg).itertext())


def every_node(node):
    return [node, *(inner for child in node.children for inner in every_node(child))]


def test_a_small_program_is_drawn_op_by_op_with_regions_as_boxes():
    program = nested_report().program
    text = svg_text(program.to_svg())
    for word in (
        "params['w']",
        "@model",
        "tanh",
        "condition",
        "body",
        "branch 1",
        "shard_map",
        "loop carry",
        "all_reduce",
    ):
        assert word in text
    assert program.to_graphviz().source.count("subgraph cluster_") == 7


def test_a_flat_program_folds_by_its_call_stacks_and_layers_fold_into_one():
    assert transformer_report(2).findings and transformer_report(4).findings
    views = [transformer_report(layers).explorer._handle("graph.view", {}) for layers in (2, 4)]
    assert abs(len(views[0]["nodes"]) - len(views[1]["nodes"])) <= 2
    assert 12 <= len(views[1]["nodes"]) <= 36
    assert [box["times"] for box in views[1]["boxes"] if box["label"] == "block"] == ["×4"]
    assert any(node["findings"] for node in views[1]["nodes"])
    assert any("all-gathers" in runs[0][0] for node in views[1]["nodes"] for runs, _ in node["traffic"])


def test_named_scopes_fold_too():
    labels = {
        (node.label, node.count)
        for node in every_node(Tree(explored(*HEALTHY["flax_data_parallel"]()).program).root)
    }
    assert {
        ("forward", 1),
        ("backward", 1),
        ("Transformer", 1),
        ("MultiHeadDotProductAttention", 2),
    } <= labels


@pytest.mark.parametrize("form", ["propagated", "compiled", "no locations"])
def test_every_op_can_be_reached_through_small_views(form):
    report = transformer_report(2)
    program = {"propagated": report.program, "compiled": report._core.stages.compiled}.get(form) or sv.load(
        report.program.text
    )
    tree = Tree(program)
    nodes = every_node(tree.root)
    reached = {op for node in nodes if node.kind == "op" for op in node.ops}
    assert {op for op in program.ops if op.role not in ("return", "parameter")} <= reached
    assert all(
        len(Scene(tree, node, None, False).nodes) <= MOST_NODES / 2 for node in nodes[::5] if node.expand
    )


def test_edges_are_the_program_s_own():
    program = sv.load(jax.jit(lambda a, b: jnp.tanh(a) * (a - b)).lower(1.0, 2.0).as_text(debug_info=True))
    tree = Tree(program)
    edges = {(edge.source.label, edge.target.label) for edge in Scene(tree, tree.root, None, False).edges}
    assert edges == {
        ("a", "tanh"),
        ("a", "subtract"),
        ("b", "subtract"),
        ("tanh", "multiply"),
        ("subtract", "multiply"),
        ("multiply", "result"),
    }


def test_the_user_s_text_stays_text():
    mesh = jax.make_mesh((8,), (HOSTILE,), axis_types=(jax.sharding.AxisType.Auto,))
    x = jax.device_put(jnp.ones(8), jax.NamedSharding(mesh, jax.P(HOSTILE)))
    program = sv.load(jax.jit(lambda tree: tree["<i>\\G"] * 2).lower({"<i>\\G": x}).as_text(debug_info=True))
    assert HOSTILE in svg_text(program.to_svg())
    assert program.inputs[0].name in svg_text(program.to_svg())
    assert HOSTILE in svg_text(sv.show(x).to_svg())


def test_without_dot_the_wheel_s_engine_draws(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    assert "tanh" in svg_text(nested_report().program.to_svg())
    assert nested_report().explorer._handle("graph.view", {})["nodes"]


def test_with_no_engine_the_graph_says_how_to_install_one_and_the_rest_works(monkeypatch, tmp_path):
    (tmp_path / "pygraphviz.py").write_text(
        "raise ImportError('libglib-2.0.so.0: cannot open shared object file')"
    )
    monkeypatch.setitem(engine._WHEEL._environment, "PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(shutil, "which", lambda _: None)
    engine._WHEEL.stop()
    try:
        with pytest.raises(sv.ShardvizError, match="apt install graphviz"):
            nested_report().explorer._handle("graph.view", {})
        assert "application/vnd.jupyter.widget-view+json" in nested_report()._repr_mimebundle_()[0]
        assert nested_report().explorer._handle("collectives.table", {})["rows"]
    finally:
        engine._WHEEL.stop()


@pytest.mark.parametrize("with_dot", [True, False])
def test_cancelling_stops_one_widget_s_layouts_only(monkeypatch, with_dot):
    if not with_dot:
        monkeypatch.setattr(shutil, "which", lambda _: None)
    # Long edges that cross each other: Graphviz would need minutes.
    edges = (f"n{i} -> n{i + 1}; n{i} -> n{i * 37 % 1000}; n{i} -> n{i * 91 % 1000};" for i in range(1000))
    tangle = "digraph {" + "".join(edges) + "}"
    mine, other = engine.LayoutEngine(), engine.LayoutEngine()
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(mine.draw, tangle, "svg")
        for _ in range(5):
            other.cancel()
            assert not wait([slow], 0.05).done
        while not wait([slow], 0.1).done:
            mine.cancel()
    with pytest.raises(sv.ShardvizError, match="cancelled"):
        slow.result()
    assert "<svg" in mine.draw("digraph { a }", "svg")


def test_all_layers_means_the_same_array_of_each_layer():
    block = {"Dense_0": jnp.ones((4, 4)), "Dense_1": jnp.ones((4, 4))}
    params = {"Block_0": block, "Block_1": block, "Dense_0": jnp.ones((4, 8)), "Dense_1": jnp.ones((8, 2))}
    program = sv.load(jax.jit(lambda p: jax.tree.map(jnp.sin, p)).lower(params).as_text(debug_info=True))

    def layers(name):
        return [value.name for value in in_every_layer(program.find_value(name), program)]

    assert layers("p['Dense_0']") == ["p['Dense_0']"]
    assert layers("p['Block_1']['Dense_0']") == ["p['Block_0']['Dense_0']", "p['Block_1']['Dense_0']"]
