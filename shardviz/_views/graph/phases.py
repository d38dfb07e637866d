"""Which part of a training step an op belongs to."""

from ..._model import Op, Region, Value
from ..._model.roles import FILLERS
from ..._model.scopes import phase_of

FORWARD, BACKWARD, UPDATE = "forward", "backward", "update"


def _inputs(op: Op) -> list[Value]:
    """Its operands, and what its nested blocks take from around them."""
    if not op.regions:
        return op.operands
    nested = (inner for region in op.regions if region.nested for inner in region.walk())
    return [value for each in (op, *nested) for value in each.operands]


class Phases:
    """JAX marks the ops that it differentiates. The others are placed by what they read and feed."""

    def __init__(self) -> None:
        self._phases: dict[Op, str] = {}

    def of(self, op: Op) -> str:
        """`FORWARD`, `BACKWARD` or `UPDATE`. Empty where no gradient is taken."""
        if op not in self._phases:
            self._place(op.parent)
        return self._phases.get(op, "")

    def _place(self, region: Region) -> None:
        """Gives each op of a region its phase."""
        phases = {op: phase_of(op.scope) for op in region.ops}
        callers = {self.of(caller) for caller in region.callers}
        if len(callers) == 1 and (inherited := callers.pop()):
            phases = {op: phase or inherited for op, phase in phases.items()}
        elif BACKWARD in phases.values():
            _place_unmarked(phases)
        self._phases |= phases


def _place_unmarked(phases: dict[Op, str]) -> None:
    """Gives a phase to the ops that JAX did not mark.

    What reads a gradient updates. What feeds a pass is part of it. The rest, such as metrics, goes last.
    """
    unmarked = [op for op, phase in phases.items() if not phase]
    for op in unmarked:
        makers = (v.producer for v in _inputs(op) if v.producer and v.producer.role not in FILLERS)
        if any(phases.get(maker) in (BACKWARD, UPDATE) for maker in makers):
            phases[op] = UPDATE
    feeds: dict[Op | None, str] = {}
    for op in reversed(phases):
        phase = phases[op] = phases[op] or feeds.get(op, UPDATE)
        if phase != UPDATE:
            for value in _inputs(op):
                if feeds.get(value.producer) != FORWARD:
                    feeds[value.producer] = phase
