"""Child processes that stay warm, can be interrupted, and start again after a crash."""

import atexit
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar, cast

from .._errors import ShardvizError
from .._limits import WORKER_SECONDS
from .._model.source import with_cell_names
from .._parse.printed_locations import with_plain_places
from .cleanup import folder_prefix

P = ParamSpec("P")
R = TypeVar("R")

_FATAL = re.compile(r"Check fail|LLVM ERROR|Assertion|^F\d{4}|^\w*Error\b|terminate called")
# XLA's passes chase pointers through a large heap. On Linux, this makes a compile about 6% faster.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


class WorkerStopped(ShardvizError):
    """The process crashed, was killed or ran out of time, as opposed to a task that raised."""


class WorkerKilled(WorkerStopped):
    """The process was ended from outside, or never started. That says nothing of its input, so no result may rest on it."""


def _command() -> list[str]:
    """Starts a worker that imports what this process does.

    The user's own folders come last, since a `random.py` there would hide a module that this process has already.
    """
    specs = filter(None, map(find_spec, ("shardviz", "jax", "jaxlib", "numpy")))
    homes = [str(Path(spec.origin).parents[1]) for spec in specs if spec.origin]
    listed = [os.path.abspath(entry) for entry in sys.path if entry and isinstance(entry, str)]
    path = sorted(dict.fromkeys(listed + homes), key=lambda entry: entry not in homes)
    folders = os.path.join(tempfile.gettempdir(), folder_prefix())
    # With -S the path starts as the standard library alone.
    start = f"import site, sys; sys.path += {path!a}; site.main(); from {__package__}.serve import main"
    return [sys.executable, "-S", "-P", "-c", f"{start}; main({os.getpid()}, {folders!a})"]


class Worker:
    """One child process, which runs one task at a time. It sees the CPU only."""

    def __init__(self, seconds: int = WORKER_SECONDS, **environment: str) -> None:
        self._seconds = seconds
        self._environment = environment
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._log: IO[bytes] | None = None
        # Answers what a task asks with `asking.ask`. Whoever has the worker from the pool may set it.
        self.answerer: Callable[[Any], Any] | None = None
        atexit.register(self.stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._disown)

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def warm_up(self) -> None:
        """Starts the process, so that its imports overlap with the caller's own work."""
        if self._lock.acquire(blocking=False):
            try:
                self._running()
            finally:
                self._lock.release()

    def call(self, task: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs a function of `tasks` in the child. Any failure there is a `ShardvizError` here."""
        request = pickle.dumps((task, args, kwargs, self._seconds), pickle.HIGHEST_PROTOCOL)
        with self._lock:
            process = self._running()
            assert process.stdin and process.stdout and self._log
            self._log.truncate(0)
            try:
                process.stdin.write(request)
                process.stdin.flush()
                succeeded, result = pickle.load(process.stdout)
                while succeeded is None:
                    process.stdin.write(self._answer(result))
                    process.stdin.flush()
                    succeeded, result = pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                raise self._crash(process) from None
            except BaseException:
                # After an interrupt its answer would reach the next caller.
                self.stop()
                raise
        if not succeeded:
            raise ShardvizError(with_cell_names(with_plain_places(result)))
        return cast(R, result)

    def _answer(self, question: Any) -> bytes:
        """The reply to a task's question. An error goes to the task too, which must not be left waiting."""
        try:
            if self.answerer is None:
                raise ShardvizError(
                    "The rules of its custom partitioning exist only in the process that traced it."
                )
            return pickle.dumps((True, self.answerer(question)))
        except Exception as error:
            return pickle.dumps((False, f"{type(error).__name__}: {error}"))

    def cancel(self) -> None:
        """Ends the call that another thread is waiting for, if there is one."""
        if self._lock.locked():
            self.kill()

    def kill(self) -> None:
        """Ends the process, whatever it is doing. The next call starts another."""
        if process := self._process:
            process.kill()
            # Until then it would pass for running.
            process.wait()

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()
            for stream in (process.stdin, process.stdout, self._log):
                with suppress(OSError):
                    stream and stream.close()

    def _disown(self) -> None:
        """Forgets the process without stopping it, as a forked child must."""
        self._process, self._lock = None, threading.Lock()

    def _running(self) -> "subprocess.Popen[bytes]":
        """The worker's process, started now if there is none."""
        if self._process and self._process.poll() is not None:
            self.stop()
        if not self._process:
            # The user's flags would make the worker dump, cache or claim an accelerator.
            left_out = ("JAX_", "XLA_", "TF_CPP_", "PYTHONPATH")
            inherited = {name: value for name, value in os.environ.items() if not name.startswith(left_out)}
            ours = {"JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "2", "CUDA_VISIBLE_DEVICES": ""}
            try:
                self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
            except OSError as error:
                raise ShardvizError(
                    f"The temporary folder cannot be used: {error}. Make room, or set TMPDIR."
                ) from None
            self._process = subprocess.Popen(
                _command(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=_HUGE_PAGES | inherited | ours | self._environment,
                # A kernel interrupt goes to the whole process group; only the caller should get it.
                start_new_session=True,
            )
        return self._process

    def _crash(self, process: "subprocess.Popen[bytes]") -> WorkerStopped:
        """The error for a process that has died, with the cause that its status and log give."""
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        status, lines = process.returncode or 0, []
        if self._log and not self._log.closed:
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").splitlines()
        self.stop()
        name = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        if name == "SIGALRM":
            return WorkerStopped(f"The work was stopped after {self._seconds} s. Try a smaller part.")
        if name in ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP"):
            return WorkerKilled("The work was cancelled, or ran out of memory. Try it again.")
        cause = next((line for line in lines if _FATAL.search(line)), lines[-1] if lines else "")
        said = f": {cause.split('] ', 1)[-1][:400]}" if cause else ""
        if status > 0 and "Traceback (most recent call last):" in lines:
            return WorkerKilled(f"shardviz's worker process could not start: {lines[-1][:400]}")
        return WorkerStopped(
            f"The compiler crashed on this input ({name}){said}\n"
            "It ran in a separate process, so nothing was lost. Try other input or another JAX version."
        )


COMPILER = Worker()
