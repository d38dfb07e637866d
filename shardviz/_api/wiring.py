"""Connects the hooks that lower layers declare. See `_hooks.py`.

Each function imports on first use, so that `import shardviz` loads neither JAX nor the widgets.
"""

from typing import Any

from .. import _hooks
from .._compile.conversion import converted
from .._model import program
from .._report import core
from .._search.fixes.diagnosis import find_fix
from .report import Report


def _draw(given: program.Program, format: str) -> Any:
    """A program's graph, as Graphviz's `Digraph` or as SVG."""
    from .._views.graph.dot import draw_program

    return draw_program(given, format)


def _show_in_notebook(value: Any) -> None:
    """Displays a value's widget and its static summary."""
    from .._views.display import show_in_notebook

    show_in_notebook(core.core_of(value))


def _bundle(value: Any, options: dict[str, Any]) -> Any:
    """What Jupyter is given for a comparison, a ranking or a report."""
    from .._views.display import bundle_of

    return bundle_of(core.core_of(value), **options)


def connect_hooks() -> None:
    program.draw.connect(_draw)
    program.convert.connect(converted)
    core.make_report.connect(Report)
    core.find_fix.connect(find_fix)
    _hooks.show_in_notebook.connect(_show_in_notebook)
    _hooks.make_bundle.connect(_bundle)
