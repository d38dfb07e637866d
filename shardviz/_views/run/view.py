"""A comparison as the data that widgets/run/ draws, in the Run tab or on its own."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ..._model import Source
from ..._model.source import place_label
from ..._profile.op_kinds import representative
from ..._profile.profile import OpTime, Profile
from ..._run import summary
from ..._run.comparison import Comparison
from ..._run.results import AGREEING, Output, Result
from ..._words import clipped, counted, duration, listed
from ..charts import Figure
from ..palette import Palette
from ..protocol import Answer, Hyperlink, Tone, endpoint
from ..source_text import code_at
from . import figures
from .timeline import timeline

# What a click on an op or a line selects in the explorer, if anything. It is told the result if that is the
# explorer's own.
Selector = Callable[[OpTime | Source, Result | None], Hyperlink | None]
_MOST_OUTPUTS = 200
_MOST_ROWS = 6


class VariantRow(Answer):
    def __init__(self, result: Result, comparison: Comparison) -> None:
        ratio = result.ratio
        self.name: str = result.name
        self.where: str = f"{result.device_count} × {result.backend}" if result.backend else ""
        self.verdict: str = summary.verdict_word(result, comparison.baseline)
        self.replicas_disagree: bool = result.replicas_agree is False
        self.median: str = duration(result.seconds)
        self.predicted: str = summary.predicted(result) or "–"
        self.spread: str = summary.spread(result)
        self.calls: str = counted(len(result.samples), "call")
        self.compile: str = duration(result.compile_seconds)
        self.speed: str = str(ratio or "")
        self.tone: Tone = "plain" if not ratio or not ratio.clear else "good" if ratio.value < 1 else "bad"
        self.interval: str = f"ratio {ratio.value:.2f} [{ratio.low:.2f}, {ratio.high:.2f}]" if ratio else ""
        self.interval_tip: str = summary.interval(ratio) if ratio else ""


class ComparisonOverview(Answer):
    """`opening` is the number of the variant whose details are shown first."""

    def __init__(self, comparison: Comparison, palette: Palette) -> None:
        results = list(comparison.values())
        charted = [result for result in results if result.samples or result.core]
        ran = [number for number, result in enumerate(results) if not result.error]
        concerning = (n for n in ran if results[n].verdict not in AGREEING or not results[n].replicas_agree)
        self.subject: str = comparison.subject
        self.conclusions: list[tuple[Tone, str]] = conclusions(comparison)
        self.rows: list[VariantRow] = [VariantRow(result, comparison) for result in results]
        self.chart: Figure | None = figures.overview(charted, palette) if charted else None
        self.notes: list[str] = summary.notes(results)
        self.opening: int = next(concerning, ran[-1] if ran else 0)
        self.axes: dict[str, int] = palette.numbers


class OutputRow(Answer):
    def __init__(self, output: Output, position: int, compared: bool) -> None:
        differs = output.index is not None
        said = summary.disagreement(output), output.reason, summary.worst_element(output)
        self.position: int = position
        self.name: str = output.name
        self.type: str = output.type
        self.verdict: str = output.verdict if compared else "baseline"
        self.replicas_disagree: bool = not output.replicas_agree
        self.absolute: str = f"{output.absolute_error:.3g}" if differs else "–"
        self.relative: str = f"{output.relative_error:.3g}" if differs else "–"
        self.mismatches: int = output.nan_mismatches + output.infinity_mismatches
        self.sentences: list[str] = list(filter(None, said))


class ProfileRow(Struct):
    """An op or a line with its time. One that `is_text` stands for many."""

    name: str
    time: str
    share: float
    detail: str = ""
    select: Hyperlink | None = None
    collective: bool = False
    is_text: bool = False


class ProfileDetails(Answer):
    """Where a variant's time went. `selects` says what a click on an op of the timeline selects."""

    def __init__(
        self, profile: Profile, palette: Palette, select: Callable[[OpTime | Source], Hyperlink | None]
    ) -> None:
        total = sum(time.seconds for time in profile.ops) or 1.0
        waiting = sum(time.seconds for time in profile.ops if time.collective)
        lines = list(profile.lines.items())

        def row(name: str, seconds: float, **more: Any) -> ProfileRow:
            return ProfileRow(name, duration(seconds), seconds / total, **more)

        self.split: str = f"{1 - waiting / total:.0%} compute, {waiting / total:.0%} collectives"
        self.timeline: Figure = timeline(profile, palette)
        self.selects: dict[str, Hyperlink] = {t.name: link for t in profile.ops if (link := select(t))}
        self.ops: list[ProfileRow] = [
            row(t.name, t.seconds, detail=_op_detail(t), select=select(t), collective=t.collective)
            for t in profile.ops[:_MOST_ROWS]
        ]
        self.lines: list[ProfileRow] = [
            row(code_at(source)[:120], seconds, detail=place_label(source), select=select(source))
            for source, seconds in lines[:_MOST_ROWS]
        ]
        rest = {
            counted(len(lines[_MOST_ROWS:]), "other line"): sum(seconds for _, seconds in lines[_MOST_ROWS:]),
            "ops with no line": profile.without_line,
        }
        self.lines += [row(name, seconds, is_text=True) for name, seconds in rest.items() if seconds]


class VariantDetails(Answer):
    """`has_overlay` says whether its times can be laid over the graph."""

    def __init__(
        self, result: Result, baseline: Result | None, profile: ProfileDetails | None, has_overlay: bool
    ) -> None:
        compared = result is not baseline
        outputs = [o for o in summary.worst_first(result.outputs) if compared or not o.replicas_agree]
        self.name: str = result.name
        self.error: str | None = result.error
        self.against: str | None = baseline.name if compared and baseline else None
        self.outputs: list[OutputRow] = [
            OutputRow(output, result.outputs.index(output), compared) for output in outputs[:_MOST_OUTPUTS]
        ]
        self.left_out: int = max(0, len(outputs) - _MOST_OUTPUTS)
        self.profile: ProfileDetails | None = profile
        self.has_overlay: bool = has_overlay


def conclusions(comparison: Comparison) -> list[tuple[Tone, str]]:
    """The answers to "is it right?" and "is it faster?", each with its tone."""
    results, baseline = list(comparison.values()), comparison.baseline
    others = [result for result in results if result is not baseline and not result.error]
    found: list[tuple[Tone, str]] = [("warn", line) for line in summary.uncompared(results)]
    for wording, names in (
        ("{} failed", [r.name for r in results if r.error]),
        ("Replicas disagree in {}", [r.name for r in results if r.replicas_agree is False]),
        ("Different results from {}", [r.name for r in others if r.verdict == "different"]),
    ):
        found += [("bad", wording.format(listed(map(_quoted, names), 3)))] if names else []
    right = [result for result in others if result.verdict in AGREEING and result.replicas_agree]
    if others and right == others:
        rounded = any(result.verdict == "rounding" for result in right)
        found.append(("good", "Results agree up to rounding" if rounded else "Results are identical"))
    # Being fast and wrong wins nothing.
    timed = [(result.ratio, result.name) for result in right if result.ratio]
    if timed and baseline:
        faster = [(ratio, name) for ratio, name in timed if ratio.clear and ratio.value < 1]
        first = _quoted(baseline.name)
        ratio, name = min(faster or timed)
        if faster or (len(timed) == 1 and ratio.clear):
            found.append(("good" if faster else "plain", f"{_quoted(name)} is {ratio} than {first}"))
        elif not any(ratio.clear for ratio, _ in timed):
            found.append(("plain", "No clear difference in speed"))
        else:
            found.append(("plain", f"Nothing is clearly faster than {first}"))
    return found


def _quoted(name: str) -> str:
    """A variant's name as it stands in a sentence."""
    return f"“{clipped(name, 60)}”"


def _op_detail(time: OpTime) -> str:
    """What an op does, unless its name says so, and its line."""
    op = time.op and representative(time.op)
    kind = op.role if op and op.role not in time.name else ""
    return " · ".join(filter(None, [kind, place_label(time.source) if time.source else ""]))


class ComparisonView:
    """Answers the requests named `comparison.<method>`. `own` is the result of the report that is on screen."""

    def __init__(
        self, comparison: Comparison, palette: Palette | None = None, own: Result | None = None,
        select: Selector = lambda *_: None,
    ) -> None:  # fmt: skip
        self._comparison, self._own, self._select = comparison, own, select
        self._results = list(comparison.values())
        self._palette = palette or figures.palette_of(self._results)

    @endpoint
    def overview(self) -> ComparisonOverview:
        return ComparisonOverview(self._comparison, self._palette)

    @endpoint
    def variant(self, number: int) -> VariantDetails:
        result, profile = self._results[number], None
        own = result if result is self._own else None
        if result.profile and result.profile.events:
            profile = ProfileDetails(result.profile, self._palette, lambda thing: self._select(thing, own))
        return VariantDetails(result, self._comparison.baseline, profile, own is not None)

    @endpoint
    def heat_map(self, number: int, position: int) -> Figure | None:
        output = self._results[number].outputs[position]
        return figures.heat_map(output, output.heat_map) if output.heat_map and output.shape else None
