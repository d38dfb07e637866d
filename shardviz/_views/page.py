"""The explorer, or a ranking, as one file. It is the same front end, with the answers to its requests stored beside it."""

import base64
import gzip
import html
from functools import cache
from typing import Any

from .._report.core import ReportCore
from .._report.summary import as_text, title_of
from .._search.ranking import Ranking
from . import assets
from .protocol import answer, endpoint
from .recording import recorded_answers
from .search.panel import SearchPanel
from .session import Session


def _packed(text: str) -> str:
    """The text, gzipped and in Base64. That holds no `<`, so nothing of the user's can end the script element."""
    return base64.b64encode(gzip.compress(text.encode(errors="replace"), 6, mtime=0)).decode()


@cache
def _packed_plotly() -> str:
    """Plotly's script, which is the same in every page."""
    return _packed(assets.plotly_script())


def page_html(shown: ReportCore | Ranking) -> str:
    """The text of the page. It waits for the compile."""
    answers = _packed(recorded_answers(shown))
    if isinstance(shown, Ranking):
        view, title, text = "ranking", "Ranking", repr(shown)
    else:
        view, title, text = "explorer", title_of(shown), as_text(shown)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(title)} · shardviz</title>
<link rel="icon" href="data:,">
<style>{assets.styles()}</style>
</head>
<body class="sv-page">
<noscript><pre>{html.escape(text)}</pre></noscript>
<div id="shardviz" data-view="{view}"></div>
<script type="application/gzip" id="answers">{answers}</script>
<script type="application/gzip" id="plotly">{_packed_plotly()}</script>
<script type="module">{assets.script()}shardviz.renderPage(document);</script>
</body>
</html>
"""


class PageSource:
    """Answers a Save button: `page.html` for the report on screen, and `ranking_page.html` for a ranking."""

    def __init__(self, shown: ReportCore | Ranking) -> None:
        self._shown = shown

    @endpoint
    def html(self) -> str:
        return page_html(self._shown)


def answer_with_pages(session: Session, request: str, params: dict[str, Any]) -> Any:
    """Answers a widget's request. A page is recorded from a session, so no panel of one can make it."""
    view = session.views[params.get("report", 0)]
    if request == "page.html":
        return answer(PageSource(view.report), request, {})
    if request == "ranking_page.html":
        return answer(PageSource(view.panel(SearchPanel).ranking.ranking), request, {})
    return session.handle(request, params)
