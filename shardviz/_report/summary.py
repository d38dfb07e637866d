"""A report as text, and as JSON data."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from .._analysis.cost.estimate import MODEL_VERSION
from .._analysis.cost.memory import ArrayMemory
from .._analysis.rules import Finding
from .._model import Source
from .._profile.observations import headline, observations
from .._profile.pairing import Measurement
from .._words import byte_size, counted, duration, metric
from .core import ReportCore

# Fields may be added within a version. docs/api.md describes them.
SCHEMA_VERSION = 1
# JSON lists only the largest buffers at the peak, and as many measured lines: a large model has thousands.
_MOST_BUFFERS = 100
# The attributes that JSON has of each.
_ESTIMATE = (
    "seconds range compute communication exposed flops repeated_flops wire_bytes utilization summary unpriced "
    "assumptions"
)
_FINDING = "kind severity title message advice cost count sources values"
_COLLECTIVE = (
    "name kind dtype bytes repeats wire_bytes seconds reason inserted is_reduce_scatter axes sources groups"
)


def title_of(report: ReportCore) -> str:
    return report.program.name.removeprefix("jit_")


def as_text(report: ReportCore, wait: bool = True) -> str:
    """Returns the report in words. With `wait=False` a report that is still compiling only says so."""
    program, backend = report.program, report.compile.backend
    axes = program.named_mesh.shown_axes if program.named_mesh else ()
    mesh = " × ".join(f"{name}={size}" for name, size in axes) or counted(program.device_count, "device")
    facts = [title_of(report), mesh, report.hardware or backend, counted(len(program.ops), "op")]
    lines = [" · ".join(str(fact) for fact in facts if fact)]
    if not wait and not report.compile.wait(0):
        return f"{lines[0]}\nStill compiling."
    lines += _figures(report)
    if report.changes:
        lines.append(repr(report.changes))
    for finding in report.findings:
        lines += finding_lines(finding)
    if not report.findings and report.compile.is_fully_checked:
        lines.append("No findings.")
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in report.warnings)])


def finding_lines(finding: Finding, where: str = "") -> list[str]:
    """A finding as a paragraph. `where` follows its title."""
    body = [finding.message, ", ".join(map(str, finding.sources)), f"Try: {finding.advice}"]
    return ["", f"{finding.severity.capitalize()}: {finding.title}{where}", *_indented(body)]


def _indented(paragraphs: Iterable[str]) -> list[str]:
    """Wraps paragraphs to stand under a heading."""
    wrapper = textwrap.TextWrapper(100, "  ", "  ", break_long_words=False, break_on_hyphens=False)
    return [wrapper.fill(paragraph) for paragraph in paragraphs if paragraph]


def _figures(report: ReportCore) -> list[str]:
    """The step time and the peak first, each with its caveats beneath it."""
    estimate, memory = report.estimate, report.memory
    lines = []
    if report.measured:
        lines += [f"Measured: {headline(report.measured)}", *_indented(observations(report.measured))]
    if estimate.seconds is not None:
        lines.append(
            f"Step time: {estimate.headline}, of which {duration(estimate.exposed)} is exposed communication"
        )
        lines += _indented([estimate.summary, *estimate.assumptions[: estimate.gap_count]])
        if report.hardware and not report.hardware.calibrated:
            lines += _indented(
                [f"Uncalibrated: no published run has checked the figures of {report.hardware.name}."]
            )
    if memory.peak:
        verdict = f", which {memory.verdict} in {byte_size(memory.capacity)}" if memory.verdict else ""
        lines += [
            f"Peak per device: {byte_size(memory.peak)} ({memory.basis_and_range}){verdict}",
            *_indented([memory.caveat]),
        ]
    counts = [f"inputs {byte_size(report.input_bytes)}"]
    if estimate.flops is not None:
        counts += [metric(estimate.flops, "FLOP"), f"{byte_size(estimate.wire_bytes)} on the wire"]
    if report.traffic is not None:
        counts.append(f"traffic {byte_size(report.traffic)}")
    lines.append(f"Per device: {', '.join(counts)}")
    if estimate.seconds is None:
        lines += _indented(estimate.assumptions[: estimate.gap_count])
    if report.traffic is not None:
        kinds = Counter(collective.kind for collective in report.collectives).most_common()
        lines.append(f"Collectives: {', '.join(counted(count, kind) for kind, count in kinds) or 'none'}")
    return lines


def _members(thing: object, names: str) -> dict[str, Any]:
    """These attributes of a thing, as JSON data."""
    return {name: _as_data(getattr(thing, name)) for name in names.split()}


def _as_data(value: Any) -> Any:
    """The same with lists for tuples, a dictionary for each `Source`, and None for infinity, which JSON lacks."""
    if value == math.inf:
        return None
    if isinstance(value, Source):
        return _members(value, "file line scope") | {"callers": [*map(asdict, value.callers)]}
    return list(map(_as_data, value)) if isinstance(value, tuple | list) else value


def _array(array: ArrayMemory) -> dict[str, Any]:
    """An input or an output, as JSON data."""
    value = array.value
    layout = {"type": value.written, "sharding": None if value.sharding is None else str(value.sharding)}
    return (
        {"name": array.name} | _members(value, "dtype shape") | layout | _members(array, "bytes replication")
    )


def _measured(measured: Measurement) -> dict[str, Any]:
    """What a profile says, as JSON data."""
    lines = [_members(line, "source measured predicted") for line in measured.lines[:_MOST_BUFFERS]]
    totals = _members(measured.profile, "seconds idle") | _members(
        measured.total, "compute communication exposed"
    )
    return totals | {"matched": measured.matched, "lines": lines, "observations": observations(measured)}


def as_dict(report: ReportCore) -> dict[str, Any]:
    """Returns the report as JSON data."""
    program, memory, hardware = report.program, report.memory, report.hardware
    arrays = {
        "at_peak": [_members(buffer, "name bytes kind sources") for buffer in memory.at_peak[:_MOST_BUFFERS]],
        "inputs": list(map(_array, memory.inputs)),
        "outputs": list(map(_array, memory.outputs)),
    }
    return {
        "schema_version": SCHEMA_VERSION,
        "name": title_of(report),
        "hardware": _members(hardware, "name overrides") if hardware else None,
        "estimate": _members(report.estimate, _ESTIMATE),
        "memory": _members(memory, "peak range capacity fits estimated caveat") | arrays,
        "measured": _measured(report.measured) if report.measured else None,
        "model_version": MODEL_VERSION,
        "format": program.format,
        "backend": memory.backend,
        "device_count": program.device_count,
        "meshes": [
            {"axes": dict(m.shape), "device_ids": list(m.device_ids)} for m in program.meshes if m.named
        ],
        "findings": [_members(finding, _FINDING) for finding in report.findings],
        "collectives": [_members(collective, _COLLECTIVE) for collective in report.collectives],
        "warnings": report.warnings,
    }
