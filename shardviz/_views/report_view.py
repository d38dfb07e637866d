"""The reports that one explorer shows, and what the panels of each share."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from .._lazy import once
from .._report.core import ReportCore
from .links import Links
from .palette import Palette
from .program_versions import ProgramVersions
from .selection import Selections

P = TypeVar("P")
Notify = Callable[[str, Any], None]


class ReportView:
    """One report of an explorer, with its panels and what they share."""

    def __init__(self, session: "OpenReports", report: ReportCore, number: int) -> None:
        self.session, self.report, self.number = session, report, number
        self.versions = ProgramVersions(report)
        self.selections = Selections(report, self.versions)
        self.identify, self.place = self.selections.identify, self.selections.place
        self.links = Links(report)
        self._panels: dict[Callable[[ReportView], Any], Any] = {}

    @once
    def palette(self) -> Palette:
        """The colours of the mesh axes. A what-if keeps those of the first report."""
        return Palette([*self.session.views[0].report.program.meshes, *self.report.program.meshes])

    @property
    def is_ready(self) -> bool:
        """Whether the compile is over. Until then, panels leave out what would wait for it."""
        return self.report.compile.wait(0)

    def panel(self, kind: Callable[["ReportView"], P]) -> P:
        """This report's one panel of a class, as in `view.panel(GraphPanel)`. It is made on first use."""
        # If two threads make one at the same time, `setdefault` gives both the same.
        panel: P = self._panels.get(kind) or self._panels.setdefault(kind, kind(self))
        return panel


class OpenReports:
    """The report that an explorer was made for, and those opened from it, such as what-ifs."""

    def __init__(self, report: ReportCore, notify: Notify = lambda *_: None) -> None:
        # Sends an event to the front end, where `app.host.on(name, ...)` gets it.
        self.notify = notify
        self.views = [ReportView(self, report, 0)]
        # Those that have been on screen, in the order that they came. A fix that was only offered is not among them.
        self.opened = self.views[:]
        self._adopting = threading.Lock()

    def note_opened(self, view: ReportView) -> None:
        with self._adopting:
            if view not in self.opened:
                self.opened.append(view)

    def adopt(self, report: ReportCore) -> int:
        """Adds a report if it is new, and returns the number by which `app.openReport` shows it."""
        with self._adopting:
            if not any(view.report is report for view in self.views):
                self.views.append(ReportView(self, report, len(self.views)))
            return next(view.number for view in self.views if view.report is report)
