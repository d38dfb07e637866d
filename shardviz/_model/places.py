"""How a change names a spec that is written inside a function."""

from .sharding import Sharding
from .source import Frame

# Where the user wrote a constraint: its own call, and as many of the calls around it as tell it from the others.
Site = tuple[Frame, ...]
# An argument of a `shard_map` by its shape, or a result by its rank, with the spec that it has.
MappedArray = tuple[tuple[int, ...] | int, Sharding]
