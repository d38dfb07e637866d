"""These give a search no deadline and a small `Effort`, so that none depends on the machine's speed."""

import math
import re
import threading
from collections import Counter

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import PartitionSpec as P

import shardviz as sv
from benchmarks import search_programs
from shardviz._compile.change import Change
from shardviz._compile.stage import Stage
from shardviz._report.start import start_report
from shardviz._search.planner.space import Space
from shardviz._search.printing.patterns import LOOKUP, rules_for
from shardviz._search.search import Effort, Search
from shardviz._search.trials import Trial
from tests.internals import Session
from tests.search.following import with_constraints_as_told

MODEL = """
import jax, jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

mesh = jax.make_mesh((2, 4), ("data", "model"), axis_types=(AxisType.Auto,) * 2)

def layer(x, w):
    hidden = jnp.tanh(x @ w["up"])
    return x + hidden @ w["down"], None

def loss(params, ids):
    x = params["embed"][ids]
    x = jax.lax.with_sharding_constraint(x, NamedSharding(mesh, P(None, None, "model")))
    x, _ = jax.lax.scan(jax.checkpoint(layer), x, params["layers"])
    return jnp.mean(x * x)

def step(params, momentum, ids):
    momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, jax.grad(loss)(params, ids))
    return momentum, jax.tree.map(lambda p, m: p - 0.1 * m, params, momentum)
"""
# So slow at arithmetic that even this model is worth splitting, and too small to hold it on each device.
CHIP = sv.Hardware("tpu-v5e", flops=1e9, vector_flops=1e9, memory=600_000)


def run_source(source, path):
    path.write_text(source)
    namespace = {}
    exec(compile(source, str(path), "exec"), namespace)
    return namespace


def arguments(mesh):
    random = np.random.default_rng(0)

    def tree():
        shapes = {"embed": (96, 64), "up": (2, 64, 256), "down": (2, 256, 64)}
        made = {name: random.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}
        return {"embed": made.pop("embed"), "layers": made}

    return jax.device_put(
        (tree(), tree(), random.integers(0, 96, (16, 4), np.int32)), jax.NamedSharding(mesh, P())
    )


def partitioned(function, args, hardware="tpu-v5p"):
    return start_report(function, args, {}, sv.Hardware(hardware), Stage.PARTITIONED)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    model = run_source(MODEL, tmp_path_factory.mktemp("model") / "model.py")
    return start_report(model["step"], arguments(model["mesh"]), {}, CHIP)


@pytest.fixture(scope="module")
def ranking(report):
    return Search(report, math.inf, effort=Effort(layouts=3, finalists=1)).run()


def test_it_finds_a_plan_that_fits_where_the_start_does_not(report, ranking):
    assert ranking.start.report is report.public and ranking.start in ranking and not ranking.start.fits
    assert ranking.best.fits and not ranking.best.stopped_early
    assert ranking.best.report.estimate.flops < report.estimate.flops / 1.9
    assert ranking.best.report.changes.peak == (report.memory.peak, ranking.best.peak)
    assert [c.error for c in ranking] == [None] * 4 and len({c.name for c in ranking}) == 4
    assert "3 went to the compiler" in repr(ranking) and "Not searched" in repr(ranking)


def test_state_returns_as_it_came(ranking):
    for candidate in set(ranking) - {ranking.start}:
        values = {v.name: v for v in (*candidate.report.program.inputs, *candidate.report.program.outputs)}
        for name in (name for name in values if name.startswith("result")):
            argument = name.replace("result[0]", "momentum").replace("result[1]", "params")
            assert values[name].sharding.same_layout(values[argument].sharding)


def pasted(text, path):
    """The model's step and arguments, after doing what the text says."""
    model = run_source(f"{with_constraints_as_told(MODEL, text)}\n{text}", path)
    named = zip(("params", "momentum", "ids"), arguments(model["mesh"]))
    args = [jax.device_put(tree, model["shardings"](name, tree)) for name, tree in named]
    results = model["shardings"]("result", jax.eval_shape(model["step"], *args))
    return jax.jit(model["step"], out_shardings=results), args


def collectives(report):
    return Counter((c.kind, c.axes, c.bytes, c.repeats) for c in report.collectives)


@pytest.mark.parametrize("which", ["the best", "one with every constraint"])
def test_the_pasted_text_gives_the_same_collectives_and_results(which, report, ranking, tmp_path):
    if which == "the best":
        text, compiled = ranking.best.text, ranking.best.report
    else:
        space = Space(report, CHIP, (), pin_mesh=True)
        proposals = iter(lambda: space.next(None), None)
        proposal = next(p for p in proposals if len({s.dimensions for s in p.layout.strategies} - {()}) == 2)
        wrapped = [report.subject.sites.expressions[frame] for frame in proposal.change.wrapped]
        assert len(wrapped) == 2 and all(expression.gradients for expression in wrapped)
        text = space.candidate("", Trial(change=proposal.change)).text
        compiled = report.changed(proposal.change)
    step, args = pasted(text, tmp_path / "model.py")
    assert collectives(sv.explore(step.lower(*args).compile())).total() == collectives(compiled).total() > 0
    assert collectives(start_report(step, tuple(args), {}, CHIP)) == collectives(compiled)
    original = run_source(MODEL, tmp_path / "original.py")
    expected = jax.jit(original["step"])(*arguments(original["mesh"]))
    for ours, theirs in zip(jax.tree.leaves(step(*args)), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def test_a_plan_found_after_a_fix_has_the_fix_in_its_code(report, tmp_path):
    [site] = report.subject.sites.constraints
    fixed = report.changed(Change(constraints={site: None}, donated=frozenset(["ids"])))
    for candidate in Search(fixed, math.inf, effort=Effort(layouts=1, finalists=1)).run():
        assert "donate_argnames=('ids',)" in candidate.text and f"model.py:{site[0].line}" in candidate.text
        step, args = pasted(candidate.text, tmp_path / "model.py")
        assert collectives(start_report(step, tuple(args), {}, CHIP)) == collectives(candidate.report)


def test_pinned_names_and_the_mesh_stay(report):
    space = Space(report, CHIP, ["params['layers']", "result[0]['embed']"], pin_mesh=True)
    proposals = [space.next(None).change for _ in range(8)]
    assert {proposal.mesh for proposal in proposals} == {report.program.mesh}
    for name in ("params['layers']['up']", "result[1]['layers']['down']", "momentum['embed']"):
        assert {str(proposal.shardings[name]) for proposal in proposals} == {"P()"}
    assert any(proposal.shardings["momentum['layers']['up']"].axes for proposal in proposals)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (
            search_programs.decode,
            {
                "weights[3]['up']": 1,
                "weights[3]['down']": 0,
                "weights[0]['q']": 1,
                "cache[0]['k']": 1,
                "x": None,
            },
        ),
        (search_programs.small_model, {"x": 0, "params[0]['up']": None, "result[1]['down']": None}),
        (search_programs.mixture, {"params['up']": 0, "params['down']": 0, "result['up']": 0}),
    ],
    ids=["tensor parallelism", "data parallelism", "expert parallelism"],
)
def test_the_first_proposal_is_the_known_best_kind(build, expected, request):
    report = partitioned(*build())
    proposal = Space(report, report.hardware, (), pin_mesh=False).next(None)
    specs = proposal.change.shardings
    assert proposal.name.startswith(request.node.callspec.id.removesuffix("ism"))
    split = {
        name: {d: math.prod(a.size for a in dim.axes) for d, dim in enumerate(specs[name].dims) if dim.axes}
        for name in expected
    }
    assert split == {
        name: {} if dimension is None else {dimension: 8} for name, dimension in expected.items()
    }


def test_a_plan_whose_matmuls_are_split_by_their_weights_is_not_called_data_parallel():
    mesh = jax.make_mesh((8,), ("d",), axis_types=(jax.sharding.AxisType.Auto,))
    shapes, whole = ((8, 4096), (4096, 65536), (65536, 4096)), jax.NamedSharding(mesh, P())
    args = [jax.ShapeDtypeStruct(shape, "bfloat16", sharding=whole) for shape in shapes]
    report = partitioned(lambda x, up, down: jax.nn.relu(x @ up) @ down, args, "tpu-v5e")
    space = Space(report, report.hardware, (), pin_mesh=True)
    proposals = list(iter(lambda: space.next(None), None))
    both = [p for p in proposals if p.change.shardings["x"].axes_of(0) and "dim 1 of up" in p.name]
    assert both and all(proposal.name.startswith("tensor parallel") for proposal in both)


def test_the_search_does_not_grow_with_depth():
    reports = [partitioned(*search_programs.small_model(layers)) for layers in (2, 7)]
    spaces = [Space(report, report.hardware, (), pin_mesh=False) for report in reports]
    assert spaces[0].notes() == spaces[1].notes()
    shallow, deep = (space.candidate("", Trial(change=space.next(None).change)).text for space in spaces)
    assert shallow == deep


def test_on_explicit_axes_the_out_shardings_follow_the_plan():
    mesh = jax.make_mesh((8,), ("data",))
    whole = jax.NamedSharding(mesh, P())

    def mlp(x, up, down):
        hidden = jax.numpy.dot(x, up, out_sharding=whole)
        return jax.numpy.dot(jax.numpy.tanh(hidden), down, out_sharding=whole)

    args = [jax.ShapeDtypeStruct(s, "float32", sharding=whole) for s in ((512, 16), (16, 64), (64, 16))]
    ranking = Search(start_report(mlp, args, {}, CHIP), math.inf, effort=Effort(layouts=3)).run()
    assert [candidate.error for candidate in ranking if candidate.error] == []
    assert ranking.best.name == "data parallel 8 (data=8)"
    assert ranking.best.report.estimate.flops < ranking.start.report.estimate.flops / 7


def test_on_explicit_axes_no_constraint_is_added():
    mesh = jax.make_mesh((8,), ("data",))
    x, w = (
        jax.ShapeDtypeStruct(s, "float32", sharding=jax.NamedSharding(mesh, P()))
        for s in ((512, 16), (16, 16))
    )
    report = start_report(lambda x, w: x @ w, (x, w), {}, CHIP)
    best = Search(report, math.inf, effort=Effort(layouts=1)).run().best
    assert best.choices == {"mesh": {"data": 8}, "specs": {"x": P("data"), "w": P()}, "constraints": {}}
    assert "AxisType.Explicit" in best.text and best.report.estimate.flops == 2 * 64 * 16 * 16


def test_a_stopped_search_keeps_the_starting_plan(report):
    stop = threading.Event()
    stop.set()
    stopped = Search(report, math.inf, stop=stop).run()
    assert list(stopped) == [stopped.start] and stopped.notes[0].startswith("Stopped")
    assert stopped.best is None and stopped.verdict.startswith("Nothing fits")


def test_a_spent_budget_is_said(report):
    assert Search(report, 1e-6).run().notes[0].startswith("The budget of 1e-06 s")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "above 0"),
        ({"budget": "60"}, "above 0"),
        ({"budget": math.nan}, "above 0"),
        ({"pin": "idz"}, "nearest names"),
        ({"pin": {"ids": P()}}, "takes names"),
    ],
)
def test_bad_options_are_refused(report, options, message):
    with pytest.raises(sv.ShardvizError, match=message):
        Search(report, **{"budget": 60} | options)


def test_it_says_what_it_needs():
    x = jax.ShapeDtypeStruct((8,), "float32", sharding=jax.NamedSharding(jax.make_mesh((8,), ("data",)), P()))
    with pytest.raises(sv.ShardvizError, match="needs hardware"):
        sv.explore(lambda x: x + 1, x).search()
    with pytest.raises(sv.ShardvizError, match="needs a mesh"):
        sv.explore(lambda x: x + 1, np.ones(8)).search()


def test_the_widget_opens_a_candidate_with_its_changes(ranking):
    from shardviz._views.search.widget import RankingWidget

    widget = RankingWidget(ranking)
    assert [row["name"] for row in widget._data["rows"]] == [c.name for c in ranking]
    assert widget._data["chart"].count("data-number") == 4 and "holds 586 KiB" in widget._data["chart"]
    number = widget._handle("ranking.open", {"number": 0})
    assert widget._handle("overview.results", {"report": number})["changes"]["parent"] == 0


def test_the_plans_tab_searches_and_keeps_the_ranking(report):
    session = Session(report)
    session.handle("search.start", {"budget": 1e-6, "pin": ["ids"], "pin_mesh": True})
    assert session.handle("search.state", {}) == {"refusal": None, "progress": None, "finished": 1}
    assert "Pinned: `ids`." in session.handle("ranking.overview", {})["notes"]


LEAVES = st.sampled_from(["P()", 'P("data")', 'P(None, "data")'])
TREES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["w", "b", "bw"]), inner),
)


@given(st.dictionaries(st.sampled_from(["x", "xs", "idx", "result"]), TREES))
def test_the_rules_give_each_array_its_spec(trees):
    specs = {
        name + jax.tree_util.keystr(path): spec
        for name, tree in trees.items()
        for path, spec in jax.tree.leaves_with_path(tree)
    }
    namespace = {"specs": rules_for(specs), "re": re, "jax": jax, "mesh": None, "P": lambda: "P()"}
    exec(LOOKUP, namespace | {"NamedSharding": lambda mesh, spec: spec}, made := {})
    assert {name: made["shardings"](name, tree) for name, tree in trees.items()} == trees
