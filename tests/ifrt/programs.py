"""Programs that the tests share."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import shardviz as sv


def array(shape, param, devices, options=""):
    sharding = f"#ifrt.sharding_param<{param}>" if param else "#ifrt.sharding_unspecified"
    return f"!ifrt.array<tensor<{shape}>, {sharding}, {list(devices)}{options}>"


def function(takes, gives, body, rest="", **types):
    aliases = "".join(f"!{name} = {written}\n" for name, written in types.items())
    return (
        f"{aliases}func.func @main({takes}) -> ({gives}) attributes {{ifrt.function}} {{\n{body}\n}}\n{rest}"
    )


def mesh_on(first, kind=AxisType.Auto):
    return Mesh(np.reshape(jax.devices()[first : first + 4], (2, 2)), ("x", "y"), axis_types=(kind, kind))


def two_stages(x, w1, w2):
    hidden = sv.stage("encode", lambda x, w: jnp.tanh(x @ w))(x, w1)  # first stage
    return sv.stage("decode", lambda h, w: h @ w)(hidden, w2)


def numbers():
    return list(np.random.default_rng(0).normal(size=(3, 8, 8)).astype("float32"))


def placed(first, second):
    specs = [(first, P("x")), (first, P(None, "y")), (second, P("y"))]
    return [jax.device_put(data, NamedSharding(*spec)) for data, spec in zip(numbers(), specs)]


@cache
def pipeline():
    first, second = mesh_on(0), mesh_on(4)
    return sv.assign_stages(two_stages, {"encode": first, "decode": second}, *placed(first, second))


ROWS = array("4x4xf32", "2x1 to [0] on 2", [0, 1])
DOUBLE = """
func.func private @double(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = stablehlo.add %x, %x : tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}
"""
# Not outlined, with a reshard that is only a copy and two calls on the same devices.
BY_HAND = function(
    '%x: !a {ifrt.donated, mhlo.sharding = "{replicated}"} loc("x")',
    '!c {jax.result_info = "y"}',
    """%0, %c0 = ifrt.Call @double(%x) on devices [0, 1] : (!a) -> !a
    %1, %c1 = ifrt.Call @double(%0) on devices [0, 1] : (!a) -> !a
    %2, %c2 = ifrt.Reshard(%1) : (!a) -> !b
    %3, %c3 = ifrt.Reshard(%2) : (!b) -> !c
    return %3 : !c""",
    DOUBLE,
    a=ROWS,
    b=array("4x4xf32", "2x1 to [0] on 2", [2, 3]),
    c=array("4x4xf32", "1x4 to [0] on 4", [2, 3, 4, 5]),
)

SHARDS = function(
    "%x: !a",
    "!a, !top, !bits, !a",
    """%top, %low, %c0 = ifrt.Disassemble(%x) : (!a) -> (!top, !low)
    %ready = "ifrt.After"(%top, %low) : (!top, !low) -> !ifrt.control
    %up, %c1 = ifrt.CopyArrays(%low) after %ready : (!low) -> !top
    %down, %c2 = ifrt.CopyArrays(%top) : (!top) -> !low
    %swapped, %c3 = ifrt.Assemble(%up, %down) after %c1, %c2 : (!top, !low) -> !a
    %first, %c4 = ifrt.RemapArrays(%x) mappings = [#ifrt.array_mapping<0, 0, [#ifrt.mapping<[0:1:1] to [0:1:1]>]>] : (!a) -> !top
    %own, %c7 = ifrt.CopyArrays(%x) : (!a) -> !a
    %bits, %c5 = ifrt.BitcastArrays(%own) {donated = true} : (!a) -> !bits
    %bound, %c6 = ifrt.CallLoadedExecutable @outside(%x) : (!a) -> !a
    return %swapped, %first, %bits, %bound : !a, !top, !bits, !a""",
    "ifrt.LoadedExecutable @outside on devices [0, 1] : (!a) -> !a\n",
    a=ROWS,
    top=array("2x4xf32", "1x1 to [0] on 1", [0]),
    low=array("2x4xf32", "1x1 to [0] on 1", [1]),
    bits=array("1x4x4xi32", "1x2x1 to [0] on 2", [0, 1]),
)


def reduction(kind=""):
    """StableHLO with an all-reduce and an all-gather of arguments. `kind` is such as `max`."""
    return f"""
sdy.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4xf32> {{sdy.sharding = #sdy.sharding<@mesh, [{{}}], unreduced={kind}{{"x"}}>}},
                %b: tensor<4xf32> {{sdy.sharding = #sdy.sharding<@mesh, [{{"y"}}]>}}) -> tensor<4xf32> {{
  %0 = sdy.all_reduce {kind} {{"x"}} %a out_sharding=<@mesh, [{{}}]> : tensor<4xf32>
  %1 = sdy.all_gather [{{"y"}}] %b out_sharding=<@mesh, [{{}}]> : tensor<4xf32>
  %2 = stablehlo.add %0, %1 : tensor<4xf32>
  return %2 : tensor<4xf32>
}}"""
