"""A rough cost of splitting a program in some way, in well under a millisecond.

It only decides which plans are compiled, and in what order. No figure of it is ever shown.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._analysis.cost.network import Network, Route
from ..._analysis.cost.op_costs import cost_of
from ..._analysis.cost.roofline import Load, roofline
from ..._analysis.dataflow import walk
from ..._analysis.inlined import Array, InlinedOp
from ..._compile.hardware import Hardware
from ..._compile.placement import Placement
from ..._lazy import remembered
from ..._model import Mesh
from ..._model.roles import FILLERS, MARKERS, MATMULS, RELABELS
from .dimensions import HEAVY, Dimensions, Factors, Signature

Floats = NDArray[np.float64]
# Which arguments an axis also splits between uses: none, the optimizer's state (ZeRO-1), or all of them (FSDP).
Storage = Literal["none", "state", "all"]

# XLA fuses about this many elementwise ops into one pass over memory.
_FUSED = 6
# Communication that compute can hide still counts this much, since some of it always shows.
_HIDDEN_SHOWS = 0.1
# XLA merges the reductions of gradients, so each pays about this share of a collective's latency.
_MERGED = 0.1
# The compiler may find collectives this much cheaper than those assumed here.
_COMMUNICATION_SLACK = 2
# The number of devices for which an op chooses the factor to split.
_TYPICAL_WAYS = 4


class Strategy(NamedTuple):
    """What one mesh axis does. Each array is split along the first of `dimensions` that it has."""

    dimensions: tuple[int, ...]
    storage: Storage = "none"

    def axis_of(self, signature: Signature) -> int | None:
        """The axis that it splits of an array with these dimensions."""
        return next((signature.index(number) for number in self.dimensions if number in signature), None)


class _Tensor(NamedTuple):
    """An operand or a result."""

    bytes: int
    # The seconds of reading or writing it, with fusion allowed for.
    traffic: float
    signature: Signature
    factors: tuple[str | None, ...]
    is_result: bool
    # Whether no matmul waits for it to move: it is a weight, or a weight's gradient.
    can_hide: bool


class _LikeNodes(NamedTuple):
    """All the nodes that cost the same under every strategy, such as one matmul of each layer."""

    matmul_seconds: float
    tensors: tuple[_Tensor, ...]
    rule: Factors
    # Whether it is a matmul or lies between two, as opposed to preparing weights or updating them.
    is_inner: bool


class _Choice(NamedTuple):
    """The factor that an op splits, and what that takes for each of its tensors."""

    dimension: int | None
    is_split: tuple[bool, ...]
    # In units of an all-gather of the tensor: an all-reduce is two.
    gathers: tuple[float, ...]
    exchanges: tuple[bool, ...]


@dataclass(frozen=True)
class _Effect:
    """What a strategy does to each kind of work, each of their tensors, and each argument. Splits are 0 or 1."""

    works: Floats
    tensors: Floats
    arguments: Floats
    gathers: Floats
    exchanges: Floats
    inner_dimensions: set[int | None]


class RoughCost(NamedTuple):
    seconds: float
    # The step is very unlikely to be faster.
    least_seconds: float
    # The arguments, and the results that do not take an argument's place.
    least_bytes: float


class CostModel:
    """Prices strategies for one program on some hardware."""

    def __init__(self, dimensions: Dimensions, hardware: Hardware) -> None:
        self.dimensions, self.hardware = dimensions, hardware
        graph = dimensions.graph
        matmuls = [node for node in graph.nodes if node.op.role in MATMULS]
        followers: dict[Array, list[Array]] = defaultdict(list)
        for array in graph.arrays:
            for source in array.sources:
                followers[source].append(array)
        self.before_matmuls = set(walk((a for node in matmuls for a in node.operands), lambda a: a.sources))
        self._after_matmuls = set(walk((a for node in matmuls for a in node.results), followers.__getitem__))
        self._work_of = {node: self._work(node) for node in dimensions.factors if not node.in_shard_map}
        runs: Counter[_LikeNodes] = Counter()
        for node, work in self._work_of.items():
            runs[work] += node.runs if work.tensors else 0
        self._works = list(+runs)
        self._runs = np.array([runs[work] for work in self._works], float)
        self._matmul_seconds = np.array([work.matmul_seconds for work in self._works], float)
        self._tensors = [tensor for work in self._works for tensor in work.tensors]
        self._owners = np.repeat(np.arange(len(self._works)), [len(work.tensors) for work in self._works])
        self._bytes = np.array([tensor.bytes for tensor in self._tensors], float)
        self._traffic = np.array([tensor.traffic for tensor in self._tensors], float)
        self._can_hide = np.array([tensor.can_hide for tensor in self._tensors], float)
        self._latencies = np.array(
            [_MERGED if t.can_hide and t.is_result else 1 for t in self._tensors], float
        )
        self._arguments = self._held_bytes()
        self._argument_bytes = np.array(list(self._arguments.values()), float)

    def _work(self, node: InlinedOp) -> _LikeNodes:
        """What of a node decides its cost."""
        role, rule, cost = node.op.role, self.dimensions.factors[node], cost_of(node.op)
        passes = 0 if role in RELABELS | FILLERS | MARKERS else 1 if role in HEAVY else 1 / _FUSED
        arrays = (*node.operands, *node.results)
        tensors = []
        for position, (array, factors) in enumerate(zip(arrays, rule.axes)):
            signature, is_result = self.dimensions.of(array), position >= len(node.operands)
            if array.shape and not array.is_constant:
                size = array.value.type.bytes() or 0
                share = cost.written if is_result else 1 if position else cost.first_read
                traffic = roofline(Load(int(size * share * passes)), self.hardware).memory
                can_hide = array not in (self.before_matmuls if is_result else self._after_matmuls)
                tensors.append(_Tensor(size, traffic, signature, factors, is_result, can_hide))
        seconds = roofline(Load().plus(cost), self.hardware).arithmetic if cost.matmul else 0.0
        is_inner = any(a in self.before_matmuls and a in self._after_matmuls for a in node.results)
        return _LikeNodes(seconds, tuple(tensors), rule._replace(axes=()), is_inner or role in MATMULS)

    def _held_bytes(self) -> Counter[tuple[Signature, bool]]:
        """The bytes of arguments and results, by their dimensions and by whether a matmul reads them."""
        graph, state = self.dimensions.graph, self.dimensions.state
        held: Counter[tuple[Signature, bool]] = Counter()
        arrays = list(graph.inputs)
        for position, output in enumerate(graph.outputs):
            if position not in state or not graph.program.inputs[state[position]].is_donated:
                arrays.append(graph.inputs[state[position]] if position in state else output)
        for array in arrays:
            held[self.dimensions.of(array), array in self.before_matmuls] += array.value.type.bytes() or 0
        return held

    def chosen_dimension(self, node: InlinedOp, strategy: Strategy) -> int | None:
        """The dimension along which a node's work is split."""
        work = self._work_of.get(node)
        return self._choose(work, strategy.dimensions).dimension if work and work.tensors else None

    def _choose(self, work: _LikeNodes, dimensions: tuple[int, ...]) -> _Choice:
        """Of the factors that lie along these dimensions, the one that costs least to split, if any is worth it."""
        strategy, rule = Strategy(dimensions), work.rule
        factors: dict[str | None, int | None] = {
            factor: number
            for number in dimensions
            for tensor in work.tensors
            for factor, own in zip(tensor.factors, tensor.signature)
            if own == number and factor and factor not in rule.whole
        }
        held = [strategy.axis_of(tensor.signature) for tensor in work.tensors]
        options = []
        for factor, number in (factors | {None: None}).items():
            moves = [_move(tensor, axis, factor, rule) for tensor, axis in zip(work.tensors, held)]
            is_split, gathers, exchanges = zip(*moves)
            sent = sum(t.bytes * (g + e / _TYPICAL_WAYS) for t, g, e in zip(work.tensors, gathers, exchanges))
            compute = work.matmul_seconds / (_TYPICAL_WAYS if factor else 1)
            options.append(
                (compute + sent / self.hardware.link_bandwidth, _Choice(number, is_split, gathers, exchanges))
            )
        return min(options, key=lambda option: option[0])[1]

    @remembered
    def _choice_at(self, position: int, dimensions: tuple[int, ...]) -> _Choice:
        """The choice of one kind of work, which all strategies share that have these of its dimensions."""
        return self._choose(self._works[position], dimensions)

    @remembered
    def _effect(self, strategy: Strategy) -> _Effect:
        """What one mesh axis with this strategy splits, and what it has to move."""
        choices = []
        for position, work in enumerate(self._works):
            present = tuple(d for d in strategy.dimensions if any(d in t.signature for t in work.tensors))
            choices.append(self._choice_at(position, present))
        works = np.array([choice.dimension is not None for choice in choices], float)
        tensors = np.array([split for choice in choices for split in choice.is_split], float)
        gathers = np.array([count for choice in choices for count in choice.gathers], float)
        exchanges = np.array([exchange for choice in choices for exchange in choice.exchanges], float)
        if strategy.storage != "none":
            # Each device updates its own part of the state.
            outer = np.array([not work.is_inner for work in self._works], float)
            tensors = np.maximum(tensors, (outer * (1 - works))[self._owners])
        if strategy.storage == "all":
            # A weight is gathered for each use, and its gradient is scattered in place of an all-reduce.
            for position, tensor in enumerate(self._tensors):
                is_weight = tensor.can_hide and strategy.axis_of(tensor.signature) is None
                if is_weight and self._matmul_seconds[self._owners[position]]:
                    gathers[position] = min(1, gathers[position]) if tensor.is_result else 1
        held = (
            strategy.axis_of(s) is not None or is_stored(strategy, is_read) for s, is_read in self._arguments
        )
        arguments = np.fromiter(held, float)
        inner = {choice.dimension for work, choice in zip(self._works, choices) if work.is_inner}
        return _Effect(works, tensors, arguments, gathers, exchanges, inner)

    @remembered
    def _routes(self, sizes: tuple[int, ...]) -> list[tuple[Route, Route]]:
        """For each axis of a mesh: the route of a gather, and that of an all-to-all."""
        mesh = Mesh(tuple((str(n), size) for n, size in enumerate(sizes)))
        network, routes = Network(self.hardware, Placement.of(mesh, self.hardware)), []
        for position, size in enumerate(sizes):
            stride = math.prod(sizes[position + 1 :])
            group = (tuple(range(0, size * stride, stride)),)
            routes.append((network.route("all-gather", group), network.route("all-to-all", group)))
        return routes

    def _compute(self, works: Floats | float, tensors: Floats | float) -> Floats:
        """The seconds of each kind of work, where it and its tensors are cut into this many parts."""
        traffic = np.bincount(self._owners, self._traffic / tensors, len(self._works))
        seconds: Floats = np.maximum(self._matmul_seconds / works, traffic) * self._runs
        return seconds

    def cost(self, sizes: tuple[int, ...], strategies: Sequence[Strategy]) -> RoughCost:
        """The cost on a mesh with axes of these sizes, the outermost first."""
        effects = [self._effect(strategy) for strategy in strategies]
        ways = [1 + (size - 1) * effect.tensors for size, effect in zip(sizes, effects)]
        tensors = np.prod(ways, 0)
        works = np.prod([1 + (size - 1) * effect.works for size, effect in zip(sizes, effects)], 0)
        arguments = np.prod([1 + (size - 1) * effect.arguments for size, effect in zip(sizes, effects)], 0)
        compute = float(self._compute(works, tensors).sum())
        runs, local = self._runs[self._owners], self._bytes / tensors
        hidden = total = busiest = 0.0
        for size, effect, own, (gather, exchange) in zip(sizes, effects, ways, self._routes(sizes)):
            sent = local * own * ((size - 1) / size)
            seconds = effect.gathers * (gather.latency * self._latencies + sent / gather.bandwidth)
            seconds += effect.exchanges * (exchange.latency + sent / size / exchange.bandwidth)
            seconds *= runs
            hidden += float(seconds @ self._can_hide)
            total += float(seconds.sum())
            busiest = max(busiest, float(seconds.sum()))
        matmuls = float((self._matmul_seconds / works) @ self._runs)
        return RoughCost(
            max(compute + total - hidden, total) + _HIDDEN_SHOWS * hidden,
            max(matmuls, busiest / _COMMUNICATION_SLACK),
            float((self._argument_bytes / arguments).sum()),
        )

    def share_split(self, strategy: Strategy) -> float:
        """The share of the unsplit program's compute that the strategy splits."""
        seconds = self._compute(1, 1)
        return float(seconds @ self._effect(strategy).works / (seconds.sum() or 1))

    def splits_inner_work(self, strategy: Strategy, number: int) -> bool:
        """Whether a matmul, or work between two, is split along that dimension of the strategy."""
        return number in self._effect(strategy).inner_dimensions

    def share_held_split(self, strategy: Strategy) -> float:
        """The share of the arguments' bytes that the strategy splits."""
        return float(
            self._argument_bytes @ self._effect(strategy).arguments / (self._argument_bytes.sum() or 1)
        )

    def weights(self) -> Counter[int]:
        """For each dimension, the seconds of the unsplit work that has it."""
        weights: dict[int, float] = defaultdict(float)
        for work, seconds in zip(self._works, self._compute(1, 1)):
            for number in {n for tensor in work.tensors for n in tensor.signature if n is not None}:
                weights[number] += seconds
        return Counter(weights)


def is_stored(strategy: Strategy, is_read_by_matmuls: bool) -> bool:
    """Whether the strategy splits an argument between uses."""
    return strategy.storage == "all" or (strategy.storage == "state" and not is_read_by_matmuls)


def _move(tensor: _Tensor, held: int | None, factor: str | None, rule: Factors) -> tuple[bool, float, bool]:
    """For an op that splits `factor`, and a tensor that is otherwise split along its axis `held`.

    Returns:
        Whether the op works on a part of the tensor, how many all-gathers' worth of it move, and whether it
        takes an all-to-all.
    """
    if factor and factor in tensor.factors:
        if held is None:
            return True, float(tensor.is_result), False
        return True, 0, tensor.factors[held] != factor or (factor in rule.permuted and tensor.is_result)
    if tensor.is_result:
        return False, (2 if held is None else 1) if factor in rule.reduced else 0, False
    return False, float(held is not None), False
