"""What is behind a `Report`: a program, its compile, and all that is worked out about it.

The layers from here up work on a `ReportCore`. The public `Report`, at the top, only adds the documented names.
"""

import threading
import weakref
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from .._analysis.analysis import Analysis
from .._analysis.collectives import Collective
from .._analysis.cost.estimate import Estimate
from .._analysis.cost.memory import Memory
from .._analysis.rules import Finding, find_findings
from .._compile.change import Change
from .._compile.hardware import Hardware, as_hardware
from .._compile.stage import Stage
from .._compile.stages import Stages
from .._errors import ShardvizError
from .._hooks import Hook
from .._ifrt.pipeline import IfrtPipeline
from .._ifrt.program import IfrtProgram
from .._ifrt.steps import every_step
from .._lazy import Stream, once
from .._model import Mesh, Program
from .._passes.step import Step
from .._passes.timeline import steps_of
from .._profile.calibration import calibrated
from .._profile.comparison import changed_lines
from .._profile.observations import caveats
from .._profile.pairing import Measurement
from .._profile.recording import Recording
from .._words import code_list
from .changes import Changes, Compared, changes_between, resharded
from .costs import Costs
from .from_profiles import hardware_for, pair
from .modules import Choice
from .subject import Subject

if TYPE_CHECKING:
    # For annotations alone. The layers in between take the name from here.
    from .._api.report import Report as Report

make_report: "Hook[[ReportCore], Report]" = Hook()
find_fix: "Hook[[ReportCore, Finding], Any]" = Hook()


class Origin(NamedTuple):
    """The report that another was made from, and what was changed. With no change, only the hardware differs."""

    report: "ReportCore"
    change: Change


class ReportCore:
    """Each part is worked out when it is first needed, and waits for its stage of the compile.

    Args:
        compile: The program's compile, or those of a pipeline's atoms.
        subject: What was compiled. None if the compile happened elsewhere, or there was none.
        origin: The report that this one was made from.
        analysis: The analysis of the compile, if there is one already.
        measured: A profile that has been laid on that analysis.
    """

    def __init__(
        self,
        compile: Stages | IfrtPipeline,
        subject: Subject | None = None,
        origin: Origin | None = None,
        analysis: Analysis | None = None,
        measured: Measurement | None = None,
    ) -> None:
        self.compile, self.subject, self.origin, self.measured = compile, subject, origin, measured
        self.stages = compile.stages if isinstance(compile, IfrtPipeline) else compile
        self.hardware = self.stages.hardware
        # The widget that shows this report, while it is open.
        self.explorer: Any = None
        # The dry run that this report is the step of, where its explorer shows that too.
        self.job: Any = None
        self._given_analysis = analysis
        self._steps: Stream[Step] | None = None
        self._public: weakref.ref[Report] | None = None
        self._lock = threading.Lock()

    @property
    def public(self) -> "Report":
        """The `Report` to hand to the user. It is held weakly, so that dropping it ends the compile."""
        with self._lock:
            report = (self._public and self._public()) or make_report(self)
            self._public = weakref.ref(report)
            return report

    @property
    def program(self) -> Program:
        return self.stages.program

    @property
    def change(self) -> Change:
        """All that differs from the program as the user wrote it."""
        return self.subject.change if self.subject else Change()

    @property
    def ancestry(self) -> "list[ReportCore]":
        """The reports from that of the program as it was written to this one, each made from the one before."""
        return [*(self.origin.report.ancestry if self.origin else ()), self]

    @once
    def analysis(self) -> Analysis:
        return self._given_analysis or Analysis(self.stages)

    @property
    def results(self) -> Analysis | IfrtPipeline:
        """What knows the collectives and the use of memory."""
        return self.compile if isinstance(self.compile, IfrtPipeline) else self.analysis

    @property
    def collectives(self) -> list[Collective]:
        return self.results.collectives

    @property
    def estimate(self) -> Estimate:
        return self.analysis.estimate

    @once
    def memory(self) -> Memory:
        return Memory(self.program, self.results.memory)

    @once
    def findings(self) -> list[Finding]:
        if isinstance(self.compile, IfrtPipeline):
            return self.compile.findings
        findings = find_findings(self.analysis, self.measured.prices if self.measured else None)
        return [replace(found, _find_fix=partial(find_fix, self)) for found in findings]

    @property
    def warnings_so_far(self) -> list[str]:
        """The warnings that are known without waiting."""
        measured = caveats(self.measured) if self.measured else ()
        return [*measured, *self.program.warnings, *self.compile.missing]

    @property
    def warnings(self) -> list[str]:
        self.compile.wait()
        # A rule that stops at a limit says so while it runs.
        _ = self.findings
        kernels = self.analysis.stand_ins
        stood_in = (
            f"Stand-ins with the same shapes and shardings were compiled for {code_list(kernels, 12)}. The peak lacks "
            "any scratch memory of the real kernels."
        )
        return [*self.warnings_so_far, *self.results.warnings, *[stood_in] * bool(kernels)]

    @property
    def traffic(self) -> int | None:
        """The size of the collectives' results on one device. None where it is unknown, as with no compile."""
        if isinstance(self.compile, IfrtPipeline):
            return self.compile.busiest_traffic
        known = self.stages.compiled or self.stages.partitioned or self.collectives
        return sum(collective.traffic for collective in self.collectives) if known else None

    @property
    def input_bytes(self) -> int | None:
        """The size of the arguments on the fullest device. None if a size is not known."""
        by_mesh: Counter[Mesh | None] = Counter()
        for value in self.program.inputs:
            if (size := value.bytes()) is None and value.type.is_array:
                return None
            by_mesh[value.sharding.mesh if value.sharding else None] += size or 0
        everywhere = by_mesh.pop(None, 0)
        held: Counter[int] = Counter()
        for mesh, size in by_mesh.items():
            held.update(dict.fromkeys(mesh.device_ids if mesh else (), size))
        return everywhere + max(held.values(), default=0)

    @once
    def costs(self) -> Costs:
        estimate, memory = self.estimate, self.memory
        return Costs(
            estimate.seconds, memory.peak, memory.fits, estimate.wire_bytes, estimate.flops,
            self.input_bytes, self.traffic, self.hardware,
        )  # fmt: skip

    def coming_steps(self) -> Iterable[Step]:
        """The steps, each as soon as it is known. This starts the work."""
        stages, given = self.stages, self.stages.given
        with self._lock:
            self._steps = self._steps or Stream(
                lambda: every_step(given) if isinstance(given, IfrtProgram) else steps_of(stages)
            )
            return self._steps

    @once
    def steps(self) -> Sequence[Step]:
        try:
            return list(self.coming_steps())
        except Exception:
            # The next use tries again. Until now, all who asked have shared the one failure.
            self._steps = None
            raise

    @once
    def changes(self) -> Changes | None:
        """How this report differs from its origin."""
        if self.origin is None:
            return None
        earlier, change = self.origin
        one, other = (report.subject and report.subject.live for report in (earlier, self))
        return self.changes_since(earlier, change.shardings, one_lowering=one is other)

    def changes_since(
        self, earlier: "ReportCore", specs: Mapping[str, object], one_lowering: bool
    ) -> Changes:
        before, after = (
            Compared(report.costs, report.findings, [(c.kind, c.axes) for c in report.collectives])
            for report in (earlier, self)
        )
        changes = changes_between(
            before, after, specs, resharded(earlier.program, self.program, one_lowering)
        )
        if earlier.measured and self.measured:
            changes.measured = earlier.measured.profile.seconds, self.measured.profile.seconds
            changes.lines = changed_lines(earlier.measured, self.measured)
        return changes

    def provisional(self) -> "ReportCore":
        """The report as far as the partitioned module gives it, long before the compile ends.

        Later passes hoist, merge and remove collectives, so its findings may not be the final ones. It has the same
        `program`, so an op or a value of one is one of the other.
        """
        analysis = self.analysis.provisional
        return ReportCore(analysis.stages, self.subject, analysis=analysis)

    def changed(self, change: Change, until: Stage = Stage.FINISHED) -> "ReportCore":
        """Starts compiling the program with one more change, as far as `until`, and does not wait for that."""
        if self.subject is None:
            raise ShardvizError(
                "This report shows a compile that has already happened, and cannot be compiled again. Explore the "
                "function, its Lowered, or its StableHLO."
            )
        subject = self.subject.changed(change, self.hardware)
        return ReportCore(subject.compile(self.hardware, until), subject, Origin(self, change))

    def for_hardware(self, hardware: Hardware | None, until: Stage = Stage.FINISHED) -> "ReportCore":
        """Starts compiling the program for that hardware, or with None for the devices at hand."""
        origin = Origin(self, Change())
        if self.subject is None:
            return ReportCore(self.compile.priced_for(hardware), origin=origin)
        subject = self.subject.for_hardware(hardware)
        return ReportCore(subject.compile(hardware, until), subject, origin)

    def what_if(self, shardings: Mapping[Any, Any]) -> "ReportCore":
        """`changed` for specs by name. It waits for the findings, and raises if the program no longer compiles."""
        report = self.changed(Change.by_name(self.program, shardings))
        stages = report.stages
        with stages.cancelled_on_interrupt():
            _ = report.findings
        if not stages.compiled and stages.wait() and stages.error and self.stages.compiled:
            raise ShardvizError(f"The program does not compile with these shardings: {stages.error}")
        return report

    def on(self, hardware: str | Hardware) -> "ReportCore":
        """`for_hardware` by name. It waits for the propagated program."""
        report = self.for_hardware(as_hardware(hardware))
        with report.stages.cancelled_on_interrupt():
            _ = report.program
            if self.measured and report.hardware and self.measured.ran_on(report.hardware):
                report.measured = self.measured.laid_on(report.analysis)
        return report

    def with_profile(self, path: Path, module: Choice = None) -> "ReportCore":
        """The report with a profile's times, and for the profile's hardware."""
        if isinstance(self.compile, IfrtPipeline):
            raise ShardvizError(
                "A profile is of one program. Lay it on the report of one of the pipeline's atoms."
            )
        recording = Recording(path)
        hardware = hardware_for(recording, self.hardware)
        base = self if hardware == self.hardware else self.for_hardware(hardware)
        measured = pair(recording, base.analysis, module)
        return ReportCore(base.compile, base.subject, self.origin, base.analysis, measured)

    def calibrated(self) -> Hardware:
        """The report's hardware, fitted to its profile."""
        if self.measured is None:
            raise ShardvizError("This report has no profile. Give it one with `report.with_profile(path)`.")
        if not (self.measured.is_of_its_hardware and (step := self.measured.own.cost)):
            is_cpu = self.measured.profile.run and self.measured.profile.run.platform == "cpu"
            why = (
                "The profile is of CPU devices."
                if is_cpu
                else "Give the chip's with `report.on(sv.Hardware(...))`."
            )
            raise ShardvizError(f"There are no figures to fit. {why}")
        return calibrated(self.measured.profile, step)


class HoldsCore:
    """The base of `Report`, by which the layers below that class know one."""

    _core: ReportCore


@overload
def core_of(given: HoldsCore) -> ReportCore: ...
@overload
def core_of(given: object) -> Any: ...
def core_of(given: Any) -> Any:
    """The core of a `Report` that the user has passed in. Anything else stays as it is."""
    return given._core if isinstance(given, HoldsCore) else given
