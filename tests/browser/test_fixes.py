"""From a script or a cell to its patch, and a profile beside the prediction, on a laptop's screen."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.browser.lab import REPOSITORY, open_tab

pytestmark = [pytest.mark.browser, pytest.mark.exhaustive]
SETUP = 'import shardviz as sv\nsv.simulate_devices(8, hardware="tpu-v5p")\nimport jax, jax.numpy as jnp'
MODEL = """%env SOME_SETTING=1
mesh = jax.make_mesh((8,), ("data",), axis_types=(jax.sharding.AxisType.Auto,))
def forward(x, w):
    h = jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P()))
    return jnp.tanh(h @ w)"""
REPORT = """def array(*spec):
    return jax.ShapeDtypeStruct((16384, 16384), jnp.bfloat16, sharding=jax.NamedSharding(mesh, jax.P(*spec)))
sv.explore(forward, array("data"), array())"""
PROFILED = """import tempfile, pathlib
from tests.profile.made_up import *
sv.explore(step(), *arguments()).with_profile(write(pathlib.Path(tempfile.mkdtemp()), "tpu"))"""
LAPTOP = {"width": 1280, "height": 800, "file_browser": True}
MINUTES = 180_000


def test_the_cause_is_found_unasked_and_its_patch_is_written_only_when_asked(notebook, server):
    script = server.folder / "job.py"
    written = shutil.copy(REPOSITORY / "notebooks" / "train.py", script).read_text()
    explorer = notebook([SETUP, 'sv.dry_run("job.py")'], **LAPTOP).run_all()[1]
    expect(explorer.get_by_role("button", name="Stop")).to_be_visible(timeout=MINUTES)
    expect(explorer.locator(".sv-patch .sv-added")).to_contain_text('"embed": "fsdp"', timeout=MINUTES)
    expect(explorer.locator(".sv-finding").first).not_to_contain_text("guess")
    rule = open_tab(explorer, "Source").locator(".sv-line", has_text="RULES = ")
    expect(rule.locator(".sv-flag")).to_be_visible()
    rule.click()
    expect(explorer.locator(".sv-inspector:visible")).to_contain_text("job.py:6")
    assert script.read_text() == written

    script.write_text(written + "# Edited since.\n")
    write = open_tab(explorer, "Findings").get_by_role("button", name="Write to file")
    write.click()
    expect(explorer.get_by_role("alert")).to_contain_text("has changed since")
    script.write_text(written)
    write.click()
    expect(explorer).to_contain_text("Wrote job.py")
    assert script.read_text() == written.replace('"embed": None', '"embed": "fsdp"')
    explorer.get_by_role("button", name="Apply").click()
    expect(explorer.locator(".sv-header:visible")).to_contain_text("peak: fits")


def test_a_cell_gets_its_new_text_which_cures_it(notebook):
    lab = notebook([SETUP, MODEL, REPORT], **LAPTOP)
    lab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    explorer = lab.run_all()[2]
    expect(explorer.locator(".sv-patch")).to_contain_text("In[2]", timeout=MINUTES)
    expect(explorer.get_by_role("button", name="Write to file")).to_have_count(0)
    explorer.get_by_role("button", name="Copy", exact=True).click()
    heading, _, text = lab.page.evaluate("navigator.clipboard.readText()").partition("\n")
    assert heading == "# In[2] becomes:" and text.startswith("%env SOME_SETTING=1\n")
    lab.cells.nth(1).locator(".cm-content").fill(text)
    lab.run(1)
    expect(open_tab(lab.run(2), "Findings")).to_contain_text("Nothing looks wrong")


def test_a_profile_is_shown_beside_the_prediction(notebook):
    explorer = notebook([SETUP.replace("v5p", "v5e"), PROFILED], **LAPTOP).run_all()[1]
    expect(explorer.locator(".sv-header")).to_contain_text("measured")
    measured = open_tab(explorer, "Time").locator(".sv-measured")
    expect(measured).to_contain_text("Measured: 7.25 ms")
    expect(measured.locator("section", has_text="By mesh axis")).to_contain_text("5 ms /")
    expect(measured.locator(".main-svg").first).to_be_visible()
    measured.locator(".sv-total", has_text="tanh").first.click()
    explorer.get_by_label("Shade Graph and Source").select_option("measured")
    line = open_tab(explorer, "Source").locator(".sv-line.sv-selected").first
    expect(line.locator(".sv-heat")).to_have_text("1 ms")
