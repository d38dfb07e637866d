"""Programs that many tests look at. Each is compiled once in a process."""

import importlib
import warnings
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import shardviz as sv
from benchmarks import transformer
from tests.cases.arrays import abstract, make_mesh

_FOLDER = Path(__file__).parent / "cases"
REFUSED = ["explicit_embedding", "mesh_order_error"]
CASES = sorted(
    ".".join(path.relative_to(_FOLDER).with_suffix("").parts)
    for path in _FOLDER.rglob("*.py")
    if "\ndef build()" in path.read_text() and path.stem not in REFUSED
)


def case(name):
    return importlib.import_module(f"tests.cases.{name}")


def explored(function, args):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some donated buffers")
        return sv.explore(function, *args)


@cache
def case_report(name, build="build"):
    return explored(*getattr(case(name), build)())


@cache
def transformer_report(layers):
    return explored(*transformer.build(layers))


def shuffled_mesh(**sizes):
    devices = np.random.default_rng(3).permutation(jax.devices())[: int(np.prod(list(sizes.values())))]
    return Mesh(devices.reshape(*sizes.values()), tuple(sizes), axis_types=(AxisType.Auto,) * len(sizes))


def nested(mesh=None):
    """A call, a loop that also reads from outside, a branch, a barrier and a shard_map."""
    mesh = mesh or make_mesh(data=2, model=4)

    def summed(part):
        return lax.psum(part, "model")  # psum

    def everything(params, x, flag):
        hidden = jax.nn.relu(x @ params["w"])  # dot maximum
        hidden = lax.with_sharding_constraint(hidden, NamedSharding(mesh, P("data", "model")))  # reshard
        bias = jnp.cos(params["b"])  # cosine

        def step(carry, _):
            return jnp.tanh(carry) + bias, None  # tanh

        hidden = lax.scan(step, hidden, length=3)[0]  # while
        hidden = lax.cond(
            flag,
            lambda: jnp.sin(hidden),  # sine
            lambda: jnp.exp(hidden),  # exponential
        )
        hidden = lax.optimization_barrier(hidden)  # opt-barrier
        total = jax.shard_map(summed, mesh=mesh, in_specs=P("data", "model"), out_specs=P("data"))(hidden)
        return {"total": total, "hidden": hidden}

    params = {"w": abstract(mesh, (16, 32), "data", "model"), "b": abstract(mesh, (32,))}
    return jax.jit(everything), (params, abstract(mesh, (8, 16), "data"), abstract(mesh, (), dtype=bool))


@cache
def nested_report():
    return explored(*nested())


def jax_slices(sharding, shape):
    return {device.id: index for device, index in sharding.devices_indices_map(tuple(shape)).items()}


def line_text(source):
    return Path(source.file).read_text().splitlines()[source.line - 1]


def outline(program):
    """What two readings of one program must agree on."""
    ops = [
        (op.name, op.kind, [v.name for v in op.operands], [v.written for v in op.results], op.source)
        for op in program.ops
    ]
    return ops, [(v.name, v.written) for v in program.inputs + program.outputs], program.warnings
