"""Worker task: cuts an unrolled model down to its first few layers, so that a trial of it compiles quickly.

The result computes nonsense, and is never run. It has the same arguments, results, lines and shardings.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

from .._words import without_numbers
from .locations import Places
from .modules import bytecode, ops_named, parse_module

_KEPT_LAYERS, _FEWEST_LAYERS = 3, 12
# Ops that come once in each layer are at least this share of a model.
_ONCE_A_LAYER = 0.1


def folded(payload: bytes) -> bytes | None:
    """The module with fewer layers, or None if it has no long run of like ones.

    Ops are alike if they have one place in the source and the same types. Of each sort the first stay, which in the
    backward pass are those of the last layers. What read another then reads the one that is as far from the end.
    """
    module, places = parse_module(payload), Places()
    blocks = [block for op in ops_named(module) for region in op.regions for block in region.blocks]
    ops = [op.operation for op in max(blocks, key=lambda block: len(block.operations)).operations]
    alike: dict[Hashable, list[Any]] = defaultdict(list)
    for op in ops:
        name, frames = places.of(op.location)
        types = tuple(value.type for value in (*op.operands, *op.results))
        alike[op.name, without_numbers(name), frames, types].append(op)
    shares = Counter(len(own) for own in alike.values() for _ in own)
    counts = [
        count
        for count, total in shares.items()
        if count >= _FEWEST_LAYERS and total >= _ONCE_A_LAYER * len(ops)
    ]
    if not counts:
        return None
    gone = set()
    for own in alike.values():
        width = round(len(own) / min(counts))
        for position in range(width * _KEPT_LAYERS, len(own)) if width else ():
            from_end = (len(own) - 1 - position) % (width * _KEPT_LAYERS)
            for old, new in zip(own[position].results, own[width * _KEPT_LAYERS - 1 - from_end].results):
                old.replace_all_uses_with(new)
            gone.add(own[position])
    for op in [op for op in reversed(ops) if op in gone]:
        op.erase()
    return bytecode(module)
