"""Answers "Which pass?" in words, for an op or a collective of a report or of one of its steps."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .._analysis.collectives import Collective
from .._model import Op, Program
from .._model.roles import COLLECTIVES
from .._passes.collective_history import CollectiveHistory, collective_history
from .._passes.history import Introduction, counterpart, introduction
from .._passes.step import Step, Version
from .._words import code_list, listed
from .core import ReportCore

_AS_WRITTEN = "The selection was in the program before any pass ran."
_UNKNOWN = "Which pass introduced the selection cannot be told: it was not found in the recorded passes."


class WhichPass(NamedTuple):
    # The position of the step to show.
    step: int
    text: str


def pass_of_collective(report: ReportCore, collective: Collective) -> WhichPass:
    """For a collective of the compiled program, in `report.steps`."""
    stages, steps = report.stages, report.steps
    holder = stages.compiled or stages.partitioned
    recorded = [s for s in steps if s.stage == "xla" and (stages.compiled or s.name == "spmd-partitioning")]
    if not holder or not recorded:
        return WhichPass(0, _UNKNOWN)
    return pass_of_version(steps, recorded[-1]._after, collective._op, holder)


def pass_of_op(report: ReportCore, op: Op) -> WhichPass:
    """For an op of `report.program`, in `report.steps`."""
    steps, program = report.steps, report.program
    if program is report.stages.given and not (steps and steps[0].name == "mpmd-lower-to-ifrt"):
        return WhichPass(0, _AS_WRITTEN)
    # The steps that end in the report's program, by the best record first.
    ending = (
        [step for step in steps if step.pipeline in ("propagation", "outlining")]
        or [step for step in steps if step.name == "after_propagation"]
        or [step for step in steps if step.name in ("shardy-xla", "sharding-propagation")]
    )
    return pass_of_version(steps, ending[-1]._after, op, program) if ending else WhichPass(0, _UNKNOWN)


def pass_of_version(
    steps: Sequence[Step], version: Version, op: Op, holder: Program | None = None
) -> WhichPass:
    """For an op of one version of a timeline, or of `holder`, which is another reading of the same module."""
    holder = holder or version.program
    is_collective = op.role in COLLECTIVES and holder.format == "hlo"
    there = counterpart(op, holder, version.program) if is_collective else None
    if there and (history := collective_history(steps, version, there.name)):
        return _collective_worded(steps, history)
    return _worded(steps, introduction(steps, version, op, holder))


def _collective_worded(steps: Sequence[Step], history: CollectiveHistory) -> WhichPass:
    """Goes to the pass that made the most of what was merged, and mentions the others."""
    counts = Counter(history.makings)
    chief = max(counts, key=lambda making: (making.is_made, counts[making]))
    step, text = _worded(steps, Introduction("made" if chief.is_made else "earlier", chief.step))
    if chief.out_of and steps[step].is_one_pass:
        text += f" It takes the place of the {chief.out_of} that was there."
    if not history.merges:
        return WhichPass(step, text)
    merged = (
        f"{len(history.makings)} collectives, which {code_list(steps[i].name for i in history.merges)} merged"
    )
    if len({making[:2] for making in counts}) == 1:
        return WhichPass(step, f"{text} It was {merged} later.")
    shares = Counter(
        f"from `{steps[making.step].name}`" if making.is_made else "from the program as it was written"
        for making in history.makings
    )
    return WhichPass(
        step, f"The selection was {merged}: {listed(f'{n} {whence}' for whence, n in shares.items())}."
    )


def _worded(steps: Sequence[Step], found: Introduction) -> WhichPass:
    """Says in a sentence what is known of where an op came from."""
    if not steps:
        return WhichPass(0, _UNKNOWN)
    step = steps[found.step]
    if found.how == "unknown":
        text = _UNKNOWN
    elif found.how == "earlier":
        is_start = step._before is steps[0]._before or step.pipeline == "import"
        text = (
            _AS_WRITTEN
            if is_start
            else "The selection was there before this pass. Its earlier history is not recorded."
        )
    elif not step.is_one_pass:
        text = "The selection first appears here. This step is not a single pass, so which one made it cannot be told."
    else:
        text = "This pass introduced the selection."
    return WhichPass(found.step, text)
