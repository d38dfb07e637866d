"""See what the compiler did with a JAX program's shardings, and why.

What this module lists is the whole public API. The subpackages are private.
"""

from ._devices import simulate_devices
from ._errors import ShardvizError
from ._report.explore import explore
from ._report.report import Report
from ._report.run_passes import run_passes
from ._report.step import Step
from .model import Mesh, Op, Program, Sharding, Source, Value
from .read.load import load
from .read.notation import parse_sharding

__all__ = [
    "Mesh",
    "Op",
    "Program",
    "Report",
    "Sharding",
    "ShardvizError",
    "Source",
    "Step",
    "Value",
    "explore",
    "load",
    "parse_sharding",
    "run_passes",
    "simulate_devices",
]
