"""Control: a correct data x tensor parallel MLP. A diagnosis that fires here is a false alarm.

Situation: the first weight is split by column and the second by row.
Right answer: exactly one all-reduce over "model" is the design. There is no line to
blame and no fix.
"""

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def build():
    mesh = make_mesh(data=2, model=4)

    def mlp(x, up, down):
        return jnp.tanh(x @ up) @ down

    x = normal(0, (32, 64), mesh, P("data"))
    return jax.jit(mlp), (
        x,
        normal(1, (64, 256), mesh, P(None, "model"), 0.1),
        normal(2, (256, 64), mesh, P("model"), 0.1),
    )
