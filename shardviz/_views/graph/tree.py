"""A program folded into a tree of groups. Ops that one place in the source makes again and again,
once in each layer, are one node with a count. A group's children are worked out when it is opened.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property, partial
from itertools import count, takewhile
from statistics import median, median_low

from ..._analysis.annotations import is_idle, past_idle
from ..._analysis.dataflow import flow_edges, grouped
from ..._lazy import remembered
from ..._model import Op, Program, Region, Value
from ..._model.roles import CONTAINERS, FILLERS
from ..._parse.lineage import original_position
from ..._words import counted
from .layers import by_layer
from .node import TreeNode, with_inner_ops
from .paths import Level, Paths, function_name
from .plumbing import loop_plumbing
from .titles import line_summary, op_title

# A program with no more ops than this is drawn as it is.
SMALL = 70
_FEW = 12
# A folded program shows no more ops, or data-flow edges, than this side by side without grouping them.
_UNGROUPED = 6
_MOST_CHILDREN = 36


class Tree:
    def __init__(self, program: Program) -> None:
        self.program = program
        inside = [op for op in program.ops if all(caller.role in CONTAINERS for caller in op.parent.callers)]
        # These get no card. On Explicit axes there is one for every op.
        self._idle = set(filter(is_idle, inside))
        self.is_small = len(inside) - len(self._idle) <= SMALL or program.format == "ifrt"
        self.paths = Paths(program)
        self._sites: dict[Op, Hashable] = {}
        self._first_at_site: dict[Hashable, float] = {}
        self._path_hashes: dict[int, int] = {}
        self._layout_hashes: dict[tuple[int, int], int] = {}
        self._depths: dict[Op, int] = {}
        self.root = TreeNode("group", program.name.removeprefix("jit_"), expand=self._top)

    @cached_property
    def positions(self) -> list[float]:
        """The order that JAX made the ops in, which XLA does not keep."""
        positions = [float(op.index) for op in self.program.ops]
        if any(op.lineage.startswith("#") for op in self.program.ops):
            for op in reversed(self.program.ops):
                position: float | None = original_position(op.lineage)
                if position is None:
                    users = (user for result in op.results for user in self.program.users(result))
                    position = min((positions[user.index] for user in users), default=1e12) - 0.01
                positions[op.index] = position
        return positions

    @cached_property
    def loop_plumbing(self) -> set[Op | Value]:
        return set() if self.is_small else loop_plumbing(self.program)

    @remembered
    def position(self, node: TreeNode) -> float:
        """Where a node stands in the program. What is repeated stands where it first runs."""
        if node.ops:
            real = [op for op in node.ops if op.role not in FILLERS] or node.ops
            sites = {self._sites.get(op) for op in real}
            if None in sites:
                return median(self.positions[op.index] for op in real)
            return median(self._first_at_site[site] for site in sites)
        if node.chooser:
            return -0.5
        if node.flows:
            flow = node.flows[0]
            inner = [op for region in flow.owner.regions for op in region.ops if op.results]
            positions = [self.positions[op.index] for op in (flow.owner, *inner)]
            return max(positions) + 0.1 if "result" in flow.kind else min(positions) - 0.1
        return float("inf") if node.is_output else -1.0

    def _top(self) -> list[TreeNode]:
        """The root's children: the inputs, the entry's ops and the outputs."""
        program = self.program
        if program.entry is None:
            return self._limited([self._region([root]) for root in program.roots])
        inputs, outputs = self._signature(program.inputs, False), self._signature(program.outputs, True)
        return inputs + self._body([program.entry]) + outputs

    def _signature(self, values: list[Value], is_output: bool, depth: int = 1) -> list[TreeNode]:
        """The nodes of some inputs or outputs, grouped by the first `depth` keys of their paths."""
        kind = "output" if is_output else "input"
        node = partial(TreeNode, kind, is_output=is_output)
        if self.is_small and len(values) <= 2 * _FEW:
            return [node(value.name, values=[value]) for value in values]
        alike = by_layer(values, lambda value: value.name, lambda value: (value.type, value.sharding))
        leaves = [node(name, values=same, count=len(same)) for name, same in alike]

        def prefix(node: TreeNode) -> str:
            return "".join(re.findall(r"^%?[A-Za-z_]+|\w+|\[[^\]]*\]|\.\w+", node.label)[:depth])

        branches = grouped(leaves, prefix)
        if len(leaves) <= 4 or (depth > 1 and len(leaves) <= _FEW) or depth > 8:
            return self._limited(leaves)
        if len(branches) == 1 and (depth > 1 or is_output):
            return self._signature(values, is_output, depth + 1)
        nodes = []
        for label, branch in branches.items():
            held = [value for leaf in branch for value in leaf.values]
            expand = partial(self._signature, held, is_output, depth + 1)
            group = node(label, counted(len(held), "array"), values=held, expand=expand)
            nodes.append(group if branch[1:] else branch[0])
        return self._limited(nodes)

    def _body(self, regions: Sequence[Region]) -> list[TreeNode]:
        """The nodes of the ops in a region, or in its copies in each layer."""
        passed = any(caller.role in CONTAINERS for region in regions for caller in region.callers)
        drawn_otherwise = {"return", "parameter"} if passed or self.program.entry in regions else {"return"}
        ops = [op for region in dict.fromkeys(regions) for op in region.ops if op.role not in drawn_otherwise]
        ops = [op for op in ops if op not in self._idle]
        return [self.op_node([op]) for op in ops] if self.is_small else self._grouped(ops, 0)

    def site(self, op: Op) -> Hashable:
        """Equal for the copies of one op in different layers."""
        if op not in self._sites:
            # One call, such as gelu, makes a chain of ops. Their depth in it tells them apart.
            makers = (past_idle(operand).producer for operand in op.operands)
            within = (maker for maker in makers if maker and maker.stack is op.stack)
            depth = self._depths[op] = 1 + max(
                (self._depths.get(earlier, 0) for earlier in within), default=0
            )
            path = self.paths.of(op)
            # A few hundred paths serve all the ops, and each is slow to hash.
            if id(path) not in self._path_hashes:
                self._path_hashes[id(path)] = hash(path)
            place = id(op.stack), self._path_hashes[id(path)], op.scope.rpartition("/")[2]
            site = hash((place, depth, op.role, len(op.operands))) if op.stack.frames else op
            position = self.positions[op.index]
            self._first_at_site[site] = min(position, self._first_at_site.get(site, position))
            self._sites[op] = site
        return self._sites[op]

    @remembered
    def _likeness(self, op: Op) -> int:
        """Equal for the copies that one card stands for: those of one site, type and sharding."""
        return hash((self.site(op), *map(self._layout_hash, op.results)))

    def _layout_hash(self, value: Value) -> int:
        """The hash of a value's type and sharding. Few of those serve all the values, and each is slow to hash."""
        key = id(value.type), id(value.sharding)
        if key not in self._layout_hashes:
            self._layout_hashes[key] = hash((value.type, value.sharding))
        return self._layout_hashes[key]

    def _grouped(self, ops: list[Op], depth: int) -> list[TreeNode]:
        """The nodes of some ops whose paths agree up to `depth`. A few are shown as they are."""
        alike = list(grouped(ops, self._likeness).values())
        if len(alike) <= _UNGROUPED:
            return [self.op_node(same) for same in alike]
        return self._limited(self._by_level(alike, depth))

    def _level(self, same: list[Op], depth: int) -> Level | None:
        """The step of these ops' path at a depth, if it goes that deep."""
        path = self.paths.of(same[0])
        return path[depth] if depth < len(path) else None

    def _branch(self, same: list[Op], depth: int) -> Hashable:
        """The key of these ops' group at `depth`. What a scan adds to a line is kept apart, so that it can be hidden."""
        level = self._level(same, depth)
        return (level.key, level.kind == "line" and same[0] in self.loop_plumbing) if level else ()

    def _by_level(self, alike: list[list[Op]], depth: int) -> list[TreeNode]:
        """A group for each way that the paths take at `depth`. A step that all share makes no group."""
        branches = grouped(alike, lambda same: self._branch(same, depth)).values()
        levels = [self._level(branch[0], depth) for branch in branches]
        if len(branches) == 1 and levels[0]:
            return self._by_level(alike, depth + 1)
        among_scopes = any(level and level.kind == "scope" for level in levels)
        nodes = []
        for branch, level in zip(branches, levels):
            if level is None or len(branch) == 1:
                name = level.label if level and level.kind == "scope" else ""
                nodes += [self.op_node(same, name) for same in branch]
            elif level.kind == "call" and among_scopes:
                # What a module does itself, between its submodules, goes line by line.
                nodes += self._by_line(branch, depth)
            else:
                group = self._group(branch, level, depth)
                is_wrapper = _wraps_a_loop(group, level, alike)
                nodes += self._by_level(branch, depth + 1) if is_wrapper else [group]
        return nodes

    def _by_line(self, alike: list[list[Op]], depth: int) -> list[TreeNode]:
        """A group for each line of a function, with no group for the function itself."""
        levels = {self._level(same, depth) for same in alike}
        level = next(iter(levels))
        if len(levels) > 1 or level is None:
            return self._by_level(alike, depth)
        return self._by_line(alike, depth + 1) if level.kind == "call" else [self._group(alike, level, depth)]

    def _group(self, alike: list[list[Op]], level: Level, depth: int) -> TreeNode:
        """The node of one scope, call or line, with its label and its number of repeats."""
        held = sorted((op for same in alike for op in same), key=lambda op: op.index)
        label, note = level.label, level.note
        if level.statement:
            summary = line_summary(held, level.statement, self.paths.functions)
            label, note = (label, summary) if label else (summary, "")
        elif level.kind == "call" and self._is_hoisted(held, label):
            note = "the part before the loop"
        elif level.kind == "call" and not note:
            # A wrapper such as `layer_fn` says less than the class that it calls.
            names = (inner.label for inner in self._shared_calls(alike, depth + 1))
            note = next((name for name in names if name[0].isupper() and name != label), "")
        is_phase = level.kind == "phase"
        return TreeNode(
            "group",
            label,
            level.detail,
            held,
            count=1 if is_phase else self._repeats(held),
            expand=lambda: self._grouped(held, depth + 1),
            note=note,
            phase=label if is_phase else "",
        )

    def _is_hoisted(self, ops: list[Op], function: str) -> bool:
        """Whether JAX has moved these ops of a loop's function before the loop, since every step does them alike."""
        own = set(ops)
        users = (user for op in ops for result in op.results for user in self.program.users(result))
        regions: set[Region] = set()
        for user in users if self.loop_plumbing else ():
            if user not in own:
                if not any(caller.role == "while" for caller in user.parent.callers):
                    return False
                regions.add(user.parent)
        stacks = {id(op.stack): op.stack for region in regions - {ops[0].parent} for op in region.ops}
        return any(function_name(frame) == function for s in stacks.values() for frame in s.own_frames)

    def _shared_calls(self, alike: list[list[Op]], depth: int) -> Iterator[Level]:
        """The calls from this depth inward that all of these ops are under."""
        rows = ({self._level(same, inner) for same in alike} for inner in count(depth))
        shared = (levels.pop() if len(levels) == 1 else None for levels in rows)
        return filter(None, takewhile(lambda level: level and level.kind == "call", shared))

    def _repeats(self, ops: list[Op]) -> int:
        """How many times every line of the group ran. The first layer may lack an op or two."""
        real = [op for op in ops if op.role not in FILLERS]
        by_line = grouped(real, lambda op: op.stack.own_frames[:1]).values()
        return min((median_low(Counter(map(self.site, line)).values()) for line in by_line), default=1)

    def _limited(self, nodes: list[TreeNode]) -> list[TreeNode]:
        """The same nodes, or if they are too many, runs of neighbours in program order."""
        if len(nodes) <= _MOST_CHILDREN:
            return nodes
        size = max(_FEW, -(-len(nodes) // (_MOST_CHILDREN // 2)))
        parts = [nodes[start : start + size] for start in range(0, len(nodes), size)]
        return [
            TreeNode(
                "group" if part[0].ops else part[0].kind,
                f"{part[0].label} … {part[-1].label}",
                f"part {index + 1} of {len(parts)}",
                [op for node in part for op in node.ops],
                [value for node in part for value in node.values],
                [flow for node in part for flow in node.flows],
                expand=partial(self._limited, part),
                is_output=part[0].is_output,
                is_part=True,
            )
            for index, part in enumerate(parts)
        ]

    def op_node(self, same: list[Op], scope: str = "") -> TreeNode:
        op = same[0]
        label = f"{scope} · {op_title(op)}" if scope else op_title(op)
        expand = (lambda: self._inside(same)) if any(region.ops for region in op.regions) else None
        return TreeNode("op", label, ops=same, count=len(same), expand=expand)

    def _region(self, regions: list[Region], label: str = "") -> TreeNode:
        """The node of a function, a branch, or a loop's condition or body."""
        ops = [op for region in dict.fromkeys(regions) for op in region.ops]
        return TreeNode("region", label or regions[0].name, ops=ops, expand=lambda: self._body(regions))

    def _inside(self, same: list[Op]) -> list[TreeNode]:
        """What an op opens into: its data-flow edges and its regions."""
        op = same[0]
        edges = [flow_edges(each) for each in same]
        flows = [TreeNode("flow", alike[0].kind, flows=alike, count=len(alike)) for alike in zip(*edges)]
        if len(flows) > (_FEW if self.is_small else _UNGROUPED):
            every = [flow for node in flows for flow in node.flows]
            parts = self._limited(flows)
            flows = [
                TreeNode("flow", counted(len(flows), "data-flow edge"), flows=every, expand=lambda: parts)
            ]
        sides = [list(regions) for regions in zip(*(each.regions for each in same))]
        if op.role == "conditional" and op.operands:
            flows.append(TreeNode("predicate", "which branch", chooser=op))
        if len(sides) == 1:
            return flows + self._body(sides[0])
        names = ("condition", "body") if op.role == "while" else [f"branch {i}" for i in range(len(sides))]
        return flows + [self._region(regions, name) for regions, name in zip(sides, names)]

    def find(self, id: str) -> TreeNode:
        """The node with this id, or its nearest ancestor."""
        node = self.root
        for index in map(int, id.split(".")[1:]):
            if index >= len(node.children):
                break
            node = node.children[index]
        return node

    def leaf_of(self, thing: Op | Value) -> TreeNode:
        """The deepest node that stands for an op, an input or an output."""
        node = self.root
        while deeper := next((child for child in node.children if thing in child.members), None):
            node = deeper
            if node.kind == "op" and thing in node.ops:
                break
        return node


def _wraps_a_loop(group: TreeNode, level: Level, among: list[list[Op]]) -> bool:
    """Whether a function or line is only the way to the loop over the layers. Its box would say nothing."""
    is_class = level.label[:1].isupper() and "." not in level.label
    loops = [len(with_inner_ops([op])) for op in group.ops if op.role == "while"]
    if not loops or level.kind not in ("call", "line") or is_class or group.count > 1:
        return False
    size, whole = len(group.all_ops), len(with_inner_ops(op for same in among for op in same))
    return max(loops) >= 0.3 * size and size >= 0.7 * whole
