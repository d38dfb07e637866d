"""The Run tab: compares the reports of an explorer by running them."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec import Struct

from ..._errors import ShardvizError
from ..._model import Op, Source
from ..._profile.op_kinds import representative
from ..._profile.profile import OpTime
from ..._report.at_hand import runs_on_its_hardware
from ..._report.core import ReportCore
from ..._run.comparison import Comparison
from ..._run.results import Result
from ..links import Links
from ..panels.panel import Panel
from ..protocol import Answer, Hyperlink, endpoint
from ..report_view import ReportView
from ..task import Doing, Task
from .variant_names import changes_text, named_variants
from .view import ComparisonView


class RunRequest(Struct):
    """The parameters of `run.start`."""

    reports: list[int]
    reference: bool
    backends: list[str]
    budget: float


class RunChoice(Struct):
    number: int
    name: str
    detail: str


class _Stopped(BaseException):
    """Ends a run. It is not an `Exception`, which a comparison takes for the failure of one variant."""


@dataclass
class _History:
    """What the Run tabs of one program's report and of its what-ifs share."""

    # The parameters of the latest `start`, so that a reloaded page can show them.
    request: RunRequest | None = None
    # Why the latest run gave no comparison, if it did not.
    interruption: str | None = None
    finished: int = 0
    comparison: Comparison | None = None
    # By the number of the report, for those that ran as they are.
    results: dict[int, Result] = field(default_factory=dict)


class _SharedRuns(Task):
    """The runs of one explorer. They share the devices, so there is one at a time."""

    def __init__(self, first: ReportView) -> None:
        super().__init__("run", "comparison", first.session.notify)
        # By the report of the program as it was written.
        self.histories: dict[ReportCore, _History] = defaultdict(_History)


class RunState(Answer):
    """What can be run, and how the latest run stands. `program` is the number of the report as it was written."""

    def __init__(self, view: ReportView, runs: _SharedRuns) -> None:
        report, original = view.report, view.report.ancestry[0]
        variants, history = named_variants(view.session, report), runs.histories[original]
        compared = [report, report.origin.report] if report.origin and report.origin.change else [report]
        self.reports: list[RunChoice] = [
            RunChoice(other.number, name, changes_text(other.report)) for other, name in variants.items()
        ]
        self.suggested: list[int] = [other.number for other in variants if other.report in compared]
        self.reference: bool = original.program.device_count > 1 and original.program.format != "ifrt"
        self.backends: list[str] = _other_backends(original)
        self.refusal: str | None = _refusal(original)
        self.hardware: str | None = _hardware_notice(report)
        self.program: int = view.session.adopt(original)
        self.request: RunRequest | None = history.request
        self.progress: Doing | None = runs.doing.get(self.program)
        self.interruption: str | None = history.interruption
        self.finished: int = history.finished


class RunPanel(Panel):
    """Answers the requests named `run.<method>`. The event "run.changed" says that `state` has changed."""

    def __init__(self, view: ReportView) -> None:
        super().__init__(view)
        self._links_of = lru_cache(maxsize=1)(Links)
        self._original = view.report.ancestry[0]
        self._runs = view.session.views[0].panel(_SharedRuns)
        self._history = self._runs.histories[self._original]

    @endpoint
    def state(self) -> RunState:
        return RunState(self._view, self._runs)

    @endpoint
    def start(self, reports: list[int], reference: bool, backends: list[str], budget: float) -> None:
        """Compares these reports with the one among them that was made first, and returns when that is over."""
        from ..._run.preparing.variants import REFERENCE, Variant
        from ..._run.runner import ComparisonRunner

        session, history = self._view.session, self._history
        names = {v: name for v, name in named_variants(session, self._report).items() if v.number in reports}
        if refusal := _refusal(self._original) or (not names and "Choose at least one variant to run."):
            raise ShardvizError(refusal)
        first = next(iter(names))
        chosen = [Variant(REFERENCE, first.report, on_one_device=True)] * reference
        chosen += [Variant(name, view.report) for view, name in names.items()]
        chosen += [Variant(f"{names[first]} on {name}", first.report, backend=name) for name in backends]
        with self._runs.running(session.adopt(self._original)) as show:

            def progress(doing: str, done: float) -> None:
                if self._runs.stop.is_set():
                    raise _Stopped
                show(doing, done)

            history.request, history.interruption = RunRequest(reports, reference, backends, budget), None
            show("Starting", 0.0)
            try:
                comparison = Comparison(ComparisonRunner(chosen, progress).results(budget))
            except _Stopped:
                history.interruption = "The run was stopped, and gave no result."
                return
            except Exception:
                history.interruption = "The run failed, and gave no result."
                raise
            history.results = {view.number: comparison[name] for view, name in names.items()}
            history.comparison, history.finished = comparison, history.finished + 1

    @endpoint
    def stop(self) -> None:
        """Ends the run between two calls, since a call on the devices cannot be interrupted."""
        self._runs.stop.set()

    @property
    def comparison(self) -> ComparisonView:
        """The latest comparison, which answers the requests named `comparison.<method>`."""
        if self._history.comparison is None:
            raise ShardvizError("Nothing has been run yet. Press Run.")
        return ComparisonView(
            self._history.comparison, self._view.palette, self._own_result(), self._selection
        )

    def _own_result(self) -> Result | None:
        """Returns the result of this report, if the ops that ran are those of its graph.

        A report for other hardware is lowered again to run, and that may give other ops.
        """
        result = self._history.results.get(self._view.number)
        if result and result.core and self._report.hardware and result.core is not self._report:
            ours, ran = ([op.role for op in r.stages.given.ops] for r in (self._report, result.core))
            return result if ours == ran else None
        return result

    def _selection(self, thing: OpTime | Source, own: Result | None) -> Hyperlink | None:
        """Says what a click selects: the op if it is of this report's own run, and otherwise its line."""
        if own and isinstance(thing, OpTime) and (op := self._drawn_at(own, thing)):
            return self._view.identify(op)
        source = thing.source if isinstance(thing, OpTime) else thing
        return self._view.identify(source) if source in self._view.links.ops_by_line else None

    def _drawn_at(self, result: Result, time: OpTime) -> Op | None:
        """Returns the op of the graph that a time belongs to. A collective's is where the graph draws it."""
        if time.op is None or result.core is None:
            return None
        links = self._view.links
        # A file's report is of a compile in the worker, and what ran was compiled again here.
        ran = links if result.core is self._report else self._links_of(result.core)
        collective = time.collective and next((c for c in result.core.collectives if c._op is time.op), None)
        for place in ran.places_of(collective) if collective else ():
            op = place if isinstance(place, Op) else (place.inner or place).producer
            if op:
                return op if ran is links else links.in_program(op)
        return links.in_program(representative(time.op))

    @endpoint
    def overlay(self) -> dict[int, float] | None:
        """The seconds of each op of this report, by its index, if the report has been profiled."""
        result = self._own_result()
        if not result or not result.profile:
            return None
        seconds: dict[int, float] = defaultdict(float)
        for time in result.profile.ops:
            if op := self._drawn_at(result, time):
                seconds[op.index] += time.seconds
        return seconds


def _other_backends(report: ReportCore) -> list[str]:
    """The backends of this process, but for the one that the report runs on."""
    import jax

    from ..._run.preparing.devices import backend_names

    own = report.subject.lowering.local if report.subject else None
    return [name for name in backend_names() if name != (own.backend if own else jax.default_backend())]


def _refusal(report: ReportCore) -> str | None:
    """Why the report cannot be run from here, if it cannot."""
    stages = report.stages
    if any(mesh.processes for mesh in stages.given.meshes):
        return "This program spans several processes, and all must run it together. Call sv.compare in each."
    compiled_elsewhere = stages.given.partitioned and not (stages.outcome and stages.outcome.executable)
    if compiled_elsewhere and stages.given.device_count > 1:
        return "A compiled file cannot be run. Explore the function, its StableHLO or its dump folder."
    return None


def _hardware_notice(report: ReportCore) -> str | None:
    """Says that a run is not on the report's hardware, if it is not."""
    if runs_on_its_hardware(report) or not (hardware := report.hardware):
        return None
    return (
        f"This report is for {hardware.name}, but Run uses the devices at hand. It checks the results, and "
        f"its timings are not those of {hardware.name}."
    )
