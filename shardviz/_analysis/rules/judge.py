"""Turns suspicions into findings: explains each cost once, sizes it, folds what has one cause, and ranks the rest."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeVar

from ..._model import Op, Value
from ..._words import byte_size, counted, duration, without_numbers
from ..dataflow import grouped
from ..phases import in_backward_pass
from ..phrases import sources_of
from .bill import Bill
from .facts import Facts
from .finding import Finding
from .suspicion import COST, Evidence, Moved, Suspicion
from .thresholds import MOST_OF_A_KIND, NOTE_SHARE, PROBLEM_SHARE, Gate, Least

T = TypeVar("T")
# Ends each advice until a trial has confirmed or refuted it.
GUESS = "This is a guess, which has not been tried."
# A finding for one place, after its cause.
Admitted = tuple[Hashable, Finding]


class Judge:
    """Hears the best explanations first. `explained` has the transfers, ops and arguments that they account for."""

    def __init__(self, facts: Facts, bill: Bill) -> None:
        self._facts, self._bill = facts, bill
        self.explained: set[Moved | Op | Value] = set()

    def admit(self, kind: str, title: str, suspicions: Iterable[Suspicion]) -> list[Admitted]:
        """A finding for each of one rule's suspicions that explains something new, and passes its gate."""
        admitted: list[Admitted] = []
        for batch in grouped(suspicions, lambda suspicion: suspicion.batch or suspicion.gate).values():
            if not (standing := self._unexplained(batch)):
                continue
            total, cost = _together(standing), sum(suspicion.cost for suspicion in standing)
            severities = {
                gate: self._severity(gate, total, cost) for gate in {each.gate for each in standing}
            }
            passed = [suspicion for suspicion in standing if severities[suspicion.gate]]
            admitted += [_as_finding(kind, title, severities[each.gate], each) for each in passed]
            self.explained.update(*(each.transfers for each in passed), *(each.repeated for each in passed))
            # A small saving will be dropped, so it must not hide what else is wrong with its arguments.
            if passed and total.held and self._share(total) >= PROBLEM_SHARE:
                self.explained.update(suspicion.about for suspicion in passed if suspicion.about)
        return admitted

    def findings(self, admitted: Iterable[Admitted]) -> list[Finding]:
        """The findings to report: problems before notes, and the largest share first."""
        causes = grouped(admitted, lambda pair: pair[0]).values()
        folded = (_of_one_cause([finding for _, finding in pairs]) for pairs in causes)
        kept = chain.from_iterable(map(self._of_one_kind, grouped(folded, lambda f: f.kind).values()))
        return [self._with_totals(finding) for finding in sorted(kept, key=self._rank)]

    def _unexplained(self, batch: list[Suspicion]) -> list[Suspicion]:
        """The suspicions that have something left to explain, each with its cost and only its own transfers."""
        standing, taken = [], set(self.explained)
        for suspicion in batch:
            left = [transfer for transfer in dict.fromkeys(suspicion.transfers) if transfer not in taken]
            if suspicion.about not in taken if suspicion.about else (left or not suspicion.transfers):
                taken.update(left)
                cost = suspicion.cost or suspicion.held or self._facts.traffic(*left)
                standing.append(replace(suspicion, transfers=left, cost=cost))
        return standing

    def _severity(self, gate: Gate, total: Evidence, cost: int) -> str:
        """Empty if the batch is too small for its gate."""
        if any(self._reaches(size, total, cost) for size in gate.problem):
            return "problem"
        return "note" if any(self._reaches(size, total, cost) for size in gate.note) else ""

    def _reaches(self, size: Least, total: Evidence, cost: int) -> bool:
        """Whether a batch is of this size. The shares take a while to work out, so they come last."""
        bill, transfers, repeated = self._bill, total.transfers, total.repeated
        if repeated and (size.arithmetic or size.seconds):
            # Repeated work is measured as a whole, also where a gather explains the first of it.
            repeated = [op for op in bill.repetitions if op in self.explained] + list(repeated)
        return (
            cost >= max(size.bytes, size.inputs * bill.input_bytes)
            and (not size.no_room or bill.does_not_fit or bill.input_bytes > bill.hardware.usable_memory)
            and (not size.flops or sum(bill.repetitions[op].repeated_flops for op in repeated) >= size.flops)
            and (not size.seconds or bill.saving(transfers, repeated).weight >= size.seconds)
            and (
                not size.step
                or bill.share_of_step(transfers, repeated, total.unfused) * total.saved >= size.step
            )
            and (not size.arithmetic or bill.share_of_arithmetic(repeated) >= size.arithmetic)
            and (not size.peak or bill.share_of_peak(total.held) >= size.peak)
        )

    def _share(self, evidence: Evidence) -> float:
        """What the evidence weighs: its largest share, unless its gate says what it ranks as."""
        if evidence.gate.ranks_as is not None:
            return evidence.gate.ranks_as
        bill, repeated = self._bill, evidence.repeated
        of_step = bill.share_of_step(evidence.transfers, repeated, evidence.unfused)
        return max(of_step, bill.share_of_arithmetic(repeated), bill.share_of_peak(evidence.held))

    def _rank(self, finding: Finding) -> tuple[bool, float, int]:
        """Sorts problems before notes, and then the heaviest first."""
        return finding.severity != "problem", -self._share(finding._evidence), -finding.cost

    def _of_one_kind(self, findings: list[Finding]) -> list[Finding]:
        """The few entries that one kind gets, each with the severity that its share allows."""
        findings.sort(key=self._rank)
        if len(findings) > 1 and self._share(findings[0]._evidence) < PROBLEM_SHARE:
            # A mistake that is made on many lines is small on each.
            together = _merged(findings, one_line_each=True)
            if self._share(together._evidence) >= PROBLEM_SHARE:
                return [together]
        rated = sorted(filter(None, map(self._rated, findings)), key=self._rank)
        # The small places go with the last of the large ones, so that one mistake is not also a row of notes.
        problems = sum(finding.severity == "problem" for finding in rated)
        apart = min(MOST_OF_A_KIND, problems or 1) - 1
        head, tail = rated[:apart], rated[apart:]
        return head + ([_merged(tail, one_line_each=len(tail) > 1)] if tail else [])

    def _rated(self, finding: Finding) -> Finding | None:
        """The finding as it is, as a note, or not at all, by its share."""
        share = self._share(finding._evidence)
        if finding._evidence.gate.ranks_as is not None or share >= PROBLEM_SHARE:
            return finding
        return replace(finding, severity="note") if share >= NOTE_SHARE else None

    def _with_totals(self, finding: Finding) -> Finding:
        """Adds to the message how many places there are, and what they cost together."""
        message = finding.message
        if finding.count > 1:
            others = counted(finding.count - 1, "more place")
            unnamed = [
                name for name in finding.values if without_numbers(name) not in without_numbers(message)
            ]
            others += f", such as `{unnamed[0]}`" if unnamed and finding._evidence.held else ""
            message += f" The same happens in {others}: {byte_size(finding.cost)} in all."
        if finding._evidence.gate.ranks_as is None and finding._evidence.saved:
            message += self._cost_in_words(finding._evidence)
        advice = finding.advice if finding._evidence.gate.is_sure else f"{finding.advice} {GUESS}"
        return replace(finding, message=message, advice=advice)

    def _cost_in_words(self, evidence: Evidence) -> str:
        """Says what the estimate charges for a finding, and why that is little if the finding weighs more."""
        bill, saving = self._bill, self._bill.saving(evidence.transfers, evidence.repeated, evidence.unfused)
        shares = bill.stated_shares(saving, evidence.held, evidence.saved)
        whole, share = next(item for item in shares.items() if 2 * item[1] >= max(shares.values()))
        basis = "" if "measured" in whole else "an estimated "
        amount = f"{basis}{share:.{0 if share >= 0.01 else 1}%}" if share >= 0.001 else "less than 0.1%"
        said = f" It costs {amount} of {whole}."
        if 2 * share >= self._share(evidence) * evidence.saved or bill.measured:
            return said
        if (hidden := saving.communication - saving.exposed) > saving.seconds:
            return f"{said} The estimate hides {duration(hidden)} of its communication behind other work."
        if 2 * bill.total.weight < bill.total.seconds:
            return f"{said} At this size most of the step is latency, and with larger arrays the share is larger."
        return said


def _as_finding(kind: str, title: str, severity: str, suspicion: Suspicion) -> Admitted:
    """The finding for one place, after the cause by which it is folded."""
    sources, cost = sources_of(*suspicion.lines), suspicion.cost
    words = suspicion.title or title, suspicion.message.replace(COST, byte_size(cost)), suspicion.advice
    finding = Finding(kind, severity, *words, sources, _unique([suspicion.values]), cost, 1, suspicion)
    return suspicion.cause or (kind, severity, suspicion.gate.is_said_once or sources[:1]), finding


def _of_one_cause(group: list[Finding]) -> Finding:
    """Folds findings with one cause. The kind that comes first explains it best, and the others add to its share."""
    own = [finding for finding in group if finding.kind == group[0].kind]
    # The arrays of many layers count together, so that a large cache is not hidden behind one table.
    families = grouped(
        own,
        lambda finding: (
            without_numbers(finding.values[0]) if finding._evidence.held and finding.values else finding
        ),
    )
    totals = {finding: sum(each.cost for each in alike) for alike in families.values() for finding in alike}
    leader = max(own, key=lambda finding: (_is_as_written(finding), totals[finding], finding.cost))
    folded = _merged([leader, *(finding for finding in group if finding is not leader)])
    return replace(folded, cost=sum(finding.cost for finding in own), count=len(own))


def _is_as_written(finding: Finding) -> bool:
    """Whether it is not about the backward pass, which a reader did not write."""
    first = next(iter(finding._evidence.subjects), None)
    return not (isinstance(first, Op) and in_backward_pass(first))


def _merged(group: list[Finding], *, one_line_each: bool = False) -> Finding:
    """One finding for several. The first speaks for the rest."""
    # Its own first lines, then the first of each other place, then whatever there is room for.
    lines = [group[0].sources[: 1 if one_line_each else 2], *(f.sources[:1] for f in group[1:])]
    return replace(
        group[0],
        sources=_unique([*lines, *(finding.sources for finding in group)])[:4],
        values=_unique(finding.values for finding in group),
        cost=sum(finding.cost for finding in group),
        count=sum(finding.count for finding in group),
        _evidence=_together([finding._evidence for finding in group]),
    )


def _together(group: Sequence[Evidence]) -> Evidence:
    """The evidence of several places as one. Where they differ, the first decides."""
    return Evidence(
        subjects=_unique(each.subjects for each in group),
        transfers=_unique(each.transfers for each in group),
        repeated=_unique(each.repeated for each in group),
        unfused=_unique(each.unfused for each in group),
        held=sum(each.held for each in group),
        saved=group[0].saved,
        gate=group[0].gate,
        change=group[0].change,
        is_about_specs=group[0].is_about_specs,
        culprits=_unique(each.culprits for each in group),
        axes=_unique(each.axes for each in group),
        wanted={thing: wanted for each in reversed(group) for thing, wanted in each.wanted.items()},
    )


def _unique(groups: Iterable[Iterable[T]]) -> tuple[T, ...]:
    """The items of all the groups, in order, each once."""
    return tuple(dict.fromkeys(chain.from_iterable(groups)))
