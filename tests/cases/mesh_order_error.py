"""Two meshes over the same devices in a different order cannot meet in one jit.

Situation: the weights were placed on a transposed copy of the mesh.
Right answer: lowering raises an "incompatible devices" ValueError, so there is no IR at
all. The device sets are equal and only the order differs. Place both on one mesh.
"""

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _apply(x, w):
    return jnp.tanh(x @ w)


def build():
    mesh = make_mesh(data=2, model=4)
    other = Mesh(mesh.devices.T, ("model", "data"), axis_types=mesh.axis_types)  # culprit
    return jax.jit(_apply), (
        normal(0, (16, 32), mesh, P("data")),
        normal(1, (32, 64), other, P(None, "model")),
    )


def build_fixed():
    mesh = make_mesh(data=2, model=4)
    return jax.jit(_apply), (
        normal(0, (16, 32), mesh, P("data")),
        normal(1, (32, 64), mesh, P(None, "model")),
    )
