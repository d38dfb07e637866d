"""Edits to the user's documents, as a diff, as new cells, and as written files."""

import difflib
import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from asttokens.util import replace as spliced

from ..._analysis.dataflow import grouped
from ..._errors import ShardvizError
from ..._lazy import once
from ..._model import Source
from ..._model.source import file_label
from ..._report.core import ReportCore
from .documents import COMMAND_LINE, Document, TextEdit


def edited_texts(edits: Iterable[TextEdit], documents: Mapping[str, Document]) -> dict[str, str]:
    """The new text of each document that is edited."""
    by_file = grouped(edits, lambda edit: edit.file)
    return {file: spliced(documents[file].text, [edit[1:] for edit in own]) for file, own in by_file.items()}


@dataclass(frozen=True)
class Patch:
    """Edits that have been run, with the report of the edited code."""

    edits: frozenset[TextEdit]
    documents: Mapping[str, Document]
    cells: frozenset[str]
    report: ReportCore

    @once
    def _texts(self) -> dict[str, str]:
        """The new text of each edited document, in the order of their names."""
        return dict(sorted(edited_texts(self.edits, self.documents).items()))

    @property
    def _files(self) -> dict[str, str]:
        """Those of them that are files."""
        others = {*self.cells, COMMAND_LINE}
        return {file: text for file, text in self._texts.items() if file not in others}

    @property
    def has_only_files(self) -> bool:
        return len(self._files) == len(self._texts)

    @property
    def places(self) -> list[Source]:
        """The edited lines."""
        own = (edit for edit in sorted(self.edits) if edit.file != COMMAND_LINE)
        return list(dict.fromkeys(Source(e.file, self.documents[e.file].line_of(e.start)) for e in own))

    @property
    def diff(self) -> str:
        """The edits to files, with paths from the working directory."""
        paths = {file: Path(os.path.relpath(os.path.realpath(file))).as_posix() for file in self._files}
        return "".join(
            _diff(self.documents[f].text, new, f"a/{paths[f]}", f"b/{paths[f]}")
            for f, new in self._files.items()
        )

    @property
    def shown(self) -> str:
        """All the edits as a diff to read, those to cells and to the command line too."""
        return "".join(
            _diff(self.documents[f].text, new, file_label(f), file_label(f), 0)
            for f, new in self._texts.items()
        )

    @property
    def other_texts(self) -> list[str]:
        """The new text of each edited cell, and the new command line, each under a comment."""
        found = []
        for file, new in self._texts.items():
            if file in self.cells:
                found.append(f"# {file_label(file)} becomes:\n{_as_typed(self.documents[file].text, new)}")
            elif file == COMMAND_LINE:
                found.append("# Run the script with: " + shlex.join(new.split("\n")))
        return found

    def write(self) -> list[str]:
        """Writes the files, and returns their names. It writes none if one has changed since it was read."""
        files = self._files
        try:
            for file in files:
                if Path(file).read_bytes() != self.documents[file].text.encode():
                    raise ShardvizError(
                        f"{file} has changed since the patch was made, so nothing was written."
                    )
                if not os.access(file, os.W_OK):
                    raise ShardvizError(f"{file} cannot be changed, so nothing was written.")
            for file, text in files.items():
                Path(file).write_bytes(text.encode())
        except OSError as error:
            raise ShardvizError(f"Cannot write {error.filename}: {error.strerror}.") from None
        return list(files)


def _diff(old: str, new: str, before: str, after: str, context: int = 3) -> str:
    """A unified diff that keeps each line's own ending, as `git apply` wants it."""
    # A tab ends a name that has spaces.
    before, after = (name + "\t" * (" " in name) for name in (before, after))
    old_lines, new_lines = (re.findall(r".*\n|.+", text) for text in (old, new))
    lines = difflib.unified_diff(old_lines, new_lines, before, after, n=context)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _as_typed(old: str, new: str) -> str:
    """A cell's new text, with its magics as the user typed them."""
    shell = sys.modules["IPython"].get_ipython()
    typed = next(
        (raw for raw in reversed(shell.history_manager.input_hist_raw) if shell.transform_cell(raw) == old),
        old,
    )
    sides = [text.strip("\n").split("\n") for text in (typed, old, new)]
    if len(set(map(len, sides))) > 1:
        return new.strip("\n")
    return "\n".join(raw if was == now else now for raw, was, now in zip(*sides))
