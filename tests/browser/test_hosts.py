"""The explorer in Notebook 7 and in marimo."""

import pytest
from playwright.sync_api import expect

from tests.browser.lab import open_tab
from tests.browser.marimo_editor import marimo_notebook
from tests.browser.tabs import open_arrays

pytestmark = [pytest.mark.browser, pytest.mark.exhaustive]
SETUP = """import shardviz as sv
sv.simulate_devices(8, hardware="tpu-v5e")
import jax, jax.numpy as jnp
mesh = jax.make_mesh((2, 4), ("data", "model"), axis_types=(jax.sharding.AxisType.Auto,) * 2)
def route(tokens, router):
    return jax.lax.top_k(tokens @ router, 2)[0]
tokens = jax.device_put(jnp.ones((64, 8)), jax.NamedSharding(mesh, jax.P("data")))
report = sv.explore(route, tokens, jnp.ones((8, 16)))"""
CELLS = [SETUP, "report", "sv.show(tokens)", 'sv.sweep(report.on, hardware=["tpu-v5e", "tpu-v5p"])']
DARK = "rgb(25, 28, 35)"


def check_the_explorer(output, cell_name):
    explorer = output.locator(".sv-explorer:visible")
    expect(explorer.locator(".sv-finding")).to_contain_text("return jax.lax.top_k(tokens @ router, 2)[0]")
    expect(explorer.locator(".sv-finding .sv-place").first).to_contain_text(cell_name)
    expect(explorer.locator(".sv-inspector .sv-tile").first).to_be_visible()
    expect(explorer).to_have_css("background-color", DARK)
    graph = open_tab(explorer, "Graph")
    graph.get_by_label("Search the graph").press_sequentially("matmul")
    graph.locator(".sv-hits button").first.click()
    expect(graph.locator(".sv-node.sv-selected .sv-card-title strong")).to_have_text(["matmul"])
    # The button that was clicked is gone, and the keyboard is still in the explorer.
    expect(output.locator(".sv-root:focus-within")).to_be_visible()
    chart = open_tab(explorer, "Collectives").locator(".sv-chart").first
    expect(chart.locator(".gtitle")).to_be_visible()
    assert chart.evaluate("chart => chart.scrollHeight == chart.clientHeight")
    open_arrays(explorer).locator("tbody", has_text="tokens").click()
    explorer.get_by_label("data on dimension 0").click()
    explorer.get_by_role("button", name="Recompile").click()
    expect(explorer.locator(".sv-changes")).to_contain_text("What if tokens were P()")


def check_the_picture_and_the_ranking(picture, ranking):
    expect(picture.locator(".sv-tile:visible")).to_have_count(2)
    expect(picture.get_by_role("tab")).to_have_count(0)
    expect(picture.locator("figure")).to_have_css("background-color", DARK)
    ranking.locator("tbody", has_text="tpu-v5p").locator(".sv-rank-name").click()
    expect(ranking.get_by_label("Hardware")).to_have_value("tpu-v5p")


def test_notebook_7(notebook):
    opened = notebook(CELLS, interface="notebook", dark=True, width=1024, height=768)
    _, explorer, picture, ranking = opened.run_all()
    opened.page.evaluate("document.body.dataset.jpThemeLight = 'false'")
    check_the_explorer(explorer, "In[1]:6")
    expect(explorer.locator(".sv-stand-in")).to_be_hidden()
    check_the_picture_and_the_ranking(picture, ranking)
    # Notebook itself logs these as it starts.
    opened.faults = [
        f for f in opened.faults if "reading 'schema'" not in f and "filebrowser:open-path" not in f
    ]


def test_marimo(browser, tmp_path):
    with marimo_notebook(browser, tmp_path, CELLS, dark=True, width=1024, height=768) as opened:
        _, explorer, picture, ranking = (opened.page.locator(".marimo-cell").nth(n) for n in range(4))
        check_the_explorer(explorer, "cell-")
        check_the_picture_and_the_ranking(picture, ranking)
        # marimo closes a cell's widgets when it runs again, although the report lives on.
        explorer.locator(".cm-content").click()
        opened.page.keyboard.press("Control+Enter")
        expect(explorer.locator(".sv-changes:visible")).to_have_count(0)
        expect(open_tab(explorer.locator(".sv-explorer"), "Source")).to_contain_text("def route")
