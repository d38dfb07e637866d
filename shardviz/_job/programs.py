"""The programs that a script has called, each with its report."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax

from .._compile.call import Call, leaf_names
from .._compile.hardware import Hardware
from .._compile.hardware.flags import parse_flags
from .._errors import ShardvizError
from .._lazy import once
from .._model import Dim, Source, Value
from .._model.mesh import ways
from .._parse.lineage import untagged
from .._report.core import ReportCore
from .._report.start import start_report
from .._report.subject import Subject
from .._words import clipped
from .._xla.gpu_memory import memory_fraction
from .._xla.jax_objects import array_type, read_jax_sharding
from .._xla.skipping.calls import Dispatch, ResultLayouts


@dataclass(eq=False)
class JobFunction:
    """A function of the script's, which has a program for each set of types that it was called with."""

    name: str
    programs: "list[JobProgram]" = field(default_factory=list)
    calls: int = 0
    # Whether it looks like a step of the job's loop, and whether like one that only measures the model.
    is_step: bool = False
    is_evaluation: bool = False
    multiplies: bool = False
    # The calls that took new arrays made of its own results, and those in which little else was on the devices.
    rounds: int = 0
    updates: int = 0
    # Its last call: the time, and the `content` of each argument.
    last_time: int = -1
    last_arguments: Sequence[object] = ()
    # The `content` of each argument whose place its own results have taken.
    states: set[object] = field(default_factory=set)


class JobProgram:
    """One compile. It answers for the executable where the script has compiled it ahead of its calls."""

    def __init__(
        self, call: Dispatch, function: JobFunction, hardware: Hardware | None, source: Source | None
    ) -> None:
        self.function, self.source, self.calls = function, source, 0
        jitted, args, kwargs = call.as_function()
        subject = Subject.of_call(Call(jitted, args, kwargs).trace(args, kwargs), hardware)
        self.report: ReportCore = start_report(subject, (), {}, hardware)
        # It holds the jaxpr, whose id is in the program's key, and none of the script's arrays.
        self.call = replace(call, args=call.types, origin=None)
        self.statics = _static_arguments(call)

    @property
    def _live(self) -> Any:
        """The lowering, which knows the program's meshes as JAX does."""
        return self.report.subject and self.report.subject.live

    @once
    def devices(self) -> Any:
        """A sharding over all the devices that it runs on."""
        return self._live.everywhere

    def layouts(self) -> ResultLayouts:
        """Where the results are. Unless the script states that, it waits until the compiler has chosen."""
        stated = self._live.out_shardings
        if None in stated or len(stated) != len(self.call.jaxpr.out_avals):
            values = (value for value in self.report.program.outputs if value.type.is_array)
            chosen = [
                (value.shape, given or self._sharding_of(value)) for given, value in zip(stated, values)
            ]
            # Equinox adds a scalar of its own to the results, which the report leaves out.
            stated = [
                chosen.pop(0)[1] if chosen and chosen[0][0] == aval.shape else self.devices
                for aval in self.call.jaxpr.out_avals
            ]
        return ResultLayouts(stated, self._live.is_committed)

    def _sharding_of(self, value: Value) -> Any:
        """The sharding that JAX would give an argument or a result. It has only whole axes, which divide the array."""
        if self.devices.num_devices == 1:
            return self.devices
        if value.sharding is None or not value.sharding.mesh.named:
            raise ShardvizError(
                f"The sharding of `{value.name}` is not known. {' '.join(self.report.warnings_so_far)}"
            )
        dims = []
        for dim, size in zip(value.sharding.dims, value.shape or ()):
            starts = (dim.axes[:count] for count in range(len(dim.axes), -1, -1))
            whole = (axes for axes in starts if all(axis.whole for axis in axes))
            dims.append(Dim(next(axes for axes in whole if (size or 0) % ways(axes) == 0)))
        while dims and not dims[-1].axes:
            dims.pop()
        return self._live.jax_sharding(replace(value.sharding, dims=tuple(dims)))

    def input_shardings(self) -> Sequence[Any]:
        """Where each argument must be. One that the program does not use may be anywhere."""
        used = {value.name: value for value in self.report.program.inputs}
        return [
            stated or (self._sharding_of(used[name]) if name in used else None)
            for name, stated in zip(self.call.names, self.call.shardings)
        ]

    def sizes(self) -> tuple[int, int, int]:
        """The bytes of its arguments and of its results on one device, and its peak."""
        memory = self.report.memory
        arguments, results = (sum(a.bytes or 0 for a in side) for side in (memory.inputs, memory.outputs))
        return arguments, results, memory.peak or 0

    def flops(self) -> int | None:
        return self.report.estimate.flops

    def text(self) -> str | None:
        """The compiled module."""
        last = self.report.stages.dumps().last
        return untagged(last()) if last else None

    @property
    def _names(self) -> Sequence[str]:
        """The name of each argument: the report's, which knows the paths of Flax's and Equinox's, or else JAX's."""
        call = self.report.subject and self.report.subject.call
        return call.names if call and len(call.names) == len(self.call.args) else self.call.names

    def differences(self, earlier: "JobProgram") -> dict[str, str]:
        """For each argument that makes this another program than an earlier one of its function, how it differs."""
        old, new = (
            dict(zip(p._names, zip(p.call.args, p.call.shardings, p.call.layouts))) for p in (earlier, self)
        )
        found = {name: "is new" for name in new if name not in old}
        found |= {name: "is gone" for name in old if name not in new}
        for name in (name for name in new if name in old):
            before, after = (_described(*side[name]) for side in (old, new))
            changed = next((key for key in before if before[key][0] != after[key][0]), None)
            if changed:
                found[name] = f"was {before[changed][1]}, and is {after[changed][1]}"
        statics = ((name, earlier.statics.get(name, text), text) for name, text in self.statics.items())
        return found | {
            name: f"was {before}, and is {after}" for name, before, after in statics if before != after
        }


def _described(kind: Any, sharding: Any, layout: Hashable) -> dict[str, tuple[Hashable, str]]:
    """For each side of an argument: what to compare, and how to say it."""
    aval = kind.aval
    placed = "not yet sharded"
    if sharding:
        read = read_jax_sharding(sharding, rank=len(aval.shape))
        memory = " in the host's memory" * ("host" in str(sharding.memory_kind))
        placed = f"sharded as {read} on {read.mesh}{memory}"
    weakness = "weakly typed, as Python's are" if aval.weak_type else "strongly typed"
    return {
        "type": (array_type(aval), str(array_type(aval))),
        "weakness": (aval.weak_type, weakness),
        "sharding": (layout, placed),
        "mesh": (aval.sharding.mesh, f"made on a mesh with the axes {aval.sharding.mesh.axis_names}"),
    }


def _static_arguments(call: Dispatch) -> dict[str, str]:
    """The arguments that are part of the program, by name, each as text."""
    if call.origin is None:
        return {}
    jitted, args, kwargs = call.origin
    leaves = zip(leaf_names(jitted, args, kwargs), jax.tree.leaves((args, kwargs)))
    traced = set(call.names)
    return {
        name: f"`{clipped(repr(leaf), 60)}`"
        for name, leaf in leaves
        if name not in traced and not hasattr(leaf, "shape")
    }


class ScriptSettings:
    """What a script sets in its environment for a GPU. That is gone after the dry run, so the hardware keeps it."""

    def __init__(self, hardware: Hardware | None) -> None:
        self._hardware, self._flags = hardware, os.environ.get("XLA_FLAGS")
        self._fraction = memory_fraction({}) if hardware and hardware.platform == "gpu" else None

    def hardware(self) -> Hardware | None:
        """The hardware as the job would start on it, by what the script has set so far."""
        hardware = self._hardware
        if hardware is None or self._fraction is None:
            return hardware
        if (flags := os.environ.get("XLA_FLAGS")) and flags != self._flags:
            own = {name: value for name, value in parse_flags(flags).items() if name.startswith("xla_gpu")}
            hardware = Hardware(hardware, xla_flags={**own, **hardware.xla_flags})
        if (fraction := memory_fraction({})) != self._fraction and not hardware.memory_fraction:
            hardware = Hardware(hardware, memory_fraction=fraction)
        return hardware
