"""The places in the user's source that a `Change` names, and the ops of one lowering that they stand for."""

from collections import defaultdict

from .._compile.change import Change
from .._errors import ShardvizError
from .._lazy import once
from .._model import Op, Program, Sharding
from .._model.places import Site
from .._model.roles import CONSTRAINTS
from .._parse.telling import computing_functions, helper_depth
from .._xla.edits import Edits
from .expressions import Expressions
from .inlined import Inlined


class Sites:
    """The constraints and expressions of a program as the user wrote it."""

    def __init__(self, program: Program) -> None:
        self.program = program

    @once
    def expressions(self) -> Expressions:
        return Expressions(Inlined(self.program))

    @once
    def constraints(self) -> dict[Site, list[Op]]:
        """The ops that each site makes. One line makes a constraint in every layer, and in the backward pass.

        A site reaches out of a helper that only constrains, and on until all the constraints through it are alike.
        """
        ops = [op for op in self.program.ops if op.role in CONSTRAINTS and op.stack.own_frames]
        computing = computing_functions((op.role, op.stack.own_frames) for op in self.program.ops)
        layouts: dict[Site, set[tuple[str, int]]] = defaultdict(set)
        for op in ops:
            frames, result = op.stack.own_frames, op.results[0]
            for depth in range(len(frames)):
                layouts[frames[: depth + 1]].add((str(result.sharding), len(result.shape or ())))
        found: dict[Site, list[Op]] = defaultdict(list)
        for op in ops:
            frames = op.stack.own_frames
            sites = (frames[: depth + 1] for depth in range(helper_depth(frames, computing), len(frames)))
            found[next((site for site in sites if len(layouts[site]) == 1), frames)].append(op)
        return dict(found)

    @once
    def _by_frames(self) -> dict[Site, Site]:
        """The site of each constraint, by all of its frames."""
        return {op.stack.own_frames: site for site, ops in self.constraints.items() for op in ops}

    def site_of(self, constraint: Op) -> Site | None:
        """The site of a constraint in any form of the program. None for one that the user did not write."""
        return self._by_frames.get(constraint.stack.own_frames)

    def written_at(self, site: Site) -> list[Sharding]:
        """On Explicit axes, the types of what the call with just these frames makes. One of them is what it was told."""
        ops = self.constraints.get(self._by_frames.get(site, site), ())
        own = (op.results[0].sharding for op in ops if op.stack.own_frames[: len(site)] == site)
        return list(dict.fromkeys(filter(None, own)))

    def takes_one_spec(self, site: Site) -> bool:
        """Whether one `PartitionSpec` means the same in the source as on all of the site's ops."""
        ops = self.constraints[site]
        ranks = {len(op.results[0].shape or ()) for op in ops}
        return len(ranks) == 1 and not any("vmap(" in op.scope or "shard_map" in op.scope for op in ops)

    def edits(self, change: Change) -> Edits:
        """The change as the module's editor takes it."""
        program, shardings = self.program, change.signature(self.program)
        inputs, outputs = (
            {i - len(values): shardings[v.name] for i, v in enumerate(values) if v.name in shardings}
            for values in (program.inputs, program.outputs)
        )
        donated = [
            i - len(program.inputs)
            for i, value in enumerate(program.inputs)
            if value.name in change.donated or value.is_donated
        ]
        constraints = {
            _tag(op): new for site, new in change.constraints.items() for op in self.constraints.get(site, ())
        }
        added: dict[tuple[int, int], Sharding] = {}
        on_operands: dict[tuple[int, int], Sharding] = {}
        for frame, new in change.wrapped.items():
            if new:
                expression = self.expressions[frame]
                added |= {(_tag(a.value.producer), a.value.index): new for a in expression.values}
                on_operands |= {(_tag(node.op), position): new for node, position in expression.gradients}
        old, mesh = program.mesh, change.mesh
        remeshed = (old, mesh) if old and mesh and old != mesh else None
        return Edits(inputs, outputs, donated, constraints, added, remeshed, program.assignment, on_operands)


def _tag(op: Op | None) -> int:
    """The number of the op in the module as it was lowered. In a function, it stands for every call."""
    number = op.lineage.rpartition("#")[2] if op and op.lineage.startswith("#") else ""
    if not number.isdecimal():
        raise ShardvizError(
            f"{op or 'An argument'} is not an op of the program as written, so it cannot be edited."
        )
    return int(number)
