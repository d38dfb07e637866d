"""The Findings tab, and the progress of the compile that it waits for."""

from msgspec import Struct

from ..._analysis.rules import Finding
from ..._compile.stage import Stage
from ..._search.fixes.fix import Fix
from ..._words import byte_size
from ..protocol import Answer, Hyperlink, endpoint
from ..report_view import ReportView
from ..selection import CodeLine
from .panel import Panel
from .shown_change import ShownChange, written

# Those that the progress bar has a mark for.
_SHOWN_STAGES = (Stage.PROPAGATED, Stage.PARTITIONED, Stage.OPTIMIZED, Stage.FINISHED)
_MOST_VALUES = 4


class FindingCard(Answer):
    """`has_fix` says that its fix is known already."""

    def __init__(self, finding: Finding, view: ReportView, has_fix: bool = False) -> None:
        named = {value.name: value for value in (*view.report.program.inputs, *view.report.program.outputs)}
        self.select: Hyperlink = view.identify(finding)
        self.severity: str = finding.severity
        self.title: str = finding.title
        self.message: str = finding.message
        self.advice: str = finding.advice
        self.fixable: bool = view.report.stages.lowering is not None
        self.has_fix: bool = has_fix
        self.cost: str = byte_size(finding.cost)
        self.places: list[CodeLine] = list(map(view.place, finding.sources))
        self.values: list[tuple[str, Hyperlink]] = [
            (name, view.identify(named[name])) for name in finding.values[:_MOST_VALUES] if name in named
        ]
        self.more_values: int = len(finding.values[_MOST_VALUES:])


class FindingList(Answer):
    """The final findings, or the provisional ones."""

    def __init__(self, view: ReportView, provisional: bool = False) -> None:
        early = view.selections.provisional
        findings = early if provisional else view.report.findings
        successors = {} if provisional else {old: _successor(old, findings) for old in early}
        self.findings: list[FindingCard] = [FindingCard(finding, view) for finding in findings]
        self.provisional: bool = provisional
        # Whether every rule could be checked.
        self.traced: bool = not provisional and view.report.compile.is_fully_checked
        # What became of each provisional finding: a final one, or None.
        self.replaced: dict[str, Hyperlink | None] = {
            str(view.identify(old)): view.identify(new) if new else None for old, new in successors.items()
        }


class ConfirmedFix(Struct):
    change: ShownChange
    effect: str
    basis: str
    report: int


class FindingsPanel(Panel):
    @endpoint
    def progress(self, known: int = 0) -> int:
        """Waits until more than the `known` number of stages are over, and says how many are."""
        stages = self._report.compile
        stages.wait(None, _SHOWN_STAGES[min(known, len(_SHOWN_STAGES) - 1)])
        return sum(stages.wait(0, stage) for stage in _SHOWN_STAGES)

    @endpoint
    def provisional(self) -> FindingList | None:
        """The findings of the partitioned module. None if there is none, or the final ones are as near."""
        stages = self._report.stages
        stages.wait(stage=Stage.PARTITIONED)
        if stages.wait(0, Stage.OPTIMIZED) or stages.partitioned is None:
            return None
        selections = self._view.selections
        findings = selections.provisional or self._report.provisional().findings
        # If another view has asked meanwhile, its findings stay, so that all views agree.
        selections.provisional = selections.provisional or findings
        return FindingList(self._view, provisional=True)

    @endpoint
    def final(self) -> FindingList:
        return FindingList(self._view)

    @endpoint
    def fix(self, selection: str) -> ConfirmedFix | None:
        """Looks for a finding's fix, which takes several compiles. None if the compiler confirms none."""
        if (fix := self._fix_of(selection)) is None:
            return None
        patch = fix.patched.patch()
        basis = "The patched code was traced and compiled." if patch else "The compiler confirmed it."
        basis += " The time is an estimate." * bool(fix.core.hardware)
        change = ShownChange(patch, fix.text, fix.patched.why_not)
        return ConfirmedFix(change, fix.effect, basis, self._view.session.adopt(fix.core))

    @endpoint
    def write(self, selection: str) -> str:
        """Writes the patch of a finding's fix."""
        fix = self._fix_of(selection)
        return written(fix.patched.patch() if fix else None)

    def _fix_of(self, selection: str) -> Fix | None:
        """The fix of the selected finding."""
        finding = self._view.selections.resolve(selection)
        return finding.fix if isinstance(finding, Finding) else None


def _successor(early: Finding, final: list[Finding]) -> Finding | None:
    """The final finding of the same kind that has the most in common with a provisional one."""

    def marks(finding: Finding) -> set[object]:
        return {*finding._evidence.subjects, *finding.sources, *finding.values}

    shared = {other: len(marks(early) & marks(other)) for other in final if other.kind == early.kind}
    return max(filter(shared.get, shared), key=shared.__getitem__, default=None)
