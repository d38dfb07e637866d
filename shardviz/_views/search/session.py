"""A ranking on its own, with the explorer that its rows open."""

from ..._report.core import ReportCore
from ..._search.ranking import Ranking
from ..report_view import Notify
from ..session import Session
from .view import RankingView


class RankingSession:
    def __init__(self, ranking: Ranking, notify: Notify = lambda *_: None) -> None:
        self.view = RankingView(ranking, self._adopt)
        # That of the explorer, once a row has been opened.
        self.reports: Session | None = None
        self._notify = notify

    def _adopt(self, report: ReportCore) -> int:
        """Adds a candidate's report to the explorer, and returns its number."""
        start = self.view.ranking.start
        self.reports = self.reports or Session((start and start.core) or report, self._notify)
        return self.reports.adopt(report)
