"""The public result of the rules."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..._lazy import once
from ..._model import Source
from .suspicion import Evidence

if TYPE_CHECKING:
    from ..._search.fixes.fix import Fix


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """One avoidable cost or wrong result, as in `report.findings`.

    Attributes:
        kind: Its sort, such as `"gathered-op"`. The manual explains each.
        severity: `"problem"` for a wrong result or a large share of the step or the memory, and otherwise `"note"`.
        title: One line on this kind of finding.
        message: What happened here, and what it costs.
        advice: What to try.
        sources: At most four lines of your code, with the one to look at first.
        values: The arguments and results concerned, by name.
        cost: Bytes on one device: moved in one call of the program, or held needlessly.
        count: The number of places that were folded into this finding.

    Examples:
        >>> [finding] = report.findings
        >>> finding.values, finding.cost / 2**20
        (('stack',), 16.0)
        >>> print(finding.advice)
        Leave dimension 0 whole and split one that the loop does not walk. ...
    """

    kind: str
    severity: str
    title: str
    message: str
    advice: str
    sources: tuple[Source, ...]
    values: tuple[str, ...]
    cost: int
    count: int = 1
    _evidence: Evidence = field(default_factory=Evidence)
    _find_fix: "Callable[[Finding], Fix | None] | None" = None

    @once
    def fix(self) -> "Fix | None":
        """A change that the compiler confirms as a cure, or `None` if it confirms none. Then see `advice`.

        The first use compiles several candidates, which takes a few times as long as the report did. The result
        has `patch`, the edit of your source, `text`, the change to read, and `report`, the program compiled with it.

        Examples:
            >>> print(report.findings[0].fix.text)
            stack = stack.update(sharding=jax.NamedSharding(mesh, jax.P(...)))
        """
        return self._find_fix(self) if self._find_fix else None

    def __str__(self) -> str:
        places = ", ".join(map(str, self.sources))
        return "\n".join(filter(None, [f"{self.severity}: {self.title}", self.message, places, self.advice]))

    def __repr__(self) -> str:
        return f"Finding({self.severity}: {self.kind}: {self.message})"
