"""The specs that the user wrote inside the function: constraints, `reshard`s and `out_sharding`s."""

from collections.abc import Iterator

from ..._analysis.annotations import is_users_constraint
from ..._analysis.dataflow import walk
from ..._analysis.inlined import Array, InlinedOp
from ..._analysis.phases import is_gradient
from ..._model.places import Site
from ..._model.roles import CONSTRAINTS


def typed_spec(node: InlinedOp) -> tuple[Site, Array] | None:
    """On Explicit axes: where the user wrote this op's spec, and the array that has it. None if nobody did."""
    op = node.op
    if op.role not in CONSTRAINTS or node.in_shard_map or not op.stack.own_frames:
        return None
    if is_gradient(op) or "vmap(" in op.scope or not is_users_constraint(op):
        return None
    return op.stack.own_frames, _as_returned(node)


def _as_returned(constraint: InlinedOp) -> Array:
    """What the call returns. An `einsum` has its `out_sharding` on a matmul that it then transposes."""

    def following(array: Array) -> Iterator[Array]:
        own = (user for user in array.users if user.op.stack.own_frames == constraint.op.stack.own_frames)
        roles = CONSTRAINTS | {"convert", "transpose"}
        return (user.results[0] for user in own if user.op.role in roles and user.is_forward)

    return [array for array in walk(constraint.results, following) if array.value.sharding][-1]
