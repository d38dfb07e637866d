"""An argument was donated, and no result reuses its memory."""

from ..._model import Value
from ..._parse.attributes.signature import aliases
from ..state import path_of
from .facts import OptimizedFacts
from .suspicion import COST, Suspicion, Suspicions
from .thresholds import BY_SHARE, DELAY, ONLY_A_NOTE


def unused_donation(facts: OptimizedFacts) -> Suspicions:
    compiled, program = facts.analysis.stages.compiled, facts.program
    if compiled is None or len(compiled.inputs) != len(program.inputs):
        return
    written_over = aliases(compiled)
    reused = {program.inputs[number] for number in written_over.values() if number < len(program.inputs)}
    donated = [value for value in program.inputs if value.is_donated]
    # XLA gives a result any donated buffer of its size, so the one left over may not be the one at fault.
    changed = [v for v in donated if v in facts.updates and facts.updates[v].result.bytes() != v.bytes()]
    spoken_for = {update.result for update in facts.updates.values() if update.argument in donated}
    free = [out for i, out in enumerate(program.outputs) if i not in written_over and out not in spoken_for]
    for value in (value for value in donated if value not in reused):
        if alike := [other for other in changed if other.bytes() == value.bytes()]:
            value = value if value in alike else alike[0]
            changed.remove(value)
            yield _suspicion(facts, value, facts.updates[value].result)
        elif value not in facts.updates:
            successor = _likeliest_successor(value, free)
            free = [output for output in free if output is not successor]
            # A `filter_jit` cannot spare one argument.
            if successor or not facts.jit.is_filter_jit:
                yield _suspicion(facts, value, successor)


def _likeliest_successor(argument: Value, free: list[Value]) -> Value | None:
    """The result that was meant to replace an argument from which none is computed element by element."""
    alike, path = [output for output in free if output.shape == argument.shape], path_of(argument)
    return max(alike, key=lambda out: (out.name.endswith(path), out.type == argument.type), default=None)


def _suspicion(facts: OptimizedFacts, argument: Value, successor: Value | None) -> Suspicion:
    """The suspicion of a donated argument, with the result that was meant to replace it, if there is one."""
    cause, advice = "no result that is left has its shape", "Leave it out of `donate_argnums`."
    if successor:
        cause = f"`{successor.name}` is {successor.written}, which has another size on each device"
        placed = f"give it {argument.sharding} in `out_shardings`"
        advice = f"Return it as {argument.written}: {placed if successor.dtype == argument.dtype else 'cast it back'}."
    is_state, both = argument in facts.updates, [argument, *filter(None, [successor])]
    again = " Passing that result to the next call compiles the function again." if is_state else ""
    return Suspicion(
        f"`{argument.name}`, {argument.written}, is donated, but {cause}. So its {COST} on each device "
        f"is not reused.{again}",
        advice,
        [successor],
        [value.name for value in both],
        subjects=both,
        about=argument if successor else None,
        transfers=facts.moves_of.get(successor, ()) if successor else (),
        held=argument.bytes() or 0,
        gate=DELAY if is_state else BY_SHARE if successor else ONLY_A_NOTE,
        culprits=[successor or argument],
        wanted={successor: argument.sharding} if successor and argument.sharding else {},
    )
