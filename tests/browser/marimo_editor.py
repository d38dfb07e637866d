"""marimo's real editor on loopback, in real Chromium."""

import secrets
import sys
import textwrap
from contextlib import contextmanager

from tests.browser.lab import Server, Watched, free_port, serving

SETTINGS = """[runtime]
auto_instantiate = true
[display]
theme = "system"
[save]
autosave = "off"
[ai]
enabled = false
"""


@contextmanager
def marimo_notebook(browser, folder, cells, **options):
    """Opens a notebook of these cells, which all run at once."""
    bodies = "".join(
        f"@app.cell\ndef _():\n{textwrap.indent(cell, '    ')}\n    return\n\n\n" for cell in cells
    )
    (folder / "notebook.py").write_text(f"import marimo\n\napp = marimo.App(width='medium')\n\n\n{bodies}")
    (folder / "config" / "marimo").mkdir(parents=True)
    (folder / "config" / "marimo" / "marimo.toml").write_text(SETTINGS)
    private = {f"XDG_{kind}_HOME": str(folder / kind.lower()) for kind in ("CONFIG", "STATE")}
    private["MARIMO_TRACING"] = "0"
    port, token = free_port(), secrets.token_hex(8)
    server = Server(f"http://127.0.0.1:{port}", token, folder, scheme="Bearer")
    command = [
        sys.executable,
        "-m",
        "marimo",
        "edit",
        str(folder / "notebook.py"),
        "--headless",
        "--no-sandbox",
    ]
    command += ["--skip-update-check", "--host=127.0.0.1", f"--port={port}", f"--token-password={token}"]
    with serving(server, command, private, folder):
        watched = Watched(browser, server.url, **options)
        try:
            watched.page.goto(f"{server.url}/?access_token={token}")
            yield watched
            watched.check()
        finally:
            watched.close()
