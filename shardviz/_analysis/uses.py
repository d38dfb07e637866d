"""Follows what a transfer brings to the ops that work on it."""

from typing import NamedTuple

from .._lazy import remembered
from .._model import Op, Program, Value
from .._model.roles import CONSTRAINTS, CONTAINERS, SAME_ARRAY
from .conflicts import rule_of
from .counterparts import GLUE, Counterparts, runs_on_one_device
from .transfers import Transfer

# A gathered array can run down a whole residual stream, so following every one to its end would be quadratic. The
# nearest uses are the ones that it was brought for.
_MOST_USES, _MOST_OPS_FOLLOWED = 16, 2000
CUT_SHORT = (
    f"What a collective brings was followed through {_MOST_OPS_FOLLOWED:,} elementwise ops and no further, so a "
    "finding about an op beyond those may be missing."
)
_PACKING = CONTAINERS | {"tuple"}
_OPAQUE = CONTAINERS | {"custom-call"}
_PASSING_ON = SAME_ARRAY | GLUE


class Use(NamedTuple):
    """An op that does real work on what a transfer brought."""

    op: Op
    # The same op in the partitioned module.
    local: Op
    # The operand of `op` by which it arrives, where that can be told.
    operand: Value | None
    # The constraints on the way, nearest the transfer first.
    constraints: tuple[Op, ...]


class Uses:
    """The uses of each transfer. They follow from the partitioned module, so provisional and final findings share them."""

    def __init__(self, partitioned: Program, counterparts: Counterparts) -> None:
        self._partitioned, self._counterparts = partitioned, counterparts
        # The transfers that were not followed to their end.
        self.cut_short: set[Transfer] = set()

    @remembered
    def of(self, transfer: Transfer) -> list[Use]:
        """The first ops after a transfer that do real work, nearest first.

        Cheap ops are passed over: casting a gathered weight is part of gathering it.
        """
        counterparts, uses = self._counterparts, list[Use]()
        asked = (transfer.consumer,) if transfer.consumer and transfer.consumer.role in CONSTRAINTS else ()
        # Each value comes with the constraints so far, and whether each device has taken a part of it again.
        pending = [(result, tuple[Op, ...](asked), False) for result in transfer.local.results]
        seen: set[Op] = set()
        for value, before, is_part in pending:
            if len(uses) >= _MOST_USES:
                break
            if len(seen) > _MOST_OPS_FOLLOWED:
                self.cut_short.add(transfer)
                break
            for local in self._partitioned.users(value):
                if local in seen:
                    continue
                seen.add(local)
                op, pin, does_work = self._as_reader(local, value)
                constraints = (*before, pin) if pin and pin not in before else before
                if op and does_work:
                    # An op after a slice counts only if the slice is the partitioner's way to run that op.
                    if not is_part or local in transfer.local_consumers:
                        uses.append(Use(op, local, counterparts.whole_operand(local, value), constraints))
                elif local.role not in _PACKING and (not is_part if op else local.role in GLUE):
                    pending.append(
                        (local.results[0], constraints, is_part or counterparts.takes_own_tile(local))
                    )
                elif local.role == "tuple":
                    # A callback runs in a branch that only one device takes, and gets its operands in a tuple.
                    for branch in self._partitioned.users(local.results[0]):
                        if (callback := counterparts.carried_out_by(branch)) and runs_on_one_device(callback):
                            uses.append(Use(callback, branch, None, constraints))
        return uses

    @remembered
    def _as_reader(self, local: Op, value: Value) -> tuple[Op | None, Op | None, bool]:
        """For an op that reads a value: the user's op, the constraint on the way, and whether it does real work."""
        op = self._counterparts.carried_out_by(local)
        pin = op if op and op.role in CONSTRAINTS else self._counterparts.dropped_constraint(local, value)
        return (
            op,
            pin,
            bool(op and (runs_on_one_device(op) or not (is_cheap(op) or local.role in CONTAINERS))),
        )


def is_cheap(op: Op) -> bool:
    """Whether the op only passes its elements on, or works on each by itself."""
    rule = rule_of(op)
    elementwise = bool(rule and rule.is_elementwise) and op.role not in _OPAQUE
    return elementwise or op.role in _PASSING_ON
