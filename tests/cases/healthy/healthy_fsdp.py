"""Control: a correct FSDP training step. A diagnosis that fires here is a false alarm.

Situation: batch and weights are split over the same axis.
Right answer: weight all-gathers and a gradient reduction are the design. There is no
line to blame and no fix.
"""

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def build():
    mesh = make_mesh(fsdp=8)
    split = NamedSharding(mesh, P("fsdp"))

    def loss(params, x):
        hidden = jax.lax.with_sharding_constraint(jnp.tanh(x @ params["up"]), split)
        out = jax.lax.with_sharding_constraint(hidden @ params["down"], split)
        return jnp.mean(out**2)

    def step(params, x):
        value, grads = jax.value_and_grad(loss)(params, x)
        return jax.tree.map(lambda p, g: p - 0.1 * g, params, grads), value

    params = {
        "up": normal(0, (64, 128), mesh, P("fsdp"), 0.1),
        "down": normal(1, (128, 64), mesh, P("fsdp"), 0.1),
    }
    return jax.jit(step, out_shardings=(split, None)), (params, normal(2, (512, 64), mesh, P("fsdp")))
