"""What a comparison found. Plain data: it holds no array of the user's and no device memory."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._analysis.cost.estimate import Estimate
from .._compile.hardware import Hardware
from .._profile.profile import Profile
from .._report.core import ReportCore
from .._words import clipped, duration
from .measuring.statistics import Ratio

if TYPE_CHECKING:
    from .._report.core import Report

AGREEING = ("identical", "rounding")
# For outputs that hold too few numbers to compare, or whose check could have shown no mistake.
NOT_COMPARED = "not compared"
# The type of the one `Output` of a variant that returns no array.
NO_ARRAY = "None"
# From the best to the worst.
VERDICTS = (*AGREEING, NOT_COMPARED, "different")
# A check that would pass an output which is wrong by more than this fraction is too coarse.
COARSEST_RESOLUTION = 0.1


class HeatMap(NamedTuple):
    """The largest error in each block. Columns are the last dimension, and rows all the others."""

    errors: NDArray[np.float64]
    rows_per_cell: int
    columns_per_cell: int


@dataclass(eq=False)
class Output:
    """One array of a variant's result, against the same array of the first variant. See `Result.outputs`.

    Attributes:
        name: Its path in the result, such as `result['loss']`.
        verdict: `"identical"`, `"rounding"`, `"not compared"` or `"different"`.
        reason: The verdict in words, with the figures that decided it.
        absolute_error: The largest difference of an element.
        relative_error: The largest difference of an element, against that element's size.
        index: Where the largest absolute error is, or the first NaN or infinity that does not match.
        devices: The ids of the devices that hold that element.
        nan_mismatches: The number of elements that are NaN on one side only.
        infinity_mismatches: The number of infinite elements that do not match.
        resolution: If it differs by rounding: by what fraction all its elements would have had to be off to be
            called different. Otherwise `None`.

    Examples:
        >>> a = jnp.array([1.0, 2.0, -3.0])
        >>> [output] = sv.compare({"old": (jnp.abs, (a,)), "new": (jnp.positive, (a,))}, budget=0)["new"].outputs
        >>> output.verdict, output.index, output.absolute_error
        ('different', (2,), 6.0)
    """

    name: str
    type: str
    shape: tuple[int, ...] = ()
    verdict: str = "identical"
    reason: str = ""
    absolute_error: float = 0.0
    relative_error: float = 0.0
    index: tuple[int, ...] | None = None
    devices: tuple[int, ...] = ()
    expected: complex | None = None
    actual: complex | None = None
    differing: int = 0
    nan_mismatches: int = 0
    infinity_mismatches: int = 0
    nans_in_both: int = 0
    # The relative error that rounding may cause here. None where values must be equal.
    tolerance: float | None = None
    resolution: float | None = None
    # Devices whose copy is not that of the first device that holds the same tile.
    disagreeing_devices: tuple[int, ...] = ()
    heat_map: HeatMap | None = field(default=None, repr=False)

    @property
    def replicas_agree(self) -> bool:
        return not self.disagreeing_devices

    @property
    def is_too_coarse(self) -> bool:
        """Whether rounding moves it so far that its check could have shown only a gross mistake."""
        return self.resolution is not None and self.resolution > COARSEST_RESOLUTION


@dataclass(eq=False, repr=False)
class Result:
    """How one variant of a `Comparison` did. If it failed, `error` says why, and `verdict` and `seconds` are `None`.

    Attributes:
        outputs: Each array of its result, against the first variant's.
        samples: The seconds of each timed call.
        ratio: Its time over the first variant's.
        compile_seconds: The time of XLA's compile, without tracing. `None` for a report or a `Compiled`, which was
            compiled before.
        profile: Where the time of one call went. `None` if it was not profiled.
        error: Why it failed, or `None`.
        notes: What else you should know, such as that random numbers stood in for its inputs.

    Examples:
        >>> result = sv.compare({"bad": (jnp.dot, (jnp.ones(2), jnp.ones(3)))}, budget=0)["bad"]
        >>> result.verdict, "contracting dimensions" in result.error
        (None, True)
    """

    name: str
    core: ReportCore | None = None
    error: str | None = None
    outputs: list[Output] = field(default_factory=list)
    compile_seconds: float | None = None
    samples: list[float] = field(default_factory=list)
    ratio: Ratio | None = None
    profile: Profile | None = None
    backend: str = ""
    device_count: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def report(self) -> "Report | None":
        """The report of the executable that ran.

        Examples:
            >>> sv.compare({"tanh": (jnp.tanh, (jnp.ones(8),))}, budget=0)["tanh"].report.collectives
            []
        """
        return self.core.public if self.core else None

    @property
    def verdict(self) -> str | None:
        """How its numbers compare with the first variant's: the worst verdict of its outputs. `None` if it failed.

        From best to worst: `"identical"`; `"rounding"`; `"not compared"`, where most elements are NaN or
        rounding would hide even a large mistake; and `"different"`.

        Examples:
            >>> negative = -jnp.ones(8)  # Both functions give only NaNs.
            >>> sv.compare({"log": (jnp.log, (negative,)), "sqrt": (jnp.sqrt, (negative,))}, budget=0)["sqrt"].verdict
            'not compared'
        """
        verdicts = (output.verdict for output in self.outputs)
        return None if self.error else max(verdicts, key=VERDICTS.index, default="identical")

    @property
    def replicas_agree(self) -> bool | None:
        """Whether the devices that should hold the same numbers do. `None` if it failed.

        Examples:
            >>> no_psum = jax.shard_map(jnp.sum, mesh=mesh, in_specs=P("data"), out_specs=P(), check_vma=False)
            >>> sv.compare({"sum": (no_psum, (jnp.arange(8.0),))}, budget=0)["sum"].replicas_agree
            False
        """
        return None if self.error else all(output.replicas_agree for output in self.outputs)

    @property
    def seconds(self) -> float | None:
        """The median time of one call. `None` if it was not timed.

        Examples:
            >>> sv.compare({"tanh": (jnp.tanh, (jnp.ones(8),))}, budget=0.01)["tanh"].seconds > 0
            True
        """
        return float(np.median(self.samples)) if self.samples else None

    @property
    def spread(self) -> tuple[float, float] | None:
        """The quartiles: half of the calls took between these two times. `None` if it was not timed.

        Examples:
            >>> result = sv.compare({"tanh": (jnp.tanh, (jnp.ones(8),))}, budget=0.01)["tanh"]
            >>> result.spread[0] <= result.seconds <= result.spread[1]
            True
        """
        if not self.samples:
            return None
        low, high = np.quantile(self.samples, [0.25, 0.75])
        return float(low), float(high)

    @property
    def hardware(self) -> Hardware | None:
        """The accelerators that it ran on, if shardviz has their figures."""
        return self.core.hardware if self.core and self.backend not in ("", "cpu") else None

    @property
    def estimate(self) -> Estimate | None:
        """What shardviz predicts for the accelerators that it ran on, to set beside `seconds`. `None` on other devices.

        Examples:
            >>> sv.compare({"tanh": (jnp.tanh, (jnp.ones(8),))}, budget=0)["tanh"].estimate is None  # It ran on the CPU.
            True
        """
        estimate = self.core.estimate if self.core and self.hardware else None
        return estimate if estimate and estimate.seconds is not None else None

    def __repr__(self) -> str:
        if self.error:
            return f"Result({self.name}: failed: {clipped(self.error.splitlines()[0], 200)})"
        replicas = "" if self.replicas_agree else "replicas disagree"
        facts = [
            self.verdict,
            replicas,
            duration(self.seconds) if self.samples else "",
            str(self.ratio or ""),
        ]
        return f"Result({self.name}: {', '.join(filter(None, facts))})"
