"""The worker's main loop: pickled requests on standard input, pickled answers on standard output."""

import importlib
import os
import pickle
import signal
import sys
import threading
from typing import Any

from .._errors import ShardvizError
from . import asking
from .cleanup import leave, leave_with


def main(parent: int, folders: str) -> None:
    """Serves the process `parent`, whose temporary folders have paths that start with `folders`."""
    leave_with(parent, folders)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    alarm = getattr(signal, "alarm", int)
    if os.name == "posix":
        import resource

        # An abort here is routine, and its core file would land in the user's folder.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # A worker that starts during a dry run inherits the limit that is meant for the script.
        resource.setrlimit(resource.RLIMIT_DATA, (resource.getrlimit(resource.RLIMIT_DATA)[1],) * 2)
    one_at_a_time = threading.Lock()

    def ask(question: Any) -> Any:
        with one_at_a_time:
            answers.write(pickle.dumps((None, question)))
            answers.flush()
            succeeded, answer = pickle.load(sys.stdin.buffer)
        if not succeeded:
            raise ShardvizError(answer)
        return answer

    asking.ask = ask
    if preload := os.environ.get("SHARDVIZ_PRELOAD", "snapshot"):
        importlib.import_module(f"{__package__}.{preload}")
    while True:
        try:
            task, args, kwargs, seconds = pickle.load(sys.stdin.buffer)
        except (EOFError, pickle.UnpicklingError):
            leave(folders)
        # The alarm needs no interpreter lock, so it also ends a worker whose parent has been killed.
        alarm(seconds)
        module, _, function = task.rpartition(".")
        try:
            run = getattr(importlib.import_module(f"{__package__}.{module}"), function)
            result = run(*args, **kwargs)
            answer = pickle.dumps((True, result), pickle.HIGHEST_PROTOCOL)
        except ShardvizError as error:
            answer = pickle.dumps((False, str(error)))
        except Exception as error:
            answer = pickle.dumps((False, f"{type(error).__name__}: {str(error)[:2000]}"))
        alarm(0)
        try:
            answers.write(answer)
            answers.flush()
        except BrokenPipeError:
            leave(folders)
        # Freed only now, while the caller is already at work.
        result = None
