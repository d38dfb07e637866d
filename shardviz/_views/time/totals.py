"""The cost of a call, added up by phase, scope, line and mesh axis."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from ..._analysis.collectives import Collective
from ..._analysis.cost.step import Cost, StepCost, summed
from ..._analysis.cost.wire import run_as
from ..._analysis.dataflow import grouped
from ..._model import Op, Source
from ..._model.scopes import RECOMPUTED, phase_of, scope_path
from ..._model.source import place_label
from ..._words import byte_size, duration, metric
from ..graph.layers import layer_name
from ..protocol import Answer, Hyperlink, Identify
from ..source_text import code_at

MOST_ROWS = 7
_UNTRACED = "not traced to an op"


class Member(NamedTuple):
    """The row that an op or a collective counts towards: its name, what a click on it selects, and more to say of it."""

    name: str
    target: Op | Source | Collective | None = None
    note: str = ""


class TotalRow(Answer):
    """`share` and `exposed` are fractions of the largest row, whose size is `most`."""

    def __init__(
        self, member: Member, cost: Cost, measure: "_Measure", most: float, identify: Identify
    ) -> None:
        name, target, note = member
        counts = byte_size(cost.wire_bytes) if measure.is_communication else metric(cost.flops, "FLOP")
        exposed = f"{duration(cost.exposed)} of it exposed communication" if cost.exposed else ""
        self.name: str = name
        self.select: Hyperlink | None = identify(target) if target else None
        self.note: str = note
        self.axis: str | None = (
            target.axes[0] if isinstance(target, Collective) and len(target.axes) == 1 else None
        )
        self.share: float = round(measure.of(cost) / most, 4)
        self.exposed: float = round(cost.exposed / most, 4)
        self.text: str = duration(measure.of(cost)) if measure.is_timed else counts
        self.tip: str = "\n".join(filter(None, [note, counts if measure.is_timed else "", exposed]))


class _Measure(NamedTuple):
    """What the rows of a table are ranked by. With no hardware, that is FLOPs or wire bytes."""

    is_timed: bool
    is_communication: bool = False

    def of(self, cost: Cost) -> float:
        if self.is_timed:
            return cost.communication if self.is_communication else cost.seconds
        return cost.wire_bytes if self.is_communication else cost.flops


class TotalsTable(Answer):
    """The members' costs, added up by their names. The costliest member of a row stands for it."""

    def __init__(
        self, title: str, members: Iterable[tuple[Member, Cost]], measure: _Measure, identify: Identify
    ) -> None:
        rows = [
            (max(alike, key=lambda pair: measure.of(pair[1]))[0], summed(cost for _, cost in alike))
            for alike in grouped(members, lambda pair: pair[0].name).values()
        ]
        rows = sorted((row for row in rows if measure.of(row[1])), key=lambda row: -measure.of(row[1]))
        if len(rows) > MOST_ROWS:
            rest = summed(cost for _, cost in rows[MOST_ROWS - 1 :])
            rows[MOST_ROWS - 1 :] = [(Member(f"{len(rows) - MOST_ROWS + 1} others"), rest)]
        most = max((measure.of(cost) for _, cost in rows), default=1)
        self.title: str = title
        self.is_communication: bool = measure.is_communication
        self.rows: list[TotalRow] = [TotalRow(*row, measure, most, identify) for row in rows]


def totals(step: StepCost, identify: Identify) -> list[TotalsTable]:
    """Returns the tables that tell something: a program with no gradient has no phases, for example."""
    measure = _Measure(is_timed=step.network is not None)
    tables = [
        TotalsTable(title, ((member(op), cost) for op, cost in step.by_op.items()), measure, identify)
        for title, member in op_groupings(step.by_op).items()
    ]
    tables.insert(1, TotalsTable("By mesh axis", _by_axis(step), _Measure(measure.is_timed, True), identify))
    return [table for table in tables if table.rows]


def op_groupings(ops: Collection[Op | None]) -> dict[str, Callable[[Op | None], Member]]:
    """The title of each table that suits these ops, with what gives an op's row in it."""
    groupings: dict[str, Callable[[Op | None], Member]] = {"By line": _line}
    if any(op and phase_of(op.scope) for op in ops):
        groupings["By phase"] = lambda op: Member(_phase(op) if op else _UNTRACED, op)
    if any(op and _scope(op) for op in ops):
        groupings["By scope"] = lambda op: Member(_scope(op) or "in no scope" if op else _UNTRACED, op)
    return groupings


def axis_member(collective: Collective, note: str = "") -> Member:
    """A collective's row in the table of mesh axes."""
    return Member(" × ".join(f"`{axis}`" for axis in collective.axes) or "unnamed", collective, note)


def _line(op: Op | None) -> Member:
    """An op's row in the table of lines."""
    # The line of a helper that everything calls, such as a dense layer's, would hold nearly all the time.
    source = op.telling_source if op else None
    return Member(place_label(source), source, code_at(source)[:200]) if source else Member("no line", op)


def _phase(op: Op) -> str:
    """The name of an op's row in the table of phases."""
    return "recomputed" if RECOMPUTED in op.scope else phase_of(op.scope) or "outside the gradient"


def _scope(op: Op) -> str:
    """An op's last two scopes, which tell the most. The layers of a model count together."""
    return layer_name(scope_path(op.scope, 2))


def _by_axis(step: StepCost) -> Iterable[tuple[Member, Cost]]:
    """Each collective's row in the table of mesh axes, and its cost."""
    for collective, cost in step.by_collective.items():
        link = step.network.route(run_as(collective), collective.groups).link if step.network else ""
        yield axis_member(collective, link and f"over {link}"), cost
