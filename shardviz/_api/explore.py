"""`sv.explore`."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._report.load import Loadable
from .._report.start import simulated_hardware, start_report
from .report import Report

if TYPE_CHECKING:
    from jax.export import Exported
    from jax.stages import Compiled, Lowered, Traced

# A compile that takes longer goes on behind the first picture, and so does that of a program with more ops.
_PATIENCE_SECONDS = 2.0
_QUICK_OPS = 1500


def explore(
    target: "Callable[..., Any] | Traced | Lowered | Compiled | Exported | Loadable",
    /,
    *args: Any,
    **kwargs: Any,
) -> Report:
    """Compiles a program, and reports what the compiler did with its shardings. It never runs the program.

    The report says whether the program fits in memory, how long a call takes, which devices exchange what, and
    what looks wrong. It is for the hardware that `simulate_devices` named, or for the accelerators that the
    arguments are on. Print it for a summary. As the value of a notebook cell it is the interactive explorer.

    A function is jitted if it is not already. So jit it yourself if it has static arguments, donates some, or
    has `in_shardings` or `out_shardings`.

    Args:
        target: A function; JAX's `Traced`, `Lowered`, `Compiled` or `Exported`; a folder that `--xla_dump_to`
            or `jax.profiler.trace` wrote; or anything else that `load` takes.
        *args: What the function would be called with. A `jax.ShapeDtypeStruct` with a `sharding` stands for an
            array and takes no memory, so a model of any size can be explored.
        **kwargs: The function's keyword arguments. For a file or a folder, `module=` as in `load`.

    Returns:
        The report. A large program may still be compiling, and whatever needs the result waits for it.

    Examples:
        Eight layers whose weights are split by layer, which is a mistake. The examples in all other docstrings
        go on from this one.

        >>> import jax, jax.numpy as jnp, shardviz as sv
        >>> from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
        >>> sv.simulate_devices(8, hardware="tpu-v5e")
        >>> mesh = jax.make_mesh((8,), ("data",), axis_types=(AxisType.Auto,))
        >>> rows = NamedSharding(mesh, P("data"))
        >>> x = jax.ShapeDtypeStruct((8192, 1024), jnp.bfloat16, sharding=rows)
        >>> stack = jax.ShapeDtypeStruct((8, 1024, 1024), jnp.bfloat16, sharding=rows)
        >>> def forward(x, stack):
        ...     return jax.lax.scan(lambda h, w: (jnp.tanh(h @ w), None), x, stack)[0]
        >>> report = sv.explore(forward, x, stack)
        >>> report.memory.fits
        True
        >>> report.findings[0].title
        'A loop walks a dimension that is split'
    """
    report = start_report(target, args, kwargs, simulated_hardware())
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with report.stages.cancelled_on_interrupt():
        if len(report.program.ops) <= _QUICK_OPS:
            report.compile.wait(max(0.0, deadline - time.monotonic()))
    return report.public
