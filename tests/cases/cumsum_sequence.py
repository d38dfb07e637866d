"""A running total along a dimension that is split across devices.

Situation: positions are computed by cumsum over a sequence-parallel axis.
Right answer: the whole sequence is gathered although each device needs only the totals
of the devices before it. A local cumsum plus a gather of those totals is far smaller.
"""

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _args(mesh):
    return (normal(0, (4, 1024), mesh, P(None, "seq")),)


def build():
    mesh = make_mesh(seq=8)

    def running(x):
        weights = jnp.abs(x)
        return jnp.cumsum(weights, axis=1)  # culprit

    return jax.jit(running, out_shardings=NamedSharding(mesh, P(None, "seq"))), _args(mesh)


def build_fixed():
    mesh = make_mesh(seq=8)

    def running(x):
        local = jnp.cumsum(jnp.abs(x), axis=1)
        totals = jax.lax.all_gather(local[:, -1], "seq", axis=1)
        before = jnp.arange(8) < jax.lax.axis_index("seq")
        return local + jnp.sum(totals * before, axis=1, keepdims=True)

    spec = P(None, "seq")
    return jax.jit(jax.shard_map(running, mesh=mesh, in_specs=spec, out_specs=spec)), _args(mesh)
