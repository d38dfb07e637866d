"""Answers the requests named `ranking.<method>`, for one ranking."""

from collections.abc import Callable

from ..._errors import ShardvizError
from ..._model.source import with_cell_names
from ..._report.at_hand import runs_on_its_hardware
from ..._report.core import ReportCore
from ..._run.comparison import Comparison
from ..._search.candidate import Candidate
from ..._search.ranking import Ranking, candidates_to_compare
from ..._search.summary import EARLY_NOTE, ties
from ..charts import Figure
from ..palette import Palette
from ..panels.shown_change import ShownChange, written
from ..protocol import Answer, endpoint
from ..run.view import ComparisonOverview, ComparisonView, VariantDetails
from .chart import ranking_svg

_COMPARED = 3
_COMPARE_SECONDS = 2.0


class CandidateFigures(Answer):
    """The time and the memory of a candidate. `early` says that its compile stopped after partitioning."""

    def __init__(self, report: ReportCore, early: bool) -> None:
        estimate, memory = report.estimate, report.memory
        self.seconds: float | None = estimate.seconds
        self.is_lower_bound: bool = estimate.gap_count > 0
        self.compute: float | None = estimate.compute
        self.exposed: float | None = estimate.exposed
        self.wire: int | None = estimate.wire_bytes
        self.peak: int | None = memory.peak
        self.basis: str = memory.basis
        self.fits: bool | None = memory.fits
        self.verdict: str = memory.verdict
        self.early: bool = early


class RankingRow(Answer):
    """A candidate, which has figures or else an error."""

    def __init__(self, number: int, ranking: Ranking, tied: list[Candidate]) -> None:
        candidate = ranking[number]
        report, early = candidate.core, candidate.stopped_early
        marks = {
            "best": candidate is ranking.best,
            "tie": candidate in tied,
            "front": candidate in ranking.front,
        }
        self.number: int = number
        self.name: str = candidate.name
        self.marks: list[str] = [mark for mark, applies in marks.items() if applies]
        self.can_be_patched: bool = candidate.can_be_patched
        self.error: str = "" if report else with_cell_names(candidate.error or "")[:600]
        self.figures: CandidateFigures | None = CandidateFigures(report, early) if report else None


class RankingOverview(Answer):
    def __init__(self, ranking: Ranking) -> None:
        reports = [candidate.core for candidate in (ranking.start, *ranking) if candidate and candidate.core]
        can_run = all(report.hardware is None or runs_on_its_hardware(report) for report in reports)
        tied = ties(ranking, ranking.work)
        self.verdict: str = with_cell_names(ranking.verdict)
        self.has_best: bool = ranking.best is not None
        self.notes: list[str] = ranking.notes
        self.chart: str | None = ranking_svg(ranking)
        self.axes: dict[str, int] = Palette(mesh for r in reports for mesh in r.program.meshes).numbers
        self.rows: list[RankingRow] = [RankingRow(number, ranking, tied) for number in range(len(ranking))]
        self.early_note: str = EARLY_NOTE
        self.can_compare: bool = len(reports) > 1 and can_run


class RankingView:
    """`adopt` adds a report to the explorer that shows candidates, and returns its number there."""

    def __init__(self, ranking: Ranking, adopt: Callable[[ReportCore], int]) -> None:
        self.ranking, self._adopt = ranking, adopt
        self._in_full: dict[Candidate, ReportCore] = {}
        self._comparison: ComparisonView | None = None

    @endpoint
    def overview(self) -> RankingOverview:
        return RankingOverview(self.ranking)

    @endpoint
    def code(self, number: int) -> str:
        return self.ranking[number].text

    @endpoint
    def patch(self, number: int) -> ShownChange:
        """Looks for a plan's patch, which runs the user's code again."""
        candidate = self.ranking[number]
        return ShownChange(candidate.confirmed_patch, candidate.text, candidate.why_no_patch)

    @endpoint
    def write(self, number: int) -> str:
        return written(self.ranking[number].confirmed_patch)

    @endpoint
    def problems(self, number: int) -> list[str]:
        """Asked for one row at a time, since findings take longer than the figures do."""
        findings = core.findings if (core := self.ranking[number].core) else []
        return [finding.title for finding in findings if finding.severity == "problem"]

    @endpoint
    def open(self, number: int) -> int:
        """One that stopped early is compiled again in full, so that it is compared with the start fairly."""
        candidate = self.ranking[number]
        if candidate.core is None:
            raise ShardvizError(f"{candidate.name} failed, so it has no report. {candidate.error}")
        origin = candidate.core.origin
        if candidate.stopped_early and origin and candidate not in self._in_full:
            self._in_full[candidate] = origin.report.changed(origin.change)
        return self._adopt(self._in_full.get(candidate, candidate.core))

    @endpoint
    def compare(self) -> ComparisonOverview:
        from ..._run.preparing.variants import Variant
        from ..._run.runner import ComparisonRunner

        variants = [Variant(c.name, c.core) for c in candidates_to_compare(self.ranking, _COMPARED)]
        results = ComparisonRunner(variants, lambda doing, done: None).results(_COMPARE_SECONDS)
        self._comparison = ComparisonView(Comparison(results))
        return self._comparison.overview()

    @endpoint
    def variant(self, number: int) -> VariantDetails:
        assert self._comparison
        return self._comparison.variant(number)

    @endpoint
    def heat_map(self, number: int, position: int) -> Figure | None:
        assert self._comparison
        return self._comparison.heat_map(number, position)
