"""Tries changes to a program on the compiler, and finds the smallest that recovers the most."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..._analysis.rules import Finding
from ..._compile.change import Change
from ..._compile.stage import Stage
from ..._report.core import ReportCore
from ..._report.costs import Costs
from ..._xla.worker import WorkerKilled
from ..trials import Clock, Trial, run_trials
from .annotations import Annotation, Annotations
from .gap import gap_of, lost_share
from .moves import Move, Moves
from .suggestions import suggestions
from .verdict import gain, shows_in_no_figure

# The hunt ends after so many trials in a row have found nothing better: the first if the best so far loses less than
# `_LITTLE_LEFT` of its step, and else the second. A trial that JAX refuses costs little, and counts for less.
_PATIENCE, _MOST_IN_VAIN, _LITTLE_LEFT, _REFUSED = 6, 20, 0.1, 0.4
# The rest of the time is for compiling the best in full.
_TRYING_SHARE = 0.7
_FINALISTS = 3
# A smaller change is preferred if it gains this much less. Of a large gain it may lose a tenth, up to the second figure.
_AS_GOOD, _NEARLY_AS_GOOD = 0.03, 0.08
# After a trial, moves of the same annotations are put off by the first factor, or brought forward by the second.
_AFTER_A_MISS, _AFTER_A_HIT = 0.8, 3.0
# A new constraint treats the place where a cost lands, so it counts as this many changed annotations.
_NEW_CONSTRAINT = 4


@dataclass(eq=False)
class Attempt:
    """A change, with what the compiler made of it."""

    change: Change
    touched: set[Annotation]
    move: Move | None = None
    gain: float = -math.inf
    costs: Costs | None = None
    report: ReportCore | None = None

    @property
    def size(self) -> int:
        """The number of things that the user would edit."""
        return max(1, len(self.touched)) + _NEW_CONSTRAINT * len(self.change.wrapped)


class Improvement(NamedTuple):
    """A change that the compiler has confirmed, with the reports before and after it."""

    before: ReportCore
    after: ReportCore
    change: Change


class Hunt:
    """One search for the one change that helps most.

    Args:
        report: The program.
        findings: Those of its findings to suspect first.
        clock: When to stop.
        tick: Is called again and again while trials run.
        only_suggested: Whether to try just the changes that the findings' rules name.
    """

    def __init__(
        self,
        report: ReportCore,
        findings: Sequence[Finding],
        clock: Clock,
        tick: Callable[[], None],
        only_suggested: bool = False,
    ) -> None:
        assert report.subject
        self._report, self._findings, self._clock, self._tick = report, findings, clock, tick
        self._started = clock.elapsed
        self.annotations = Annotations(report)
        self._moves: list[Move] = []
        # With no figure to go by, only what the rule itself suggests can be told from a change that does nothing.
        if not (only_suggested or shows_in_no_figure(findings)):
            can_drop = not report.subject.has_explicit_axes
            self._moves = Moves(self.annotations, gap_of(report, findings), can_drop).all()
        self._all_moves, self._brought_forward = self._moves[:], set[Move]()
        small = report.subject.folded()
        self._small = (
            ReportCore(small.compile(report.hardware, Stage.PARTITIONED), small) if small else report
        )
        self._start = self._small if small else report.provisional()
        self.attempts: list[Attempt] = []
        self._since_the_best, self._patience = 0.0, _MOST_IN_VAIN
        # Whether it has tried all that it meant to.
        self.is_complete = False

    def best(self, accepts: Callable[[ReportCore], bool]) -> Improvement | None:
        """The best change whose report `accepts` takes once it is compiled in full, as far as time allows."""
        self._run(self._to_try(), Stage.PARTITIONED)
        waiting = [one for one in self.attempts if one.gain > -math.inf or _shows_only_in_full(one.change)]
        for _ in range(_FINALISTS):
            if not waiting:
                break
            least = _least_as_good(max(one.gain for one in waiting))
            early = min((one for one in waiting if one.gain >= least), key=self._likelihood)
            waiting.remove(early)
            final = replace(early, gain=-math.inf, costs=None, report=None)
            self._run([final], Stage.FINISHED)
            if not self._clock.left and not final.report:
                self.is_complete = False
                # The figures of the partitioned module will do, if they are of the whole program.
                final = early if self._small is self._report else final
            if final.report and final.gain > -math.inf and accepts(final.report):
                return Improvement(self._report, final.report, final.change)
        return None

    def _likelihood(self, attempt: Attempt) -> tuple[int, float, float]:
        """Sorts changes that are as good: the smallest first, and then the one that makes the annotations agree best."""
        nearby = (move for move in self._all_moves if move.specs.keys() == attempt.touched)
        alike = (move for move in nearby if self.annotations.change(move.specs) == attempt.change)
        return attempt.size, -next((move.agreement for move in alike), 0), -attempt.gain

    def _to_try(self) -> Iterator[Attempt]:
        """The attempts in order. Each is chosen when a worker is free, by the results so far."""
        advised = [
            change
            for found in self._findings
            for change in suggestions(self._report, self.annotations, found)
        ]
        # What a rule names goes first, and a new constraint after the likeliest moves.
        advised.sort(key=lambda change: bool(change.wrapped))
        deadline = self._started + _TRYING_SHARE * (self._clock.seconds - self._started)
        while self._clock.elapsed < deadline:
            is_patient = self._since_the_best < self._patience
            move = max(self._moves, key=lambda move: move.promise, default=None) if is_patient else None
            if advised and (not move or not advised[0].wrapped or len(self.attempts) >= _PATIENCE):
                change, move = advised.pop(0), None
            elif move:
                self._moves.remove(move)
                change = self.annotations.change(move.specs)
            else:
                self.is_complete = True
                return
            if all(change != one.change for one in self.attempts):
                self.attempts.append(Attempt(change, self.annotations.touched_by(change), move))
                yield self.attempts[-1]

    def _run(self, attempts: Iterable[Attempt], until: Stage) -> None:
        """Compiles the attempts as far as a stage, and gives each its costs and its gain."""
        is_early = until == Stage.PARTITIONED
        tried = self._small if is_early else self._report

        def finish(attempt: Attempt, trial: Trial) -> None:
            error = trial.error or (trial.report and trial.report.stages.error)
            if isinstance(error, WorkerKilled):
                # "No fix" would be a guess.
                raise error
            before, attempt.costs = (self._start if is_early else self._report).costs, trial.costs
            if trial.costs and tried is not self._report:
                before, attempt.costs = self._report.costs, self._report.costs.scaled(before, trial.costs)
            if attempt.costs:
                attempt.report, attempt.gain = trial.report, gain(self._findings, before, attempt.costs)
            if is_early:
                self._learn(attempt)

        trials = ((attempt, Trial.start(tried, attempt.change, until)) for attempt in attempts)
        run_trials(trials, finish, self._clock, self._tick)

    def _learn(self, attempt: Attempt) -> None:
        """Brings forward the moves that are like a new best, and puts off those that are like a miss."""
        most = max((one.gain for one in self.attempts if one is not attempt), default=-math.inf)
        is_hit = attempt.gain > max(most, 0) + _AS_GOOD
        self._since_the_best = 0 if is_hit else self._since_the_best + (1 if attempt.costs else _REFUSED)
        if is_hit and attempt.report and attempt.costs:
            is_done = attempt.size == 1 and lost_share(attempt.report) < _LITTLE_LEFT
            self._patience = _PATIENCE if is_done and not attempt.costs.is_over else _MOST_IN_VAIN
        for move in self._moves:
            has_edit = bool(attempt.move and move.edit & attempt.move.edit)
            if is_hit and (has_edit or move.specs.keys() <= attempt.touched):
                move.promise *= 1 if move in self._brought_forward else _AFTER_A_HIT
                self._brought_forward.add(move)
            elif move.specs.keys() == attempt.touched:
                move.promise *= _AFTER_A_MISS
        # A report takes much memory, and only the best are of further use.
        for one in self.attempts:
            one.report = one.report if one.gain >= _least_as_good(max(most, attempt.gain)) else None


def _least_as_good(best: float) -> float:
    """The least gain that counts as no worse than the best."""
    return best - max(_AS_GOOD, min(_NEARLY_AS_GOOD, best / 10))


def _shows_only_in_full(change: Change) -> bool:
    """A donation shows its worth when buffers are assigned, and an optimization level when ops are scheduled."""
    return bool(change.donated or change.level)
