"""top_k over the last axis of scores that are split by row only.

Situation: an expert router picks the best 2 of 64 scores for each token.
Right answer: the rows are independent, yet the scores are gathered before TopK
and every device ranks all tokens. shard_map keeps it local.
"""

import jax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _args(mesh):
    return normal(0, (256, 32), mesh, P("data")), normal(1, (32, 64), mesh, P())


def build():
    mesh = make_mesh(data=8)

    def route(tokens, router):
        scores = tokens @ router
        best, _ = jax.lax.top_k(scores, 2)  # culprit
        return jax.nn.softmax(best)

    return jax.jit(route, out_shardings=NamedSharding(mesh, P("data"))), _args(mesh)


def build_fixed():
    mesh = make_mesh(data=8)
    local_best = jax.shard_map(
        lambda s: jax.lax.top_k(s, 2)[0], mesh=mesh, in_specs=P("data"), out_specs=P("data")
    )

    def route(tokens, router):
        return jax.nn.softmax(local_best(tokens @ router))

    return jax.jit(route, out_shardings=NamedSharding(mesh, P("data"))), _args(mesh)
