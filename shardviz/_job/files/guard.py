"""Refuses the changes to real files that get past the overlay: by other routes, by native code, or by other programs."""

import atexit
import errno
import importlib.machinery
import os
import sys
import tempfile
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from ..._model.source import is_installed
from ..._patching import Patches
from ..._xla.cleanup import folder_prefix
from .native import NATIVE_WRITERS
from .overlay import WRITING_FLAGS, Overlay

# Python's audit events that change a file, with the positions of the path and of the folder that it is relative to.
_CHANGES: dict[str, list[tuple[int, int | None]]] = {
    "os.remove": [(0, 1)], "os.rmdir": [(0, 1)], "os.mkdir": [(0, 2)], "os.rename": [(0, 2), (1, 3)],
    "os.truncate": [(0, None)], "os.link": [(0, 2), (1, 3)], "os.symlink": [(1, 2)], "shutil.rmtree": [(0, 1)],
    "sqlite3.connect": [(0, None)], "open": [(0, None)],
}  # fmt: skip
# Those that start a program, with the position of its command.
_STARTS = {"subprocess.Popen": 1, "os.system": 0, "os.exec": 1, "os.posix_spawn": 1, "os.spawn": 2}
# The starts of commands that only look. Libraries run them as they load.
_HARMLESS = (
    "uname", "lscpu", "nproc", "hostname", "nvidia-smi", "ldconfig -p", "fc-list", "file", "which", "sysctl -n",
    *(f"git {verb}" for verb in ("describe", "diff", "log", "rev-parse", "show", "status", "version")),
)  # fmt: skip
# For the script's threads to finish what they are writing.
_SECONDS_TO_END = 1.0


class FileGuard:
    """One dry run's protection."""

    def __init__(self, overlay: Overlay) -> None:
        self.overlay = overlay
        # What was refused, in words.
        self.refused: dict[str, None] = {}

    def refuse(self, what: str) -> PermissionError:
        """An error as for a read-only disk, which code that can do without the change already catches."""
        self.refused[what] = None
        return PermissionError(errno.EACCES, f"A dry run changes no real file, so it refuses {what}")

    def check(self, event: str, args: tuple[Any, ...]) -> None:
        """Raises if an audit event would change a real file."""
        if event in _STARTS:
            return self._check_command(args[_STARTS[event]])
        if (event == "open" and not args[2] & WRITING_FLAGS) or (
            event == "sqlite3.connect" and ":memory:" in str(args[0])
        ):
            return None
        for position, folder in _CHANGES[event]:
            if isinstance(path := args[position], int) or not path:
                continue
            descriptor = args[folder] if folder is not None else None
            start = f"/proc/self/fd/{descriptor}" if descriptor not in (None, -1) else ""
            head, tail = os.path.split(os.path.join(start, os.fsdecode(path)))
            # Writing follows a link, and removing or renaming one does not.
            follows = event in ("open", "os.truncate") and not head.startswith("/dev")
            real = os.path.join(os.path.realpath(head), tail)
            real = os.path.realpath(real) if follows else real
            # A folder is opened only to make a file with no name in it.
            is_nameless = event == "open" and os.path.isdir(real)
            if not self.overlay.is_free(real) and not is_nameless:
                raise self.refuse(f"to change {real}")
        return None

    def _check_command(self, command: Any) -> None:
        """Raises unless the program is one of our workers, or is known to change nothing."""
        words = [command] if isinstance(command, str | bytes | os.PathLike) else list(command)
        program, *arguments = map(os.fsdecode, words)
        text = " ".join([os.path.basename(program) if arguments else program, *arguments]).removeprefix(
            "sh -c "
        )
        callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe()))
        is_known = f"{text} ".startswith(tuple(f"{start} " for start in _HARMLESS))
        is_harmless = is_known and not set(text) & set(";&|>`$\n")
        if not is_harmless and "shardviz._xla.worker" not in callers:
            raise self.refuse(f"to run `{text[:80]}`")


_active: FileGuard | None = None
# The threads that a script has left running. They stay under its guard, with no overlay.
_left_running: "weakref.WeakKeyDictionary[threading.Thread, FileGuard]" = weakref.WeakKeyDictionary()


def _audit(event: str, args: tuple[Any, ...]) -> None:
    """Python calls this before each audited event, in any thread."""
    is_watched = (_active or _left_running) and (event in _CHANGES or event in _STARTS)
    if is_watched and (guard := _active or _left_running.get(threading.current_thread())):
        guard.check(event, args)


@cache
def _start_auditing() -> None:
    """Python cannot remove an audit hook, so there is one for good, which does nothing outside a dry run."""
    sys.addaudithook(_audit)


class _OnImport:
    """A finder for `sys.meta_path` that guards each of the native writers as soon as its module is loaded."""

    def __init__(self, protect: Callable[[str, Any], None]) -> None:
        self._protect = protect

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in NATIVE_WRITERS else None
        if spec and (loader := spec.loader):
            load = loader.exec_module

            def load_and_protect(module: Any) -> None:
                load(module)
                self._protect(name, module)

            vars(loader)["exec_module"] = load_and_protect
        return spec


@contextmanager
def protecting_files() -> Iterator[FileGuard]:
    """Inside this, every thread writes to a scratch folder, which is then removed."""
    global _active
    _start_auditing()
    threads = set(threading.enumerate())
    with (
        tempfile.TemporaryDirectory(prefix=folder_prefix(), ignore_cleanup_errors=True) as root,
        Patches() as patches,
    ):
        guard = FileGuard(Overlay(os.path.realpath(root)))
        guard.overlay.install(patches)

        def protect(name: str, module: Any) -> None:
            NATIVE_WRITERS[name](module, patches, guard.overlay, guard.refuse)

        for name in NATIVE_WRITERS.keys() & sys.modules.keys():
            protect(name, sys.modules[name])
        sys.meta_path.insert(0, finder := _OnImport(protect))
        patches.callback(sys.meta_path.remove, finder)
        patches.wrap(atexit, "register", _guarded_at_exit)
        _active = guard
        try:
            yield guard
        finally:
            try:
                _leave_running([t for t in threading.enumerate() if t not in threads], guard)
            finally:
                _active = None


def _leave_running(threads: list[threading.Thread], guard: FileGuard) -> None:
    """Keeps the script's threads under its guard, and gives them a moment to end while they have the overlay."""
    deadline = time.monotonic() + _SECONDS_TO_END
    theirs = [thread for thread in threads if not thread.name.startswith("shardviz")]
    _left_running.update(dict.fromkeys(theirs, guard))
    for thread in (thread for thread in theirs if not thread.daemon):
        # The `join` of a subclass may raise what the thread has.
        threading.Thread.join(thread, max(0, deadline - time.monotonic()))


def _guarded_at_exit(register: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Takes the place of `atexit.register`. What the script itself does at exit could save a false checkpoint."""

    def guarded() -> None:
        # Its arrays are deleted by then.
        with protecting_files(), suppress(Exception):
            function(*args, **kwargs)

    if is_installed(sys._getframe(2).f_code.co_filename):
        return register(function, *args, **kwargs)
    register(guarded)
    return function
