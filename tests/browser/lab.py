"""Real JupyterLab on loopback, in real Chromium."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect

REPOSITORY = Path(__file__).parents[2]
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    "@jupyterlab/apputils-extension/themes": {"adaptive-theme": True},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}
expect.set_options(timeout=60_000)


def chromium_path():
    names = [os.environ.get("SHARDVIZ_CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, filter(None, names))), None)


def overlap(one, other):
    return all(
        one[start] + 1 < other[start] + other[size] and other[start] + 1 < one[start] + one[size]
        for start, size in (("x", "width"), ("y", "height"))
    )


class Watched:
    """A page that notes every console error, and refuses and notes every request to elsewhere."""

    def __init__(self, browser, origin, dark=False, width=1280, height=1000, scale=1):
        self.context = browser.new_context(
            viewport={"width": width, "height": height},
            color_scheme="dark" if dark else "light",
            device_scale_factor=scale,
        )
        self.page = self.context.new_page()
        self.page.set_default_timeout(90_000)
        self.faults = []
        self.page.on(
            "console",
            lambda message: (
                message.type == "error" and self.faults.append(f"{message.text} {message.location['url']}")
            ),
        )
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.context.route(lambda url: not url.startswith((origin, "blob:", "data:")), self._refuse)

    def _refuse(self, route):
        self.faults.append(f"outside request: {route.request.url}")
        route.abort()

    def check(self):
        faults, self.faults = self.faults, []
        assert not faults, faults
        assert "shardviz has a bug" not in self.page.locator("body").inner_text()

    def close(self):
        self.context.close()


class Server:
    def __init__(self, url, token, folder, scheme="token"):
        self.url, self.token, self.folder, self.scheme = url, token, folder, scheme

    def api(self, path, method="GET"):
        request = urllib.request.Request(
            f"{self.url}/api/{path}", method=method, headers={"Authorization": f"{self.scheme} {self.token}"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=30
        ) as response:
            return json.loads(response.read() or "null")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(server, command, environment, folder):
    """Runs a server's command until the block ends, which starts once the server answers."""
    with open(folder / "server.log", "w") as log:
        environment = os.environ | {"PYTHONPATH": str(REPOSITORY)} | environment
        process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        for _ in range(600):
            assert process.poll() is None, (folder / "server.log").read_text()
            try:
                server.api("status")
                break
            except OSError:
                time.sleep(0.2)
        yield server
    finally:
        process.terminate()
        process.wait(60)


def lab_server(folder):
    """Starts it as a user does, with `shardviz lab`."""
    port = free_port()
    for name, settings in SETTINGS.items():
        path = folder / "settings" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    private = {f"JUPYTER_{kind}_DIR": str(folder / kind.lower()) for kind in ("CONFIG", "DATA", "RUNTIME")}
    private |= {
        "JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
    }
    private |= {"IPYTHONDIR": str(folder / "ipython")}
    server = Server(f"http://127.0.0.1:{port}", secrets.token_hex(8), folder / "notebooks")
    options = ["--no-browser", "--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={server.token}"]
    command = [sys.executable, "-c", "from shardviz._api.cli import app; app()", "lab", str(server.folder)]
    return serving(server, command + options, private, folder)


class Notebook(Watched):
    """A notebook of these cells, or the one of this name, open and ready to run."""

    def __init__(self, browser, server, cells, interface="lab", file_browser=False, **options):
        super().__init__(browser, server.url, **options)
        self.server = server
        self.name = cells if isinstance(cells, str) else f"test-{secrets.token_hex(4)}.ipynb"
        if not isinstance(cells, str):
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
            notebook = nbformat.v4.new_notebook(
                cells=[nbformat.v4.new_code_cell(cell) for cell in cells], metadata=kernel
            )
            nbformat.write(notebook, server.folder / self.name)
        place = "notebooks" if interface == "notebook" else f"doc/workspaces/{secrets.token_hex(4)}/tree"
        self.page.goto(f"{server.url}/{place}/{self.name}?token={server.token}")
        self.cells = self.page.locator(".jp-Notebook .jp-CodeCell")
        self.wait_for_kernel()
        if interface == "lab" and self.page.locator("#filebrowser").is_visible() != file_browser:
            self.page.keyboard.press("Control+b")

    def wait_for_kernel(self):
        self.page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]").wait_for(state="attached")
        # The indicator is idle before there is a kernel too.
        while not any(
            s["path"] == self.name and s["kernel"]["connections"] for s in self.server.api("sessions")
        ):
            self.page.wait_for_timeout(200)
        self.page.wait_for_timeout(500)
        self.page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]").wait_for(state="attached")

    def start(self, index):
        """Starts one code cell, and returns its prompt."""
        cell = self.cells.nth(index)
        prompt = cell.locator(".jp-InputPrompt").first
        before = prompt.inner_text()
        cell.locator(".cm-content").first.click()
        self.page.keyboard.press("Control+Enter")
        expect(prompt).not_to_have_text(before)
        return prompt

    def run(self, index):
        """Runs one code cell to its end, and returns its output area."""
        expect(self.start(index)).not_to_contain_text("*")
        output = self.cells.nth(index).locator(".jp-OutputArea").first
        assert "Traceback" not in (output.text_content() or ""), output.inner_text()
        return output

    def run_all(self):
        return [self.run(index) for index in range(self.cells.count())]

    def save(self):
        self.cells.first.locator(".cm-content").click()
        with self.page.expect_response(lambda got: got.request.method == "PUT" and self.name in got.url):
            self.page.keyboard.press("Control+s")

    def close(self):
        super().close()
        self.shut_kernel_down()

    def shut_kernel_down(self):
        for session in self.server.api("sessions"):
            if session["path"] == self.name:
                self.server.api(f"sessions/{session['id']}", "DELETE")


def open_tab(explorer, name):
    """Returns the panel, whose other tabs are hidden."""
    explorer.get_by_role("tab", name=name).click()
    return explorer.locator(".sv-panel > :not([hidden]):visible")
