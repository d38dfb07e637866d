"""How a check speaks, and the requirements that several exercises share."""

import functools
import textwrap
from collections.abc import Callable
from typing import ParamSpec

from IPython.display import display

import shardviz as sv

Arguments = ParamSpec("Arguments")

# What the running check wants drawn. It comes after the verdict, which must be on screen on a projector too.
_pictures: list[object] = []


class NotYet(Exception):
    """What an answer still lacks."""


def graded(check: Callable[Arguments, str]) -> Callable[Arguments, None]:
    """Prints the verdict. An unsolved exercise must not stop "Run All Cells", so nothing is raised."""

    @functools.wraps(check)
    def speak(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            verdict = f"✓ Correct. {check(*args, **kwargs)}"
        except NotYet as lack:
            verdict = f"✗ Not yet. {lack}"
        except Exception as error:
            # JAX refuses a bad sharding with exceptions that share no narrower base class.
            verdict = f"✗ Not yet. Trying it gave {type(error).__name__}: {error}"
        # Jupyter would break the line in the middle of a word. 74 fit beside the file browser at 1024 × 768.
        print(textwrap.fill(verdict, 74, break_on_hyphens=False, break_long_words=False))
        while _pictures:
            display(_pictures.pop(0))

    return speak


def draw(arrays: object) -> None:
    _pictures.append(sv.show(arrays))


def require(condition: object, lack: str) -> None:
    if not condition:
        raise NotYet(lack)


def size_text(size: float | None) -> str:
    """Bytes in KiB, or in GiB from 1 GiB on."""
    size = size or 0
    return f"{size / 2**30:,.0f} GiB" if size >= 2**30 else f"{size / 1024:,.0f} KiB"


def input_bytes(report: sv.Report) -> int:
    return sum(array.bytes or 0 for array in report.memory.inputs)


def sent(report: sv.Report) -> int:
    return report.estimate.wire_bytes or 0


def cost(report: sv.Report) -> str:
    return f"Each device sends {size_text(sent(report))}, and its peak is {size_text(report.memory.peak)}."


def kind_of(collective: sv.Collective) -> str:
    """The CPU's compiler writes a reduce-scatter as an all-reduce and a slice."""
    return "reduce-scatter" if collective.is_reduce_scatter else collective.kind


def require_only(report: sv.Report, *kinds: str) -> None:
    """With no kinds, nothing at all may move."""
    for collective in report.collectives:
        kind = kind_of(collective)
        require(kind in kinds, f"The compiler adds this {kind}: {collective.reason} {cost(report)}")


def require_no_problem(report: sv.Report) -> None:
    for finding in report.findings:
        lack = f"shardviz finds a problem, `{finding.kind}`. {finding.message}"
        require(finding.severity != "problem", lack)


def require_same_results(expected: object, actual: object) -> None:
    """Runs both, each in any form that `sv.compare` takes."""
    result = sv.compare({"expected": expected, "yours": actual}, budget=0, profile=False)["yours"]
    require(not result.error, f"It does not run: {result.error}")
    require(result.replicas_agree, "Devices that should hold the same result hold different ones.")
    reasons = [output.reason for output in result.outputs if output.verdict == "different"]
    require(result.verdict != "different", " ".join(["The results are not the right ones.", *reasons[:1]]))
