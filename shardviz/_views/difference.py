"""`diff`: two programs, steps or reports side by side."""

import os
import re
from typing import TYPE_CHECKING, Any

from .._analysis.diff import Diff
from .._compile.stages import Stages
from .._errors import ShardvizError
from .._hooks import Displayed
from .._lazy import once
from .._model import Program
from .._parse.content import file_content
from .._passes.step import Step, Version
from .._report.changes import Changes
from .._report.core import ReportCore, core_of
from .._report.load import Loadable, as_path, load
from .._report.saved_report import SavedReport, saved_changes
from .._report.summary import as_dict

if TYPE_CHECKING:
    from .._report.core import Report

_MOST_LINES = 80


class Difference(Displayed):
    """What `diff` returns for two programs, steps or reports.

    As the value of a notebook cell, it is a text diff and a graph diff. Printed, it is a summary and a unified diff.

    Examples:
        >>> print(sv.diff(report, report.what_if({"stack": P()})))
        2 values resharded
        @@ line 1 @@
         module @jit_forward ...
    """

    def __init__(
        self,
        before: Program,
        after: Program,
        same_compile: bool,
        reports: tuple[ReportCore, ReportCore] | None = None,
    ) -> None:
        self._diff = Diff(before, after, same_compile=same_compile)
        self._reports, self._same_compile = reports, same_compile

    @once
    def changes(self) -> Changes | None:
        """For two reports, their time, memory, collectives and findings, before and after. Otherwise `None`.

        Examples:
            >>> sv.diff(report, report.what_if({"stack": P()})).changes.wire_bytes
            (14680064, 0)
        """
        if self._reports is None:
            return None
        old, new = (
            {v.name: v.sharding for v in (*r.program.inputs, *r.program.outputs)} for r in self._reports
        )
        specs = {
            name: now for name, now in new.items() if now and old.get(name) and str(old[name]) != str(now)
        }
        return self._reports[1].changes_since(self._reports[0], specs, self._same_compile)

    @property
    def summary(self) -> str:
        """What changed, in one line.

        Examples:
            >>> sv.diff(report, report.what_if({"stack": P()})).summary
            '2 values resharded'
        """
        return self._diff.summary

    def __str__(self) -> str:
        is_measured = self._reports and all(report.measured for report in self._reports)
        measured = self.changes.measured_lines() if is_measured and self.changes else []
        return "\n".join([self.summary, *measured, self._diff.unified()])

    def __repr__(self) -> str:
        lines = [line[:300] for line in str(self).split("\n")]
        more = f"... {len(lines) - _MOST_LINES:,} more lines; print it to see all"
        return "\n".join(lines[:_MOST_LINES] + [more] * (len(lines) > _MOST_LINES))

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        from .display import widget_bundle
        from .host import Host
        from .panels.diff import DiffPanel
        from .session import Session

        before, after = self._diff.before.program, self._diff.after.program
        session = Session(ReportCore(Stages(after)))
        view = session.views[0]
        other = view.versions.name(Version(lambda: before.text, lambda: before))
        view.panel(DiffPanel).remember(other, "program", self._diff)
        header = session.handle("overview.header", {}) | {"other": other}
        return widget_bundle(Host("difference", header, session.handle), repr(self), **kwargs)


class SavedDifference:
    """What `diff` returns where a side is a report's JSON. That holds no ops, so only figures and findings compare.

    Attributes:
        changes: The time, memory, collectives and findings of both, as for two reports.

    Examples:
        >>> import json, pathlib
        >>> _ = pathlib.Path("baseline.json").write_text(json.dumps(report.to_dict()))
        >>> sv.diff("baseline.json", report).changes.introduced
        []
    """

    def __init__(self, changes: Changes) -> None:
        self.changes = changes

    @property
    def summary(self) -> str:
        """Each figure before and after, in one line.

        Examples:
            >>> import json, pathlib
            >>> _ = pathlib.Path("baseline.json").write_text(json.dumps(report.to_dict()))
            >>> sv.diff("baseline.json", report).summary
            'step time ... → ..., peak ... → ...'
        """
        return ", ".join(f"{f.name.lower()} {f.before} → {f.after}" for f in self.changes.figures())

    def __repr__(self) -> str:
        return repr(self.changes)


def _is_saved_report(side: Any) -> bool:
    """Whether it is the path of a JSON file. No form of a program starts with a brace and a quote, as JSON does."""
    path = as_path(side) if isinstance(side, str | os.PathLike) else None
    return bool(path and path.is_file() and re.match(rb'(?:\xef\xbb\xbf)?\s*\{\s*"', file_content(path)))


def _saved(side: Any) -> SavedReport:
    """One side of a comparison with JSON, in the form that JSON has."""
    if isinstance(side, ReportCore):
        return SavedReport.of(as_dict(side))
    if not _is_saved_report(side):
        raise ShardvizError(
            "A report's JSON can be compared with a report or with JSON. Explore the program first."
        )
    return SavedReport.read(side)


def diff(
    before: "Report | Step | Loadable", after: "Report | Step | Loadable"
) -> Difference | SavedDifference:
    """Shows what changed between two programs, steps or reports. Names, order and metadata are ignored.

    Args:
        before: A `Report`, a `Step`, anything that `load` takes, or the path of a report's JSON.
        after: The same. JSON can be compared only with a report or with JSON.

    Returns:
        The difference, which has a `summary` and prints as a unified diff. For two reports, its `changes` compare
            their time, memory, collectives and findings.

    Examples:
        >>> better = report.what_if({"stack": P(None, "data")})
        >>> [finding.kind for finding in sv.diff(report, better).changes.fixed]
        ['loop-over-split-dimension']
    """
    sides = core_of(before), core_of(after)
    if any(map(_is_saved_report, sides)):
        return SavedDifference(saved_changes(*map(_saved, sides)))
    reports = sides if all(isinstance(side, ReportCore) for side in sides) else None
    one, other = (side.program if isinstance(side, ReportCore | Step) else load(side) for side in sides)
    # Tags identify an op only among the forms of one lowering.
    scopes = {op.lineage: (op.scope, op.source) for op in one.ops if op.lineage.startswith("#")}
    shared = [scopes[op.lineage] == (op.scope, op.source) for op in other.ops if op.lineage in scopes]
    return Difference(one, other, bool(shared) and all(shared), reports)
