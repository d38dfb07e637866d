"""A ranking's chart of step time against peak memory, as SVG. The widget and the static summary both show it."""

import math
from collections.abc import Callable, Sequence

from ..._search.candidate import Candidate
from ..._search.ranking import Ranking
from ..._search.summary import ties
from ..._words import byte_size, duration
from ..pictures.canvas import INK, MUTED, PAPER, RULE, as_text

_WIDTH, _HEIGHT = 440, 236
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 428, 34, 200
_ACCENT = "var(--sv-accent, #4a45d6)"
_PROBLEM = "var(--sv-problem, #c0262d)"
_GOOD = "var(--sv-good, #0b7a4b)"
_GRID = "var(--sv-line, #e3e6ec)"
# An axis whose values span more than this factor is logarithmic.
_LOGARITHMIC_FROM = 6
_MOST_TICKS = 5


class _Scale:
    """Places values between two positions, with ticks at round multiples of `unit`."""

    def __init__(self, values: Sequence[float], start: float, end: float, unit: float = 1) -> None:
        low, high = min(values), max(values)
        self.is_logarithmic = bool(high > low * _LOGARITHMIC_FROM)
        self._stretch: Callable[[float], float] = math.log if self.is_logarithmic else float
        margin = 0.09 * max(self._stretch(high) - self._stretch(low), 0 if self.is_logarithmic else high / 10)
        self._low, self._high = self._stretch(low) - margin, self._stretch(high) + margin
        self._start, self._end = start, end
        if self.is_logarithmic:
            powers = range(math.floor(math.log10(low / unit)), math.ceil(math.log10(high / unit)) + 1)
            choices = [[unit * m * 10**p for p in powers for m in ms] for ms in ((1, 2, 5), (1, 3), (1,))]
        else:
            power = unit * 10 ** math.floor(math.log10((self._high - self._low) / unit / _MOST_TICKS))
            choices = [
                [step * n for n in range(max(1, int(self._low / step)), int(self._high / step) + 1)]
                for step in (power, 2 * power, 5 * power, 10 * power)
            ]
        inside = [
            [tick for tick in ticks if self._low <= self._stretch(tick) <= self._high] for ticks in choices
        ]
        self.ticks = next((ticks for ticks in inside if len(ticks) <= _MOST_TICKS), inside[-1])

    def __call__(self, value: float) -> float:
        share = (self._stretch(value) - self._low) / (self._high - self._low)
        return round(self._start + share * (self._end - self._start), 1)


def ranking_svg(ranking: Ranking) -> str | None:
    """None if no candidate has both a time and a peak. Each point's `data-number` is its place in the ranking."""
    figures = {c: (c.peak, c.seconds) for c in ranking if c.peak and c.seconds}
    if not figures:
        return None
    hardware = {c.core.hardware.usable_memory: c.core.hardware for c in figures if c.core and c.core.hardware}
    peaks = [peak for peak, _ in figures.values()]
    # A capacity far beyond every peak would squeeze the points into a corner.
    capacities = [capacity for capacity in hardware if capacity <= 50 * max(peaks)]
    unit = 1024 ** int(math.log(max(peaks), 1024))
    x = _Scale([*peaks, *capacities], _LEFT, _RIGHT, unit)
    y = _Scale([seconds for _, seconds in figures.values()], _BOTTOM, _TOP)
    points = {candidate: (x(peak), y(seconds)) for candidate, (peak, seconds) in figures.items()}
    parts = _axes(x, y)
    for row, capacity in enumerate(sorted(capacities)):
        at, label = x(capacity), f"{hardware[capacity].name} holds {byte_size(capacity)}"
        parts.append(_line([(at, _TOP), (at, _BOTTOM)], _PROBLEM, 'stroke-dasharray="4 3"'))
        parts.append(_label(at, _TOP + 9 + 12 * row, label, _PROBLEM))
    if not capacities:
        parts.append(_text(_RIGHT, _TOP + 9, f"the capacity is {byte_size(min(hardware))} →", MUTED, "end"))
    front = [candidate for candidate in ranking.front if candidate in points]
    parts.append(_line([points[candidate] for candidate in front], _ACCENT, 'stroke-width="1.5"'))
    tied = [candidate for candidate in ties(ranking, ranking.work) if candidate in points]
    # The rings go under all the points, and the best has one too: it is one of those that tie.
    parts += [_ring(*points[c]) for c in ([ranking.best, *tied] if tied else ()) if c in points]
    for number, candidate in reversed(list(enumerate(ranking))):
        if candidate in points:
            parts.append(_point(candidate, number, points[candidate], candidate in front, candidate in tied))
    for label, marked in (("start", ranking.start), ("best", ranking.best)):
        if marked in points and not (label == "start" and marked is ranking.best):
            parts.append(_label(points[marked][0], points[marked][1] - 6, label, INK))
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="Step time against peak memory" '
        f'width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}" font-size="10.5" '
        f'font-family="system-ui, sans-serif"><rect width="100%" height="100%" style="fill:{PAPER}"/>'
        f"{''.join(parts)}{_legend(any(c.stopped_early for c in points), bool(tied))}</svg>"
    )


def _axes(x: _Scale, y: _Scale) -> list[str]:
    """Draws the two axes, with their grid and their titles."""
    parts = [_line([(_LEFT, _TOP), (_LEFT, _BOTTOM), (_RIGHT, _BOTTOM)], RULE)]
    for tick in x.ticks:
        parts.append(_line([(x(tick), _TOP), (x(tick), _BOTTOM)], _GRID))
        parts.append(_text(x(tick), _BOTTOM + 14, byte_size(tick), MUTED, "middle"))
    for tick in y.ticks:
        parts.append(_line([(_LEFT, y(tick)), (_RIGHT, y(tick))], _GRID))
        parts.append(_text(_LEFT - 6, y(tick) + 3, duration(tick), MUTED, "end"))
    middle = (_LEFT + _RIGHT) / 2
    return [
        *parts,
        _text(middle, _HEIGHT - 5, "peak on one device" + " (log scale)" * x.is_logarithmic, MUTED, "middle"),
        _text(6, _TOP - 7, "step time, estimated" + " (log scale)" * y.is_logarithmic, MUTED, "start"),
    ]


def _legend(has_early: bool, has_ties: bool) -> str:
    """Draws the key to the front, and to the hollow points and the rings if there are any."""
    parts = [_line([(178, 9), (200, 9)], _ACCENT, 'stroke-width="1.5"'), _dot(189, 9, _ACCENT, True)]
    parts.append(_text(204, 12.5, "trade-off front", MUTED, "start"))
    if has_early:
        parts += [_dot(305, 9, MUTED, False), _text(313, 12.5, "only partitioned", MUTED, "start")]
    if has_ties:
        parts += [_ring(70, 9), _text(82, 12.5, "tie for the best", MUTED, "start")]
    return "".join(parts)


def _point(candidate: Candidate, number: int, at: tuple[float, float], on_front: bool, is_tied: bool) -> str:
    """Draws one candidate, with its figures as a tip."""
    tip = f"{candidate.name}\n{duration(candidate.seconds)}, {byte_size(candidate.peak)}"
    tip += "\nIt ties with the best." * is_tied
    dot = _dot(*at, _ACCENT if on_front else MUTED, not candidate.stopped_early)
    return f'<g data-number="{number}"><title>{as_text(tip)}</title>{dot}</g>'


def _dot(x: float, y: float, colour: str, filled: bool) -> str:
    """Draws a dot, solid or hollow."""
    fill = colour if filled else PAPER
    return f'<circle cx="{x}" cy="{y}" r="4" stroke-width="1.5" style="fill:{fill};stroke:{colour}"/>'


def _ring(x: float, y: float) -> str:
    """Draws the mark of a tie around a point."""
    style = f"fill:none;stroke:{_GOOD}"
    return f'<circle class="sv-tie" cx="{x}" cy="{y}" r="7.5" stroke-width="1.5" style="{style}"/>'


def _line(points: Sequence[tuple[float, float]], colour: str, attributes: str = "") -> str:
    """Draws a line through these points."""
    path = " ".join(f"{x},{y}" for x, y in points)
    return f'<polyline points="{path}" style="fill:none;stroke:{colour}" {attributes}/>'


def _label(x: float, y: float, text: str, colour: str) -> str:
    """Writes text beside a place, on the side that has more room."""
    is_left = x > (_LEFT + _RIGHT) / 2
    return _text(x + (-9 if is_left else 9), y, text, colour, "end" if is_left else "start")


def _text(x: float, y: float, text: str, colour: str, anchor: str) -> str:
    """Draws text that lets the pointer through to the points under it."""
    style = f"fill:{colour};pointer-events:none"
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" style="{style}">{as_text(text)}</text>'
