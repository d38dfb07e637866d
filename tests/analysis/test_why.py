import re

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import shardviz as sv
from benchmarks import transformer
from shardviz._analysis.conflicts import conflict_in
from tests.cases.arrays import abstract, make_mesh
from tests.internals import Session, analysis_of
from tests.programs import case_report, line_text, nested_report, transformer_report


def test_chains_run_forwards_and_backwards_to_each_kind_of_annotation():
    mesh = make_mesh(a=2, b=2, c=2)

    def f(x):
        middle = jnp.sin(jnp.tanh(x))
        pinned = jax.lax.with_sharding_constraint(
            jnp.cos(middle), NamedSharding(mesh, P(P.UNCONSTRAINED, "b", P.UNCONSTRAINED))
        )
        return jnp.exp(pinned)

    report = sv.explore(
        jax.jit(f, out_shardings=NamedSharding(mesh, P("a", "b", "c"))), abstract(mesh, (4, 4, 4), "a")
    )
    why = report.why(next(op for op in report.program.ops if op.role == "sine"))
    assert list(why) == ["a", "b", "c"]
    assert (why["a"].origin.name, [op.role for op in why["a"]]) == ("x", ["sine", "tanh"])
    assert "with_sharding_constraint" in line_text(why["b"].source)
    assert why["b"].ops[0].role == "cosine"
    assert (why["c"].origin.name, why["c"].links[0].direction) == ("result", "backward")
    assert "Elementwise" in str(why)


def test_origins_are_those_in_xla_s_own_verbose_dump(tmp_path):
    function, args = transformer.build(2)
    function.lower(*args).compile(
        compiler_options={"xla_dump_to": str(tmp_path), "xla_dump_hlo_pass_re": "shardy-verbose"}
    )
    theirs = sv.load(next(tmp_path.glob("shardy/*/*after_propagation.mlir")))
    report = transformer_report(2)
    ours, recorded = (
        [op for op in program.ops if op.role in ("dot", "tanh", "rsqrt")]
        for program in (report.program, theirs)
    )
    checked = 0
    for op, twin in zip(ours, recorded, strict=True):
        for axis, number in re.findall(
            r'(\w+) = "input: (\d+)"', twin.attributes.get("sdy.sharding_origins", "")
        ):
            assert report.why(op)[axis].origin is report.program.inputs[int(number)]
            checked += 1
    assert checked > 50


def test_every_axis_of_a_program_with_regions_has_an_origin():
    report = nested_report()
    chains = [chain for value in report.program.values for chain in report.why(value).values()]
    assert len(chains) > 20 and all(chain.origin for chain in chains)
    sine = next(op for op in report.program.ops if op.role == "sine")
    assert "data-flow edge" in str(report.why(sine))


def test_a_replicated_value_says_why():
    assert "no annotation reaches it" in case_report("replicated_moments").why("result['mu']").note
    conflict = case_report("axis_order").why("result")
    assert len(conflict) == 0
    assert re.search(
        r'conflict.*`x` as P\(\("data", "model"\)\).*`bias` as P\(\("model", "data"\)\)', conflict.note
    )
    assert "must divide evenly" in case_report("uneven_vocab").why("result").note
    with pytest.raises(sv.ShardvizError, match=r"nearest names are \['bias'"):
        case_report("axis_order").why("bais")


@pytest.mark.parametrize(
    "make", [nested_report, lambda: transformer_report(2)], ids=["nested", "transformer"]
)
def test_the_short_way_to_an_origin_ends_where_the_whole_chain_does(make):
    report = make()
    provenance = analysis_of(report).provenance
    split = [(v, axis) for v in report.program.values if v.sharding for axis in v.sharding.axis_names]
    assert len(split) > 20
    assert [provenance.chain_end(*end).origin for end in split] == [report.why(v)[a].origin for v, a in split]


def explicit_report(function, *specs):
    mesh = jax.make_mesh((2, 4), ("a", "b"))
    with jax.set_mesh(mesh):
        return sv.explore(function, *(abstract(mesh, (8, 8), *spec) for spec in specs))


def test_on_explicit_axes_only_an_out_sharding_that_was_written_is_named():
    def f(x, w):
        plain = jnp.tanh(x @ w) * 2
        stated = jnp.dot(x, w, out_sharding=P("a", "b")).reshape(8, 8, 1)
        return plain, stated, jnp.zeros_like(x), plain.sum(0).sum(0, keepdims=True)

    report = explicit_report(f, ["a"], [None, "b"])
    plain, stated, zeros, summed = map(report.why, report.program.outputs)
    assert [chain.origin.name for chain in plain.values()] == ["x", "w"]
    assert [op.role for op in plain["a"]] == ["multiply", "tanh", "dot"]
    for chain in stated.values():
        assert "the `out_sharding` on" in chain.headline and "stated =" in line_text(chain.source)
        assert [op.role for op in chain] == ["reshape"]
    assert "the type that JAX gave" in zeros["a"].headline
    assert "reduces the dimension" in summed.note


def test_on_explicit_axes_a_gradient_has_the_axes_of_its_primal():
    def loss(w, x):
        return jnp.tanh(x @ w).sum()

    chain = explicit_report(jax.grad(loss), ["a"], ["a"]).why("result")["a"]
    assert chain.origin.name == "w" and "the gradient of" in str(chain)


def test_on_explicit_axes_the_graph_has_one_card_for_each_op():
    report = explicit_report(lambda x, w: jax.reshard(jnp.tanh(x @ w), P("a")), ["a"], [None, "b"])
    session = Session(report)
    view = session.handle("graph.view", {})
    labels = {node["id"]: node["label"] for node in view["nodes"]}
    assert [(labels[edge["source"]], labels[edge["target"]]) for edge in view["edges"]] == [
        ("x", "matmul"), ("w", "matmul"), ("matmul", "tanh"), ("tanh", "reshard"), ("reshard", "result"),
    ]  # fmt: skip
    played = [
        (axis, where.split()[2]) for _, axis, by, _, where in session.handle("graph.propagation", {}) if by
    ]
    assert played == [("a", "matmul"), ("b", "matmul"), ("a", "tanh"), ("b", "tanh")]


def test_each_of_two_out_shardings_is_a_step_of_its_own():
    mesh = make_mesh(a=2, b=4)
    placed = NamedSharding(mesh, P("a")), NamedSharding(mesh, P(None, "b"))
    function = jax.jit(lambda x, y: (jnp.sin(x), jnp.cos(y)), out_shardings=placed)
    report = sv.explore(function, *[jax.ShapeDtypeStruct((8, 8), "f4")] * 2)
    steps = [
        (step, axis, where) for step, axis, _, _, where in Session(report).handle("graph.propagation", {})
    ]
    assert steps[:2] == [(0, "a", "from the result result[0]"), (1, "b", "from the result result[1]")]
    assert steps[2][0] == 2


@pytest.mark.parametrize("rank", [2, 3, 4, 5])
def test_of_several_conflicts_that_of_the_first_dimension_is_named(rank):
    mesh, gap = make_mesh(a=2, b=2, c=2), [None] * (rank - 2)
    x, y = (abstract(mesh, (2,) * rank, first, *gap, last) for first, last in ("ab", "bc"))
    [add] = [op for op in sv.explore(jnp.add, x, y).program.ops if op.role == "add"]
    assert [axis.name for axis in conflict_in(add).axes] == ["a", "b"]


@pytest.mark.parametrize(
    ("function", "origin"),
    [
        (lambda x: x, "the argument `x`"),
        (lambda x: jax.shard_map(lambda a: a * 2, out_specs=P("data"))(x), "the shard_map"),
        (lambda x: jax.lax.scan(lambda h, _: (jnp.tanh(h), h.sum(1)), x, length=4)[1], "the argument `x`"),
    ],
)
def test_on_explicit_axes_a_result_that_is_returned_at_once_has_no_out_shardings_to_blame(function, origin):
    mesh = jax.make_mesh((8,), ("data",), axis_types=(jax.sharding.AxisType.Explicit,))
    with jax.set_mesh(mesh):
        x = jax.ShapeDtypeStruct((64, 64), jnp.float32, sharding=jax.NamedSharding(mesh, P("data")))
        assert f"comes from {origin}" in sv.explore(function, x).why("result")["data"].headline


@pytest.mark.parametrize("function", [jnp.sort, jnp.fft.fft])
def test_an_axis_on_a_dimension_that_an_op_needs_whole_takes_what_xla_adds(function):
    report = sv.explore(function, abstract(make_mesh(data=8), (64, 64), None, "data"))
    why = str(report.why("result"))
    assert "the op needs all of j, so an axis on it takes an all-gather or an all-to-all" in why
    assert report.collectives and all(collective.kind in why for collective in report.collectives)
