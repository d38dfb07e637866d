"""A training step with the sizes of Llama 2 70B, for notebooks 7 and 8. Its arrays are shapes with no data.

The layers are stacked, and `jax.lax.scan` walks them. Weights and Adam's two moments are kept in float32, and
the arithmetic is in bfloat16. Position encodings and the norms' gains are left out, since they cost little.
It needs a mesh of Explicit axes, set with `jax.set_mesh`.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

LAYERS, WIDTH, HIDDEN, VOCABULARY = 80, 8192, 28672, 32000
HEADS, KEY_HEADS, HEAD_SIZE = 64, 8, 128
TOKENS = 2048

SHAPES = {
    "embed": (VOCABULARY, WIDTH),
    "head": (WIDTH, VOCABULARY),
    "layers": {
        "query": (LAYERS, WIDTH, HEADS, HEAD_SIZE),
        "key": (LAYERS, WIDTH, KEY_HEADS, HEAD_SIZE),
        "value": (LAYERS, WIDTH, KEY_HEADS, HEAD_SIZE),
        "out": (LAYERS, HEADS, HEAD_SIZE, WIDTH),
        "gate": (LAYERS, WIDTH, HIDDEN),
        "up": (LAYERS, WIDTH, HIDDEN),
        "down": (LAYERS, HIDDEN, WIDTH),
    },
}

Axes = str | tuple[str, ...] | None


def project(equation: str, x: jax.Array, weight: jax.Array) -> jax.Array:
    """A matmul whose result stays split by batch, so that the weight moves and the activations do not."""
    by_batch = PartitionSpec(jax.sharding.get_abstract_mesh().axis_names)
    return jnp.einsum(equation, x, weight.astype(x.dtype), out_sharding=by_batch)


def norm(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


def layer(x: jax.Array, w: Any) -> jax.Array:
    query, key, value = (project("btd,dhk->bthk", norm(x), w[name]) for name in ("query", "key", "value"))
    mixed = jax.nn.dot_product_attention(query, key, value, is_causal=True)
    x = x + project("bthk,hkd->btd", mixed, w["out"])
    gate, up = (project("btd,df->btf", norm(x), w[name]) for name in ("gate", "up"))
    return x + project("btf,fd->btd", jax.nn.silu(gate) * up, w["down"])


def training_step(layer: Callable[..., jax.Array] = layer) -> Callable[..., Any]:
    """The function from a state and a batch to the next state, for a model of these layers."""

    def loss(weights: Any, batch: jax.Array) -> jax.Array:
        x = project("btv,vd->btd", jax.nn.one_hot(batch, VOCABULARY, dtype=jnp.bfloat16), weights["embed"])
        x, _ = jax.lax.scan(lambda x, w: (layer(x, w), None), x, weights["layers"])
        logits = project("btd,dv->btv", norm(x), weights["head"]).astype(jnp.float32)
        wanted = jax.nn.one_hot(jnp.roll(batch, -1, 1), VOCABULARY)
        return -jnp.mean(jnp.sum(wanted * jax.nn.log_softmax(logits), -1))

    def train_step(state: Any, batch: jax.Array) -> Any:
        grads = jax.grad(loss)(state["weights"], batch)
        mu = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state["mu"], grads)
        nu = jax.tree.map(lambda n, g: 0.99 * n + 0.01 * g * g, state["nu"], grads)
        weights = jax.tree.map(lambda w, m, n: w - 1e-4 * m / (jnp.sqrt(n) + 1e-8), state["weights"], mu, nu)
        return {"weights": weights, "mu": mu, "nu": nu}

    return train_step


def arguments(mesh: Mesh, split: Axes, tokens: int = TOKENS) -> tuple[Any, jax.ShapeDtypeStruct]:
    """The state, with each array's width over the axes `split`, and one sequence of `tokens` for each device."""

    def array(shape: tuple[int, ...], spec: PartitionSpec, dtype: Any = jnp.float32) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, spec))

    def weight(shape: tuple[int, ...]) -> jax.ShapeDtypeStruct:
        return array(shape, PartitionSpec(*[None] * shape.index(WIDTH), split))

    weights = jax.tree.map(weight, SHAPES, is_leaf=lambda node: isinstance(node, tuple))
    batch = array((mesh.size, tokens), PartitionSpec(mesh.axis_names), jnp.int32)
    return {"weights": weights, "mu": weights, "nu": weights}, batch
