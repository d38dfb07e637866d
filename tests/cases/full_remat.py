"""A constraint that moves two mesh axes onto a third tensor dimension at once.

Situation: activations arrive as [data, -, model] and are asked to be [-, (model, data), -].
Right answer: the partitioner has no direct route, so it gathers the whole tensor on
every device and slices ("involuntary full rematerialization"). Moving one axis at a
time gives two all-to-alls and never holds the whole tensor.
"""

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _args(mesh):
    return (normal(0, (16, 64, 32), mesh, P("data", None, "model")),)


def build():
    mesh = make_mesh(data=2, model=4)
    by_sequence = NamedSharding(mesh, P(None, ("model", "data"), None))

    def relayout(acts):
        hidden = jnp.tanh(acts)
        hidden = jax.lax.with_sharding_constraint(hidden, by_sequence)  # culprit
        return jnp.cos(hidden)

    return jax.jit(relayout), _args(mesh)


def build_fixed():
    mesh = make_mesh(data=2, model=4)
    halfway = NamedSharding(mesh, P("data", "model", None))
    by_sequence = NamedSharding(mesh, P(None, ("model", "data"), None))

    def relayout(acts):
        hidden = jax.lax.with_sharding_constraint(jnp.tanh(acts), halfway)
        hidden = jax.lax.with_sharding_constraint(hidden, by_sequence)
        return jnp.cos(hidden)

    return jax.jit(relayout), _args(mesh)
