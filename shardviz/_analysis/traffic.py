"""What an HLO collective says of itself: its groups, its tensors, and how often it runs."""

from collections.abc import Hashable
from functools import lru_cache

from .._lazy import remembered
from .._model import ArrayType, Axis, Mesh, Op, Program, Region, Value
from .._model.roles import COLLECTIVES
from .._parse.attributes.collectives import channel, device_groups, is_host_transfer
from .._parse.attributes.loops import trip_count
from .._parse.attributes.operations import call_target, tuple_index
from .._parse.hlo_sharding import Groups

_WRAPPERS = ("async-start", "fusion")
_MOVING = COLLECTIVES | {"send", "recv"}


def collective_ops(program: Program) -> list[Op]:
    """The ops that move data between devices, each once. A send stands for its receive too."""
    found = [op for op in program.ops if op.role in _MOVING and op.operands and not is_host_transfer(op)]
    if any(op.role == "send" for op in found):
        found = [op for op in found if op.role != "recv"]
    # The TPU backend starts a collective in one fusion, and repeats it in each that overlaps it with
    # compute and in the one that ends it.
    starts = {op for op in found if _is_fused(op) and any(map(_starts_collective, op.parent.ops))}
    started = set(map(_likeness, starts))
    return [
        op for op in found if op in starts or not (started and _is_fused(op) and _likeness(op) in started)
    ]


def _is_fused(op: Op) -> bool:
    """Whether the op is inside a fusion."""
    return any(caller.role == "fusion" for caller in op.parent.callers)


def _starts_collective(op: Op) -> bool:
    """Whether this is the TPU backend's mark on the fusion that starts a collective."""
    return op.role == "custom-call" and call_target(op) == "AsyncCollectiveStart"


def _likeness(op: Op) -> Hashable:
    """What the copies of one collective in several fusions have in common."""
    return channel(op), op.role, op.scope, op.operands[0].type


def moved_types(op: Op) -> list[ArrayType]:
    """The results. That of a start op, a send or a receive also holds operands and the backend's state."""
    result = op.results[0]
    if op.role in ("send", "recv"):
        result = result.elements[0] if result.elements else result
    elif op.kind.endswith("-start") and op.kind != "all-reduce-start":
        result = result.elements[1] if len(result.elements) > 1 else result
    return [leaf.type for leaf in result.leaves()]


def groups_and_axes(op: Op, program: Program) -> tuple[Groups, tuple[Axis, ...]]:
    """The groups as device ids, and the user's mesh axes that they run along. A permute has pairs."""
    groups = device_groups(op, program)
    return _on_mesh(groups, tuple(program.assignment or ()), program.named_mesh) if groups else ((), ())


@lru_cache(maxsize=256)
def _on_mesh(
    groups: Groups, assignment: tuple[int, ...], mesh: Mesh | None
) -> tuple[Groups, tuple[Axis, ...]]:
    """The groups with device ids for the program's numbers, and the mesh axes that they span."""
    if max(map(max, groups)) < len(assignment):
        groups = tuple(tuple(assignment[number] for number in group) for group in groups)
    on_mesh = mesh and all(device in mesh.positions for group in groups for device in group)
    return groups, mesh.axes_spanned(groups) if mesh and on_mesh else ()


class RunCounts:
    """How often each computation runs in one call of the program."""

    def __init__(self, program: Program) -> None:
        self._entry = program.entry

    def of(self, region: Region) -> int | None:
        """The count, or None where it depends on the data."""
        count, is_certain = self._count(region)
        return count if is_certain else None

    def assumed(self, region: Region) -> int:
        """The count if a branch is taken, and a loop of unknown length runs once, as does what nothing calls."""
        return self._count(region)[0]

    @remembered
    def _count(self, region: Region) -> tuple[int, bool]:
        """The assumed count, and whether it is certain."""
        if region is self._entry or not region.callers:
            return 1, region is self._entry
        total, is_certain = 0, True
        for caller in region.callers:
            outer, is_outer_certain = self._count(caller.parent)
            trips = trip_count(caller) if caller.role == "while" else None
            total += outer * (1 if trips is None else trips + (region is caller.regions[0]))
            is_certain &= is_outer_certain and (
                trips is not None or caller.role not in ("conditional", "while")
            )
        return total, is_certain


def enclosing_loop(op: Op) -> tuple[Op, bool] | None:
    """The innermost loop around an op, and whether the op is in its condition. Names can be stale."""
    region = op.parent
    while region.callers:
        caller = region.callers[0]
        if caller.role == "while":
            return caller, region is caller.regions[0]
        region = caller.parent
    return None


def fused_producer(value: Value) -> Op | None:
    """The op that really computes the value, looking into and out of fusions and asynchronous wrappers."""
    path: list[int] = []
    while op := value.producer:
        callers = op.parent.callers
        if op.role == "get-tuple-element" and op.operands and _is_wrapped(op.operands[0]):
            path.append(tuple_index(op) or 0)
            value = op.operands[0]
        elif op.role == "tuple" and path and path[-1] < len(op.operands):
            value = op.operands[path.pop()]
        elif op.role == "async-done" and op.operands:
            value = op.operands[0]
        elif op.role in _WRAPPERS and op.regions and op.regions[0].returned:
            value = op.regions[0].returned[0]
        elif op.role == "parameter" and len(callers) == 1 and callers[0].role in _WRAPPERS:
            if value.index >= len(callers[0].operands):
                break
            value = callers[0].operands[value.index]
        else:
            break
    return op


def _is_wrapped(value: Value) -> bool:
    """Whether this is a tuple whose elements `fused_producer` can follow."""
    return value.producer is not None and value.producer.role in ("async-done", "fusion", "tuple")
