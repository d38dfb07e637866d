"""What is wrong with a job as a whole: what its script does before and between the calls of its programs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from .._analysis.dataflow import grouped
from .._analysis.rules import Finding
from .._analysis.rules.thresholds import LARGE, NOTE_SHARE, PROBLEM_SHARE, MiB
from .._model import Source
from .._words import byte_size, counted, duration, listed
from .._xla.jax_objects import array_type, read_jax_sharding
from .arrays import HeldArray
from .programs import JobProgram
from .recording import ArrayMove, Recorder, place

# A whole model is worth a finding from this share of the step's own peak, which it would otherwise stay under.
_WHOLE_SHARE = 1 / 4
# The kind and the title, by whether only one device has the arrays.
_MADE_WHOLE = {
    True: ("made-on-one-device", "The model is made whole on one device"),
    False: ("replicated-before-split", "The model is replicated before it is split"),
}


def job_finding(
    kind: str,
    severity: str,
    words: Sequence[str],
    lines: Iterable[Source | None],
    cost: int,
    values: Iterable[str] = (),
) -> Finding:
    """A finding of a job as a whole. `words` are the title, the message and the advice."""
    title, message, advice = words
    sources = tuple(dict.fromkeys(filter(None, lines)))[:4]
    return Finding(kind, severity, title, message, advice, sources, tuple(values), cost)


def _lines_by_size(arrays: Iterable[HeldArray]) -> list[Source | None]:
    """The lines that made the arrays, the one with the most bytes first."""
    sizes: Counter[Source | None] = Counter()
    for held in arrays:
        sizes[held.source] += held.bytes
    return [source for source, _ in sizes.most_common()]


class JobChecks:
    """Holds the record of a script against `main`, the last program of its step."""

    def __init__(self, record: Recorder, main: JobProgram) -> None:
        self._record, self._main, self._step = record, main, main.function
        self._peak, self._capacity = main.report.memory.peak or 0, main.report.memory.capacity
        self._calls = [moment for moment in record.moments if moment.program in self._step.programs]
        self._first_call = self._calls[0].time if self._calls else record.arrays.time
        self._moves_between_calls = list(filter(self._is_between_calls, record.moves))

    def findings(self) -> list[Finding]:
        """All of them, in no order."""
        checks = (
            self._made_whole,
            self._compiled_again,
            self._resharded,
            self._through_the_host,
            self._kept_twice,
        )
        return [finding for check in checks for finding in check()]

    def _by_memory(self, size: int, least_share: float) -> str:
        """The severity of holding so much more on a device. Empty if it is too little."""
        if self._capacity and size > self._capacity:
            return "problem"
        if size < max(MiB, least_share * self._peak):
            return ""
        return (
            "problem" if size >= LARGE or (self._capacity and size + self._peak > self._capacity) else "note"
        )

    def _by_time(self, seconds: float) -> tuple[str, str]:
        """The severity of losing so much in each step, which is empty if it is too little, and that loss in words."""
        step = self._main.report.estimate.seconds
        if not step:
            return "note", ""
        severity = (
            "problem" if seconds >= PROBLEM_SHARE * step else "note" if seconds >= NOTE_SHARE * step else ""
        )
        return severity, f" That takes at least {duration(seconds)}, beside a step of {duration(step)}."

    def _made_whole(self) -> Iterator[Finding]:
        """Arrays that some device has all of, until the script splits them."""
        moves = {
            move.old: move for move in self._record.moves if move.splits and move.old.born <= self._first_call
        }
        for is_alone, arrays in grouped(moves, lambda held: held.sharding.num_devices == 1).items():
            together, size = _most_at_once(arrays)
            if not (severity := self._by_memory(size, _WHOLE_SHARE)):
                continue
            lines, split = _lines_by_size(together), moves[max(together, key=lambda held: held.bytes)]
            kind, title = _MADE_WHOLE[is_alone]
            is_over = self._capacity and size > self._capacity
            room = f", where {byte_size(self._capacity)} fit" if is_over else ""
            message = (
                f"{'One device' if is_alone else 'Every device'} holds {byte_size(size)} in "
                f"{counted(len(together), 'whole array')}{room}. That is made{place(lines[0])}, and split only"
                f"{place(split.source) or ' later'}. "
                f"The step's own peak is {byte_size(self._peak or None)}."
            )
            advice = "Make them split from the start: `jax.jit(init, out_shardings=shardings)`."
            yield job_finding(kind, severity, (title, message, advice), [*lines[:2], split.source], size)

    def _compiled_again(self) -> Iterator[Finding]:
        """The step has more than one program."""
        programs = [program for program in self._step.programs if program.calls]
        if len(programs) < 2:
            return
        differences = programs[1].differences(programs[0])
        said = listed((f"`{name}` {how}" for name, how in differences.items()), 3).replace(" and `", "; `")
        advice = "Make the first call's arguments as the later ones are, and pad data to one shape."
        if any("sharded" in how for how in differences.values()):
            advice = "Before the loop, put each argument where the step returns it, with `jax.device_put`."
        if not differences:
            said = "no argument differs, so the function is a new one or a setting of JAX's has changed"
            advice = "Call `jax.jit` once, outside the loop, on a function that is defined once."
        elif differences.keys() <= programs[1].statics.keys():
            advice = "Pass a value that changes as an array, and not as a static argument."
        times = f"{len(programs)} times in {self._step.calls} calls"
        message = f"`{self._step.name}` was compiled {times}. The second time, {said}."
        words = "The step is compiled again", message, advice
        yield job_finding("compiled-again", "problem", words, [programs[1].source], 0, differences)

    def _is_between_calls(self, move: ArrayMove) -> bool:
        """Whether a move is of something that the step has returned or taken, and happens while the loop runs."""
        is_the_step_s = move.old.maker is self._step or any(user is self._step for user, _ in move.old.uses)
        return move.is_plain and move.time > self._first_call and is_the_step_s and not move.old.is_upload

    def _in_one_step(self, timed: Iterable[tuple[int, int]]) -> int:
        """The most bytes that fall between two calls of the step, of some that each have a time."""
        sizes: Counter[int] = Counter()
        for time, size in timed:
            sizes[sum(call.time < time for call in self._calls)] += size
        return max(sizes.values(), default=0)

    def _resharded(self) -> Iterator[Finding]:
        """The step's arrays are laid out anew between its calls."""
        moves = [move for move in self._moves_between_calls if not move.crosses_host]
        size = self._in_one_step((move.time, move.bytes) for move in moves)
        hardware = self._main.report.hardware
        severity, cost = self._by_time(size / hardware.link_bandwidth if hardware else 0)
        if size < MiB or not severity:
            return
        most = max(moves, key=lambda move: move.bytes)
        old, new = (_layout(sharding, most.old) for sharding in (most.old.sharding, most.sharding))
        message = (
            f"Between two calls of `{self._step.name}` a device receives up to {byte_size(size)}. The largest array, "
            f"{array_type(most.old)}, goes from {old} to {new}{place(most.source)}.{cost}"
        )
        advice = (
            "Use `out_shardings` to return each array as the next call takes it, and place the others once."
        )
        words = "Arrays are resharded between calls", message, advice
        yield job_finding(
            "reshard-between-calls", severity, words, [most.source, *(m.source for m in moves)], size
        )

    def _through_the_host(self) -> Iterator[Finding]:
        """The step's results are copied to the host, by NumPy or to its pinned memory."""
        record = self._record
        reads = [(r.array, r.source, r.time) for r in record.readings if r.array.maker is self._step]
        offloads = [(m.old, m.source, m.time) for m in self._moves_between_calls if m.crosses_host]
        trips = [trip for trip in (*reads, *offloads) if trip[0].whole_bytes >= MiB]
        size = self._in_one_step((time, held.bytes) for held, _, time in dict.fromkeys(trips))
        hardware = self._main.report.hardware
        severity, cost = self._by_time(size / hardware.host_bandwidth if hardware else 0)
        if not trips or not severity:
            return
        held, source, time = max(trips, key=lambda trip: trip[0].bytes)
        uploaded = {
            (aval.shape, aval.dtype)
            for aval, user, when in record.uploads
            if user is self._step and when >= time
        }
        returns = held.type in uploaded or any(array.is_on_host for array, _, _ in offloads)
        message = (
            f"After a call of `{self._step.name}` each device copies {'at least ' * record.has_read_too_much}"
            f"{byte_size(size)} to the host{' and back' * returns}. "
            f"The largest array is {array_type(held)}{place(source)}.{cost}"
        )
        advice = "Keep the arrays on their devices: change them with `jax.numpy`, and read only small summaries of them."
        # One way only may be a checkpoint, which most steps do not save.
        words = "Arrays go through the host between calls", message, advice
        yield job_finding("trip-through-host", severity if returns else "note", words, [source], size)

    def _kept_twice(self) -> Iterator[Finding]:
        """Earlier states of the step, or copies of one, stay alive, and nothing uses them any more."""
        if len(self._calls) < 2:
            return
        last = self._calls[-1]

        def is_idle(held: HeldArray) -> bool:
            # A reference model or an average is used by another program, and a donated state has died.
            return all(
                time < last.time if user is self._step else time <= self._first_call
                for user, time in held.uses
            )

        idle = [held for held in last.others if held.content in self._step.states and is_idle(held)]
        size = int(self._record.arrays.bytes_of(idle).max())
        if severity := self._by_memory(size, PROBLEM_SHARE):
            lines = _lines_by_size(idle)
            message = (
                f"At the last call of `{self._step.name}`, {counted(len(idle), 'array')} of an earlier state, and unused, "
                f"held {byte_size(size)} on a device. The most was made{place(lines[0])}."
            )
            advice = "Drop the name that still refers to them, with `del`, or let the step donate them."
            yield job_finding(
                "state-kept-twice", severity, ("State is kept twice", message, advice), lines, size
            )


def _layout(sharding: object, held: HeldArray) -> str:
    """A sharding in words."""
    read = read_jax_sharding(sharding, rank=len(held.shape))
    return "one device" if read.mesh.size == 1 else f"`{read}`"


def _most_at_once(arrays: Sequence[HeldArray]) -> tuple[list[HeldArray], int]:
    """Those of the arrays that are alive together when they take the most, and how much that is on a device."""
    changes = sorted(
        [(held.born, 0, held.bytes) for held in arrays] + [(held.died, 1, -held.bytes) for held in arrays]
    )
    totals = zip(accumulate(change for _, _, change in changes), (time for time, _, _ in changes))
    size, time = max(totals)
    return [held for held in arrays if held.born <= time <= held.died], size
