"""The programs of a dry run, in the order of their calls, and the job's memory over them."""

from ..._analysis.rules import Finding
from ..._job.job import DryJob, Period
from ..._job.summary import main_sentence, peak_sentence, period_label
from ..._model.source import place_label, with_cell_names
from ..._words import byte_size, duration
from ..protocol import Answer, saved_endpoint
from ..report_view import OpenReports
from .panel import Panel


class JobPeriod(Answer):
    """A program with its `report`, or the arrays between two programs. `shares` are of the chart's width."""

    def __init__(self, period: Period, job: DryJob, session: OpenReports, scale: int) -> None:
        program, peak = period.program, period.peak or 0
        self.label: str = with_cell_names(period_label(period))
        self.report: int | None = (
            None if program is None else 0 if program is job.main else session.adopt(program.report)
        )
        self.calls: int = period.calls
        self.seconds: str = duration(program.report.estimate.seconds) if program else ""
        self.peak: str = byte_size(period.peak)
        self.other: str = byte_size(period.other)
        # That of other arrays, and that of the program itself.
        self.shares: tuple[float, float] = period.other / scale, (peak - period.other) / scale
        self.is_too_large: bool = bool(job.hardware and peak > job.hardware.usable_memory)
        self.problems: int = sum(f.severity == "problem" for f in program.report.findings) if program else 0


class JobFinding(Answer):
    def __init__(self, finding: Finding) -> None:
        self.severity: str = finding.severity
        self.title: str = finding.title
        self.message: str = with_cell_names(finding.message)
        self.advice: str = finding.advice
        self.places: list[str] = list(map(place_label, finding.sources))


class JobOverview(Answer):
    """The whole job."""

    def __init__(self, job: DryJob, session: OpenReports) -> None:
        capacity = job.hardware.usable_memory if job.hardware else 0
        scale = max(capacity, *(period.peak or 0 for period in job.periods), 1)
        self.summary: str = with_cell_names(peak_sentence(job))
        self.main: str = main_sentence(job)
        self.periods: list[JobPeriod] = [JobPeriod(period, job, session, scale) for period in job.periods]
        # Where the capacity is in the chart, and how much it is.
        self.capacity: tuple[float, str] | None = (
            (capacity / scale, byte_size(capacity)) if capacity else None
        )
        self.findings: list[JobFinding] = list(map(JobFinding, job.own_findings))
        self.warnings: list[str] = list(map(with_cell_names, job.own_warnings))
        self.has_failed: bool = job.error is not None


class JobPanel(Panel):
    @saved_endpoint
    def overview(self) -> JobOverview | None:
        """None unless the report is the step of a dry run."""
        return JobOverview(self._report.job, self._view.session) if self._report.job else None
