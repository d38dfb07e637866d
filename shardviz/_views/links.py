"""Which ops, lines, collectives and findings of a report belong together."""

from collections.abc import Hashable

from .._analysis.annotations import is_idle, past_idle
from .._analysis.collectives import Collective
from .._analysis.dataflow import grouped
from .._analysis.matching import identity
from .._analysis.rules import Finding
from .._lazy import once
from .._model import Op, Source, Value
from .._report.core import ReportCore

Thing = Op | Value


def drawn_as(thing: Thing) -> Thing:
    """The graph has a node for an op, and not for its results or for the idle constraints on them."""
    thing = thing.results[0] if isinstance(thing, Op) and is_idle(thing) else thing
    thing = past_idle(thing) if isinstance(thing, Value) and not thing.inner else thing
    return (
        thing.producer
        if isinstance(thing, Value) and thing.producer and thing.producer.role != "parameter"
        else thing
    )


class Links:
    def __init__(self, report: ReportCore) -> None:
        self._report = report

    @once
    def ops_by_line(self) -> dict[Source, list[Op]]:
        """A line has the ops that it makes, and those of the functions that it calls."""
        by_stack = grouped(self._report.program.ops, lambda op: None if op.role == "return" else id(op.stack))
        lines: dict[Source, list[Op]] = {}
        for ops in by_stack.values():
            # Callers first, so that the Source tab opens on the file of the function that was explored.
            frames = reversed(ops[0].stack.own_frames)
            for source in dict.fromkeys(Source(frame.file, frame.line) for frame in frames):
                lines.setdefault(source, []).extend(ops)
        return {source: sorted(ops, key=lambda op: op.index) for source, ops in lines.items()}

    @once
    def _by_identity(self) -> dict[Hashable, list[Op]]:
        """The program's ops, by what they have in common with their forms in other versions."""
        return grouped(self._report.program.ops, lambda op: identity(op) if op.lineage else None)

    def in_program(self, op: Op) -> Op | None:
        """The op of the report's program that an op of another version came from."""
        candidates = self._by_identity.get(identity(op), [])
        return max(candidates, key=lambda candidate: candidate.role == op.role, default=None)

    def places_of(self, collective: Collective) -> list[Thing]:
        """Where a collective is drawn: a sum at the op that needs summing, a move at the op that needs it."""
        places: list[Thing | None] = [
            t.cut or (t.producer if t.is_reduction else None) or t.consumer or t.output or t.producer
            for t in collective._transfers
        ]
        own = collective._op
        if not any(places):
            places = [own if self._report.program.has(own) else self.in_program(own)]
        return list(dict.fromkeys(drawn_as(p) if isinstance(p, Op) else p for p in places if p))

    @once
    def collectives_at(self) -> dict[Thing, list[Collective]]:
        found: dict[Thing, list[Collective]] = {}
        for collective in self._report.collectives:
            for place in self.places_of(collective):
                found.setdefault(place, []).append(collective)
        return found

    @once
    def unplaced_collectives(self) -> list[Collective]:
        """Those that could not be traced to an op, an input or an output."""
        return [collective for collective in self._report.collectives if not self.places_of(collective)]

    @once
    def findings_at(self) -> dict[Thing, list[Finding]]:
        """Only at the ops that a finding is about, or else at its first subject."""
        found: dict[Thing, list[Finding]] = {}
        for finding in self._report.findings:
            moved = {place for c in self._collectives_of(finding) for place in self.places_of(c)}
            for rank, subject in enumerate(dict.fromkeys(map(drawn_as, finding._evidence.subjects))):
                if rank == 0 or subject in moved or subject.name in finding.values:
                    found.setdefault(subject, []).append(finding)
        return found

    def _collectives_of(self, finding: Finding) -> list[Collective]:
        """The collectives that a finding's transfers became."""
        became = self._report.analysis.transfers
        return [became[transfer] for transfer in finding._evidence.transfers if transfer in became]
