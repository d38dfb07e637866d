"""Turns a variant of any kind into a `Runnable`.

Each kind has a module, and hands over only to one further down this list:

- `from_report`: a report, with its plan applied and moved to the devices at hand.
- `from_function`: a function, with its arguments laid out as the plan says.
- `from_compiled`: a report whose module JAX has compiled in this process.
- `from_program`: a bare module, for when JAX cannot call it.
"""

import jax

from ..._report.at_hand import explore_at_hand
from ..._report.core import ReportCore
from ..._report.load import load
from .from_function import from_function
from .from_program import from_program
from .from_report import from_report
from .preparation import Preparation
from .runnable import Runnable
from .variants import Variant


def prepare(variant: Variant, preparation: Preparation) -> Runnable:
    """Compiles a variant and puts its inputs on its devices. What it learns goes into `preparation`."""
    target = variant.target
    if isinstance(target, ReportCore):
        return from_report(variant, target, preparation)
    is_stage = isinstance(target, jax.stages.Lowered | jax.stages.Compiled | jax.stages.Traced)
    if callable(target) and not is_stage:
        return from_function(variant, preparation)
    if is_stage or variant.plan is not None:
        return from_report(variant, explore_at_hand(target), preparation)
    return from_program(variant, load(target), {}, preparation, given=variant.args)
