"""One card of the graph, or the box that it opens into."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..._analysis.annotations import past_idle
from ..._analysis.dataflow import FlowEdge
from ..._lazy import once
from ..._model import Op, Region, Value


def with_inner_ops(outer: Iterable[Op]) -> list[Op]:
    """These ops, and those of their regions and callees."""
    ops, seen = list(outer), set[Region]()
    for op in ops:
        for region in op.regions:
            if region not in seen:
                seen.add(region)
                ops += region.ops
    return ops


@dataclass(eq=False)
class TreeNode:
    # "op", "input", "output", "flow" (a data-flow edge), "predicate", "group" or "region".
    kind: str
    label: str
    # Where a group is in the source, or how many arrays it holds.
    detail: str = ""
    ops: Sequence[Op] = ()
    values: Sequence[Value] = ()
    flows: Sequence[FlowEdge] = ()
    count: int = 1
    expand: "Callable[[], list[TreeNode]] | None" = None
    # The positions of its ancestors and itself among their siblings, such as "0.4.2".
    id: str = "0"
    parent: "TreeNode | None" = None
    is_output: bool = False
    # A run of neighbours, folded only because they are too many.
    is_part: bool = False
    # Follows the label: what a line does, or the variable that a call's result is given to.
    note: str = ""
    # Set on the group that holds a whole phase of a training step.
    phase: str = ""
    # The op whose branch a predicate chooses.
    chooser: Op | None = None

    @property
    def is_loop(self) -> bool:
        return self.kind == "op" and self.ops[0].role == "while"

    @property
    def path(self) -> "list[TreeNode]":
        """The nodes from the root down to this one."""
        return [*self.parent.path, self] if self.parent else [self]

    @property
    def enclosing_phase(self) -> str:
        """The phase of the group that it is, or is in."""
        return self.phase or (self.parent.enclosing_phase if self.parent else "")

    # Requests run in threads, and all must get the same nodes.
    @once
    def children(self) -> "list[TreeNode]":
        children = self.expand() if self.expand else []
        for index, child in enumerate(children):
            child.id, child.parent = f"{self.id}.{index}", self
        return children

    @cached_property
    def all_ops(self) -> list[Op]:
        return with_inner_ops(self.ops)

    @cached_property
    def members(self) -> set[Op | Value]:
        return {*self.all_ops, *self.values, *(target for flow in self.flows for target in flow.targets)}

    @cached_property
    def defines(self) -> list[Value]:
        results = [result for op in self.ops for result in op.results]
        targets = [target for flow in self.flows for target in flow.targets]
        return results + targets + ([] if self.is_output else [value.inner or value for value in self.values])

    @cached_property
    def defined(self) -> frozenset[Value]:
        return frozenset(self.defines)

    @cached_property
    def used(self) -> frozenset[Value]:
        return frozenset(self.uses)

    @cached_property
    def uses(self) -> list[Value]:
        nested = (inner for op in self.ops for r in op.regions if r.nested for inner in r.walk())
        used = [
            operand
            for op in (*self.ops, *nested)
            if op.role != "return" or op.parent.nested
            for operand in op.operands
        ]
        used += [source for flow in self.flows for source in flow.sources]
        used += [value.inner for value in self.values if value.inner and self.is_output]
        used += self.chooser.operands[:1] if self.chooser else []
        return list(dict.fromkeys(map(past_idle, used)))
