"""The forms that the compiler gave one program, each read from its dump when it is first needed."""

import copy
import marshal
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .._errors import ShardvizError
from .._lazy import gc_paused, once
from .._model import Mesh, Program, Sharding, Stack
from .._parse.hlo import read_hlo
from .._parse.lineage import as_before_inlining
from .._parse.locate import locate, restore_stacks
from .._parse.mlir import MlirReader
from .._parse.signature import copy_signature
from .._parse.telling import mark_telling_frames
from .._xla import tasks
from .._xla.outcome import EVERY_PASS, Outcome
from .._xla.worker import COMPILER, WorkerKilled
from .dump_folder import Dumps
from .hardware import Hardware
from .jit_kind import JAX_JIT, JitKind
from .job import Job
from .lowering import ChosenCompiler, Lowering
from .packing import Text
from .placement import Placement, mesh_of_all_devices
from .reading import read_mlir
from .shardy_pipeline import replay_start, shardy_pipeline
from .stage import Stage


class Stages:
    """Reading a form waits for its stage of the compile. One that the input does not give is None.

    Args:
        given: The program as the user, or JAX, wrote it.
        job: Its compile: one of our own, one that left a dump folder, or by default none.
        compiler: For a compile of our own, what it was started with.
        missing: What the report is known to lack, and why.
        placement: Where the devices are on the hardware, if that is known.
        has_explicit_axes: Whether JAX has said that the mesh has such axes. A module alone does not.
        jit: Which `jit` wraps the function.
    """

    def __init__(
        self,
        given: Program,
        job: Job | None = None,
        *,
        compiler: ChosenCompiler | None = None,
        hardware: Hardware | None = None,
        missing: Sequence[str] = (),
        placement: Placement | None = None,
        has_explicit_axes: bool = False,
        jit: JitKind = JAX_JIT,
    ) -> None:
        self.has_explicit_axes, self.jit = has_explicit_axes, jit
        self.given, self.compiler, self.hardware = given, compiler, hardware
        self.job = job or Job.past()
        self._missing, self._placement = list(missing), placement
        # Whether there are no dumps to begin with, as for one file of compiled HLO.
        self._alone = job is None or (compiler is None and not job.dumps(Stage.FINISHED).name)
        if compiler:
            weakref.finalize(self, self.job.abandon).atexit = False

    def until_partitioned(self) -> "Stages":
        """The same, as if the compile had stopped after partitioning. It shares the forms up to there."""
        _ = self.program, self.partitioned
        early = copy.copy(self)
        # A quick compile passes several stages between two looks at its folder, and all get the last one's dumps.
        dumps = copy.copy(self.dumps(Stage.PARTITIONED))
        dumps.last, dumps.buffers = None, {}
        early.job = Job.past(dumps)
        early.compiled = None
        return early

    def priced_for(self, hardware: Hardware | None) -> "Stages":
        """The same compile, with other hardware's figures."""
        _ = self.program
        other = copy.copy(self)
        other.hardware, other._missing, other._placement = hardware, self._missing[:], None
        return other

    def placement_on(self, hardware: Hardware) -> Placement:
        """Where the program's devices are, or would be on other hardware than its own."""
        if self._placement and hardware == self.hardware:
            return self._placement
        return Placement.of(mesh_of_all_devices(self.program), hardware)

    @property
    def lowering(self) -> Lowering | None:
        """The module, if it can be compiled again."""
        return self.compiler.lowering if self.compiler else None

    def wait(self, seconds: float | None = None, stage: Stage = Stage.FINISHED) -> bool:
        """Whether the compile has passed that stage, or ended before it, within that time."""
        return self.job.wait(stage, seconds)

    def dumps(self, stage: Stage = Stage.OPTIMIZED) -> Dumps:
        return self.job.dumps(stage)

    def with_every_pass(self) -> Job:
        """A compile that dumps each pass which changes something. Ours dumped few, so it is done again."""
        return Job.start(self.compiler, Stage.OPTIMIZED, EVERY_PASS) if self.compiler else self.job

    @contextmanager
    def cancelled_on_interrupt(self) -> Iterator[None]:
        """For a wait after which nobody would have the report."""
        try:
            yield
        except BaseException:
            self.job.cancel()
            raise

    @property
    def outcome(self) -> Outcome | None:
        """Waits for the whole compile. None if it failed, or was told to stop early."""
        self.wait()
        return self.job.outcome

    @property
    def error(self) -> Exception | None:
        """Why the compile failed, as far as that is known without waiting."""
        return self.job.error

    @property
    def backend(self) -> str | None:
        """Which compiler ran: `"cpu"`, `"gpu"` or `"tpu"`."""
        if self.compiler:
            return self.compiler.backend
        return self.job.outcome.backend if self.job.outcome else None

    @property
    def is_fully_checked(self) -> bool:
        """Whether every rule has what it needs, so that "no findings" means that there are none."""
        if self.dumps().is_reused or (self.error and not self.dumps().last):
            return False
        return self.given.device_count == 1 or (
            self.program is not self.given and self.partitioned is not None
        )

    @property
    def missing(self) -> list[str]:
        """What the report lacks and why, as far as that is known without waiting."""
        if not self.error:
            return self._missing
        if self.dumps().last:
            lost = "The compiler optimized the program, but could not generate code for it"
        elif self.dumps().after("spmd-partitioning"):
            lost = "The collectives are those before XLA merges and hoists them, because the program did not compile"
        else:
            lost = (
                "Collectives, findings that need them, XLA's passes and peak memory are missing, because the "
                "program did not compile"
            )
        return [f"{lost}. {str(self.error).strip()[:600]}", *self._missing]

    @once
    def program(self) -> Program:
        """After sharding propagation, where that is known."""
        if self._alone:
            return self.given
        program = self._propagated()
        mark_telling_frames(program)
        if program is not (given := self.given):
            program = program.replaced(
                name=given.name, modules=given.modules, unused=given.unused,
                warnings=given.warnings + program.warnings, original=lambda: given,
            )  # fmt: skip
        if program is not self.given or program.device_count == 1:
            _replicate_the_rest(program)
        return program

    @once
    def partitioned(self) -> Program | None:
        """Straight after partitioning: collectives have their true types, and nothing is fused."""
        return self._optional(self.dumps(Stage.PARTITIONED).after("spmd-partitioning"))

    @once
    def per_device(self) -> Program | None:
        """The partitioned form. A program for one device has none, and its HLO before any pass serves."""
        if self.given.device_count > 1:
            return self.partitioned
        return self._optional(self.dumps(Stage.PARTITIONED).first)

    @once
    def compiled(self) -> Program | None:
        """After all of XLA's passes."""
        if self._alone:
            return self.given if self.given.partitioned else None
        if program := self._optional(self.dumps().last):
            known = {op.lineage for op in self.program.ops}
            for op in program.ops:
                op.lineage = as_before_inlining(op.lineage, known)
        return program

    @once
    def trace(self) -> Program | None:
        """Straight after Shardy's propagation pass, with its records and its data-flow edges."""
        try:
            if not (start := self._trace_input()):
                return None
            module = COMPILER.call(tasks.passes.trace, *start)
            with gc_paused():
                reader = MlirReader(marshal.loads(module), self.given.assignment, self.given.named_mesh)
                return self._located(reader.program("", str))
        except WorkerKilled:
            raise
        except ShardvizError as error:
            self._missing.append(f"Shardy's record of its propagation could not be made: {error}")
            return None

    @property
    def shardy_never_ran(self) -> bool:
        """Whether our own compile failed before propagation, so that Shardy has to be run alone."""
        dumps = self.dumps(Stage.PROPAGATED)
        return "after_propagation" not in dumps.shardy and self.error is not None

    def read_hlo(self, text: str) -> Program:
        """A later form of this program, with the user's names and lines."""
        program = read_hlo(text, self.given.assignment, self.given.named_mesh)
        copy_signature(self.given, program)
        restore_stacks(program.ops, self._stacks_by_tag)
        return program

    def read_shardy(self, payload: str | bytes, printed: bool = False) -> Program:
        """The same for one of Shardy's modules."""
        return self._located(
            read_mlir(payload, self.given.assignment, self.given.named_mesh, printed=printed)
        )

    def _optional(self, text: Text | None) -> Program | None:
        """The program in an HLO dump, if XLA wrote that dump."""
        return self.read_hlo(text()) if text else None

    @once
    def _stacks_by_tag(self) -> dict[str, Stack]:
        """Each original op's call stack, by the tag that follows it through the compiler."""
        return {op.lineage: op.stack for op in self.given.ops if op.source}

    def _located(self, program: Program) -> Program:
        """A dumped program, with the given program's names and lines."""
        given = self.given
        copy_signature(given, program)
        if self._before_shardy and not any(op.lineage for op in program.ops):
            locate(program, self._before_shardy)
        return program.replaced(original=lambda: given)

    @once
    def _before_shardy(self) -> Program | None:
        """The HLO that XLA handed to Shardy."""
        return self._optional(self.dumps(Stage.CONVERTED).before_shardy())

    def _propagated(self) -> Program:
        """The program after propagation, from the best source that this compile has."""
        # This is there first, and can be read while Shardy runs.
        _ = self._before_shardy
        if self.lowering and self.shardy_never_ran:
            return self._propagated_by_shardy_alone(self.lowering.payload)
        if text := self.dumps(Stage.PROPAGATED).shardy.get("after_propagation"):
            try:
                return self.read_shardy(text(), printed=True)
            except WorkerKilled:
                raise
            except ShardvizError as error:
                self._missing.append(f"The installed jaxlib cannot read Shardy's dumps: {error}")
        if self.given.device_count == 1:
            return self.given
        return (
            self._optional(self.dumps(Stage.PARTITIONED).after("shardy-xla", "sharding-propagation"))
            or self.given
        )

    def _propagated_by_shardy_alone(self, payload: bytes) -> Program:
        """Runs Shardy's passes by themselves, for a compile that never got to them."""
        try:
            passes = shardy_pipeline().importing + shardy_pipeline().propagating
            return self.read_shardy(COMPILER.call(tasks.passes.run_all, payload, passes))
        except WorkerKilled:
            raise
        except ShardvizError as error:
            self._missing.append(
                f"Shardings are as written, because Shardy could not propagate them. {error}"
            )
            return self.given

    def _trace_input(self) -> tuple[str | bytes, list[str]] | None:
        """The module and passes that replay propagation, or `None` if the dumps for that are missing."""
        if self.lowering and self.shardy_never_ran:
            return self.lowering.payload, shardy_pipeline().importing + shardy_pipeline().through_propagation
        before, after = map(
            self.dumps(Stage.PROPAGATED).shardy.get, ("before_propagation", "after_propagation")
        )
        if not before or not after:
            return None
        return replay_start(before, after), shardy_pipeline().through_propagation


def _replicate_the_rest(program: Program) -> None:
    """After propagation, a value that has no sharding is on every device."""
    devices = tuple(program.assignment or range(program.device_count))
    single = Mesh((), devices) if len(devices) == 1 else None
    mesh = program.mesh if program.mesh and program.mesh.size == len(devices) else single
    if mesh is None:
        return
    replicated = Sharding(mesh)
    for value in program.values:
        for leaf in (*value.leaves(), *([value.physical] if value.physical else ())):
            if leaf.sharding is None and leaf.type.is_array:
                leaf.sharding = replicated
