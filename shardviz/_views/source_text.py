"""The user's files, notebook cells and variables, by the names that the user knows."""

import sys

from .._model import Source
from .._model.source import lines_of


def code_at(source: Source) -> str:
    lines = lines_of(source.file)
    return lines[source.line - 1].strip() if 0 < source.line <= len(lines) else ""


def variable_name(thing: object) -> str | None:
    """The name of a notebook variable that holds `thing`, or None. IPython's own, such as `_3`, do not count."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    variables = dict(shell.user_ns) if shell else {}
    return next((name for name, value in variables.items() if value is thing and name[0] != "_"), None)
