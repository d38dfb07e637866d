"""Chooses the answers that a saved page holds.

Every limit here counts work or bytes and none counts time, so that a report always gives the same page.
"""

import json
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from .._errors import ShardvizError
from .._model.source import with_cell_names
from .._report.core import ReportCore
from .._search.ranking import Ranking
from .panels.graph import GraphPanel
from .protocol import answer, endpoints_of
from .search.session import RankingSession
from .session import PANELS, Session

# Of JSON, for what each panel stores if there is room. It is compressed about tenfold.
_MOST_BYTES = 10_000_000
# Of a program too large to be drawn unfolded. Each costs about a millisecond. The second limit is for those that
# no other can stand for.
_MOST_SELECTIONS, _MOST_ORIGINALS = 2000, 8000
# Of a dry run, beside its step.
_MOST_PROGRAMS = 16
# Of a ranking, beside its starting plan.
_MOST_PLANS = 3
_key_text = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
_answer_text = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def recorded_answers(shown: ReportCore | Ranking) -> str:
    """The text of one JSON object with the answers."""
    answers = _of_ranking(shown) if isinstance(shown, Ranking) else _of_report(shown)
    # Sorted, since threads store them in any order.
    return "{" + ",".join(f"{json.dumps(key)}:{text}" for key, text in sorted(answers.items())) + "}"


def _of_report(report: ReportCore) -> dict[str, str]:
    """The answers for a report, and for the other programs of its dry run."""
    session = Session(report)
    answers = PageRecording(session).record(has_passes=True)
    for view in session.views[1 : 1 + _MOST_PROGRAMS] if report.job else ():
        answers |= PageRecording(session, view.number).record()
    return answers


def _of_ranking(ranking: Ranking) -> dict[str, str]:
    """The answers for a ranking, and for the explorers of its first few plans and of its starting plan."""
    session, answers = RankingSession(ranking), {}

    def ask(request: str, **params: Any) -> Any:
        found = _outcome(partial(answer, session.view, request, params))
        answers[_key(request, params)] = _answer_text(found)
        return found.get("result")

    ask("ranking.overview")
    opened = []
    for number, candidate in enumerate(ranking):
        ask("ranking.code", number=number)
        ask("ranking.problems", number=number)
        if number < _MOST_PLANS or candidate is ranking.start:
            opened.append(ask("ranking.open", number=number))
    for number in opened:
        if session.reports and number is not None:
            answers |= PageRecording(session.reports, number).record()
    return answers


def _key(request: str, params: dict[str, Any]) -> str:
    """The key of an answer, as widgets/host.js makes it."""
    return request + _key_text({k: v for k, v in sorted(params.items()) if v not in (None, False, "")})


def _outcome(ask: Callable[[], Any]) -> dict[str, Any]:
    """An answer as it is stored: with its `result`, or with the `error` of a refusal."""
    try:
        return {"result": ask()}
    except ShardvizError as error:
        return {"error": with_cell_names(str(error))}


class PageRecording:
    """Asks a session what a reader could ask about one of its reports, and keeps the answers as JSON text."""

    def __init__(self, session: Session, number: int = 0) -> None:
        self._session, self._view = session, session.views[number]
        self._answers: dict[str, str] = {}
        self._bytes = 0
        self._storing = threading.Lock()
        self._is_small = self._view.panel(GraphPanel).tree().is_small
        self._seen: set[str] = set()
        self._most_selections = _MOST_SELECTIONS
        self._pictures: set[str] = set()
        self._links: deque[str] = deque()

    def ask(self, request: str, /, **params: Any) -> Any:
        """Stores an answer and returns it."""
        params["report"] = self._view.number
        key = _key(request, params)
        if key in self._answers:
            return json.loads(self._answers[key]).get("result")
        links: list[str] = []
        found = _outcome(partial(self._session.handle, request, params, links))
        text = _answer_text(found)
        with self._storing:
            self._answers[key] = text
            self._bytes += len(text)
            if self._is_small or len(self._seen) < _MOST_SELECTIONS:
                self._add_selections(links)
        return found.get("result")

    def record(self, has_passes: bool = False) -> dict[str, str]:
        """All the answers, by their keys. The passes need another compile."""
        report, identify = self._view.report, self._view.identify
        report.compile.wait()
        if has_passes:
            # A worker does that while the rest is recorded.
            report.coming_steps()
        last = ["diff", "passes"]
        signature = *report.program.inputs, *report.program.outputs
        things = *report.findings, *self._view.links.ops_by_line, *report.collectives, *signature
        self._add_selections(map(identify, things))
        if not self._is_small:
            self._add_selections(self.ask("inspector.alike")["originals"])
            self._most_selections = max(_MOST_SELECTIONS, min(len(self._seen), _MOST_ORIGINALS))
        self._record_panels([name for name in PANELS if name not in last])
        if self._is_small:
            self._add_selections(map(identify, [*report.program.ops, *report.program.values]))
        self._follow_links()
        for name in last if has_passes else ():
            self._record_panels([name])
        return self._answers

    def _record_panels(self, names: list[str]) -> None:
        """Stores what these panels always save, and then what each has room for."""
        for name in names:
            for method in endpoints_of(PANELS[name], saved=True):
                self.ask(f"{name}.{method}")
        for name in names:
            self._while_there_is_room(self._view.panel(PANELS[name]).save_more(self.ask))

    def _while_there_is_room(self, work: Iterator[None]) -> None:
        """Goes on with a panel's work until it has stored its share of bytes."""
        limit = self._bytes + _MOST_BYTES
        for _ in work:
            if self._is_small:
                # At once, while the version of the program that a diff links to is still parsed.
                before = self._bytes
                self._follow_links()
                limit += self._bytes - before
            if self._bytes > limit:
                return

    def _add_selections(self, selections: Iterable[str]) -> None:
        """Queues the selections that are new for `_follow_links`."""
        new = [selection for selection in dict.fromkeys(selections) if selection not in self._seen]
        self._links.extend(new)
        self._seen.update(new)

    def _follow_links(self) -> None:
        """Stores the inspector's content for each link, and then for the links in that, nearest first."""
        followed = 0
        while self._links and (self._is_small or followed < self._most_selections):
            selection = self._links.popleft()
            details = self.ask("inspector.details", selection=selection)
            for section in details["sections"] if details else ():
                if section["kind"] == "picture" and section["key"] not in self._pictures:
                    self._pictures.add(section["key"])
                    self.ask("inspector.picture", key=section["key"])
            followed += 1
