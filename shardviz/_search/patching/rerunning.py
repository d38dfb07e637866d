"""The other end of `rerun`: the process in which the user's code runs again."""

import __future__

import ast
import ipaddress
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from ..._errors import ShardvizError
from ..._job import script as dry
from ..._job.ending import EnoughSteps
from ..._model.source import is_installed
from ..._parse.signature import Signature
from ..._patching import Patches
from ..._report import start
from ..._report.subject import Subject
from ..._xla.custom_partitioning import keys_in
from ..._xla.worker import Worker
from .documents import COMMAND_LINE
from .makings import noting_makings
from .rerun import Reached, Request
from .statements import needed_statements

_CONFIGS = (".yaml", ".yml", ".json")


class _NotNeeded(Exception):
    """Ends an earlier statement that would only make another report."""


class _Rerun:
    """Runs the code of one request."""

    def __init__(self, request: Request) -> None:
        self._request, self._entry = request, request.entry
        self._texts = {os.path.realpath(file): text for file, text in request.texts.items()}
        self._argv = (
            request.texts[COMMAND_LINE].split("\n") if COMMAND_LINE in request.texts else [*self._entry.argv]
        )
        self._subjects: list[Subject] = []
        # How many programs of the wanted name come before the wanted one. Until the last statement it is None.
        self._earlier = len(self._entry.earlier) if self._entry.script else None
        self._configs: dict[str, None] = {}

    def run(self) -> Reached:
        request, run_dry = self._request, dry.run_dry
        start.simulate(request.devices, request.hardware)
        sys.addaudithook(self._audit)
        noting: AbstractContextManager[Any] = nullcontext({}) if request.texts else noting_makings()
        with Patches() as patches, noting as makings:
            # Most reruns compile nothing.
            patches.replace(Worker, "warm_up", lambda _: None)
            patches.replace(start, "on_subject", self._note)
            patches.replace(SourceFileLoader, "get_code", self._loading(SourceFileLoader.get_code))
            # A dry run of a function is a part of this one.
            patches.replace(dry, "run_dry", lambda name, script, *_, **__: script())
            job = run_dry(
                "", self._script, request.hardware, None if self._entry.script else sys.maxsize, True
            )
        if not self._subjects or (job.error and self._entry.script and request.texts):
            raise ShardvizError(job.error or f"It did not get to `{request.name}`.")
        subject = self._subjects[min(self._earlier or 0, len(self._subjects) - 1)]
        assert isinstance(subject.names, Signature)
        modules = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
        sources = (file for file in modules if isinstance(file, str) and file.endswith(".py"))
        files = [file for file in (*sources, *self._configs) if not is_installed(file)]
        payload = subject.lowering.payload
        return Reached(payload, subject.names, list(makings), files, keys_in(payload), subject.lowering.level)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        """Notes the configs that are read, and keeps the script off the network."""
        if event == "open" and isinstance(args[0], str) and args[0].endswith(_CONFIGS):
            self._configs[os.path.abspath(args[0])] = None
        if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
            address = args[1] if event in ("socket.connect", "socket.sendto") else (args[0],)
            if isinstance(address, tuple) and not _is_local(address[0]):
                raise PermissionError(
                    f"A run that tries a patch does not use the network, so it refuses {address[0]}"
                )

    def _loading(self, own: Callable[..., Any]) -> Callable[..., Any]:
        """Makes imports take the edited text of a file."""

        def get_code(loader: Any, name: str) -> Any:
            text = self._texts.get(os.path.realpath(loader.path))
            if text is None:
                return own(loader, name)
            return compile(text.encode(), loader.path, "exec", dont_inherit=True)

        return get_code

    def _note(self, subject: Subject, is_explored: bool) -> None:
        """Is told of each program before it is compiled."""
        if self._earlier is None and is_explored:
            raise _NotNeeded
        if self._earlier is not None and subject.live and subject.live.name == self._request.name:
            self._subjects.append(subject)
            # Only an edited script runs on, to show that the edit breaks nothing later.
            if len(self._subjects) > self._earlier and not (self._entry.script and self._request.texts):
                raise EnoughSteps

    def _script(self) -> None:
        """Runs inside the dry run, where a write goes to a scratch folder, and a read then finds it."""
        entry = self._entry
        for file, text in self._request.texts.items():
            if os.path.isfile(file):
                Path(file).write_bytes(text.encode())
        if entry.script and (
            entry.script.is_module or os.path.realpath(entry.script.target) not in self._texts
        ):
            dry.as_program(entry.script.target, self._argv, entry.script.is_module)()
            return
        file = os.path.abspath(entry.script.target) if entry.script else entry.file
        sys.argv = [file, *self._argv]
        sys.path[:0] = [os.path.dirname(file)] * bool(entry.script)
        module = sys.modules[entry.names[0]] = ModuleType(entry.names[0])
        vars(module).update(__package__=entry.names[1], **{} if entry.cells else {"__file__": file})
        sources = entry.cells or [(file, Path(file).read_bytes().decode("utf-8-sig"))]
        sources = [(name, self._request.texts.get(name, text).lstrip("\ufeff")) for name, text in sources]
        if entry.script:
            exec(compile(sources[0][1], file, "exec", dont_inherit=True), vars(module))
            return
        *first, last = needed_statements(sources, entry.line)
        flags = __future__.annotations.compiler_flag * any(
            "import annotations" in text for _, text in sources
        )

        def execute(name: str, node: ast.stmt) -> None:
            exec(compile(ast.Module([node], []), name, "exec", flags, dont_inherit=True), vars(module))

        for statement in first:
            # A notebook's history has cells that failed, and the check of the program shows if one was needed.
            with suppress(Exception):
                execute(*statement)
        self._earlier = sum(line >= last.node.lineno for line in entry.earlier)
        execute(*last)


def _is_local(host: object) -> bool:
    """Whether a host is this machine."""
    with suppress(ValueError):
        return not host or host == "localhost" or ipaddress.ip_address(str(host)).is_loopback
    return False


def main() -> None:
    """Reads a request from the file that the command names, and puts the answer in its place."""
    exchange = Path(sys.argv[1])
    try:
        exchange.write_bytes(pickle.dumps(_Rerun(pickle.loads(exchange.read_bytes())).run()))
    except Exception as error:
        exchange.write_bytes(pickle.dumps(str(error)))
    # The script's threads and `atexit` functions have no more to do.
    os._exit(0)
