"""The Source tab."""

from pygments.lexers import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, String

from ..._analysis.dataflow import grouped
from ..._analysis.line_values import line_values
from ..._model import Source
from ..._model.source import file_label, lines_of
from ..graph.cards import type_runs
from ..protocol import Answer, Hyperlink, Runs, saved_endpoint
from ..report_view import ReportView
from .panel import Panel

_CLASSES = (
    (Comment, "comment"),
    (String, "string"),
    (Keyword, "keyword"),
    (Number, "number"),
    (Name.Function, "name"),
)
_CONTEXT = 3
_WHOLE_FILE = 60


class SourceLine(Answer):
    """A line as runs of text, each with its style. Only a line that made ops, or is a cause, can be selected."""

    def __init__(self, source: Source, runs: list[tuple[str, str]], view: ReportView) -> None:
        report, ops = view.report, view.links.ops_by_line.get(source, [])
        collectives = report.collectives if ops and view.is_ready else []
        findings = view.selections.diagnosed or (report.findings if ops and view.is_ready else [])
        self.number: int = source.line
        self.runs: list[tuple[str, str]] = runs
        self.ops: list[int] = [op.index for op in ops]
        self.types: list[Runs] = [*map(type_runs, line_values(report.program, ops)[:2])] if ops else []
        self.collectives: int = sum(c.sources[:1] == (source,) for c in collectives)
        self.findings: list[str] = [finding.severity for finding in findings if source in finding.sources]
        self.select: Hyperlink | None = view.identify(source) if ops or self.findings else None


class SourceListing(Answer):
    """The lines of one file that made ops, with those around them."""

    def __init__(self, file: str, sources: list[Source], view: ReportView) -> None:
        text = lines_of(file)
        runs = dict(zip(range(1, len(text) + 1), _highlighted(text)))
        near = {source.line + step for source in sources for step in range(-_CONTEXT, _CONTEXT + 1)}
        shown = {n for n in runs if n in near or len(text) <= _WHOLE_FILE} | {s.line for s in sources}
        self.label: str = file_label(file)
        self.file: str = file
        self.found: bool = bool(text)
        self.lines: list[SourceLine] = [
            SourceLine(Source(file, n), runs.get(n, []), view) for n in sorted(shown)
        ]


def _highlighted(lines: list[str]) -> list[list[tuple[str, str]]]:
    """Each line of Python as runs of text, each with its style."""
    runs: list[list[tuple[str, str]]] = [[]]
    for token, text in PythonLexer(stripnl=False).get_tokens("\n".join(lines)):
        style = next((name for kind, name in _CLASSES if token in kind), "")
        for index, piece in enumerate(text.split("\n")):
            if index:
                runs.append([])
            runs[-1].append((piece, style))
    return runs


class SourcePanel(Panel):
    @saved_endpoint
    def files(self) -> list[SourceListing]:
        # A spec may stand in a table of rules or in a config, where no op is made.
        causes = (source for finding in self._view.selections.diagnosed for source in finding.sources)
        by_file = grouped([*self._view.links.ops_by_line, *causes], lambda source: source.file)
        return [SourceListing(file, sources, self._view) for file, sources in by_file.items()]
