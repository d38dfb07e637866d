"""The peak of a pipeline: the running atom's own peak, beside the arrays that wait on the same device."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from .._analysis.cost.memory import Buffer, MemoryUse
from .._compile.stages import Stages
from .._lazy import once
from .._model import Op, Value
from .program import IfrtProgram

# These make their results of their operands' own buffers.
_REGROUPING = ("assemble", "bitcast-arrays", "disassemble", "remap-arrays")


class _FullestDevice(NamedTuple):
    """The fullest device while one op runs."""

    bytes: int
    op: Op
    # The arrays on it, but for those of a running atom.
    waiting: list[Value]


class PipelineMemory(MemoryUse):
    """An estimate: the ops run one at a time in the order of the text, and an array goes after its last use."""

    def __init__(self, stages: Stages, pipeline: IfrtProgram, of_calls: Mapping[Op, MemoryUse]) -> None:
        super().__init__(stages)
        self._pipeline = pipeline
        self._of_calls = of_calls

    @once
    def _fullest(self) -> _FullestDevice | None:
        """The moment of the peak. None if the size of an array or the peak of an atom is unknown."""
        program = self._pipeline
        ops = program.entry.ops if program.entry else []
        calls = [op for op in ops if op.regions or op in program.callees]
        peaks = [self._of_calls[op].peak if op in self._of_calls else None for op in calls]
        if None in peaks or any(value.bytes() is None for value in program.arrays):
            return None
        return max(self._moments(ops), key=lambda moment: moment.bytes, default=None)

    def _moments(self, ops: list[Op]) -> Iterator[_FullestDevice]:
        """Yields the fullest device while each op runs."""
        program = self._pipeline
        last_use = {value: op for op in ops for value in (*op.results, *op.operands)}
        # The caller keeps what it has not donated.
        kept = {value for value in program.inputs if not value.is_donated}
        live = {value: self._devices(value) for value in program.data(program.inputs)}
        for op in ops:
            live |= {value: self._devices(value) for value in program.data(op.results)}
            atom = self._of_calls.get(op)
            reused = op.operands if op.role in _REGROUPING else []
            inside = {*op.operands, *op.results} if atom else set(reused)
            totals = Counter(dict.fromkeys(program.call_devices[op], atom.peak or 0) if atom else {})
            sizes: Counter[tuple[int, ...]] = Counter()
            for value, devices in live.items():
                sizes[devices] += 0 if value in inside else value.bytes() or 0
            for devices, size in sizes.items():
                totals.update(dict.fromkeys(devices, size))
            for device, size in totals.most_common(1):
                yield _FullestDevice(
                    size, op, [v for v, on in live.items() if device in on and v not in inside]
                )
            for value in (*op.operands, *op.results):
                if last_use[value] is op and value not in kept:
                    live.pop(value, None)

    def _devices(self, value: Value) -> tuple[int, ...]:
        """The devices whose memory an array takes. One on the host takes none."""
        array = self._pipeline.arrays[value]
        return () if (array.memory_kind or "").endswith("host") else array.devices

    @property
    def is_estimate(self) -> bool:
        return self._fullest is not None

    @once
    def peak(self) -> int | None:
        return self._fullest.bytes if self._fullest else None

    @once
    def at_peak(self) -> list[Buffer]:
        if not self._fullest:
            return []
        size, op, waiting = self._fullest
        found = list(map(self._buffer, waiting))
        if op in self._of_calls and size > sum(buffer.bytes for buffer in found):
            found += [replace(buffer, value=None, op=op) for buffer in self._of_calls[op].at_peak]
        return sorted(found, key=lambda buffer: -buffer.bytes)

    def _buffer(self, value: Value) -> Buffer:
        """Describes an array that waits between calls."""
        output = next((output for output in self._pipeline.outputs if output.inner is value), None)
        shape = value.sharding.shard_shape(value.shape) if value.sharding and value.shape else value.shape
        return Buffer(
            (output or value).name,
            value.bytes() or 0,
            "argument" if value.producer is None else "output" if output else "temporary",
            sources=(value.source,) if value.source else (),
            type=replace(value.type, shape=shape),
            value=value,
            op=value.producer,
        )
