"""Lays a profile's times on the ops and collectives of a report.

The profile's compiler may be another than the report's, so names such as `fusion.12` mean nothing across them. An op
is found by its name stack, its lines and its shape. A collective is found by its kind, its groups and its tensors.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import eq
from typing import NamedTuple, TypeVar

from .._analysis.analysis import Analysis
from .._analysis.collectives import Collective, Part
from .._analysis.cost.step import Cost, Prices, summed
from .._analysis.dataflow import grouped
from .._analysis.primitives import primitive_of
from .._analysis.transfers import Transfer
from .._compile.hardware import Hardware
from .._lazy import once, remembered
from .._model import Op, Program, Source
from .._model.roles import MATMULS
from .._model.scopes import named_scopes, phase_of
from .op_kinds import parts_of, representative
from .profile import OpTime, Profile

T = TypeVar("T")
# One tensor of one of the report's collectives, by the transfer that it stands for.
_Tensor = tuple[Collective, Transfer | None]


class LineTime(NamedTuple):
    """What a line adds to the call. `predicted` is None where the report has no time for the profile's hardware."""

    source: Source
    measured: float
    predicted: float | None


class Measurement:
    """A profile, in the terms of a report.

    Args:
        profile: The times.
        own: The analysis of the module that was profiled.
        analysis: The report's. It is `own` for a report that was opened from the profile.
    """

    def __init__(self, profile: Profile, own: Analysis, analysis: Analysis) -> None:
        self.profile, self.own, self.analysis = profile, own, analysis
        self.by_op: dict[Op | None, Cost] = defaultdict(Cost)
        self.by_collective: dict[Collective, Cost] = defaultdict(Cost)
        self.by_transfer: dict[Transfer, Cost] = defaultdict(Cost)
        # By the profile's own collectives, which have the report's names for their axes.
        self.by_own_collective: dict[Collective, Cost] = defaultdict(Cost)
        # What each of the profile's ops stands for most of all.
        self.targets: dict[str, Op | Collective] = {}
        # The seconds that several lines share evenly, since their ops cannot be told apart.
        self.shared = 0.0
        self._own_collectives = {collective._op: collective for collective in own.collectives}
        for time in profile.ops:
            self._add(time)
        self.total = summed(self.by_op.values())
        causes = {n: c.sources[0] for n, c in self.targets.items() if isinstance(c, Collective) and c.sources}
        lines = {n: op.source for n, op in self.targets.items() if isinstance(op, Op) and op.source}
        axes = {
            time.name: collective.axes
            for time in profile.ops
            for collective in self._collectives_in(time)[:1]
        }
        self.profile = replace(
            profile, _causes=lines | causes, _by_line=dict(_by_line(self.by_op)), axes=axes
        )

    @property
    def matched(self) -> float:
        """The share of the device's busy time that belongs to some op of the report."""
        return 1 - self.by_op.get(None, Cost()).seconds / (self.total.seconds or 1)

    @property
    def is_of_its_hardware(self) -> bool:
        """Whether the report's figures are for what the profile ran on."""
        hardware = self.analysis.stages.hardware
        return hardware is not None and self.ran_on(hardware)

    def ran_on(self, hardware: Hardware) -> bool:
        """Whether the profile is of this hardware. A chip with no preset is taken for a preset with other figures."""
        if (run := self.profile.run) is None or run.hardware:
            return bool(run and run.hardware and run.hardware.name == hardware.name)
        return hardware.platform == run.platform and bool(hardware.overrides)

    def laid_on(self, analysis: Analysis) -> "Measurement":
        """The same profile, on the same program with other figures for the hardware."""
        is_own = self.own is self.analysis
        own = analysis if is_own else Analysis(self.own.stages.priced_for(analysis.stages.hardware))
        return Measurement(self.profile, own, analysis)

    @once
    def prices(self) -> Prices | None:
        """What findings are weighed by: the estimate's counts with the measured seconds. A CPU's say nothing."""
        step = self.analysis.cost
        if not step or not self.is_of_its_hardware:
            return None

        def laid(predicted: Mapping[T, Cost], measured: Mapping[T, Cost]) -> dict[T, Cost]:
            # What the profile's compiler has fused or merged away keeps its estimate, so that no finding is lost.
            return {
                key: _with_times(cost, measured[key]) if key in measured else cost
                for key, cost in predicted.items()
            }

        idle = replace(self.total, compute=self.total.compute + self.profile.idle)
        return Prices(
            _with_times(step.total, idle),
            laid(step.by_op, self.by_op),
            laid(step.by_transfer, self.by_transfer),
            laid(step.by_collective, self.by_collective),
        )

    @once
    def lines(self) -> list[LineTime]:
        """Each line's time, with the largest difference from the prediction first, or else the slowest."""
        step = self.analysis.cost if self.is_of_its_hardware else None
        measured, predicted = _by_line(self.by_op), _by_line(step.by_op if step else {})
        rows = [
            LineTime(source, measured[source], predicted[source] if step else None)
            for source in measured | predicted
        ]
        return sorted(rows, key=lambda row: -abs(row.measured - (row.predicted or 0)))

    def mismatch(self) -> str:
        """Why this cannot be the profile of the report's program, by its ops. Empty if it can be."""
        named = [time for time in self.profile.ops if time.op and representative(time.op).scope]
        strange = [time for time in named if time.name not in self.targets]
        if 2 * sum(time.exposed for time in strange) > sum(time.exposed for time in named):
            where = f" at {strange[0].source}" if strange[0].source else ""
            return f"Most of its time is in ops that this one lacks, such as {strange[0].name}{where}."
        # Recomputing, and kernels that a compiler picks, move these by less.
        ours, theirs = (_matmul_flops(analysis) for analysis in (self.analysis, self.own))
        is_priced = not (self.own.estimate.unpriced or self.analysis.estimate.unpriced)
        if is_priced and max(ours, theirs) > 1.5 * min(ours, theirs) > 0:
            return f"Its matmuls do {theirs / ours:.2g} times the arithmetic of this one's."
        return ""

    def _collectives_in(self, time: OpTime) -> list[Collective]:
        """The profile's own collectives that one of its ops runs."""
        parts = parts_of(time.op) if time.op and time.collective else ()
        return [self._own_collectives[part] for part in parts if part in self._own_collectives]

    def _add(self, time: OpTime) -> None:
        """Charges one of the profile's ops to what it stands for in the report."""
        cost = Cost(compute=time.exposed, working=time.exposed)
        if time.collective:
            cost = Cost(communication=time.seconds, exposed=time.exposed, sending=time.exposed)
        tensors = [(own, part) for own in self._collectives_in(time) for part in own._parts]
        sizes = [part.type.bytes() or 1 for _, part in tensors]
        left = 1.0
        for (collective, part), size in zip(tensors, sizes):
            share = size / sum(sizes)
            self.by_own_collective[collective].add(cost, share)
            found = self._same_tensors(collective, part)
            for ours, transfer in found:
                self.targets.setdefault(time.name, ours)
                self._add_tensor(ours, transfer, cost, share / len(found))
            left -= share * bool(found)
            self._note_sharing([transfer.local for _, transfer in found if transfer], time.exposed * share)
        if left > 1e-9:
            ops = self._same_ops(time.op) if time.op else []
            if ops:
                self.targets.setdefault(time.name, ops[0])
            self._note_sharing(ops, time.exposed * left)
            targets: Sequence[Op | None] = ops or [None]
            for op in targets:
                self.by_op[op].add(_scaled(cost, left / len(targets)))

    def _note_sharing(self, ops: Sequence[Op], seconds: float) -> None:
        """Counts the seconds as shared if these ops are of several lines."""
        step = self.analysis.cost
        origins = (step.origin(op) or op if step else op for op in ops) if ops[1:] else ()
        self.shared += seconds * (len({op.telling_source for op in origins}) > 1)

    def _add_tensor(
        self, collective: Collective, transfer: Transfer | None, cost: Cost, share: float
    ) -> None:
        """Charges a share of a cost to a collective, and to the op that needs it."""
        step = self.analysis.cost
        self.by_collective[collective].add(cost, share)
        if transfer:
            self.by_transfer[transfer].add(cost, share)
        origin = step.origin(transfer.local if transfer else collective._op) if step else None
        self.by_op[origin].add(cost, share)

    @once
    def _tensors(self) -> dict[Hashable, list[_Tensor]]:
        """The report's tensors under each of their keys."""
        found: dict[Hashable, list[_Tensor]] = defaultdict(list)
        for collective in self.analysis.collectives:
            for part in collective._parts:
                for key in _tensor_keys(collective, part):
                    found[key].append((collective, part.transfer))
        return found

    def _same_tensors(self, collective: Collective, part: Part) -> list[_Tensor]:
        """The report's tensors that are most like one of the profile's. Those of like layers cannot be told apart."""
        if self.own is self.analysis:
            return [(collective, collective._parts[0].transfer)]
        return next(filter(None, map(self._tensors.get, _tensor_keys(collective, part))), [])

    @once
    def _ops(self) -> dict[Hashable, list[Op]]:
        """The report's ops under each of their keys."""
        found: dict[Hashable, list[Op]] = defaultdict(list)
        for op in self.analysis.program.ops:
            for key in _op_keys(op) if op.results else ():
                found[key].append(op)
        return found

    @once
    def _charged(self) -> dict[Op, Op]:
        """For each kernel of the profile's module, the op that an estimate charges."""
        bodies = self.own.work.runs if self.own.work else ()
        return {kernel.op: kernel.charged_op for body in bodies for kernel in body.kernels}

    def _same_ops(self, kernel: Op) -> list[Op]:
        """The report's ops that are most like a kernel of the profile's."""
        op = self._charged.get(kernel, kernel)
        if self.own is self.analysis:
            return [op if op.source else representative(kernel)]
        each = (op, representative(kernel), kernel)
        found = (self._most_alike(tuple(_op_keys(one)), _lines(one), _elements(one)) for one in each)
        return next(filter(None, found), [])

    @remembered
    def _most_alike(
        self, keys: tuple[Hashable, ...], lines: tuple[tuple[str, int], ...], size: int
    ) -> list[Op]:
        """Of the ops under the first key that has any, those with the most callers in common, and then the size."""
        priced = self.analysis.cost.by_op if self.analysis.cost else {}

        def likeness(op: Op) -> tuple[int, bool, bool]:
            shared = sum(1 for _ in takewhile(bool, map(eq, lines, _lines(op))))
            # A constraint beside an op has its name too, and no price.
            return shared, op in priced, _elements(op) == size

        alike = grouped(next(filter(None, map(self._ops.get, keys)), []), likeness)
        return alike[max(alike)] if alike else []


def other_arguments(module: Program, program: Program) -> str:
    """Why a compiled module cannot be of a program, by its devices and its arguments. Empty if it can be."""
    # A profile keeps no count of devices, which shows only in shardings and groups.
    if module.device_count not in (1, program.device_count):
        return f"It ran on {module.device_count:,} devices, and this one is for {program.device_count:,}."
    theirs, ours = (
        Counter(
            f"{(value.physical or value).dtype}{list(value.local_shape)}"
            for value in each.inputs
            if value.type.is_array and value.local_shape
        )
        for each in (module, program)
    )
    if ours == theirs:
        return ""
    had, has = (next(iter(extra), "nothing") for extra in (theirs - ours, ours - theirs))
    return (
        f"On a device its arguments have {had} where this one's have {has}, so a size or a sharding differs."
    )


def _matmul_flops(analysis: Analysis) -> int:
    """The FLOPs of one device's matmuls."""
    counted = analysis.work.arithmetic if analysis.work else ()
    return sum(each.cost.flops * each.runs for each in counted if each.cost.matmul)


def _lines(op: Op) -> tuple[tuple[str, int], ...]:
    """An op's lines from the innermost, without the folders, which differ between machines."""
    return tuple((os.path.basename(frame.file), frame.line) for frame in op.stack.own_frames)


def _elements(op: Op) -> int:
    """The size of an op's first result on one device."""
    return op.results[0].leaves()[0].local_size if op.results and op.results[0].leaves() else 0


def _op_keys(op: Op) -> Iterator[Hashable]:
    """What an op may have in common with its counterpart, the surest first. Lines move when a file is edited."""
    if op.scope:
        name = *named_scopes(op.scope), phase_of(op.scope), primitive_of(op)
        yield from ((name, _lines(op)[:1]), name)
    if op.source:
        yield _lines(op)[0], phase_of(op.scope), op.role in MATMULS


def _tensor_keys(collective: Collective, part: Part) -> Iterable[Hashable]:
    """The same for a tensor of a collective. One compiler's reduce-scatter is another's all-reduce and slice."""
    size = part.type.elements() or 0
    if collective.kind == "reduce-scatter":
        size *= max(map(len, collective.groups), default=1)
    sort = "reduce" in collective.kind or collective.kind, frozenset(map(frozenset, collective.groups))
    op = part.transfer.local if part.transfer else collective._op
    place = next(iter(_op_keys(op)), None)
    return (sort, size, place), (sort, size, collective.repeats), (sort, size), (sort, "any size", place)


def _scaled(cost: Cost, share: float) -> Cost:
    """A share of a measured cost."""
    return replace(Cost().add(cost, share), compute=cost.compute * share, working=cost.working * share)


def _with_times(predicted: Cost, measured: Cost) -> Cost:
    """The estimate's counts with the measured seconds."""
    times = ("compute", "working", "communication", "exposed", "sending")
    return replace(predicted, **{name: getattr(measured, name) for name in times})


def _by_line(costs: Mapping[Op | None, Cost]) -> dict[Source, float]:
    """The seconds of each line, and 0 for any other."""
    totals: dict[Source, float] = defaultdict(float)
    for op, cost in costs.items():
        if op and op.telling_source:
            totals[op.telling_source] += cost.seconds
    return totals
