"""Which dimensions of a program's arrays are one, such as its batch or its heads, and which results are state.

Shardy's factor rule for an op says which dimensions of its operands and results go together. Following the rules
through the program leaves a few groups, whatever its depth. Each group is called a dimension here, and has a number.
"""

import math
from collections import defaultdict, deque
from collections.abc import Hashable
from typing import NamedTuple

from ..._analysis.inlined import Array, Inlined, InlinedOp
from ..._lazy import remembered
from ..._model.roles import CONTAINERS, MARKERS, MATMULS
from ..._parse.factor_rule import factor_rule
from ..._words import without_numbers

# For each axis of an array, its dimension. None for one that cannot be split.
Signature = tuple[int | None, ...]
# Ops whose operands may disagree about what to split, and whose cost decides the plan.
HEAVY = MATMULS | {"gather", "scatter"}
# How many arrays back from a result its argument is looked for.
_STATE_REACH = 200


class Factors(NamedTuple):
    """An op's rule, with only the major factor of each axis: splitting an axis splits that one."""

    # For each operand, and then each result.
    axes: tuple[tuple[str | None, ...], ...]
    reduced: frozenset[str] = frozenset()
    # The op needs all of such a factor on one device.
    whole: frozenset[str] = frozenset()
    permuted: frozenset[str] = frozenset()


def factors_of(node: InlinedOp) -> Factors:
    shapes = [array.shape for array in (*node.operands, *node.results)]
    rule = factor_rule(node.op)
    if rule is None or list(map(len, rule.tensors)) != list(map(len, shapes)):
        return _guessed_factors(shapes, is_elementwise=node.op.role in MARKERS)
    indexed = _indexed_axes(node)
    axes = tuple(
        tuple(
            factors[0] if size > 1 and axis not in indexed else None
            for axis, (factors, size) in enumerate(zip(tensor, shape))
        )
        for tensor, shape in zip(rule.tensors, shapes)
    )
    return Factors(axes, rule.reduced, rule.whole, rule.permuted)


def _guessed_factors(shapes: list[tuple[int, ...]], is_elementwise: bool) -> Factors:
    """The factors of an op with no rule.

    A kernel with no rule is taken to work along its last axis, and to treat the others as a batch.
    """
    first = shapes[0] if shapes else ()
    batch = first if is_elementwise else first[:-1]
    axes = (
        tuple(
            str(d) if size > 1 and shape[: d + 1] == batch[: d + 1] else None for d, size in enumerate(shape)
        )
        for shape in shapes
    )
    return Factors(tuple(axes))


def _indexed_axes(node: InlinedOp) -> list[int]:
    """The axes along which a dynamic slice is taken or written, as a scan does with its layers."""
    if node.op.role not in ("dynamic-slice", "dynamic-update-slice"):
        return []
    part = node.results[0] if node.op.role == "dynamic-slice" else node.operands[1]
    return [
        axis for axis, sizes in enumerate(zip(node.operands[0].shape, part.shape)) if sizes[0] != sizes[1]
    ]


def computes(node: InlinedOp) -> bool:
    """Whether the node works on arrays itself, as opposed to passing them on or making constants."""
    passes_on = node.op.role in CONTAINERS or node.op.role in ("return", "opt-barrier")
    return not passes_on and not all(result.is_constant for result in node.results)


class Dimensions:
    """The dimensions of a program.

    Attributes:
        sizes: For each dimension that can be split, the largest number of parts that divides it everywhere.
        state: For each result that is the next value of an argument, or its gradient: that argument. By position.
    """

    def __init__(self, graph: Inlined) -> None:
        self.graph = graph
        self._first: dict[Array, int] = {}
        self._parents: list[int] = []
        for array in graph.arrays:
            self._first[array] = start = len(self._parents)
            self._parents += range(start, start + len(array.shape))
        self.factors = {node: factors_of(node) for node in graph.nodes if computes(node)}
        self._follow_the_rules()
        self._neighbours = self._find_neighbours()
        self._tie_layers()
        self.sizes = self._find_sizes()
        self.state = self._find_state()

    @remembered
    def of(self, array: Array) -> Signature:
        """The dimension of each axis of an array."""
        axes = zip(self._numbers(array), array.shape)
        return tuple(number if number in self.sizes and size > 1 else None for number, size in axes)

    def meet(self, one: int, other: int) -> bool:
        """Whether some array has both dimensions."""
        return other in self._neighbours[one]

    def _root(self, number: int) -> int:
        """The number that stands for all that were joined with this one."""
        parents = self._parents
        while parents[number] != number:
            parents[number] = number = parents[parents[number]]
        return number

    def _numbers(self, array: Array) -> list[int]:
        """The number of each axis of an array, whether or not it can be split."""
        first = self._first[array]
        return [self._root(first + axis) for axis in range(len(array.shape))]

    def _join(self, one: int, other: int) -> None:
        """Makes two dimensions one."""
        low, high = sorted((self._root(one), self._root(other)))
        self._parents[high] = low

    def _follow_the_rules(self) -> None:
        """Joins the axes that share a factor of an op, and those of arrays that are passed on."""
        for node, factors in self.factors.items():
            seen: dict[str, int] = {}
            for array, axes in zip((*node.operands, *node.results), factors.axes):
                for number, factor in enumerate(axes, self._first[array]):
                    if factor and not array.is_constant:
                        self._join(seen.setdefault(factor, number), number)
        for array in self.graph.arrays:
            for source in array.passed_from:
                if not source.is_constant and len(source.shape) == len(array.shape):
                    for one, other in zip(self._numbers(array), self._numbers(source)):
                        self._join(one, other)

    def _find_neighbours(self) -> dict[int, set[int]]:
        """For each dimension, those that some array has beside it."""
        neighbours: dict[int, set[int]] = defaultdict(set)
        for numbers in {frozenset(self._numbers(a)) for a in self.graph.arrays if not a.is_constant}:
            for number in numbers:
                neighbours[number] |= numbers - {number}
        return neighbours

    def _tie_layers(self) -> None:
        """Joins the dimensions of like layers.

        Arguments whose names differ only in numbers are split alike, and so are the matmuls of one line.
        """
        alike: dict[Hashable, list[Array]] = defaultdict(list)
        for value, array in zip(self.graph.program.inputs, self.graph.inputs):
            alike[without_numbers(value.name), array.shape].append(array)
        for node, factors in self.factors.items():
            if node.op.role in MATMULS and node.frames:
                for position, array in enumerate((*node.operands, *node.results)):
                    key = node.frames, without_numbers(node.scope), factors, position, array.shape
                    alike[key] += [] if array.is_constant else [array]
        for arrays in alike.values():
            # In a chain of square matrices each one's columns are the next one's rows, so every other one is tied.
            kinds: list[Array] = []
            for array in arrays:
                if not any(self._tie(array, kind) for kind in kinds):
                    kinds.append(array)

    def _tie(self, array: Array, other: Array) -> bool:
        """Joins their dimensions, unless that would give some array the same dimension twice."""
        pairs = list(zip(self._numbers(array), self._numbers(other)))
        if any(self.meet(*pair) for pair in pairs):
            return False
        for pair in pairs:
            low, high = sorted(map(self._root, pair))
            if low != high and not self.meet(low, high):
                self._join(low, high)
                for neighbour in self._neighbours.pop(high, ()):
                    self._neighbours[neighbour] = self._neighbours[neighbour] - {high} | {low}
                    self._neighbours[low].add(neighbour)
        return True

    def _find_sizes(self) -> dict[int, int]:
        """Works out `sizes`.

        Only arguments, results and heavy ops count: a slice that drops one token does not forbid a split.
        """
        arrays = [*self.graph.inputs, *self.graph.outputs]
        indexed = set()
        for node in self.factors:
            arrays += (*node.operands, *node.results) if node.op.role in HEAVY else ()
            indexed |= {self._numbers(node.operands[0])[axis] for axis in _indexed_axes(node)}
        sizes: dict[int, int] = {}
        for array in arrays:
            local = array.producer and array.producer.in_shard_map
            for number, size in zip(self._numbers(array), array.shape):
                if size > 1 and not (array.is_constant or local):
                    sizes[number] = math.gcd(sizes.get(number, 0), size)
        return {number: size for number, size in sizes.items() if size > 1 and number not in indexed}

    def _find_state(self) -> dict[int, int]:
        """Pairs each result with the argument that it updates, the nearest first."""
        inputs, outputs = self.graph.inputs, self.graph.outputs
        positions = {array: position for position, array in enumerate(inputs)}
        updates = sorted(
            (distance, result, positions[array])
            for result, output in enumerate(outputs)
            for array, distance in _updated_arrays(output).items()
            if array in positions and array.value.dtype == output.value.dtype
        )
        state: dict[int, int] = {}
        taken: set[int] = set()
        for _, result, argument in updates:
            if result not in state and argument not in taken:
                state[result] = argument
                taken.add(argument)
        # What is left goes by its dimensions, as a gradient does, or by its shape if the argument is donated.
        free: dict[Hashable, deque[int]] = defaultdict(deque)
        for argument, (value, array) in enumerate(zip(self.graph.program.inputs, inputs)):
            for signature in [self.of(array), None] if value.is_donated else [self.of(array)]:
                free[array.shape, array.value.dtype, signature].append(argument)
        for by_dimensions in (True, False):
            for result, array in enumerate(outputs):
                waiting = free[array.shape, array.value.dtype, self.of(array) if by_dimensions else None]
                while waiting and result not in state:
                    if (argument := waiting.popleft()) not in taken:
                        state[result] = argument
                        taken.add(argument)
        return state


def _updated_arrays(result: Array) -> dict[Array, int]:
    """The arrays of the same shape that a result is made from with no matmul between, and how far back each is."""
    distances, queue = {result: 0}, deque([result])
    while queue and len(distances) < _STATE_REACH:
        array = queue.popleft()
        for source in () if array.producer and array.producer.op.role in MATMULS else array.sources:
            if source.shape == result.shape and source not in distances:
                distances[source] = distances[array] + 1
                queue.append(source)
    return distances
