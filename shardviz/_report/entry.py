"""How the user's code came to make a report, so that an edited copy of it can get there again."""

import linecache
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import CodeType
from typing import NamedTuple

from .._compile.hardware import Hardware
from .._model.source import is_installed, lines_of


class Script(NamedTuple):
    """What `python` would be given."""

    target: str
    argv: Sequence[str]
    is_module: bool = False


@dataclass(frozen=True)
class Entry:
    """The way to one program: the whole `script` of a dry run, or else a `line` of a file or of the last cell."""

    folder: str
    path: tuple[str, ...]
    argv: tuple[str, ...]
    script: Script | None = None
    file: str = ""
    line: int = 0
    # The file's `__name__` and `__package__`.
    names: tuple[str, str | None] = ("__main__", None)
    # For a notebook: the name and the text of each cell that has run, in order.
    cells: tuple[tuple[str, str], ...] = ()
    # The lines of the same script from which programs of the same name were reported before this one.
    earlier: tuple[int, ...] = ()
    # What the devices stood for.
    hardware: Hardware | None = None


_script: Entry | None = None
# The top-level code that made the last report, and the line and the name of each report that it has made.
_running: tuple[CodeType | Entry | None, list[tuple[int, str]]] = None, []


@contextmanager
def in_script(script: Script) -> Iterator[None]:
    """Inside this, every report is of this script's dry run."""
    global _script
    _script = Entry(os.getcwd(), tuple(sys.path), tuple(script.argv), script)
    try:
        yield
    finally:
        _script = None


def entry_here(name: str, hardware: Hardware | None) -> Entry | None:
    """The way to the program of this name that is being reported now. None if none of the user's code leads here."""
    global _running
    frames = (
        frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_name == "<module>"
    )
    frame = next(frames, None)
    if entry := _script:
        code: CodeType | Entry = entry
    elif frame and not is_installed(file := frame.f_code.co_filename) and lines_of(file):
        code, scope, cells = frame.f_code, frame.f_globals, _cells_until(file)
        names = scope.get("__name__", "__main__"), scope.get("__package__")
        entry = Entry(
            os.getcwd(), tuple(sys.path), tuple(sys.argv[1:]), None, file, frame.f_lineno, names, cells
        )
    else:
        return None
    if _running[0] is not code:
        _running = code, []
    earlier = tuple(line for line, other in _running[1] if other == name)
    _running[1].append((entry.line, name))
    return replace(entry, earlier=earlier, hardware=hardware)


def _cells_until(file: str) -> tuple[tuple[str, str], ...]:
    """The cells that have run, if the file is one of them."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not (shell and shell.compile.format_code_name(file)):
        return ()
    names = [name for name in linecache.cache.copy() if shell.compile.format_code_name(name) and name != file]
    names.sort(
        key=lambda name: int("0" + "".join(filter(str.isdecimal, shell.compile.format_code_name(name)[1])))
    )
    return tuple((name, "".join(linecache.getlines(name))) for name in (*names, file))
