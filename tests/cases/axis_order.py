"""Two shardings with the same tile shape but a different device order.

Situation: one array is split over ("data", "model"), the other over ("model", "data").
Right answer: both look like 8 row blocks, but block i sits on different devices. Shardy
cannot choose between them, leaves the sum unsplit, and both operands are all-gathered.
Use one axis order.
"""

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _add(x, bias):
    return jnp.tanh(x + bias)


def build():
    mesh = make_mesh(data=2, model=4)
    x = normal(0, (128, 64), mesh, P(("data", "model")))
    bias = normal(1, (128, 64), mesh, P(("model", "data")))  # culprit
    return jax.jit(_add), (x, bias)


def build_fixed():
    mesh = make_mesh(data=2, model=4)
    x = normal(0, (128, 64), mesh, P(("data", "model")))
    bias = normal(1, (128, 64), mesh, P(("data", "model")))
    return jax.jit(_add), (x, bias)
