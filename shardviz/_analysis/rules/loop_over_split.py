"""A loop takes one slice at a time along a dimension that is split across devices."""

from ..._model import Op, Sharding, Value
from ..dataflow import grouped
from ..phrases import axis_list, op_phrase, sentence
from ..state import is_scan_plumbing
from ..traffic import enclosing_loop
from ..transfers import cut_dimensions
from .blame import cause_at
from .facts import PartitionedFacts
from .lost_axes import placings
from .suspicion import COST, Suspicion, Suspicions

_INDEPENDENT = (
    "The steps are independent, as those of `jax.lax.map` are. Call it under `jax.shard_map`, so that each device walks "
    "its own part."
)
_ANOTHER_DIMENSION = (
    "Leave dimension {} whole and split one that the loop does not walk. For microbatches, reshape so that the split "
    "dimension stays outermost, and then move the dimension of the steps to the front."
)


def loop_over_split(facts: PartitionedFacts) -> Suspicions:
    for op, transfers in grouped(facts.transfers, lambda transfer: transfer.cut).items():
        loop, stack = enclosing_loop(op), op.operands[0]
        split = [(d, stack.sharding.axes_of(d)) for d in sorted(cut_dimensions(op)) if stack.sharding]
        walked = next(((d, axes) for d, axes in split if axes), None)
        if op.role not in ("dynamic-slice", "dynamic-update-slice") or not loop or not walked:
            continue
        chain = facts.provenance.chain(stack, walked[1][0].name)
        origin = f" {sentence(chain.origin_phrase)} put the axis there." if chain.origin else ""
        named = [chain.origin.name] if isinstance(chain.origin, Value) else []
        is_map = _has_independent_steps(loop[0])
        yield Suspicion(
            f"{sentence(op_phrase(loop[0]))} steps along dimension {walked[0]} of {facts.names.phrase(stack)}, "
            f"{stack.written}, which is split over {axis_list(walked[1])}. Each step is on only some devices, "
            f"so {COST} is moved to each.{origin}",
            _INDEPENDENT if is_map else _ANOTHER_DIMENSION.format(walked[0]),
            [chain.source, loop[0], op, *chain.ops[-1:]],
            [*facts.names.signature_names(stack), *named],
            subjects=[op, stack, loop[0]],
            transfers=transfers,
            cause=cause_at(op),
            culprits=[chain.origin] if chain.origin else (),
            axes=[axis.name for axis in walked[1]],
            wanted={} if is_map else _split_elsewhere(facts, stack, walked[1][0].name),
        )


def _has_independent_steps(loop: Op) -> bool:
    """Whether no step depends on the one before."""
    carries = zip(loop.regions[1].arguments, loop.regions[1].returned)
    changing = [after.producer for before, after in carries if before.shape and after is not before]
    return bool(changing) and all(op and is_scan_plumbing(op) for op in changing)


def _split_elsewhere(facts: PartitionedFacts, stack: Value, axis: str) -> dict[Op | Value, Sharding]:
    """The argument behind a stack, and its optimizer state, with the axis on the largest dimension that is not walked."""
    if not (argument := facts.names.argument_behind(stack)):
        return {}
    largest_first = sorted(facts.splittable(argument), key=lambda d: -((argument.shape or ())[d] or 0))
    update = facts.updates.get(argument)
    state = [other for other in (update.others if update else ()) if other.sharding == argument.sharding]
    return {one: new for new in placings(argument, axis, largest_first)[:1] for one in (argument, *state)}
