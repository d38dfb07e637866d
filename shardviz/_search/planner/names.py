"""Names a layout as engineers do, such as "FSDP 16, tensor parallel 4", by what its axes split in the program's matmuls."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ..._analysis.dataflow import grouped, walk
from ..._analysis.inlined import Array
from ..._model import Axis
from ..._model.mesh import ways
from ..._model.roles import MARKERS, MATMULS, RELABELS, SLICES
from ..._words import clipped, listed
from .rough_cost import CostModel, Strategy

_STORED = {"state": "ZeRO-1", "all": "FSDP"}
_ONLY_STORING = {"none": "idle", "state": "state stored over", "all": "weights stored over"}


class LayoutNames:
    """Knows what part each of a program's dimensions plays."""

    def __init__(self, model: CostModel) -> None:
        self._model, dimensions = model, model.dimensions
        self._dimensions, graph = dimensions, dimensions.graph
        self._inputs = list(zip(graph.program.inputs, graph.inputs))
        matmuls = [node for node in dimensions.factors if node.op.role in MATMULS and node.is_forward]
        kept: Counter[int | None] = Counter()
        # Those along which each slice of an argument meets its own slice of the other operand, as experts do.
        self._paired: set[int | None] = set()
        arguments = set(graph.inputs)
        for node in matmuls:
            result = set(dimensions.of(node.results[0]))
            summed = zip(dimensions.of(node.operands[0]), dimensions.factors[node].axes[0])
            kept.update(
                result - {number for number, factor in summed if factor in dimensions.factors[node].reduced}
            )
            if any(arguments.intersection(walk([array], _before)) for array in node.operands[:2]):
                self._paired |= result.intersection(*map(dimensions.of, node.operands[:2]))
        state = (graph.inputs[position] for position in dimensions.state.values())
        of_state = {number for array in state for number in dimensions.of(array)}
        # A batch goes through every matmul, or with experts most, and no state that is trained has it.
        self._batches = {
            number
            for number, count in kept.items()
            if count == len(matmuls) or (of_state and number not in of_state and 2 * count > len(matmuls))
        }
        self._leading = {dimensions.of(array)[0] for array in graph.inputs if array.shape}
        self._matmuls = matmuls

    def of(self, axes: Sequence[tuple[Axis, Strategy]]) -> str:
        """The kinds of parallelism with their sizes, and then the mesh axes with what they split."""
        by_kind = grouped(axes, lambda pair: self._kind(pair[1]))
        kinds = ", ".join(f"{kind} {ways(axis for axis, _ in own)}" for kind, own in by_kind.items())
        return f"{kinds} ({', '.join(self._detail(*pair) for pair in axes)})"

    def _kind(self, strategy: Strategy) -> str:
        """What one axis does."""
        own, stored = strategy.dimensions, _STORED.get(strategy.storage)
        if not own:
            return _ONLY_STORING[strategy.storage]
        if self._is_batch(strategy):
            return stored or "data parallel"
        if not self._matmuls:
            kind = "split"
        elif self._batches.issuperset(own):
            kind = "sequence parallel"
        elif self._has_experts(strategy):
            kind = "expert parallel"
        else:
            kind = "tensor parallel"
        return f"{kind} with {stored}" if stored else kind

    def _is_batch(self, strategy: Strategy) -> bool:
        """Whether most matmuls then divide their work by the batch. That comes first in the argument that has it."""
        own, batches = strategy.dimensions, self._batches & self._leading
        if not own or own[0] not in batches or self._has_experts(strategy):
            return False
        others = [self._model.chosen_dimension(node, strategy) in own[1:] for node in self._matmuls]
        return 2 * sum(others) < len(others)

    def _has_experts(self, strategy: Strategy) -> bool:
        """Whether the tokens hand their axis over to a dimension along which the weights are paired with them."""
        own = set(strategy.dimensions)
        return bool(own & self._batches and own & (self._paired - self._batches))

    def _detail(self, axis: Axis, strategy: Strategy) -> str:
        """Such as "model=4 on dim 1 of q and dim 1 of up"."""
        is_batch = self._is_batch(strategy)
        parts = list(map(self._dimension_name, strategy.dimensions[is_batch:]))
        return f"{axis.name}={axis.size}" + f"{' also' * is_batch} on {listed(parts, 4)}" * bool(parts)

    def _dimension_name(self, number: int) -> str:
        """What to call a dimension: by the largest argument that has it."""
        having = [(value, array) for value, array in self._inputs if number in self._dimensions.of(array)]
        if not having:
            return f"a dimension of {self._dimensions.sizes[number]}"
        value, array = max(having, key=lambda pair: pair[0].type.bytes() or 0)
        return f"dim {self._dimensions.of(array).index(number)} of {_short_name(value.name)}"


def _before(array: Array) -> Iterable[Array]:
    """What an array is a copy, a cast or a slice of."""
    is_same = not array.producer or array.producer.op.role in RELABELS | MARKERS | SLICES
    return array.sources if is_same else ()


def _short_name(name: str) -> str:
    """The last part of a path that says something: `up` for `params['layers'][0]['up']['kernel']`."""
    words = [word for word in re.findall(r"[^\W\d]\w*", name) if word not in ("kernel", "value", "weight")]
    return clipped(words[-1] if words else name, 24)
