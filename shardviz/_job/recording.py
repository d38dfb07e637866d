"""Keeps a record of what a script does with JAX, and says when it has done enough."""

import sys
import threading
import traceback
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import dropwhile
from types import FrameType
from typing import Any, NamedTuple

import jax

from .._analysis.dataflow import grouped
from .._compile.hardware import Hardware
from .._errors import ShardvizError
from .._model import Frame, Source, Stack
from .._model.source import is_framework, place_label
from .._words import byte_size
from .._xla.jax_objects import array_type
from .._xla.skipping.calls import Dispatch, ResultLayouts
from .._xla.skipping.host import is_on_host
from .._xla.skipping.interception import MOST_READ_BYTES
from .._xla.skipping.placeholders import shard_bytes
from .arrays import Content, HeldArray, LiveArrays
from .ending import Ending, EnoughSteps
from .programs import JobFunction, JobProgram, ScriptSettings

# Each has a report, which stays in memory.
MOST_PROGRAMS = 64


@dataclass
class Moment:
    """A call of a program, or all that happens between two calls. Sizes are those of the fullest device."""

    source: Source | None
    time: int
    # The arrays that are alive, apart from a program's arguments: on any device, and on those of the program.
    held: int
    beside: int = 0
    program: JobProgram | None = None
    # For a call: those arrays.
    others: list[HeldArray] = field(default_factory=list)


class ArrayMove(NamedTuple):
    """An array that is made of another of the same shape, and is placed otherwise."""

    old: HeldArray
    sharding: Any
    source: Source | None
    time: int
    # Whether nothing is computed on the way.
    is_plain: bool = True

    @property
    def bytes(self) -> int:
        """The size of one device's new part."""
        return shard_bytes(self.old, self.sharding)

    @property
    def splits(self) -> bool:
        """Whether an array that was whole no longer is."""
        return self.bytes < self.old.bytes == self.old.whole_bytes and not self.old.is_on_host

    @property
    def crosses_host(self) -> bool:
        """Whether it goes to or comes from the host's memory."""
        return self.old.is_on_host != is_on_host(self.sharding)


class Reading(NamedTuple):
    """An array that is copied to the host."""

    array: HeldArray
    source: Source | None
    time: int


def script_line(frames: Iterable[tuple[FrameType, int]] | None = None) -> Source | None:
    """The line of the script that is running now, or that of these frames, which start with the innermost."""
    own = (
        Frame(frame.f_code.co_filename, line)
        for frame, line in frames or traceback.walk_stack(sys._getframe())
    )
    # The recorder's own frames are the innermost, and `Stack` stops at them.
    return Stack(tuple(dropwhile(lambda frame: is_framework(frame.file), own))).source


def place(source: Source | None) -> str:
    """Such as " at train.py:12"."""
    return f" at {place_label(source)}" if source else ""


class Recorder:
    """The listener of a dry run's `Interception`.

    Args:
        hardware: What the reports are for.
        steps: How often the step is called before the script is ended. With None, `Ending` decides.
    """

    def __init__(self, hardware: Hardware | None, steps: int | None) -> None:
        self.hardware, self.settings, self.ending = hardware, ScriptSettings(hardware), Ending(steps)
        self.arrays = LiveArrays()
        self.programs: dict[Hashable, JobProgram] = {}
        self.functions: dict[Hashable, JobFunction] = {}
        self.moments: list[Moment] = []
        self.moves: list[ArrayMove] = []
        self.readings: list[Reading] = []
        # The arguments of programs that came from the host, each with the function and the time.
        self.uploads: list[tuple[Any, JobFunction, int]] = []
        self.has_too_many_programs = self.has_read_too_much = False
        # The line that has last read a placeholder.
        self.made_up: Source | None = None
        # Why the script must end. It is raised again at each later call, in case the script has caught it.
        self.stop: BaseException | None = None
        self._lock = threading.RLock()

    def end(self, why: BaseException) -> BaseException:
        """Notes the first reason to end the script, and returns that."""
        self.stop = self.stop or why
        return self.stop

    def compiling(self, call: Dispatch) -> JobProgram:
        """The program of this call, which is compiled if it is new."""
        with self._lock:
            if call.key not in self.programs:
                function = self._function(call)
                self.programs[call.key] = JobProgram(call, function, self.settings.hardware(), script_line())
                function.programs.append(self.programs[call.key])
            return self.programs[call.key]

    def _function(self, call: Dispatch) -> JobFunction:
        """The function that a call is of."""
        return self.functions.setdefault(
            call.function_key, JobFunction(call.name, multiplies=call.traits.multiplies)
        )

    def calling(self, call: Dispatch, is_large: bool) -> Callable[[], ResultLayouts]:
        """Records the call of a program that is worth a report."""
        if self.stop:
            raise self.ending.insist(self.stop)
        if call.key not in self.programs and not _is_worth_a_report(call, is_large):
            return partial(self._layouts_of, call)
        with self._lock:
            function = self._function(call)
            if self.ending.is_reached(function, call, self.arrays, call.key not in self.programs):
                raise self.end(EnoughSteps())
            if call.key not in self.programs and len(self.programs) >= MOST_PROGRAMS and not function.is_step:
                self.has_too_many_programs = True
                return partial(self._layouts_of, call)
            program = self.compiling(call)
            program.calls += 1
            self._note_call(program, call)
            return program.layouts

    def _layouts_of(self, call: Dispatch) -> ResultLayouts:
        """For a program that gets no report. A worker compiles what might kill this process."""
        return call.layouts_here() or JobProgram(call, JobFunction(call.name), None, None).layouts()

    def _note_call(self, program: JobProgram, call: Dispatch) -> None:
        """Notes what is alive beside the program, and the arguments that JAX has to move for it."""
        arrays, source, in_place = self.arrays, script_line(), []
        devices = arrays.devices_of(program.devices)
        for arg, wanted in zip(call.args, call.shardings):
            held = arrays.get(arg)
            if held is None or held.is_upload:
                self.uploads += [(jax.typeof(arg), program.function, arrays.time)] * hasattr(arg, "shape")
            if held is None:
                continue
            held.uses.append((program.function, arrays.time))
            if wanted and not wanted.is_equivalent_to(held.sharding, len(held.shape)):
                self.moves.append(ArrayMove(held, wanted, source, arrays.time))
            elif held.sharding.num_devices == len(devices):
                in_place.append(held)
        rest, kept = arrays.bytes - arrays.bytes_of(in_place), set(in_place)
        others = [held for held in arrays if held not in kept and not held.is_on_host]
        most, beside = int(rest.max()), int(rest[devices].max(initial=0))
        self.moments.append(Moment(source, arrays.time, most, beside, program, others))

    def made(self, results: Sequence[Any], given: Sequence[Any], call: Dispatch | None) -> None:
        """Follows the new arrays."""
        with self._lock:
            arrays, program = self.arrays, self.programs.get(call.key) if call else None
            arrays.time += 1
            if program and program.calls == 1:
                self.ending.has_met_a_new_program()
            new = [one for one in results if isinstance(one, jax.Array) and one.ndim and not arrays.get(one)]
            if not new:
                return
            source, sources = script_line(), list(filter(None, map(arrays.get, given)))
            is_plain = call is None or call.traits.only_moves
            by_shape = grouped(sources, lambda held: held.shape)
            lineage = frozenset([program.function] if program else ()).union(
                *(s.content.lineage for s in sources)
            )
            passed = (
                {id(results[to]): arrays.get(given[at]) for to, at in call.traits.passed_on} if call else {}
            )
            for result in new:
                held = arrays.add(result, source)
                # Results mostly come in the order of the arguments that they replace.
                old = by_shape[held.shape].pop(0) if by_shape.get(held.shape) else None
                same = passed.get(id(result)) or (old if is_plain else None)
                held.content = same.content if same else Content(arrays.time, lineage)
                held.maker = program.function if program and not is_plain else old and old.maker
                held.is_upload = call is None and (not sources or bool(old and old.is_upload))
                if old and not old.sharding.is_equivalent_to(held.sharding, result.ndim):
                    self.moves.append(ArrayMove(old, held.sharding, source, arrays.time, is_plain))
            if not program:
                self._note_between_calls(source)

    def _note_between_calls(self, source: Source | None) -> None:
        """Keeps the fullest moment since the last call of a program."""
        now = Moment(source, self.arrays.time, int(self.arrays.bytes.max()))
        if not self.moments or self.moments[-1].program:
            self.moments.append(now)
        elif now.held > self.moments[-1].held:
            self.moments[-1] = now

    def reading(self, array: Any, is_placeholder: bool) -> None:
        """Notes a copy to the host, and ends the script if there is no data to copy."""
        if array.ndim and (held := self.arrays.get(array)):
            self.readings.append(Reading(held, script_line(), self.arrays.time))
        if is_placeholder:
            self.made_up = script_line()
        if is_placeholder and array.nbytes > MOST_READ_BYTES:
            self.has_read_too_much = True
            raise self.end(
                ShardvizError(
                    f"The script reads {array_type(array)}, which is {byte_size(array.nbytes)},{place(self.made_up)}. "
                    "A dry run has not computed that array, so it ends here. If this saves a checkpoint, turn that off."
                )
            )

    def deleted(self, array: Any) -> None:
        self.arrays.remove(id(array))


def _is_worth_a_report(call: Dispatch, is_large: bool) -> bool:
    """JAX's own programs are not, unless they hold a body or a kernel of the user's. Nor are libraries' small helpers."""
    traits = call.traits
    if call.is_for_the_host:
        return False
    if traits.needs_accelerator or (is_large and traits.has_bodies and traits.multiplies):
        return True
    if call.origin is None and is_framework(call.file):
        return False
    return is_large or traits.multiplies or not is_framework(call.file)
