"""Prepares a report to run."""

from collections.abc import Mapping
from dataclasses import replace

import jax

from ..._errors import ShardvizError
from ..._report.at_hand import report_at_hand
from ..._report.core import ReportCore
from .devices import backend_devices
from .from_compiled import from_compiled, leaf_names, leaves_for
from .from_function import from_function
from .from_program import from_program
from .preparation import Preparation, finished
from .runnable import Runnable
from .variants import Variant


def from_report(variant: Variant, report: ReportCore, preparation: Preparation) -> Runnable:
    """Runs it on the variant's arguments, or else on those that it was explored with."""
    report = _with_plan(report_at_hand(report), variant.plan)
    stages, subject = report.stages, report.subject
    call = subject.call if subject else None
    leaves = call.leaves() if call else {}
    compiled = preparation.compile(report)
    if report is variant.target:
        # The user compiled it before the comparison.
        preparation.compile_seconds = None
    if not isinstance(compiled, jax.stages.Compiled):
        return from_program(variant, stages.given, leaves, preparation, given=variant.args)

    given = jax.tree.leaves((variant.args, variant.kwargs))
    has_own_arguments = not given and leaves.keys() >= set(leaf_names(compiled))
    if not has_own_arguments:
        leaves = leaves_for(compiled, given)
    other_backend = variant.backend and backend_devices(variant.backend)[0].platform != stages.backend
    if not (variant.on_one_device or other_backend):
        return from_compiled(report, compiled, leaves, preparation)

    if subject and call and call.names and has_own_arguments and not subject.edits:
        # JAX lowers a function for other devices better than its module can be moved.
        args, kwargs = call.tree.unflatten(leaves.values())
        with call.settings.applied():
            as_function = replace(variant, target=call.jitted, args=args, kwargs=kwargs, plan=None)
            return from_function(as_function, preparation)
    return from_program(variant, stages.given, leaves, preparation)


def _with_plan(report: ReportCore, plan: object) -> ReportCore:
    """Returns the report with the plan's specs, compiled."""
    if plan is None:
        return report
    if not isinstance(plan, Mapping):
        raise ShardvizError('A plan for a report or a program names values: {"x": P("data")}.')
    return finished(report.what_if(plan))
