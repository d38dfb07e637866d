"""The ops that lead to one op, and those that follow from it."""

from collections.abc import Callable, Iterator

from ..._analysis.annotations import is_idle
from ..._analysis.dataflow import FlowEdge, Flows
from ..._model import Op, Value
from .node import TreeNode
from .plumbing import is_constant, is_plumbing
from .titles import op_title
from .tree import Tree

# The number of steps, and of cards, in each direction.
_STEPS, _MOST = 3, 12
Stop = Op | Value | FlowEdge


class _Walk:
    """Steps from op to op, and through the data-flow edges of loops, branches and calls."""

    def __init__(self, tree: Tree, flows: Flows) -> None:
        self._program, self._flows, self._phases = tree.program, flows, tree.paths.phases
        self._outputs = set(tree.program.outputs)
        self._leaving: dict[Value | None, list[Stop]] = {}
        for value in tree.program.outputs:
            self._leaving.setdefault(value.inner, []).append(value)
        for edge in flows.edges:
            for source in edge.sources if edge.owner.regions else ():
                self._leaving.setdefault(source, []).append(edge)

    def maker(self, value: Value) -> Stop | None:
        edge = self._flows.into.get(value)
        return self._program.input_of.get(value) or (edge if edge and edge.owner.regions else value.producer)

    def before(self, stop: Stop) -> Iterator[Stop | None]:
        if isinstance(stop, Value):
            values = [stop.inner] if stop.inner and stop in self._outputs else []
        else:
            values = stop.operands if isinstance(stop, Op) else stop.sources
        # XLA shares a constant between ops that have nothing to do with each other.
        return (self.maker(value) for value in values if not is_constant(value))

    def after(self, stop: Stop) -> Iterator[Stop | None]:
        if isinstance(stop, Value):
            values = [] if stop in self._outputs else [stop.inner or stop]
        else:
            values = stop.results if isinstance(stop, Op) else stop.targets
        for value in values:
            leaving = self._leaving.get(value, [])
            owners = [edge.owner for edge in leaving if isinstance(edge, FlowEdge)]
            yield from leaving
            yield from (op for op in self._program.users(value) if op.role != "return" and op not in owners)

    def reached(self, centre: Stop, step: Callable[[Stop], Iterator[Stop | None]]) -> tuple[list[Stop], bool]:
        """What lies in one direction, nearest first, and whether some of it found no room."""
        distances, pending = {centre: 0}, [centre]
        for stop in pending:
            for near in step(stop) if distances[stop] < _STEPS else ():
                # The backward pass reads most forward values. Only those that read the centre matter here.
                if near and near not in distances and (stop is centre or self._in_phase(centre, stop, near)):
                    if sum(not _has_no_card(found) for found in distances) > _MOST:
                        return pending, True
                    distances[near] = distances[stop] + (not (isinstance(near, Op) and is_plumbing(near)))
                    pending.append(near)
        return pending, False

    def _in_phase(self, *stops: Stop) -> bool:
        """Whether the ops among these are all in one phase of the step."""
        return len({self._phases.of(stop) for stop in stops if isinstance(stop, Op)}) <= 1

    def node(self, stop: Stop) -> TreeNode:
        if isinstance(stop, Op):
            return TreeNode("op", op_title(stop), ops=[stop])
        if isinstance(stop, FlowEdge):
            return TreeNode("flow", stop.kind, flows=[stop])
        is_output = stop in self._outputs
        return TreeNode("output" if is_output else "input", stop.name, values=[stop], is_output=is_output)


def _has_no_card(stop: Stop) -> bool:
    """Whether it is an op that the graph never draws."""
    return isinstance(stop, Op) and is_idle(stop)


def neighbourhood(tree: Tree, flows: Flows, thing: Op | Value) -> TreeNode:
    """A root whose children are the ops within a few steps up or down from `thing`, in no groups.

    An op that only shares an operand or a user with it is no neighbour.
    """
    walk = _Walk(tree, flows)
    centre = flows.into.get(thing, thing) if isinstance(thing, Value) else thing
    (above, cut_above), (below, cut_below) = (
        walk.reached(centre, step) for step in (walk.before, walk.after)
    )
    stops = dict.fromkeys(above + below)
    nodes = [walk.node(stop) for stop in stops if stop is centre or not _has_no_card(stop)]
    label = f"around {nodes[0].label}" + ", nearest only" * (cut_above or cut_below)
    return TreeNode("group", label, id="around", expand=lambda: nodes)
