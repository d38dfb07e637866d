"""An FSDP weight gather that happens before the layer loop instead of inside it.

Situation: the stacked weights are pinned to replicated before the scan.
Right answer: the constraint sits outside the loop, so one all-gather materialises every
layer at once. Moving it into the body gathers one layer per step: the same bytes on the
wire in total, and far less memory.
"""

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _args(mesh):
    return normal(0, (256, 64), mesh, P("fsdp")), normal(1, (8, 64, 64), mesh, P(None, "fsdp"), 0.1)


def build():
    mesh = make_mesh(fsdp=8)
    whole = NamedSharding(mesh, P())

    def forward(x, stack):
        stack = jax.lax.with_sharding_constraint(stack, whole)  # culprit
        return jax.lax.scan(lambda h, w: (jnp.tanh(h @ w), None), x, stack)[0]

    return jax.jit(forward), _args(mesh)


def build_fixed():
    mesh = make_mesh(fsdp=8)
    whole = NamedSharding(mesh, P())

    def layer(h, w):
        return jnp.tanh(h @ jax.lax.with_sharding_constraint(w, whole)), None

    def forward(x, stack):
        return jax.lax.scan(layer, x, stack)[0]

    return jax.jit(forward), _args(mesh)
