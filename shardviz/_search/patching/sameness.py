"""Whether two lowerings compute the same thing, apart from their shardings."""

from collections import Counter
from collections.abc import Hashable
from weakref import WeakKeyDictionary

from ..._analysis.dataflow import walk
from ..._analysis.inlined import Array, Inlined, InlinedOp
from ..._model import Program
from ..._model.roles import CONTAINERS, MARKERS

_PLACING = MARKERS | {"manual-computation"}
# Attributes that say where an array is, or that name something of this one lowering.
_IGNORED = (
    "shard",
    "callee",
    "backend_config",
    "frontend_attributes",
    "channel",
    "manual_axes",
    "decomposition",
    "name",
)
# Each trial and each patch is held against the same program, as it was written.
_computations: WeakKeyDictionary[Program, Hashable] = WeakKeyDictionary()


def computation_of(program: Program) -> Hashable:
    """What is equal for two programs with the same ops, wired the same way from the same arguments to the same results."""
    if program in _computations:
        return _computations[program]
    graph = Inlined(program)
    marks: dict[Array, int] = {array: hash((n, array.value.type)) for n, array in enumerate(graph.inputs)}
    pending = list(graph.outputs)
    while pending:
        array = pending[-1]
        # A loop's carry starts as its first source, and its later ones come from the carry itself.
        sources = array.sources if array.producer else array.passed_from[:1]
        if array in marks:
            pending.pop()
        elif waiting := [source for source in sources if source not in marks]:
            pending += waiting
        elif sources and (not array.producer or _only_places(array.producer)):
            marks[array] = marks[sources[0]]
        else:
            made = _what(array.producer) if array.producer else None
            position = 0 if array.passed_from else array.value.index
            marks[array] = hash((made, position, *(marks[source] for source in sources)))
    # That counts the ops which feed no result too, such as a loop's condition or a callback.
    working = (node for node in graph.nodes if node.op.role not in CONTAINERS | {"return"})
    ops = Counter(_what(node) for node in working if not _only_places(node))
    _computations[program] = tuple(marks[array] for array in graph.outputs), frozenset(ops.items())
    return _computations[program]


def layouts_of(program: Program) -> Hashable:
    """Every sharding that the program states, and its donations."""
    stated = [(str(value.stated), value.is_donated) for value in (*program.inputs, *program.outputs)]
    placing = (op for op in program.ops if op.role in _PLACING)
    results = (str(value.sharding) for op in placing for value in op.results)
    return program.mesh and program.mesh.axes, *stated, *results


def _only_places(node: InlinedOp) -> bool:
    """Whether an op follows from the specs alone: a constraint, a `shard_map`'s edge, or a sum that autodiff adds."""
    around = walk([node], lambda inner: [inner.parent]) if node.op.role == "all-reduce" else ()
    is_added = any(outer.op.role == "manual-computation" and not outer.is_forward for outer in around)
    return is_added or node.op.role in _PLACING


def _what(node: InlinedOp) -> Hashable:
    """What an op does. Inside a `shard_map` its sizes follow from the specs, but no number may, as `len(x)` would."""
    op = node.op
    if (node.in_shard_map and op.role not in ("constant", "iota")) or op.role in CONTAINERS:
        return op.role
    attributes = (item for item in op.attributes.items() if not any(word in item[0] for word in _IGNORED))
    return op.role, *(result.type for result in op.results), *attributes
