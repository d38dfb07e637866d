# train.py
import jax
import jax.numpy as jnp

jax.set_mesh(jax.make_mesh((8,), ("fsdp",)))
RULES = {"batch": "fsdp", "embed": None, "mlp": None, "layers": None}


def ones(shape, *names):
    return jnp.ones(shape, jnp.bfloat16, out_sharding=jax.P(*(RULES[name] for name in names)))


def layer(h, w):
    return h + jnp.dot(jax.nn.gelu(h @ w["up"]), w["down"], out_sharding=jax.P("fsdp")), None


@jax.jit(donate_argnums=0)
def step(weights, x):
    grads = jax.grad(lambda w: jnp.mean(jax.lax.scan(jax.checkpoint(layer), x, w)[0] ** 2))(weights)
    return jax.tree.map(lambda w, g: w - 1e-3 * g, weights, grads)


weights = {"up": ones((80, 8192, 28672), "layers", "embed", "mlp")}
weights["down"] = ones((80, 28672, 8192), "layers", "mlp", "embed")
for _ in range(100_000):
    weights = step(weights, ones((65536, 8192), "batch"))
