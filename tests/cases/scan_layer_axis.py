"""Stacked layer weights are split along the very axis that scan walks over.

Situation: weights [8 layers, 64, 64] were given the usual "split dimension 0" rule.
Right answer: picking one layer out of a split axis gathers the entire stack, so every
device holds all layers at once. Splitting a matrix dimension gathers one layer per step.
"""

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _forward(x, stack):
    def layer(h, w):
        return jnp.tanh(h @ w), None

    return jax.lax.scan(layer, x, stack)[0]


def build():
    mesh = make_mesh(fsdp=8)
    x = normal(0, (256, 64), mesh, P("fsdp"))
    stack = normal(1, (8, 64, 64), mesh, P("fsdp", None, None), 0.1)  # culprit
    return jax.jit(_forward), (x, stack)


def build_fixed():
    mesh = make_mesh(fsdp=8)
    x = normal(0, (256, 64), mesh, P("fsdp"))
    stack = normal(1, (8, 64, 64), mesh, P(None, "fsdp", None), 0.1)
    return jax.jit(_forward), (x, stack)
