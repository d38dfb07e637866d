"""Answers the front end's requests. It knows nothing of widgets, so the saved page uses it too."""

from typing import Any

from .ifrt.panel import IfrtPanel
from .panels.arrays import ArraysPanel
from .panels.collectives import CollectivesPanel
from .panels.diagnosis import DiagnosisPanel
from .panels.diff import DiffPanel
from .panels.findings import FindingsPanel
from .panels.graph import GraphPanel
from .panels.inspector import InspectorPanel
from .panels.job import JobPanel
from .panels.memory import MemoryPanel
from .panels.overview import OverviewPanel
from .panels.panel import Panel
from .panels.passes import PassesPanel
from .panels.source import SourcePanel
from .panels.what_if import WhatIfPanel
from .protocol import answer
from .report_view import OpenReports
from .run.panel import RunPanel
from .search.panel import SearchPanel
from .time.panel import TimePanel

# A request is named `panel.method`, and this says which class each `panel` is.
PANELS: dict[str, type[Panel]] = {
    "arrays": ArraysPanel,
    "collectives": CollectivesPanel,
    "diagnosis": DiagnosisPanel,
    "diff": DiffPanel,
    "findings": FindingsPanel,
    "graph": GraphPanel,
    "ifrt": IfrtPanel,
    "inspector": InspectorPanel,
    "job": JobPanel,
    "memory": MemoryPanel,
    "overview": OverviewPanel,
    "passes": PassesPanel,
    "run": RunPanel,
    "search": SearchPanel,
    "source": SourcePanel,
    "time": TimePanel,
    "whatif": WhatIfPanel,
}


class Session(OpenReports):
    """The reports of one explorer, with the panels that answer for them."""

    def handle(self, request: str, params: dict[str, Any], links: list[str] | None = None) -> Any:
        """Answers a request, as `protocol.answer` does. The parameter `report` says for which report."""
        name, arguments = request.partition(".")[0], dict(params)
        view = self.views[arguments.pop("report", 0)]
        if name == "ranking":
            return answer(view.panel(SearchPanel).ranking, request, arguments)
        if name == "comparison":
            return answer(view.panel(RunPanel).comparison, request, arguments)
        return answer(view.panel(PANELS.get(name, Panel)), request, arguments, links)
