"""What a change asks of the source: one wish for each spec that the user may have written by itself."""

import re
from typing import NamedTuple

from ..._analysis.dataflow import grouped
from ..._compile.change import Change
from ..._model import Sharding
from ..._model.places import Site
from ..._report.subject import Subject
from ..._words import without_numbers
from ..._xla.jax_objects import partition_spec, spec_entries

Entries = tuple[tuple[str, ...], ...]


class Wish(NamedTuple):
    """Another spec for some like arguments, or for the call at a site."""

    # For a site, it may be any of these.
    olds: tuple[Entries, ...]
    # None takes a constraint out.
    new: Entries | None
    # The names in an argument's path, with the last first.
    path: tuple[str, ...] = ()
    shape: tuple[int | None, ...] | None = None
    site: Site = ()
    # A `shard_map` may have the spec several times, for arguments and for results.
    is_mapped: bool = False


def entries_of(sharding: Sharding) -> Entries:
    """The axes that split each dimension, up to the last that has any."""
    return spec_entries(partition_spec(sharding), sharding.mesh.shape)


def wishes_of(change: Change, base: Subject) -> list[Wish]:
    """The wishes of a change to a program as the user wrote it. A result that has no spec follows by itself."""

    def written(old: Sharding) -> Entries:
        # On another mesh, an axis that had one device may have several, and the other way round.
        return spec_entries(partition_spec(old), (change.mesh or old.mesh).shape)

    program, wishes = base.given, []
    values = [*program.inputs, *(() if base.has_explicit_axes else program.outputs)]
    changed = (value for value in values if value.name in change.shardings and value.stated)
    for value, *_ in grouped(changed, lambda v: (without_numbers(v.name), v.shape, str(v.stated))).values():
        assert value.stated
        path = tuple(reversed(re.findall(r"[^\W\d]\w*", value.name)))
        wishes.append(
            Wish((written(value.stated),), entries_of(change.shardings[value.name]), path, value.shape)
        )
    for site, new in change.constraints.items():
        olds = tuple(map(written, base.sites.written_at(site)))
        wishes.append(Wish(olds, entries_of(new) if new else None, site=site))
    for site, arrays in change.mapped.items():
        wishes += [
            Wish((entries_of(old),), entries_of(new), site=site, is_mapped=True)
            for (_, old), new in arrays.items()
        ]
    return [wish for wish in dict.fromkeys(wishes) if wish.olds != (wish.new,)]
