"""A profile's times beside the predicted ones, for the Time tab."""

from typing import NamedTuple

from ..._analysis.dataflow import grouped
from ..._profile.observations import caveats, headline, observations
from ..._profile.pairing import Measurement
from ..._words import duration
from ..charts import Figure
from ..protocol import Answer, Hyperlink, Identify
from ..report_view import ReportView
from ..run.timeline import timeline
from .totals import MOST_ROWS, Member, axis_member, op_groupings


class _Times(NamedTuple):
    """The seconds of a row, or of one op or collective in it."""

    member: Member
    measured: float = 0.0
    predicted: float = 0.0


def _added(times: list[_Times], member: Member | None = None) -> _Times:
    """The sum, under `member` or else under the longest of those that a click can select."""
    chief = max(times, key=lambda t: (t.member.target is not None, t.measured + t.predicted))
    return _Times(member or chief.member, sum(t.measured for t in times), sum(t.predicted for t in times))


class MeasuredRow(Answer):
    """The shares are of the table's largest time. Where nothing is predicted, those fields are None."""

    def __init__(self, times: _Times, is_predicted: bool, most: float, identify: Identify) -> None:
        self.name: str = times.member.name
        self.note: str = times.member.note
        self.select: Hyperlink | None = identify(times.member.target) if times.member.target else None
        self.measured: str = duration(times.measured)
        self.predicted: str | None = duration(times.predicted) if is_predicted else None
        self.measured_share: float = round(times.measured / most, 4)
        self.predicted_share: float | None = round(times.predicted / most, 4) if is_predicted else None


class MeasuredTable(Answer):
    """Both sides' seconds, added up by name. The largest differences lead, or with no prediction the largest times."""

    def __init__(self, title: str, times: list[_Times], is_predicted: bool, identify: Identify) -> None:
        rows = [_added(alike) for alike in grouped(times, lambda each: each.member.name).values()]
        rows = [row for row in rows if row.measured or row.predicted]
        rows.sort(key=lambda row: -abs(row.measured - row.predicted))
        if len(rows) > MOST_ROWS:
            rest = rows[MOST_ROWS - 1 :]
            rows[MOST_ROWS - 1 :] = [_added(rest, Member(f"{len(rest)} others"))]
        most = max((max(row.measured, row.predicted) for row in rows), default=1)
        self.title: str = title
        self.rows: list[MeasuredRow] = [MeasuredRow(row, is_predicted, most, identify) for row in rows]


class MeasuredTime(Answer):
    """All that the tab shows of a profile."""

    def __init__(self, measured: Measurement, view: ReportView) -> None:
        profile = measured.profile
        self.headline: str = headline(measured)
        self.observations: list[str] = observations(measured)
        self.tables: list[MeasuredTable] = _tables(measured, view.identify)
        self.timeline: Figure | None = timeline(profile, view.palette) if profile.events else None
        # What a click on an op of the timeline selects.
        self.selects: dict[str, Hyperlink] = {
            op.name: view.identify(target) for op in profile.ops if (target := measured.targets.get(op.name))
        }
        self.caveats: list[str] = caveats(measured)


def _tables(measured: Measurement, identify: Identify) -> list[MeasuredTable]:
    """The tables that have any row."""
    step = measured.analysis.cost if measured.is_of_its_hardware else None
    by_op, by_collective = (step.by_op, step.by_collective) if step else ({}, {})
    tables = []
    for title, member in op_groupings(list(measured.by_op)).items():
        times = [_Times(member(op), measured=cost.seconds) for op, cost in measured.by_op.items()]
        times += [_Times(member(op), predicted=cost.seconds) for op, cost in by_op.items()]
        tables.append(MeasuredTable(title, times, step is not None, identify))
    # Only the report's own collectives can be selected.
    is_own = measured.own is measured.analysis
    times = [
        _Times(Member(axis_member(c).name, c if is_own else None), measured=cost.communication)
        for c, cost in measured.by_own_collective.items()
    ]
    times += [_Times(axis_member(c), predicted=cost.communication) for c, cost in by_collective.items()]
    tables.insert(1, MeasuredTable("By mesh axis", times, step is not None, identify))
    return [table for table in tables if table.rows]
