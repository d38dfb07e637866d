"""The plans that a search may try for one report, and the order in which to try them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from ..._analysis.inlined import Inlined
from ..._compile.change import Change
from ..._compile.hardware import Hardware
from ..._compile.selection import select
from ..._errors import ShardvizError
from ..._model import Mesh, Program, Sharding
from ..._report.core import ReportCore
from ..._words import code_list, counted
from ..candidate import Candidate
from ..printing.code import as_choices, as_code
from ..trials import Trial
from .dimensions import Dimensions
from .layouts import MAX_SPLIT_AXES, Layout, Layouts
from .proposals import Proposal, Proposer
from .rough_cost import CostModel

# The rough cost is often wrong by a few percent, so layouts are put off by such factors to get a variety: for each
# tried one with the same strategies, for each that differs only in storage, and for each split axis.
_SAME_STRATEGIES = 1.06
_SAME_COMPUTE = 1.02
_EACH_AXIS = 1.01
# A new mesh alone is the smallest change that the user could make.
_KEEPS_SPECS = 0.98


class Space:
    """Hands out proposals, the most promising first, and counts those that it passes over.

    Args:
        report: The program to find plans for.
        hardware: The report's.
        pin: Names of arguments and results that keep their specs.
        pin_mesh: Whether the mesh keeps its shape.
    """

    def __init__(self, report: ReportCore, hardware: Hardware, pin: Sequence[str], pin_mesh: bool) -> None:
        subject, mesh = report.subject, report.stages.given.mesh
        assert subject and mesh
        self.mesh: Mesh = mesh
        self._capacity, self._subject = hardware.usable_memory, subject
        self._hardware = hardware
        self._is_explicit = subject.has_explicit_axes
        self._arguments = [value.name for value in report.program.inputs]
        self._current = _current_shardings(report.program, mesh)
        self._pinned = pin
        pinned = pinned_names(report.program, pin)
        program = subject.with_factor_rules
        self._has_shard_map = any(op.role == "manual-computation" for op in program.ops)
        model = CostModel(Dimensions(Inlined(program)), hardware)
        self._proposer = Proposer(model, self._current, pinned, subject)
        self._layouts = Layouts(model, mesh, may_add_axis=not self._is_explicit)
        self._is_fixed = is_fixed = pin_mesh or self._has_shard_map
        self._waiting = self._layouts.on_the_same_mesh() if is_fixed else self._layouts.on_any_mesh()
        placement = report.stages.placement_on(hardware)
        # A mesh that `jax.make_mesh` refuses for its shape is only for users who have such a one already.
        shapes = set() if is_fixed or placement.call.splits_a_side else {each.sizes for each in self._waiting}
        self._refused = {shape for shape in shapes if placement.call_for(shape).splits_a_side}
        self._waiting = [layout for layout in self._waiting if layout.sizes not in self._refused]
        self._total = len(self._waiting)
        self._tried = Counter[Hashable]()
        self._seen: list[Change] = []

    @property
    def start(self) -> Change:
        """The program as it is, written out as a proposal is."""
        names = self._arguments if self._is_explicit else self._current
        return Change({name: self._current[name] for name in names if name in self._current}, mesh=self.mesh)

    def next(self, seconds_to_beat: float | None, *, smallest: bool = False) -> Proposal | None:
        """The next proposal, or None if no other is worth compiling.

        Args:
            seconds_to_beat: The time of the best plan that fits, if there is one yet.
            smallest: Whether to go by memory in place of time.
        """
        if seconds_to_beat is not None:
            self._waiting = [
                layout
                for layout in self._waiting
                if layout.cost.least_seconds < seconds_to_beat and layout.cost.least_bytes <= self._capacity
            ]
        while self._waiting:
            position = min(range(len(self._waiting)), key=lambda n: self._order(self._waiting[n], smallest))
            layout = self._waiting.pop(position)
            proposal = self._proposer.propose(layout, self._layouts.mesh_of(layout))
            if proposal and proposal.change not in self._seen:
                self._seen.append(proposal.change)
                self._tried.update(_kinds(layout))
                return proposal
        return None

    def _order(self, layout: Layout, smallest: bool) -> tuple[float, float]:
        """A key that puts the layout to try next first."""
        strategies, compute = _kinds(layout)
        delay = _SAME_STRATEGIES ** self._tried[strategies] * _SAME_COMPUTE ** self._tried[compute]
        delay *= _EACH_AXIS ** len(layout.sizes) * (_KEEPS_SPECS if layout.keeps_specs else 1)
        cost = layout.cost
        is_too_large = smallest or cost.least_bytes > self._capacity
        return cost.least_bytes * is_too_large, cost.seconds * delay

    def candidate(self, name: str, trial: Trial) -> Candidate:
        """A trial as the user sees it. Its code has the earlier changes too, since the user's source has none."""
        change = self._subject.change.then(trial.change)
        return Candidate(
            name, as_choices(change), as_code(change, self._subject, self._hardware, as_table=True), trial
        )

    def notes(self) -> list[str]:
        """What was searched, and what was not."""
        most = "2 axes" if len(self.mesh.axes) < MAX_SPLIT_AXES else f"{MAX_SPLIT_AXES} split axes"
        meshes = f"meshes of {self.mesh.size} devices with up to {most}"
        if self._is_fixed or (self._is_explicit and len(self.mesh.axes) == 1):
            meshes = f"the mesh {self.mesh}"
        tried = len(self._seen)
        ruled_out = self._total - len(self._waiting) - tried
        notes = [
            f"Considered {counted(self._total, 'layout')} on {meshes}. {tried:,} went to the compiler, "
            f"{ruled_out:,} were ruled out by a rough bound or as repeats, and {len(self._waiting):,} "
            "that looked less promising were not tried."
        ]
        if self._refused:
            shapes = [" × ".join(map(str, shape)) for shape in sorted(self._refused)]
            notes.append(
                f"Left out: {counted(len(shapes), 'shape')}, such as {shapes[0]}, that `jax.make_mesh` refuses on this "
                "slice. To search those too, start from one that `allow_split_physical_axes=True` has built."
            )
        if self._pinned:
            notes.append(f"Pinned: {code_list(self._pinned, 8)}.")
        if self._has_shard_map:
            notes.append("A shard_map is traced for its mesh and its specs, so those stayed as they are.")
        if self._is_explicit:
            notes.append(
                "On Explicit axes the mesh's shape, the arguments and the `out_sharding`s and `reshard`s that you wrote "
                "were varied. JAX refuses a plan that needs another of those. On Auto axes it can add constraints."
            )
        return [
            *notes,
            "Not searched: pipelining, rematerialization, batch sizes, dtypes, donation, offloading and "
            "hand-written collectives. `sv.sweep` compares your own choices of those.",
        ]


def pinned_names(program: Program, pin: Iterable[str]) -> list[str]:
    """The arguments and results that the names stand for."""
    leaves = [value.name for value in (*program.inputs, *program.outputs, *program.unused)]
    chosen, unknown = select({name.replace('"', "'"): True for name in pin}, leaves)
    for name in unknown:
        program.find_value(name)
        raise ShardvizError(f"`{name}` is neither an input nor an output, so it cannot be pinned.")
    return list(chosen)


def _kinds(layout: Layout) -> tuple[Hashable, Hashable]:
    """What a layout shares with those of the same strategies, and with those that differ only in storage."""
    return (
        (layout.keeps_specs, frozenset(layout.strategies)),
        frozenset(strategy.dimensions for strategy in layout.strategies),
    )


def _current_shardings(program: Program, mesh: Mesh) -> dict[str, Sharding]:
    """For each array among the arguments and results: its spec as written, or else as the compiler chose it."""
    current = {}
    for value in (*program.inputs, *program.outputs):
        if value.type.is_array:
            sharding = value.stated or value.sharding or Sharding(mesh)
            dims = sharding.named_by(mesh).dims[: len(value.shape or ())]
            whole = ([a for a in dim.axes if a.whole and a.name in mesh.shape] for dim in dims)
            current[value.name] = Sharding.over(mesh, whole)
    return current
