"""Which of an explorer's reports can be run against each other, and what each is called."""

from ..._report.core import ReportCore
from ..._words import listed
from ..premises import premises
from ..report_view import OpenReports, ReportView


def named_variants(session: OpenReports, report: ReportCore) -> dict[ReportView, str]:
    """Names the explorer's opened reports of the same program as `report`. Each comes after the one it was made from.

    A name follows from how a report was made, not from when it was opened, and it never changes.
    """
    names: dict[ReportCore, str] = {}
    what_ifs = 0
    for ancestry in [view.report.ancestry for view in session.opened] + [report.ancestry]:
        for member in ancestry if ancestry[0] is report.ancestry[0] else ():
            if member in names:
                continue
            origin = member.origin
            if origin is None:
                name = "as written"
            elif not origin.change:
                name = f"{names[origin.report]}, for {member.hardware or 'no hardware'}"
            else:
                what_ifs += 1
                name = f"what-if {what_ifs}"
            names[member] = f"{name} ({len(names)})" if name in names.values() else name
    return {session.views[session.adopt(member)]: name for member, name in names.items()}


def changes_text(report: ReportCore) -> str:
    """What a what-if supposes, as its banner has it."""
    texts = [premise.text.replace("`", "") for premise in premises(report)] if report.change else []
    return f"if {listed(texts)}" if texts else ""
