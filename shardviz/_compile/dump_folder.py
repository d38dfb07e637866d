"""What XLA writes under `--xla_dump_to`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .._errors import ShardvizError
from .._parse.content import decoded, file_content
from .._parse.protos import fields_of
from .._xla import tasks
from .._xla.worker import COMPILER
from .packing import Text

_HLO_FILE = re.compile(
    r"(?:.*?\.)??(?P<module>module_\d+\..+?)\."
    r"(?:(?P<number>\d{4,})\.(?P<pipeline>.+?)\.after_(?P<after>.+?)(?:\.before_(?P<before>.+?))?"
    r"|(?P<first>before_optimizations)|(?:sm_[\d.]+\w*?_|\w+?_)?(?P<last>after_optimizations))"
    r"\.(?P<form>txt|hlo\.pb)(?:\.gz)?"
)
_BUFFER_FILE = re.compile(
    r"(?:.*?\.)??(?P<module>module_\d+)\..*after_optimizations-(?P<part>buffer-assignment|live-range)"
    r"\.txt(?:\.gz)?"
)
_SHARDY_FILE = re.compile(r"\d+\.(\w+)\.mlir")
_FEWEST_PIPELINES = 5


class PassDump(NamedTuple):
    number: int
    pipeline: str
    after: str
    before: str
    text: Text


def _reader(path: Path) -> Text:
    if ".hlo.pb" not in path.name:
        return lambda: decoded(file_content(path))
    return lambda: str(
        COMPILER.call(tasks.convert.hlo_proto_text, bytes(fields_of(file_content(path))[1][0]))
    )


class Dumps:
    """The files of one module. Each is read when it is asked for."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.size = 0
        self.first: Text | None = None
        self.last: Text | None = None
        self.passes: list[PassDump] = []
        # By what Shardy calls them: `before_propagation`, `after_propagation`.
        self.shardy: dict[str, Text] = {}
        # Where the compiled module keeps each array, and for how long: `buffer-assignment`, `live-range`.
        self.buffers: dict[str, Text] = {}

    @staticmethod
    def in_folder(folder: Path, reader: Callable[[Path], Text] = _reader) -> "list[Dumps]":
        modules: dict[str, Dumps] = {}
        passes: dict[tuple[str, int], PassDump] = {}
        # Text sorts after protos, and so replaces them.
        for path in sorted(folder.glob("*module_*")):
            if not (found := _HLO_FILE.fullmatch(path.name)) or not path.is_file():
                continue
            key = found["module"].partition(".")[0]
            dumps = modules.setdefault(key, Dumps(found["module"]))
            if found["number"]:
                parts = found["pipeline"], found["after"], found["before"] or ""
                passes[key, int(found["number"])] = PassDump(int(found["number"]), *parts, reader(path))
            elif found["first"]:
                dumps.first = reader(path)
            else:
                dumps.last = reader(path)
            dumps.size = max(dumps.size, path.stat().st_size)
        for (key, _), dump in sorted(passes.items()):
            modules[key].passes.append(dump)
        for path in sorted(folder.glob("*module_*after_optimizations-*")):
            if (found := _BUFFER_FILE.fullmatch(path.name)) and found["module"] in modules:
                modules[found["module"]].buffers[found["part"]] = reader(path)
        for path in sorted(folder.glob("shardy/*module_*/*.mlir")):
            owner = modules.get(re.sub(r".*?(module_\d+).*", r"\1", path.parent.name))
            if owner and (found := _SHARDY_FILE.fullmatch(path.name)):
                owner.shardy[found[1]] = reader(path)
        return list(modules.values())

    @property
    def has_every_pass(self) -> bool:
        """Whether the passes were dumped with `.*`. A narrower pattern starts few of XLA's many pipelines."""
        started = {dump.pipeline for dump in self.passes if dump.after == "pipeline-start"}
        return len(started) >= _FEWEST_PIPELINES and any(
            "layout" in dump.after + dump.pipeline for dump in self.passes
        )

    def in_order(self) -> list[PassDump]:
        """Every dump of HLO. The first and the last are named as if a pass had left them."""
        first = [PassDump(0, "", "", "", self.first)] if self.first else []
        name = "after-optimizations" if self.passes else "all-passes"
        return first + self.passes + ([PassDump(0, "end", name, "", self.last)] if self.last else [])

    def earliest(self) -> str:
        text = self.first or (self.passes[0].text if self.passes else self.last)
        if text is None:
            raise ShardvizError(f"The dump of {self.name} holds no HLO.")
        return text()

    def after(self, *names: str) -> Text | None:
        return next((dump.text for dump in reversed(self.passes) if dump.after in names), None)

    def before_shardy(self) -> Text | None:
        """The last HLO that XLA wrote before it handed the module to Shardy."""
        earlier = self.first
        for dump in self.passes:
            if dump.after == "shardy-xla":
                break
            earlier = dump.text
            if dump.before == "shardy-xla":
                break
        else:
            return self.first
        return earlier
