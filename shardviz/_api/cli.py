"""The `shardviz` command."""

import json
import os
import shutil
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from .._analysis.rules import Finding
from .._compile.hardware import Hardware, as_hardware
from .._data_files import data_folder
from .._errors import ShardvizError
from .._report.core import ReportCore
from .._report.load import other_sharded_modules
from .._report.regressions import DEFAULT_TOLERANCE, Regressions, as_tolerance, regressions
from .._report.saved_report import SavedReport
from .._report.start import simulated_hardware, start_report
from .._report.summary import as_dict, as_text
from .._run.progress import shown_progress
from .._search.fixes.diagnosis import Diagnosis
from .._search.fixes.fix import Fix
from .._xla import gpu_plugin
from .devices import simulate_devices
from .dry_run import DryRun

app = typer.Typer(
    help="See what the compiler did with a JAX program's shardings.",
    add_completion=False,
    no_args_is_help=True,
)
_QUICK_START = "00_quick_start.ipynb"
# A large job needs this for a few trials and two more runs of its script.
_FIX_SECONDS = 600
# Exit statuses under --check or --against.
_PROBLEM, _UNKNOWN = 1, 3


@contextmanager
def _refusing() -> Iterator[None]:
    """Turns bad input into its message and the exit status 2."""
    try:
        yield
    except ShardvizError as error:
        Console(stderr=True, soft_wrap=True).print(Text.assemble(("error: ", "bold red"), str(error)))
        raise typer.Exit(2) from None


_Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write the explorer as one page.")]
_Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of text.")]
_HardwareName = Annotated[str | None, typer.Option(help="The accelerator to answer for, such as h100.")]
_Against = Annotated[
    Path | None,
    typer.Option(help="A report's JSON. Like --check, but fails only on what is new or has grown."),
]
_ProfilePath = Annotated[
    Path | None, typer.Option(help="A profile of the real run, to lay its times beside the predicted ones.")
]
_Tolerance = Annotated[
    str, typer.Option(help="How much a figure may grow against the baseline, as 10% or 0.1.")
]


@app.command()
def report(
    path: Annotated[
        Path, typer.Argument(help="A program in any form that sv.load reads, a dump folder, or a profile.")
    ],
    output: _Output = None,
    as_json: _Json = False,
    check: Annotated[
        bool,
        typer.Option("--check", help="Exit with 1 on a problem in any sharded module, 3 if it cannot tell."),
    ] = False,
    module: Annotated[str | None, typer.Option(help="Which of several modules, by position or name.")] = None,
    hardware: _HardwareName = None,
    profile: _ProfilePath = None,
    against: _Against = None,
    tolerance: _Tolerance = f"{DEFAULT_TOLERANCE:.0%}",
) -> None:
    """Print the findings, collectives and memory of a program."""
    with _refusing():
        _check_output(output, path)
        allowed = as_tolerance(tolerance)
        baseline = SavedReport.read(against) if against else None
        chip = _hardware(hardware, baseline)
        chosen = int(module) if module and module.isdecimal() else module
        if chosen is None and baseline and path.is_dir():
            chosen = baseline.name
        found = start_report(path, (), {"module": chosen}, chip)
        found = found.with_profile(profile) if profile else found
        _check_profiled_hardware(found, hardware)
        worse = regressions(baseline, SavedReport.of(as_dict(found)), allowed) if baseline else None
        if output:
            found.public.save(output)
        text = json.dumps(as_dict(found), indent=2) if as_json else as_text(found)
    statuses = {_conclude(text, as_json, worse, found.findings, found.compile.is_fully_checked)}
    if check and module is None and not baseline and found.program.modules:
        statuses |= _check_other_modules(path, chip, to_stderr=as_json)
    if check or against:
        raise _exit(statuses)


@app.command(context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True})
def dry_run(
    command: Annotated[
        list[str], typer.Argument(metavar="SCRIPT [ARGS]...", help="The script, and its own options.")
    ],
    devices: Annotated[int, typer.Option(help="How many devices the job has.")],
    hardware: _HardwareName = None,
    is_module: Annotated[bool, typer.Option("-m", help="SCRIPT is a module, as with python -m.")] = False,
    steps: Annotated[
        int | None,
        typer.Option(
            help="End the script after this many calls of its step. By default 3, or more in doubt."
        ),
    ] = None,
    output: _Output = None,
    as_json: _Json = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 on a problem, 3 if it cannot tell.")
    ] = False,
    profile: _ProfilePath = None,
    against: _Against = None,
    tolerance: _Tolerance = f"{DEFAULT_TOLERANCE:.0%}",
    fix: Annotated[
        bool,
        typer.Option(
            "--fix", help="Find the causes by trials, and print a patch for them. No file is changed."
        ),
    ] = False,
    protect_files: Annotated[
        bool, typer.Option(help="Keep the script from changing files and starting programs.")
    ] = True,
) -> None:
    """Run a script at its true size without its large work, and report on the whole job.

    What it writes or deletes goes to a scratch folder, or is refused. Its other effects, such as logging to a tracker
    or downloading data, are real: turn those off. The exit status is 3 if the script fails.
    """
    from .._job.script import as_program, run_dry
    from .._job.summary import job_dict, job_text

    (script, *argv), threads = command, threading.enumerate()
    with _refusing():
        _check_output(output, Path(script))
        allowed = as_tolerance(tolerance)
        baseline = SavedReport.read(against) if against else None
        program, chip = as_program(script, argv, is_module), _hardware(hardware, baseline)
        simulate_devices(devices, chip)
        with _printing_to_stderr() if as_json else nullcontext():
            job = run_dry(script if is_module else Path(script).name, program, chip, steps, protect_files)
        if profile and job.main:
            job.main.report = job.main.report.with_profile(profile)
            _check_profiled_hardware(job.main.report, hardware)
        fixes = _diagnose(job.main.report) if fix and job.main else []
        # Each fix has the changes of those before it.
        last, patched = next(reversed(fixes), None), next((f for f in reversed(fixes) if f.patch), None)
        worse = None
        if baseline and job.main and not job.error:
            worse = regressions(baseline, SavedReport.of(job_dict(job)), allowed)
        if output and job.main:
            DryRun(job).save(output)
        fixed = {"patch": patched and patched.patch, "fix": last and last.text} if fix else {}
        text = json.dumps(job_dict(job) | fixed, indent=2) if as_json else job_text(job)
    status = _conclude(text, as_json, worse, job.findings, job.is_fully_checked)
    if fix and not as_json:
        # As it is, for `git apply`, which passes over the lines before it.
        print(f"\n{last or 'No trial has confirmed a fix.'}")
        if patched and patched is not last:
            print(f"\nA part of that has a patch. {patched}")
    ended = _exit({status}) if check or against else typer.Exit(_UNKNOWN if job.error else 0)
    if any(not (t.daemon or t in threads or t.name.startswith("shardviz")) for t in threading.enumerate()):
        # Python would wait for the threads that the script has left running, such as those of a data loader.
        sys.stdout.flush()
        os._exit(ended.exit_code)
    raise ended


def _check_profiled_hardware(report: ReportCore, name: str | None) -> None:
    """A report with a profile is for the hardware that ran, so it cannot honour another `--hardware`."""
    if name and report.measured and report.hardware and report.hardware.name != Hardware(name).name:
        raise ShardvizError(
            f"The profile is of {report.hardware.name}, not of {name}. For other hardware, use `report.on` in Python."
        )


def _diagnose(report: ReportCore) -> list[Fix]:
    """Gives a report the findings of its diagnosis, and returns their fixes."""
    diagnosis = Diagnosis(report, _FIX_SECONDS)
    with shown_progress() as progress:
        report.findings = diagnosis.run(progress)
    return diagnosis.fixes


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Keeps all that a script prints, from native code too, out of the JSON."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _check_output(output: Path | None, given: Path) -> None:
    """Refuses a page that could not be written, or would replace the input, before the work is done."""
    if output and output.exists() and given.exists() and output.samefile(given):
        raise ShardvizError(f"{output} is the input. Name another file for the page.")
    if output and (output.is_dir() or not output.expanduser().parent.is_dir()):
        raise ShardvizError(f"Cannot write {output}. Name a file in a folder that exists.")


def _hardware(name: str | None, baseline: SavedReport | None) -> Hardware | None:
    """That of `--hardware`, or else the baseline's."""
    return as_hardware(name) if name else baseline.costs.hardware if baseline else simulated_hardware()


def _conclude(
    text: str, as_json: bool, worse: Regressions | None, findings: Sequence[Finding], is_whole: bool
) -> int:
    """Prints a report and how it compares with its baseline, and returns its status under --check."""
    if as_json:
        print(text)
    else:
        _print_report(text)
    if worse is None:
        return _status(findings, is_whole)
    _print_report(f"\n{worse}", to_stderr=as_json)
    return _PROBLEM if worse.found else _status((), is_whole)


def _exit(statuses: set[int]) -> typer.Exit:
    """The end of a command under --check. A problem counts for more than what is unknown."""
    if _UNKNOWN in statuses and _PROBLEM not in statuses:
        Console(stderr=True).print("Not every check could run. The warnings above say why.")
    return typer.Exit(_PROBLEM if _PROBLEM in statuses else max(statuses))


def _print_report(text: str, to_stderr: bool = False) -> None:
    """Prints a report's text, with its problems, notes and warnings highlighted."""
    styled = Text(text)
    for pattern, style in (("Problem: .*", "bold red"), ("Note: .*", "bold"), ("Warning: ", "yellow")):
        styled.highlight_regex(f"(?m)^{pattern}", style)
    Console(soft_wrap=True, stderr=to_stderr).print(styled)


def _status(findings: Sequence[Finding], is_whole: bool) -> int:
    """The status under --check, where `is_whole` says whether every rule could be checked."""
    if any(finding.severity == "problem" for finding in findings):
        return _PROBLEM
    return 0 if is_whole else _UNKNOWN


def _check_other_modules(path: Path, hardware: Hardware | None, to_stderr: bool) -> set[int]:
    """Prints the report of each other sharded module that does not pass, and one line for each that does."""
    statuses = set()
    for position, name in other_sharded_modules(path).items():
        try:
            other = start_report(path, (), {"module": position}, hardware)
            status = _status(other.findings, other.compile.is_fully_checked)
            text = f"\n{as_text(other)}" if status else " no problem."
        except ShardvizError as error:
            status, text = _UNKNOWN, f"\nWarning: {error}"
        _print_report(f"\nModule {position}, {name}:{text}", to_stderr)
        statuses.add(status)
    return statuses


@app.command()
def install_gpu_compiler() -> None:
    """Fetch XLA's GPU compiler, which needs no GPU. It goes where JAX itself does not see it."""
    if not gpu_plugin.is_built_for_this_machine():
        print("XLA's GPU compiler is built for Linux only. The CPU's compiler will stand in for it.")
    elif gpu_plugin.is_installed():
        print("XLA's GPU compiler is installed already.")
    else:
        with _refusing():
            print(f"XLA's GPU compiler is installed in {gpu_plugin.install()}.")


def copy_notebooks(folder: Path) -> None:
    """A notebook that is already there may have the user's work in it, and is left alone."""
    folder.mkdir(parents=True, exist_ok=True)
    for source in sorted(data_folder("notebooks").iterdir()):
        if source.is_file() and not source.name.startswith(".") and not os.path.lexists(folder / source.name):
            shutil.copyfile(source, folder / source.name)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(
    context: typer.Context,
    folder: Annotated[
        str, typer.Argument(help="Where your copies of the notebooks go.")
    ] = "shardviz-notebooks",
) -> None:
    """Copy the workshop's notebooks to a folder and open them. Further options go to JupyterLab."""
    from importlib.util import find_spec

    options = context.args
    if folder.startswith("-"):
        folder, options = "shardviz-notebooks", [folder, *options]
    missing = [name for name in ("jupyterlab", "flax", "optax") if find_spec(name) is None]
    with _refusing():
        if missing:
            raise ShardvizError(
                f"The notebooks need {', '.join(missing)}. Install them: pip install {' '.join(missing)}"
            )
        try:
            copy_notebooks(Path(folder))
        except OSError as error:
            raise ShardvizError(
                f"Cannot copy the notebooks to {folder}: {error.strerror}. Name another folder."
            ) from None
    defaults = {
        "ServerApp.root_dir": str(Path(folder).resolve()),
        "LabApp.default_url": f"/lab/tree/{_QUICK_START}",
        "LabApp.news_url": "None",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
        # Jupyter refuses to start as root without it, and a container's user often is root.
        "ServerApp.allow_root": "True",
    }
    settings = [
        f"--{key}={value}" for key, value in defaults.items() if not any(key in given for given in options)
    ]
    # The kernel's `python` must be this one, whether or not its environment is active.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", *settings, *options])
