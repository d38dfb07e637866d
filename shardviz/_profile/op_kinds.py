"""What the names in a profile stand for in the compiled program."""

import re
from collections.abc import Iterable, Iterator

from .._lazy import remembered
from .._model import Op, Program
from .._model.roles import COLLECTIVES, MATMULS
from .._parse.xplane import Label
from .._words import clipped

# Begins the name of a kernel in a CUDA graph, whose op is not known.
KERNEL = "kernel "
# Their events span those of the ops inside them.
_ENCLOSING = re.compile(r"(while|conditional|call)(\.\d+)*")
# XLA calls a CUDA graph a command buffer.
_GRAPH = re.compile(r"command_buffer(_\d+)?\b")
_WRAPPERS = ("async-start", "fusion")


def parts_of(op: Op) -> Iterator[Op]:
    """The op, and those that it fuses or runs asynchronously."""
    yield op
    for region in op.regions if op.role in _WRAPPERS else ():
        for inner in region.ops:
            yield from parts_of(inner)


def representative(op: Op) -> Op:
    """Returns the op that a fusion's time is given to: its matmul or reduction, or else its result."""
    parts = [part for part in parts_of(op) if part is not op and part.source and part.role != "parameter"]
    heavy = [part for part in parts if part.role in MATMULS]
    heavy = heavy or [part for part in parts if part.role in ("reduce", "reduce-window", "scatter", "sort")]
    return (heavy or ([op] if op.source else parts) or [op])[-1]


class OpKinds:
    """Sorts the ops of a profile. One that the module lacks, as all do where there is no module, goes by its name."""

    def __init__(self, module: Program | None, labels: Iterable[Label]) -> None:
        self.module = module
        self.ops = {op.name.lstrip("%"): op for op in module.ops} if module else {}
        self._starts = {label.done: label.op for label in labels if label.done}

    def name(self, label: Label) -> str:
        """The name that an event goes by."""
        # A kernel in a graph is named after one of the ops that share it, so its name is no op's.
        op = self.ops.get(label.op)
        is_graph = label.kernel and _GRAPH.match(label.op) and (op is None or op.role == "call")
        return KERNEL + clipped(label.kernel, 80) if is_graph else label.op

    @remembered
    def encloses(self, name: str) -> bool:
        """Whether it is a loop, a branch or a call around other ops."""
        op = self.ops.get(name)
        return bool(_ENCLOSING.fullmatch(op.role if op else name))

    @remembered
    def is_collective(self, name: str) -> bool:
        """Whether it is or holds a collective. A fusion that also multiplies counts as compute."""
        if (op := self.ops.get(self.started_by(name) or name)) is None:
            said = name.lower().replace("_", "-")
            return "nccl" in said or said.startswith(tuple(COLLECTIVES))
        roles = {part.role for part in parts_of(op)}
        return bool(roles & (COLLECTIVES | {"send", "recv"})) and not roles & MATMULS

    def computes(self, name: str) -> bool:
        """Whether its events are the device's own work, and not a wait or the span of other ops."""
        return not (self.encloses(name) or self.is_collective(name) or self.started_by(name))

    @remembered
    def started_by(self, name: str) -> str | None:
        """For the end of an asynchronous op, the name of its start."""
        op = self.ops.get(name)
        if op and op.kind.endswith("-done"):
            while op.operands and (op := op.operands[0].producer or op).kind == "async-update":
                continue
            if not op.kind.endswith("-done") and op.role not in ("get-tuple-element", "parameter"):
                return op.name.lstrip("%")
        # The TPU compiler starts and ends some collectives in two fusions, which only their names join.
        by_name = name.replace("-done", "-start")
        return self._starts.get(name) or (by_name if by_name != name else None)

    @remembered
    def wrapper(self, name: str) -> str:
        """The asynchronous op that has this one inside it, as for the work of a SparseCore. Otherwise the op itself."""
        op = self.ops.get(name)
        while op and op.parent.callers:
            op = op.parent.callers[0]
            if op.role.startswith("async-"):
                own = op.name.lstrip("%")
                return self.started_by(own) or own
        return name

    @remembered
    def position(self, name: str) -> int | None:
        """Where the op, or the loop that it is in, stands in the schedule of the entry function."""
        op = self.ops.get(name)
        while op and op.parent.callers:
            op = op.parent.callers[0]
        return op.index if op else None
