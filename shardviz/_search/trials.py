"""The trial loop: compiles changed programs side by side, and measures each. Fixes, sweeps and search all use it."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from .._compile.change import Change
from .._compile.stage import Stage
from .._errors import ShardvizError
from .._report.core import ReportCore
from .._report.costs import Costs
from .._xla.pool import POOL
from .patching.sameness import computation_of

T = TypeVar("T")
_POLL_SECONDS = 0.02


@dataclass(eq=False)
class Trial:
    """One compile. When it is over it has `costs`, or else an `error` and no report."""

    report: ReportCore | None = None
    error: Exception | None = None
    costs: Costs | None = None
    # What it tries, against the report that it started from.
    change: Change = field(default_factory=Change)
    # The stage that its figures need.
    until: Stage = Stage.OPTIMIZED
    # Whether the partitioned module will do if the compile fails after it.
    is_lenient: bool = False
    # False for a report that the user also holds, whose compile must go on if the loop stops.
    is_ours: bool = True

    @classmethod
    def start(cls, report: ReportCore, change: Change, until: Stage) -> "Trial":
        """Starts compiling the report's program with the change. JAX or the module's editor may refuse that."""
        # Where the program itself does not compile beyond partitioning here, no change is to blame for that.
        trial = cls(change=change, until=min(until, Stage.OPTIMIZED), is_lenient=bool(report.stages.error))
        try:
            changed = report.changed(change, until)
            if _computes_otherwise(changed):
                raise ShardvizError("With these specs a `shard_map` computes something else.")
            trial.report = changed
        except ShardvizError as error:
            # The traceback would keep the refused report alive, and its compile running.
            trial.error = error.with_traceback(None)
        return trial

    @property
    def is_over(self) -> bool:
        return bool(self.costs or self.error)

    def wait(self, seconds: float) -> bool:
        """Whether the compile is far enough, within that time."""
        return self.report is None or self.report.compile.wait(seconds, self.until)

    def measure(self) -> None:
        """Works out the costs, or takes the error that ended the compile."""
        if self.report is None:
            return
        stages = self.report.stages
        has_figures = stages.dumps().last or (self.is_lenient and stages.partitioned)
        try:
            if stages.error and not has_figures:
                self.report, self.error = None, stages.error
            else:
                self.costs = self.report.costs
        except ShardvizError as error:
            self.report, self.error = None, error


def _computes_otherwise(changed: ReportCore) -> bool:
    """Whether tracing again has changed more than shardings. A `shard_map`'s body sees the sizes of its own part."""
    subject = changed.subject
    if not (subject and (base := subject.base) and subject.call is not base.call):
        return False
    has_map = any(op.role == "manual-computation" for op in base.given.ops)
    return has_map and computation_of(subject.given) != computation_of(base.given)


def checked_budget(budget: float) -> float:
    """The seconds that the user allows, or an error if they are no number above 0."""
    if isinstance(budget, bool) or not isinstance(budget, int | float) or not budget > 0:
        raise ShardvizError(f"budget= takes a number of seconds above 0, not {budget!r}.")
    return budget


class Clock:
    """Says when to stop: at a deadline, or when another thread sets `stop`."""

    def __init__(self, seconds: float = math.inf, stop: threading.Event | None = None) -> None:
        self.seconds = seconds
        self.stop = stop or threading.Event()
        self._started = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def left(self) -> float:
        return 0.0 if self.stop.is_set() else max(0.0, self.seconds - self.elapsed)


def run_trials(
    trials: Iterable[tuple[T, Trial]],
    finish: Callable[[T, Trial], object],
    clock: Clock,
    tick: Callable[[], None],
) -> None:
    """Takes the next trial whenever a worker is free, and once it is measured gives it to `finish`, with its owner.

    Those still running when the clock stops are cancelled. `trials` is read lazily, so a generator can use the
    results so far to choose what it starts next. Everything happens in the caller's thread, where JAX's and Flax's
    contexts are, and where an interrupt lands.
    """
    waiting, running = iter(trials), dict[Trial, T]()
    try:
        while clock.left:
            tick()
            if done := next((trial for trial in running if trial.wait(0)), None):
                done.measure()
                finish(running[done], done)
                del running[done]
            elif len(running) < POOL.size and (started := next(waiting, None)):
                owner, trial = started
                running[trial] = owner
            elif running:
                next(iter(running)).wait(_POLL_SECONDS)
            else:
                return
    finally:
        for trial in running:
            if trial.is_ours and trial.report:
                trial.report.stages.job.cancel()
