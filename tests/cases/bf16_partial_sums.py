"""A bfloat16 matmul gives different numbers once its contraction is split.

Situation: the same function on one device and on eight disagrees in many elements.
Right answer: neither is broken. Each device rounds its partial product to bfloat16
before the sum. Accumulating in float32 and rounding once closes the gap.
Versions: reproduces on jax 0.12.1 only; on 0.10.2 the CPU results are identical.
"""

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _args(mesh):
    x = normal(0, (32, 512), mesh, P(None, "model"), dtype=jnp.bfloat16)
    return x, normal(1, (512, 32), mesh, P("model", None), dtype=jnp.bfloat16)


def build():
    def project(x, w):
        return jnp.dot(x, w)  # culprit

    return jax.jit(project), _args(make_mesh(model=8))


def build_fixed():
    def project(x, w):
        return jnp.dot(x, w, preferred_element_type=jnp.float32).astype(jnp.bfloat16)

    return jax.jit(project), _args(make_mesh(model=8))
