"""Each device's ops along the time of one call."""

from ..._analysis.dataflow import grouped
from ..._profile.profile import Event, Profile
from ..._words import duration, time_unit
from ..charts import Figure, figure, label
from ..palette import Palette
from .figures import GRID, MUTED, axes_marker, caption, row_axis

_MOST_EVENTS = 4000
_MOST_DEVICES = 32


def timeline(profile: Profile, palette: Palette) -> Figure:
    devices = list(profile.devices)[:_MOST_DEVICES]
    rows = {device: row for row, device in enumerate(devices)}
    events = [event for event in profile.events if event.device in rows]
    span = max(event.start + event.seconds for event in events)
    scale, unit = time_unit(span)
    kinds: dict[tuple[str, ...] | None, list[Event]] = {None: []}
    for event in _coarsened(events, span) if len(events) > _MOST_EVENTS else events:
        kinds.setdefault(profile.axes.get(event.op, ()) if event.collective else None, []).append(event)
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": "compute" if axes is None else label(f"collectives over {' × '.join(axes) or 'devices'}"),
            "y": [rows[event.device] for event in group],
            "base": [event.start / scale for event in group],
            "x": [event.seconds / scale for event in group],
            # Collectives are thinner, so that colour is not the only sign.
            "width": 0.78 if axes is None else 0.4,
            "marker": ({"color": "var(--sv-edge)"} if axes is None else axes_marker(axes, palette))
            | {"line": {"width": 0}},
            "customdata": [event.op for event in group],
            "hovertext": [f"{label(event.op)}: {duration(event.seconds)}" for event in group],
            "hoverinfo": "text",
        }
        for axes, group in kinds.items()
    ]
    totals = [profile.devices[device] for device in devices]
    split = [f"{duration(total.compute)} + {duration(total.collectives)}" for total in totals]
    # Plotly draws an axis only if a trace uses it.
    anchor = {"type": "scatter", "x": [], "y": [], "yaxis": "y2", "showlegend": False}
    return figure(
        [*data, anchor],
        64 + 20 * len(devices),
        margins=(24, 130, 26, 8),
        barmode="overlay",
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        xaxis={"ticksuffix": f" {unit}", "range": [0, span / scale], **GRID},
        yaxis=row_axis([f"device {device}" for device in devices]),
        yaxis2=row_axis(split) | {"overlaying": "y", "side": "right"},
        annotations=[caption("compute + collectives", 1, font={"color": MUTED, "size": 11}, xshift=4)],
    )


def _coarsened(events: list[Event], span: float) -> list[Event]:
    """Joins the events that are too short to see, which a browser would take seconds to draw."""
    slot = span * 4 * len({event.device for event in events}) / _MOST_EVENTS
    groups = grouped(events, lambda event: (event.device, event.collective, int(event.start / slot)))
    return [
        max(group, key=lambda event: event.seconds)._replace(
            start=group[0].start, seconds=sum(event.seconds for event in group)
        )
        for group in groups.values()
    ]
