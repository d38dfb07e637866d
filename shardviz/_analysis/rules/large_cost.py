"""Much of the step goes to communication that no other rule explains. It is named, whatever its sort."""

from collections.abc import Container

from ..._model import Source
from ..._words import counted, duration
from ..dataflow import grouped
from ..phrases import sources_of
from ..reasons import reason_for
from ..transfers import Transfer
from .facts import PartitionedFacts
from .suspicion import Moved, Suspicion, Suspicions
from .thresholds import BY_SHARE, HALO_OF_SMALLER, LARGE_COST, LARGE_ODD_COST, ONLY_A_NOTE


def large_cost(facts: PartitionedFacts, explained: Container[object]) -> Suspicions:
    bill, analysis = facts.bill, facts.analysis
    # Without hardware a wait has no seconds.
    if facts.hardware is None or not bill.total.seconds:
        return
    every: list[Moved] = [*facts.transfers] if analysis.stages.partitioned else [*analysis.collectives]
    waits = {moved: bill.saving([moved]).exposed for moved in every if moved not in explained}
    odd = [moved for moved in waits if isinstance(moved, Transfer) and not _is_usual(facts, moved)]
    is_odd = sum(map(waits.__getitem__, odd)) >= LARGE_ODD_COST * bill.total.seconds
    costly = odd if is_odd else [moved for moved in waits if waits[moved]]
    if (waited := sum(map(waits.__getitem__, costly))) < max(
        LARGE_COST.seconds, LARGE_COST.step * bill.total.seconds
    ):
        return
    by_line = grouped(costly, lambda moved: _places(moved)[:1])
    lines = sorted(by_line.values(), key=lambda own: -sum(map(waits.__getitem__, own)))
    first = max(lines[0], key=waits.__getitem__)
    reason = reason_for(first, facts.names) if isinstance(first, Transfer) else first.reason
    more = f" The rest is on {counted(len(lines) - 1, 'other line')}." * (len(lines) > 1)
    values = [moved.value for moved in (first, *lines[0][:4]) if isinstance(moved, Transfer) and moved.value]
    origins = [origin for value in values for origin in facts.provenance.origins(value)]
    yield Suspicion(
        f"The device waits {duration(waited)} for collectives that no known mistake explains. The costliest line "
        f"has {duration(sum(map(waits.__getitem__, lines[0])))} of that. {reason}{more}",
        "Another spec near that line may avoid it. It may also be the price of this plan.",
        [place for own in lines for place in _places(max(own, key=waits.__getitem__))[:1]],
        facts.names.signature_names(*values),
        subjects=[*(op for op in (first.places if isinstance(first, Transfer) else ()) if op), *values[:1]],
        transfers=costly,
        gate=BY_SHARE if is_odd else ONLY_A_NOTE,
        culprits=list(dict.fromkeys(origins)),
        is_about_specs=True,
    )


def _places(moved: Moved) -> tuple[Source, ...]:
    """The lines that cause a transfer or a collective."""
    return sources_of(*moved.places) if isinstance(moved, Transfer) else moved.sources


def _is_usual(facts: PartitionedFacts, transfer: Transfer) -> bool:
    """Whether good plans have such a transfer: a sum, a halo, a weight's gather, a result's, or one that is written."""
    value = transfer.value
    if transfer.is_reduction or transfer.written or transfer.output or not value:
        return True
    if transfer.kind == "all-gather":
        # Sequence parallelism gathers what it has just summed and scattered, and FSDP gathers weights.
        is_weight = facts.names.argument_behind(value, through_slices=True) is not None
        return is_weight or any(facts.tensor_parallel.get(axis) is not None for axis in transfer.axis_names)
    return transfer.bytes < HALO_OF_SMALLER * (value.bytes() or 0)
