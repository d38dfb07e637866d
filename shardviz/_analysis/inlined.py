"""A program as it was written, with each call spelled out.

JAX lowers a function once however often it is called, but each call has arrays, lines and shardings of its own.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from .._errors import ShardvizError
from .._lazy import once
from .._model import Op, Program, Region, Value
from .._model.roles import BY_EDGES, CONTAINERS
from .._model.scopes import RECOMPUTED, is_backward
from .._model.source import Frame
from .._parse.attributes.loops import trip_count
from .dataflow import flow_edges, grouped

# Calls within calls can multiply without end. This is twenty times a transformer of 48 unrolled layers.
MAX_INLINED_OPS = 400_000


@dataclass(slots=True, eq=False)
class Array:
    """One value of one call."""

    value: Value
    producer: "InlinedOp | None" = None
    # Whether it is made of constants alone. Shardy copies such an array for each of its users.
    is_constant: bool = False
    users: "list[InlinedOp]" = field(default_factory=list)
    # For an argument or a result of a call, a loop or a branch: the arrays that become it, the first one first.
    passed_from: "list[Array]" = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(size or 1 for size in (self.value.physical or self.value).shape or ())

    @property
    def sources(self) -> "list[Array]":
        """The arrays that it is made from."""
        return self.passed_from or (self.producer.operands if self.producer else [])


@dataclass(slots=True, eq=False)
class InlinedOp:
    """One op of one call."""

    op: Op
    # The call, loop or branch that it is in.
    parent: "InlinedOp | None"
    scope: str
    # The user's calls that led to it, innermost first.
    frames: tuple[Frame, ...]
    # How often it runs. A loop of unknown length counts once.
    runs: int
    in_shard_map: bool
    operands: list[Array]
    results: list[Array] = field(default_factory=list)

    @property
    def is_forward(self) -> bool:
        """True also for what a backward pass computes again."""
        return not is_backward(self.scope) or RECOMPUTED in self.scope


class Inlined:
    """`nodes` are in the order in which they run. `inputs` and `outputs` are in that of the program's."""

    def __init__(self, program: Program) -> None:
        assert program.entry
        self.program = program
        self.nodes: list[InlinedOp] = []
        self.arrays: list[Array] = []
        self._call_sites: dict[str, set[Frame]] = defaultdict(set)
        for function in program.functions:
            for caller in function.callers:
                self._call_sites[_python_name(function)].update(caller.stack.own_frames[:1])
        known = {argument: self._array(argument) for argument in program.entry.arguments}
        self.inputs = list(known.values())
        self._add(program.entry, program.entry, known, None, 1)
        self.outputs = [known[value] for value in program.entry.returned]

    @once
    def by_tag(self) -> dict[str, list[InlinedOp]]:
        """The nodes by the number in their op's tag."""
        return grouped(self.nodes, lambda node: node.op.lineage.rpartition("#")[2])

    @once
    def _passed_to(self) -> dict[Array, list[Array]]:
        """The other way round from `passed_from`."""
        found: dict[Array, list[Array]] = defaultdict(list)
        for array in self.arrays:
            for source in array.passed_from:
                found[source].append(array)
        return found

    def neighbours(self, array: Array) -> list[Array]:
        """The arrays that share an op with this one, or that it is passed from or to."""
        nodes = (
            node
            for node in (array.producer, *array.users)
            if node and node.op.role not in CONTAINERS | BY_EDGES
        )
        beside = [other for node in nodes for other in (*node.operands, *node.results)]
        return [*array.passed_from, *self._passed_to.get(array, ()), *beside]

    def _array(self, value: Value, producer: InlinedOp | None = None, is_constant: bool = False) -> Array:
        """Makes an array, and lists it."""
        self.arrays.append(Array(value, producer, is_constant))
        return self.arrays[-1]

    def _add(
        self,
        region: Region,
        function: Region,
        known: dict[Value, Array],
        parent: InlinedOp | None,
        runs: int,
        call: InlinedOp | None = None,
    ) -> None:
        """Adds a region's ops. `function` is the one whose text has the region, and `call` the node that calls it."""
        if len(self.nodes) > MAX_INLINED_OPS:
            raise ShardvizError(f"With its calls spelled out, the program has over {MAX_INLINED_OPS:,} ops.")
        manual = bool(parent and (parent.in_shard_map or parent.op.role == "manual-computation"))
        for op in region.ops:
            scope = f"{call.scope}/{op.scope}" if call else op.scope
            operands = [known[operand] for operand in op.operands]
            node = InlinedOp(op, parent, scope, self._frames(op, function, call), runs, manual, operands)
            self.nodes.append(node)
            for operand in operands:
                operand.users.append(node)
            is_constant = op.role not in CONTAINERS and all(operand.is_constant for operand in operands)
            node.results = [self._array(result, node, is_constant) for result in op.results]
            known.update(zip(op.results, node.results))
            if op.role in CONTAINERS or op.role == "opt-barrier":
                self._enter(node, function, known, call)

    def _enter(
        self, node: InlinedOp, function: Region, known: dict[Value, Array], call: InlinedOp | None
    ) -> None:
        """Adds the regions of a call, a loop or a branch, and links the arrays that pass in and out."""
        op = node.op
        is_loop = op.role == "while"
        runs = node.runs * ((trip_count(op) or 1) if is_loop else 1)
        inside: dict[Value, Array] = {}
        for region in op.regions:
            scope = known if region.nested else inside
            constant = [operand.is_constant and len(op.regions) == 1 for operand in node.operands]
            for position, argument in enumerate(region.arguments):
                scope[argument] = self._array(argument, None, any(constant[position : position + 1]))
            if region.nested:
                self._add(region, function, known, node, runs, call)
            else:
                self._add(region, region, inside, node, runs, node)
        for edge in flow_edges(op):
            sources = [inside.get(value) or known[value] for value in edge.sources]
            for value in edge.targets:
                target = inside.get(value) or known[value]
                target.passed_from = sources
                target.is_constant = not is_loop and all(source.is_constant for source in sources)

    def _frames(self, op: Op, function: Region, call: InlinedOp | None) -> tuple[Frame, ...]:
        """The user's calls that led to the op, in this call of its function.

        The ops of a function that JAX traced once have the frames of its first call, which are cut off here.
        """
        own = op.stack.own_frames
        if call is None:
            return own
        sites = self._call_sites[_python_name(function)]
        depth = next((depth for depth, frame in enumerate(own) if frame in sites), len(own))
        return own[:depth] + call.frames


def _python_name(function: Region) -> str:
    """The function's name in the source.

    JAX numbers the forms of one function, such as its forward and its backward pass.
    """
    return re.sub(r"_\d+$", "", function.name)
