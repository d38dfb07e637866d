"""What a what-if supposes, in words, with what the what-ifs before it supposed."""

from dataclasses import dataclass

from .._analysis.dataflow import grouped
from .._model.places import Site
from .._model.source import place_label
from .._report.core import ReportCore
from .._words import listed
from .graph.layers import by_layer


@dataclass
class Premise:
    """One change, such as "`w` were P("data")"."""

    text: str
    # For a new sharding: the arguments and results that get it, and the PartitionSpec.
    names: tuple[str, ...] = ()
    spec: str | None = None


def premises(report: ReportCore) -> list[Premise]:
    """All that differs from the program as it was written."""
    change, first = report.change, report.ancestry[0]
    others = [f"it ran on {report.hardware or 'these devices'}"] * (report.hardware != first.hardware)
    others += [f"the mesh were `{change.mesh}`"] * bool(change.mesh)
    for spec, sites in grouped(
        change.constraints, lambda site: str(change.constraints[site] or "dropped")
    ).items():
        places = list(dict.fromkeys(_place(site) for site in sites))
        others.append(f"the constraint{'s' * (len(places) > 1)} at {listed(places, 6)} were {spec}")
    for site, arrays in change.mapped.items():
        others += [
            f"the `shard_map` at {_place(site)} had {new} for {old}" for (_, old), new in arrays.items()
        ]
    others += [f"the optimization level were {change.level}"] * bool(change.level)
    for frame, new in change.wrapped.items():
        others.append(f"the expression at {_place((frame,))} were constrained to {new}")
    others += [f"`{name}` were donated" for name, _ in by_layer(sorted(change.donated), str, lambda _: None)]
    resharded = []
    for pattern, names in by_layer(change.shardings, str, lambda name: str(change.shardings[name])):
        spec = str(change.shardings[names[0]])
        subject = f"`{pattern}` ({len(names)} arrays)" if names[1:] else f"`{names[0]}`"
        resharded.append(Premise(f"{subject} were {spec}", tuple(names), spec))
    return [*resharded, *map(Premise, dict.fromkeys(others))]


def _place(site: Site) -> str:
    """The line that tells a constraint from the others: that of its own call, or of a helper's caller."""
    return place_label(site[-1])
