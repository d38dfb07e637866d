"""A loop's operand is gathered whole beforehand, which trades memory for time."""

from ..._model import Op, Value
from ..._model.roles import SAME_ARRAY
from ..annotations import is_users_constraint
from ..dataflow import downstream, flow_edges, walk
from ..phrases import axis_list, op_phrase, sentence
from ..traffic import enclosing_loop
from ..transfers import Transfer
from .facts import PartitionedFacts
from .suspicion import COST, Suspicion, Suspicions
from .thresholds import GATHERED_EARLY


def gather_before_loop(facts: PartitionedFacts) -> Suspicions:
    for transfer in facts.inserted:
        value = transfer.value
        if transfer.kind != "all-gather" or not value or enclosing_loop(facts.transfers[transfer]._op):
            continue
        loop, constraints = _loop_after(facts, transfer)
        if loop and not _is_carried(facts, value, loop):
            yield Suspicion(
                f"{sentence(facts.names.phrase(value))} is gathered over {axis_list(transfer.axes)} before "
                f"{op_phrase(loop)}, so each device holds all {COST} for as long as the loop runs.",
                "This saves a gather in each step. If memory matters more, put the constraint inside the "
                "loop's body, on the slice that one step uses.",
                [*constraints, loop],
                facts.names.signature_names(value),
                subjects=[*constraints, value, loop],
                transfers=[transfer],
                held=transfer.bytes,
                gate=GATHERED_EARLY,
                batch=transfer,
                culprits=constraints,
            )


def _is_carried(facts: PartitionedFacts, value: Value, loop: Op) -> bool:
    """Whether the value only starts a carry that each step replaces, so that the loop does not hold it."""
    reads = {read for read, user in downstream(facts.program, [value], SAME_ARRAY) if user is loop}
    carries = [edge for edge in flow_edges(loop) if edge.sources[0] in reads]
    return bool(carries) and all(edge.sources[1] not in edge.targets for edge in carries)


def _loop_after(facts: PartitionedFacts, transfer: Transfer) -> tuple[Op | None, list[Op]]:
    """The first loop that uses what a transfer brings, and the constraints on the way there."""
    constraints, users = [], facts.program.users
    for op in walk([transfer.consumer], lambda op: users(op.results[0]) if op.role in SAME_ARRAY else ()):
        constraints += [op] * is_users_constraint(op)
        # A loop uses what it only reads from around it. And XLA may have hoisted the gather out.
        if around := (op,) if op.role == "while" else enclosing_loop(op):
            return around[0], constraints
    return None, []
