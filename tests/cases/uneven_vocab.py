"""A constraint on a dimension that the mesh axis does not divide.

Situation: a 251-row table is built inside jit and pinned to be split 8 ways.
Right answer: no error is raised, but the result is gathered and returned replicated,
because an output has to divide evenly. Padding the table to 256 rows gives the requested layout.
"""

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _args(mesh, rows):
    return normal(0, (rows, 8), mesh, P()), normal(1, (8, 64), mesh, P())


def build():
    mesh = make_mesh(model=8)
    by_row = NamedSharding(mesh, P("model", None))

    def make_table(codes, basis):
        table = jnp.tanh(codes @ basis)
        return jax.lax.with_sharding_constraint(table, by_row)  # culprit

    return jax.jit(make_table), _args(mesh, 251)


def build_fixed():
    mesh = make_mesh(model=8)
    by_row = NamedSharding(mesh, P("model", None))

    def make_table(codes, basis):
        table = jnp.tanh(jnp.pad(codes, ((0, 5), (0, 0))) @ basis)
        return jax.lax.with_sharding_constraint(table, by_row)

    return jax.jit(make_table), _args(mesh, 251)
