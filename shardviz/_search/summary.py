"""A ranking in words."""

from collections.abc import Mapping, Sequence

from .._analysis.cost.memory.buffers import KINDS, REST
from .._report.core import ReportCore
from .._report.costs import are_tied
from .._words import byte_size, clipped, counted, duration, listed, metric
from .candidate import Candidate

_ROWS = 12
_NAME_WIDTH = 90
EARLY_NOTE = (
    "Its compile stopped after partitioning, so its peak is an estimate and its collectives may change."
)


def verdict(ranked: Sequence[Candidate], start: Candidate | None, work: Mapping[Candidate, float]) -> str:
    """What the first candidate means for the user."""
    if not ranked:
        return "No candidate was finished."
    first = ranked[0]
    if first.core is None:
        return f"Every candidate failed. The first: {(first.error or '').partition(chr(10))[0]}"
    memory = first.core.memory
    if memory.capacity is None:
        return (
            "With no hardware there is no step time and no capacity, so the order is by wire bytes"
            f"{' for each FLOP of work' * bool(work)}. Name "
            'it with `sv.simulate_devices(n, hardware="h100")` or `report.on("h100")`.'
        )
    if first.peak is None:
        return "The peak is unknown, so no candidate is known to fit."
    if not first.fits:
        outcome = (
            "Nothing is sure to fit." if any(c.core and c.fits is None for c in ranked) else "Nothing fits."
        )
        excess = byte_size((memory.peak or 0) - memory.capacity)
        return (
            f"{outcome} The smallest, {first.name}, needs {byte_size(memory.peak)} ({memory.basis}), "
            f"which is {excess} more than a device's {byte_size(memory.capacity)}. {_filling(first.core)}"
        ).strip()
    figures = (
        f"takes {first.core.estimate.headline}, and {memory.verdict}: "
        f"{byte_size(memory.peak)} of {byte_size(memory.capacity)} ({memory.basis})."
    )
    if first is start:
        return f"Nothing that was tried beats the starting plan. It {figures} {_tied(ranked, work)}".strip()
    sentences = [
        f"The best {figures}",
        # Before any other plan is named, so that "its" is the best one's.
        EARLY_NOTE * first.stopped_early,
        f"The candidates do different work, and it does the most in a second: {_rate(first, work)}."
        if work
        else "",
        _tied(ranked, work),
        _safer(ranked),
        _against(first, start),
    ]
    return " ".join(filter(None, sentences))


def _rate(candidate: Candidate, work: Mapping[Candidate, float]) -> str:
    """The work that all devices do in a second, such as "1.2 PFLOP/s"."""
    seconds = candidate.seconds
    return metric(work[candidate] / seconds, "FLOP/s") if candidate in work and seconds else ""


def ties(ranked: Sequence[Candidate], work: Mapping[Candidate, float]) -> list[Candidate]:
    """The candidates that fit, and whose time the estimate cannot tell from that of the first."""
    fitting = [(c, c.core.estimate) for c in ranked if c.core and c.fits]
    if not fitting:
        return []
    (first, best), *others = fitting
    return [c for c, own in others if are_tied(best, own, work.get(first, 1) / work.get(c, 1))]


def _tied(ranked: Sequence[Candidate], work: Mapping[Candidate, float]) -> str:
    """Names the candidates that tie with the first."""
    places = [str(ranked.index(candidate)) for candidate in ties(ranked, work)]
    if not places:
        return ""
    return f"It is a tie with number{'s' * (len(places) > 1)} {listed(places, 6)}: only a real run can tell them apart."


def _safer(ranked: Sequence[Candidate]) -> str:
    """Names the fastest candidate that surely fits, where the first one only may."""
    sure = [place for place, c in enumerate(ranked) if c.core and c.core.memory.verdict.startswith("fits")]
    if not sure or sure[0] == 0:
        return ""
    safe = ranked[sure[0]]
    return f"Number {sure[0]} is safer: {duration(safe.seconds)} and {byte_size(safe.peak)}."


def _against(best: Candidate, start: Candidate | None) -> str:
    """How the starting plan of a search compares with the best."""
    if start is None or start.core is None:
        return ""
    if start.core.costs.is_over:
        return f"The starting plan {start.core.memory.verdict}: it needs {byte_size(start.peak)}."
    if not start.seconds or not best.seconds:
        return ""
    if best.core and are_tied(best.core.estimate, start.core.estimate):
        return "The starting plan is as fast."
    return f"The starting plan takes {duration(start.seconds)}, {start.seconds / best.seconds:.2f} times as long."


def _filling(report: ReportCore) -> str:
    """What takes the memory at the peak, in words."""
    buffers = report.memory.at_peak
    sizes = {words: sum(b.bytes for b in buffers if b.kind == kind) for kind, words in KINDS.items()}
    sizes[REST] = report.results.memory.rest
    parts = [
        f"{byte_size(size)} as {words}"
        for words, size in sorted(sizes.items(), key=lambda entry: -entry[1])
        if size
    ]
    largest = listed(f"`{clipped(buffer.name, 60)}` ({byte_size(buffer.bytes)})" for buffer in buffers[:3])
    return f"At the peak it holds {listed(parts, 6)}. The largest: {largest}." if buffers else ""


def as_text(
    ranked: Sequence[Candidate],
    start: Candidate | None,
    work: Mapping[Candidate, float],
    notes: Sequence[str],
) -> str:
    """The verdict, a table of the first rows and of the starting plan, and the notes."""
    shown = [(place, c) for place, c in enumerate(ranked) if place < _ROWS or c is start]
    rows: list[tuple[str, ...]] = [("", "work", "step", "compute", "exposed", "on the wire", "peak", "", "")]
    tied = ties(ranked, work)
    rows += [
        ("= " * (c in tied) + str(place), _rate(c, work), *_figures(c), clipped(c.name, _NAME_WIDTH))
        for place, c in shown
    ]
    rows = rows if work else [(row[0], *row[2:]) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    table = [
        "  ".join([*map(str.rjust, row[:-2], widths), row[-2].ljust(widths[-2]), row[-1]]).rstrip()
        for row in rows
    ]
    errors = [f"{c.name}: {clipped(' '.join(c.error.split()), 300)}" for _, c in shown if c.error]
    return "\n".join([
        f"{counted(len(ranked), 'candidate')}. {verdict(ranked, start, work)}",
        *(table if ranked else ()),
        *([f"and {len(ranked) - len(shown)} more"] if len(ranked) > len(shown) else ()),
        *([f"* {EARLY_NOTE}"] if any(c.stopped_early for _, c in shown) else ()),
        *errors,
        *(f"- {note}" for note in notes),
    ])  # fmt: skip


def _figures(candidate: Candidate) -> tuple[str, str, str, str, str, str]:
    """The cells of a candidate's row, from the step time to whether it fits."""
    if candidate.core is None:
        return "", "", "", "", "", "failed"
    estimate, memory = candidate.core.estimate, candidate.core.memory
    return (
        "≥ " * bool(estimate.gap_count and estimate.seconds) + duration(estimate.seconds),
        duration(estimate.compute),
        duration(estimate.exposed),
        byte_size(estimate.wire_bytes),
        byte_size(memory.peak),
        memory.verdict + " *" * candidate.stopped_early,
    )
