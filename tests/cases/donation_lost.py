"""A donated buffer is not reused because the output is laid out differently.

Situation: an in-place style update donates split weights but returns them replicated.
Right answer: the per-device input and output sizes differ, so nothing is aliased, and the
new weights are all-gathered as well. Returning the input's layout restores the alias.
Note: calling the function may delete its first argument; call build() again for each run.
"""

import jax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _args(mesh):
    return normal(0, (256, 128), mesh, P("fsdp")), normal(1, (256, 128), mesh, P("fsdp"))


def _update(weights, grads):
    return weights - 0.01 * grads


def build():
    mesh = make_mesh(fsdp=8)
    step = jax.jit(_update, donate_argnums=0, out_shardings=NamedSharding(mesh, P()))  # culprit
    return step, _args(mesh)


def build_fixed():
    mesh = make_mesh(fsdp=8)
    step = jax.jit(_update, donate_argnums=0, out_shardings=NamedSharding(mesh, P("fsdp")))
    return step, _args(mesh)
