"""Where an op stands in the user's program: its phase, its named scopes and its Python calls."""

import re
from collections.abc import Hashable
from typing import NamedTuple

from ..._analysis.statements import Statement, Statements
from ..._lazy import remembered
from ..._model import Frame, Op, Program, Source, Stack
from ..._model.scopes import RECOMPUTED, named_scopes
from ..._model.source import place_label
from ..._words import clipped
from .phases import Phases

_NUMBERED = re.compile(r"\d+$")


class Level(NamedTuple):
    # "phase", "scope", "call", "line" or "library".
    kind: str
    key: Hashable
    label: str
    detail: str = ""
    note: str = ""
    # That of a line, whose label is the names that it assigns.
    statement: Statement | None = None


def function_name(frame: Frame) -> str:
    name = frame.function.rpartition("<locals>.")[2].removesuffix(".__call__")
    return name.strip("<>") if name not in ("", "<module>") else frame.file.rpartition("/")[2] or "module"


class Paths:
    def __init__(self, program: Program) -> None:
        self.phases, self.statements = Phases(), Statements()
        distinct = {id(op.stack): op.stack for op in program.ops}.values()
        frames = {frame for stack in distinct for frame in stack.own_frames}
        # The user's own functions, by the names that they are called by.
        self.functions = {frame.function.rpartition(".")[2] for frame in frames}
        self._among_files = len({frame.file for frame in frames}) > 1
        self._paths: dict[tuple[str, int, str], tuple[Level, ...]] = {}
        self._calls: dict[int, list[Level]] = {}
        # Block_0 and Block_1 are one layer if the same lines made both. Dense_0 and Dense_1 seldom are.
        stacks: dict[tuple[str, ...], set[object]] = {}
        for op in program.ops:
            names = self._scopes(op.scope)
            for depth in range(len(names)):
                if _NUMBERED.search(names[depth]):
                    stacks.setdefault(tuple(names[: depth + 1]), set()).add(op.stack.own_frames[-8:])
        self._layers = {path: frozenset(found) for path, found in stacks.items()}
        self._names: dict[Hashable, set[str]] = {}
        for path, layer in self._layers.items():
            self._names.setdefault((_NUMBERED.sub("", path[-1]), layer), set()).add(path[-1])

    @remembered
    def _scopes(self, scope: str) -> list[str]:
        """The named scopes of a name stack, as the graph labels them."""
        return ["recomputed" if name == RECOMPUTED else name for name in named_scopes(scope)]

    def of(self, op: Op) -> tuple[Level, ...]:
        """Equal paths are one object."""
        phase = self.phases.of(op)
        key = op.scope, id(op.stack), phase
        if key not in self._paths:
            names = self._scopes(op.scope)
            if id(op.stack) not in self._calls:
                self._calls[id(op.stack)] = self._call_levels(op.stack)
            scopes = [self._scope_level(tuple(names[: depth + 1])) for depth in range(len(names))]
            outer = [Level("phase", phase, phase)] if phase else []
            self._paths.setdefault(key, (*outer, *scopes, *self._calls[id(op.stack)]))
        return self._paths[key]

    def place(self, file: str, line: int) -> str:
        return place_label(Source(file, line)) if self._among_files else f"line {line}"

    def frames(self, stack: Stack) -> list[Frame]:
        """The user's frames, outermost first. A lambda or comprehension counts as the statement it is in."""
        frames: list[Frame] = []
        for frame in reversed(dict.fromkeys(stack.own_frames)):
            inline = frames and frame.function.endswith(">") and frame.file == frames[-1].file
            if inline and self.statements.at(*frames[-1][:2]).covers(frame.line):
                frame = frame._replace(function=frames.pop().function)
            frames.append(frame)
        return frames

    def _call_levels(self, stack: Stack) -> list[Level]:
        """The user's functions, then the line, then the library's functions under that line."""
        own = self.frames(stack)
        if not own:
            return []
        levels = []
        for caller, frame in zip([None, *own], own):
            site = caller or frame
            statement = self.statements.at(site.file, site.line)
            assigned = caller and statement.targets and statement.is_just_the_call_at(caller)
            key = caller and caller[:3], frame.file, frame.function
            note = f"→ {statement.targets}" if assigned else ""
            levels.append(Level("call", key, function_name(frame), self.place(site.file, site.line), note))
        file, statement = own[-1].file, self.statements.at(*own[-1][:2])
        place = self.place(file, statement.first)
        levels.append(Level("line", (file, statement.first), statement.targets, place, statement=statement))
        library = stack.frames[: stack.frames.index(stack.own_frames[0])]
        names = (f.function.replace(".<locals>", "").removesuffix(".__call__") for f in reversed(library))
        return levels + [Level("library", name, clipped(name, 30)) for name in dict.fromkeys(names)]

    def _scope_level(self, path: tuple[str, ...]) -> Level:
        """The level of the last of these scopes. Numbered scopes that are one layer get the same."""
        if path not in self._layers:
            return Level("scope", path[-1], path[-1])
        stem = _NUMBERED.sub("", path[-1])
        layer = stem, self._layers[path]
        label = path[-1] if len(self._names[layer]) == 1 else stem.rstrip("_") or "layer"
        return Level("scope", (stem, hash(layer)), label)
