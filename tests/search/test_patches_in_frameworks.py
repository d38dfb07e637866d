"""Patches for code in the styles of large frameworks."""

import pytest

from benchmarks.mistakes.cases import report_of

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
