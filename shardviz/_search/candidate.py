"""`Candidate`: one entry of a ranking."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .._errors import ShardvizError
from .._lazy import once
from .._report.core import ReportCore
from .._report.costs import NOTICEABLE
from .._words import byte_size, duration
from .patching.patch import Patch
from .patching.patched import Patched
from .trials import Trial

if TYPE_CHECKING:
    from .._report.core import Report


@dataclass(eq=False, repr=False)
class Candidate:
    """One entry of a `Ranking`: a combination of a sweep, or a plan of a search.

    Attributes:
        name: A label that no other candidate of the ranking has.
        choices: For a sweep, the keywords that `build` got. For a search, the `"mesh"`, the `"specs"` of
            arguments and results, and the `"constraints"` by their place in the source.
        text: The candidate as code to paste.

    Examples:
        >>> good, bad = sv.sweep(report.on, hardware=["tpu-v5p", "h1000"])
        >>> print(good.report.hardware.name, bad.error)
        tpu-v5p 'h1000' is not known hardware. ...
    """

    name: str
    choices: dict[str, Any] = field(default_factory=dict)
    text: str = ""
    trial: Trial = field(default_factory=Trial)

    @property
    def core(self) -> ReportCore | None:
        return self.trial.report

    @property
    def report(self) -> "Report | None":
        """What the compiler did with it. `None` if it failed.

        Examples:
            >>> sv.sweep(report.on, hardware=["tpu-v5p"]).best.report.hardware.name
            'tpu-v5p'
        """
        return self.core.public if self.core else None

    @once
    def _patched(self) -> Patched | None:
        """For a plan of a search, what finds its patch."""
        return Patched(self.core) if self.core and self.core.change and "specs" in self.choices else None

    @property
    def patch(self) -> str | None:
        """For a plan of a search, the edit of your files that gives it, as `fix.patch` is. Otherwise `None`.

        Examples:
            >>> sv.sweep(report.on, hardware=["tpu-v5p"]).best.patch is None
            True
        """
        patch = self.confirmed_patch
        return patch.diff if patch and patch.has_only_files else None

    @property
    def can_be_patched(self) -> bool:
        return self._patched is not None

    @property
    def confirmed_patch(self) -> Patch | None:
        """The plan's own figures are promised, so the patch must have just those."""
        if not (self._patched and self.core and (patch := self._patched.patch())):
            return None
        growth = patch.report.costs.growth(self.core.costs)
        return patch if all(abs(share) <= 2 * NOTICEABLE for share in growth.values()) else None

    @property
    def why_no_patch(self) -> str:
        why = self._patched.why_not if self._patched else ""
        return why or "There is no patch, because no edit gave this plan's figures."

    @property
    def error(self) -> str | None:
        """Why it failed, or `None`.

        Examples:
            >>> print(sv.sweep(report.on, hardware=["h1000"])[0].error)
            'h1000' is not known hardware. ...
        """
        if (error := self.trial.error) is None:
            return None
        # Our own errors are sentences already. Another library's need their type.
        return f"{type(error).__name__}: " * (not isinstance(error, ShardvizError)) + str(error).strip()

    @property
    def seconds(self) -> float | None:
        """The estimated time of one call. `None` with no hardware, or if it failed.

        Examples:
            >>> sv.sweep(report.on, hardware=["tpu-v5p"]).best.seconds < report.estimate.seconds
            True
        """
        return self.core.costs.seconds if self.core else None

    @property
    def peak(self) -> int | None:
        """The most bytes that one device needs. `None` if that is unknown.

        Examples:
            >>> best = sv.sweep(report.on, hardware=["tpu-v5p"]).best
            >>> best.peak == best.report.memory.peak
            True
        """
        return self.core.costs.peak if self.core else None

    @property
    def fits(self) -> bool | None:
        """Whether the peak is within the hardware's memory. `None` where that is unknown.

        Examples:
            >>> sv.sweep(report.on, hardware=[sv.Hardware("tpu-v5e", memory=8 * 2**20)])[0].fits
            False
        """
        return self.core.costs.fits if self.core else None

    @property
    def stopped_early(self) -> bool:
        """Whether its compile ended after partitioning, as a search does with all but the finalists.

        Its peak is then an estimate. Its collectives are not yet merged, so a program of many small ones looks slower
        than it is.

        Examples:
            >>> sv.sweep(report.on, hardware=["tpu-v5p"]).best.stopped_early
            False
        """
        stages = self.core.stages if self.core else None
        return bool(stages and stages.lowering and not stages.dumps().last)

    def __repr__(self) -> str:
        if self.core is None:
            return f"Candidate({self.name}: failed)"
        return f"Candidate({self.name}: {duration(self.seconds)}, peak {byte_size(self.peak)})"


def rank(candidate: Candidate, work: float = 1) -> tuple[int, float, float]:
    """A key that sorts candidates by their costs, with those that failed last."""
    return candidate.core.costs.rank(work) if candidate.core else (3, 0, 0)


def work_of(candidates: Iterable[Candidate]) -> dict[Candidate, float]:
    """The useful FLOPs of one call on all devices, where the candidates do different work. Otherwise it is empty.

    Candidates whose arguments have the same shapes do the same work. It is the least that any of them computes, so
    that recomputing counts for nothing.
    """
    groups: dict[Hashable, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        if candidate.core:
            program = candidate.core.program
            shapes = Counter(value.shape for value in (*program.inputs, *program.unused))
            groups[frozenset(shapes.items())].append(candidate)
    work = {c: min(_useful_flops(other) for other in group) for group in groups.values() for c in group}
    least, most = min(work.values(), default=0), max(work.values(), default=0)
    return work if least and most > least * (1 + NOTICEABLE) else {}


def _useful_flops(candidate: Candidate) -> float:
    """The FLOPs of all devices, less those that several of them repeat. It is 0 if they are unknown."""
    assert candidate.core
    cost = candidate.core.analysis.cost
    return (cost.total.flops - cost.total.wasted_flops) * candidate.core.program.device_count if cost else 0
