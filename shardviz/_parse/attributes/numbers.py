"""Lists of integers, which HLO and MLIR each print in several ways."""

import re
from functools import lru_cache

from ..._model import Op
from ..brackets import NUMBER, integers

Numbers = tuple[int, ...]
_FIELD = re.compile(rf"(\w+) = (\[[^\]]*\]|{NUMBER})")


@lru_cache(maxsize=8192)
def numbers_in(text: str) -> Numbers:
    """Reads `{1,2}`, `1`, `1 : i64`, `array<i64: 1, 2>` and `dense<[1, 2]> : tensor<2xi64>`."""
    written, _, type_ = text.partition(" : ")
    found = tuple(integers(written))
    # MLIR prints a tensor of equal elements as one element.
    repeated = re.match(r"tensor<(\d{1,3})x[a-z]", type_) if "[" not in written else None
    return found * int(repeated[1]) if repeated else found


def numbers(op: Op, *keys: str) -> Numbers:
    """The integers of the first of these attributes that the op has."""
    for key in keys:
        if key in op.attributes:
            return numbers_in(op.attributes[key])
    return ()


@lru_cache(maxsize=4096)
def fields_in(text: str) -> dict[str, Numbers]:
    """Reads an MLIR structure such as `#stablehlo.dot<lhs_batching_dimensions = [0], ...>`."""
    return {name: numbers_in(written) for name, written in _FIELD.findall(text)}
