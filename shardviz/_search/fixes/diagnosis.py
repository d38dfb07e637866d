"""`report.diagnose` and `finding.fix`: from the changes that trials have confirmed to findings and fixes."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from ..._analysis.phrases import sentence
from ..._analysis.rules import Finding
from ..._analysis.rules.judge import GUESS
from ..._analysis.rules.thresholds import PROBLEM_SHARE
from ..._compile.change import Change
from ..._errors import ShardvizError
from ..._model import Op, Source
from ..._report.core import Origin, ReportCore
from ..._report.costs import BEARABLE
from ..._report.finding_identity import is_same
from ..._run.progress import Progress, shown_progress
from ..._words import counted
from ..printing.words import ChangeInWords
from ..trials import Clock, checked_budget
from .fix import Fix
from .gap import lost_share
from .hunt import Hunt, Improvement
from .suggestions import advised
from .verdict import in_words, is_relieved, new_problems

KIND, TITLE = "costly-annotation", "Another spec makes the step faster"
_MOST_CAUSES, _TRYING_SHARE = 4, 0.7
# One mistake can hide another, so a fix may go on to the problem that its first change brings to light.
_MOST_STEPS = 2
# With no finding to cure, a change must save this long. In a toy program, splitting nothing is always fastest.
_LEAST_SECONDS = 50e-6
# Where no rule sees a problem, a smaller gain than this is within the estimate's error, and only a note.
_PROBLEM_GAIN = 1 / 8
# The explorer diagnoses by itself from this share of the step, and this much lost time.
LARGE_GAP, _NOTICED_SECONDS = 1 / 4, 1e-3


def can_be_tried(report: ReportCore) -> bool:
    """Whether the program can be compiled again with a change."""
    return (
        report.subject is not None
        and report.stages.partitioned is not None
        and report.program.mesh is not None
    )


def has_large_gap(report: ReportCore) -> bool:
    """Whether the program does not fit its hardware, or loses much of a step that is not tiny."""
    if not (can_be_tried(report) and report.estimate.seconds):
        return False
    lost = lost_share(report)
    return report.costs.is_over or (lost >= LARGE_GAP and lost * report.estimate.seconds >= _NOTICED_SECONDS)


def _is_curable(finding: Finding) -> bool:
    """Whether it is about a cost. No spec mends a wrong result, or a mesh that cannot be made."""
    rank = finding._evidence.gate.ranks_as
    return rank is None or 0 < rank < 1


def _estimated(report: ReportCore) -> ReportCore:
    """The report without its profile, since trials have only estimates to compare."""
    if not report.measured:
        return report
    return ReportCore(report.compile, report.subject, report.origin, report.analysis)


def _change_of(steps: Sequence[Improvement]) -> Change:
    """The changes of these steps, as one."""
    return reduce(Change.then, (step.change for step in steps), Change())


def _fix(report: ReportCore, steps: Sequence[Improvement], cured: Sequence[Finding]) -> Fix:
    """The fix that makes these steps."""
    after = steps[-1].after
    changed = ReportCore(after.compile, after.subject, Origin(report, _change_of(steps)), after.analysis)
    return Fix(changed, lambda patched: in_words(cured, report.costs, patched.costs))


def find_fix(report: ReportCore, finding: Finding) -> Fix | None:
    """The best change that cures one finding."""
    if report.subject is None or report.stages.partitioned is None or not _is_curable(finding):
        return None
    start, steps, clock = _estimated(report), list[Improvement](), Clock()
    current, aims = start, [finding]
    while aims and len(steps) < _MOST_STEPS:
        # Where the advice names its one change, such as a flag, the fix is that change.
        hunt = Hunt(current, aims[:1], clock, lambda: None, bool(aims[0]._evidence.change))
        if not (step := hunt.best(partial(is_relieved, aims[0]))):
            break
        steps.append(step)
        current = step.after
        left = [f for f in current.findings if is_same(f, finding) and f.severity == "problem"]
        aims = list(filter(_is_curable, [*left, *new_problems(start, current)]))
    return _fix(report, steps, [finding]) if steps else None


def diagnose(report: ReportCore, budget: float) -> list[Finding]:
    """What `Report.diagnose` does."""
    with shown_progress() as progress:
        return Diagnosis(report, budget).run(progress)


@dataclass
class _Cause:
    """What one mistake does: the findings that go with it, and the steps that cure it."""

    cured: list[Finding]
    steps: list[Improvement]


class Diagnosis:
    """One diagnosis. Another thread may set `stop`, and `run` then returns what it has."""

    def __init__(self, report: ReportCore, budget: float, stop: threading.Event | None = None) -> None:
        self._clock = Clock(checked_budget(budget), stop)
        if report.subject is None:
            raise ShardvizError(
                "A diagnosis compiles the program again, and this report shows a compile that has already happened. "
                "Explore the function, its Lowered, or its StableHLO."
            )
        self._report = report
        # Where there is source to patch, the rest of the time is for that.
        self._trying = Clock(budget * (_TRYING_SHARE if report.subject.entry else 1), self._clock.stop)
        self._causes: list[_Cause] = []
        self._hunts: list[Hunt] = []
        self._was_cut_short = False
        # The lines that the patches so far edit. A later patch has those too.
        self._places: set[Source] = set()
        # The last fix has the changes of all.
        self.fixes: list[Fix] = []
        # The findings that have those fixes.
        self.cured: list[Finding] = []

    @property
    def trials(self) -> int:
        return sum(len(hunt.attempts) for hunt in self._hunts)

    @property
    def _done(self) -> float:
        """For a progress bar. Most diagnoses end after ten or twenty trials, long before their budget does."""
        return min(1, max(self._clock.elapsed / self._clock.seconds, 0.8 * self.trials / (self.trials + 8)))

    @property
    def is_complete(self) -> bool:
        """Whether it has tried all that it meant to."""
        return not self._was_cut_short and all(hunt.is_complete for hunt in self._hunts)

    @property
    def _unexplained(self) -> list[Finding]:
        """The report's findings that go with none of the causes so far."""
        explained = {finding for cause in self._causes for finding in cause.cured}
        return [finding for finding in self._report.findings if finding not in explained]

    def run(self, progress: Progress = lambda doing, done: None) -> list[Finding]:
        """Hunts for one cause after another, and returns the findings. An interrupt returns them early."""
        report, clock = self._report, self._trying
        if not can_be_tried(report):
            return list(report.findings)

        def tick() -> None:
            progress(f"Trying suspects: {counted(self.trials, 'change')} compiled", self._done)

        try:
            current = _estimated(report)
            while clock.left and len(self._causes) < _MOST_CAUSES:
                if not (step := self._next_step(current, tick)):
                    break
                self._note(step)
                current = step.after
        except KeyboardInterrupt:
            clock.stop.set()
        self._was_cut_short = not clock.left
        progress("Looking for the place in your source", max(0.8, self._done))
        rest = list(map(self._not_cured, self._unexplained))
        self.cured = list(map(self._finding, self._causes))
        return sorted([*self.cured, *rest], key=lambda found: found.severity != "problem")

    def _next_step(self, current: ReportCore, tick: Callable[[], None]) -> Improvement | None:
        """The change that helps a program most, if it has much to gain."""
        aims = [
            f for f in current.findings if _is_curable(f) and (f.severity == "problem" or f._evidence.change)
        ]
        # After a first cause, what is left must be large.
        least = LARGE_GAP if self._hunts else PROBLEM_SHARE
        if not aims and (current.hardware is None or lost_share(current) < least):
            return None

        def counts(after: ReportCore) -> bool:
            return _is_clearly_faster(current, after) or any(is_relieved(aim, after) for aim in aims)

        self._hunts.append(hunt := Hunt(current, aims, self._trying, tick))
        return hunt.best(counts)

    def _note(self, step: Improvement) -> None:
        """Makes a step a cause, or a part of the last one if it only finishes what that began."""
        cured = [
            found for found in self._unexplained if _is_curable(found) and is_relieved(found, step.after)
        ]
        last = self._causes[-1] if self._causes else None
        if last and not cured and any(found.severity == "problem" for found in step.before.findings):
            last.steps.append(step)
        else:
            self._causes.append(_Cause(cured, [step]))

    def _finding(self, cause: _Cause) -> Finding:
        """The one finding for a cause. It has the kind of the largest finding that the cure removes."""
        before, after = cause.steps[0].before, cause.steps[-1].after
        so_far = self._causes[: self._causes.index(cause) + 1]
        steps = [step for each in so_far for step in each.steps]
        fix = _fix(self._report, steps, [found for each in so_far for found in each.cured])
        self.fixes.append(fix)
        words = ChangeInWords(_change_of(cause.steps), before)
        patch = fix.patched.patch(self._clock)
        effect = in_words(cause.cured, before.costs, (patch.report if patch else after).costs)
        advice = f"{words.advice()} Compiled so{', after the fix above' * (len(so_far) > 1)}, it {effect}."
        # Not fitting is an effect, and says least of the cause.
        led = min(cause.cured, key=lambda found: found.kind == "does-not-fit", default=None)
        growth = after.costs.growth(before.costs)
        is_trade, is_large = growth.get("peak", 0) > BEARABLE, -growth.get("seconds", 0) >= _PROBLEM_GAIN
        is_problem = any(found.severity == "problem" for found in cause.cured) or (is_large and not is_trade)
        if led is None:
            moved = (before.estimate.wire_bytes or 0) - (after.estimate.wire_bytes or 0)
            led = Finding(KIND, "note", TITLE, "", "", (), (), max(0, moved))
        culprits = {one.telling_source if isinstance(one, Op) else one.name for one in led._evidence.culprits}
        is_as_blamed = not culprits.isdisjoint([*words.names, *words.sources]) or not words.subject()
        shows = f" It shows as: {led.title[:1].lower()}{led.title[1:]}." * bool(led.message)
        places = [place for place in (patch.places if patch else ()) if place not in self._places]
        self._places.update(places)
        return replace(
            led,
            severity="problem"
            if is_problem and (led.severity == "problem" or not led._evidence.change)
            else "note",
            message=led.message if is_as_blamed else f"{sentence(words.subject())} is the cause.{shows}",
            advice=advice,
            sources=tuple(dict.fromkeys([*places, *words.sources[:2], *led.sources]))[:4],
            values=tuple(dict.fromkeys([*words.names, *led.values * is_as_blamed])),
            _evidence=replace(led._evidence, subjects=[*words.things[:8], *led._evidence.subjects]),
            _find_fix=lambda _: fix,
        )

    def _not_cured(self, finding: Finding) -> Finding:
        """A finding that no change has cured. What the trials have refuted is taken out of its advice."""
        if not self._hunts or not _is_curable(finding):
            return finding
        first = self._hunts[0]
        named = finding._evidence.change or advised(self._report, first.annotations, finding)
        is_refuted = any(one.change == named and one.gain == -math.inf for one in first.attempts)
        if not (is_refuted or self.is_complete):
            return finding
        tried = f"Of {counted(self.trials, 'change')} to the specs that were compiled, none cures this."
        is_about_code = not named and not finding._evidence.is_about_specs and GUESS in finding.advice
        advice = f"{tried} {finding.advice}" if is_about_code else tried
        # What no other layout does better, and no rule knows a cure for, is the price of the plan.
        is_price = self.is_complete and finding._evidence.is_about_specs and finding.kind == "large-cost"
        return replace(finding, advice=advice, severity="note" if is_price else finding.severity)


def _is_clearly_faster(before: ReportCore, after: ReportCore) -> bool:
    """Whether a change is worth a finding of its own."""
    old, new = before.costs.seconds or 0, after.costs.seconds or 0
    return old - new >= max(_LEAST_SECONDS, PROBLEM_SHARE * old)
