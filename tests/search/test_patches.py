"""A patch must apply with git, run, compute the same, and give the figures that it promised."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import shardviz as sv
from benchmarks.mistakes.cases import report_of
from benchmarks.mistakes.programs import SEEN, UNSEEN
from benchmarks.mistakes.sources import Mistake, write
from shardviz._compile.change import Change
from shardviz._report.core import core_of
from shardviz._search.patching.patcher import find_patch

slow = pytest.mark.exhaustive
DECODING = next(program for program in SEEN if program.kind == "decoding")
HEAD = """\
import jax, jax.numpy as jnp, numpy as np
import shardviz as sv
from jax.lax import with_sharding_constraint
mesh = jax.make_mesh((8,), ("d",), axis_types=(jax.sharding.AxisType.Auto,))
WHOLE, ROWS = jax.NamedSharding(mesh, jax.P()), jax.NamedSharding(mesh, jax.P("d"))
x = jax.device_put(np.random.default_rng(0).normal(size=(4096, 64)).astype("f4"), ROWS)
w = jax.device_put(np.random.default_rng(1).normal(size=(64, 64)).astype("f4") / 8, WHOLE)
"""
TAIL = "report = sv.explore(f, x, w)\n"
LAYER = """\
def layer(h, w):
    h = jax.lax.with_sharding_constraint(h, WHOLE)  # Größe
    return jnp.tanh(h @ w)
def f(x, w):
    return layer(layer(x, w), w)
"""


def applied(patch, folder):
    apart = os.environ | {"GIT_CEILING_DIRECTORIES": str(folder.parent)}
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=folder, env=apart, check=True)


def changed_lines(patch):
    return [line for line in patch.splitlines() if line[:1] in "+-" and line[:3] not in ("+++", "---")]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("style", "mistake", "file"),
    [
        ("yaml", Mistake("mlp", ((),)), "rules.yaml"),
        pytest.param("rules", Mistake("mlp", ((),)), "train.py", marks=slow),
        pytest.param("dataclass", Mistake("down", ((), (), ())), "train.py", marks=slow),
        pytest.param("json", Mistake("down", ((), (), ())), "specs.json", marks=slow),
    ],
    ids=["yaml", "rules", "dataclass", "json"],
)
def test_the_patch_restores_the_line_that_was_edited(style, mistake, file, tmp_path):
    write(DECODING, style, None, tmp_path)
    healthy = (tmp_path / file).read_text()
    finding = report_of(write(DECODING, style, mistake, tmp_path)).diagnose(600)[0]
    wrong = (tmp_path / file).read_text()
    [edited] = [n for n, (a, b) in enumerate(zip(healthy.split("\n"), wrong.split("\n")), 1) if a != b]
    assert (Path(finding.sources[0].file).name, finding.sources[0].line) == (file, edited)
    assert len(changed_lines(finding.fix.patch)) == 2 and (tmp_path / file).read_text() == wrong
    applied(finding.fix.patch, tmp_path)
    assert (tmp_path / file).read_text() == healthy
    assert report_of(tmp_path / "train.py").estimate.seconds == finding.fix.report.estimate.seconds


PROGRAMS = {
    "a layer that is called twice, saved on Windows": "\ufeff" + (HEAD + LAYER + TAIL).replace("\n", "\r\n"),
    "a helper with a side effect": HEAD + """\
def pin(v, seen):
    seen.append(v)
    return with_sharding_constraint(v, WHOLE)
def f(x, w):
    h = pin(x, seen := []) @ w
    return pin(h, seen) @ w + seen[0]
""" + TAIL,
    "a call over two lines, and no last line break": HEAD + """\
def f(x, w):
    return with_sharding_constraint(x + 1,
        WHOLE) @ w
""" + TAIL.strip(),
    "a shard_map with its spec written twice": HEAD + """\
mesh = jax.make_mesh((2, 4), ("a", "b"), axis_types=(jax.sharding.AxisType.Auto,) * 2)
x = jax.device_put(np.tile(x, (4, 4)), jax.NamedSharding(mesh, jax.P(("a", "b"))))
w = jax.device_put(np.tile(w, (4, 4)) / 4, jax.NamedSharding(mesh, jax.P()))
def f(x, w):
    return jax.shard_map(lambda x, w: jnp.tanh(x @ w) @ w, mesh=mesh, in_specs=(jax.P("a"), jax.P()),
        out_specs=jax.P("a"))(x, w)
""" + TAIL,
    "state that is not donated": HEAD + """\
x = jax.device_put(np.ones((4096, 1024), "f4"), ROWS)
@jax.jit
def f(x, w):
    return jax.lax.dynamic_update_slice(x, w[:1], (0, 0))
""".replace("ROWS", "jax.NamedSharding(mesh, jax.P(None, 'd'))") + TAIL,
}  # fmt: skip


@pytest.mark.parametrize("name", [pytest.param(n, marks=[slow] * bool(i)) for i, n in enumerate(PROGRAMS)])
def test_the_patched_script_computes_the_same_and_has_no_problem(name, tmp_path):
    (script := tmp_path / "my model.py").write_bytes(PROGRAMS[name].encode())
    before = runpy.run_path(str(script))
    fix = before["report"].findings[0].fix
    assert fix.patch, fix
    applied(fix.patch, tmp_path)
    after = runpy.run_path(str(script))
    assert [found for found in after["report"].findings if found.severity == "problem"] == []
    assert after["report"].memory.peak == pytest.approx(fix.report.memory.peak, rel=0.02)
    results = [jax.jit(run["f"])(run["x"], run["w"]) for run in (before, after)]
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-4)
    assert script.read_bytes().count(b"\r\n") == PROGRAMS[name].count("\r\n")


@slow
def test_trying_a_patch_changes_no_file_and_writing_refuses_a_changed_one(tmp_path):
    source = (
        HEAD
        + 'log = open("log.txt", "a"); log.write("ran"); log.close(); w = w * log.closed\n'
        + LAYER
        + TAIL
    )
    (script := tmp_path / "model.py").write_text(source)
    patch = runpy.run_path(str(script))["report"].findings[0].fix.patched.patch()
    assert (tmp_path / "log.txt").read_text() == "ran" and script.read_text() == source
    script.write_text(source + "# Edited since.\n")
    with pytest.raises(sv.ShardvizError, match="has changed since"):
        patch.write()
    assert script.read_text() == source + "# Edited since.\n"
    script.write_text(source)
    assert patch.write() == [str(script)] and script.read_text() != source


@slow
def test_a_spec_from_the_command_line_is_changed_there(tmp_path, simulate_hardware):
    simulate_hardware("tpu-v5e")
    (tmp_path / "job.py").write_text("""\
import argparse, jax, jax.numpy as jnp
parser = argparse.ArgumentParser()
parser.add_argument("--rows")
jax.set_mesh(jax.make_mesh((2, 4), ("data", "model")))
x = jnp.ones((65536, 8192), jnp.bfloat16, out_sharding=jax.P(tuple(parser.parse_args().rows.split(","))))
w = jnp.ones((8192, 8192), jnp.bfloat16)
step = jax.jit(lambda x, w: jnp.tanh(x @ w), donate_argnums=0)
for _ in range(3):
    x = step(x, w)
""")
    fix = sv.dry_run("job.py", "--rows", "data").main.findings[0].fix
    assert fix.patch is None and fix.text == "# Run the script with: --rows data,model"
    assert sv.dry_run("job.py", *fix.text.split()[-2:]).main.estimate.seconds == fix.report.estimate.seconds


@slow
def test_a_config_that_names_no_axis_any_more_is_found(tmp_path):
    report = report_of(write(UNSEEN[0], "yaml", Mistake("batch", ((),)), tmp_path))
    assert changed_lines(report.diagnose(600)[0].fix.patch) == ["-  batch: []", "+  batch: [data]"]


@slow
def test_an_installed_package_is_never_patched(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "their_model.py").write_text(HEAD + LAYER)
    monkeypatch.syspath_prepend(folder)
    (tmp_path / "mine.py").write_text("from their_model import *\n" + TAIL)
    fix = runpy.run_path(str(tmp_path / "mine.py"))["report"].findings[0].fix
    del sys.modules["their_model"]
    assert fix.patch is None and "Installed packages are never edited" in repr(fix)
    assert all(line.startswith("# their_model.py:9") for line in fix.text.splitlines())


@slow
def test_a_plan_s_patch_gives_the_plan_s_figures(tmp_path, simulate_hardware):
    simulate_hardware("tpu-v5e")
    (script := tmp_path / "plan.py").write_text("""\
import jax, jax.numpy as jnp, shardviz as sv
mesh = jax.make_mesh((8, 1), ("data", "model"), axis_types=(jax.sharding.AxisType.Auto,) * 2)
def array(shape, spec):
    return jax.ShapeDtypeStruct(shape, jnp.bfloat16, sharding=jax.NamedSharding(mesh, spec))
x = array((8, 4096), jax.P("data"))
up = array((4096, 65536), jax.P(None, "model"))
down = array((65536, 4096), jax.P("model"))
report = sv.explore(lambda x, up, down: jax.nn.relu(x @ up) @ down, x, up, down)
""")
    best = runpy.run_path(str(script))["report"].search(budget=15).best
    applied(best.patch, tmp_path)
    assert runpy.run_path(str(script))["report"].estimate.seconds == pytest.approx(best.seconds, rel=0.02)


@slow
def test_a_plan_on_another_mesh_has_the_patch_of_the_fix_before_it_too(tmp_path, simulate_hardware):
    simulate_hardware("tpu-v5p")
    (script := tmp_path / "plan.py").write_text("""\
import jax, jax.numpy as jnp, shardviz as sv
mesh = jax.make_mesh((4, 2), ("data", "model"), axis_types=(jax.sharding.AxisType.Auto,) * 2)
def on(spec):
    return jax.NamedSharding(mesh, spec)
x = jax.ShapeDtypeStruct((65536, 1024), jnp.bfloat16, sharding=on(jax.P("data")))
w = jax.ShapeDtypeStruct((1024, 1024), jnp.bfloat16, sharding=on(jax.P()))
report = sv.explore(lambda x, w: jax.lax.with_sharding_constraint(x @ w, on(jax.P(None, "model"))), x, w)
""")
    core = core_of(runpy.run_path(str(script))["report"])
    [site], mesh = core.subject.sites.constraints, sv.Mesh((("data", 8), ("model", 1)))
    changed = core.changed(
        Change(constraints={site: sv.parse_sharding(jax.P("data", "model"), mesh)}, mesh=mesh)
    )
    applied(find_patch(changed).diff, tmp_path)
    assert runpy.run_path(str(script))["report"].estimate.seconds == changed.estimate.seconds


@slow
@pytest.mark.gpu_compiler
def test_the_optimization_level_is_set_on_a_new_line(tmp_path, simulate_hardware):
    simulate_hardware("h100")
    (script := tmp_path / "model.py").write_text("""\
import jax, jax.numpy as jnp, shardviz as sv
mesh = jax.make_mesh((8,), ('fsdp',))
def on(*spec):
    return jax.NamedSharding(mesh, jax.P(*spec))
def forward(weights, x):
    return jax.lax.scan(lambda h, w: (jnp.tanh(h @ jax.sharding.reshard(w, on())), None), x, weights)[0]
weights = jax.ShapeDtypeStruct((32, 8192, 8192), jnp.bfloat16, sharding=on(None, 'fsdp'))
report = sv.explore(forward, weights, jax.ShapeDtypeStruct((16384, 8192), jnp.bfloat16, sharding=on('fsdp')))
""")
    fix, level = runpy.run_path(str(script))["report"].findings[0].fix, jax.config.jax_optimization_level
    assert fix.patch, fix
    assert changed_lines(fix.patch) == ["+jax.config.update('jax_optimization_level', 'O1')"]
    applied(fix.patch, tmp_path)
    try:
        after = runpy.run_path(str(script))["report"]
    finally:
        jax.config.update("jax_optimization_level", level)
    assert after.findings == [] and after.estimate.seconds == fix.report.estimate.seconds
