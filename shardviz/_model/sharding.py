import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._errors import ShardvizError
from .._lazy import remembered
from .mesh import Axis, Mesh, ways

Shape = Sequence[int | None]


class Dim(NamedTuple):
    """How one dimension is split, major axis first. Propagation may add axes to an open one."""

    axes: tuple[Axis, ...] = ()
    open: bool = False
    priority: int | None = None


@dataclass(frozen=True)
class Sharding:
    """Which device holds which part of an array, in whatever notation that was written.

    It prints as a `PartitionSpec`. `value.sharding` and `parse_sharding` give one.

    Attributes:
        mesh: The devices that the array is on.

    Examples:
        >>> report.program.inputs[0].sharding
        Sharding(P("data") on data=8)
    """

    mesh: Mesh
    dims: tuple[Dim, ...] = ()
    # Axes that propagation may not use.
    replicated: tuple[Axis, ...] = ()
    # Axes along which devices hold partial results, still to be combined by `reduction`.
    unreduced: tuple[Axis, ...] = ()
    # Inside shard_map: axes along which each device has an array of its own.
    manual: tuple[Axis, ...] = ()
    reduction: str = "sum"
    raw: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        for one, other in combinations((*self.axes, *self.replicated, *self.unreduced), 2):
            if one.overlaps(other):
                raise ShardvizError(f"The mesh axis {one.name!r} is used twice. It can split one dimension.")

    @classmethod
    def over(cls, mesh: Mesh, dims: Iterable[Iterable[Axis]]) -> "Sharding":
        return cls(mesh, tuple(Dim(tuple(axes)) for axes in dims))

    def __str__(self) -> str:
        def entry(dim: Dim) -> str:
            if not dim.axes:
                return "P.UNCONSTRAINED" if dim.open else "None"
            return _quoted(dim.axes) if len(dim.axes) == 1 else f"({_quoted(dim.axes)})"

        entries = [entry(dim) for dim in self.dims]
        while entries and entries[-1] == "None":
            entries.pop()
        if self.unreduced:
            entries.append(f"unreduced={{{_quoted(self.unreduced)}}}")
        return f"P({', '.join(entries)})"

    def __repr__(self) -> str:
        return f"Sharding({self} on {self.mesh})"

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """Every axis that splits a dimension."""
        return tuple(axis for dim in self.dims for axis in dim.axes)

    @cached_property
    def axis_names(self) -> tuple[str, ...]:
        """The names of `axes`, each once."""
        return tuple(dict.fromkeys(axis.name for axis in self.axes))

    @property
    def replication(self) -> int:
        """How many devices hold each part of the array. With 1, nothing is stored twice.

        Examples:
            >>> sv.parse_sharding(P("data"), mesh).replication, sv.parse_sharding(P(), mesh).replication
            (1, 8)
        """
        return max(1, self.mesh.size // ways((*self.axes, *self.unreduced, *self.manual)))

    def axes_of(self, dimension: int) -> tuple[Axis, ...]:
        return self.dims[dimension].axes if dimension < len(self.dims) else ()

    def shard_shape(self, shape: Shape) -> tuple[int | None, ...]:
        """Returns the shape of one device's part of an array. Where a split is uneven, that of the largest part.

        Args:
            shape: The shape of the whole array.

        Examples:
            >>> sv.parse_sharding(rows).shard_shape((64, 16))
            (8, 16)
        """
        return self._shard_shape(tuple(shape))

    @remembered
    def _shard_shape(self, shape: Shape) -> tuple[int | None, ...]:
        """The same. A program's thousands of values share a few shardings and shapes."""
        return tuple(size and -(-size // ways(self.axes_of(d))) for d, size in enumerate(shape))

    def divides(self, shape: Shape | None) -> bool:
        """Whether all parts of an array of this shape are equally large. A size that is unknown is taken to do."""
        return all((size or 0) % ways(self.axes_of(d)) == 0 for d, size in enumerate(shape or ()))

    def device_slices(self, shape: Shape) -> dict[int, tuple[slice, ...]]:
        """Returns the part of an array that each device holds, by device id.

        As in JAX, a dimension that is not split gives `slice(None)`. XLA rounds the parts of an uneven split up, so
        the last ones are short or empty.

        Args:
            shape: The shape of the whole array.

        Examples:
            >>> sv.parse_sharding(rows).device_slices((64, 16))[1]
            (slice(8, 16, None), slice(None, None, None))
        """
        self.check_rank(len(shape))
        columns: list[list[slice]] = []
        for dimension, size in enumerate(shape):
            axes = self.axes_of(dimension)
            if ways(axes) == 1:
                columns.append([slice(None)] * self.mesh.size)
                continue
            if size is None:
                raise ShardvizError(f"Dimension {dimension} is split, and its size is unknown. Give a size.")
            step = -(-size // ways(axes))
            tiles = [slice(min(i * step, size), min((i + 1) * step, size)) for i in range(ways(axes))]
            columns.append([tiles[i] for i in self.mesh.index_along(axes).tolist()])
        return {device: tuple(c[i] for c in columns) for i, device in enumerate(self.mesh.device_ids)}

    def check_rank(self, rank: int) -> None:
        if any(dim.axes for dim in self.dims[rank:]):
            raise ShardvizError(f"{self} splits more dimensions than an array of rank {rank} has.")

    def same_layout(self, other: "Sharding") -> bool:
        """Whether every device holds the same tiles under both, however they are spelled."""
        return _same_layout(self, other)

    def without(self, axes: Iterable[Axis]) -> "Sharding":
        """The layout after gathering over `axes`."""
        gone = tuple(axes)

        def remainder(axis: Axis) -> Iterable[Axis]:
            for other in gone:
                if axis.overlaps(other):
                    left = other.pre_size // axis.pre_size
                    return [self.mesh.axis(axis.name, axis.pre_size, left)] if left > 1 else []
            return [axis]

        dims = tuple(d._replace(axes=tuple(a for x in d.axes for a in remainder(x))) for d in self.dims)
        return replace(self, dims=dims, raw="")

    def named_by(self, mesh: Mesh) -> "Sharding":
        """The same layout in the axes of `mesh`, where they can express it; otherwise unchanged."""
        if self.mesh == mesh or self.mesh.positions.keys() != mesh.positions.keys():
            return self
        order = [self.mesh.positions[device] for device in mesh.device_ids]
        renamed = []
        for axes in (*(dim.axes for dim in self.dims), self.unreduced, self.manual):
            found = mesh.axes_giving(self.mesh.index_along(axes)[order])
            if found is None:
                return self
            renamed.append(found)
        *split, unreduced, manual = renamed
        dims = tuple(dim._replace(axes=axes) for dim, axes in zip(self.dims, split))
        return replace(self, mesh=mesh, dims=dims, replicated=(), unreduced=unreduced, manual=manual)


def _quoted(axes: Iterable[Axis]) -> str:
    """The axes as they stand in a `PartitionSpec`."""
    return ", ".join(json.dumps(str(axis), ensure_ascii=False) for axis in axes)


@lru_cache(maxsize=4096)
def _same_layout(one: Sharding, other: Sharding) -> bool:
    """`Sharding.same_layout`, which looks at every device and is asked about the same few pairs."""
    if one.mesh.positions.keys() != other.mesh.positions.keys():
        return False
    order = [other.mesh.positions[device] for device in one.mesh.device_ids]
    rank = max(len(one.dims), len(other.dims))
    pairs = [(one.axes_of(d), other.axes_of(d)) for d in range(rank)] + [(one.unreduced, other.unreduced)]
    return all(np.array_equal(one.mesh.index_along(a), other.mesh.index_along(b)[order]) for a, b in pairs)
