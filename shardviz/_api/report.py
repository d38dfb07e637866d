"""`Report`: the documented names of a `ReportCore`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._analysis.collectives import Collective
from .._analysis.cost.estimate import Estimate
from .._analysis.cost.memory import Memory
from .._analysis.provenance import Why
from .._analysis.rules import Finding
from .._compile.hardware import Hardware
from .._errors import ShardvizError
from .._hooks import Displayed
from .._model import Op, Program, Sharding, Value
from .._passes.step import Step
from .._profile.profile import Profile
from .._report.changes import Changes
from .._report.core import HoldsCore, ReportCore
from .._report.summary import as_dict, as_text
from .._search.fixes.diagnosis import diagnose
from .._search.ranking import Ranking
from .._search.search import search

if TYPE_CHECKING:
    from jax.sharding import NamedSharding, PartitionSpec

    from .._views.explorer import Explorer


class Report(HoldsCore, Displayed):
    """What the compiler did with a program. `explore` makes one.

    Printed, it is a summary. As the value of a notebook cell it shows the explorer. A large program may still be
    compiling when `explore` returns, and a member that needs the result waits for it.

    Examples:
        >>> print(report)
        forward · data=8 · tpu-v5e · ... ops
        Step time: about ... (estimated: ... to ...), ...
        Peak per device: ... (estimated: ... to ...), which fits in 15.8 GiB
        ...
        Problem: A loop walks a dimension that is split
        ...
    """

    def __init__(self, core: ReportCore) -> None:
        self._core = core

    @property
    def hardware(self) -> Hardware | None:
        """The accelerators that the report is for, or `None` if it is for the CPU or for unknown devices.

        Examples:
            >>> report.hardware.name
            'tpu-v5e'
        """
        return self._core.hardware

    @property
    def program(self) -> Program:
        """The program after propagation, in which the compiler has given every value a sharding.

        Examples:
            >>> report.program.outputs
            [Value(result: bf16[8192@data, 1024])]
        """
        return self._core.program

    @property
    def steps(self) -> Sequence[Step]:
        """The compiler's passes in order: all of Shardy's, and those of XLA's that changed the program.

        The first use compiles again, to record them.

        Examples:
            >>> next(step for step in report.steps if step.name == "spmd-partitioning")
            Step(spmd-partitioning: xla, changed)
        """
        return self._core.steps

    @property
    def collectives(self) -> list[Collective]:
        """The ops of the compiled program in which devices exchange data, in the order of its text.

        Examples:
            >>> report.collectives
            [Collective(all-gather over data, 16 MiB of bf16)]
        """
        return self._core.collectives

    @property
    def findings(self) -> list[Finding]:
        """The avoidable costs and wrong results that were found: problems before notes, and the costliest first.

        An empty list is an all-clear only for what could be checked, so read `warnings` too.

        Examples:
            >>> [(finding.severity, finding.kind) for finding in report.findings]
            [('problem', 'loop-over-split-dimension')]
        """
        return self._core.findings

    @property
    def memory(self) -> Memory:
        """The most memory that one device needs, whether that fits, and which arrays take it.

        Examples:
            >>> report.memory.fits, report.memory.at_peak[0].name
            (True, 'copy of stack')
        """
        return self._core.memory

    @property
    def estimate(self) -> Estimate:
        """What one call costs on one device: its arithmetic, the bytes that it sends and, with `hardware`, its time.

        Examples:
            >>> report.estimate.wire_bytes / 2**20
            14.0
            >>> report.estimate.seconds < 1e-3
            True
        """
        return self._core.estimate

    @property
    def measured(self) -> Profile | None:
        """The times of a real call, for a report of a profile or from `with_profile`. Otherwise `None`.

        Examples:
            >>> report.measured is None
            True
        """
        return self._core.measured.profile if self._core.measured else None

    def with_profile(self, profile: str | os.PathLike[str], *, module: int | str | None = None) -> "Report":
        """Lays the times of a real run on this program, beside the predicted ones.

        Args:
            profile: The folder that `jax.profiler.trace` wrote, or an `.xplane.pb` from it.
            module: Which of the profile's programs this is, by position or name. By default its namesake.

        Returns:
            A new report, for the profile's hardware, which has `measured` and weighs its findings by that.

        Raises:
            ShardvizError: If the profile is of another program, or lacks the program's HLO.

        Examples:
            >>> def activation(a):
            ...     return jnp.tanh(a)
            >>> step, a = jax.jit(activation), jnp.ones((1024, 256), device=rows)
            >>> with jax.profiler.trace("profile"):
            ...     for _ in range(3):
            ...         a = step(a).block_until_ready()
            >>> sv.explore(step, a).with_profile("profile").measured
            Profile(1 ops on 8 devices)
        """
        if not isinstance(profile, str | os.PathLike):
            raise ShardvizError(
                f"`with_profile` takes the path of a profile, not a {type(profile).__name__}."
            )
        return self._core.with_profile(Path(profile).expanduser(), module).public

    def calibrated(self) -> Hardware:
        """Fits the hardware's figures to `measured`, so that a small run sharpens the estimate of a large one.

        Returns:
            A `Hardware` for `on` and `simulate_devices`. Its `note` says which figures the run could not inform.

        Raises:
            ShardvizError: If the report has no profile, or one of CPU devices.

        Examples:
            >>> report.calibrated()
            Traceback (most recent call last):
            shardviz.ShardvizError: This report has no profile. ...
        """
        return self._core.calibrated()

    @property
    def warnings(self) -> list[str]:
        """What the report lacks, and why, in sentences.

        Examples:
            >>> report.warnings
            ["The CPU compiler partitioned this, because XLA's TPU compiler needs ..."]
        """
        return self._core.warnings

    def why(self, value: Value | Op | str) -> Why:
        """Explains a value's sharding, by following each mesh axis on it back to the annotation that it came from.

        Args:
            value: A value of `program`; its name, such as `"result"` or `"params['w']"`; or an op, which stands for
                its first result.

        Returns:
            A mapping from each mesh axis to its chain of ops. For a replicated value it is empty, and has a `note`.

        Examples:
            >>> report.why("result")
            result: bf16[8192@data, 1024]
            `data` comes from the argument `x`.
              forward through the loop ...
        """
        return self._core.analysis.why(self.program.find_value(value))

    def what_if(
        self, shardings: "Mapping[str, PartitionSpec | NamedSharding] | Mapping[Value, Sharding]"
    ) -> "Report":
        """Compiles the program again with other shardings on some arguments or results.

        Args:
            shardings: From a name, as in `program.inputs` and `program.outputs`, to a `PartitionSpec` or a
                `NamedSharding`. A name may be the start of a path, as `params['layers']` is; `[*]` is any index; and the
                more exact of two names wins. A sharding on another shape of the same mesh moves the whole program there.

        Returns:
            A new report, whose `changes` say what that did.

        Raises:
            ShardvizError: If the program does not compile so, or if this report is of a compile that happened
                elsewhere, such as a dump folder.

        Examples:
            >>> better = report.what_if({"stack": P(None, "data")})
            >>> better.findings
            []
        """
        return self._core.what_if(shardings).public

    def on(self, hardware: str | Hardware) -> "Report":
        """Gives the report of the same program for other hardware.

        A function is lowered for that platform, and compiled by XLA's GPU compiler if the hardware is a GPU and that
        compiler is installed. A compile that has already happened only gets the hardware's figures.

        Args:
            hardware: A name such as `"h100"` or `"tpu-v5p"`, or a `Hardware`.

        Returns:
            A new report, whose `changes` say how it differs from this one.

        Examples:
            >>> report.on("tpu-v5p").estimate.seconds < report.estimate.seconds
            True
        """
        return self._core.on(hardware).public

    def diagnose(self, budget: float = 30) -> list[Finding]:
        """Finds what causes the large costs, by changing the suspects on the compiler.

        To try a patch, it runs your script or your cells again in another process, without their large work and without
        changing a file.

        Args:
            budget: The seconds that it may take.

        Returns:
            The findings. One whose cause was found names that first, says what changing it saves, and has its `fix`.
            Those with one cause are one. A costly annotation that no rule knows gets a finding too.

        Examples:
            >>> print(report.diagnose()[0].advice)
            Change `stack` from P("data") to P(...). Compiled so, it saves ...
        """
        return diagnose(self._core, budget)

    def search(self, budget: float = 60, pin: str | Iterable[str] = (), pin_mesh: bool = False) -> Ranking:
        """Looks for a better plan: it proposes other meshes, specs and constraints, compiles each, and ranks them.

        The report needs hardware, to put a time on each plan. Nothing runs.

        Args:
            budget: The seconds that the search may take.
            pin: Names of arguments or results that keep their specs, written as for `what_if`.
            pin_mesh: Whether the mesh keeps its shape.

        Returns:
            A `sv.Ranking`. The starting plan is in it, so its `best` is never worse. `best.text` is code to paste.

        Examples:
            >>> ranking = report.search(budget=2, pin="x", pin_mesh=True)
            >>> ranking.best.seconds <= report.estimate.seconds
            True
        """
        return search(self._core, budget, pin, pin_mesh)

    @property
    def changes(self) -> Changes | None:
        """How this report differs from the one that `what_if`, `on`, a fix or a search made it from. Otherwise `None`.

        Examples:
            >>> report.what_if({"stack": P(None, "data")}).changes
            With stack as P(None, "data"):
              Step time (estimated): ... → ...
              Gone: A loop walks a dimension that is split
            ...
        """
        return self._core.changes

    def to_dict(self) -> dict[str, Any]:
        """Returns the estimate, memory, findings and collectives as data for `json.dump`.

        Saved to a file, it is a baseline for `diff` and for `shardviz report --against`.

        Examples:
            >>> data = report.to_dict()
            >>> data["schema_version"], data["memory"]["fits"]
            (1, True)
        """
        return as_dict(self._core)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the explorer as one HTML page that needs no kernel and no network. It holds your source lines.

        Args:
            path: The file to write, in a folder that exists. A file that is there is replaced.

        Returns:
            The path that was written.

        Examples:
            >>> report.save("report.html").name
            'report.html'
        """
        from .._views.page import page_html

        target = Path(path).expanduser()
        if not target.parent.is_dir() or target.is_dir():
            raise ShardvizError(f"Cannot write {target}. Name a file in a folder that exists.")
        try:
            target.write_text(page_html(self._core), encoding="utf-8")
        except OSError as error:
            raise ShardvizError(f"Cannot write {target}: {error.strerror}.") from None
        return target

    @property
    def explorer(self) -> "Explorer":
        """The widget that a notebook shows for this report. Its `selected` is what is picked, and can be set.

        Examples:
            >>> report.explorer.selected = "stack"
            >>> report.explorer.selected
            Value(stack: bf16[8@data, 1024, 1024])
        """
        from .._views.explorer import explorer_of

        return explorer_of(self._core)

    def __str__(self) -> str:
        return as_text(self._core)

    def __repr__(self) -> str:
        return as_text(self._core, wait=False)
