"""State that the function replaces is not donated, so its old and new versions are both in memory."""

from ..._model import Op
from ..._words import code_list
from ..phrases import op_phrase
from ..state import Update, donation_option
from .facts import Facts
from .suspicion import COST, Suspicion, Suspicions
from .thresholds import COPIED_CACHE, KEPT_STATE, SMALL_WRITE, Gate


def not_donated(facts: Facts) -> Suspicions:
    kept = [update for update in facts.updates.values() if _could_be_donated(update)]
    caches = [update for update in kept if update.write and _writes_little(update.write)]
    # A cache that is too small to count by itself is still state.
    for updates, gate in ((caches, COPIED_CACHE), (kept, KEPT_STATE)):
        advice = _advice(facts, updates) if updates else ""
        for update in updates:
            # Until a result is written, its room is lent out. If that is so at the peak, donating saves nothing.
            is_held = gate is COPIED_CACHE or update.result in facts.outputs_at_peak
            yield _suspicion(update, advice, gate, is_held)


def _advice(facts: Facts, updates: list[Update]) -> str:
    """How to donate the arguments of these updates."""
    option, roots = donation_option(facts.program, {u.argument.name for u in updates}, facts.jit)
    return f"Pass `{option}` to `{facts.jit.name}`, if the caller has no more use for the old {code_list(roots)}."


def _could_be_donated(update: Update) -> bool:
    """Whether the new state could take the place of the old, and does not."""
    argument, result = update.argument, update.result
    fits = (argument.dtype, argument.bytes()) == (result.dtype, result.bytes())
    return update.is_state and fits and not argument.is_donated and result.inner is not argument


def _writes_little(write: Op) -> bool:
    """Whether the op changes a small part of an array, as in a cache."""
    part = write.operands[1 if write.role == "dynamic-update-slice" else -1]
    return part.size <= SMALL_WRITE * write.operands[0].size


def _suspicion(update: Update, advice: str, gate: Gate, is_held: bool) -> Suspicion:
    """The suspicion of one argument that is held twice."""
    argument, result = update.argument, update.result
    copy = f", and copies all of it for {op_phrase(update.write)}" if update.write else ""
    return Suspicion(
        f"`{result.name}` replaces `{argument.name}`, which is not donated. So each device holds its "
        f"{COST} twice{copy}.",
        advice,
        [update.write, result],
        [argument.name, result.name],
        subjects=[argument, result],
        about=result,
        cost=argument.bytes() or 0,
        held=(argument.bytes() or 0) * is_held,
        gate=gate,
        culprits=[argument],
    )
