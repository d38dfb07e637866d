"""An embedding lookup on an Explicit mesh is refused while tracing.

Situation: the table is split by vocabulary and the token ids by batch.
Right answer: tracing raises ShardingTypeError, so there is no IR at all. The lookup needs
traffic, and Explicit mode wants the output layout stated. Pass out_sharding.
"""

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _args(mesh):
    ids = np.random.default_rng(1).integers(0, 256, (8, 16), dtype=np.int32)
    return normal(0, (256, 32), mesh, P("model", None)), jax.device_put(ids, NamedSharding(mesh, P("data")))


def build():
    def embed(table, ids):
        return table[ids]  # culprit

    return jax.jit(embed), _args(make_mesh(AxisType.Explicit, data=2, model=4))


def build_fixed():
    mesh = make_mesh(AxisType.Explicit, data=2, model=4)

    def embed(table, ids):
        return table.at[ids].get(out_sharding=NamedSharding(mesh, P("data")))

    return jax.jit(embed), _args(mesh)
