"""The explorer's widget."""

from functools import partial
from typing import Any

import traitlets

from .._errors import ShardvizError
from .._hooks import show_in_notebook
from .._report.core import ReportCore
from .host import Host, close_abandoned
from .page import answer_with_pages
from .session import Session


class Explorer(Host):
    """The interactive view of one report, as `report.explorer` gives it. It is a Jupyter widget.

    Attributes:
        selected: The op, value, finding, collective or source line that is picked, or `None`. Set it to one of
            those, or to a value's name, and every tab follows. Watch it with `observe`, as any widget's trait.

    Examples:
        >>> report.explorer.selected = report.findings[0]
        >>> report.explorer.selected.kind
        'loop-over-split-dimension'
    """

    selected = traitlets.Any(None, allow_none=True)

    def __init__(self, report: ReportCore) -> None:
        self.session = Session(report, lambda *event: self._channel.notify(*event))
        self._following = False
        handle = partial(answer_with_pages, self.session)
        super().__init__("explorer", handle("overview.header", {}), handle)

    def __repr__(self) -> str:
        return f"Explorer({self._data['title']})"

    def _ipython_display_(self) -> None:
        show_in_notebook(self.session.views[0].report)

    def close(self) -> None:
        """Removes the explorer from the screen and lets go of its reports. Showing one again makes a new explorer.

        Examples:
            >>> explorer = report.explorer
            >>> explorer.close()
            >>> report.explorer is explorer
            False
        """
        super().close()
        if session := self.__dict__.pop("session", None):
            report = session.views[0].report
            if report.explorer is self:
                report.explorer = None
            self._trait_values["selected"] = None
            del self._handle

    @traitlets.validate("selected")  # type: ignore[untyped-decorator]
    def _select(self, proposal: dict[str, Any]) -> Any:
        """Passes on to the front end what Python has selected, and turns a name into its value."""
        if self.comm is None:
            raise ShardvizError("This explorer is closed. `report.explorer` gives a new one.")
        if self._following:
            return proposal["value"]
        number = self._selection[0]
        selections = self.session.views[number].selections
        selection = None if proposal["value"] is None else selections.identify(proposal["value"])
        self._selection = [number, selection]
        return selection and selections.resolve(selection)

    @traitlets.observe("selected")  # type: ignore[untyped-decorator]
    def _clear(self, change: dict[str, Any]) -> None:
        """Tells the front end that Python has selected nothing."""
        # traitlets does not validate None.
        if change["new"] is None and not self._following:
            self._selection = [self._selection[0], None]

    @traitlets.observe("_selection")  # type: ignore[untyped-decorator]
    def _follow(self, change: dict[str, Any]) -> None:
        """Sets `selected` to what the front end has picked."""
        number, selection = change["new"]
        self._following = True
        try:
            self.selected = selection and self.session.views[number].selections.resolve(selection)
        finally:
            self._following = False


def explorer_of(report: ReportCore) -> Explorer:
    """The report's open explorer, which is made on first use."""
    close_abandoned()
    explorer: Explorer = report.explorer or Explorer(report)
    report.explorer = explorer
    return explorer
