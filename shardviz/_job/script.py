"""Runs a script with its large work skipped, and leaves the process as it was."""

import logging
import os
import runpy
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import jax

from .._compile.hardware import Hardware
from .._errors import ShardvizError
from .._model import Source
from .._report.entry import Script, in_script
from .._words import code_list, counted, listed
from .._xla.pool import POOL
from .._xla.settings import JaxSettings
from .._xla.skipping.interception import Interception
from .._xla.worker import COMPILER
from .ending import EnoughSteps
from .files.guard import FileGuard, protecting_files
from .holders import arrays_put_back
from .job import DryJob
from .memory_guard import guarding_memory, out_of_memory
from .recording import MOST_PROGRAMS, Recorder, place, script_line

_running = threading.Lock()


def as_program(target: str, argv: Sequence[str], is_module: bool = False) -> Callable[[], object]:
    """A function that runs a file, or a module, as `python` would."""
    if not is_module and not os.path.isfile(target):
        raise ShardvizError(f"There is no script at {target}.")
    return partial(_run, Script(target, tuple(argv), is_module))


def _run(script: Script) -> object:
    """Runs a file or a module."""
    target, argv, is_module = script
    with in_script(script):
        sys.argv = [target, *argv]
        sys.path.insert(0, os.getcwd() if is_module else os.path.dirname(os.path.abspath(target)))
        if is_module:
            return runpy.run_module(target, run_name="__main__", alter_sys=True)
        return runpy.run_path(os.path.abspath(target), run_name="__main__")


def run_dry(
    name: str, script: Callable[[], object], hardware: Hardware | None, steps: int | None, protect_files: bool
) -> DryJob:
    """What `dry_run` does."""
    if steps is not None and (isinstance(steps, bool) or not isinstance(steps, int) or steps < 1):
        raise ShardvizError(f"`steps` is a number of calls from 1 up, not {steps!r}.")
    if not _running.acquire(blocking=False):
        raise ShardvizError("A dry run is already under way in this process.")
    with ExitStack() as stack:
        stack.callback(_running.release)
        COMPILER.warm_up()
        POOL.warm_up()
        record = Recorder(hardware, steps)
        interception = Interception(record)
        stack.enter_context(_process_restored())
        stack.enter_context(arrays_put_back(script, vars(sys.modules["__main__"])))
        guard = stack.enter_context(protecting_files()) if protect_files else None
        stack.enter_context(interception.installed())
        try:
            with guarding_memory(jax.device_count(), record.end):
                script()
        except BaseException as error:
            # The traceback would keep the script's arrays alive.
            record.end(_explained(error, record.made_up))
        error_text = None if isinstance(record.stop, EnoughSteps | None) else str(record.stop)
        record.stop = EnoughSteps()
    return DryJob(name, record, error_text, _notes(record, interception, guard))


def _explained(error: BaseException, made_up: Source | None) -> BaseException:
    """Why the script has ended, in words, or `EnoughSteps` if it had done all that it meant to."""
    if isinstance(error, EnoughSteps) or (isinstance(error, SystemExit) and not error.code):
        return EnoughSteps()
    where = place(script_line(reversed(list(traceback.walk_tb(error.__traceback__)))))
    if isinstance(error, MemoryError):
        return out_of_memory(where, f"{error}.".lstrip("."))
    if isinstance(error, KeyboardInterrupt):
        return ShardvizError(f"It was interrupted{where}.")
    hint = f" It had read a value that a dry run makes up, as one or as false,{place(made_up)}." * bool(
        made_up
    )
    if isinstance(error, SystemExit):
        return ShardvizError(f"It exited with {error.code!r}{where}.{hint}")
    if "does not support writing" in str(error):
        # That is what TensorStore says of a store that the guard has opened only to be read.
        return ShardvizError(
            f"It saves a checkpoint with TensorStore{where}, which a dry run refuses. Turn that off."
        )
    said = str(error).partition("\n--------------------")[0].strip()[:2000]
    return ShardvizError(
        f"It failed{where}. {f'{type(error).__name__}: ' * (not isinstance(error, ShardvizError))}{said}"
        + f"{'.' * (not said.endswith('.'))}{hint}" * bool(hint)
    )


@contextmanager
def _process_restored() -> Iterator[None]:
    """Undoes what scripts do to their process: to its arguments, folder, environment and logging, and to JAX's settings."""
    argv, path, folder, environment = sys.argv, sys.path[:], os.getcwd(), dict(os.environ)
    settings, streams = JaxSettings.current(), (sys.stdout, sys.stderr)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    options, tracer = dict(jax.config.values), sys.gettrace()
    log_handlers, log_level = logging.root.handlers[:], logging.root.level
    try:
        yield
    finally:
        sys.settrace(tracer)
        logging.root.handlers[:] = log_handlers
        logging.root.setLevel(log_level)
        sys.argv, sys.path[:], (sys.stdout, sys.stderr) = argv, path, streams
        os.chdir(folder)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        for number, handler in handlers.items():
            if signal.getsignal(number) is not handler:
                signal.signal(number, handler)
        for name, value in options.items():
            if jax.config.values[name] != value:
                jax.config.update(name, value)
        settings.set_meshes()


def _notes(record: Recorder, interception: Interception, guard: FileGuard | None) -> list[str]:
    """How this run differed from the real job."""
    notes = []
    if last := record.ending.doubtful:
        notes.append(
            f"The script was ended after {counted(last.calls, 'call')} of `{last.name}`, which leaves most arrays as "
            "they are. If its real step comes later, that is missing: ask for more `steps`."
        )
    if interception.was_distributed:
        notes.append(
            "`jax.distributed.initialize` connected to nothing: the script ran as one process with all the devices."
        )
    if guard and (changed := guard.overlay.outermost_changes()):
        notes.append(
            f"The script's changes to {code_list(changed, 3)} went to a scratch folder, which is gone."
        )
    if guard and guard.refused:
        notes.append(f"To keep your files safe, the dry run refused {listed(guard.refused, 3)}.")
    if record.has_too_many_programs:
        notes.append(
            f"Only the first {MOST_PROGRAMS} programs, and those of the step, have a report and a peak."
        )
    return notes
