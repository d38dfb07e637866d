"""Where JAX refuses a function, the error has both sides and a change. Each test makes that change, from the text."""

import re
import runpy

import jax
import pytest

import shardviz as sv

HEAD = """\
import jax, jax.numpy as jnp
mesh = jax.make_mesh((2, 4), ("data", "model"))
def array(shape, *spec, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=jax.NamedSharding(mesh, jax.P(*spec)))
"""
# The source, what the error must say of the operands, and how to follow its advice: as a pattern for the advice, and
# what to put for what in the source.
CASES = {
    "a carry that does not vary": ("""
def local(x):
    start = jnp.zeros(x.shape[1:])
    return jax.lax.scan(lambda c, row: (c + row, c), start, x)[1]
f = jax.shard_map(local, mesh=mesh, in_specs=jax.P(None, "data"), out_specs=jax.P(None, "data"))
args = [array((4, 8), None, "data")]
""", r"`start`: float32\[4\], from .*case.py:7\n.*`x`: float32\[4,4\].*data",
        r"write `(start = .*)` before line 8", "    return jax.lax.scan", r"    \1\n    return jax.lax.scan"),
    "a constraint on Explicit axes": ("""
def f(x):
    return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P("data"))).sum()
args = [array((8, 8))]
""", r"`x`: float32\[8,8\], from the argument `x`",
        r"write `(.*)` for `with_sharding_constraint` on line 7", "jax.lax.with_sharding_constraint", r"\1"),
    "a closure": ("""
def f(w, x):
    return jax.shard_map(lambda x: x @ w, mesh=mesh, in_specs=(jax.P("data"),), out_specs=jax.P("data"))(x)
args = [array((8, 8), "model"), array((8, 8), "data")]
""", r"`w`: float32\[8@model,8\], from the argument `w`", r"`(jax.sharding.reshard\(w.*)` as an argument, with the spec `(.*)`",
        """lambda x: x @ w, mesh=mesh, in_specs=(jax.P("data"),), out_specs=jax.P("data"))(x)""",
        r"""lambda x, w: x @ w, mesh=mesh, in_specs=(jax.P("data"), \2), out_specs=jax.P("data"))(x, \1)"""),
    "a split sum under grad": ("""
def loss(p, x):
    h = jnp.tanh(x @ p["up"])
    return jnp.einsum("bf,fd->bd", h, p["down"]).sum()
f = jax.grad(loss)
args = [{"up": array((8, 16), None, "model"), "down": array((16, 8), "model")}, array((8, 8), "data")]
""", r"`h`: float32\[8@data,16@model\], from .*case.py:7\n.*`p\['down'\]`: float32\[16@model,8\]",
        r"pass `(out_sharding=.*'data'.*)` on line 8", 'p["down"]).sum', r'p["down"], \1).sum'),
    "an operator": ("""
def f(h, w):
    return h @ w
args = [array((8, 8), "data", "model"), array((8, 8), "model")]
""", r"`h`: float32\[8@data,8@model\]", r"write `(.*'data'.*)` for the `@` on line 7", "h @ w", r"\1"),
    "a lookup": ("""
def f(table, ids):
    return table[ids]
args = [array((8, 8), "model"), array((8,), "data", dtype="int32")]
""", r"`ids`: int32\[8@data\]", r"write `(.*'data'.*)` for the indexing", "table[ids]", r"\1"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_advice_makes_it_trace(name, tmp_path):
    body, operands, advice, old, new = CASES[name]

    def built(source):
        (tmp_path / "case.py").write_text(HEAD + source)
        return runpy.run_path(str(tmp_path / "case.py"))

    refused = built(body)
    with pytest.raises(sv.ShardvizError, match=operands) as raised:
        sv.explore(refused["f"], *refused["args"])
    told = re.search(f"It traces if you .*?{advice}", str(raised.value))
    assert told, raised.value
    cured = built(body.replace(old, told.expand(new)))
    assert jax.jit(cured["f"]).lower(*cured["args"]).as_text()
