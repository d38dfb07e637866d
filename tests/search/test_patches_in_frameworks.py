"""Patches for code in the styles of large frameworks."""

import runpy

import equinox as eqx
import jax
import pytest

import shardviz as sv
from benchmarks.mistakes.cases import report_of
from tests.job.test_commands import command
from tests.search.test_patches import applied, changed_lines

pytestmark = pytest.mark.exhaustive

HEAD = """\
import jax, jax.numpy as jnp
import shardviz as sv
from jax import P
mesh = jax.make_mesh((4, 2), ("rows", "cols"), axis_types=(jax.sharding.AxisType.Auto,) * 2)
def array(shape, spec):
    return jax.ShapeDtypeStruct(shape, jnp.bfloat16, sharding=jax.NamedSharding(mesh, spec))
"""
SWAPPED = """\
def layouts(is_serving=False):
    batch = None if is_serving else "rows"
    return dict(hidden=P("cols", batch), output=P(batch, None))
LAYOUTS = layouts()
def pin(x, spec):
    return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, P(*spec)))
def f(x, up, down):
    h = pin(jnp.tanh(x @ up), LAYOUTS["hidden"])
    return pin(h @ down, LAYOUTS["output"])
report = sv.explore(
    f, array((65536, 1024), P("rows")), array((1024, 16384), P(None, "cols")), array((16384, 1024), P("cols"))
)
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, simulate_hardware):
    monkeypatch.chdir(tmp_path)
    simulate_hardware("tpu-v5p")


def test_a_variable_moves_with_its_axis(tmp_path):
    (script := tmp_path / "model.py").write_text(HEAD + SWAPPED)
    patch = report_of(script).diagnose(600)[0].fix.patch
    assert '+    return dict(hidden=P(batch, "cols"), output=P(batch, None))' in patch.splitlines()


EQUINOX = """\
import equinox as eqx, jax, jax.numpy as jnp
mesh = jax.make_mesh((8,), ("rows",), axis_types=(jax.sharding.AxisType.Auto,))
rows = jax.NamedSharding(mesh, jax.P("rows"))
@eqx.filter_jit
def decode(w, new, cache):
    cache = jax.lax.dynamic_update_slice_in_dim(cache, (new @ w)[:, None], 0, 1)
    return jnp.einsum("bd,btd->bd", new, cache), cache
w, new, cache = jnp.eye(256), jnp.ones((8, 256), device=rows), jnp.ones((8, 1024, 256), device=rows)
for _ in range(3):
    {}, cache = decode(w, new, cache)
"""


def test_a_filter_jit_donates_in_its_own_way(tmp_path):
    (script := tmp_path / "job.py").write_text(EQUINOX.format("new"))
    [finding] = sv.dry_run(script).main.findings
    assert 'Pass `donate="all-except-first"` to `eqx.filter_jit`' in finding.advice
    assert changed_lines(finding.fix.patch)[1] == '+@eqx.filter_jit(donate="all-except-first")'
    applied(finding.fix.patch, tmp_path)
    assert runpy.run_path(str(script))["cache"].shape == (8, 1024, 256)
    assert sv.dry_run(script).main.findings == []


def test_a_filter_jit_spares_its_first_parameter_even_if_that_holds_no_array(tmp_path):
    code = EQUINOX.format("new").replace("def decode(", "def decode(mode, ")
    (script := tmp_path / "job.py").write_text(code.replace("= decode(", "= decode('fast', "))
    [finding] = sv.dry_run(script).main.findings
    assert (
        '`donate="all-except-first"`' in finding.advice and "the old `w`, `new` and `cache`" in finding.advice
    )
    # Equinox's own lowering says that it donates the weights too.
    names = runpy.run_path(str(script))
    advised = eqx.filter_jit(names["decode"].__wrapped__, donate="all-except-first")
    lowered = advised.lower("fast", names["w"], names["new"], names["cache"]).lowered
    assert [info.donated for info in jax.tree.leaves(lowered.args_info)] == [True] * 3


def test_a_filter_jit_is_not_made_to_donate_what_the_script_needs_again(tmp_path):
    (script := tmp_path / "job.py").write_text(EQUINOX.format("scores"))
    fix = sv.dry_run(script).main.findings[0].fix
    assert fix.patch is None and "deleted" in repr(fix)


def test_the_command_prints_the_patch_of_the_causes_that_have_one(tmp_path):
    (script := tmp_path / "job.py").write_text("""\
import jax, jax.numpy as jnp
mesh = jax.make_mesh((8,), ("rows",), axis_types=(jax.sharding.AxisType.Auto,))
rows = jax.NamedSharding(mesh, jax.P("rows"))
def decode(x, w, cache):
    h = jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P())) @ w
    return h.sum(), jax.lax.dynamic_update_slice_in_dim(cache, jnp.ones((8, 1, 4096)), 0, 1)
steps = [jax.jit(function) for function in (decode,)]
x, w, cache = jnp.ones((32768, 4096), device=rows), jnp.ones((4096, 4096)), jnp.ones((8, 65536, 4096), device=rows)
for _ in range(3):
    total, cache = steps[0](x, w, cache)
""")
    output = command("--fix", script).output
    assert "donate_argnames=('cache',)" in output and "A part of that has a patch" in output
    applied(output[output.index("Fix that") :], tmp_path)
    assert [found.kind for found in sv.dry_run(script).main.findings] == ["not-donated"]
