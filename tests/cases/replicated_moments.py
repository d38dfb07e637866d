"""Optimizer moments made inside jit come out replicated although the weights are split.

Situation: state initialisation returns the weights with two zeros_like moments.
Right answer: zeros_like uses only the shape, so no data-flow edge carries the weights'
sharding to the moments; each device stores them whole (8x). There is no collective to
find. Giving out_shardings fixes it.
"""

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _args(mesh):
    return (normal(0, (512, 256), mesh, P("fsdp", None)),)


def build():
    mesh = make_mesh(fsdp=8)

    def init_state(weights):
        scaled = 0.02 * weights
        mu, nu = jnp.zeros_like(weights), jnp.zeros_like(weights)  # culprit
        return {"weights": scaled, "mu": mu, "nu": nu}

    return jax.jit(init_state), _args(mesh)


def build_fixed():
    mesh = make_mesh(fsdp=8)

    def init_state(weights):
        return {"weights": 0.02 * weights, "mu": jnp.zeros_like(weights), "nu": jnp.zeros_like(weights)}

    return jax.jit(init_state, out_shardings=NamedSharding(mesh, P("fsdp", None))), _args(mesh)
