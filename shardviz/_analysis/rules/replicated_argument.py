"""A large weight, cache or state is passed in whole on every device of an axis.

That is plain data parallelism's design, so one of three things must speak against it: each device reads
only its own part, the arrays beside it are split, or there is no room for it.
"""

from statistics import median

from ..._compile.hardware import Hardware
from ..._compile.selection import root_name
from ..._model import Op, Sharding, Value
from ..._model.roles import BY_EDGES, ELEMENTWISE, SAME_ARRAY, SLICES, WRITES_INTO
from ..._parse.attributes.manual import input_axes
from ..._words import byte_size
from ..conflicts import rule_of
from ..dataflow import grouped, walk
from ..state import path_of
from . import thresholds
from .bill import REFERENCE_HARDWARE
from .facts import Facts
from .lost_axes import dimension_with, with_axis
from .suspicion import COST, Suspicion, Suspicions

# These make a new array that is as replicated as their operand, and need no more of it than their users do.
_PASSES_ON = ELEMENTWISE | SAME_ARRAY | SLICES | WRITES_INTO


def replicated_argument(facts: Facts) -> Suspicions:
    mesh = facts.program.mesh
    arrays = [v for v in facts.program.inputs if v.shape and v.sharding and v.sharding.mesh == mesh]
    for find in (_read_in_parts, _without_room, _among_split_arrays):
        for axis in facts.axes:
            whole = [value for value in arrays if axis not in value.axis_names]
            yield from sorted(find(facts, whole, axis), key=lambda suspicion: -suspicion.held)


def copies_phrase(value: Value) -> str:
    copies = value.sharding.replication if value.sharding else 1
    return f"copied on {copies} devices" if copies > 1 else "whole on one device"


def _read_in_parts(facts: Facts, whole: list[Value], axis: str) -> Suspicions:
    """Those of which each device reads only its part. That is evidently a mistake for state, or beside their likes."""
    split = [value for value in facts.program.inputs if axis in value.axis_names]
    shapes, paths = {value.shape for value in split}, {(value.shape, _last_key(value)) for value in split}
    for value in whole:
        if reader := _reader_of_parts(facts, value, axis):
            dimensions = [_same_dimension(reader, axis, value), *facts.splittable(value)]
            wanted = with_axis(value, axis, dimensions)
            update = facts.updates.get(value)
            is_state = update and (update.is_state or value.shape in shapes)
            has_like = _last_key(value) and (value.shape, _last_key(value)) in paths
            gate = thresholds.BY_SHARE if is_state or has_like else thresholds.PASSED_WHOLE
            yield _suspicion(facts, value, axis, wanted, "each device reads only its part", gate)


def _without_room(facts: Facts, whole: list[Value], axis: str) -> Suspicions:
    """All that could be split. They count only if the program does not fit."""
    hardware = facts.hardware or Hardware(REFERENCE_HARDWARE)
    reason = f"the program does not fit in the {byte_size(hardware.usable_memory)} of one {hardware.name}"
    reason += "" if facts.hardware else ", which stands in while no hardware is named"
    for value in whole:
        if wanted := _split_largest(value, axis):
            yield _suspicion(facts, value, axis, wanted, reason, thresholds.WHOLE_WITHOUT_ROOM)


def _among_split_arrays(facts: Facts, whole: list[Value], axis: str) -> Suspicions:
    """Those that a sharding rule has missed: no smaller than the usual split leaf of their own pytree."""
    split = grouped((v for v in facts.program.inputs if axis in v.axis_names), lambda v: root_name(v.name))
    usual = {root: median(value.size for value in values) for root, values in split.items()}
    gate = thresholds.MISSED_BY_TENSOR_AXIS if facts.tensor_parallel.get(axis) else thresholds.MISSED_LEAVES
    for value in whole:
        root, update = root_name(value.name), facts.updates.get(value)
        # Whole parameters with a split optimizer state are a design of their own.
        if root not in split or (update and any(axis in other.axis_names for other in update.others)):
            continue
        # Stacked layers make the usual leaf huge, so one that is large on any device counts too.
        if (value.bytes() or 0) >= thresholds.LARGE or value.size >= usual[root]:
            reason = f"`{split[root][0].name}` beside it is split over `{axis}`"
            yield _suspicion(facts, value, axis, _split_largest(value, axis), reason, gate)


def _last_key(value: Value) -> str:
    """The last name in its pytree path, whether that is a key or an attribute."""
    parts = path_of(value).replace("[", ".").split(".")
    return next((part.strip("']") for part in reversed(parts) if any(map(str.isalpha, part))), "")


def _split_largest(value: Value, axis: str) -> Sharding | None:
    """Its sharding with the axis on its largest dimension, but not on a stack's first, which a scan would walk."""
    shape = value.shape or ()
    return with_axis(value, axis, sorted(range(len(shape) > 2, len(shape)), key=lambda d: -(shape[d] or 0)))


def _same_dimension(reader: Value, axis: str, argument: Value) -> int | None:
    """The argument's dimension that the axis splits in a value made from it, counted from the end."""
    dimension, shape, own = dimension_with(reader, axis), reader.shape or (), argument.shape or ()
    if dimension is None:
        return None
    alike = [d for d, size in enumerate(own) if size == shape[dimension]]
    return min(alike, key=lambda d: abs(len(own) - d - (len(shape) - dimension)), default=None)


def _reader_of_parts(facts: Facts, argument: Value, axis: str) -> Value | None:
    """A split value that it is cut to match, if no op needs more of it than one device's part."""

    def following(value: Value) -> list[Value]:
        users = facts.program.users(value)
        is_mapped = any(user.role == "manual-computation" for user in users)
        results = [result for user in users if user.role in _PASSES_ON for result in user.results]
        return results if is_mapped else facts.flows.targets_of(value) + results

    parts: list[Value] = []
    for value in walk([argument.inner or argument], following, lambda value: axis not in value.axis_names):
        for user in facts.program.users(value):
            if user.role not in _PASSES_ON | BY_EDGES | {"reduce"}:
                if not (match := _split_to_match(user, value, axis)):
                    return None
                parts.append(match)
        parts += [later for later in following(value) if axis in later.axis_names]
    return next(iter(parts), None)


def _split_to_match(op: Op, value: Value, axis: str) -> Value | None:
    """An array of the op's that has the axis on a dimension of the value. For a shard_map, the value itself."""
    if op.role == "manual-computation":
        is_split = all(axis in axes for given, axes in zip(op.operands, input_axes(op)) if given is value)
        return value if is_split else None
    if not (factors := rule_of(op)):
        return None
    own = set(factors.operands[op.operands.index(value)])
    for other, dimensions in zip((*op.operands, *op.results), factors.tensors):
        dimension = dimension_with(other, axis)
        if dimension is not None and dimensions[dimension] in own:
            return other
    return None


def _suspicion(
    facts: Facts, argument: Value, axis: str, wanted: Sharding | None, reason: str, gate: thresholds.Gate
) -> Suspicion:
    """The suspicion of an argument that the axis does not split, although `reason`."""
    assert argument.sharding
    update, size = facts.updates.get(argument), argument.bytes() or 0
    pinned = [update.result] if update and update.result.stated else []
    place = f"Place it as {wanted}" if wanted else f"Pad it so that `{axis}` divides it, and split it"
    return Suspicion(
        f"`{argument.name}` is {argument.written}, {copies_phrase(argument)}, although {reason}. Split "
        f"over `{axis}`, it would take {COST} less on each device.",
        f"{place} with `jax.device_put`, or with `out_shardings` where it is made."
        + "".join(f" Give `{result.name}` the same." for result in pinned),
        facts.program.users(argument.inner or argument),
        [argument.name],
        subjects=[argument],
        about=argument,
        transfers=facts.moves_of.get(pinned[0], ()) if pinned else (),
        held=size - size // argument.sharding.mesh.shape[axis],
        gate=gate,
        batch=(gate, axis),
        cause=("arguments", axis),
        culprits=[argument, *pinned],
        axes=[axis],
        wanted=dict.fromkeys((argument, *pinned), wanted) if wanted else {},
    )
