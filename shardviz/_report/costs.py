"""What one call of a program costs, and the one definition of "better" for fixes, search and baselines."""

import math
from dataclasses import dataclass
from typing import Any

from .._analysis.cost.estimate import Estimate
from .._compile.hardware import Hardware

# A smaller change is within what fusion and scheduling vary by.
NOTICEABLE = 0.01
# A gain may cost this much more of something else. Beyond that it is a trade, which the user must weigh.
BEARABLE = 0.1
# Against time, how much it counts to halve memory that can be spared, and memory that lacks.
_SPARE_MEMORY, _LACKING_MEMORY = 0.1, 2
# Two plans share most of their errors. Each part in which they differ may be off by this share of the difference.
_DOUBT = 0.25


def are_tied(one: Estimate, other: Estimate, scale: float = 1) -> bool:
    """Whether the errors of two estimates could turn their order round. `scale` brings the other to the same work."""

    def parts(estimate: Estimate) -> list[float]:
        exposed = estimate.exposed or 0
        return [estimate.compute or 0, exposed, (estimate.communication or 0) - exposed]

    if one.seconds is None or other.seconds is None:
        return False
    doubt = _DOUBT * sum(abs(a - b * scale) for a, b in zip(parts(one), parts(other)))
    return abs(one.seconds - other.seconds * scale) <= doubt + 2 * NOTICEABLE * one.seconds


@dataclass(frozen=True)
class Costs:
    """The figures of one call on one device. One that is unknown is None."""

    seconds: float | None
    peak: int | None
    fits: bool | None
    wire_bytes: int | None
    flops: float | None
    input_bytes: int | None
    # The size of the collectives' results.
    traffic: int | None
    hardware: Hardware | None

    @property
    def is_over(self) -> bool:
        """Whether the peak is more than the hardware has, if only by an estimate."""
        return not self.fits and None not in (self.peak, self.hardware)

    def growth(self, before: "Costs") -> dict[str, float]:
        """How time and memory have grown, each as a share of the larger side, so from -1 to 1.

        With no hardware there is no time, and wire bytes and FLOPs stand for it.
        """
        names = ("seconds", "peak") if before.hardware else ("wire_bytes", "flops", "peak")
        pairs = {name: (getattr(before, name), getattr(self, name)) for name in names}
        return {
            n: (new - old) / (max(old, new) or 1) for n, (old, new) in pairs.items() if None not in (old, new)
        }

    def gain(self, before: "Costs", for_memory: bool = False) -> float:
        """How much better this is, or minus infinity if it is not.

        With hardware it is the logarithm of the speed-up, and memory counts for little unless it lacks or is what the
        change is for. Then a lower peak is worth any time. With no hardware, a figure must fall and none grow unbearably.
        """
        growth = self.growth(before)
        if before.fits and self.is_over:
            return -math.inf
        frees_memory = (for_memory or before.is_over) and growth.get("peak", 0) < -NOTICEABLE
        if before.hardware and before.seconds and before.peak and self.seconds and self.peak:
            room = before.hardware.usable_memory
            lacking = math.log(max(room, before.peak) / max(room, self.peak))
            spare = math.log(before.peak / self.peak) * (1 if for_memory else _SPARE_MEMORY)
            total = math.log(before.seconds / self.seconds) + _LACKING_MEMORY * lacking + spare
            return total if frees_memory or (total > 0 and min(growth.values()) < -NOTICEABLE) else -math.inf
        total = -sum(growth.values())
        bearable = all(g <= BEARABLE or (name == "peak" and g < total) for name, g in growth.items())
        is_better = bearable and min(growth.values(), default=0) < -NOTICEABLE
        return total if frees_memory or is_better else -math.inf

    def scaled(self, before: "Costs", after: "Costs") -> "Costs":
        """These costs after a change that takes a model with fewer layers, and all the arguments, from one to the other."""

        def grown(name: str) -> Any:
            own, old, new = (getattr(costs, name) for costs in (self, before, after))
            return None if None in (own, old, new) else own * new / old if old else own + new

        own, old, new = ((costs.peak or 0) - (costs.input_bytes or 0) for costs in (self, before, after))
        peak = (after.input_bytes or 0) + round(own * new / old if old > 0 else own) if self.peak else None
        fits = self.fits and (peak <= self.hardware.usable_memory if peak and self.hardware else None)
        seconds, wire_bytes, flops = map(grown, ("seconds", "wire_bytes", "flops"))
        return Costs(seconds, peak, fits, wire_bytes, flops, after.input_bytes, None, self.hardware)

    def is_as_good_as(self, other: "Costs") -> bool:
        """Whether taking this for the other loses no time to speak of, and only memory that can be spared."""
        if bool(self.fits) != bool(other.fits):
            return bool(self.fits)
        growth = self.growth(other)
        spare = BEARABLE if self.fits else NOTICEABLE
        return "peak" in growth and all(
            g <= (spare if n == "peak" else NOTICEABLE) for n, g in growth.items()
        )

    def rank(self, work: float = 1) -> tuple[int, float, float]:
        """A key that sorts those that fit by their time for a unit of work, then those of unknown size, then the rest."""
        seconds = math.inf if self.seconds is None else self.seconds / work
        if self.fits is None and not self.is_over:
            return 1, seconds, math.inf if self.wire_bytes is None else self.wire_bytes / work
        return (0, seconds, self.peak or 0) if self.fits else (2, self.peak or 0, seconds)
