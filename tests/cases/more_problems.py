"""Further programs of each kind of problem. `# culprit` marks the line that a finding must name."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from tests.cases.arrays import abstract, make_mesh

PROBLEMS = {}


def problem(kind, names=()):
    """`names` are the arguments or results that the finding must name."""

    def register(build):
        PROBLEMS[build.__name__] = build, kind, names
        return build

    return register


def pin(x, mesh, *spec):
    return lax.with_sharding_constraint(x, NamedSharding(mesh, P(*spec)))


@problem("gathered-op")
def callback_on_split_rows():
    def f(x):
        y = jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x * 2)  # culprit
        return y + x

    return f, [abstract(make_mesh(data=8), (64, 32), "data")]


@problem("gathered-op")
def factorization_of_a_split_matrix():
    def f(x):
        return lax.linalg.cholesky(x + 1, symmetrize_input=False)  # culprit

    return f, [abstract(make_mesh(rows=8), (64, 64), "rows")]


@problem("gathered-op")
def sort_along_the_split():
    def f(x):
        return jnp.sort(jnp.exp(x))  # culprit

    return f, [abstract(make_mesh(data=8), (4096,), "data")]


@problem("gathered-op")
def top_k_in_a_scanned_layer():
    mesh = make_mesh(data=2, model=4)

    def f(x, routers):
        def layer(h, router):
            gates = lax.top_k(h @ router, 2)[0]  # culprit
            return h * gates.sum(-1, keepdims=True), None

        return lax.scan(layer, x, routers)[0]

    return f, [abstract(mesh, (128, 32), "data"), abstract(mesh, (3, 32, 16))]


@problem("gathered-op")
def activations_pinned_whole():
    mesh = make_mesh(data=8)

    def f(x, w):
        h = pin(jnp.tanh(x), mesh)  # culprit
        return jnp.sum(h @ w)

    return f, [abstract(mesh, (256, 32), "data"), abstract(mesh, (32, 32))]


@problem("replicated-array", ["result[0].mu['w']", "result[0].nu['w']"])
def optimizer_init_under_jit():
    mesh = make_mesh(data=2, model=4)
    params = {"w": abstract(mesh, (128, 256), "data", "model"), "b": abstract(mesh, (256,))}
    return jax.jit(optax.adam(1e-3).init, keep_unused=True), [params]


@problem("replicated-array", ["result[0].mu['w']"])
def optimizer_init_that_drops_its_argument():
    mesh = make_mesh(data=2, model=4)
    return jax.jit(optax.adam(1e-3).init), [{"w": abstract(mesh, (128, 256), "data", "model")}]


@problem("replicated-array", ["result['cache']"])
def random_state_beside_split_weights():
    mesh = make_mesh(model=8)

    def f(key, w):
        cache = jax.random.normal(key, w.shape)  # culprit
        return {"w": w * 2, "cache": cache}

    return f, [jax.random.key(0), abstract(mesh, (64, 128), None, "model")]


@problem("replicated-array", ["moments['w']"])
def moments_passed_whole():
    mesh = make_mesh(fsdp=8)

    def f(params, moments):
        moments = jax.tree.map(lambda m, p: 0.9 * m + p, moments, params)
        return jax.tree.map(jnp.subtract, params, moments), moments

    return f, [{"w": abstract(mesh, (256, 64), "fsdp")}, {"w": abstract(mesh, (256, 64))}]


@problem("loop-over-split-dimension")
def constraint_on_the_scanned_axis():
    mesh = make_mesh(data=2, model=4)

    def f(steps, h):
        steps = pin(jnp.sin(steps), mesh, "model")  # culprit
        return lax.scan(lambda c, s: (jnp.tanh(c + s), None), h, steps)[0]

    return f, [abstract(mesh, (16, 32, 32)), abstract(mesh, (32, 32), "data")]


@problem("loop-over-split-dimension", ["batch"])
def microbatches_along_the_split_batch():
    mesh = make_mesh(data=4)

    def f(batch, w):
        chunks = batch.reshape(8, 16, 32)
        return lax.map(lambda chunk: jnp.tanh(chunk @ w).sum(), chunks)  # culprit

    return f, [abstract(mesh, (128, 32), "data"), abstract(mesh, (32, 32))]


@problem("loop-over-split-dimension", ["cache"])
def writing_a_split_cache_step_by_step():
    mesh = make_mesh(seq=8)

    def f(cache):
        return lax.fori_loop(1, 64, lambda i, c: c.at[i].set(jnp.tanh(c[i - 1])), cache)  # culprit

    return f, [abstract(mesh, (64, 128), "seq")]


@problem("full-rematerialization", ["result"])
def output_layout_with_no_route():
    mesh = make_mesh(data=2, model=4)
    out = NamedSharding(mesh, P(None, ("model", "data")))
    return jax.jit(jnp.cos, out_shardings=out), [abstract(mesh, (16, 64, 32), "data", None, "model")]


@problem("operand-conflict", ["rows", "columns"])
def one_axis_on_two_dimensions():
    mesh = make_mesh(data=8)

    def f(rows, columns):
        return rows * columns  # culprit

    return f, [abstract(mesh, (64, 64), "data"), abstract(mesh, (64, 64), None, "data")]


@problem("operand-conflict", ["a", "b"])
def two_axes_on_one_dimension():
    mesh = make_mesh(x=2, y=4)

    def f(a, b):
        return jnp.where(a > 0, a, b)  # culprit

    return f, [abstract(mesh, (64, 64), "x"), abstract(mesh, (64, 64), "y")]


@problem("operand-conflict", ["x", "w"])
def contraction_in_two_orders():
    mesh = make_mesh(a=2, b=4)

    def f(x, w):
        return x @ w  # culprit

    return f, [abstract(mesh, (32, 256), None, ("a", "b")), abstract(mesh, (256, 32), ("b", "a"))]


@problem("operand-conflict", ["a", "b"])
def meshes_that_order_one_set_of_devices_differently():
    mesh = make_mesh(x=2, y=4)
    other = Mesh(mesh.devices.reshape(4, 2), ("p", "q"))

    def f(a, b):
        return a + b  # culprit

    return f, [abstract(mesh, (64, 64), "x"), abstract(other, (64, 64), "q")]


@problem("collective-in-loop-condition")
def convergence_test():
    def f(x):
        return lax.while_loop(lambda v: jnp.max(jnp.abs(v)) > 1, lambda v: v / 2, x)  # culprit

    return f, [abstract(make_mesh(data=2, model=4), (64, 64), "data", "model")]


@problem("reduction-in-loop")
def running_mean_of_outer_products():
    mesh = make_mesh(data=8)

    def f(xs):
        def step(i, total):
            return total + xs[i].T @ xs[i] / 6  # culprit

        return lax.fori_loop(0, 6, step, jnp.zeros((32, 32)))

    return f, [abstract(mesh, (6, 64, 32), None, "data")]


@problem("layout-round-trip")
def constraint_that_a_loop_undoes():
    mesh = make_mesh(data=8)

    def f(x):
        def step(h, _):
            h = pin(jnp.tanh(h), mesh, None, "data")  # culprit
            return pin(h * 2, mesh, "data"), None

        return lax.scan(step, x, length=5)[0]

    return f, [abstract(mesh, (64, 64), "data")]


@problem("layout-round-trip")
def carry_that_could_stay_where_the_matmul_wants_it():
    mesh = make_mesh(data=8)

    def f(x, w):
        def step(h, _):
            h = pin(h, mesh, "data") @ w  # culprit
            return pin(jnp.tanh(h), mesh, None, "data"), None  # culprit

        return lax.scan(step, x, length=5)[0]

    return f, [abstract(mesh, (64, 64), None, "data"), abstract(mesh, (64, 64))]


@problem("constraint-not-honoured", ["result"])
def uneven_result_some_ops_later():
    mesh = make_mesh(data=2, model=4)

    def f(x):
        h = pin(x, mesh, "data", "model")  # culprit
        return jnp.exp(h) + 1

    return f, [abstract(mesh, (16, 50))]


@problem("donation-not-used", ["state"])
def donated_buffer_of_another_dtype():
    step = jax.jit(lambda state: (state * 2).astype(jnp.bfloat16), donate_argnums=0)
    return step, [abstract(make_mesh(data=8), (64, 64), "data")]


@problem("cut-across-shards")
def fused_qkv_split_over_its_shards():
    mesh = make_mesh(data=2, model=4)

    def f(x, w):
        q, k, v = jnp.split(x @ w, 3, axis=-1)  # culprit
        return q * k + v

    return f, [abstract(mesh, (64, 32), "data"), abstract(mesh, (32, 192), None, "model")]


@problem("cut-across-shards")
def concatenation_along_the_split():
    mesh = make_mesh(data=8)

    def f(real, fake):
        return jnp.tanh(jnp.concatenate([real, fake]))  # culprit

    return f, [abstract(mesh, (64, 32), "data")] * 2


@problem("cut-across-shards")
def half_of_a_split_batch():
    def f(x):
        return jnp.tanh(x[:32])  # culprit

    return f, [abstract(make_mesh(data=8), (64, 32), "data")]


@problem("cut-across-shards")
def merging_a_split_inner_dimension():
    def f(x):
        return jnp.tanh(x.reshape(16, -1))  # culprit

    return f, [abstract(make_mesh(model=8), (16, 3, 64), None, None, "model")]


@problem("replicated-array", {"result"})
def shuffled_batch_that_comes_out_whole():
    def f(x, key):
        return jax.random.permutation(key, x)  # culprit

    return f, [abstract(make_mesh(data=8), (1024, 64), "data"), jax.random.key(0)]
