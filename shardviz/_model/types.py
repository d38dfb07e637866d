import math
import re
from dataclasses import dataclass, field
from functools import cache, cached_property

from .sharding import Sharding

_BITS = {"bool": 8, "token": 0, "index": 64, "tf32": 32}
_WIDTH_IN_NAME = re.compile(r"(?:bf|[fiuc])(\d{1,3})")


@cache
def bits_of(dtype: str) -> int | None:
    width = _WIDTH_IN_NAME.match(dtype)
    return _BITS.get(dtype, int(width[1]) if width else None)


@dataclass(frozen=True)
class ArrayType:
    """An element type and a shape, as in `value.type`. It prints as `f32[8, 4]` in every IR.

    Attributes:
        bounded: The dimensions whose size is only an upper bound, written as in `f32[<=8]`.

    Examples:
        >>> print(report.program.inputs[0].type)
        bf16[8192, 1024]
    """

    dtype: str
    # None for an unbounded size; None as a whole for an unranked tensor.
    shape: tuple[int | None, ...] | None = ()
    # The dimensions whose size is an upper bound.
    bounded: tuple[int, ...] = ()
    # What a polymorphic export calls each size.
    symbols: tuple[str, ...] = ()
    is_array: bool = True
    # XLA's number for the memory that a compiled array is in: 0 for the device's main one, 5 for the host's.
    memory_space: int = field(default=0, compare=False)

    def __str__(self) -> str:
        return self.written(None)

    def size_text(self, dimension: int) -> str:
        size = (self.shape or ())[dimension]
        if size is None:
            return self.symbols[dimension] if self.symbols else "?"
        return f"<={size}" if dimension in self.bounded else str(size)

    def pieces(self, sharding: Sharding | None) -> list[tuple[str, str | None]]:
        """`f32[8@data, 4]` as runs of text, each with the mesh axis that colours it."""
        if not self.is_array:
            return [(self.dtype, None)]
        if self.shape is None:
            return [(f"{self.dtype}[*]", None)]
        runs: list[tuple[str, str | None]] = [(f"{self.dtype}[", None)]
        for dimension in range(len(self.shape)):
            runs.append(((", " if dimension else "") + self.size_text(dimension), None))
            axes = sharding.axes_of(dimension) if sharding else ()
            if len(axes) == 1:
                runs.append((f"@{axes[0]}", axes[0].name))
            elif axes:
                for i, axis in enumerate(axes):
                    runs += [("," if i else "@(", None), (str(axis), axis.name)]
                runs.append((")", None))
        runs.append(("]", None))
        if sharding and sharding.unreduced:
            runs.append((" partial", None))
            runs += [(f" {axis}", axis.name) for axis in sharding.unreduced]
        return runs

    def written(self, sharding: Sharding | None) -> str:
        return "".join(text for text, _ in self.pieces(sharding))

    def elements(self, sharding: Sharding | None = None) -> int | None:
        """On one device, or in all with no sharding. None if a size is unknown."""
        if sharding and self.shape and self._whole is not None:
            return math.prod(size or 0 for size in sharding.shard_shape(self.shape))
        return self._whole

    @cached_property
    def _whole(self) -> int | None:
        """The number of elements in all. A program's thousands of values share a few types."""
        return (
            None if self.shape is None or None in self.shape else math.prod(size or 0 for size in self.shape)
        )

    def bytes(self, sharding: Sharding | None = None) -> int | None:
        count, bits = self.elements(sharding), bits_of(self.dtype)
        return None if count is None or bits is None else -(-count * bits // 8)


TUPLE = ArrayType("tuple", is_array=False)
