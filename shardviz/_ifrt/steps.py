"""Steps of IFRT IR: XLA's outlining pipeline as XLA logs it, and our versioning passes."""

import difflib
import re
from collections.abc import Sequence

from .._compile.packing import packed
from .._compile.shardy_pipeline import pass_name
from .._errors import ShardvizError
from .._lazy import once
from .._model import Program
from .._parse.mlir import MlirReader
from .._passes.step import Step, Version
from .._words import code_list
from .._xla import tasks
from .._xla.ifrt.state import VERSIONING, Logged, Outlining, State
from .._xla.worker import COMPILER, Worker
from .pass_notes import OURS, XLA_NOTES
from .program import IfrtProgram
from .reader import read_ifrt

OUTLINING_PIPELINE = "ifrt-to-outlined-atom-programs-pipeline"
VERSIONING_PIPELINE = "ifrt-to-versioned-pipeline"
# XLA decides whether to log its passes when the process starts.
_LOGGER = Worker(TF_CPP_VMODULE="debug=3", TF_CPP_MIN_LOG_LEVEL="0")


class IfrtStep(Step):
    """Most of these passes change only types, attributes and symbols, which a diff of ops would hide."""

    @property
    def diff(self) -> str:
        before, after = (version.text.splitlines() for version in (self._before, self._after))
        lines = difflib.unified_diff(before, after, "before", f"after {self.name}", lineterm="")
        return "".join(f"{line}\n" for line in lines)

    @once
    def summary(self) -> str:
        if not self.changed:
            return f"failed: {self.error}" if self.error else "no change"
        signs = [line[0] for line in self.diff.splitlines()[2:]]
        return f"lines: {signs.count('+')} added, {signs.count('-')} removed"


def every_step(program: IfrtProgram) -> list[Step]:
    _LOGGER.warm_up()
    runner = _PassRunner(program)
    runner.outline(None, program.partitioned_from)
    for name in VERSIONING:
        runner.run(name)
    return runner.steps


def ifrt_steps(program: Program, passes: Sequence[str]) -> list[Step]:
    assert isinstance(program, IfrtProgram)
    runner = _PassRunner(program)
    names = (text.strip() for text in passes)
    pending = [one for name in names for one in (VERSIONING if name == VERSIONING_PIPELINE else [name])]
    while pending and not runner.failed:
        if pending[0] == OUTLINING_PIPELINE:
            runner.outline(None)
            del pending[0]
        elif pending[0] == "mpmd-lower-to-ifrt":
            runner.outline(pending, None if runner.steps else program.partitioned_from)
        elif pending[0].startswith("ifrt-") and pass_name(pending[0]) not in VERSIONING:
            runner.outline(pending)
        else:
            runner.run(pending.pop(0))
    return runner.steps


class _PassRunner:
    """A pass that fails is the last step."""

    def __init__(self, program: IfrtProgram) -> None:
        self.program = program
        self.steps: list[Step] = []
        self.state: State = COMPILER.call(tasks.ifrt_versioning.start, program.payload)
        self.version = self._version(self.state)

    @property
    def failed(self) -> bool:
        return bool(self.steps and self.steps[-1].error)

    def run(self, spelling: str) -> None:
        if self.failed:
            return
        name = pass_name(spelling)
        ours = name in VERSIONING and (name != "symbol-dce" or self.state.vifrt is not None)
        step = self._add(name, "versioning" if ours else "ifrt", spelling)
        options = {
            key.replace("-", "_"): value
            for key, value in re.findall(r"""([\w-]+)=['"]?([^\s,{}'"]*)""", spelling.removeprefix(name))
        }
        try:
            self._advance(
                step, COMPILER.call(tasks.ifrt_versioning.run_pass, self.state, name, options, spelling)
            )
        except ShardvizError as error:
            step.error = str(error)
        step.note = " ".join(filter(None, [OURS * ours, "" if step.error else self.state.note]))

    def outline(self, wanted: list[str] | None, partitioned: bytes | None = None) -> None:
        """The whole pipeline, or those of its passes that `wanted` starts with, which it takes from there."""
        try:
            if self.state.vifrt:
                raise ShardvizError("The module is VIFRT by now. Outline it before it is legalized.")
            run: Outlining = _LOGGER.call(tasks.ifrt_outlining.logged, partitioned or self.state.payload)
            chosen = run.passes if wanted is None else _chosen(run, wanted)
        except ShardvizError as error:
            self._add(pass_name(wanted[0]) if wanted else OUTLINING_PIPELINE, "outlining").error = str(error)
            return
        if partitioned:
            self.version = Version(packed(run.start), lambda: self._read_mpmd(partitioned))
        elif run.start != self.state.text:
            self.version = self._version(State(run.start, run.start))
        self.state = State(run.start, run.start, atoms=self.state.atoms)
        for name, text, failure in chosen:
            step = self._add(name, "outlining")
            step.error, step.note = failure, XLA_NOTES.get(name, "")
            if not failure:
                located = run.result if text == run.passes[-1].text else None
                self._advance(step, State(located or text, text, atoms=self.state.atoms))

    def _add(self, name: str, pipeline: str, spelling: str = "") -> Step:
        """Starts a step, which changes nothing until `_advance` says so."""
        self.steps.append(
            IfrtStep(name, "ifrt", self.version, self.version, pipeline, spelling=spelling or name)
        )
        return self.steps[-1]

    def _advance(self, step: Step, state: State) -> None:
        """Takes the module as a pass left it."""
        if state.text != self.state.text:
            self.version = step._after = self._version(state)
        self.state = state

    def _version(self, state: State) -> Version:
        """The module at one point, with the user's names on its inputs and VIFRT's on its ops."""

        def read() -> Program:
            program = read_ifrt(state.payload, self.program.assignment)
            for value, given in zip(program.inputs, self.program.inputs):
                value.name = given.name
            if state.vifrt:
                functions = (node for node in state.vifrt.walk() if node.kind == "vifrt.FuncV1")
                kinds = {
                    f.attributes["sym_name"][1:-1]: [node.kind for node in f.body or ()] for f in functions
                }
                for function in program.functions:
                    for op, kind in zip(function.ops, kinds.get(function.name, ())):
                        op.kind = kind
                return program.replaced(original=lambda: self.program)
            return program

        return Version(packed(state.text), read)

    def _read_mpmd(self, payload: bytes) -> Program:
        """Reads the partitioner's module, from before it became IFRT IR."""
        _, module = COMPILER.call(tasks.ifrt_dialect.read, payload)
        return MlirReader(module, None, None).program(payload, str)


def _chosen(run: Outlining, wanted: list[str]) -> list[Logged]:
    """Takes from the front of `wanted` the passes that this run can show.

    jaxlib runs the pipeline only whole, so a pass can be left out only where it does nothing.
    """
    names = [logged.name for logged in run.passes]
    chosen: list[Logged] = []
    at = 0
    while wanted and wanted[0] in names[at:]:
        end = names.index(wanted[0], at)
        before = run.passes[at - 1].text if at else run.start
        if skipped := [p.name for p in run.passes[at:end] if p.text != before]:
            if chosen:
                break
            raise ShardvizError(
                f"jaxlib runs {wanted[0]} only within its pipeline, where {skipped[0]} changes this module "
                f"first. List that before it, or run {OUTLINING_PIPELINE}."
            )
        chosen.append(run.passes[end])
        at = end + 1
        del wanted[0]
    if not chosen and (last := run.passes[-1]).error:
        raise ShardvizError(f"XLA's pipeline does not get this far, because {last.name} fails: {last.error}")
    if not chosen:
        raise ShardvizError(
            f"The installed jaxlib cannot run {wanted[0]}. It has {code_list(names, 20)}, with no options; "
            f"shardviz adds {code_list(VERSIONING[:-1])}."
        )
    return chosen
