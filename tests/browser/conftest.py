import os

import pytest
from playwright.sync_api import sync_playwright

from tests.browser.lab import QUIET, Notebook, chromium_path, lab_server


@pytest.fixture(scope="session")
def browser():
    if chromium_path() is None:
        reason = "no Chromium on PATH; install it, or name it in SHARDVIZ_CHROMIUM"
        (pytest.fail if os.environ.get("SHARDVIZ_REQUIRE_BROWSER") else pytest.skip)(reason)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path(), args=QUIET)


@pytest.fixture(scope="session")
def server(browser, tmp_path_factory):
    with lab_server(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture
def notebook(browser, server):
    """Opens a notebook of the given cells. The test fails on a console error or an outside request."""
    opened = []

    def open_notebook(cells, **options):
        opened.append(Notebook(browser, server, cells, **options))
        return opened[-1]

    yield open_notebook
    for each in opened:
        try:
            each.check()
        finally:
            each.close()
