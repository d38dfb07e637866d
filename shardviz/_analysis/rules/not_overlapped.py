"""The GPU compiler's schedule waits for collectives that could run beside compute."""

from ..._compile.change import SET_LEVEL, Change
from ..._words import code_list, duration
from ..cost.wire import run_as
from .facts import OptimizedFacts
from .suspicion import Suspicion, Suspicions
from .thresholds import BETTER_SETTING, WORTH_A_SETTING

# From this level on, XLA turns on its latency-hiding scheduler and pipelines collectives across a loop's iterations.
_LEVEL = "O1"


def not_overlapped(facts: OptimizedFacts) -> Suspicions:
    step, compiler = facts.analysis.cost, facts.analysis.stages.compiler
    if not (step and step.scheduled is not step and compiler) or compiler.lowering.level not in (None, "O0"):
        return
    total = step.total
    least = max(WORTH_A_SETTING.seconds, WORTH_A_SETTING.step * total.seconds)
    if total.exposed < least:
        return
    best = step.with_best_overlap()
    if total.seconds - best.total.seconds < least:
        return
    worst = max(step.collectives, key=lambda c: step.by_collective[c].exposed - best.by_collective[c].exposed)
    over = code_list(worst.axes) or "the devices"
    flags = [f"--{name}" for name, value in compiler.flags.items() if _hinders(name, value)]
    yield Suspicion(
        f"In the schedule that XLA has made, the device waits {duration(total.exposed)} for collectives, "
        f"{total.exposed / total.seconds:.0%} of the step. Some of that could run beside compute that does not depend "
        f"on it, most of all the {run_as(worst)} over {over}.",
        f"Leave out {code_list(flags)}, by which you turn overlapping off."
        if flags
        else f"Set `{SET_LEVEL.format(_LEVEL)}`, so that XLA starts collectives earlier. "
        "That takes some memory, and a longer compile.",
        worst.sources[:1],
        subjects=[op for transfer in worst._transfers[:1] if (op := step.origin(transfer.local))],
        cost=worst.traffic,
        gate=BETTER_SETTING,
        change=Change(level=_LEVEL),
    )


def _hinders(flag: str, value: object) -> bool:
    """Whether a flag of XLA's keeps collectives from overlapping, which no optimization level overrides."""
    if "disable_async" in flag:
        return bool(value)
    return ("latency_hiding" in flag or "pipelined" in flag) and not value
