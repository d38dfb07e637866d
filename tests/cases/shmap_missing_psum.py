"""shard_map returns a "replicated" value that differs from device to device.

Situation: a matmul split along the contraction, with the variance check switched off.
Right answer: each device holds a partial product and nothing sums them; reading the
result shows one device's part. The missing all-reduce is the bug. Add psum.
"""

import jax
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _args(mesh):
    return normal(0, (16, 64), mesh, P(None, "model")), normal(1, (64, 32), mesh, P("model", None))


_SPECS = (P(None, "model"), P("model", None))


def build():
    mesh = make_mesh(model=8)

    def project(x, w):
        return x @ w

    mapped = jax.shard_map(project, mesh=mesh, in_specs=_SPECS, out_specs=P(), check_vma=False)  # culprit
    return jax.jit(mapped), _args(mesh)


def build_fixed():
    mesh = make_mesh(model=8)

    def project(x, w):
        return jax.lax.psum(x @ w, "model")

    return jax.jit(jax.shard_map(project, mesh=mesh, in_specs=_SPECS, out_specs=P())), _args(mesh)
