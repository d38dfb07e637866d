"""Follows a collective back through XLA's passes, to the one that made it.

Most passes that touch a collective only rename, move, wrap or merge it, and each of those gives it a new name. What
lasts is its channel, and the tag of the op that it was made for.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .._parse.text_scan import ScannedCollective
from .step import Step, Version


class CollectiveMaking(NamedTuple):
    """Where one collective began."""

    # A position in the timeline: the pass that made it, or the first that is recorded.
    step: int
    # False if it was there before that step.
    is_made: bool
    # The kind of collective that the pass made it out of, as a reduce-scatter is made of an all-reduce.
    out_of: str = ""


class CollectiveHistory(NamedTuple):
    # One for each collective that was merged into it.
    makings: list[CollectiveMaking]
    # The positions of the steps that merged them.
    merges: list[int]


def collective_history(steps: Sequence[Step], version: Version, name: str) -> CollectiveHistory | None:
    """The history of the collective with this name in `version`. None if it has no such collective."""
    made_by = {step._after: index for index, step in enumerate(steps) if step.changed and step.stage == "xla"}
    followed = [found for found in version.collectives if found.name == name][:1]
    if not followed or version not in made_by:
        return None
    history, first = CollectiveHistory([], []), made_by[version]
    while followed and (index := made_by.pop(version, None)) is not None:
        before, after = steps[index]._before.collectives, version.collectives
        kept, channels = {found.name: found for found in before}, {found.channel for found in after}
        gone = [found for found in before if found.channel is None or found.channel not in channels]
        earlier: list[ScannedCollective] = []
        for one in followed:
            parts = [one] if kept.get(one.name) == one else _parts(one, before) or _same(one, before, gone)
            earlier += parts
            if len(parts) > 1 and index not in history.merges:
                history.merges.insert(0, index)
            if not parts:
                out_of = (other.role for other in gone if one.origin and other.origin == one.origin)
                history.makings.append(CollectiveMaking(index, True, next(out_of, "")))
        followed, version, first = earlier, steps[index]._before, index
    history.makings.extend(CollectiveMaking(first, False) for _ in followed)
    return history


def _parts(merged: ScannedCollective, before: list[ScannedCollective]) -> list[ScannedCollective]:
    """The collectives that a pass merged into this one, whose operands it has taken over. There may be none."""
    parts, left = [], list(merged.operands)
    alike = (other for other in before if other.role == merged.role)
    for other in sorted(alike, key=lambda other: other.groups != merged.groups):
        if other.operands and set(other.operands) <= set(left):
            parts.append(other)
            for operand in set(other.operands):
                left.remove(operand)
    return parts if len(parts) > 1 else []


def _same(
    one: ScannedCollective, before: list[ScannedCollective], gone: list[ScannedCollective]
) -> list[ScannedCollective]:
    """The collective that a pass renamed, moved, copied or wrapped to give this one, if there is one."""
    # JAX gives one channel to all that it writes, and a pass may give a new channel to what it replaces.
    candidates = [other for other in before if one.channel is not None and other.channel == one.channel]
    candidates += [other for other in gone if _is_copy(one, other, True)]
    candidates += [other for other in before if _is_copy(one, other, False)]
    alike = [other for other in candidates if other.role == one.role]
    alike.sort(key=lambda other: (other.origin != one.origin, other.name != one.name))
    return alike[:1]


def _is_copy(one: ScannedCollective, other: ScannedCollective, is_gone: bool) -> bool:
    """Whether two collectives on different channels are one. A loop's are copied where a pass peels a step off it."""
    is_named_alike = one.origin == other.origin and (bool(one.origin) or (is_gone and one.name == other.name))
    return is_named_alike and (is_gone or one.groups == other.groups)
