"""Makes the pictures in docs/images from the README's example and the workshop: `make screenshots`."""

import re
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.browser.lab import QUIET, REPOSITORY, Notebook, chromium_path, lab_server, open_tab
from tests.browser.test_fixes import PROFILED, SETUP

IMAGES = REPOSITORY / "docs" / "images"


def save(explorer, name):
    explorer.page.wait_for_timeout(1000)
    expect(explorer.locator(".sv-waiting:visible")).to_have_count(0)
    explorer.page.wait_for_timeout(1500)
    explorer.screenshot(path=IMAGES / f"{name}.png")


def first_explorer(notebook):
    for index in range(notebook.cells.count()):
        output = notebook.run(index)
        if "sv.explore(" in notebook.cells.nth(index).locator(".cm-content").inner_text():
            output.locator(".sv-finding").first.wait_for()
            return output.locator(".sv-root")
    raise LookupError("The quick start shows no explorer.")


def save_the_readme_example(browser, server):
    code = re.search(r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL)[1]
    notebook = Notebook(browser, server, [re.sub(r"print\(.*\n", "", code)], width=1320, scale=1.5)
    explorer = notebook.run(0).locator(".sv-root")
    explorer.get_by_role("button", name="Write to file").wait_for(timeout=180_000)
    explorer.get_by_role("button", name="Hide the inspector").click()
    save(explorer, "fix")
    notebook.check()
    notebook.close()


def save_the_time_tab(browser, server):
    notebook = Notebook(browser, server, "08_where_the_time_goes.ipynb", width=1320, scale=1.5)
    notebook.run(0)
    notebook.cells.nth(1).locator(".cm-content").fill("fsdp(1024)")
    explorer = notebook.run(1).locator(".sv-root")
    explorer.get_by_text("on the wire").wait_for()
    open_tab(explorer, "Time")
    expect(explorer.locator(".sv-progress:visible")).to_have_count(0)
    save(explorer, "time")
    notebook.check()
    notebook.close()


def save_a_profile(browser, server):
    """Its times are made up, so that the picture needs no TPU."""
    cells = [SETUP.replace("v5p", "v5e"), PROFILED]
    notebook = Notebook(browser, server, cells, width=1320, scale=1.5)
    explorer = notebook.run_all()[1].locator(".sv-root")
    open_tab(explorer, "Time").locator(".main-svg").first.wait_for()
    save(explorer, "profile")
    notebook.check()
    notebook.close()


def main():
    IMAGES.mkdir(exist_ok=True)
    with (
        sync_playwright() as playwright,
        tempfile.TemporaryDirectory() as folder,
        lab_server(Path(folder)) as server,
    ):
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=QUIET)
        save_the_readme_example(browser, server)
        save_a_profile(browser, server)
        save_the_time_tab(browser, server)
        for dark, tabs in ((False, ["Findings", "Graph", "Collectives"]), (True, ["Passes"])):
            notebook = Notebook(browser, server, "00_quick_start.ipynb", dark=dark, width=1320, scale=1.5)
            explorer = first_explorer(notebook)
            for tab in tabs:
                panel = open_tab(explorer, tab)
                if tab == "Collectives":
                    panel.locator("tbody", has_text="all-gather").first.click()
                save(explorer, tab.lower())
            notebook.check()
            notebook.close()


if __name__ == "__main__":
    main()
