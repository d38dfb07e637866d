"""Joins cheap ops to the kernels that use them, as XLA's fusion would, and works out each kernel's load.

A compiled module has its fusions already, and only the loads are left to work out.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..._model import Op, Region, Value
from ..._model.roles import ELEMENTWISE
from ..._parse.attributes.dimensions import dimensions
from .kernels import Body, Kernel, StoredArray
from .op_costs import FREE, OpCost, cost_of, device_bytes
from .roofline import Load

# These can be computed inside the kernel that uses them, so that their results take no memory.
_CHEAP = ELEMENTWISE | {
    "broadcast", "concatenate", "constant", "dynamic-slice", "gather", "iota", "pad", "partition-id", "replica-id",
    "reverse", "slice",
}  # fmt: skip
# These take cheap ops in too, but their own results go to memory. Every other op is a kernel by itself.
_FUSIBLE = _CHEAP | {"dynamic-update-slice", "reduce", "reduce-window", "scatter", "select-and-scatter"}
# These go to any place in their first operand, which must therefore be in memory.
_INDEXING = frozenset({"dynamic-update-slice", "gather", "scatter"})
_QUANTIZED = frozenset({"i8", "u8", "i4", "u4", "f8e4m3fn", "f8e5m2"})
# XLA limits the operands of a fusion too. The limit here also keeps this pass linear.
_MOST_READS = 64
# A result that took more FLOPs than this for each of its bytes is stored, and not computed again by each user.
_MOST_FLOPS_FOR_A_BYTE = 64


class _Recipe(NamedTuple):
    """What it takes to compute a result from stored arrays."""

    # The bytes to read of each array, or of each slice of one.
    reads: dict[tuple[StoredArray, Op | None], int]
    flops: int
    main_op: Op
    lookups: int = 0
    shuffles: bool = False


def fuse(body: Body, is_compiled: bool) -> None:
    """Turn a body with a kernel for each op into one with a kernel for each launch."""
    uses = Counter(array for kernel in body.kernels for array in kernel.reads)
    stored = set(body.returned)
    for kernel in body.kernels:
        if is_compiled or not _is_fusible(kernel):
            stored.update(kernel.reads, kernel.results)
        elif kernel.op.role in _INDEXING:
            stored.update(kernel.reads[:1])
    recipes: dict[StoredArray, _Recipe] = {}
    launched = []
    for kernel in body.kernels:
        if _is_fusible(kernel):
            cost = _counted(kernel.op, body)
            recipe, result = _recipe(kernel, cost, recipes), kernel.results[0]
            if result not in stored and _is_cheaper_unstored(kernel, recipe, uses[result]):
                recipes[result] = recipe
                continue
            _launch(kernel, cost, recipe)
        elif not (kernel.collectives or kernel.bodies or kernel.only_passes_on):
            _load_alone(kernel, body)
        launched.append(kernel)
    body.kernels = launched


def widen_inside_matmuls(body: Body) -> None:
    """Let a matmul read quantized weights as they are stored. It converts and scales them on the chip."""
    stored_as: dict[StoredArray, list[StoredArray]] = {}
    for kernel in body.kernels:
        role, reads = kernel.op.role, kernel.reads
        if role == "convert" and reads and kernel.op.operands[0].dtype in _QUANTIZED:
            stored_as[kernel.results[0]] = stored_as.get(reads[0], reads)
        elif role in ("add", "convert", "multiply", "subtract") and any(
            array in stored_as for array in reads
        ):
            parts = [stored_as.get(array) or _repeated_from(array) for array in reads]
            if all(parts):
                stored_as[kernel.results[0]] = [array for part in parts for array in part]
        elif role == "dot":
            kernel.reads = list(
                dict.fromkeys(each for array in reads for each in stored_as.get(array, [array]))
            )


def _repeated_from(array: StoredArray) -> list[StoredArray]:
    """The small array that this one is a broadcast of, such as a scale. Empty if it is no broadcast."""
    maker = array.maker
    if maker is None or maker.op.role != "broadcast" or not maker.reads:
        return []
    return _repeated_from(maker.reads[0]) or maker.reads


def _is_fusible(kernel: Kernel) -> bool:
    """Whether the kernel can compute its operands on the fly."""
    return kernel.op.role in _FUSIBLE and bool(kernel.results) and not kernel.only_passes_on


def _counted(op: Op, body: Body) -> OpCost:
    """Look up an op's cost, and list it in its body."""
    cost = cost_of(op)
    if cost.flops or not cost.is_known:
        body.costs.append((op, cost))
    return cost


def _bytes_moved(array: StoredArray) -> int:
    """What reading or writing the whole array takes of the device's memory bandwidth."""
    value, path = array.position
    return device_bytes(value.at(path))


def _must_copy(kernel: Kernel, cost: OpCost) -> bool:
    """Whether an update cannot be made in place, because the caller keeps the array."""
    return not cost.first_read and any(array.is_read_only for array in kernel.reads[:1])


def _recipe(kernel: Kernel, cost: OpCost, recipes: dict[StoredArray, _Recipe]) -> _Recipe:
    """Join an op to the recipes of those of its operands that are not stored."""
    op = main_op = kernel.op
    reads: dict[tuple[StoredArray, Op | None], int] = {}
    flops, lookups, shuffles = cost.flops, cost.lookups, cost.shuffles
    for position, array in enumerate(kernel.reads):
        given = recipes.get(array) or _Recipe({(array, None): _bytes_moved(array)}, 0, op)
        if position == 0 and cost.first_read < 1 and not _must_copy(kernel, cost):
            for (source, _), size in given.reads.items():
                reads[source, op] = reads.get((source, op), 0) + int(size * cost.first_read)
            flops += int(given.flops * cost.first_read)
        else:
            reads.update(given.reads)
            flops += given.flops
            lookups, shuffles = max(lookups, given.lookups), shuffles or given.shuffles
        if given.flops > 1 and (not cost.flops or op.role == "convert") and main_op is op:
            main_op = given.main_op
    return _Recipe(reads, flops, main_op, lookups, shuffles)


def _is_cheaper_unstored(kernel: Kernel, recipe: _Recipe, uses: int) -> bool:
    """Whether each user should compute the result for itself. As XLA does, this compares the bytes that move."""
    if not (kernel.op.role in _CHEAP or _reduces_rows(kernel.op)) or len(recipe.reads) > _MOST_READS:
        return False
    if _completes_reduce_scatter(kernel):
        return False
    read, written = sum(recipe.reads.values()), kernel.results[0].bytes
    is_light = recipe.flops <= _MOST_FLOPS_FOR_A_BYTE * written
    return uses <= 1 or (is_light and uses * read <= read + (uses + 1) * written)


def _reduces_rows(op: Op) -> bool:
    """Whether this is a sum as in a softmax or a norm, which XLA computes in one kernel that keeps it on the chip."""
    is_plain = op.role == "reduce" and len(op.operands) == 2
    return is_plain and dimensions(op) == (len(op.operands[0].shape or ()) - 1,)


def _completes_reduce_scatter(kernel: Kernel) -> bool:
    """Whether this slices an all-reduce's result. An accelerator's compiler makes one collective of the two."""
    maker = kernel.reads[0].maker if kernel.op.role == "dynamic-slice" and kernel.reads else None
    return maker is not None and maker.op.role == "all-reduce"


def _launch(kernel: Kernel, cost: OpCost, recipe: _Recipe) -> None:
    """Make a kernel carry out a recipe, and write the results."""
    if cost.bytes != 0 and not _completes_reduce_scatter(kernel):
        written = sum(map(_bytes_moved, kernel.results)) * (1 if _must_copy(kernel, cost) else cost.written)
        moved = sum(recipe.reads.values()) + int(written)
        kernel.load = Load(moved, recipe.flops, lookups=recipe.lookups, shuffles=recipe.shuffles)
    kernel.reads = list(dict.fromkeys(array for array, _ in recipe.reads))
    kernel.main_op = recipe.main_op


def _load_alone(kernel: Kernel, body: Body) -> None:
    """Work out the load of a kernel that takes nothing in, such as a matmul, or a fusion that XLA has made."""
    op = kernel.op
    if op.role != "fusion" or not op.regions:
        cost = _counted(op, body)
        arrays = (*kernel.reads, *kernel.results)
        # A plain dot may read its operands in a narrower type than it multiplies them in.
        is_stated = cost.bytes is not None and op.role != "dot"
        kernel.load = Load(cost.bytes or 0 if is_stated else sum(map(_bytes_moved, arrays))).plus(cost)
        return
    load, written = Load(), float(device_bytes(op.results[0]))
    read: dict[Value, float] = dict.fromkeys(op.regions[0].arguments, 0)
    argument_of = {argument: argument for argument in read}
    for inner in fused_ops(op.regions[0]):
        cost = _counted(inner, body)
        load = load if cost is FREE else load.plus(cost)
        if cost.matmul and inner.lineage:
            kernel.main_op = inner
        for position, operand in enumerate(inner.operands):
            if (argument := argument_of.get(operand)) and inner.role == "bitcast":
                argument_of[inner.results[0]] = argument
            elif argument:
                read[argument] += device_bytes(argument) * (1 if position else cost.first_read)
                written -= 0 if position else device_bytes(inner.results[0]) * (1 - cost.written)
    moved = sum(min(size, device_bytes(argument)) for argument, size in read.items()) + max(0, written)
    kernel.load = load._replace(bytes=int(moved))


def fused_ops(region: Region) -> Iterator[Op]:
    """Yield the ops of a compiled fusion, and of the fusions inside it."""
    for op in region.ops:
        yield op
        if op.role == "fusion" and op.regions and len(op.regions[0].callers) == 1:
            yield from fused_ops(op.regions[0])
