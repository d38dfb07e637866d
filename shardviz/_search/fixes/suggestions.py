"""The changes that a rule itself has in mind for its finding. Nothing here depends on the finding's kind."""

from collections.abc import Iterator

from ..._analysis.rules import Finding
from ..._analysis.rules.lost_axes import placings
from ..._analysis.state import donation_option, find_updates
from ..._compile.change import Change
from ..._compile.selection import root_name
from ..._model import Op, Sharding, Value
from ..._model.places import Site
from ..._model.roles import CONSTRAINTS
from ..._report.core import ReportCore
from .annotations import Annotations, is_spec

_MOST_NEW_CONSTRAINTS = 2


def suggestions(report: ReportCore, annotations: Annotations, finding: Finding) -> list[Change]:
    """The change that the advice names, a donation, and new constraints, where those apply."""
    if change := finding._evidence.change:
        return [change]
    changes = [
        advised(report, annotations, finding),
        _donation(report, finding),
        *_new_constraints(report, finding),
    ]
    return list(filter(None, changes))


def advised(report: ReportCore, annotations: Annotations, finding: Finding) -> Change:
    """The specs that a finding's advice names, as far as the user can write them."""
    assert report.subject
    signature = {*report.program.inputs, *report.program.outputs}
    sites = {site for one in annotations.all if one.kind == "constraint" for site in one.sites}
    shardings: dict[Value, Sharding] = {}
    constraints: dict[Site, Sharding | None] = {}
    for place, new in finding._evidence.wanted.items():
        if isinstance(place, Op):
            own = (report.subject.sites.site_of(place), place.stack.own_frames)
            constraints |= {site: new for site in own if site in sites}
        elif place in signature and _divides(new, place) and not new.same_layout(place.sharding or new):
            shardings[place] = new
    # State returns as it came, or the next call would compile again. On Explicit axes it does so by itself.
    updates = {} if report.subject.has_explicit_axes else find_updates(report.program, report.analysis.flows)
    for argument, new in list(shardings.items()):
        if (update := updates.get(argument)) and (update.is_state or update.result.stated):
            shardings.setdefault(update.result, new)
    return Change({value.name: new for value, new in shardings.items()}, constraints)


def _donation(report: ReportCore, finding: Finding) -> Change:
    """Donates the arguments that come back updated, and those that `jit` cannot leave out of that."""
    updates = find_updates(report.program, report.analysis.flows)
    kept = [value for value in finding._evidence.culprits if isinstance(value, Value) and value in updates]
    if not (names := {value.name for value in kept if not value.is_donated and not finding._evidence.wanted}):
        return Change()
    roots = donation_option(report.program, names, report.stages.jit)[1]
    return Change(donated=frozenset(v.name for v in report.program.inputs if root_name(v.name) in roots))


def _new_constraints(report: ReportCore, finding: Finding) -> Iterator[Change]:
    """Keeps an axis on the result of the op that the finding is about."""
    assert report.subject
    evidence = finding._evidence
    ops = [op for op in evidence.subjects if isinstance(op, Op) and op.role not in CONSTRAINTS]
    op = next((op for op in ops if len(op.results) == 1 and op.stack.own_frames), None)
    if op is None or not evidence.axes or report.subject.has_explicit_axes:
        return
    [value], axis = op.results, evidence.axes[0]
    expression = report.subject.sites.expressions[op.stack.own_frames[op.stack.telling_depth]]
    # A constraint around a call that returns several arrays would be one on each.
    is_one = len({array.value.index for array in expression.values}) == 1
    if is_one and expression.can_be_wrapped and {v.shape for v in expression.values} == {value.shape}:
        shape = value.shape or ()
        free = (d for d in range(len(shape)) if d not in value.split_dimensions([axis]))
        moved = placings(value, axis, sorted(free, key=lambda d: -(shape[d] or 0)))
        for sharding in [layout for layout in moved if _divides(layout, value)][:_MOST_NEW_CONSTRAINTS]:
            yield Change(wrapped={expression.frame: sharding})


def _divides(sharding: Sharding, value: Value) -> bool:
    """Whether the value can be given this sharding as a `PartitionSpec`."""
    return is_spec(sharding, sharding.mesh) and all(value.shape or ()) and sharding.divides(value.shape)
