"""Programs whose traffic is their design. A problem found in one of these is a false alarm."""

import jax
import jax.numpy as jnp
import optax
import pytest
from flax import linen as nn
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import abstract, make_mesh
from tests.cases.more_problems import pin

HEALTHY = {}


def import_nnx():
    """Flax 0.12.12's NNX imports a private name that jax 0.12.2 no longer has."""
    return pytest.importorskip("flax.nnx", exc_type=ImportError)


def healthy(build):
    HEALTHY[build.__name__] = build
    return build


class Transformer(nn.Module):
    keep: object

    @nn.compact
    def __call__(self, tokens):
        x = self.keep(nn.Embed(128, 64, name="embed")(tokens))
        for _ in range(2):
            x = self.keep(x + nn.MultiHeadDotProductAttention(num_heads=4, use_bias=False)(nn.LayerNorm()(x)))
            hidden = nn.gelu(nn.Dense(256)(nn.LayerNorm()(x)))
            x = self.keep(x + nn.Dense(64)(hidden))
        return nn.Dense(128, use_bias=False, name="head")(x)


def flax_step(mesh, activations, spec_of, moments_of=None):
    model, optimizer = Transformer(lambda x: pin(x, mesh, *activations)), optax.adamw(1e-3)
    tokens = abstract(mesh, (32, 16), *activations[:1], dtype=jnp.int32)

    def placed(tree, rule):
        return jax.tree.map_with_path(
            lambda path, x: abstract(mesh, x.shape, *rule(jax.tree_util.keystr(path), x), dtype=x.dtype), tree
        )

    params = jax.eval_shape(model.init, jax.random.key(0), tokens)
    state = placed(jax.eval_shape(optimizer.init, params), moments_of or spec_of)
    params = placed(params, spec_of)

    def step(params, state, tokens):
        def loss(params):
            return optax.softmax_cross_entropy_with_integer_labels(model.apply(params, tokens), tokens).mean()

        value, grads = jax.value_and_grad(loss)(params)
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state, value

    layouts = jax.tree.map(lambda x: x.sharding, (params, state))
    return jax.jit(step, donate_argnums=(0, 1), out_shardings=(*layouts, None)), [params, state, tokens]


def megatron(name, x):
    if "kernel" not in name:
        return ("model",) if "Dense_0" in name or "Dense_2" in name else ()
    if any(key in name for key in ("'out'", "Dense_1", "Dense_3")):
        return ("model",)
    return (None, "model")


def by_first_dimension(name, x):
    return ("data",) if x.ndim and x.shape[0] % 8 == 0 else ()


@healthy
def flax_data_parallel():
    return flax_step(make_mesh(data=8), ["data"], lambda name, x: ())


@healthy
def flax_fsdp():
    return flax_step(make_mesh(data=8), ["data"], by_first_dimension)


@healthy
def flax_split_optimizer_state():
    return flax_step(make_mesh(data=8), ["data"], lambda name, x: (), by_first_dimension)


@healthy
def flax_tensor_parallel():
    return flax_step(make_mesh(data=2, model=4), ["data"], megatron)


@healthy
def flax_sequence_parallel():
    return flax_step(make_mesh(data=2, seq=4), ["data", "seq"], lambda name, x: ())


@healthy
def nnx_data_parallel():
    nnx = import_nnx()
    mesh = make_mesh(data=8)
    graph, state = nnx.split(
        nnx.Sequential(nnx.Linear(32, 32, rngs=nnx.Rngs(0)), nnx.relu, nnx.Linear(32, 32, rngs=nnx.Rngs(1)))
    )
    state = jax.tree.map(lambda x: abstract(mesh, x.shape), state)
    return jax.grad(lambda state, x: jnp.mean(nnx.merge(graph, state)(x) ** 2)), [
        state,
        abstract(mesh, (32, 32), "data"),
    ]


@healthy
def fsdp_with_tensor_parallel():
    mesh = make_mesh(data=2, model=4)

    def loss(w, x):
        h = pin(jax.nn.gelu(x @ w["up"]), mesh, "data", "model")
        return jnp.mean(pin(h @ w["down"], mesh, "data") ** 2)

    w = {"up": abstract(mesh, (64, 256), "data", "model"), "down": abstract(mesh, (256, 64), "model", "data")}
    return jax.jit(jax.grad(loss), out_shardings=jax.tree.map(lambda x: x.sharding, w)), [
        w,
        abstract(mesh, (512, 64), "data"),
    ]


@healthy
def fsdp_over_scanned_layers():
    mesh = make_mesh(data=8)

    def loss(stack, x):
        def layer(h, w):
            return pin(jnp.tanh(h @ pin(w, mesh).astype(h.dtype)), mesh, "data"), None

        return lax.scan(jax.checkpoint(layer), x, stack)[0].sum()

    stack = abstract(mesh, (4, 64, 64), None, "data")
    return jax.jit(jax.grad(loss), out_shardings=stack.sharding), [stack, abstract(mesh, (256, 64), "data")]


@healthy
def tensor_parallel_over_scanned_layers():
    mesh = make_mesh(model=8)

    def f(x, ups, downs):
        return lax.scan(lambda h, w: (h + jnp.tanh(h @ w[0]) @ w[1], None), x, (ups, downs))[0]

    return f, [
        abstract(mesh, (32, 64)),
        abstract(mesh, (4, 64, 128), None, None, "model"),
        abstract(mesh, (4, 128, 64), None, "model"),
    ]


@healthy
def megatron_sequence_parallel():
    mesh = make_mesh(model=8)

    def f(x, ups, downs):
        def layer(h, w):
            normed = pin(jax.nn.standardize(h), mesh)
            return h + pin(jnp.tanh(normed @ w[0]) @ w[1], mesh, None, "model"), None

        return lax.scan(layer, x, (ups, downs))[0]

    return f, [
        abstract(mesh, (4, 64, 32), None, "model"),
        abstract(mesh, (3, 32, 128), None, None, "model"),
        abstract(mesh, (3, 128, 32), None, "model"),
    ]


@healthy
def attention_by_heads_between_all_to_alls():
    mesh = make_mesh(seq=8)

    def f(x, ws):
        def layer(h, w):
            q = pin(pin(h @ w, mesh, "seq").reshape(64, 8, 8), mesh, None, "seq")
            mixed = jnp.einsum("hst,thd->shd", jax.nn.softmax(jnp.einsum("shd,thd->hst", q, q)), q)
            return h + pin(pin(mixed, mesh, None, "seq"), mesh, "seq").reshape(64, 64) @ w, None

        return lax.scan(layer, x, ws)[0]

    return f, [abstract(mesh, (64, 64), "seq"), abstract(mesh, (3, 64, 64))]


@healthy
def expert_parallel():
    mesh = make_mesh(expert=8)

    def f(x, dispatch, w):
        routed = pin(jnp.einsum("gsm,gsec->egcm", x, dispatch), mesh, None, "expert")
        out = pin(jnp.einsum("egcm,emn->egcn", pin(routed, mesh, "expert"), w), mesh, "expert")
        return jnp.einsum("egcm,gsec->gsm", pin(out, mesh, None, "expert"), dispatch)

    return f, [
        abstract(mesh, (8, 32, 16), "expert"),
        abstract(mesh, (8, 32, 8, 4), "expert"),
        abstract(mesh, (8, 16, 16), "expert"),
    ]


@healthy
def convolution_with_a_halo():
    mesh = make_mesh(rows=8)
    return lambda image, kernel: lax.conv(image, kernel, (1, 1), "SAME"), [
        abstract(mesh, (2, 4, 128, 32), None, None, "rows"),
        abstract(mesh, (4, 4, 3, 3)),
    ]


@healthy
def stencil_in_a_loop():
    def f(u):
        return lax.fori_loop(0, 9, lambda _, u: (jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0)) / 2, u)

    return f, [abstract(make_mesh(rows=8), (128, 32), "rows")]


@healthy
def differences_of_neighbours():
    def f(u):
        padded = jnp.pad(u, ((1, 1), (0, 0)))
        return padded[2:] - 2 * u + padded[:-2]

    return f, [abstract(make_mesh(rows=8), (256, 32), "rows")]


@healthy
def ring_in_shard_map():
    mesh = make_mesh(ring=8)

    def gather_by_ring(x):
        def step(i, carry):
            whole, part = carry
            whole = lax.dynamic_update_slice_in_dim(whole, part, (lax.axis_index("ring") - i) % 8 * 8, 0)
            return whole, lax.ppermute(part, "ring", [(j, (j + 1) % 8) for j in range(8)])

        return lax.fori_loop(0, 8, step, (jnp.zeros((64, 32)), x))[0]

    return jax.shard_map(gather_by_ring, mesh=mesh, in_specs=P("ring"), out_specs=P(), check_vma=False), [
        abstract(mesh, (64, 32), "ring")
    ]


@healthy
def softmax_over_a_split_vocabulary():
    mesh = make_mesh(data=2, model=4)

    def f(x, table):
        logits = x @ table.T
        return jax.nn.logsumexp(logits, -1), jnp.argmax(logits, -1)

    return f, [abstract(mesh, (64, 32), "data"), abstract(mesh, (512, 32), "model")]


@healthy
def result_gathered_on_request():
    mesh = make_mesh(data=8)
    return jax.jit(lambda x, w: jnp.tanh(x @ w), out_shardings=NamedSharding(mesh, P())), [
        abstract(mesh, (64, 64), "data"),
        abstract(mesh, (64, 64)),
    ]


@healthy
def scalar_loss_summed_in_a_loop():
    def f(chunks):
        return lax.scan(lambda total, x: (total + jnp.sum(x**2), None), 0.0, chunks)[0]

    return f, [abstract(make_mesh(data=8), (4, 64, 64), None, "data")]


@healthy
def explicit_axes():
    mesh = make_mesh(AxisType.Explicit, data=2, model=4)

    def f(x, up, down):
        return jnp.einsum("bh,hd->bd", jnp.tanh(x @ up), down, out_sharding=NamedSharding(mesh, P("data")))

    return f, [
        abstract(mesh, (32, 64), "data"),
        abstract(mesh, (64, 128), None, "model"),
        abstract(mesh, (128, 64), "model"),
    ]


@healthy
def fsdp_over_two_axes():
    """Either axis alone looks as if moving the batch were cheaper, but the weight is gathered over both."""
    mesh, both = make_mesh(fsdp=2, other=4), ("fsdp", "other")

    def forward(up, x):
        return pin(x @ up, mesh, both)

    return jax.jit(forward), [abstract(mesh, (256, 1024), both), abstract(mesh, (1024, 256), both)]
