"""The widget of a `Ranking`. Picking a row puts that candidate's explorer in its place."""

from typing import Any

from ..._search.ranking import Ranking
from ..host import Host
from ..page import PageSource, answer_with_pages
from ..protocol import answer
from .session import RankingSession


class RankingWidget(Host):
    def __init__(self, ranking: Ranking) -> None:
        self._session = RankingSession(ranking, lambda *event: self._channel.notify(*event))
        super().__init__("ranking", self._route("ranking.overview", {}), self._route)

    def _route(self, request: str, params: dict[str, Any]) -> Any:
        """Answers a request of the ranking, or of a candidate's explorer."""
        # A candidate's explorer names a report in each request, even one about a ranking in its own Plans tab.
        if self._session.reports and "report" in params:
            return answer_with_pages(self._session.reports, request, params)
        if request == "ranking_page.html":
            return answer(PageSource(self._session.view.ranking), request, params)
        return answer(self._session.view, request, params)
