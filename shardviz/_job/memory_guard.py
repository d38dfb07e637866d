"""Ends a script that would fill this machine's memory."""

import ctypes
import resource
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .._errors import ShardvizError
from .._words import byte_size
from .._xla.host_memory import free_bytes, own_bytes
from .recording import place, script_line

# The script may take this share of what is free when it starts. The compilers need the rest.
_SHARE = 0.6
_CHECK_SECONDS = 0.05
# XLA may start threads for each device, and their stacks count against the limit on address space.
_STACKS_FOR_A_DEVICE = 2 * 8 * 2**20


@contextmanager
def guarding_memory(devices: int, end: Callable[[BaseException], object]) -> Iterator[None]:
    """Raises `MemoryError` in this thread if the process grows too much, after telling `end` where that was.

    A thread watches for steady growth. It cannot interrupt NumPy, so the system is also told to refuse a single
    allocation of more than is free.
    """
    free, before, script, done = free_bytes(), own_bytes("VmRSS"), threading.get_ident(), threading.Event()
    if free is None or before is None:
        yield
        return

    def watch() -> None:
        while not done.wait(_CHECK_SECONDS):
            if (grown := (own_bytes("VmRSS") or 0) - before) > _SHARE * free:
                line = script_line(traceback.walk_stack(sys._current_frames()[script]))
                taken = f"It had taken {byte_size(grown)} of the {byte_size(free)} that were free."
                end(out_of_memory(place(line), taken))
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(script), ctypes.py_object(MemoryError)
                )
                return

    limits = resource.getrlimit(resource.RLIMIT_DATA)
    watcher = threading.Thread(target=watch, name="shardviz-memory", daemon=True)
    watcher.start()
    if limits[0] == resource.RLIM_INFINITY:
        most = (own_bytes("VmData") or 0) + free + devices * _STACKS_FOR_A_DEVICE
        resource.setrlimit(resource.RLIMIT_DATA, (most, limits[1]))
    try:
        yield
    finally:
        done.set()
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        watcher.join()


def out_of_memory(where: str, detail: str) -> ShardvizError:
    """The error for a script that has been ended so."""
    return ShardvizError(
        f"The script would fill this machine's memory{where}. {detail} A dry run skips only JAX's work: make the "
        "array with JAX, or load less data."
    )
