"""How one report differs from another."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .._analysis.matching import match_ops, match_values
from .._analysis.rules import Finding
from .._compile.hardware import Hardware
from .._model import Program, Source
from .._model.source import place_label
from .._words import byte_size, counted, duration
from .costs import Costs
from .finding_identity import unmatched

_MOST_SPECS, _MOST_LINES = 6, 10


class ChangedFigure(NamedTuple):
    """One figure of two reports, in words."""

    name: str
    before: str
    after: str
    # None if either is unknown.
    growth: float | None


@dataclass(repr=False)
class Changes:
    """How one report differs from another, as in `report.changes` and `sv.diff(before, after).changes`.

    Each pair is before, then after. Sizes are bytes on one device. A figure that is unknown is `None`, as the seconds
    are with no hardware.

    Attributes:
        specs: The `PartitionSpec` to paste, for each input or output that was changed.
        seconds: The estimated time of one call.
        peak: The most memory that the call needs.
        fits: Whether the peak is within the hardware's memory.
        wire_bytes: What a device sends in one call.
        input_bytes: The size of the arguments.
        traffic: The size of the collectives' results. `wire_bytes` is the better measure of a plan.
        hardware: What each report is for.
        shardings: Both specs of each value whose layout changed, by its name.
        collectives: Both counts of each sort of collective whose count changed, such as `"all-gather over data"`.
        fixed: The findings that are gone.
        introduced: The findings that are new.
        measured: The measured time of one call, where both reports have a profile.
        lines: For those, both measured times of each line whose time changed, with the largest slowdown first.

    Examples:
        >>> changes = report.what_if({"stack": P(None, "data")}).changes
        >>> before, after = changes.peak
        >>> after < before, changes.fixed[0].kind
        (True, 'loop-over-split-dimension')
    """

    specs: dict[str, str]
    shardings: dict[str, tuple[str, str]]
    collectives: dict[str, tuple[int, int]]
    traffic: tuple[int | None, int | None]
    input_bytes: tuple[int | None, int | None]
    peak: tuple[int | None, int | None]
    fixed: list[Finding]
    introduced: list[Finding]
    seconds: tuple[float | None, float | None] = (None, None)
    wire_bytes: tuple[int | None, int | None] = (None, None)
    fits: tuple[bool | None, bool | None] = (None, None)
    hardware: tuple[Hardware | None, Hardware | None] = (None, None)
    measured: tuple[float | None, float | None] = (None, None)
    lines: dict[Source, tuple[float, float]] = field(default_factory=dict)

    def measured_lines(self) -> list[str]:
        """Returns what two profiles say, as lines of text. Empty unless both reports have one."""
        if None in self.measured:
            return []
        lines = [
            f"  {'Slower' if new > old else 'Faster'}: {place_label(source)}, "
            f"{duration(old)} → {duration(new)}"
            for source, (old, new) in self.lines.items()
        ]
        lines[_MOST_LINES // 2 : -_MOST_LINES // 2] = []
        return [f"  Step time (measured): {' → '.join(map(duration, self.measured))}", *lines]

    def figures(self) -> list[ChangedFigure]:
        """Returns the figures in words, the most telling first. The time is left out where neither has one."""
        peaks = [
            byte_size(peak) + " (does not fit)" * (fits is False) for peak, fits in zip(self.peak, self.fits)
        ]
        times = ["unknown" if seconds is None else duration(seconds) for seconds in self.seconds]
        figures = [_figure("Step time", self.seconds, times)] * (self.seconds != (None, None))
        sizes = {"On the wire": self.wire_bytes, "Inputs": self.input_bytes, "Traffic": self.traffic}
        figures.append(_figure("Peak", self.peak, peaks))
        return figures + [_figure(name, pair, [*map(byte_size, pair)]) for name, pair in sizes.items()]

    def __repr__(self) -> str:
        before, after = self.hardware
        specs = [f"With {name} as {spec}:" for name, spec in self.specs.items()]
        if len(specs) > _MOST_SPECS:
            specs[_MOST_SPECS - 1 :] = [f"and with {len(specs) - _MOST_SPECS + 1:,} more:"]
        return "\n".join([
            *([f"On {after or 'no hardware'}, against {before or 'no hardware'}:"] if before != after else []),
            *specs,
            *self.measured_lines(),
            *(
                f"  {f.name}{' (estimated)' if f.name == 'Step time' else ' per device'}: {f.before} → {f.after}"
                for f in self.figures()
            ),
            *(f"  Gone: {finding.title}" for finding in self.fixed),
            *(f"  New: {finding.title}" for finding in self.introduced),
            *([f"  {counted(len(self.shardings), 'value')} resharded"] if self.shardings else []),
            *(f"  {name}: {a} → {b}" for name, (a, b) in self.collectives.items()),
        ])  # fmt: skip


def _figure(name: str, pair: tuple[float | None, float | None], words: list[str]) -> ChangedFigure:
    """One figure in the given words, with its growth."""
    before, after = pair
    growth = None if before is None or after is None else after - before
    return ChangedFigure(name, words[0], words[1], growth)


class Compared(NamedTuple):
    """What is compared of a report, or of its JSON."""

    costs: Costs
    findings: Sequence[Finding]
    # The kind and the axes of each collective.
    collectives: Iterable[tuple[str, Sequence[str]]]


def collective_label(kind: str, axes: Sequence[str]) -> str:
    return f"{kind} over {' × '.join(axes) or 'devices'}"


def resharded(before: Program, after: Program, one_lowering: bool) -> dict[str, tuple[str, str]]:
    """Both specs of each value whose layout differs. In two forms of `one_lowering`, ops have the same tags."""
    pairs = match_values(before, after, match_ops(before, after, same_compile=one_lowering))
    return {
        new.name: (str(old.sharding), str(new.sharding))
        for new, old in sorted(pairs.items(), key=lambda pair: pair[0].declared is None)
        if old.sharding and new.sharding and not old.sharding.same_layout(new.sharding)
    }


def changes_between(
    before: Compared, after: Compared, specs: Mapping[str, object], shardings: dict[str, tuple[str, str]]
) -> Changes:
    old, new = (Counter(collective_label(*each) for each in side.collectives) for side in (before, after))
    fixed, introduced = unmatched(before.findings, after.findings)
    figures = ("traffic", "input_bytes", "peak", "seconds", "wire_bytes", "fits", "hardware")
    return Changes(
        {name: str(spec) for name, spec in specs.items()},
        shardings,
        {key: (old[key], new[key]) for key in old | new if old[key] != new[key]},
        fixed=fixed,
        introduced=introduced,
        lines={},
        **{name: (getattr(before.costs, name), getattr(after.costs, name)) for name in figures},
    )
