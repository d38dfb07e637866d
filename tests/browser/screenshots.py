"""Makes the pictures in docs/images from the quick-start notebook: `make screenshots`."""

import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.browser.lab import QUIET, REPOSITORY, Notebook, chromium_path, lab_server, open_tab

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


def main():
    IMAGES.mkdir(exist_ok=True)
    with (
        sync_playwright() as playwright,
        tempfile.TemporaryDirectory() as folder,
        lab_server(Path(folder)) as server,
    ):
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=QUIET)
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
