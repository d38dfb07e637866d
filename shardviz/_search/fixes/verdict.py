"""Whether a changed program is better, and whether it cures a finding, by the compiler's own result."""

from collections.abc import Sequence

from ..._analysis.rules import Finding
from ..._report.core import ReportCore
from ..._report.costs import NOTICEABLE, Costs
from ..._report.finding_identity import is_same
from ..._words import byte_size, duration, listed, metric

# A recompile costs more than any figure of one step shows.
_CURED_WHEN_GONE = {"state-drift"}


def shows_in_no_figure(findings: Sequence[Finding]) -> bool:
    """Whether curing these findings need not make the step faster or smaller."""
    return bool(findings) and all(finding.kind in _CURED_WHEN_GONE for finding in findings)


def is_relieved(finding: Finding, after: ReportCore) -> bool:
    """Whether a changed program lacks the finding, or has less than half of it."""
    same = [
        new
        for new in after.findings
        if is_same(new, finding) and new.severity in ("problem", finding.severity)
    ]
    return 2 * sum(new.cost for new in same) < finding.cost or not same


def new_problems(before: ReportCore, after: ReportCore) -> list[Finding]:
    """The problems that a change brings, or brings to light. Not fitting is no news where it did not fit before."""
    known = [old for old in before.findings if old.severity == "problem"]

    def is_known(new: Finding) -> bool:
        return any(is_same(old, new) for old in known) or (
            new.kind == "does-not-fit" and before.costs.is_over
        )

    return [new for new in after.findings if new.severity == "problem" and not is_known(new)]


def gain(findings: Sequence[Finding], before: Costs, after: Costs) -> float:
    """How good a change is for a program with these findings. It is minus infinity where the program is no better."""
    if shows_in_no_figure(findings):
        return -sum(after.growth(before).values())
    return after.gain(before, for_memory=any(finding._evidence.held for finding in findings))


def in_words(findings: Sequence[Finding], before: Costs, after: Costs) -> str:
    """Such as "saves 0.4 s and 11 GiB of memory"."""

    def amount(name: str) -> str:
        size = abs(getattr(after, name) - getattr(before, name))
        if name == "seconds":
            return f"{duration(size)} of {duration(before.seconds)}"
        if name == "flops":
            return metric(size, "FLOP")
        return byte_size(size) + (" on the wire" if name == "wire_bytes" else " of memory")

    growth = after.growth(before)
    saved = [amount(name) for name in growth if growth[name] < -NOTICEABLE]
    spent = [amount(name) for name in growth if growth[name] > NOTICEABLE]
    saved += ["a recompile"] * any(finding.kind in _CURED_WHEN_GONE for finding in findings)
    rest = ". It then fits" if after.fits else ". It still does not fit" if after.fits is False else ""
    return (
        f"saves {listed(saved)}" + (f", and costs {listed(spent)}" if spent else "") + rest * before.is_over
    )
