import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import shardviz as sv
from benchmarks import transformer
from tests.cases.arrays import abstract, make_mesh
from tests.internals import analysis_of
from tests.programs import CASES, case, case_report, line_text, shuffled_mesh, transformer_report

INSTRUCTION = re.compile(
    r"%(\S+) = (.*?) (all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)\("
)


@pytest.mark.filterwarnings("ignore:Some donated")
@pytest.mark.parametrize("name", [*CASES, "transformer"])
def test_they_are_those_of_jax_s_own_compile(name):
    function, args = transformer.build(2) if name == "transformer" else case(name).build()
    report = transformer_report(2) if name == "transformer" else case_report(name)
    theirs = INSTRUCTION.findall(function.lower(*args).compile().as_text())
    assert [(c.name, c.kind) for c in report.collectives] == [(name, kind) for name, _, kind in theirs]
    for collective, (_, shape, _) in zip(report.collectives, theirs):
        elements = sum(
            np.prod([int(n) for n in dims.split(",") if n], dtype=int)
            for dims in re.findall(r"\[([\d,]*)\]", shape)
        )
        assert (
            collective.bytes
            == elements * {"f32": 4, "i32": 4, "bf16": 2, "c64": 8, "bool": 1}[collective.dtype]
        )
        assert collective.axes and set(collective.axes) <= set(report.program.mesh.shape)
        assert (
            collective.sources
            and collective.reason.endswith(".")
            and "compiler inserted" not in collective.reason
        )


@pytest.mark.parametrize("stage", ["lowered", "compiled"])
def test_bytes_are_in_the_program_s_dtype_although_the_cpu_widens(stage):
    mesh = make_mesh(data=2, model=4)
    x, w = (
        abstract(mesh, (8, 64), "data", "model", dtype=jnp.bfloat16),
        abstract(mesh, (64, 32), "model", "data", dtype=jnp.bfloat16),
    )
    lowered = jax.jit(lambda x, w: x @ w, out_shardings=NamedSharding(mesh, P("data"))).lower(x, w)
    assert "f32[4,32]{1,0} all-reduce" in lowered.compile().as_text()
    report = sv.explore(lowered if stage == "lowered" else lowered.compile())
    assert {(c.kind, c.axes, c.dtype, c.bytes) for c in report.collectives} == {
        ("all-gather", ("data",), "bf16", 16 * 32 * 2),
        ("all-reduce", ("model",), "bf16", 4 * 32 * 2),
    }


def test_groups_are_device_ids_in_the_order_of_the_axes():
    mesh = shuffled_mesh(a=2, b=2, c=2)

    def f(x):
        return lax.all_gather(x, ("c", "a"), tiled=True), lax.ppermute(x, "b", [(0, 1), (1, 0)])

    everywhere = P(("a", "b", "c"))
    report = sv.explore(
        jax.shard_map(f, mesh=mesh, in_specs=everywhere, out_specs=everywhere),
        abstract(mesh, (8,), everywhere[0]),
    )
    found = {collective.kind: collective for collective in report.collectives}
    assert found["all-gather"].axes == ("c", "a")
    assert np.array_equal(found["all-gather"].groups, mesh.device_ids.transpose(1, 2, 0).reshape(2, 4))
    assert found["collective-permute"].axes == ("b",)
    assert not any(collective.inserted for collective in report.collectives)


def test_repeats_multiply_through_loops_and_are_unknown_in_a_branch():
    mesh = make_mesh(data=8)

    def f(x, flag):
        def centred(h):
            return h - h.mean()

        x = lax.fori_loop(0, 3, lambda _, h: lax.fori_loop(0, 5, lambda _, g: centred(jnp.sin(g)), h), x)
        return lax.cond(flag, lambda: x - x.max(), lambda: x)

    assert {c.repeats for c in sv.explore(f, abstract(mesh, (64,), "data"), True).collectives} == {15, None}


def test_reasons_name_the_argument_the_axis_and_the_line():
    report = case_report("healthy.healthy_fsdp")
    [gather] = [c for c in report.collectives if "params['up']" in c.reason]
    line = gather.sources[0]
    assert 'x @ params["up"]' in line_text(line)
    assert (
        gather.reason
        == f"`params['up']` is split over `fsdp` on the dimension that the matmul on line {line.line} contracts, so it is gathered first."
    )
    [transfer] = gather._transfers
    assert (str(transfer.before), str(transfer.after)) == ('P("fsdp")', "P()")


def test_all_reduce_and_slice_is_marked_as_a_reduce_scatter():
    mesh = make_mesh(model=8)
    args = abstract(mesh, (16, 64), None, "model"), abstract(mesh, (64, 32), "model")
    for spec, scatters in ((P("model"), True), (P(), False)):
        [collective] = sv.explore(
            jax.jit(jnp.dot, out_shardings=NamedSharding(mesh, spec)), *args
        ).collectives
        assert (collective.kind, collective.is_reduce_scatter) == ("all-reduce", scatters)


def test_memory_is_what_jax_s_shards_take():
    function, args = case("healthy.healthy_tensor_parallel").build()
    report = case_report("healthy.healthy_tensor_parallel")
    for entry, array in zip(report.memory, (*args, function(*args)), strict=True):
        assert entry.bytes == array.addressable_shards[0].data.nbytes
        assert entry.replication == 1 + max(shard.replica_id for shard in array.addressable_shards)
    assert report.memory.backend == "cpu"


def test_taking_one_element_of_a_split_array_is_not_called_a_reduction():
    report = sv.explore(lambda x: x[0, 0].astype(int), abstract(make_mesh(data=8), (64, 64), "data"))
    assert report.collectives and not any("reduces" in c.reason for c in report.collectives)


def test_a_transfer_is_not_followed_down_the_whole_residual_stream():
    def most_uses(layers):
        analysis = analysis_of(transformer_report(layers))
        return max(len(analysis.uses.of(t)) for t in analysis.all_transfers if not t.is_reduction)

    assert most_uses(8) < 1.5 * most_uses(4)
