"""What one call costs, in the terms that findings are weighed by.

Times are FLOPs and bytes over their rates, with no latency and no overlap. So a small copy of a program
has much the same shares as the real one, and a mistake in it is found.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..._compile.hardware import Hardware
from ..._lazy import once
from ..._model import Op
from ..._parse.attributes import call_target
from ..analysis import Analysis
from ..cost.flops import elements, is_matmul
from ..cost.network import Network
from ..cost.step import roofline
from ..cost.wire import Runs, part_bytes, run_as
from ..cost.work import Arithmetic, Work
from ..random_bits import draws_bits
from ..transfers import Transfer

# Shares need some ratio of arithmetic to bandwidth. Where no hardware is named, it is this one's.
REFERENCE_HARDWARE = "h100"
# Threefry has 20 rounds of three ops. A factorization of n by n takes about n cubed.
_FLOPS_FOR_A_DRAW = 60
_FACTORIZATION = re.compile("lapack|solver|Eigh|Qr|Cholesky|LuDecomposition")


class Repetition(NamedTuple):
    """An op whose work several devices do."""

    copies: int
    flops: int
    # The seconds that splitting it would save: of arithmetic alone, and with its memory traffic.
    arithmetic: float
    seconds: float


def _library_work(work: Work) -> Iterator[Arithmetic]:
    """Rough figures for the kernels that have no FLOP count, so that repeating them is not taken to be free."""
    runs = Runs(work.module)
    for local in work.module.ops:
        if local.role not in ("rng-bit-generator", "custom-call") or not (op := work.origin(local)):
            continue
        mine, whole = (
            max(
                (leaf for value in (*o.operands, *o.results) for leaf in value.leaves()),
                key=elements,
                default=None,
            )
            for o in (local, op)
        )
        if not mine or not whole or not elements(whole) or (whole.sharding and whole.sharding.manual):
            continue
        if draws_bits(local):
            each = _FLOPS_FOR_A_DRAW
        elif _FACTORIZATION.search(call_target(local)):
            each = (mine.shape or (1,))[-1] or 1
        else:
            continue
        copies = max(1, work.program.device_count * elements(mine) // elements(whole))
        yield Arithmetic(op, each * elements(mine) * runs.count(local.parent), copies)


class Bill:
    """`copies_by_hand` gives the number of devices on which shard_map runs an op with the same operands."""

    def __init__(self, analysis: Analysis, copies_by_hand: Callable[[Op], int]) -> None:
        self._copies_by_hand = copies_by_hand
        self._analysis = analysis
        self.hardware = analysis.stages.hardware or Hardware(REFERENCE_HARDWARE)

    @once
    def network(self) -> Network:
        return Network.of(self._analysis.program, self.hardware)

    @once
    def _kernel_seconds(self) -> dict[Op | None, float]:
        """By the user's op that each kernel is charged to."""
        seconds: dict[Op | None, float] = defaultdict(float)
        work = self._analysis.work
        for body, runs in work.runs.items() if work else ():
            for kernel in body.kernels:
                if work and not kernel.is_collective and not kernel.bodies:
                    seconds[work.origin(kernel.op)] += runs * max(roofline(kernel, self.hardware))
        return seconds

    @once
    def _work(self) -> list[Arithmetic]:
        work = self._analysis.work
        return [*work.arithmetic, *_library_work(work)] if work else []

    def _arithmetic_seconds(self, op: Op | None, flops: int) -> float:
        return flops / (self.hardware.flops if op and is_matmul(op) else self.hardware.vector_flops)

    @once
    def arithmetic(self) -> float:
        """The seconds of all the arithmetic, if memory were no limit."""
        return sum(self._arithmetic_seconds(op, flops) for op, flops, _ in self._work)

    @once
    def repetitions(self) -> dict[Op, Repetition]:
        found: dict[Op, Repetition] = {}
        for op, flops, copies in self._work:
            if op and (copies := max(copies, self._copies_by_hand(op))) > 1:
                flops += found[op].flops if op in found else 0
                arithmetic = self._arithmetic_seconds(op, flops)
                seconds, saved = max(arithmetic, self._kernel_seconds.get(op, 0.0)), 1 - 1 / copies
                found[op] = Repetition(copies, flops, arithmetic * saved, seconds * saved)
        return found

    @once
    def _transfer_seconds(self) -> dict[Transfer | None, float]:
        seconds: dict[Transfer | None, float] = defaultdict(float)
        if module := self._analysis.optimized or self._analysis.stages.partitioned:
            runs = Runs(module)
            for collective in self._analysis.collectives:
                bandwidth = self.network.route(run_as(collective), collective.groups).bandwidth
                for part in collective._parts:
                    sent = part_bytes(collective, part) * runs.count(collective._op.parent)
                    seconds[part.transfer] += sent / bandwidth if sent else 0
        return seconds

    @once
    def step(self) -> float:
        """The seconds of one call."""
        return sum(self._kernel_seconds.values()) + sum(self._transfer_seconds.values())

    def seconds(self, transfers: Iterable[Transfer] = (), repeated: Iterable[Op] = ()) -> float:
        """What these transfers take, and the copies of these ops' work."""
        moving = sum(self._transfer_seconds.get(transfer, 0.0) for transfer in dict.fromkeys(transfers))
        copies = (self.repetitions[op] for op in dict.fromkeys(repeated) if op in self.repetitions)
        return moving + sum(repetition.seconds for repetition in copies)

    def share_of_step(self, transfers: Iterable[Transfer] = (), repeated: Iterable[Op] = ()) -> float:
        seconds = self.seconds(transfers, repeated)
        return min(1.0, seconds / self.step) if seconds and self.step else 0.0

    def share_of_arithmetic(self, repeated: Iterable[Op]) -> float:
        wasted = sum(
            self.repetitions[op].arithmetic for op in dict.fromkeys(repeated) if op in self.repetitions
        )
        return wasted and wasted / self.arithmetic

    @once
    def input_bytes(self) -> int:
        return sum(value.bytes() or 0 for value in self._analysis.program.inputs)

    @once
    def peak(self) -> int:
        """The estimate, which is the same whichever compiler ran, and is known before it has finished."""
        outputs = sum(value.bytes() or 0 for value in self._analysis.program.outputs)
        return self._analysis.estimated_memory.peak or self.input_bytes + outputs or 1

    def share_of_peak(self, held: int) -> float:
        # The peak takes a while to work out, and is never less than the inputs.
        return min(1.0, held / self.peak) if held * 1024 > self.input_bytes else 0.0

    @once
    def does_not_fit(self) -> bool:
        """Only ever true where hardware is named."""
        hardware = self._analysis.stages.hardware
        return bool(hardware and (self._analysis.memory.peak or 0) > hardware.memory)

    def read_ahead(self) -> None:
        """Does what needs only the partitioned module, while the compile goes on."""
        _ = self._kernel_seconds, self.arithmetic, self.repetitions
