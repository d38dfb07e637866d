"""Gradient accumulation all-reduces the gradients once per microbatch.

Situation: data parallelism, replicated weights, a scan over 4 microbatches.
Right answer: the accumulator is replicated, so each microbatch's gradients are summed
across devices inside the loop. Accumulating per device and summing once moves a quarter
of the bytes.
"""

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _args(mesh):
    params = {"up": normal(0, (32, 64), mesh, P(), 0.1), "down": normal(1, (64, 16), mesh, P(), 0.1)}
    return params, normal(2, (4, 32, 32), mesh, P(None, "data"))


def _loss(params, x):
    hidden = jnp.tanh(x @ params["up"])
    return jnp.sum((hidden @ params["down"]) ** 2)


def build():
    def accumulate(params, chunks):
        def add_one(total, x):
            grads = jax.grad(_loss)(params, x)  # culprit
            return jax.tree.map(jnp.add, total, grads), None

        return jax.lax.scan(add_one, jax.tree.map(jnp.zeros_like, params), chunks)[0]

    return jax.jit(accumulate), _args(make_mesh(data=8))


def build_fixed():
    mesh = make_mesh(data=8)

    def accumulate(params, chunks):
        params = jax.lax.pcast(params, "data", to="varying")

        def add_one(total, x):
            return jax.tree.map(jnp.add, total, jax.grad(_loss)(params, x)), None

        local = jax.lax.scan(add_one, jax.tree.map(jnp.zeros_like, params), chunks)[0]
        return jax.lax.psum(local, "data")

    mapped = jax.shard_map(accumulate, mesh=mesh, in_specs=(P(), P(None, "data")), out_specs=P())
    return jax.jit(mapped), _args(mesh)
