"""Prepares a function to run, with its arguments laid out as the variant's plan says."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

import jax

from ..._compile.call import Call
from ..._errors import ShardvizError
from ..._model import Program
from ..._report.at_hand import explore_at_hand
from ..._report.core import ReportCore
from ..._report.subject import Subject
from . import plans
from .devices import backend_devices, lowering_platform
from .from_compiled import check_room_for, from_compiled, leaf_names
from .from_program import from_program
from .inputs import check_usable, place
from .plans import ArgumentLayout
from .preparation import Preparation, finished
from .runnable import Runnable, structured
from .variants import Variant


def from_function(variant: Variant, preparation: Preparation) -> Runnable:
    """Lays out the arguments, moves them to the variant's devices, and compiles the function for them."""
    arguments = _Arguments(variant)
    leaves = arguments.leaves
    planned = plans.layout_of(variant.plan, variant.args, leaves, variant.mesh)
    devices = backend_devices(variant.backend)
    devices = jax.local_devices(backend=variant.backend)[:1] if variant.on_one_device else devices
    layout = plans.moved(leaves, devices, planned) if variant.backend or variant.on_one_device else planned
    if layout.mesh is not None:
        arguments.trace_under_users_mesh()
    try:
        report = arguments.explore(layout)
    except ShardvizError:
        if layout is planned:
            raise
        # The function names devices of its own, so its module moves where its arguments could not.
        return from_program(variant, arguments.lower_for(devices[0], planned), leaves, preparation)
    if variant.on_one_device and report.program.device_count > 1:
        # It names devices of its own, and has no array among its arguments that would contradict them.
        return from_program(variant, report.stages.given, leaves, preparation)

    wanted = planned.mesh or plans.mesh_of(leaves)
    if variant.backend and not variant.on_one_device and wanted and wanted.size > len(devices):
        preparation.note_too_few_devices(variant.backend)
    compiled = preparation.compile(report)
    if not isinstance(compiled, jax.stages.Compiled):
        # It was lowered for an abstract mesh.
        return from_program(variant, report.stages.given, leaves, preparation)
    if leaves.keys() >= set(leaf_names(compiled)):
        return from_compiled(report, compiled, leaves, preparation)

    # The jit supplies arrays of its own, as one around an Equinox module does, so the call goes through it.
    check_room_for(report, compiled)
    values = preparation.values(list(leaves), leaves)
    shardings = [getattr(leaf, "sharding", None) for leaf in layout.described(leaves).values()]
    inputs = [place(x, sharding) if plans.is_array(x) else x for x, sharding in zip(values, shardings)]
    donates = any(value.is_donated for value in report.program.inputs)
    return Runnable(structured(variant.target, arguments.tree), inputs, [donates] * len(inputs))


class _Arguments:
    """A variant's arguments by name, and the ways to trace its function for a layout of them."""

    def __init__(self, variant: Variant) -> None:
        flat, self.tree = jax.tree.flatten((variant.args, variant.kwargs))
        for position, leaf in enumerate(flat):
            check_usable(f"argument {position}", leaf)
        self._variant = variant
        self._call = Call(variant.target, variant.args, variant.kwargs)
        self.leaves: Mapping[str, Any] = dict(zip(self._call.names, flat))

    def trace_under_users_mesh(self) -> None:
        """Traces it as the user would, since a shard_map with no `mesh=` keeps the first mesh that it sees."""
        if not jax.sharding.get_mesh().empty:
            with suppress(ShardvizError):
                self._call.trace(self._variant.args, self._variant.kwargs).lower()

    def explore(self, layout: ArgumentLayout) -> ReportCore:
        """Returns the finished report of the function for this layout."""
        with _replacing_set_mesh(layout.mesh):
            args, kwargs = self.tree.unflatten(layout.described(self.leaves).values())
            report = explore_at_hand(self._variant.target, *args, **kwargs)
            return finished(report.what_if(layout.outputs) if layout.outputs else report)

    def lower_for(self, device: Any, layout: ArgumentLayout) -> Program:
        """Returns the function's module for this layout, lowered for the platform of `device`."""
        with _replacing_set_mesh(layout.mesh):
            args, kwargs = self.tree.unflatten(layout.described(self.leaves).values())
            call = Call(self._call.jitted, args, kwargs).trace(args, kwargs)
            return Subject.of_lowered(call.lower(lowering_platform(device))).given


def _replacing_set_mesh(mesh: Any) -> Any:
    """Returns a context that sets `mesh` if the user has set one, since JAX allows only one at a time."""
    return nullcontext() if mesh is None or jax.sharding.get_mesh().empty else jax.set_mesh(mesh)
