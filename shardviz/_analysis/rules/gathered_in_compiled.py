"""In a compiled module alone: an op whose only large operand is gathered, so that every device does all of its work."""

from ..._model import Op, Value
from ..._model.roles import ELEMENTWISE, RELABELS
from ..._parse.attributes.operations import call_target
from ..._words import code_list
from ..cost.fusion import fused_ops
from ..cost.op_costs import cost_of, is_factorization
from ..dataflow import walk
from ..phrases import op_phrase
from .facts import PartitionedFacts
from .suspicion import COST, Suspicion, Suspicions

_PASSES_ON = ELEMENTWISE | RELABELS | {
    "all-gather-done", "async-done", "broadcast", "constant", "get-tuple-element", "parameter", "tuple",
}  # fmt: skip
# A matmul's gather may be FSDP's, and a lookup's that of a table.
_WORKS_ON_ALL = {"fft", "reduce-window", "sort", "topk"}


def gathered_in_compiled(facts: PartitionedFacts) -> Suspicions:
    if facts.analysis.stages.partitioned or facts.analysis.stages.compiled is not facts.program:
        return
    for collective in facts.analysis.collectives:
        if collective.kind != "all-gather" or not collective.inserted:
            continue
        start = next((c for c in collective._op.parent.callers if c.role == "async-start"), collective._op)

        def following(value: Value) -> list[Value]:
            return [
                result for user in facts.program.users(value) if _passes_on(user) for result in user.results
            ]

        users = (user for value in walk(start.results, following) for user in facts.program.users(value))
        if op := next(filter(_works_on_all, users), None):
            over = f" over {code_list(collective.axes)}" if collective.axes else ""
            yield Suspicion(
                f"An array is gathered{over} before {op_phrase(op)}, so each device holds all of it and repeats the "
                f"others' work. That moves {COST} to each device.",
                "Split another dimension than the one that the op works along, or run it under `jax.shard_map`.",
                [op, *collective.sources],
                subjects=[op],
                transfers=[collective],
            )


def _passes_on(op: Op) -> bool:
    """Whether the op, or all that it fuses, only passes elements on."""
    parts = fused_ops(op.regions[0]) if op.role == "fusion" and op.regions else [op]
    return all(part.role in _PASSES_ON for part in parts)


def _works_on_all(op: Op) -> bool:
    """Whether it is an op that no good plan gathers for."""
    is_kernel = op.role == "custom-call" and not cost_of(op).matmul and "sort" in call_target(op).lower()
    return op.role in _WORKS_ON_ALL or is_factorization(op) or is_kernel
