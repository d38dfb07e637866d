"""Each collective of the partitioned module, with the value that it moves and the op that needs it.

A collective's own name is its producer's or its consumer's, by JAX version, and often neither's. So
both are found by walking the graph until an op is reached that the user's program has too.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from .._model import ArrayType, Axis, Op, Program, Sharding, Value
from .._model.mesh import ways
from .._model.roles import CONSTRAINTS, RELABELS
from .._parse.attributes.dimensions import dimensions
from .._parse.attributes.operations import tuple_index
from .._parse.hlo_sharding import Groups
from .conflicts import rule_of, works_along
from .counterparts import GLUE, Counterparts, replicating_constraint
from .traffic import collective_ops, groups_and_axes, moved_types

_CUTTING = {"concatenate", "dynamic-slice", "dynamic-update-slice", "pad", "reshape", "reverse", "slice"}


@dataclass(eq=False)
class Transfer:
    # In the partitioned module, with shapes per device.
    local: Op
    groups: Groups
    axes: tuple[Axis, ...]
    types: list[ArrayType]
    # The rest are of the whole program. `written` is the user's own collective, if this is one.
    written: Op | None = None
    value: Value | None = None
    producer: Op | None = None
    consumer: Op | None = None
    output: Value | None = None
    # The op that cuts, joins or reshapes a dimension which this collective's axes split.
    cut: Op | None = None
    before: Sharding | None = None
    after: Sharding | None = None
    # The collective that moved the same value just before.
    previous: "Transfer | None" = None
    # The slice after it by which each device keeps only its part.
    resliced: Op | None = None
    # The producer ran in a layout of its own, and this takes its result to the layout that it should have.
    finishes_producer: bool = False
    local_consumers: list[Op] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.local.role

    @cached_property
    def bytes(self) -> int:
        return sum(type_.bytes() or 0 for type_ in self.types)

    @property
    def is_reduction(self) -> bool:
        return self.kind in ("all-reduce", "reduce-scatter")

    @cached_property
    def axis_names(self) -> frozenset[str]:
        return frozenset(axis.name for axis in self.axes)

    @property
    def keeps_a_slice(self) -> bool:
        """Whether this is an all-reduce of which each device keeps only its own part."""
        scattered = not self.axes or bool(
            self.written or (self.value and self.value.split_dimensions(self.axis_names))
        )
        return self.kind == "all-reduce" and self.resliced is not None and scattered

    @property
    def near(self) -> Op | None:
        """The op that needs it, or else the one whose result it moves."""
        return self.consumer or self.producer

    @property
    def places(self) -> list[Op | None]:
        """The user's ops to name for it, the one that causes it first."""
        if self.is_reduction and not self.written:
            return [self.cut or self.producer]
        return [self.cut, self.consumer, self.producer]


def find_transfers(program: Program, partitioned: Program, counterparts: Counterparts) -> list[Transfer]:
    found: dict[Op, Transfer] = {}
    inputs = {local.inner or local: value for local, value in zip(partitioned.inputs, program.inputs)}
    outputs = {local.inner: value for local, value in zip(partitioned.outputs, program.outputs)}
    for local in collective_ops(partitioned):
        transfer = found[local] = Transfer(local, *groups_and_axes(local, partitioned), moved_types(local))
        if written := counterparts.carried_out_by(local):
            transfer.written = transfer.consumer = written
            transfer.value = written.operands[0]
            # Over all the devices, whichever axes a slice is along are among the sum's.
            if transfer.kind == "all-reduce" and len(transfer.groups) == 1:
                transfer.resliced = _only_use_as_a_tile(local, partitioned, counterparts)
            continue
        start = _walk_back(transfer, counterparts, found)
        glue = _walk_on(transfer, partitioned, counterparts, outputs)
        transfer.value = inputs.get(start) or _moved_value(transfer, start)
        transfer.cut = _cutting_op(transfer, [counterparts.namesake(op) for op in glue])
        if _finishes_producer(transfer, start):
            transfer.finishes_producer, transfer.consumer = True, transfer.producer
        _set_layouts(transfer)
    return list(found.values())


def _only_use_as_a_tile(local: Op, partitioned: Program, counterparts: Counterparts) -> Op | None:
    """The slice by which each device keeps its own part of an op's result, if nothing else reads that."""
    # The position in a tuple, while the value leaves a `shard_map`'s body in one.
    op, position = local, None
    while len(op.results) == 1:
        users = list(partitioned.users(op.results[0]))
        if op.results[0] in op.parent.returned:
            users += op.parent.callers
        if position is not None and op.role == "call":
            users, position = [user for user in users if tuple_index(user) == position], None
        if len(users) != 1:
            break
        if users[0].role == "tuple":
            position = users[0].operands.index(op.results[0])
        if counterparts.takes_own_tile(op := users[0]):
            return op
        if op.role not in RELABELS | {"call", "tuple", "get-tuple-element"}:
            break
    return None


def _walk_back(transfer: Transfer, counterparts: Counterparts, found: dict[Op, Transfer]) -> Value:
    """Sets the transfer's producer and previous transfer, and returns the value at which the glue before it starts."""
    value = transfer.local.operands[0]
    while op := value.producer:
        if producer := counterparts.carried_out_by(op):
            transfer.producer = producer
            break
        of_parameter = op.role == "get-tuple-element" and op.operands[0] in op.parent.arguments
        if op.role not in GLUE or of_parameter:
            break
        transfer.previous = transfer.previous or found.get(op)
        # The partitioner masks with a select, and pads by updating zeros.
        value = op.operands[1 if op.role in ("select", "dynamic-update-slice") else 0]
    return value


def _walk_on(
    transfer: Transfer, partitioned: Program, counterparts: Counterparts, outputs: dict[Value | None, Value]
) -> list[Op]:
    """Sets what comes after the transfer, and returns the collective with the glue between it and its consumers."""
    pending, glue, consumers = transfer.local.results[:], [transfer.local], []
    seen = {transfer.local}
    for value in pending:
        transfer.output = transfer.output or outputs.get(value)
        callers = value.producer.parent.callers if value.producer else []
        if callers and value in callers[0].regions[-1].returned:
            transfer.consumer = transfer.consumer or counterparts.namesake(callers[0])
        for user in partitioned.users(value):
            if counterparts.carried_out_by(user) or user.role not in GLUE:
                transfer.local_consumers.append(user)
                consumers.append(
                    counterparts.dropped_constraint(user, value) or counterparts.carried_out_by(user)
                )
            elif user not in seen:
                seen.add(user)
                pending += user.results
                glue.append(user)
                if counterparts.takes_own_tile(user):
                    transfer.resliced = transfer.resliced or user
    if transfer.output and transfer.output.inner:
        consumers.append(replicating_constraint(transfer.output.inner))
    transfer.consumer = next(filter(None, consumers), transfer.consumer)
    return glue


def _moved_value(transfer: Transfer, start: Value) -> Value | None:
    """The value of the user's program that the transfer moves. `start` is one device's part of it."""
    producer, consumer = transfer.producer, transfer.consumer
    operands = consumer.operands if consumer else []
    if producer:
        fitting = [result for result in producer.results if result.local_shape == start.shape]
        return next(iter([r for r in producer.results if r in operands] or fitting or producer.results), None)
    if transfer.output:
        return transfer.output.inner
    # A loop's parameter has no name to go by, but the consumer has it for an operand.
    fitting = [operand for operand in operands if operand.local_shape == start.shape]
    return max(
        fitting,
        key=lambda v: (bool(v.split_dimensions(transfer.axis_names)), v.producer is None),
        default=None,
    )


def _finishes_producer(transfer: Transfer, start: Value) -> bool:
    """Whether the move is the producer's doing, although the consumer comes next."""
    value, producer, consumer = transfer.value, transfer.producer, transfer.consumer
    if transfer.is_reduction or transfer.cut or not value or not value.sharding or not producer:
        return False
    if consumer and consumer.role in CONSTRAINTS:
        # Shardy copies a constraint onto the op before it, so the constraint may be why that op's result moves.
        split = value.split_dimensions()
        if not any(works_along(producer, operand, split) for operand in producer.operands):
            return False
    if not transfer.previous and value.local_shape not in [leaf.shape for leaf in start.leaves()]:
        return producer.role not in GLUE | CONSTRAINTS
    rule = consumer and rule_of(consumer)
    wanted = wanted_layout(consumer, value) if consumer and rule and rule.is_elementwise else None
    return bool(wanted and wanted.same_layout(value.sharding))


def cut_dimensions(op: Op) -> set[int]:
    """Those along which the op takes a part, or puts parts together."""
    if op.role == "reverse":
        return set(dimensions(op))
    shapes = [value.shape for value in (*op.operands, *op.results) if value.shape]
    return {d for d, sizes in enumerate(zip(*shapes)) if len(set(sizes)) > 1}


def _cutting_op(transfer: Transfer, named: list[Op | None]) -> Op | None:
    """The op that cuts a dimension which the transfer's axes split.

    `named` has the ops that the collective, and then the glue after it, are named after.
    """
    for op in (*named, transfer.consumer):
        if not op or op.role not in _CUTTING:
            continue
        if op.role == "reshape":
            if not transfer.is_reduction and _reshape_breaks_tiles(op, transfer):
                return op
            continue
        split = {
            d for value in (*op.operands, *op.results) for d in value.split_dimensions(transfer.axis_names)
        }
        # A partial sum that is sliced next is not the slice's doing.
        if split & cut_dimensions(op) and (op is named[0] or not transfer.is_reduction):
            return op
    return None


def _reshape_breaks_tiles(op: Op, transfer: Transfer) -> bool:
    """Whether a reshape undoes a split over the transfer's axes.

    A split survives if a dimension of the result starts where the split one does, and can be divided.
    """
    [operand], [result] = op.operands, op.results
    old, new = ([size or 1 for size in value.shape or ()] for value in (operand, result))
    for dimension in operand.split_dimensions(transfer.axis_names):
        parts = ways(operand.sharding.axes_of(dimension) if operand.sharding else ())
        starts = [n for d, n in enumerate(new) if math.prod(new[:d]) == math.prod(old[:dimension]) and n > 1]
        if not any(n % parts == 0 or parts % n == 0 for n in starts):
            return True
    return False


def wanted_layout(consumer: Op, value: Value) -> Sharding | None:
    """How the consumer would have its operand, by its own result's sharding and its factor rule."""
    if value not in consumer.operands or not consumer.results:
        return None
    index = consumer.operands.index(value)
    if consumer.role in CONSTRAINTS | {"while"}:
        return consumer.results[min(index, len(consumer.results) - 1)].sharding
    rule, result = rule_of(consumer), consumer.results[0].sharding
    if not rule or not result:
        return None
    axes = {factors: result.axes_of(d) for d, factors in enumerate(rule.results[0])}
    return Sharding.over(result.mesh, (axes.get(factors, ()) for factors in rule.operands[index]))


def _set_layouts(transfer: Transfer) -> None:
    """Sets the layouts before and after. A layout is kept only if it gives the size that the collective really has."""
    value = transfer.value and (transfer.value.physical or transfer.value)
    if not value or not value.sharding or not transfer.axes:
        return
    before = transfer.previous.after if transfer.previous else value.sharding
    after = transfer.output.sharding if transfer.output else None
    if transfer.finishes_producer:
        before, after = None, value.sharding
    elif transfer.is_reduction:
        after = value.sharding.without(transfer.axes)
        free = not any(axis.overlaps(used) for axis in transfer.axes for used in after.axes + after.unreduced)
        before = replace(after, replicated=(), unreduced=transfer.axes) if free else None
        after = value.sharding if transfer.kind == "reduce-scatter" else after
    elif transfer.kind == "all-gather":
        after = before and before.without(transfer.axes)
    elif transfer.consumer and transfer.value:
        after = wanted_layout(transfer.consumer, transfer.value)
    sent = sum(operand.size for operand in transfer.local.operands)
    received = sum(type_.elements() or 0 for type_ in transfer.types)
    transfer.before = before if before and value.type.elements(before) == sent else None
    transfer.after = after if after and value.type.elements(after) == received else None
