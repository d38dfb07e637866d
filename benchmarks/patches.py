"""How many planted mistakes get a patch, in each style of source, and whether the patches keep their word."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import chdir

from .measure import Figure, share
from .mistakes.cases import Case, costly_cases, report_of
from .mistakes.programs import SEEN, UNSEEN
from .mistakes.sources import BY_RULE, BY_SPEC

# Programs for each style, with one mistake in each.
_EACH = 8


def kept_promise(case: Case) -> bool | None:
    """Applies the first finding's patch with git, runs the script, and compares its figures. None with no patch."""
    with chdir(case.script.parent):
        fix = next((finding.fix for finding in case.report.diagnose(60)), None)
        if not (fix and fix.patch):
            print(f"     {case.program.name}: {case.mistake} has no patch.", fix)
            return None
        # Git would take the paths from the top of a repository around the folder.
        apart = os.environ | {"GIT_CEILING_DIRECTORIES": str(case.script.parent.parent)}
        subprocess.run(["git", "apply"], input=fix.patch.encode(), check=True, env=apart)
        pairs = [
            (each.estimate.seconds or 0, each.memory.peak or 0)
            for each in (report_of(case.script), fix.report)
        ]
    return all(abs(got - promised) <= 0.02 * promised for got, promised in zip(*pairs))


def figures() -> Iterator[Figure]:
    programs, outcomes = [*SEEN, *UNSEEN], []
    for number, style in enumerate((*BY_SPEC, *BY_RULE)):
        chosen = programs[number % 2 :: 2][:_EACH]
        own = [kept_promise(case) for program in chosen for case in costly_cases(program, style, 1, 7)]
        yield share(
            f"patches, specs in {style}, mistakes that get one", [one is not None for one in own], 0.8
        )
        outcomes += own
    yield share("patches, mistakes that get one", [one is not None for one in outcomes], 0.8)
    yield share("patches, within 2% of their promise", [one for one in outcomes if one is not None], 1)
