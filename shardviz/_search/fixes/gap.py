"""The gap between a step and its ideal, in which work is split evenly and nothing needless moves or stays."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..._analysis.dataflow import grouped
from ..._analysis.rules import Finding
from ..._analysis.rules.bill import Bill
from ..._model import Op, Value
from ..._report.core import ReportCore

# Hidden communication slows the kernels beside it, and shows when something else gets faster.
_HIDDEN = 0.2
# Reading a replicated array is needless only if another layout would not have to send it.
_READING = 0.5
_MOST_ITEMS = 16


class Item(NamedTuple):
    """One part of the gap."""

    # Of the step, or of the peak where memory lacks.
    share: float
    things: tuple[Op | Value, ...]
    # The mesh axes over which something moves, or which are left unused.
    axes: frozenset[str]


def gap_of(report: ReportCore, findings: Iterable[Finding] = ()) -> list[Item]:
    """The largest parts of the gap, with those of like layers together. The findings' own places are among them."""
    mesh, bill = report.program.mesh, Bill(report.analysis)
    every = frozenset(name for name, size in mesh.axes if size > 1) if mesh else frozenset[str]()
    items = [*_lost_time(bill, every), *(_held_memory(report, every) if report.costs.is_over else ())]
    for finding in findings:
        evidence = finding._evidence
        share = max(
            bill.share_of_step(evidence.transfers, evidence.repeated), bill.share_of_peak(evidence.held)
        )
        things = (*evidence.culprits[:4], *evidence.subjects[:2])
        items.append(Item(share / 2, things, frozenset(evidence.axes) or every))

    def place(item: Item) -> object:
        return item.axes, *(one.stack.own_frames if isinstance(one, Op) else one.shape for one in item.things)

    folded = (
        own[0]._replace(share=sum(item.share for item in own)) for own in grouped(items, place).values()
    )
    return sorted((item for item in folded if item.share > 0), key=lambda item: -item.share)[:_MOST_ITEMS]


def lost_share(report: ReportCore) -> float:
    """The share of the step in which the device waits, repeats others' work, or reads what others read too."""
    return sum(item.share for item in _lost_time(Bill(report.analysis)))


def _lost_time(bill: Bill, every: frozenset[str] = frozenset()) -> Iterator[Item]:
    """Each transfer, and each op that is not split as far as it could be. `every` only fills in the items' axes."""
    if not (prices := bill.prices) or not (total := prices.total.seconds):
        return
    for transfer, cost in prices.by_transfer.items():
        seconds = cost.exposed + _HIDDEN * (cost.communication - cost.exposed)
        things = tuple(filter(None, [transfer.consumer, transfer.producer, transfer.output]))
        yield Item(seconds / total, things, transfer.axis_names or every)
    for op, cost in prices.by_op.items():
        if op and (arrays := (*op.operands, *op.results)):
            largest = max(arrays, key=lambda value: value.local_size)
            copies = largest.sharding.replication if largest.sharding and not largest.sharding.manual else 1
            reading = _READING * max(0, cost.working - cost.arithmetic) * (1 - 1 / copies)
            seconds = max(reading, bill.saving(repeated=[op]).working if cost.wasted_flops else 0)
            yield Item(seconds / total, (op,), every - set(largest.axis_names) or every)


def _held_memory(report: ReportCore, every: frozenset[str]) -> Iterator[Item]:
    """Each array at the peak that some axis does not split, or that was gathered."""
    memory = report.analysis.memory
    for buffer in memory.at_peak if memory.peak else ():
        value = buffer.value or (buffer.op and next(iter(buffer.op.results), None))
        unused = every if buffer.kind == "gathered" or not value else every - set(value.axis_names)
        if unused and (thing := buffer.op or buffer.value):
            yield Item(buffer.bytes / (memory.peak or 1), (thing,), unused)
