"""The timeline of passes, the user's own pipelines, and the versions of the program that they make."""

import re
from collections.abc import Sequence

from msgspec import Struct

from ..._analysis.collectives import Collective
from ..._compile.shardy_pipeline import shardy_pipeline
from ..._model import Op, Value
from ..._model.source import with_cell_names
from ..._passes.step import Step, Version
from ..._report.late_inlining import inlining_orders
from ..._report.run_passes import run_passes
from ..._report.which_pass import WhichPass, pass_of_collective, pass_of_op, pass_of_version
from .. import charts
from ..links import drawn_as
from ..protocol import Answer, endpoint, saved_endpoint
from ..report_view import ReportView
from .panel import Panel
from .pass_notes import explanation


class PassStep(Answer):
    """One pass. `before` and `after` name versions of the program."""

    def __init__(self, step: Step, view: ReportView) -> None:
        size = step._after.size
        self.name: str = step.name
        self.stage: str = step.stage
        self.pipeline: str = step.pipeline
        self.changed: bool = step.changed
        self.error: str | None = step.error and with_cell_names(step.error)
        self.note: str = step.note
        self.explanation: str = explanation(step.name)
        self.before: str = view.versions.name(step._before)
        self.after: str = view.versions.name(step._after)
        self.ops: int = size.ops
        self.edges: int = size.edges


class PassTimeline(Answer):
    def __init__(self, steps: Sequence[Step], view: ReportView) -> None:
        sizes = [step._after.size for step in steps]
        series = {name: [getattr(size, name) for size in sizes] for name in ("ops", "collectives", "bytes")}
        self.steps: list[PassStep] = [PassStep(step, view) for step in steps]
        self.strip: charts.Figure = charts.pass_strip([step.name for step in steps], series)
        self.warnings: list[str] = view.report.warnings_so_far


class InliningOrders(Struct):
    early: PassTimeline
    late: PassTimeline
    differing: list[str] | None


class IntroducingStep(Struct):
    """`timeline` is that of the user's own pipeline, if the step is in one."""

    step: int
    text: str
    timeline: PassTimeline | None


class PassesPanel(Panel):
    def __init__(self, view: ReportView) -> None:
        super().__init__(view)
        # The user's own pipelines, by each version that they made.
        self._own: dict[Version, list[Step]] = {}

    @saved_endpoint
    def timeline(self) -> PassTimeline:
        return PassTimeline(self._report.steps, self._view)

    @endpoint
    def default_pipeline(self) -> list[str]:
        if self._report.program.format == "ifrt":
            return [step.spelling or step.name for step in self._report.steps]
        # Options that are off only make the line long.
        return [re.sub(r"\{(?:[\w-]+=false ?)+\}", "", text) for text in shardy_pipeline().whole]

    def _own_timeline(self, steps: list[Step]) -> PassTimeline:
        """Describes the steps of the user's own pipeline, and keeps them for `introduced`."""
        self._own |= {version: steps for step in steps for version in (step._before, step._after)}
        return PassTimeline(steps, self._view)

    @endpoint
    def run(self, passes: list[str]) -> PassTimeline:
        return self._own_timeline(run_passes(self._report.stages.given, list(filter(str.strip, passes))))

    @endpoint
    def inlining(self) -> InliningOrders:
        early, late, differing = inlining_orders(self._report.stages.given)
        return InliningOrders(self._own_timeline(early), self._own_timeline(late), differing)

    @endpoint
    def introduced(self, selection: str) -> IntroducingStep:
        """The step that first has the selected op."""
        thing = self._view.selections.resolve(selection)
        version = self._view.versions.get(selection.partition("@")[2])
        own = self._own.get(version) if version else None
        op = drawn_as(thing) if isinstance(thing, Op | Value) else None
        if isinstance(thing, Collective):
            found = pass_of_collective(self._report, thing)
        elif not isinstance(op, Op) or selection.endswith("@parent"):
            found = WhichPass(0, "Only an op or a collective of this report has a pass that introduced it.")
        elif version:
            found = pass_of_version(own or self._report.steps, version, op)
        else:
            found = pass_of_op(self._report, op)
        return IntroducingStep(*found, PassTimeline(own, self._view) if own else None)
