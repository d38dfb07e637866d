"""`sv.dry_run`, and its result."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._analysis.rules import Finding
from .._errors import ShardvizError
from .._hooks import show_in_notebook
from .._report.core import HoldsCore, ReportCore
from .._report.start import simulated_hardware
from .._run.compare import function_name
from .report import Report

if TYPE_CHECKING:
    from .._job.job import DryJob


class DryRun(HoldsCore):
    """What a script did in `dry_run`. Printed, it is a summary. As the value of a notebook cell it shows the explorer.

    Examples:
        >>> def train():
        ...     weights = jax.jit(lambda: jnp.ones((8, 1024, 1024), jnp.bfloat16), out_shardings=rows)()
        ...     h = jnp.ones((2**20, 1024), jnp.bfloat16, device=rows)
        ...     step = jax.jit(forward, donate_argnums=0)
        ...     while True:
        ...         h = step(h, weights)
        >>> print(sv.dry_run(train))
        Dry run of train · tpu-v5e
        `forward` is taken for the step. It was called 3 times.
        ...
    """

    def __init__(self, job: "DryJob") -> None:
        self._job = job

    @property
    def _core(self) -> ReportCore:  # type: ignore[override]
        """The job as one report, for `sweep` and `diff`."""
        if self._job.as_report is None or self._job.error:
            raise ShardvizError(" ".join(self._job.own_warnings))
        return self._job.as_report

    @property
    def reports(self) -> list[Report]:
        """One for each program that the script compiled, in the order of their first calls. JAX's own are left out.

        Examples:
            >>> len(sv.dry_run(lambda: jax.jit(forward).lower(x, stack).compile()).reports)
            1
        """
        return [program.report.public for program in self._job.programs]

    @property
    def main(self) -> Report | None:
        """The report of the step. `None` if the script called no program.

        Examples:
            >>> sv.dry_run(lambda: jax.jit(forward).lower(x, stack).compile()).main.memory.fits
            True
        """
        return self._job.main.report.public if self._job.main else None

    @property
    def findings(self) -> list[Finding]:
        """Those of the whole job, and then those of its programs, with problems before notes.

        Examples:
            >>> [finding.kind for finding in sv.dry_run(lambda: jnp.ones((2**17, 2**17))).findings]
            ['does-not-fit']
        """
        return self._job.findings

    @property
    def peak(self) -> int | None:
        """The most bytes on one device: a program's own peak, plus every other array that is alive then.

        It is `None` if the peak of some program is unknown. If the script ended early, it is the peak until then.

        Examples:
            >>> sv.dry_run(lambda: jnp.ones((2**17, 2**17))).peak / 2**30
            64.0
        """
        return self._job.peak

    @property
    def error(self) -> str | None:
        """Why the script ended early, with its line. `None` if it ended by itself, or had called its step enough.

        Examples:
            >>> sv.dry_run(lambda: 1 / 0).error
            'It failed at ...:1. ZeroDivisionError: division by zero'
        """
        return self._job.error

    @property
    def warnings(self) -> list[str]:
        """What the dry run and its reports lack, and how the run differed from the real job.

        Examples:
            >>> sv.dry_run(lambda: None).warnings
            ['The script called no jitted function.']
        """
        return self._job.warnings

    def to_dict(self) -> dict[str, Any]:
        """Returns `main.to_dict()` with the job's peak, findings and warnings, and with the programs under `"job"`.

        Examples:
            >>> sv.dry_run(lambda: None).to_dict()["job"]["programs"]
            []
        """
        from .._job.summary import job_dict

        return job_dict(self._job)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the explorer as one page, with all the programs, as `Report.save` does.

        Args:
            path: The file to write, in a folder that exists. A file that is there is replaced.

        Returns:
            The path that was written.

        Examples:
            >>> sv.dry_run(lambda: jax.jit(forward).lower(x, stack).compile()).save("job.html").name
            'job.html'
        """
        if self._job.shown is None:
            raise ShardvizError(f"There is no program to show. {' '.join(self.warnings)}")
        return self._job.shown.public.save(path)

    def __repr__(self) -> str:
        from .._job.summary import job_text

        return job_text(self._job)

    def _ipython_display_(self) -> None:
        if self._job.shown is None:
            print(self)
        else:
            show_in_notebook(self._job.shown)


def dry_run(
    script: str | os.PathLike[str] | Callable[..., object],
    /,
    *argv: Any,
    steps: int | None = None,
    protect_files: bool = True,
) -> DryRun:
    """Runs a whole script as it is, at its true size, without doing its large work.

    Small work really runs. Large work is traced, compiled and recorded, and gives placeholder arrays that take no
    memory. The script is ended once it has called its step a few times. Call `simulate_devices` first.

    What the script writes or deletes goes to a scratch folder, or is refused. **Its other effects are real**, such as
    logging to a tracker or downloading data, so turn those off.

    Args:
        script: The path of a Python file, or a function.
        *argv: The file's command line, or the function's arguments.
        steps: How often the step is called. By default three times, or more if the real step may still come.
        protect_files: With `False` the script really writes and deletes, and may start any program.

    Returns:
        The job's reports, findings and peak. If the script fails, they are those up to there, and `error` says why.

    Examples:
        >>> def train():
        ...     weights = jax.device_put(jnp.ones((2**17, 2**16)), rows)
        ...     step = jax.jit(lambda w: w - 0.1 * w, donate_argnums=0)
        ...     for _ in range(100_000):
        ...         weights = step(weights)
        >>> sv.dry_run(train).findings[0].title
        'The model is made whole on one device'
    """
    from .._job.script import as_program, run_dry

    program: Callable[[], object]
    if callable(script):
        name, program = function_name(script), partial(script, *argv)
    elif isinstance(script, str | os.PathLike):
        path = os.path.expanduser(script)
        name, program = os.path.basename(path), as_program(path, list(map(str, argv)))
    else:
        raise ShardvizError(
            f"`dry_run` takes the path of a script or a function, not a {type(script).__name__}."
        )
    return DryRun(run_dry(name, program, simulated_hardware(), steps, protect_files))
