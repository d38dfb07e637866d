"""Healthy programs, as source with a placeholder such as `$up` for each spec.

`dot(equation, a, b, $spec)` is an `einsum` whose result has that spec: by a constraint on Auto axes, and by `out_sharding`
on Explicit ones. Each program ends by making `step` and `arguments`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

Axes = tuple[str, ...]


@dataclass(frozen=True)
class Healthy:
    """A program with a good plan."""

    kind: str
    source: str
    # For each placeholder, the logical name of each dimension, with "_" for one that has none.
    logical: Mapping[str, str]
    # The mesh axes of each logical name. A dimension does not get an axis that an earlier one has.
    rules: Mapping[str, Axes]
    mesh: Mapping[str, int]
    hardware: str = "tpu-v5p"
    is_explicit: bool = False
    # The specs of a `shard_map` that may lose an axis without changing its result.
    mapped: Mapping[str, str] | None = None

    @property
    def name(self) -> str:
        mode = "shard_map" if "shard_map" in self.source else "Explicit" if self.is_explicit else "Auto"
        return f"{self.kind}, {' × '.join(self.mesh)}, {mode}, {self.hardware}"


_TRAINING = """
def train(w, m, x):
    g = jax.grad(lambda w: jnp.square(model(w, x).astype(jnp.float32)).mean())(w)
    m = jax.tree.map(lambda m, g: 0.9 * m + g, m, g)
    return jax.tree.map(lambda w, m: w - 0.01 * m, w, m), m

placed = jax.tree.map(lambda a: a.sharding, w)
step = jax.jit(train, donate_argnums=(0, 1), out_shardings=KEPT((placed, placed)))
arguments = w, w, x
"""
_DENSE = """
def layer(x, w):
    h = dot("bsd,df->bsf", x, w["up"], $hidden)
    y = dot("bsf,fd->bsd", jax.nn.gelu(h), w["down"], $residual)
    return x + y, None

def model(w, x):
    return jax.lax.scan(jax.checkpoint(layer), x, w)[0]

w = {
    "up": array((8, 4096, 57344), $up),
    "down": array((8, 57344, 4096), $down),
}
x = array((32, 2048, 4096), $x)
"""
_ATTENTION = """
def model(w, x):
    q = dot("bsd,dhk->bshk", x, w["wq"], $queries)
    k = dot("bsd,dhk->bshk", x, w["wk"], $keys)
    p = dot("bshk,bthk->bhst", q, k, $scores)
    a = dot("bhst,bthk->bshk", jax.nn.softmax(p), k, $mixed)
    return x + dot("bshk,hkd->bsd", a, w["wo"], $residual)

w = {
    "wq": array((8192, 128, 512), $wq),
    "wk": array((8192, 128, 512), $wk),
    "wo": array((128, 512, 8192), $wo),
}
x = array((256, 256, 8192), $x)
"""
_EXPERTS = """
def model(w, x):
    gates = jax.nn.softmax(dot("gtd,de->gte", x, w["router"], $gates))
    routes = gates[..., None] * jax.nn.one_hot(jnp.arange(1024) % 128, 128, dtype=x.dtype)[:, None]
    sent = dot("gtd,gtec->gecd", x, routes, $local)
    sent = pin(sent, $dispatched)
    h = dot("gecd,edf->gecf", sent, w["up"], $hidden)
    y = dot("gecf,efd->gecd", jax.nn.gelu(h), w["down"], $computed)
    y = pin(y, $returned)
    return dot("gecd,gtec->gtd", y, routes, $residual)

w = {
    "router": array((2048, 16), $router),
    "up": array((16, 2048, 16384), $up),
    "down": array((16, 16384, 2048), $down),
}
x = array((64, 1024, 2048), $x)
"""
_DECODING = """
def layer(x, w):
    q = dot("bd,dhk->bhk", x, w["wq"], $queries)
    p = jax.nn.softmax(dot("bhk,bhtk->bht", q, w["cache"], $scores))
    a = dot("bht,bhtk->bhk", p, w["cache"], $mixed)
    x = x + dot("bhk,hkd->bd", a, w["wo"], $attended)
    h = dot("bd,df->bf", x, w["up"], $hidden)
    return x + dot("bf,fd->bd", jax.nn.silu(h), w["down"], $residual), None

def decode(w, x):
    return jax.lax.scan(layer, x, w)[0]

w = {
    "wq": array((24, 8192, 64, 128), $wq),
    "wo": array((24, 64, 128, 8192), $wo),
    "up": array((24, 8192, 28672), $up),
    "down": array((24, 28672, 8192), $down),
    "cache": array((24, 16, 64, 1024, 128), $cache),
}
step, arguments = jax.jit(decode), (w, array((16, 8192), $x))
"""
_BY_HAND = """
rows = $rows

def local(x, up, down):
    return jax.lax.psum(jax.nn.gelu(x @ up) @ down, "model")

def model(w, x):
    for layer in w:
        specs = rows, P(None, "model"), P("model")
        y = jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=rows)(x, layer["up"], layer["down"])
        x = pin(x + y, $residual)
    return x

w = [{
    "up": array((4096, 65536), $up),
    "down": array((65536, 4096), $down),
} for _ in range(2)]
x = array((64, 1024, 4096), $x)
"""
_CONVOLUTIONS = """
def convolve(x, kernel):
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))

def model(w, x):
    a = pin(jax.nn.relu(convolve(x, w["first"])), $early)
    b = pin(jax.nn.relu(convolve(a, w["second"])), $middle)
    return pin(x + convolve(b, w["third"]), $late)

w = {
    "first": array((3, 3, 256, 512), $first),
    "second": array((3, 3, 512, 1024), $second),
    "third": array((3, 3, 1024, 256), $third),
}
x = array((128, 64, 96, 256), $x)
"""
_SPECTRAL = """
def model(w, x):
    h = dot("bcxy,cd->bdxy", x, w["lift"], $lifted)
    f = pin(jnp.fft.fft2(h.astype(jnp.complex64)), $spectrum)
    f = dot("bdxy,de->bexy", f, w["modes"].astype(jnp.complex64), $mixed)
    return pin(jnp.fft.ifft2(f).real, $field)

w = {
    "lift": array((32, 128), $lift),
    "modes": array((128, 64), $modes),
}
step, arguments = jax.jit(model), (w, array((16, 32, 512, 1024), $x))
"""
_STENCIL = """
def sweep(w, x):
    def once(u, _):
        around = sum(jnp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1))
        flux = pin(w["speed"] * (around - 4 * u), $flux)
        return pin(u + flux + w["heat"], $field), None
    return jax.lax.scan(once, x, length=50)[0]

w = {
    "speed": array((16384, 32768), $speed, jnp.float32),
    "heat": array((16384, 32768), $heat, jnp.float32),
}
step, arguments = jax.jit(sweep), (w, array((16384, 32768), $x, jnp.float32))
"""
_HALOS = """
fields = $fields

def local(u, speed):
    ring = [(n, (n + 1) % 4) for n in range(4)]
    above = jax.lax.ppermute(u[:, -1:], "rows", ring)
    return u + speed * jnp.sin(jnp.concatenate([above, u[:, :-1]], 1) - u)

def sweep(w, x):
    def once(u, _):
        u = jax.shard_map(local, mesh=mesh, in_specs=fields, out_specs=fields)(u, w["speed"])
        return pin(u, $field), None
    return jax.lax.scan(once, x, length=50)[0]

w = {
    "speed": array((8, 8192, 4096), $speed, jnp.float32),
}
step, arguments = jax.jit(sweep), (w, array((8, 8192, 4096), $x, jnp.float32))
"""

_TOKENS = "batch _ width"
_dense = Healthy(
    "dense",
    _DENSE + _TRAINING,
    {
        "hidden": "batch _ mlp",
        "residual": _TOKENS,
        "x": _TOKENS,
        "up": "layers embed mlp",
        "down": "layers mlp embed",
    },
    {"batch": ("fsdp",), "embed": ("fsdp",)},
    {"fsdp": 8},
)
_TWO_WAYS = {"batch": ("data",), "embed": ("data",), "mlp": ("model",), "heads": ("model",)}
_dense_2d = replace(_dense, rules=_TWO_WAYS, mesh={"data": 4, "model": 2})
_attention = Healthy(
    "attention",
    _ATTENTION + _TRAINING,
    dict.fromkeys(("queries", "keys", "mixed"), "batch _ heads _")
    | dict.fromkeys(("wq", "wk"), "embed heads _")
    | {"scores": "batch heads _ _", "residual": _TOKENS, "x": _TOKENS, "wo": "heads _ embed"},
    _TWO_WAYS,
    {"data": 4, "model": 2},
)
_experts = Healthy(
    "experts",
    _EXPERTS + _TRAINING,
    dict.fromkeys(("local", "returned"), "batch _ _ _")
    | dict.fromkeys(("dispatched", "hidden", "computed"), "_ experts _ _")
    | dict.fromkeys(("gates", "residual", "x"), "batch _ _")
    | {"router": "_ _", "up": "experts _ _", "down": "experts _ _"},
    {"batch": ("expert",), "experts": ("expert",)},
    {"expert": 8},
)
_decoding = Healthy(
    "decoding",
    _DECODING,
    dict.fromkeys(("queries", "scores", "mixed"), "batch heads _")
    | dict.fromkeys(("attended", "residual", "x"), "batch width")
    | {
        "hidden": "batch mlp",
        "wq": "layers embed heads _",
        "wo": "layers heads _ embed",
        "up": "layers embed mlp",
    }
    | {"down": "layers mlp embed", "cache": "layers batch heads _ _"},
    {"heads": ("model",), "mlp": ("model",)},
    {"model": 8},
    "tpu-v5e",
)
_by_hand = Healthy(
    "dense",
    _BY_HAND + _TRAINING,
    dict.fromkeys(("rows", "residual", "x"), _TOKENS) | {"up": "_ mlp", "down": "mlp _"},
    _TWO_WAYS,
    {"data": 4, "model": 2},
    mapped={"rows": "data"},
)
_convolutions = Healthy(
    "convolutions",
    _CONVOLUTIONS + _TRAINING,
    dict.fromkeys(("early", "middle", "late", "x"), "batch _ _ channels")
    | dict.fromkeys(("first", "second", "third"), "_ _ _ filters"),
    {"batch": ("data",)},
    {"data": 8},
)
_spectral = Healthy(
    "FFT",
    _SPECTRAL,
    dict.fromkeys(("lifted", "spectrum", "mixed", "field", "x"), "batch channels _ _")
    | dict.fromkeys(("lift", "modes"), "_ filters"),
    {"batch": ("data",)},
    {"data": 8},
)
_stencil = Healthy(
    "stencils",
    _STENCIL,
    dict.fromkeys(("flux", "field", "speed", "heat", "x"), "down across"),
    {"down": ("rows",), "across": ("columns",)},
    {"rows": 2, "columns": 4},
)
_halos = Healthy(
    "stencils",
    _HALOS,
    dict.fromkeys(("fields", "field", "speed", "x"), "batch down _"),
    {"batch": ("runs",), "down": ("rows",)},
    {"runs": 2, "rows": 4},
    mapped={"fields": "runs"},
)


def _explicit(program: Healthy) -> Healthy:
    return replace(program, is_explicit=True)


# The diagnosis was developed on the first of these. The second were first run when it was finished.
SEEN = [
    _dense,
    _dense_2d,
    _attention,
    _experts,
    _decoding,
    _by_hand,
    replace(_dense_2d, hardware="h100"),
    *map(_explicit, (_dense_2d, _attention, _experts, _decoding)),
]
UNSEEN = [_convolutions, _spectral, _stencil, _halos, _explicit(_convolutions)]
