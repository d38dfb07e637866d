"""The part of the Findings tab that finds causes by trying changes."""

from msgspec import Struct

from ..._search.fixes.diagnosis import Diagnosis, can_be_tried, has_large_gap
from ..._words import counted
from ..protocol import endpoint
from ..report_view import ReportView
from ..task import Doing, Task
from .findings import FindingCard
from .panel import Panel

# Longer than in Python, since nothing waits for it and it has a Stop button.
_SECONDS = 180


class Diagnosed(Struct):
    """The findings after a diagnosis, with a sentence on what it tried."""

    findings: list[FindingCard]
    summary: str


class DiagnosisState(Struct):
    """`is_due` asks the front end to start it."""

    can_start: bool
    is_due: bool
    progress: Doing | None
    result: Diagnosed | None


class DiagnosisPanel(Panel):
    """Answers the requests named `diagnosis.<method>`. The event "diagnosis.changed" says that `state` has changed."""

    def __init__(self, view: ReportView) -> None:
        super().__init__(view)
        self._task = Task("diagnosis", "diagnosis", view.session.notify)
        self._result: Diagnosed | None = None
        self._was_due = False

    @endpoint
    def state(self) -> DiagnosisState:
        """Only one view is told that it is due. A what-if is the user's own experiment, and is left alone."""
        report = self._report
        is_due = not (report.change or self._was_due) and has_large_gap(report)
        # Another view may have asked while the gap was worked out.
        is_due = is_due and not self._was_due
        self._was_due |= is_due
        doing = self._task.doing.get(self._view.number)
        return DiagnosisState(can_be_tried(report), is_due, doing, self._result)

    @endpoint
    def start(self) -> None:
        """Diagnoses, and returns when that is over."""
        view, self._was_due = self._view, True
        with self._task.running(view.number) as progress:
            progress("Trying suspects", 0.0)
            diagnosis = Diagnosis(self._report, _SECONDS, self._task.stop)
            view.selections.diagnosed = findings = diagnosis.run(progress)
            ready = [found for found, fix in zip(diagnosis.cured, diagnosis.fixes) if fix.patched.is_known]
            cards = [FindingCard(finding, view, finding in ready) for finding in findings]
            self._result = Diagnosed(cards, _summary(diagnosis))

    @endpoint
    def stop(self) -> None:
        """Ends the diagnosis, which keeps what it has found."""
        self._task.stop.set()


def _summary(diagnosis: Diagnosis) -> str:
    """What was tried, and what came of it."""
    if not diagnosis.trials and diagnosis.is_complete:
        return "Nothing was tried: no finding and no large share of the step points to a spec."
    found = counted(len(diagnosis.fixes), "cause") if diagnosis.fixes else "no cause"
    early = " It stopped before it had tried all its suspects." * (not diagnosis.is_complete)
    return f"Tried {counted(diagnosis.trials, 'change')} on the compiler, and found {found}.{early}"
