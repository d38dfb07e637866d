"""Collectives that the user wrote inside `shard_map`, and that move more than the code after them needs."""

from collections.abc import Iterator

from ..._model import Op, Value
from ..._model.mesh import ways
from ..._model.roles import BY_EDGES, ELEMENTWISE, RELABELS, SAME_ARRAY
from ..._model.types import bits_of
from ..dataflow import upstream, walk
from ..phases import in_backward_pass
from ..phrases import axis_list, op_phrase, sentence
from ..transfers import Transfer
from .facts import PartitionedFacts
from .suspicion import COST, Suspicion, Suspicions
from .thresholds import NARROWER


def _written(facts: PartitionedFacts, *kinds: str) -> Iterator[tuple[Transfer, Op]]:
    """The collectives of these kinds that the source contains, each with its op. Autodiff writes others."""
    for transfer in facts.transfers:
        op = transfer.written
        if (
            op
            and transfer.axes
            and transfer.kind in kinds
            and len(op.results) == 1
            and not in_backward_pass(op)
        ):
            yield transfer, op


def _ends(
    facts: PartitionedFacts, start: Value, through: frozenset[str], axes: frozenset[str]
) -> list[tuple[Value, Op]]:
    """Where a value stops being only passed on by such ops, or meets something that differs along these axes."""

    def passes_on(op: Op) -> bool:
        return op.role in through and not any(axes & facts.varying[result].possible for result in op.results)

    def following(value: Value) -> list[Value]:
        users = facts.program.users(value)
        return [
            *facts.flows.targets_of(value),
            *(r for user in users if passes_on(user) for r in user.results),
        ]

    reads = ((value, user) for value in walk([start], following) for user in facts.program.users(value))
    return [
        (value, user)
        for value, user in reads
        if not passes_on(user) and not (user.role in BY_EDGES and facts.flows.targets_of(value))
    ]


def needless_collective(facts: PartitionedFacts) -> Suspicions:
    """A sum or a gather of what is the same on every device."""
    for transfer, op in _written(facts, "all-reduce", "all-gather"):
        [operand], axes = op.operands, transfer.axis_names
        # A gradient that is summed twice is a wrong result, and has its own rule.
        makers = (value.producer for value in upstream(operand, facts.varying.is_same_along(min(axes))))
        if axes & facts.varying[operand].possible or any(one and in_backward_pass(one) for one in makers):
            continue
        instead = (
            "multiply by `jax.lax.axis_size` in place of a `psum`"
            if transfer.is_reduction
            else "use `jnp.tile`"
        )
        yield Suspicion(
            f"{sentence(op_phrase(op))} runs over {axis_list(transfer.axes)}, but its operand is the same on every device "
            f"along that. It moves {COST} to each device.",
            f"Leave it out, or {instead}. If the operand was meant to differ, its `in_specs` lack the axis.",
            [op, operand],
            subjects=[op, operand],
            transfers=[transfer],
        )


def sum_then_slice(facts: PartitionedFacts) -> Suspicions:
    """A `psum` of which each device goes on with its own part alone."""
    for transfer, op in _written(facts, "all-reduce"):
        axes = transfer.axis_names

        def keeps_a_part(
            value: Value, user: Op, axes: frozenset[str] = axes, parts: int = ways(transfer.axes)
        ) -> bool:
            if user.role == "dynamic-slice" and value is user.operands[0]:
                return (
                    user.results[0].size * parts <= value.size
                    and axes <= facts.varying[user.results[0]].possible
                )
            is_outside = bool(value.sharding and not value.sharding.manual)
            same = (
                user.results
                and user.role in ELEMENTWISE | SAME_ARRAY
                and axes <= set(user.results[0].axis_names)
            )
            return is_outside and bool(same)

        ends = _ends(facts, op.results[0], frozenset({"convert", "reshape"}), axes)
        # XLA's GPU compiler makes a reduce-scatter of some.
        if (
            ends
            and all(keeps_a_part(*end) for end in ends)
            and facts.transfers[transfer].kind == "all-reduce"
        ):
            assumed = ", unless the compiler rewrites it, as the estimate assumes" * transfer.keeps_a_slice
            yield Suspicion(
                f"{sentence(op_phrase(op))} gives the whole sum, {COST}, to every device along {axis_list(transfer.axes)}, "
                f"and {op_phrase(ends[0][1])} uses only a part on each. That sends twice what is needed{assumed}.",
                "Use `jax.lax.psum_scatter` with `tiled=True`. "
                "If the sum leaves the `shard_map`, name the axis in `out_specs`.",
                [op, ends[0][1]],
                subjects=[op, ends[0][1]],
                transfers=[transfer],
                saved=0 if transfer.keeps_a_slice else 1 / 2,
            )


def gather_then_narrow(facts: PartitionedFacts) -> Suspicions:
    """An `all_gather` whose result is cast to a narrower type before any real work."""
    for transfer, op in _written(facts, "all-gather"):
        [whole] = op.results
        ends = _ends(facts, whole, ELEMENTWISE | RELABELS | {"broadcast", "reduce"}, transfer.axis_names)
        # What is broadcast, such as a scale, was as small as its operand.
        used = {
            v.producer.operands[0] if v.producer and v.producer.role == "broadcast" else v for v, _ in ends
        }
        casts = [
            v for v in used if v.size == whole.size and (bits_of(v.dtype) or 0) < (bits_of(whole.dtype) or 0)
        ]
        saved = 1 - sum(value.bytes() or 0 for value in used) / (whole.bytes() or 1)
        if casts and saved >= NARROWER:
            yield Suspicion(
                f"{sentence(op_phrase(op))} gathers {whole.dtype}, and every device then makes {casts[0].dtype} of all of "
                f"it. That moves {COST} to each device.",
                "Cast or quantize each device's part first, and gather that.",
                [op, casts[0]],
                subjects=[op, casts[0]],
                transfers=[transfer],
                saved=saved,
            )
