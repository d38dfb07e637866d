"""See what the compiler did with a JAX program's shardings, and why.

What this module lists is the whole public API. The subpackages are private.
"""

from ._devices import simulate_devices
from ._errors import ShardvizError
from ._magics import load_ipython_extension
from ._report.explore import explore
from ._report.report import Report
from ._report.run_passes import run_passes
from ._report.step import Step
from ._serialize import serialize
from ._stage import assign_stages, stage
from .analysis.collectives import Collective
from .analysis.findings import Finding
from .execute.compare import compare
from .execute.comparison import Comparison
from .execute.run import run
from .model import Mesh, Op, Program, Sharding, Source, Value
from .read.load import load
from .read.notation import parse_sharding
from .views.difference import diff
from .views.show import show

__all__ = [
    "Collective",
    "Comparison",
    "Finding",
    "Mesh",
    "Op",
    "Program",
    "Report",
    "Sharding",
    "ShardvizError",
    "Source",
    "Step",
    "Value",
    "assign_stages",
    "compare",
    "diff",
    "explore",
    "load",
    "load_ipython_extension",
    "parse_sharding",
    "run",
    "run_passes",
    "serialize",
    "show",
    "simulate_devices",
    "stage",
]
