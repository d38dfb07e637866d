"""`report.search`: proposes plans, has the compiler judge them, and ranks them.

It has three phases. Layouts are compiled as far as partitioning, each with all the constraints that hold the
compiler to it. The best then lose the constraints that they do not need. The finalists are compiled in full.
"""

import math
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from .._compile.change import Change
from .._compile.stage import Stage
from .._errors import ShardvizError
from .._model import Frame
from .._report.core import ReportCore
from .._run.progress import Progress, shown_progress
from .._words import counted
from .candidate import Candidate, rank
from .planner.space import Space, pinned_names
from .ranking import Ranking
from .trials import Clock, Trial, checked_budget, run_trials

# The shares of the budget after which no further layout is started, and no further constraint is dropped.
_LAYOUTS_UNTIL = 0.45
_SIMPLIFYING_UNTIL = 0.65
# A peak that was estimated this far over the capacity may still fit, by the hardware's own compiler.
_MAY_STILL_FIT = 1.2

_Trials = Iterable[tuple[Candidate, Trial]]


@dataclass(frozen=True)
class Effort:
    """Where a search ends if its time does not run out first."""

    layouts: int = 40
    # It gives up on layouts after this many in a row have not beaten the best.
    patience: int = 12
    finalists: int = 3


def search(report: ReportCore, budget: float, pin: str | Iterable[str], pin_mesh: bool) -> Ranking:
    """What `Report.search` does."""
    prepared = Search(report, budget, pin, pin_mesh)
    with shown_progress() as progress:
        return prepared.run(progress)


def why_not_searchable(report: ReportCore) -> str | None:
    """Why a search cannot start from this report, or None if it can."""
    if report.subject is None:
        return (
            "A search compiles the program again, and this report shows a compile that has already happened. "
            "Explore the function, its Lowered, or its StableHLO."
        )
    mesh = report.stages.given.mesh
    if mesh is None or mesh.size < 2 or not mesh.named:
        return (
            "A search needs a mesh of several devices, with named axes. Put an argument on one: "
            "`NamedSharding(mesh, P())` is enough."
        )
    if report.hardware is None:
        return (
            'A search needs hardware, to price each plan. Name it with `report.on("h100").search()`, or with '
            '`sv.simulate_devices(n, hardware="h100")`.'
        )
    return None


class Search:
    """One search. Another thread may set `stop`, and `run` then returns what it has."""

    def __init__(
        self,
        report: ReportCore,
        budget: float,
        pin: str | Iterable[str] = (),
        pin_mesh: bool = False,
        effort: Effort | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        checked_budget(budget)
        self._pin = list(pin) if isinstance(pin, Iterable) and not isinstance(pin, str) else [pin]
        if isinstance(pin, dict) or not all(isinstance(name, str) for name in self._pin):
            raise ShardvizError(
                "pin= takes names of arguments or results, such as `pin=['tokens']`. They keep the specs that "
                "they have: to pin another spec, search from `report.what_if(...)`."
            )
        if cause := why_not_searchable(report):
            raise ShardvizError(cause)
        self._clock = Clock(budget, stop)
        pinned_names(report.program, self._pin)
        self._report, self._pin_mesh, self._effort = report, pin_mesh, effort or Effort()
        self._tried: list[Candidate] = []
        self._finalists: set[Candidate] = set()
        self._compiled = 0
        self._since_the_best = 0

    def run(self, progress: Progress = lambda doing, done: None) -> Ranking:
        """Searches, and returns the ranking. An interrupt returns it early."""
        assert self._report.hardware
        self._progress = progress
        progress("Finding the program's dimensions", 0)
        self._space = Space(self._report, self._report.hardware, self._pin, self._pin_mesh)
        self._start = self._space.candidate("the starting plan", Trial(change=self._space.start))
        try:
            self._measure_start()
            self._try_layouts()
            self._drop_needless_constraints()
            self._measure_start()
            while self._clock.left and self._next_finalist():
                self._compile_finalists()
            own = Trial(self._report, is_lenient=True, is_ours=False)
            self._phase("Compiling the starting plan", [(self._start, own)], lambda *_: self._measure_start())
        except KeyboardInterrupt:
            self._clock.stop.set()
        return Ranking(self._finished, self._notes(), self._start)

    @property
    def _finished(self) -> list[Candidate]:
        """The candidates that have a result, in the order of the ranking. The starting plan wins a tie."""
        return sorted((c for c in (self._start, *self._tried) if c.trial.is_over), key=rank)

    @property
    def _best(self) -> Candidate | None:
        """The fastest candidate so far that fits."""
        return next((candidate for candidate in self._finished if candidate.fits), None)

    def _measure_start(self) -> None:
        """Gives the starting plan its figures. Until its own compile ends, its partitioned module stands in."""
        is_compiled = self._report.compile.wait(0, Stage.OPTIMIZED)
        if is_compiled or self._start.core is None:
            report = self._report if is_compiled else self._report.provisional()
            self._start.trial = Trial(report, is_lenient=True)
            self._start.trial.measure()

    def _phase(self, doing: str, trials: _Trials, finish: Callable[[Candidate, Trial], object]) -> None:
        """Runs trials until there are no more or the time is up, and shows the progress."""

        def tick() -> None:
            clock = self._clock
            done = clock.elapsed / clock.seconds if clock.seconds < math.inf else 0
            self._progress(f"{doing}: {counted(self._compiled, 'plan')} compiled", min(1, done))

        run_trials(trials, finish, self._clock, tick)

    def _has_time(self, share: float) -> bool:
        """Whether less than this share of the budget is spent."""
        return self._clock.left > 0 and self._clock.elapsed < share * self._clock.seconds

    def _try_layouts(self) -> None:
        """Compiles proposals as far as partitioning, until they stop getting better."""

        def trials() -> _Trials:
            for number in range(self._effort.layouts):
                is_patient = self._since_the_best < self._effort.patience
                if number and not (self._has_time(_LAYOUTS_UNTIL) and is_patient):
                    return
                best = self._best
                # While nothing fits, every other layout is chosen for its memory.
                smallest = best is None and self._compiled > 0 and number % 2 == 1
                proposal = self._space.next(best.seconds if best else None, smallest=smallest)
                if proposal is None:
                    return
                trial = Trial.start(self._report, proposal.change, Stage.PARTITIONED)
                self._tried.append(self._space.candidate(self._unused_name(proposal.name), trial))
                yield self._tried[-1], trial

        def finish(candidate: Candidate, _: Trial) -> None:
            self._compiled += 1
            self._since_the_best = 0 if candidate is self._finished[0] else self._since_the_best + 1

        self._phase("Trying layouts", trials(), finish)

    def _unused_name(self, name: str) -> str:
        """The name, with a number after it if a candidate has it already."""
        taken = {candidate.name for candidate in self._tried}
        numbered = (name + f" ({number})" * (number > 1) for number in range(1, len(taken) + 2))
        return next(each for each in numbered if each not in taken)

    def _drop_needless_constraints(self) -> None:
        """Tries the best few with no added constraint. Then the best drops them by halves, quarters and so on."""
        leaders = [c for c in self._finished if c.core and c is not self._start][: self._effort.finalists]
        # Each is held to its first figures, so that small losses do not add up.
        first = {candidate: candidate.trial.costs for candidate in leaders}

        def finish(candidate: Candidate, trial: Trial) -> None:
            self._compiled += 1
            if trial.costs and (costs := first[candidate]) and trial.costs.is_as_good_as(costs):
                vars(candidate).update(vars(self._space.candidate(candidate.name, trial)))

        def try_without(dropped: Mapping[Candidate, list[Frame]]) -> None:
            trials = (
                (candidate, Trial.start(self._report, _without(candidate, frames), Stage.PARTITIONED))
                for candidate, frames in dropped.items()
                if frames and self._has_time(_SIMPLIFYING_UNTIL)
            )
            self._phase("Dropping needless constraints", trials, finish)

        try_without({candidate: _added(candidate) for candidate in leaders})
        if not (best := next((c for c in self._finished if c in leaders), None)):
            return
        size = len(_added(best))
        while size > 1 and len(added := _added(best)[::-1]) > 1:
            size = (min(size, len(added)) + 1) // 2
            # Later constraints go first, since what comes early in a program decides what follows.
            for start in range(0, len(added), size):
                if len(_added(best)) > len(frames := added[start : start + size]):
                    try_without({best: frames})

    def _next_finalist(self) -> Candidate | None:
        """One of the first few, or one that is faster than the best and may fit after all."""
        finished, best = self._finished, self._best
        for place, candidate in enumerate(finished):
            if candidate.core and candidate is not self._start and candidate not in self._finalists:
                memory = candidate.core.memory
                may_fit = (memory.peak or 0) <= _MAY_STILL_FIT * (memory.capacity or 0)
                is_faster = best is None or (candidate.seconds or 0) < (best.seconds or 0)
                is_open = memory.backend != "cpu" and may_fit and is_faster
                if place == 0 or is_open or (candidate.fits and place < self._effort.finalists):
                    return candidate
        return None

    def _compile_finalists(self) -> None:
        """Compiles the finalists in full. One keeps its early figures if the time runs out first."""

        def trials() -> _Trials:
            while candidate := self._next_finalist():
                self._finalists.add(candidate)
                yield candidate, Trial.start(self._report, candidate.trial.change, Stage.FINISHED)

        self._phase("Compiling the finalists", trials(), lambda own, trial: setattr(own, "trial", trial))

    def _notes(self) -> list[str]:
        """What limited the search, and what it tried."""
        notes = self._space.notes()
        if self._clock.stop.is_set():
            notes.insert(0, f"Stopped after {self._clock.elapsed:.0f} s.")
        elif not self._has_time(_LAYOUTS_UNTIL):
            notes.insert(
                0, f"The budget of {self._clock.seconds:g} s limited the search. A larger one tries more."
            )
        compiler = self._report.stages.compiler
        return notes + ([compiler.note] if compiler and compiler.note else [])


def _added(candidate: Candidate) -> list[Frame]:
    """The expressions that a candidate wraps in a constraint."""
    return [frame for frame, sharding in candidate.trial.change.wrapped.items() if sharding]


def _without(candidate: Candidate, frames: list[Frame]) -> Change:
    """A candidate's change, with no constraint around these expressions."""
    change = candidate.trial.change
    return replace(change, wrapped={**change.wrapped, **dict.fromkeys(frames)})
