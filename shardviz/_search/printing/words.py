"""A change in words: what it alters, where that is, and from what to what."""

from typing import NamedTuple

from ..._analysis.dataflow import grouped
from ..._analysis.phases import is_gradient
from ..._analysis.phrases import op_phrase, sentence
from ..._compile.change import Change
from ..._compile.selection import root_name
from ..._model import Op, Sharding, Source, Value
from ..._model.places import Site
from ..._model.roles import CONSTRAINTS
from ..._model.source import place_in_words
from ..._report.core import ReportCore
from ..._words import code_list, counted, listed, without_numbers

_MOST_CLAUSES = 3


class _Altered(NamedTuple):
    """One annotation that a change alters. A new spec of None takes it out."""

    thing: Op | Value
    label: str
    old: Sharding | None
    new: Sharding | None


class ChangeInWords:
    """Describes a change to a report's program."""

    def __init__(self, change: Change, report: ReportCore) -> None:
        self._change, program = change, report.program
        given = report.stages.given
        values = sorted(program.inputs, key=lambda value: -value.size) + program.outputs
        self._altered = [
            _Altered(value, f"`{_for_all_layers(value, change)}`", value.stated or value.sharding, new)
            for value in values
            if (new := change.shardings.get(value.name))
        ]
        # The compiler drops a constraint that changes nothing, so the program as written has the last word.
        ops = [op for op in (*program.ops, *given.ops) if op.role in CONSTRAINTS | {"manual-computation"}]
        by_frame = grouped(ops, lambda op: next(iter(op.stack.own_frames), ()))

        def op_at(site: Site, is_mapped: bool) -> Op | None:
            called = by_frame.get(site[0] if site else (), ())
            own = (op for op in called if op.stack.own_frames[: len(site)] == site)
            return min(
                own, key=lambda op: ((op.role in CONSTRAINTS) == is_mapped, is_gradient(op)), default=None
            )

        for site, new in change.constraints.items():
            if op := op_at(site, False):
                self._altered.append(_Altered(op, op_phrase(op), op.results[0].sharding, new))
        for site, arrays in change.mapped.items():
            if op := op_at(site, True):
                label = f"the specs of {op_phrase(op)}"
                self._altered += [_Altered(op, label, old, new) for (_, old), new in arrays.items()]
        own = {*program.ops, *values}
        self.things = [altered.thing for altered in self._altered if altered.thing in own]
        self.names = [altered.thing.name for altered in self._altered if isinstance(altered.thing, Value)]
        lines = (altered.thing.telling_source for altered in self._altered if isinstance(altered.thing, Op))
        self.sources = list(
            dict.fromkeys([*filter(None, lines), *(Source(*frame[:2]) for frame in change.wrapped)])
        )

    def subject(self) -> str:
        """What is altered, such as "the spec of `w`". Empty if the change only adds something."""
        labels = [altered.label for altered in self._altered]
        return (
            f"the spec of {listed(labels, 3)}".replace("the spec of the specs", "the specs") if labels else ""
        )

    def advice(self) -> str:
        """The change, in sentences."""
        change, said = self._change, []
        alike = grouped(self._altered, lambda altered: (str(altered.old), altered.new and str(altered.new)))
        for (old, new), own in list(alike.items())[:_MOST_CLAUSES]:
            labels = listed((altered.label for altered in own), 3)
            said.append(f"change {labels} from {old} to {new}" if new else f"take out {labels}")
        if len(alike) > _MOST_CLAUSES:
            said.append(f"do likewise for {counted(len(alike) - _MOST_CLAUSES, 'other spec')}")
        for frame, new in change.wrapped.items():
            said.append(f"constrain the result on {place_in_words(frame)} to {new}")
        if change.donated:
            said.append(f"donate {code_list(sorted(map(root_name, change.donated)))}")
        if change.level:
            said.append(f'set `jax_optimization_level` to "{change.level}"')
        return " ".join(f"{sentence(clause)}." for clause in said)


def _for_all_layers(value: Value, change: Change) -> str:
    """An array's name, with `*` for its numbers if the change has its like in other layers."""
    general = without_numbers(value.name)
    is_one_of_many = "[" in general and sum(without_numbers(name) == general for name in change.shardings) > 2
    return general if is_one_of_many else value.name
