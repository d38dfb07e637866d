"""How a check speaks, and the requirements that several exercises share."""

import functools
import textwrap
from collections.abc import Callable
from typing import ParamSpec

import shardviz as sv

Arguments = ParamSpec("Arguments")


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
        # Jupyter would break the line in the middle of a word.
        print(textwrap.fill(verdict, 90, break_on_hyphens=False, break_long_words=False))

    return speak


def require(condition: object, lack: str) -> None:
    if not condition:
        raise NotYet(lack)


def kib(size: int | None) -> str:
    return f"{(size or 0) / 1024:,.0f} KiB"


def input_bytes(report: sv.Report) -> int:
    return sum(array.bytes or 0 for array in report.memory.inputs)


def traffic(report: sv.Report) -> int:
    return sum(collective.traffic for collective in report.collectives)


def require_only(report: sv.Report, *kinds: str) -> None:
    """With no kinds, nothing at all may move."""
    for collective in report.collectives:
        require(collective.kind in kinds, f"The compiler adds this {collective.kind}: {collective.reason}")


def require_no_problem(report: sv.Report) -> None:
    for finding in report.findings:
        require(finding.severity != "problem", f"shardviz still finds a problem. {finding.message}")


def require_same_results(expected: object, actual: object) -> None:
    """Runs both, each in any form that `sv.compare` takes."""
    result = sv.compare({"expected": expected, "yours": actual}, budget=0, profile=False)["yours"]
    require(not result.error, f"It does not run: {result.error}")
    require(result.replicas_agree, "Devices that should hold the same result hold different ones.")
    reasons = [output.reason for output in result.outputs if output.verdict == "different"]
    require(result.verdict != "different", " ".join(["The results are not the right ones.", *reasons[:1]]))
