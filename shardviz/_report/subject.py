"""What a report is about, kept so that it can be compiled again: for other hardware, or with a change."""

import warnings as python_warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from .._analysis.sites import Sites
from .._compile.change import Change
from .._compile.cluster import Cluster
from .._compile.hardware import Hardware
from .._compile.jit_kind import JAX_JIT, JitKind
from .._compile.job import Job
from .._compile.lowering import Lowering, choose_compiler
from .._compile.placement import Placement, mesh_of_all_devices
from .._compile.platforms import LOWERING_PLATFORMS, platform_warning
from .._compile.reading import read_mlir
from .._compile.stage import Stage
from .._compile.stages import Stages
from .._errors import ShardvizError
from .._lazy import once
from .._model import Mesh, Program, Source, Value
from .._parse.signature import Signature, apply_signature, copy_signature
from .._parse.telling import mark_telling_frames
from .._words import code_list
from .._xla import tasks
from .._xla.edits import Edits
from .._xla.worker import COMPILER
from .entry import Entry

if TYPE_CHECKING:
    from .._compile.call import Call
    from .._xla.live import LiveLowering
    from .._xla.questions import Question

_FOLDED_FROM_OPS = 1000
_MISREAD = (
    "The axis `{}` has a quote or a backslash in its name. Some versions of XLA misread those, and then fail or "
    "shard otherwise than is shown here, where it was compiled under another name. Rename the axis."
)
_INTERPRETED = (
    "Pallas interprets {}, since the code passes `interpret=True`. The figures are of that emulation, which is far "
    "slower than a kernel, and whose loops may count only once."
)


@dataclass(frozen=True)
class Subject:
    """A module to compile, with what is known of it that the module does not say."""

    lowering: Lowering
    # The program that names its inputs and outputs, for a file. For a function, what JAX knows of them.
    names: Program | Signature
    call: "Call | None" = None
    live: "LiveLowering | None" = None
    # What was done to the module since JAX lowered it.
    edits: Edits | None = None
    # The platform that was asked for, and why the module is for another, if it is.
    platform: str | None = None
    warnings: tuple[str, ...] = ()
    # The subject as the user wrote it, if this is not that one, and all that differs from it.
    base: "Subject | None" = None
    change: Change = field(default_factory=Change)
    # What its devices are or stand for, and the line where `jax.make_mesh` built its mesh.
    cluster: Cluster | None = None
    mesh_made_at: Source | None = None
    # The way to it through the user's code, and what has come of going that way again.
    entry: Entry | None = None
    reruns: dict[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of_call(cls, call: "Call", hardware: Hardware | None) -> "Subject":
        """Lowers a traced function for the hardware's platform, or where it cannot be, for its own devices."""
        platform = LOWERING_PLATFORMS[hardware.platform] if hardware and call.can_choose_platform else None
        warnings: tuple[str, ...] = ()
        try:
            lowered = call.lower(platform)
        except ShardvizError as error:
            if platform is None:
                raise
            try:
                lowered = call.lower()
            except ShardvizError:
                raise error from error.__cause__
            cause = str(error.__cause__).strip().partition("\n")[0][:200]
            warnings = (f"JAX cannot lower this for {platform} here, so it is lowered for the CPU. {cause}",)
        if hardware and (kernels := call.interpreted_kernels()):
            warnings += (_INTERPRETED.format(code_list(kernels)),)
        with call.settings.applied():
            subject = cls.of_lowered(lowered)
            if platform and subject.live and subject.live.needs_this_process and not subject.lowering.local:
                subject = cls.of_lowered(call.lower())
        return replace(subject, call=call, platform=platform, warnings=warnings)

    @classmethod
    def of_lowered(cls, lowered: Any) -> "Subject":
        """The subject of a `jax.stages.Lowered`."""
        from .._xla.executables import level_in
        from .._xla.live import LiveLowering
        from .._xla.made_meshes import made_at
        from .hearing import simulated_cluster

        live = LiveLowering(lowered)
        local = live if live.can_compile_here else None
        options = live.compile_options()
        lowering = Lowering(
            live.payload, live.device_count, live.platforms, options, local, live.partition, level_in(options)
        )
        signature, own = live.signature(), lowering.own_hardware
        cluster = Cluster.of(own, live.all_devices) if own else simulated_cluster()
        cluster = cluster if signature.assignment else None
        return cls(lowering, signature, live=live, cluster=cluster, mesh_made_at=made_at(signature.mesh))

    def compile(self, hardware: Hardware | None, until: Stage = Stage.FINISHED) -> Stages:
        """Starts the compile, and reads the module while that runs."""
        compiler = choose_compiler(
            replace(self.lowering, level=self.change.level or self.lowering.level), hardware
        )
        misread = [
            name for name in (self.names.mesh.axis_names if self.names.mesh else ()) if set(name) & set("'\\")
        ]
        # For one device nothing is partitioned, so the first dump to work from is the last.
        until = until if self.lowering.device_count > 1 else max(until, Stage.OPTIMIZED)
        job = Job.start(compiler, until)
        try:
            given = self.given
        except BaseException:
            job.cancel()
            raise
        other_platform = None if self.warnings else platform_warning(given, self.lowering.platforms, hardware)
        notes = [*self.warnings, *filter(None, [compiler.note, other_platform])]
        notes += [_MISREAD.format(name) for name in misread]
        notes += self._misheard_warnings(hardware)
        placement = self.placement(hardware, mesh_of_all_devices(given)) if hardware else None
        return Stages(
            given,
            job,
            compiler=compiler,
            hardware=hardware,
            missing=notes,
            placement=placement,
            has_explicit_axes=self.has_explicit_axes,
            jit=self.jit,
        )

    def placement(self, hardware: Hardware, mesh: Mesh) -> Placement:
        """Where the devices of the program's mesh, or of one that a change gives it, are on this hardware."""
        base = self.base or self
        is_reshaped = mesh.axes != mesh_of_all_devices(base.given).axes
        kinds = self.live.jax_mesh(mesh).axis_types if self.live and self.has_explicit_axes else ()
        return replace(
            Placement.of(mesh, hardware, base.cluster, is_reshaped=is_reshaped),
            made_at=base.mesh_made_at if mesh == base.given.mesh else None,
            axis_types=tuple(kind.name for kind in kinds),
        )

    @once
    def _questions(self) -> "list[Question]":
        """What the function asked about its devices while it was traced."""
        from .hearing import asked_in

        return asked_in(self.given, self.call.settings.disguise if self.call and self.call.names else None)

    def _misheard_warnings(self, hardware: Hardware | None) -> list[str]:
        """Says so if the code may have built this program for other devices."""
        if self.live is None:
            return []
        from .hearing import misheard_warnings

        return misheard_warnings(self._questions, hardware, bool(self.call and self.call.names))

    @once
    def given(self) -> Program:
        """The module as a program, with the user's names."""
        return self._read_file(self.names) if isinstance(self.names, Program) else self._read_live(self.names)

    @once
    def sites(self) -> Sites:
        """The places that a change may name. They are those of the program as the user wrote it."""
        return self.base.sites if self.base else Sites(self.given)

    @property
    def has_explicit_axes(self) -> bool:
        return bool(self.live and self.live.has_explicit_axes)

    @property
    def jit(self) -> JitKind:
        return self.call.jit if self.call else JAX_JIT

    def _read_file(self, like: Program) -> Program:
        """Reads the module of a file, and names its values as `like` does."""
        mesh = None if self.edits and self.edits.mesh else like.named_mesh
        given = read_mlir(self.lowering.payload, like.assignment, mesh)
        declared = [value.declared for value in given.inputs + given.outputs]
        copy_signature(like, given)
        if like.format == "stablehlo" or self.edits:
            for value, declaration in zip(given.inputs + given.outputs, declared):
                value.declared = declaration
        return given.replaced(name=like.name, modules=like.modules, warnings=like.warnings[:])

    def _read_live(self, signature: Signature) -> Program:
        """Reads the module of a function, and names its values as JAX does."""
        # The call's placed arguments know what JAX forgets of those that it drops.
        placed: Sequence[Value] = self.call.placed() if self.call else ()
        unused = [value for value in placed if value.name in signature.unused]
        meshes = (value.sharding.mesh for value in unused if value.sharding)
        mesh = signature.mesh or next((m for m in meshes if list(m.device_ids) == signature.assignment), None)
        mesh = self.edits.mesh[1] if self.edits and self.edits.mesh else mesh
        given = apply_signature(read_mlir(self.lowering.payload, signature.assignment, mesh), signature)
        return given.replaced(unused=unused)

    def for_hardware(self, hardware: Hardware | None) -> "Subject":
        """The program for that hardware, if the function is at hand. It is traced again if it asked for its devices."""
        base = self.base or self
        if base.call is None or not base.call.can_choose_platform:
            return self
        from .hearing import disguise_for, misheard

        platform = LOWERING_PLATFORMS[hardware.platform] if hardware else None
        call = base.call.answered_by(disguise_for(hardware))
        is_misheard = bool(misheard(base._questions, hardware))
        if is_misheard and base.call.traces_as_before():
            subject = Subject.of_call(call.with_shardings({}), hardware)
        elif platform == self.platform or platform in self.lowering.platforms:
            return self
        else:
            # The call says what its trace was told.
            subject = replace(Subject.of_call(call, hardware), call=base.call if is_misheard else call)
        subject = replace(subject, cluster=base.cluster, mesh_made_at=base.mesh_made_at, entry=base.entry)
        return subject.changed(self.change, hardware) if self.change else subject

    def changed(self, later: Change, hardware: Hardware | None) -> "Subject":
        """The program as the user wrote it, with this subject's change and a later one."""
        base, change = self.base or self, self.change.then(later)
        subject, rest, is_explicit = base, change, base.has_explicit_axes
        # On Explicit axes a sharding is part of the type, and in a `shard_map` it decides the shapes.
        traced = (
            replace(change, donated=frozenset(), level=None) if is_explicit else Change(mapped=change.mapped)
        )
        edits = base.sites.edits(replace(traced, constraints={}))
        if edits.inputs or traced.constraints or traced.mapped:
            subject = base._traced_again(edits, traced, hardware)
            results = {v.name: new for v in base.given.outputs if (new := change.shardings.get(v.name))}
            rest = Change(results, donated=change.donated) if is_explicit else replace(change, mapped={})
            if not replace(rest, level=None):
                return replace(subject, base=base, change=change)
        edits = subject.sites.edits(rest)
        return replace(
            subject, lowering=subject.lowering.edited(edits), edits=edits, base=base, change=change
        )

    def _traced_again(self, edits: Edits, change: Change, hardware: Hardware | None) -> "Subject":
        """The function traced for the arguments' shardings and the mesh that the edits give, and a change's specs."""
        from .._xla.overrides import Overrides

        if self.call is None or self.live is None or not self.call.names:
            raise ShardvizError(
                "On Explicit axes an input's sharding changes the trace. Explore the function."
            )
        shardings = {self.given.inputs[i].name: self.live.jax_sharding(s) for i, s in edits.inputs.items()}
        mesh = self.live.jax_mesh(edits.mesh[1]) if edits.mesh else None
        typed = {site: (self.sites.written_at(site), new) for site, new in change.constraints.items() if new}
        call = self.call.with_shardings(shardings, mesh, Overrides(typed, change.mapped))
        with python_warnings.catch_warnings():
            # Such as of a donation that the change leaves unused, which is a finding.
            python_warnings.simplefilter("ignore")
            return Subject.of_call(call, hardware)

    @once
    def with_factor_rules(self) -> Program:
        """The module as JAX lowered it, before XLA folds any op into another, with Shardy's rule on each op."""
        annotated = COMPILER.call(
            tasks.passes.run_all, self.lowering.payload, ["sdy-populate-op-sharding-rules"]
        )
        program = read_mlir(annotated, self.given.assignment, self.given.mesh)
        copy_signature(self.given, program)
        mark_telling_frames(program)
        return program

    def folded(self) -> "Subject | None":
        """The program with only a few of its many like layers, for quick trials. None if that saves nothing."""
        small = None if self.change.mapped else (self.base or self)._folded
        return small.changed(self.change, None) if small and self.change else small

    @once
    def _folded(self) -> "Subject | None":
        """The same for a program with no change. It has no call, so that nothing traces the whole model again."""
        if self.has_explicit_axes or len(self.given.ops) < _FOLDED_FROM_OPS:
            return None
        payload = COMPILER.call(tasks.folding.folded, self.lowering.payload)
        return replace(self, lowering=replace(self.lowering, payload=payload), call=None) if payload else None
