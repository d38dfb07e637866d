"""Finds what a program keeps in its host's memory."""

from ..._model import Op, Program, Value
from ..._model.roles import SLICES
from ..._parse.attributes.operations import placement
from ..._parse.attributes.signature import memory_kind
from .kernels import Body, Offloading, StoredArray
from .origins import trail


def find_offloading(given: Program, propagated: Program) -> Offloading:
    moves = moves_to_host(propagated)
    operands = (
        (op.lineage, index)
        for op in (propagated.ops if moves else ())
        if op.role in ("concatenate", "dynamic-update-slice", "opt-barrier")
        for index, operand in enumerate(op.operands)
        if (op.role != "dynamic-update-slice" or index == 1) and _was_moved_to_host(propagated, operand)
    )
    return Offloading(_on_host(given.inputs), _on_host(given.outputs), frozenset(operands))


def moves_to_host(program: Program) -> list[Op]:
    """Return the ops that move an array to the host."""
    return [op for op in program.ops if op.role == "custom-call" and placement(op) == "host"]


def offloads_activations(given: Program) -> bool:
    """Return whether the program moves anything to the host but the results that it leaves there, or a layer of them."""
    state = {given.outputs[position].shape or () for position in _on_host(given.outputs)}
    state |= {shape[1:] for shape in state}
    return any(op.results[0].shape not in state for op in moves_to_host(given))


def host_traffic(body: Body) -> int:
    """Return the bytes that a body moves between device and host in the busier direction, before its ops are fused."""
    fetched: dict[object, int] = {}
    sent: dict[StoredArray, int] = {}
    # A slice of a stack may seem to go back to the host for a barrier. It never left, and is fetched once.
    counted: set[StoredArray] = set()
    for kernel in body.kernels:
        if kernel.only_passes_on and counted.intersection(kernel.reads):
            counted.update(kernel.results)
            continue
        if kernel.bodies or all(array.alias for array in kernel.results):
            continue
        if any(array.on_host for array in kernel.results):
            # An update in place reads its first operand only in name.
            written = kernel.reads[kernel.op.role == "dynamic-update-slice" and not kernel.only_passes_on :]
            sent.update((array, array.bytes) for array in written if not array.on_host)
        else:
            is_slice = kernel.op.role.removesuffix("-start") in SLICES | {"gather"}
            for array in (array for array in kernel.reads if array.on_host and array not in counted):
                counted.update(kernel.results * is_slice)
                fetched[kernel if is_slice else array] = (kernel.results[0] if is_slice else array).bytes
    return max(sum(fetched.values()), sum(sent.values()))


def _was_moved_to_host(program: Program, value: Value) -> bool:
    """Whether the value's last move between memories was to the host."""
    places = (placement(earlier.producer) for earlier, _ in trail(program, (value, ())) if earlier.producer)
    return next(filter(None, places), "") == "host"


def _on_host(values: list[Value]) -> frozenset[int]:
    """The positions of the inputs or outputs that are declared to be on the host."""
    return frozenset(position for position, value in enumerate(values) if memory_kind(value).endswith("host"))
