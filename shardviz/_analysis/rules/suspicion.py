"""What a rule yields. Whether it is worth a finding, and how severe, is for the judge to say."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from ..._compile.change import Change
from ..._model import Op, Sharding, Source, Value
from ..collectives import Collective
from ..transfers import Transfer
from .thresholds import BY_SHARE, Gate

# A compiled module alone has no transfers, only its collectives.
Moved = Transfer | Collective
# In a message, the judge replaces this with the bytes that it charges to the suspicion.
COST = "\N{OBJECT REPLACEMENT CHARACTER}"


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Where a fault is, what a cure would save, and the changes to try."""

    # The ops and values to light up. The first is the one to look at.
    subjects: Sequence[Op | Value] = ()
    # What a cure would save: these transfers, the copies of these ops' work, and `held` bytes at the peak.
    transfers: Sequence[Moved] = ()
    repeated: Sequence[Op] = ()
    # And the time that these ops wait for memory.
    unfused: Sequence[Op] = ()
    held: int = 0
    # The share of those seconds that a cure would really save. It is 0 where the estimate takes the cure for granted.
    saved: float = 1
    gate: Gate = BY_SHARE
    # The constraints, arguments and results that a cure would change, and the mesh axes concerned.
    culprits: Sequence[Op | Value] = ()
    axes: Sequence[str] = ()
    # For those culprits where the rule can tell: the sharding to try.
    wanted: Mapping[Op | Value, Sharding] = field(default_factory=dict)
    # Where the cure is no sharding: the one change to try.
    change: Change | None = None
    # Whether the advice is only to try other specs, so that it says nothing once those have been tried.
    is_about_specs: bool = False


@dataclass(frozen=True)
class Suspicion(Evidence):
    """The evidence at one place, with the words for it."""

    message: str
    advice: str
    # The things whose source lines to name, the first one first.
    lines: Sequence[Op | Value | Source | None]
    # The names of the arguments and results concerned.
    values: Sequence[str] = ()
    _: KW_ONLY
    # By default its rule's title, and the bytes that it holds or else moves.
    title: str = ""
    cost: int = 0
    # It is dropped if a better explanation has taken this, or by default all its transfers.
    about: Value | Transfer | None = None
    # A rule's suspicions are held against their gates in batches. By default a batch is all that have one gate.
    batch: Hashable = None
    # Suspicions with one cause are folded into one finding, whatever their kinds. By default the cause is the line.
    cause: Hashable = None


Suspicions = Iterator[Suspicion]
