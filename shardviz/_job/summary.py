"""A dry run as text, and as JSON data."""

from typing import Any

from .._report.summary import SCHEMA_VERSION, as_dict, as_text, finding_lines, title_of
from .._words import byte_size, counted, duration
from .job import DryJob, Period
from .programs import JobProgram
from .recording import place


def label_of(program: JobProgram) -> str:
    """The function's name, with a number if it has several programs."""
    several = program.function.programs
    return program.function.name + f" ({several.index(program) + 1})" * (len(several) > 1)


def period_label(period: Period) -> str:
    """The program, or else the line at which the most was alive."""
    return label_of(period.program) if period.program else f"arrays{place(period.source)}"


def main_sentence(job: DryJob) -> str:
    """Says which program is `main`, and why."""
    if job.main is None:
        return ""
    function = job.main.function
    times = counted(function.calls, "time")
    calls = f"was called {times}" if function.calls else "was compiled, and never called"
    if function.is_step and function.calls > 1:
        return f"`{function.name}` is taken for the step. It {calls}."
    return f"No function was called in a loop as a step is. `{function.name}` is shown first. It {calls}."


def peak_sentence(job: DryJob) -> str:
    """The job's peak against the capacity, and when it is reached."""
    if job.fullest is None:
        return "The job's peak is unknown."
    memory = job.as_report.memory if job.as_report else None
    verdict = f", which {memory.verdict} in {byte_size(memory.capacity)}" if memory and memory.verdict else ""
    when = (
        f"in `{label_of(job.fullest.program)}`" if job.fullest.program else place(job.fullest.source).strip()
    )
    return (
        f"Job's peak per device{' so far' * bool(job.error)}: {byte_size(job.peak)} {when}".strip()
        + f"{verdict}."
    )


def job_text(job: DryJob) -> str:
    """The job, and then the report of `main`."""
    lines = [" · ".join(filter(None, [f"Dry run of {job.name}", str(job.hardware or "")]))]
    lines += filter(None, [main_sentence(job), peak_sentence(job)])
    width = max((len(period_label(period)) for period in job.periods), default=0)
    lines += [f"  {'':{width}} {'calls':>6} {'each':>9} {'own peak':>9} {'job':>9}"] * bool(job.periods)
    for period in job.periods:
        report = period.program and period.program.report
        own = (
            (period.calls, duration(report.estimate.seconds), byte_size(report.memory.peak))
            if report
            else ("", "", "")
        )
        lines.append(
            f"  {period_label(period):{width}} {own[0]:>6} {own[1]:>9} {own[2]:>9} {byte_size(period.peak):>9}"
        )
    for finding in job.findings:
        program = job.findings_by_program.get(finding)
        if program is None or program is not job.main:
            lines += finding_lines(finding, f", in `{label_of(program)}`" if program else "")
    if not job.findings and job.is_fully_checked:
        lines.append("No findings.")
    said = job.main.report.warnings if job.main else []
    lines += [f"Warning: {warning}" for warning in job.warnings if warning not in said]
    if job.main:
        lines += ["", as_text(job.main.report).replace("\nNo findings.", "\nNo findings in this program.")]
    return "\n".join(lines)


def job_dict(job: DryJob) -> dict[str, Any]:
    """`main`'s JSON with the job's peak, findings and warnings, and the programs under `job`."""
    programs = [
        {
            "name": title_of(program.report),
            "calls": program.calls,
            "is_main": program is job.main,
            "seconds": program.report.estimate.seconds,
            "peak": program.report.memory.peak,
        }
        for program in job.programs
    ]
    main = as_dict(job.as_report) if job.as_report else {"schema_version": SCHEMA_VERSION}
    return main | {
        "warnings": job.warnings,
        "job": {"script": job.name, "error": job.error, "peak": job.peak, "programs": programs},
    }
