"""The Plotly figures of a comparison. The browser puts the theme's colours in place of the variables."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._run.results import HeatMap, Output, Result
from ..._run.summary import SIMULATED, were_simulated
from ..._words import byte_size, clipped, time_unit
from ..charts import ACCENT, BARE_AXIS, NEUTRAL, TRAFFIC, Figure, figure, label
from ..palette import Palette

MUTED, PROBLEM = "var(--sv-muted)", "var(--sv-problem)"
GRID = {"gridcolor": "var(--sv-line)", "zerolinecolor": NEUTRAL}
_TITLE = {"standoff": 6, "font": {"size": 11}}
# For a trace that is in neither the legend nor a tip.
_SILENT = {"showlegend": False, "hoverinfo": "skip"}
_MOST_POINTS = 200


def row_axis(names: Sequence[str]) -> dict[str, Any]:
    ticks = {"tickvals": list(range(len(names))), "ticktext": [label(clipped(name, 28)) for name in names]}
    fixed = {"range": [len(names) - 0.4, -0.6], "fixedrange": True, "ticklabelstandoff": 8}
    return fixed | ticks | BARE_AXIS


def caption(text: str, x: float, y: float = 1, **more: Any) -> dict[str, Any]:
    anchors = {"xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
    return {"text": text, "x": x, "y": y, "showarrow": False, **anchors, **more}


def palette_of(results: Sequence[Result]) -> Palette:
    return Palette(mesh for result in results if result.core for mesh in result.core.program.meshes)


def sizes(result: Result) -> tuple[int | None, int | None]:
    """Returns one device's peak memory, and what it sends in one call. Either may be unknown."""
    return (result.core.memory.peak, result.core.estimate.wire_bytes) if result.core else (None, None)


def _sent_by_axes(result: Result) -> dict[tuple[str, ...], int]:
    """The bytes that one device sends over each set of mesh axes."""
    totals: dict[tuple[str, ...], int] = defaultdict(int)
    for collective in result.core.collectives if result.core else ():
        totals[collective.axes] += collective.wire_bytes or 0
    return totals


def axes_marker(axes: tuple[str, ...], palette: Palette) -> dict[str, Any]:
    """The colour of the first axis, with stripes in that of the second."""
    marker: dict[str, Any] = {"color": palette.variable(axes[0]) if axes else TRAFFIC}
    if len(axes) > 1:
        stripes = {"fgcolor": palette.variable(axes[1]), "bgcolor": marker["color"], "solidity": 0.5}
        marker["pattern"] = {"shape": "/", "size": 7, **stripes}
    return marker


def overview(results: Sequence[Result], palette: Palette) -> Figure:
    """The distribution of each variant's times, beside its memory and the bytes that it sends."""
    scale, unit = time_unit(max(result.seconds or 0 for result in results))
    times = [trace for row, r in enumerate(results) if r.samples for trace in _times(r, row, scale, unit)]
    peaks, totals = map(list, zip(*map(sizes, results)))
    sent = [_sent_by_axes(result) for result in results]
    rows = list(range(len(results)))
    bar = {"type": "bar", "orientation": "h", "y": [row + 0.18 for row in rows], "width": 0.3}
    memory = {**bar, "x": peaks, "xaxis": "x2", "marker": {"color": NEUTRAL}, **_SILENT}
    moved = [
        {
            **bar,
            "x": [parts.get(axes, 0) for parts in sent],
            "xaxis": "x3",
            "name": label(" × ".join(axes) or "devices"),
            "marker": axes_marker(axes, palette),
            "customdata": [byte_size(parts.get(axes, 0)) for parts in sent],
            "hovertemplate": "%{customdata}",
        }
        for axes in dict.fromkeys(axes for parts in sent for axes in parts)
    ]
    timed = bool(times)
    domains = ([0, 0.5], [0.56, 0.76], [0.8, 1]) if timed else ([0, 0.001], [0.002, 0.48], [0.52, 1])
    captions = ["<b>Time of one call</b>" * timed, "<b>Peak</b><br>per device", "<b>Sent</b><br>per device"]
    annotations = [caption(text, domain[0], align="left") for text, domain in zip(captions, domains) if text]
    if were_simulated(results):
        # Two lines that end at the right edge fit a narrow chart, however long the names are.
        note = SIMULATED.replace(", ", ",<br>")
        place = {"xanchor": "right", "yanchor": "top", "yshift": -44, "align": "right"}
        annotations.append(caption(note, 1, 0, font={"color": MUTED, "size": 11}, **place))

    def written(values: Sequence[int | None], axis: str) -> dict[str, Any]:
        # Above its bar, a figure has room at any width.
        text = ["" if value is None else byte_size(value) if value else "none" for value in values]
        place = {"x": [0] * len(rows), "y": rows, "xaxis": axis, "textposition": "top right"}
        return {"type": "scatter", "mode": "text", "text": text, "cliponaxis": False, **place, **_SILENT}

    def hidden(values: Sequence[int | None], domain: Sequence[float]) -> dict[str, Any]:
        largest = max(value or 1 for value in values)
        return {"domain": domain, "range": [0, largest], "visible": False, "fixedrange": True}

    # A rare stall must not squeeze every distribution into a corner.
    reach = max((np.quantile(r.samples, 0.97) / scale for r in results if r.samples), default=1) * 1.12
    time_axis = {"domain": domains[0], "range": [0, float(reach)], "ticksuffix": f" {unit}", "visible": timed}
    # Under the rows are the ticks, the legend and any note.
    below = 78 if were_simulated(results) else 46
    legend = {
        "orientation": "h",
        "x": 1,
        "xanchor": "right",
        "y": -20 / (8 + 40 * len(results)),
        "yanchor": "top",
    }
    return figure(
        [*times, memory, *moved, written(peaks, "x2"), written(totals, "x3")],
        42 + below + 40 * len(results),
        margins=(34, 8, below, 8),
        barmode="stack",
        xaxis=time_axis | GRID | {"nticks": 4, "tickangle": 0},
        xaxis2=hidden(peaks, domains[1]),
        xaxis3=hidden(totals, domains[2]),
        yaxis=row_axis([result.name for result in results]),
        legend=legend | {"traceorder": "normal"},
        annotations=annotations,
    )


def _times(result: Result, row: int, scale: float, unit: str) -> list[dict[str, Any]]:
    """The traces of one variant's times: a point for each call, and a box."""
    samples = np.array(result.samples) / scale
    shown = samples[:: -(-len(samples) // _MOST_POINTS)]
    low, q1, median, q3, high = (
        [float(value)] for value in np.quantile(samples, [0.05, 0.25, 0.5, 0.75, 0.95])
    )
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(shown))
    calls = {
        "type": "scatter",
        "mode": "markers",
        "x": shown.tolist(),
        "y": (row + jitter).round(3).tolist(),
        "marker": {"color": ACCENT, "size": 4, "opacity": 0.3 if len(shown) > 30 else 0.7},
        "hovertemplate": f"%{{x:.3g}} {unit}<extra></extra>",
    }
    box = {
        "type": "box",
        "orientation": "h",
        "y": [row],
        "width": 0.5,
        "line": {"color": "var(--sv-text)", "width": 1.2},
        "fillcolor": "rgba(0,0,0,0)",
    }
    quantiles = {"lowerfence": low, "q1": q1, "median": median, "q3": q3, "upperfence": high}
    return [calls | {"showlegend": False}, box | quantiles | _SILENT]


def heat_map(output: Output, heat: HeatMap) -> Figure:
    rank = len(output.shape)
    finite = np.isfinite(heat.errors)
    largest = float(heat.errors.max(where=finite, initial=0)) or 1
    steps = {"x0": 0, "dx": heat.columns_per_cell, "y0": 0, "dy": heat.rows_per_cell}
    blocks = "Largest error in the block at" if heat.rows_per_cell * heat.columns_per_cell > 1 else "Error at"
    errors = {
        "type": "heatmap",
        "z": np.where(finite, heat.errors, None).tolist(),  # type: ignore[call-overload]
        "zmin": 0,
        "zmax": largest,
        "colorscale": [[0, "var(--sv-raised)"], [1, ACCENT if output.verdict == "rounding" else PROBLEM]],
        "colorbar": {
            "thickness": 10,
            "outlinewidth": 0,
            "tickformat": ".2~g" if 1e-3 < largest < 100 else ".1~e",
        },
        "hovertemplate": f"{blocks} row %{{y}}, column %{{x}}: %{{z:.3g}}<extra></extra>",
        "hoverongaps": False,
        **steps,
    }
    rows, columns = np.nonzero(~finite)
    mismatches = {
        "type": "scatter",
        "mode": "markers",
        "x": (columns * heat.columns_per_cell).tolist(),
        "y": (rows * heat.rows_per_cell).tolist(),
        "marker": {"symbol": "x", "size": 7, "color": "var(--sv-text)"},
        "hovertemplate": "A NaN or an infinity does not match<extra></extra>",
    }
    leading = "dimension 0" if rank == 2 else f"dimensions 0 to {rank - 2}, flattened"
    bare = BARE_AXIS | {"tickformat": "d"}
    return figure(
        [errors, mismatches],
        250 if rank > 1 else 130,
        margins=(8, 8, 8, 8),
        xaxis={"title": {"text": f"dimension {rank - 1}", **_TITLE}, "visible": rank > 0, **bare},
        yaxis={"title": {"text": leading, **_TITLE}, "visible": rank > 1, "autorange": "reversed", **bare},
    )
