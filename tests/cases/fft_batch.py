"""A per-row FFT of signals that are split by row.

Situation: every device holds whole rows, so the transform needs no traffic.
Right answer: the partitioner replicates the FFT's operand, runs the full FFT on
every device and slices the result. Running the FFT under shard_map keeps it local.
Versions: reproduces on jax 0.10.2 only; 0.12.1 partitions this FFT without traffic.
"""

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import make_mesh, normal


def _args(mesh):
    return (normal(0, (64, 128), mesh, P("data", None)),)


def build():
    mesh = make_mesh(data=8)

    def power(signals):
        tapered = signals * jnp.hanning(128)
        spectrum = jnp.fft.fft(tapered, axis=1)  # culprit
        return jnp.abs(spectrum) ** 2

    return jax.jit(power, out_shardings=NamedSharding(mesh, P("data"))), _args(mesh)


def build_fixed():
    mesh = make_mesh(data=8)
    local_fft = jax.shard_map(
        lambda rows: jnp.fft.fft(rows, axis=1), mesh=mesh, in_specs=P("data"), out_specs=P("data")
    )

    def power(signals):
        return jnp.abs(local_fft(signals * jnp.hanning(128))) ** 2

    return jax.jit(power, out_shardings=NamedSharding(mesh, P("data"))), _args(mesh)
