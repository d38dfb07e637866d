import jax
import numpy as np
import pytest

import shardviz as sv
from shardviz._ifrt.transfers import transfers
from shardviz._views.run import figures

from .programs import BY_HAND, DOUBLE, ROWS, SHARDS, array, function, numbers, pipeline, two_stages

X = np.arange(16, dtype="float32").reshape(4, 4)


def held(result):
    return {shard.device.id: np.asarray(shard.data).tolist() for shard in result.addressable_shards}


def test_atoms_written_by_hand_take_their_shardings_from_the_types():
    given = jax.device_put(X)
    [result] = sv.run(sv.load(BY_HAND), given)
    assert held(result) == {2 + column: (4 * X[:, [column]]).tolist() for column in range(4)}
    assert not given.is_deleted()


def test_ops_on_shards():
    swapped, first, bits, bound = sv.run(sv.load(SHARDS), X, bindings={"outside": jax.jit(lambda x: x - 1)})
    assert held(swapped) == {0: X[2:].tolist(), 1: X[:2].tolist()}
    assert held(first) == {0: X[:2].tolist()}
    np.testing.assert_array_equal(bits, X.view("int32")[None], strict=True)
    np.testing.assert_array_equal(bound, X - 1)


@pytest.mark.parametrize(
    ("takes", "gives", "devices"),
    [
        (array("4x4xf32", "2x1 to [0] on 2", [3, 1]), array("4x4xf32", "1x2 to [0] on 2", [1, 3]), [1, 3]),
        (array("4x4xf32", "4x1 to [1, 0] on 2x2", range(4)), array("4x4xf32", "1x2 to [0] on 4", range(4)), [3, 2, 1, 0]),
        (ROWS, array("4x4xf32", "1x1 to [0] on 1", [2]), [0, 1, 2]),
        (array("4x4xf32", None, [0, 1]), array("4x4xf32", None, [0, 1]), [0, 1]),
        (array("4x4xf32", "1x1 to [0] on 1", [5], ', memory_kind = "pinned_host"'),) * 2 + ([5],),
    ],
    ids=["reversed", "permuted", "subsets", "unspecified", "host memory"],
)  # fmt: skip
def test_a_call_on_arrays_in_any_place(takes, gives, devices):
    body = f"%0, %c = ifrt.Call @double(%x) on devices {devices} : (!a) -> !b\nreturn %0 : !b"
    program = sv.load(function("%x: !a", "!b", body, DOUBLE, a=takes, b=gives))
    [result] = sv.run(program, X)
    np.testing.assert_array_equal(result, 2 * X)
    assert result.sharding.memory_kind == program.outputs[0].attributes.get("memory_kind", "device")
    if sharding := program.outputs[0].sharding:
        assert held(result) == {d: (2 * X)[at].tolist() for d, at in sharding.device_slices((4, 4)).items()}


def test_an_atom_with_hlo_shardings_that_differ_from_the_types():
    atom = DOUBLE.replace(
        "%x: tensor<4x4xf32>", '%x: tensor<4x4xf32> {mhlo.sharding = "{devices=[1,2]<=[2]}"}'
    )
    body = "%0, %c = ifrt.Call @double(%x) on devices [0, 1] : (!a) -> !a\nreturn %0 : !a"
    [result] = sv.run(sv.load(function("%x: !a", "!a", body, atom.replace("stablehlo", "mhlo"), a=ROWS)), X)
    assert held(result) == {0: (2 * X[:2]).tolist(), 1: (2 * X[2:]).tolist()}


def test_a_local_view_sees_one_shard_and_functions_call_functions():
    rest = """
    func.func private @inner(%x: !a) -> !a attributes {ifrt.function} {
      %0, %c = ifrt.Call @flip(%x) on devices [0, 1] {ifrt.local_view} : (!a) -> !a
      return %0 : !a
    }
    func.func private @flip(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
      %0 = stablehlo.reverse %x, dims = [0] : tensor<2x4xf32>
      return %0 : tensor<2x4xf32>
    }"""
    program = sv.load(
        function("%x: !a", "!a", "%0 = call @inner(%x) : (!a) -> !a\nreturn %0 : !a", rest, a=ROWS)
    )
    np.testing.assert_array_equal(sv.run(program, X)[0], X[[1, 0, 3, 2]])


def test_partial_sums_are_summed_by_a_reshard():
    partial = array("4x4xf32", "1x1 to [0] on 2 unreduced [0]", [0, 1])
    body = "%0, %c = ifrt.Reshard(%x) : (!a) -> !b\nreturn %0 : !b"
    np.testing.assert_array_equal(sv.run(sv.load(function("%x: !a", "!b", body, a=partial, b=ROWS)), X)[0], X)


def test_partial_sums_from_an_atom_survive_a_copy():
    here, there = (array("4x4xf32", "1x1 to [0] on 2 unreduced [0]", devices) for devices in ([0, 1], [3, 2]))
    body = """%0, %c0 = ifrt.Call @double(%x) on devices [0, 1] {ifrt.local_view} : (!a) -> !b
    %1, %c1 = ifrt.CopyArrays(%0) : (!b) -> !c
    return %1 : !c"""
    everywhere = array("4x4xf32", "1x1 to [0] on 2", [0, 1])
    [result] = sv.run(sv.load(function("%x: !a", "!c", body, DOUBLE, a=everywhere, b=here, c=there)), X)
    assert held(result) == dict.fromkeys((2, 3), (4 * X).tolist())


def test_a_pipeline_is_a_variant_in_compare():
    comparison = sv.compare({"jax": (two_stages, numbers()), "pipeline": (pipeline(), numbers())})
    assert comparison["pipeline"].verdict in ("identical", "rounding")


def test_a_comparison_does_not_claim_that_a_pipeline_moves_nothing():
    variants = {"jax": (two_stages, numbers()), "pipeline": (pipeline(), numbers())}
    comparison = sv.compare(variants, budget=0)
    results = [comparison[name] for name in variants]
    assert [figures.sizes(result)[1] for result in results] == [0, None]
    traffic_labels = figures.overview(results, figures.palette_of(results))["data"][-1]
    assert traffic_labels["text"] == ["none", ""]


def identity(written):
    return function("%x: !a", "!a", "return %x : !a", a=written)


@pytest.mark.parametrize(
    ("text", "arrays", "bindings", "message"),
    [
        (identity(array("4x4xf32", "1x1 to [0] on 1", [15])), [X], None, r"16 devices.*has 8.*simulate_devices\(16\)"),
        (SHARDS, [X], None, "loaded executable `outside`.*bindings="),
        (SHARDS, [X], {"outside": lambda x: x[:1]}, r"A result of @outside is f32\[4, 4\]"),
        (identity(ROWS), [X, X], None, "takes 1 "),
        (identity(ROWS), [X[:2]], None, r"f32\[2, 4\]"),
        (identity(array("3xf32", "2 to [0] on 2", [0, 1])), [X[0, :3]], None, "splits unevenly"),
        (BY_HAND.replace("stablehlo.add %x, %x : tensor<4x4xf32>", "stablehlo.custom_call @absent(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>"), [X], None, "@double does not compile"),
    ],
    ids=["devices", "unbound", "binding's result", "count", "shape", "uneven", "compile"],
)  # fmt: skip
def test_refusals(text, arrays, bindings, message):
    with pytest.raises(sv.ShardvizError, match=message):
        sv.run(sv.load(text), *arrays, bindings=bindings)


def test_transfers_are_the_overlaps_of_the_tiles():
    copy, reshard = transfers(sv.load(BY_HAND))
    assert (copy.traffic, copy.bytes) == ({(0, 2): 32, (1, 3): 32}, 64)
    # Each of two row blocks gives each of four columns two floats, and two of those stay where they are.
    assert reshard.traffic == {(sender, receiver): 8 for sender in (2, 3) for receiver in (2, 3, 4, 5)}
    assert reshard.bytes == 48


def test_replicas_share_the_sending_and_a_copy_sends_every_replica():
    here, there = (array("4x4xf32", "1x1 to [0] on 2", devices) for devices in ([0, 1], [2, 3]))
    body = """%0, %c0 = ifrt.CopyArrays(%x) : (!a) -> !b
    %1, %c1 = ifrt.Reshard(%x) : (!a) -> !b
    %2, %c2 = ifrt.Reshard(%x) : (!a) -> !rows
    return"""
    copy, spread, local = transfers(sv.load(function("%x: !a", "", body, a=here, b=there, rows=ROWS)))
    assert copy.traffic == spread.traffic == {(0, 2): 64, (1, 3): 64}
    assert local.bytes == 0


@pytest.mark.parametrize(("unreduced", "values"), [(0, [1, 10, 1, 10]), (1, [1, 1, 10, 10])])
def test_partial_sums_lie_along_the_axis_that_is_named(unreduced, values):
    parts = {f"s{i}": array("1xf32", "1 to [0] on 1", [i]) for i in range(4)}
    whole = array("1xf32", f"1 to [0, 1] on 2x2 unreduced [{unreduced}]", [0, 1, 2, 3])
    body = """%r, %c = "ifrt.Assemble"(%s0, %s1, %s2, %s3) {operandSegmentSizes = array<i32: 4, 0>}
      : (!s0, !s1, !s2, !s3) -> (!a, !ifrt.control)
    return %r : !a"""
    program = sv.load(
        function(", ".join(f"%{name}: !{name}" for name in parts), "!a", body, a=whole, **parts)
    )
    assert sv.run(program, *np.float32(values)[:, None])[0].tolist() == [11]


def test_an_axis_that_is_both_split_and_unreduced_loads_as_in_xla_but_does_not_run():
    both = array("6xf32", "2 to [0, 1] on 2x2 unreduced [1]", [0, 1, 2, 3])
    program = sv.load(function("%x: !a", "!a", "return %x : !a", a=both))
    assert program.inputs[0].sharding is None
    with pytest.raises(sv.ShardvizError, match="also splits a dimension"):
        sv.run(program, np.ones(6, np.float32))
