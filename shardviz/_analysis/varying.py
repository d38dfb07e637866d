"""Inside shard_map: the mesh axes along which each value differs from device to device."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .._model import Axis, Op, Program, Region, Value
from .._model.mesh import ways
from .._model.roles import COLLECTIVES
from .._parse.attributes.manual import input_axes, manual_axes
from .._parse.attributes.operations import constant_integer
from .transfers import Transfer

Names = frozenset[str]


class Variation(NamedTuple):
    """The axes along which a value may differ, and those of them along which it may have been evened out."""

    possible: Names = frozenset()
    unsure: Names = frozenset()

    @property
    def certain(self) -> Names:
        return self.possible - self.unsure

    def joined(self, other: "Variation") -> "Variation":
        return (
            self if self == other else Variation(self.possible | other.possible, self.unsure | other.unsure)
        )


_SAME = Variation()


class Varying:
    """Follows each value through the collectives that the user wrote."""

    def __init__(self, program: Program, transfers: Iterable[Transfer]) -> None:
        self._mesh = program.mesh
        # The axes of each of those collectives, where they are known.
        self.written_axes = {t.written: frozenset(t.axis_names) for t in transfers if t.written and t.axes}
        self._found: dict[Value, Variation] = {}
        for root in program.roots:
            self._follow(root, frozenset())

    def __getitem__(self, value: Value) -> Variation:
        return self._found.get(value, _SAME)

    def is_same_along(self, axis: str) -> Callable[[Value], bool]:
        """A test of whether a value is sure not to differ along the axis."""
        return lambda value: axis not in self[value].possible

    def same_along(self, value: Value) -> tuple[Axis, ...]:
        """The axes of a shard_map along which the value is sure to be the same on all devices, as after a `psum`."""
        # One that was not followed, such as a value of another version, may differ along all.
        manual = value.sharding.manual if value.sharding and value in self._found else ()
        return tuple(axis for axis in manual if axis.name not in self[value].possible)

    def pieces(self, value: Value) -> int:
        """The number of different values that the devices of a shard_map may have for this one."""
        manual = value.sharding.manual if value.sharding else ()
        return ways(manual) // ways(self.same_along(value))

    def _add(self, value: Value, variation: Variation) -> bool:
        """Joins a variation to what is known of a value, and returns whether that was news."""
        before = self[value]
        self._found[value] = before.joined(variation)
        return self._found[value] != before

    def _follow(self, region: Region, manual: Names) -> None:
        """Works out the values of a region, inside shard_maps over the axes `manual`."""
        for op in region.ops:
            if op.role == "manual-computation":
                self._follow_shard_map(op, manual)
            elif op.role == "while" and len(op.regions) == 2:
                self._follow_loop(op, manual)
            elif op.role in ("call", "composite", "conditional") and op.regions:
                self._follow_callees(op, manual)
            elif manual:
                variation = self._of_results(op, manual)
                for result in op.results:
                    self._add(result, variation)

    def _follow_shard_map(self, op: Op, manual: Names) -> None:
        """Goes through a shard_map, whose arguments vary as `in_specs` says and whose results no longer do."""
        [body], own = op.regions, manual_axes(op)
        for operand, argument, axes in zip(op.operands, body.arguments, input_axes(op)):
            self._add(argument, self[operand].joined(Variation(axes)))
        self._follow(body, manual | own)
        for returned, result in zip(body.returned, op.results):
            self._add(result, Variation(self[returned].possible - own, self[returned].unsure - own))

    def _follow_loop(self, loop: Op, manual: Names) -> None:
        """Goes through a loop's body until its carries vary no further."""
        body = loop.regions[1]
        for operand, argument in zip(loop.operands, body.arguments):
            self._add(argument, self[operand])
        self._follow(body, manual)
        # Each round can only add axes, so this ends.
        while sum(self._add(carry, self[again]) for carry, again in zip(body.arguments, body.returned)):
            self._follow(body, manual)
        for argument, result in zip(body.arguments, loop.results):
            self._add(result, self[argument])

    def _follow_callees(self, op: Op, manual: Names) -> None:
        """Goes through a call, or the branches of a conditional, whose results also vary as its choice does."""
        chooser = self[op.operands[0]] if op.role == "conditional" else _SAME
        for region in op.regions:
            for operand, argument in zip(op.operands, region.arguments):
                self._add(argument, self[operand])
            self._follow(region, manual)
            for returned, result in zip(region.returned, op.results):
                self._add(result, self[returned].joined(chooser))

    def _of_results(self, op: Op, manual: Names) -> Variation:
        """How the results of an op with no regions vary."""
        if op.role in ("partition-id", "replica-id"):
            return Variation(manual, manual)
        if op.role == "remainder" and (axes := self._axes_of_index(op)) is not None:
            return Variation(axes)
        given = _SAME
        for operand in op.operands:
            given = given.joined(self[operand])
        if op.role not in COLLECTIVES | {"custom-call", "send", "recv"}:
            return given
        axes = self.written_axes.get(op)
        if axes is not None and op.role in ("all-reduce", "all-gather"):
            return Variation(given.possible - axes, given.unsure - axes)
        if axes is not None and op.role == "reduce-scatter":
            return Variation(given.possible | axes, given.unsure - axes)
        # A ring of permutes can gather or sum, and a kernel can talk to other devices.
        return given.joined(Variation(axes or manual, axes or manual))

    def _axes_of_index(self, remainder: Op) -> Names | None:
        """The axes of the `axis_index` that this op ends, if it ends one.

        JAX computes `axis_index` as the device's number, divided by a stride, modulo a size.
        """
        divide = remainder.operands[0].producer
        number = divide.operands[0].producer if divide and divide.role == "divide" else None
        if not (self._mesh and divide and number and number.role == "partition-id"):
            return None
        stride, size = (constant_integer(op.operands[1].producer) for op in (divide, remainder))
        if not stride or not size:
            return None
        axes = self._mesh.axes_giving(np.arange(self._mesh.size) // stride % size)
        return None if axes is None else frozenset(axis.name for axis in axes)
