"""The Flax transformer that notebook 5 shards in several ways."""

from typing import Any

import jax
import numpy as np
import optax
from flax import linen as nn

VOCABULARY, WIDTH, HIDDEN, HEADS = 128, 64, 256, 8


class Transformer(nn.Module):
    """One block is enough: every further one would repeat its collectives."""

    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        x = nn.Embed(VOCABULARY, WIDTH, name="embed")(tokens)
        attention = nn.MultiHeadDotProductAttention(HEADS, use_bias=False, name="attention")
        x += attention(nn.RMSNorm(use_scale=False)(x), mask=nn.make_causal_mask(tokens))
        hidden = nn.gelu(nn.Dense(HIDDEN, use_bias=False, name="up")(nn.RMSNorm(use_scale=False)(x)))
        x += nn.Dense(WIDTH, use_bias=False, name="down")(hidden)
        return nn.Dense(VOCABULARY, use_bias=False, name="head")(x)


def loss(params: Any, batch: jax.Array) -> jax.Array:
    logits = Transformer().apply({"params": params}, batch[:, :-1])
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch[:, 1:]).mean()


def train_step(params: Any, batch: jax.Array) -> tuple[Any, jax.Array]:
    value, grads = jax.value_and_grad(loss)(params, batch)
    return jax.tree.map(lambda weight, grad: weight - 0.1 * grad, params, grads), value


def initial_arguments() -> tuple[Any, np.ndarray]:
    """Random weights and a batch of tokens, on the host."""
    random = np.random.default_rng(0)
    batch = random.integers(0, VOCABULARY, (64, 33), np.int32)
    shapes = jax.eval_shape(Transformer().init, jax.random.key(0), batch)["params"]
    return jax.tree.map(lambda x: random.normal(0, WIDTH**-0.5, x.shape).astype(x.dtype), shapes), batch
