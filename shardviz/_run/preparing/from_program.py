"""Prepares a bare StableHLO, HLO or IFRT module to run."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from ..._model import Program
from ..._report.at_hand import explore_at_hand
from ..._report.core import ReportCore
from ..._report.subject import Subject
from . import programs
from .devices import backend_devices
from .inputs import is_missing
from .preparation import Preparation, finished
from .runnable import Runnable
from .variants import Variant


def from_program(
    variant: Variant,
    program: Program,
    leaves: Mapping[str, Any],
    preparation: Preparation,
    given: Sequence[Any] = (),
) -> Runnable:
    """Runs a program on `given`, or else on the leaves that its inputs name, or else on arrays that it makes up."""
    program = programs.runnable_form(program)
    names = [value.name for value in program.inputs]
    if not given and leaves.keys() >= set(names):
        given = preparation.values(names, leaves)
    arrays = programs.arrays_for(program, given, preparation.seed)
    flat = jax.tree.leaves(given)
    if program.inputs and (not flat or any(map(is_missing, flat))):
        preparation.notes.append("Seeded random numbers stand in for the inputs that were not given.")
    too_few = variant.backend and len(backend_devices(variant.backend)) < program.device_count
    if program.device_count > 1 and (variant.on_one_device or too_few):
        program = programs.on_one_device(program)
        if not variant.on_one_device:
            preparation.note_too_few_devices(variant.backend)

    if program.format == "ifrt":
        preparation.report = preparation.report or explore_at_hand(program)
        start = time.perf_counter()
        runnable = programs.ifrt_runnable(program, arrays, preparation.bindings, variant.backend)
        preparation.compile_seconds = time.perf_counter() - start
        return runnable
    safe = programs.dry_run(program, arrays, variant.backend, preparation.seed)
    subject = Subject(safe.lowering, safe.program)
    report = finished(ReportCore(subject.compile(safe.lowering.own_hardware), subject))
    return safe.runnable(preparation.compile(report))
