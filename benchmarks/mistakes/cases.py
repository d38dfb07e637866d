"""The mistakes that cost something, each with the reports of the program before and after it."""

import linecache
import runpy
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import shardviz as sv

from .programs import Healthy
from .sources import Mistake, mistakes, write

_LEAST_COST = 1.1


class Case(NamedTuple):
    program: Healthy
    mistake: Mistake
    script: Path
    report: sv.Report
    healthy_seconds: float

    @property
    def seconds(self) -> float:
        return self.report.estimate.seconds or 0

    def recovered(self, seconds: float | None) -> float:
        """The share of the loss that a program with this step time has back."""
        return min(1, (self.seconds - (seconds or self.seconds)) / (self.seconds - self.healthy_seconds))

    def is_named_first(self, finding: sv.Finding) -> bool:
        """Whether a finding's first array, or its first line, is that of the annotation with the mistake."""
        name = self.mistake.name
        line = linecache.getline(finding.sources[0].file, finding.sources[0].line) if finding.sources else ""
        by_name = any(value == name or value.endswith(f"['{name}']") for value in finding.values[:1])
        return (
            by_name
            or line.endswith(f"# {name}\n")
            or (name in (self.program.mapped or ()) and "shard_map" in line)
        )


def report_of(script: Path) -> sv.Report:
    with warnings.catch_warnings(action="ignore"):
        report: sv.Report = runpy.run_path(str(script))["report"]
    return report


def costly_cases(program: Healthy, style: str, count: int, seed: int = 0) -> Iterator[Case]:
    """Up to `count` mistakes that JAX accepts, and that make the step a tenth slower or more."""
    with tempfile.TemporaryDirectory() as root:
        healthy = report_of(write(program, style, None, Path(root))).estimate.seconds or 0
        for number, mistake in enumerate(mistakes(program, style, seed)):
            if not count:
                return
            (folder := Path(root, str(number))).mkdir()
            script = write(program, style, mistake, folder)
            try:
                report = report_of(script)
            except (sv.ShardvizError, ValueError):
                continue
            if (report.estimate.seconds or 0) >= _LEAST_COST * healthy:
                count -= 1
                yield Case(program, mistake, script, report, healthy)
