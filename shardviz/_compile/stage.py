"""The points that a compile passes."""

from enum import IntEnum


class Stage(IntEnum):
    """How far a compile has come. Each stage needs those before it."""

    # The module is HLO, as XLA hands it to Shardy.
    CONVERTED = 1
    # Shardy has the module in its own dialect, and starts to propagate.
    IMPORTED = 2
    # Every value has its sharding.
    PROPAGATED = 3
    # The program is that of one device, with collectives in their true dtypes and nothing fused.
    PARTITIONED = 4
    # Collectives are merged and hoisted, ops are fused and scheduled, and buffers are assigned.
    OPTIMIZED = 5
    # Code is generated, or the compiler has said why it cannot be.
    FINISHED = 6
