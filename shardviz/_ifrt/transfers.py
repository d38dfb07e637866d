from collections import Counter
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from .._model import Op, Value
from .._model.types import bits_of
from .arrays import IfrtArray
from .program import IfrtProgram

Traffic = Counter[tuple[int, int]]


@dataclass(frozen=True)
class MeshTransfer:
    """One array that a copy or a reshard moves."""

    op: Op
    source: Value
    target: Value
    # Bytes by sender and receiver, in device ids. None where a sharding or a size is unknown.
    traffic: Traffic | None

    @property
    def estimated(self) -> bool:
        """A copy goes shard by shard. For a reshard the runtime chooses which replica sends."""
        return self.op.role == "reshard-arrays"

    @property
    def bytes(self) -> int | None:
        """What crosses from one device to another."""
        if self.traffic is None:
            return None
        return sum(size for (sender, receiver), size in self.traffic.items() if sender != receiver)


def transfers(program: IfrtProgram) -> list[MeshTransfer]:
    """Each array that the program's copies and reshards move."""
    # Microbatches move arrays of the same types many times.
    traffic = cache(partial(_traffic, program))
    return [
        MeshTransfer(op, source, target, traffic(op.role, program.arrays[source], program.arrays[target]))
        for op in program.ops
        if op.role in ("copy-arrays", "reshard-arrays")
        for source, target in zip(program.data(op.operands), program.data(op.results))
    ]


def _traffic(program: IfrtProgram, role: str, source: IfrtArray, target: IfrtArray) -> Traffic | None:
    """The bytes that a copy or a reshard sends, by sender and receiver."""
    bits = bits_of(source.type.dtype)
    if not source.sharding or not target.sharding or bits is None or source.type.elements() is None:
        return None
    if role == "copy-arrays":
        sizes = {device: int(np.prod(tile[:, 1] - tile[:, 0])) for device, tile in _tiles(source).items()}
        elements = Counter({pair: sizes[pair[0]] for pair in zip(source.devices, target.devices)})
    else:
        elements = _resharded(source, target)
    traffic: Traffic = Counter()
    for pair, count in elements.items():
        sender, receiver = program.device_ids(pair)
        traffic[sender, receiver] += -(-count * bits // 8)
    return +traffic


def _tiles(array: IfrtArray) -> dict[int, np.ndarray]:
    """For each device, the start and the end of its part in each dimension."""
    assert array.sharding
    shape = [size or 0 for size in array.type.shape or ()]
    return {
        device: np.array([part.indices(size)[:2] for part, size in zip(parts, shape)], np.int64).reshape(
            -1, 2
        )
        for device, parts in array.sharding.device_slices(shape).items()
    }


def _resharded(source: IfrtArray, target: IfrtArray) -> Traffic:
    """The least that must move. A device keeps what it has, and replicas take turns to send the rest."""
    assert source.sharding and target.sharding
    mesh, tiles = source.sharding.mesh, _tiles(source)
    # Each partial sum is needed, so devices are replicas only if they hold the same one.
    parts = mesh.index_along((*source.sharding.axes, *source.sharding.unreduced)).tolist()
    holders: dict[int, list[int]] = {}
    for device, part in zip(mesh.device_ids, parts):
        holders.setdefault(part, []).append(device)
    groups = list(holders.values())
    held = np.stack([tiles[group[0]] for group in groups])
    elements: Traffic = Counter()
    turns: Counter[int] = Counter()
    for receiver, wanted in _tiles(target).items():
        overlap = np.minimum(held[..., 1], wanted[:, 1]) - np.maximum(held[..., 0], wanted[:, 0])
        counts = overlap.clip(min=0).prod(axis=1)
        for index in np.flatnonzero(counts).tolist():
            group = groups[index]
            sender = receiver if receiver in group else group[turns[index] % len(group)]
            turns[index] += sender != receiver
            elements[sender, receiver] += int(counts[index])
    return elements
