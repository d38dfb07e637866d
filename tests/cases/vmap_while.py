"""Independent iterative solves run in lockstep across devices.

Situation: a while_loop with a per-example stopping rule is vmapped over a split batch.
Right answer: vmap turns the stopping rule into "is any example still running", which is a
one-byte all-reduce in the loop condition. It is tiny but it synchronises all devices on
every iteration. Under shard_map each device stops by itself.
"""

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _args(mesh):
    return (normal(0, (64,), mesh, P("data"), 1000.0),)


def _shrink(value):
    return jax.lax.while_loop(lambda v: jnp.abs(v) > 1.0, lambda v: 0.9 * v, value)  # culprit


def build():
    return jax.jit(jax.vmap(_shrink)), _args(make_mesh(data=8))


def build_fixed():
    mesh = make_mesh(data=8)
    local = jax.shard_map(jax.vmap(_shrink), mesh=mesh, in_specs=P("data"), out_specs=P("data"))
    return jax.jit(local), _args(mesh)
