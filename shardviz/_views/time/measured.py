"""A profile's times beside the predicted ones, for the Time tab."""

from collections.abc import Iterable

from ..._analysis.collectives import Collective
from ..._analysis.cost.step import Cost
from ..._analysis.dataflow import grouped
from ..._model import Source
from ..._profile.observations import caveats, headline, observations
from ..._profile.pairing import Measurement
from ..._profile.profile import OpTime
from ..._words import duration
from ..protocol import Answer, Hyperlink, Identify
from ..report_view import ReportView
from ..run.timeline import timeline
from ..run.view import ProfileDetails
from .totals import MOST_ROWS, Member, axis_member, op_groupings


class MeasuredRow(Answer):
    """The shares are of the table's largest time. Where nothing is predicted, those fields are None."""

    def __init__(
        self, member: Member, measured: float, predicted: float | None, most: float, identify: Identify
    ) -> None:
        name, target, note = member
        self.name: str = name
        self.note: str = note
        self.select: Hyperlink | None = identify(target) if target else None
        self.measured: str = duration(measured)
        self.predicted: str | None = None if predicted is None else duration(predicted)
        self.measured_share: float = round(measured / most, 4)
        self.predicted_share: float | None = None if predicted is None else round(predicted / most, 4)


class MeasuredTable(Answer):
    """Both sides' seconds, added up by name. The largest differences lead, or with no prediction the largest times."""

    def __init__(
        self,
        title: str,
        measured: Iterable[tuple[Member, float]],
        predicted: Iterable[tuple[Member, float]] | None,
        identify: Identify,
    ) -> None:
        sides = [(member, seconds, 0.0) for member, seconds in measured]
        sides += [(member, 0.0, seconds) for member, seconds in predicted or ()]
        rows = [
            (
                max(alike, key=lambda side: (side[0][1] is not None, side[1] + side[2]))[0],
                sum(side[1] for side in alike),
                sum(side[2] for side in alike),
            )
            for alike in grouped(sides, lambda side: side[0][0]).values()
        ]
        rows = sorted((row for row in rows if row[1] or row[2]), key=lambda row: -abs(row[1] - row[2]))
        if rest := rows[MOST_ROWS - 1 :] * (len(rows) > MOST_ROWS):
            others = (f"{len(rest)} others", None, "")
            rows[MOST_ROWS - 1 :] = [(others, sum(row[1] for row in rest), sum(row[2] for row in rest))]
        most = max((max(row[1:]) for row in rows), default=1)
        self.title: str = title
        self.rows: list[MeasuredRow] = [
            MeasuredRow(member, ours, None if predicted is None else theirs, most, identify)
            for member, ours, theirs in rows
        ]


class MeasuredTime(Answer):
    """All that the tab shows of a profile."""

    def __init__(self, measured: Measurement, view: ReportView) -> None:
        def select(thing: OpTime | Source) -> Hyperlink | None:
            target = thing if isinstance(thing, Source) else measured.targets.get(thing.name)
            return view.identify(target) if target else None

        profile = measured.profile
        self.headline: str = headline(measured)
        self.observations: list[str] = observations(measured)
        self.tables: list[MeasuredTable] = _tables(measured, view.identify)
        self.profile: ProfileDetails | None = (
            ProfileDetails(profile, timeline(profile, view.palette), select) if profile.events else None
        )
        self.caveats: list[str] = caveats(measured)


def _tables(measured: Measurement, identify: Identify) -> list[MeasuredTable]:
    """The tables that have any row."""
    step = measured.analysis.cost if measured.is_of_its_hardware else None
    tables = [
        MeasuredTable(
            title,
            ((member(op), cost.seconds) for op, cost in measured.by_op.items()),
            ((member(op), cost.seconds) for op, cost in step.by_op.items()) if step else None,
            identify,
        )
        for title, member in op_groupings(list(measured.by_op)).items()
    ]

    def axis_rows(costs: dict[Collective, Cost], is_own: bool) -> Iterable[tuple[Member, float]]:
        # Only the report's own collectives can be selected.
        return (
            ((axis_member(c)[0], c if is_own else None, ""), cost.communication) for c, cost in costs.items()
        )

    ours = axis_rows(measured.by_own_collective, measured.own is measured.analysis)
    tables.insert(
        1,
        MeasuredTable("By mesh axis", ours, axis_rows(step.by_collective, True) if step else None, identify),
    )
    return [table for table in tables if table.rows]
