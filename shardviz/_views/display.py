"""What Jupyter is given for a value that has a widget: the widget, and stand-ins for where no kernel is."""

import html
import re
import threading
from functools import partial
from typing import Any

from .._errors import ShardvizError
from .._model.source import with_cell_names
from .._report.core import ReportCore
from .._report.summary import as_text
from .._run.comparison import Comparison
from .._search.ranking import Ranking
from .explorer import explorer_of
from .graph import engine
from .graph.dot import opening_digraph
from .host import Host
from .panels.graph import GraphPanel
from .pictures.plain_output import image_tag
from .protocol import answer
from .run.stand_in import comparison_svg
from .run.view import ComparisonView
from .search.chart import ranking_svg
from .search.widget import RankingWidget

_WIDGET = "application/vnd.jupyter.widget-view+json"
# So that a small program's summary is whole even if the kernel ends with this cell, as under nbconvert.
_SECONDS_FOR_A_SMALL_COMPILE = 0.2
# JupyterLab writes "Error displaying widget" where the widget was, and gives that output this class.
_HIDE_MISSING_WIDGET = (
    ".jp-OutputArea-child:has(> .jp-OutputArea-output.jupyter-widgets)"
    ":has(+ .jp-OutputArea-child .sv-stand-in){display:none}"
)


def widget_bundle(widget: Any, text: str, svg: str | None = None, **kwargs: Any) -> Any:
    """The result of `_repr_mimebundle_` for a value that is shown by this widget."""
    data, metadata = widget._repr_mimebundle_(**kwargs)
    return data | {"text/plain": text} | ({"image/svg+xml": svg} if svg else {}), metadata


def bundle_of(value: ReportCore | Comparison | Ranking, **kwargs: Any) -> Any:
    """The result of `_repr_mimebundle_` for a report, a comparison or a ranking."""
    if isinstance(value, Comparison):
        handle = partial(answer, ComparisonView(value))
        widget = Host("comparison", handle("comparison.overview", {}), handle)
        return widget_bundle(widget, repr(value), comparison_svg(value), **kwargs)
    if isinstance(value, Ranking):
        return widget_bundle(RankingWidget(value), repr(value), ranking_svg(value), **kwargs)
    return widget_bundle(explorer_of(value), as_text(value, wait=False), _graph_svg(value), **kwargs)


def _graph_svg(report: ReportCore) -> str | None:
    """The graph as the explorer first shows it."""
    graph = explorer_of(report).session.views[0].panel(GraphPanel)
    digraph = opening_digraph(graph.tree(), graph.marks())
    digraph.graph_attr["size"] = "12,12"
    try:
        svg = engine.draw(digraph.source, "svg")
    except ShardvizError:
        # The explorer says what is wrong, in the graph's place.
        return None
    return svg[svg.index("<svg") :]


def show_in_notebook(value: Any) -> None:
    """Displays a value's widget, and under it a static summary, which the widget hides while it is there.

    They are two outputs because JupyterLab prefers a widget to the rest of its output even when it is gone.
    """
    from IPython import display

    publish: Any = display.display
    compiling = isinstance(value, ReportCore) and not value.compile.wait(_SECONDS_FOR_A_SMALL_COMPILE)
    if compiling:
        data, metadata = widget_bundle(explorer_of(value), as_text(value, wait=False))
    else:
        data, metadata = bundle_of(value) if isinstance(value, ReportCore) else value._repr_mimebundle_()
    address = data[_WIDGET]["model_id"]
    publish({_WIDGET: data[_WIDGET], "text/plain": ""}, metadata=metadata, raw=True)
    summary = _stand_in(address, data["text/plain"], data.get("image/svg+xml"))
    handle = publish(summary, raw=True, display_id=compiling or None)

    def complete() -> None:
        # Started any sooner, the analysis would compete with the explorer's first findings.
        value.compile.wait()
        handle.update(_stand_in(address, as_text(value), _graph_svg(value)), raw=True)

    if handle:
        threading.Thread(target=complete, name="shardviz-summary", daemon=True).start()


def _stand_in(address: str, text: str, svg: str | None) -> dict[str, str]:
    """The static summary. Its styles are inline, since a notebook that is not trusted loses its `<style>`s."""
    text = with_cell_names(text)
    body = re.sub(r"(?m)\A.*|^(?:Problem|Note|Warning): .*", r"<strong>\g<0></strong>", html.escape(text))
    body = re.sub(r"`([^`\n]+)`", r"<code>\1</code>", body)
    picture = (
        svg and f"<details open><summary>Picture</summary>{image_tag(svg, 'A static picture')}</details>"
    )
    page = (
        f'<div class="sv-stand-in sv-for-{address}" style="padding:8px 14px;border:1px solid #98a2b3">'
        f"<style>{_HIDE_MISSING_WIDGET}</style>"
        "<p><em>This is a static summary. For the interactive view, run this cell again, after the cells "
        "that it needs.</em></p>"
        f'<pre style="white-space:pre-wrap;margin:0">{body}</pre>{picture or ""}</div>'
    )
    return {"text/html": page, "text/plain": text}
