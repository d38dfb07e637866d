"""The workshop's own notebooks, used as a learner uses them."""

import pytest
from playwright.sync_api import expect

from tests.browser.lab import open_tab
from tests.browser.tabs import open_arrays

pytestmark = [pytest.mark.browser, pytest.mark.exhaustive]
# Notebook 7 logs the first two as it starts, and ipywidgets the last until a reload has reached the kernel.
JUPYTER_FAULTS = ("filebrowser:open-path", "reading 'schema'", "widget model not found")


def test_the_playground_and_an_exercise_in_jupyterlab(notebook):
    opened = notebook("01_meshes_and_shardings.ipynb")
    page = opened.page
    opened.run(0)
    opened.run(1)
    expect(opened.run(2)).to_contain_text("float32[16@data,32]")
    playground = opened.run(3)
    expect(playground).to_contain_text("8 tiles of [8, 8]")
    playground.get_by_label("Rows").select_option("model")
    expect(playground).to_contain_text("A mesh axis can split only one dimension")
    playground.get_by_label("Columns").select_option("not split")
    expect(playground).to_contain_text("4 tiles of [4, 32]")

    expect(opened.run(4)).to_contain_text("Not yet")
    solution = page.locator("details", has_text="Solution").first
    expect(solution.locator("pre")).to_be_hidden()
    solution.locator("summary").click()
    expect(solution.locator("pre")).to_be_visible()
    opened.cells.nth(4).locator(".cm-content").fill(solution.locator("pre").inner_text())
    expect(opened.run(4)).to_contain_text("Correct")


def test_two_explorers_through_a_reload_and_a_restart_in_jupyter_notebook(notebook):
    opened = notebook("06_debugging_clinic.ipynb", interface="notebook", dark=True)
    page = opened.page
    opened.run(0)
    moments, scan = (opened.run(index).locator(".sv-root") for index in (3, 5))
    expect(moments.locator(".sv-finding")).to_contain_text("replicated")
    open_arrays(scan).locator("tbody", has_text="stack").click()
    expect(scan.locator(".sv-inspector")).to_contain_text("stack")
    expect(moments.locator(".sv-inspector")).not_to_contain_text("stack")

    opened.cells.first.locator(".cm-content").click()
    with page.expect_response(
        lambda response: response.request.method == "PUT" and opened.name in response.url
    ):
        page.keyboard.press("Control+s")
    page.reload()
    expect(open_tab(scan, "Collectives")).to_contain_text("all-gather")
    expect(open_tab(moments, "Graph").locator(".sv-node").first).to_be_visible()

    page.get_by_role("menuitem", name="Kernel").click()
    page.locator(".lm-Menu").get_by_text("Restart Kernel…").click()
    with page.expect_response(lambda response: "/restart" in response.url):
        page.get_by_role("button", name="Confirm Kernel Restart").click()
    opened.wait_for_kernel()
    expect(open_tab(scan, "Source")).to_contain_text("Run the cell again")
    opened.run(0)
    expect(open_tab(opened.run(5).locator(".sv-root"), "Source")).to_contain_text("jax.lax.scan")
    opened.faults = [fault for fault in opened.faults if not any(own in fault for own in JUPYTER_FAULTS)]
