"""Every number that decides a finding, with its reason.

First come the sizes from which the judge admits a suspicion, and then the ratios by which rules recognise a pattern.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

KiB, MiB, GiB = 2**10, 2**20, 2**30


class Least(NamedTuple):
    """The least that a batch of suspicions must come to, in all of these at once."""

    # Shares: of the step's time, and of one device's arithmetic, peak memory and inputs.
    step: float = 0
    arithmetic: float = 0
    peak: float = 0
    inputs: float = 0
    bytes: int = 0
    flops: int = 0
    seconds: float = 0
    # Whether the program must be too large for the hardware.
    no_room: bool = False


@dataclass(frozen=True, eq=False)
class Gate:
    """A suspicion is a problem from any of `problem`, or else a note from any of `note`. Otherwise it is dropped."""

    problem: Sequence[Least] = (Least(),)
    note: Sequence[Least] = ()
    # For a harm that is not in bytes: the share that it ranks as, and keeps its severity however small it is.
    ranks_as: float | None = None
    # Whether all its places are one mistake, on whatever lines.
    is_said_once: bool = False
    # Whether its advice is sure to work, with no trial.
    is_sure: bool = False


# After folding, a finding is weighed by its largest share. Below the first it is only a note, and below the second
# it is lost in what fusion and scheduling vary by.
PROBLEM_SHARE, NOTE_SHARE = 1 / 16, 1 / 256
# Nobody reads more entries of one kind.
MOST_OF_A_KIND = 3

BY_SHARE = Gate()
ONLY_A_NOTE = Gate((), [Least()])
# No saving matters beside a wrong result.
WRONG_RESULT = Gate(ranks_as=2)
# Nothing else matters before the job starts.
DOES_NOT_START = Gate(ranks_as=1, is_sure=True)
# A large cause of not fitting comes before the fact itself.
DOES_NOT_RUN = Gate(ranks_as=1 / 4)
MAY_NOT_RUN = Gate((), [Least()], ranks_as=1 / 4)
# A wait or a recompile is a problem, but no share says how large, so it is the last of them.
DELAY = Gate(ranks_as=PROBLEM_SHARE)
DRIFT = Gate(ranks_as=PROBLEM_SHARE, is_said_once=True)
# A model rounds in every matmul or in none, and mostly on purpose.
ROUNDING = Gate((), [Least()], ranks_as=0, is_said_once=True, is_sure=True)

# Memory. A GiB matters on a real device whatever else it holds. Under a MiB, what could be meant is left alone.
LARGE, _SMALL = GiB, MiB
_MUCH_MEMORY = Least(bytes=_SMALL, peak=1 / 4)
_NO_ROOM = [Least(bytes=LARGE), Least(no_room=True)]
# Copying a whole cache to write one row is a mistake at nearly any size, once the cache is much of the program.
COPIED_CACHE = Gate([Least(bytes=64 * KiB, peak=1 / 4)], is_said_once=True)
# Small programs seldom donate, and need not.
KEPT_STATE = Gate(_NO_ROOM, [_MUCH_MEMORY], is_said_once=True)
# Small programs often pass a batch or a table whole, to split it inside.
PASSED_WHOLE = Gate([_MUCH_MEMORY])
# Whole weights are data parallelism's design, while they fit.
WHOLE_WITHOUT_ROOM = Gate([Least(no_room=True, peak=1 / 8)])
# A sharding rule may pass over a few leaves on purpose. Tensor parallelism often does over the embedding and the head.
MISSED_LEAVES = Gate([Least(bytes=_SMALL, inputs=1 / 2), Least(bytes=LARGE, peak=1 / 8)])
MISSED_BY_TENSOR_AXIS = Gate([Least(bytes=4 * _SMALL, inputs=1 / 2), Least(bytes=LARGE, peak=1 / 8)])
# A small result is whole so that it can be read. Splitting it two ways saves half.
WHOLE_RESULT = Gate([Least(bytes=_SMALL // 2, peak=1 / 10)])
# Holding what was gathered saves gathering it again, which is a fair trade while there is room.
GATHERED_EARLY = Gate([Least(bytes=LARGE, peak=PROBLEM_SHARE)], [Least()])
SAVED_WEIGHTS = Gate(
    [_MUCH_MEMORY._replace(bytes=LARGE), _MUCH_MEMORY._replace(no_room=True)], [_MUCH_MEMORY]
)
SAVED_ACTIVATIONS = Gate([_MUCH_MEMORY])

# Time. Less than a quarter of the step may be the price of a plan that is good as a whole.
MUCH_OF_THE_STEP = 1 / 4
MAYBE_MEANT = Gate([Least(step=MUCH_OF_THE_STEP)])
COSTLY_EMBEDDING = Gate([Least(step=MUCH_OF_THE_STEP, bytes=_SMALL)])
# What no rule explains is named from this share of the estimated step, and this many seconds. It is a problem from the
# second share, unless it is of a sort that good plans have too, such as a sum or the gathering of weights.
LARGE_COST, LARGE_ODD_COST = Least(step=MUCH_OF_THE_STEP, seconds=1e-3), 1 / 3
# Narrowing what is gathered must at least save this share of it.
NARROWER = 0.4
# A fused attention kernel has a price: few masks, few types, and on a TPU a `shard_map`. So the scores must be large.
SCORES = Gate(
    [Least(bytes=256 * MiB, peak=1 / 4), Least(bytes=256 * MiB, step=MUCH_OF_THE_STEP)], is_said_once=True
)
# Nothing is wrong with a program that a setting would speed up. The setting lengthens the compile, so the gain must
# be this share of the step, and this many seconds.
BETTER_SETTING, WORTH_A_SETTING = Gate((), [Least()], ranks_as=NOTE_SHARE), Least(step=1 / 10, seconds=1e-3)
# Reordering a mesh changes every collective, so it must promise a clear gain.
REORDERED_MESH = Gate([Least(step=1 / 8)])
# Most plans repeat a little, such as a router's matmul. In a program of real size, a small share counts too.
REPEATED = Gate([Least(arithmetic=1 / 3), Least(seconds=1e-4)])
# A toy program often leaves a whole mesh axis unused, and a small tensor-parallel model its head whole.
REPEATED_ON_UNUSED_AXIS = Gate([size._replace(flops=2**24) for size in REPEATED.problem])
REPEATED_ON_TENSOR_AXIS = Gate([size._replace(flops=2**30) for size in REPEATED.problem])

# Patterns. A halo is the edge of a tile. It is less than this share of the smaller tile, or of the larger.
HALO_OF_SMALLER, HALO_OF_LARGER = 1 / 2, 1 / 8
# How many times the bytes of the other way an operand must move. Weights get more slack, most of all in training,
# because people try FSDP out with a small batch.
TIMES_THE_BYTES = {"activation": 4, "weight": 8, "weight in training": 32, "other layout": 2}
# A transfer of at least this share of another at the same call moves the same array, or its gradient.
LIKE_SIZE = 1 / 2
# A slice of an array that was padded to this many times its size is a window, not a tile.
PADDED_FOR_A_WINDOW = 1.5
# A lookup of less than this share of a table's tile fetches a few rows, which costs little.
FEW_ROWS = 1 / 2
# A write of at most this share of an array is a cache's.
SMALL_WRITE = 1 / 8
# An array this many times the size of the arguments, or of the largest sum, is no mere activation or update.
FAR_LARGER = 4
# Running a layer takes its own gathered arrays, and the next layer's if gathering is to overlap.
GATHERED_AT_ONCE = 2
# Attention's scores are of two sequences at least this long, and this many times the size of the queries and the keys.
LONG_SEQUENCE, SCORES_TO_OPERANDS = 512, 4
