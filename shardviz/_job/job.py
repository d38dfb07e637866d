"""A finished dry run: its programs, its peak and its findings."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from .._analysis.cost.memory import Memory
from .._analysis.rules import Finding
from .._lazy import once
from .._model import Source
from .._report.core import ReportCore
from .._words import byte_size
from .findings import JobChecks, job_finding
from .programs import JobProgram
from .recording import Moment, Recorder, place

# A program that only starts the job is not worth tuning below this.
_LONG_START_SECONDS = 60


class Period(NamedTuple):
    """Calls of one program in a row, or what lies between two programs. Sizes are the most on any one device."""

    program: JobProgram | None
    calls: int
    source: Source | None
    # None where the program's own peak is unknown.
    peak: int | None
    # The part of that which is not the program's.
    other: int


class DryJob:
    """What a script did.

    Args:
        name: The script's.
        record: What it did with JAX.
        error: Why it ended early, or None if it ended by itself or had called its step often enough.
        notes: What else the user should know.
    """

    def __init__(self, name: str, record: Recorder, error: str | None, notes: Sequence[str]) -> None:
        self.name, self.error, self._record, self._notes = name, error, record, notes
        self.programs = list(record.programs.values())
        self.hardware = self.programs[-1].report.hardware if self.programs else record.hardware

    @once
    def main(self) -> JobProgram | None:
        """The last program of the step, which is the function that works the most among those that look like one."""

        def rank(program: JobProgram) -> tuple[bool, ...]:
            function = program.function
            return (
                function.is_step and function.calls > 1,
                not function.is_evaluation,
                function.is_step,
                function.multiplies,
                function.rounds > 0,
            )

        def work(program: JobProgram) -> float:
            return (program.report.estimate.flops or 0) * max(1, program.function.calls)

        latest = [function.programs[-1] for function in self._record.functions.values() if function.programs]
        best = [program for program in latest if rank(program) == max(map(rank, latest))]
        # Only a tie waits for the compiles.
        return max(best, key=work) if len(best) > 1 else next(iter(best), None)

    @once
    def periods(self) -> list[Period]:
        """The job in order. Where a loop goes through the same programs again, each has its first place."""
        periods: dict[object, Period] = {}
        previous: object = None
        for moment in self._record.moments:
            new = _period(moment)
            key = moment.program or ("after", previous)
            previous, old = moment.program or previous, periods.get(key)
            fuller = max((old or new, new), key=lambda period: (period.peak is None, period.peak))
            periods[key] = fuller._replace(calls=new.calls + (old.calls if old else 0))
        uncalled = (
            Moment(program.source, 0, 0, 0, program) for program in self.programs if not program.calls
        )
        return [*periods.values(), *(_period(moment)._replace(calls=0) for moment in uncalled)]

    @once
    def fullest(self) -> Period | None:
        """Where the peak is. None if that of some program is unknown."""
        is_known = all(period.peak is not None for period in self.periods)
        return max(self.periods, key=lambda period: period.peak or 0, default=None) if is_known else None

    @property
    def peak(self) -> int | None:
        return self.fullest.peak if self.fullest else None

    @once
    def as_report(self) -> ReportCore | None:
        """`main`'s report with the job's peak, findings and warnings, for whatever compares or checks reports."""
        if self.main is None:
            return None
        main = self.main.report
        use = copy.copy(((self.fullest and self.fullest.program) or self.main).report.analysis.memory)
        use.peak = self.peak if self.error is None or (self.peak or 0) > (use.capacity or 0) else None
        whole = ReportCore(main.compile, main.subject, analysis=main.analysis, measured=main.measured)
        whole.memory = Memory(main.program, use)
        whole.findings = self.findings
        return whole

    @once
    def shown(self) -> ReportCore | None:
        """`main`'s report with the job attached, by which an explorer offers the other programs."""
        if self.main is None:
            return None
        main = self.main.report
        shown = ReportCore(main.compile, main.subject, analysis=main.analysis, measured=main.measured)
        shown.job = self
        return shown

    @once
    def own_findings(self) -> list[Finding]:
        """Those that no one program has."""
        found = JobChecks(self._record, self.main).findings() if self.main else []
        fullest, capacity = self.fullest, self.hardware.usable_memory if self.hardware else None
        is_said = fullest and _is_left_to_its_program(fullest)
        if fullest and fullest.peak and capacity and fullest.peak > capacity and not is_said:
            when = f"the arrays that are alive{place(fullest.source)} take {byte_size(fullest.peak)}"
            if fullest.program:
                when = (
                    f"`{fullest.program.function.name}` needs {byte_size(fullest.peak - fullest.other)}, and other "
                    f"arrays hold {byte_size(fullest.other)} meanwhile"
                )
            message = f"On one device {when}. It has {byte_size(capacity)} that a program can use."
            advice = "Delete the arrays that are no longer needed by then, or make them split."
            words, excess = ("The job does not fit in memory", message, advice), fullest.peak - capacity
            found.append(job_finding("does-not-fit", "problem", words, [fullest.source], excess))
        return sorted(found, key=lambda finding: finding.severity != "problem")

    @once
    def findings_by_program(self) -> dict[Finding, JobProgram]:
        """Those of the programs, `main`'s first. One that several have stands once.

        Time that is lost only while the job starts is a note.
        """
        found: dict[object, tuple[Finding, JobProgram]] = {}
        for program in sorted(self.programs, key=lambda program: program is not self.main):
            only_starts = program is not self.main and not program.function.is_step
            for finding in program.report.findings:
                is_cheap = only_starts and _costs_only_time(finding) and not _is_slow(program)
                rated = replace(finding, severity="note") if is_cheap else finding
                found.setdefault((finding.kind, finding.sources, finding.values), (rated, program))
        return dict(found.values())

    @once
    def findings(self) -> list[Finding]:
        """The job's and the programs', with problems before notes."""
        return sorted(
            [*self.own_findings, *self.findings_by_program], key=lambda found: found.severity != "problem"
        )

    @property
    def own_warnings(self) -> list[str]:
        """What the dry run itself lacks."""
        unseen = (
            [f"The script ended early, so its later programs are missing. {self.error}"] if self.error else []
        )
        return [*unseen, *["The script called no jitted function."] * (not self.programs), *self._notes]

    @property
    def warnings(self) -> list[str]:
        """Those, and the programs'."""
        theirs = (warning for program in self.programs for warning in program.report.warnings)
        return list(dict.fromkeys([*self.own_warnings, *theirs]))

    @property
    def is_fully_checked(self) -> bool:
        """Whether "no findings" means that there are none."""
        is_whole = self.error is None and bool(self.programs) and not self._record.has_too_many_programs
        return is_whole and all(program.report.compile.is_fully_checked for program in self.programs)


def _period(moment: Moment) -> Period:
    """One moment, with the program's own peak added to the arrays beside it."""
    if moment.program is None:
        return Period(None, 0, moment.source, moment.held, moment.held)
    own = moment.program.report.memory.peak
    peak = None if own is None else max(moment.held, moment.beside + own)
    return Period(moment.program, 1, moment.source, peak, (peak or 0) - (own or 0))


def _costs_only_time(finding: Finding) -> bool:
    """Whether it is about neither memory nor a wrong result."""
    evidence = finding._evidence
    return evidence.gate.ranks_as is None and not evidence.held


def _is_left_to_its_program(period: Period) -> bool:
    """Whether the program's own finding says all: it does not fit, or may fit even beside the other arrays."""
    if period.program is None or not period.program.report.costs.is_over:
        return False
    memory = period.program.report.memory
    assert memory.range and memory.capacity
    return memory.fits is False or memory.range[0] + period.other <= memory.capacity


def _is_slow(program: JobProgram) -> bool:
    """Whether all its calls take long, or memory is short in it, which repeated work may be the cause of."""
    seconds = (program.report.estimate.seconds or 0) * program.function.calls
    return seconds > _LONG_START_SECONDS or program.report.costs.is_over
