"""Which arrays of a per-device module an accelerator's compiler would keep in memory. This is an estimate.

Calls are inlined, and repeated or unused work is dropped. Then cheap ops are fused into the ops that use them,
so their results take no memory. What is left is kernels: ops that read stored arrays and write stored arrays.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ...._model import Op, Region, Value
from ...._model.roles import COLLECTIVES, MARKERS
from ...._parse.attributes import tuple_index
from ...._parse.attributes.placement import placement
from .offloading import Offloading
from .schedule import Position, Span

# The result is the operand's memory under another name. Transposes fold into matmuls or change a layout.
_VIEWS = MARKERS | {"bitcast", "enter-manual", "leave-manual", "sharding-group"}
_VIEWS_UNTIL_COMPILED = _VIEWS | {"bitcast-convert", "copy", "reshape", "transpose"}
_INLINED = frozenset({"call", "composite", "manual-computation"})
# These are library calls or loops of their own, so both their operands and their results are in memory.
_UNFUSED = COLLECTIVES | {
    "cholesky", "conditional", "convolution", "custom-call", "dot", "fft", "fusion", "infeed", "opt-barrier",
    "outfeed", "ragged-dot", "recv", "scaled-dot", "send", "sort", "topk", "triangular-solve", "while",
}  # fmt: skip
# These compute their operands on the fly, and store their results.
_FUSION_ROOTS = frozenset(
    {"dynamic-update-slice", "reduce", "reduce-window", "scatter", "select-and-scatter"}
)
# XLA limits the operands of a fusion too. The limit here also keeps the analysis linear.
_MOST_READS = 64
# Functions that each call the next twice would never finish inlining.
MOST_INLINED_OPS = 1_000_000
# XLA's number for the host's memory space.
_HOST_MEMORY = 5


class NoEstimate(Exception):
    """An array has a dynamic shape, or the program is too large once its calls are inlined."""


@dataclass(slots=True, eq=False)
class Array:
    position: Position
    bytes: int
    body: "Body"
    maker: "Kernel | None" = None
    on_host: bool = False
    # The array whose memory this one is, as for the result of a barrier.
    alias: "Array | None" = None
    is_stored: bool = True
    users: "list[Kernel]" = field(default_factory=list)
    # Where it is in memory. `liveness` fills this in.
    span: Span | None = None


@dataclass(slots=True, eq=False)
class Kernel:
    op: Op
    # Before fusion, the op's operands. After it, the stored arrays that it reads.
    reads: list[Array]
    results: list[Array] = field(default_factory=list)
    # A loop's body, or a conditional's branches.
    bodies: "Sequence[Body]" = ()
    # For a loop: the array that each of `results` starts as.
    initial: Sequence[Array] = ()
    # The longest chain of kernels that leads to this one.
    depth: int = 0


@dataclass(eq=False)
class Body:
    """The entry function, the body of a loop, or a branch."""

    kernels: list[Kernel] = field(default_factory=list)
    arguments: list[Array] = field(default_factory=list)
    returned: list[Array] = field(default_factory=list)
    # Arrays from outside that it reads.
    captured: dict[Array, None] = field(default_factory=dict)
    computed: dict[Hashable, "Tree"] = field(default_factory=dict)


Tree: TypeAlias = "Array | list[Tree]"


def kernels_of(entry: Region, offloading: Offloading, is_compiled: bool) -> Body:
    """The entry function as kernels. A compiled module keeps the fusions that it has."""
    if _inlined_size(entry, {}) > MOST_INLINED_OPS:
        raise NoEstimate
    builder, body = _Builder(offloading, is_compiled), Body()
    arguments = [_fresh(argument, body) for argument in entry.arguments]
    body.arguments = _leaves(arguments)
    for position, array in enumerate(body.arguments):
        array.on_host |= position in offloading.inputs
    builder.fill(body, entry, arguments)
    return body


def _inlined_size(region: Region, sizes: dict[Region, int]) -> int:
    if region not in sizes:
        inner = (callee for op in region.ops if op.role != "fusion" for callee in op.regions)
        sizes[region] = len(region.ops) + sum(_inlined_size(callee, sizes) for callee in inner)
    return sizes[region]


def _leaves(tree: Tree) -> list[Array]:
    if isinstance(tree, Array):
        return [tree]
    leaves: list[Array] = []
    for branch in tree:
        leaves += (branch,) if isinstance(branch, Array) else _leaves(branch)
    return leaves


def _shaped_like(tree: Tree, leaves: Iterator[Array]) -> Tree:
    return next(leaves, tree) if isinstance(tree, Array) else [_shaped_like(t, leaves) for t in tree]


def _fresh(value: Value, body: Body, maker: Kernel | None = None, path: tuple[int, ...] = ()) -> Tree:
    """New arrays for a value, or for the element of it that `path` leads to."""
    part = value
    for index in path:
        part = part.elements[index]
    if part.dtype == "tuple":
        return [_fresh(value, body, maker, (*path, index)) for index in range(len(part.elements))]
    type_ = (part.physical or part).type
    size = type_.bytes() if type_.is_array else 0
    if size is None:
        raise NoEstimate
    return Array((value, path), size, body, maker, on_host=type_.memory_space == _HOST_MEMORY)


class _Builder:
    def __init__(self, offloading: Offloading, is_compiled: bool) -> None:
        self._offloaded = offloading.operands
        self._is_compiled = is_compiled
        self._views = _VIEWS if is_compiled else _VIEWS_UNTIL_COMPILED
        self._trees: dict[Value, Tree] = {}

    def fill(self, body: Body, region: Region, arguments: Sequence[Tree]) -> None:
        body.returned = _leaves(self._inline(region, arguments, body))
        self._finish(body)

    def _finish(self, body: Body) -> None:
        body.computed.clear()
        _drop_unused(body)
        if not self._is_compiled:
            _fuse(body)
        for kernel in body.kernels:
            kernel.depth = 1 + max((a.maker.depth for a in kernel.reads if a.maker), default=0)
            for array in kernel.reads:
                if array.body is body:
                    array.users.append(kernel)
                else:
                    body.captured[array] = None
        body.captured.update((array, None) for array in body.returned if array.body is not body)

    def _inline(self, region: Region, arguments: Sequence[Tree], body: Body) -> list[Tree]:
        trees = self._trees
        trees.update(zip(region.arguments, arguments))
        for op in region.ops:
            if op.kind != "parameter" and op.results:
                operands = [trees.get(operand, []) for operand in op.operands]
                trees.update(zip(op.results, self._results(op, operands, body)))
        return [trees.get(value, []) for value in region.returned]

    def _results(self, op: Op, operands: list[Tree], body: Body) -> Sequence[Tree]:
        role = op.role
        if role in self._views:
            return operands
        if role == "get-tuple-element":
            index = tuple_index(op) or 0
            return operands[0][index : index + 1] if operands and isinstance(operands[0], list) else []
        # The start of an asynchronous op hands its operands on to the end, which stands for both.
        if role == "tuple" or op.kind.endswith(("-start", "async-update")):
            return [operands]
        if role in _INLINED and op.regions:
            return self._inline(op.regions[0], operands, body)
        reads = _leaves(operands)
        if role == "custom-call" and placement(op) == "device" and not any(a.on_host for a in reads):
            return operands
        if role == "while" and op.regions:
            return self._loop(op, operands, body)
        if role == "conditional":
            return self._branches(op, operands, body)
        if self._is_compiled or op.role in ("custom-call", "opt-barrier"):
            return self._kernel(op, reads, body)
        # XLA computes the same thing once. Collectives that differ only in their channel are the same.
        how = op.attributes.get("replica_groups") if role in COLLECTIVES else tuple(op.attributes.items())
        key = op.kind, op.results[0].type, how, *op.regions, *reads
        if key not in body.computed:
            body.computed[key] = self._kernel(op, reads, body)
        known = body.computed[key]
        assert isinstance(known, list)
        return known

    def _kernel(self, op: Op, reads: list[Array], body: Body) -> list[Tree]:
        moved = [
            index
            for index in range(len(reads) if self._offloaded else 0)
            if (op.lineage, index) in self._offloaded
        ]
        for index in moved:
            reads[index] = _moved_to_host(op, reads[index], body)
        kernel = Kernel(op, list(dict.fromkeys(reads)))
        results = [_fresh(result, body, kernel) for result in op.results]
        kernel.results = _leaves(results)
        if op.role == "opt-barrier":
            for index, (result, operand) in enumerate(zip(kernel.results, reads)):
                if index not in moved:
                    result.alias, result.on_host = operand, operand.on_host
        elif op.role == "custom-call" and (place := placement(op)):
            for result in kernel.results:
                result.on_host = place == "host"
        elif op.role in ("concatenate", "dynamic-update-slice") and not self._is_compiled:
            kernel.results[0].on_host = any(array.on_host for array in reads[:2])
        body.kernels.append(kernel)
        return results

    def _loop(self, op: Op, operands: list[Tree], outer: Body) -> list[Tree]:
        initial, body = _leaves(operands), Body()
        arguments = [_fresh(argument, body) for argument in op.regions[-1].arguments]
        body.arguments = _leaves(arguments)
        for argument, first in zip(body.arguments, initial):
            argument.on_host = first.on_host
        body.returned = _leaves(self._inline(op.regions[-1], arguments, body))
        repeats = _repeated_stacks(initial, body)
        for index in repeats:
            body.returned[index] = body.arguments[index]
        self._finish(body)
        results = self._kernel(op, [*initial, *body.captured], outer)
        kernel = outer.kernels[-1]
        # What the loop does not change stays where it is. The rest are its carries.
        after: list[Array] = []
        carries = []
        for first, argument, returned, result in zip(initial, body.arguments, body.returned, kernel.results):
            if len(after) in repeats:
                result = after[repeats[len(after)]]
            elif returned is argument:
                argument.alias = first
            else:
                result.on_host = returned.on_host
                first.on_host |= returned.on_host and first.maker is not None
                carries.append((first, argument, returned, result))
            after.append(argument.alias or result)
        body.arguments = [carry[1] for carry in carries] + [array for array in body.arguments if array.alias]
        kernel.initial, body.returned, kernel.results = ([carry[i] for carry in carries] for i in (0, 2, 3))
        kernel.bodies = [body]
        leaves = iter(after)
        return [_shaped_like(result, leaves) for result in results]

    def _branches(self, op: Op, operands: list[Tree], outer: Body) -> list[Tree]:
        bodies = [Body() for _ in op.regions]
        for index, (body, region) in enumerate(zip(bodies, op.regions)):
            self.fill(body, region, operands[1 + index : 2 + index])
        results = self._kernel(
            op, [*_leaves(operands), *(a for body in bodies for a in body.captured)], outer
        )
        outer.kernels[-1].bodies = bodies
        return results


def _repeated_stacks(initial: list[Array], body: Body) -> dict[int, int]:
    """JAX may save one array in two of a loop's carries, which XLA merges. From each repeat to the first."""
    firsts: dict[Hashable, int] = {}
    repeats = {}
    for index, (first, argument, returned) in enumerate(zip(initial, body.arguments, body.returned)):
        maker = returned.maker
        if maker and maker.op.role == "dynamic-update-slice" and maker.reads[:1] == [argument]:
            earlier = firsts.setdefault((first, *maker.reads[1:]), index)
            if earlier != index:
                repeats[index] = earlier
    return repeats


def _moved_to_host(op: Op, array: Array, body: Body) -> Array:
    if array.on_host:
        return array
    move = Kernel(op, [array])
    move.results = [Array(array.position, array.bytes, body, move, on_host=True)]
    body.kernels.append(move)
    return move.results[0]


def _drop_unused(body: Body) -> None:
    needed = {array.maker for array in body.returned}
    for kernel in reversed(body.kernels):
        if kernel in needed:
            for array in kernel.reads:
                needed.add(array.maker)
    body.kernels = [kernel for kernel in body.kernels if kernel in needed]


def _fuse(body: Body) -> None:
    uses: dict[Array, int] = {}
    in_memory = set(body.returned)
    for kernel in body.kernels:
        for array in kernel.reads:
            uses[array] = uses.get(array, 0) + 1
        if kernel.op.role in _UNFUSED:
            in_memory.update(kernel.reads)
    unfused = []
    for kernel in body.kernels:
        reads: dict[Array, None] = {}
        for array in kernel.reads:
            if array.is_stored or array.maker is None or array.body is not body:
                reads[array] = None
            else:
                reads.update(dict.fromkeys(array.maker.reads))
        kernel.reads = list(reads)
        result = kernel.results[0] if len(kernel.results) == 1 else None
        if result and result not in in_memory and _is_fused(kernel, result, uses.get(result, 0)):
            result.is_stored = False
        else:
            unfused.append(kernel)
    body.kernels = unfused


def _is_fused(kernel: Kernel, result: Array, uses: int) -> bool:
    role, reads = kernel.op.role, kernel.reads
    if role in _UNFUSED or role in _FUSION_ROOTS or len(reads) > _MOST_READS:
        return False
    if role == "dynamic-slice" and reads and reads[0].maker and reads[0].maker.op.role == "all-reduce":
        # The two become a reduce-scatter.
        return False
    # As XLA does, compare the bytes moved: each user reads the operands, or one kernel writes the result
    # for all of them to read.
    if uses <= 1:
        return True
    read = sum(min(array.bytes, 2 * result.bytes) for array in reads)
    return uses * read <= read + (1 + uses) * result.bytes
