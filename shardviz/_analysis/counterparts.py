"""Links the ops of the partitioned module to the ops of the whole program that they carry out."""

from .._lazy import once, remembered
from .._model import Op, Program, Value
from .._model.roles import COLLECTIVES, CONSTRAINTS, RELABELS
from .dataflow import grouped
from .matching import identity

# The partitioner surrounds a collective with these, and gives them the name of a neighbour.
GLUE = RELABELS | COLLECTIVES | {
    "broadcast", "concatenate", "dynamic-slice", "dynamic-update-slice", "get-tuple-element", "pad",
    "select", "slice", "tuple",
}  # fmt: skip


class Counterparts:
    """Finds the user's op for an op of the partitioned module, by the tag in its name."""

    def __init__(self, program: Program, partitioned: Program) -> None:
        self._partitioned, self._is_same = partitioned, program is partitioned
        self._by_identity = grouped((op for op in program.ops if op.role != "return"), identity)

    @once
    def _per_device(self) -> set[Value]:
        """The scalars that are computed from the device's number."""
        found: set[Value] = set()
        for op in self._partitioned.ops:
            follows = not found.isdisjoint(op.operands) and op.results and op.results[0].size == 1
            if follows or op.role in ("partition-id", "replica-id"):
                found.update(op.results)
        return found

    def takes_own_tile(self, local: Op) -> bool:
        """Whether this is the slice by which each device keeps its part of a whole array."""
        by_device = local.role == "dynamic-slice" and bool(self._per_device.intersection(local.operands[1:]))
        return by_device and local.results[0] not in self._per_device

    def namesake(self, local: Op) -> Op | None:
        """The op whose name `local` bears."""
        if self._is_same:
            return local
        candidates = self._by_identity.get(identity(local), []) if local.lineage else []
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        return max(
            candidates, key=lambda op: (_same_role(op, local), _same_shape(op, local), bool(op.operands))
        )

    @remembered
    def carried_out_by(self, local: Op) -> Op | None:
        """The op that `local` carries out, or None if it is only the partitioner's glue."""
        op = self.namesake(local)
        is_glue = op and local.role in GLUE and (not _same_role(op, local) or self.takes_own_tile(local))
        return None if is_glue else op

    def whole_operand(self, local: Op, operand: Value) -> Value | None:
        """The value of the user's program that this operand of `local` is one device's part of."""
        op = self.carried_out_by(local)
        pairs = zip(op.operands if op else (), local.operands)
        return next((whole for whole, mine in pairs if mine is operand), None)

    def dropped_constraint(self, local: Op, operand: Value) -> Op | None:
        """The constraint on this operand of `local`, if it is one that may have left no op behind."""
        whole = self.whole_operand(local, operand)
        return replicating_constraint(whole) if whole else None


def replicating_constraint(value: Value) -> Op | None:
    """From jax 0.12.2 the partitioner makes no copy for a constraint that replicates."""
    op = value.producer
    return op if op and op.role in CONSTRAINTS and value.sharding and not value.sharding.axes else None


def _same_role(op: Op, local: Op) -> bool:
    """Whether `local` does what `op` does. A constraint and a shard_map's edges end as copies."""
    return op.role == local.role or (local.role == "copy" and op.role in CONSTRAINTS | {"manual-computation"})


def _same_shape(op: Op, local: Op) -> bool:
    """Whether the results of `local` are one device's parts of those of `op`."""
    return [result.local_shape for result in op.results] == [leaf.shape for leaf in local.results[0].leaves()]


def runs_on_one_device(op: Op) -> bool:
    """As a host callback does."""
    return op.role == "custom-call" and any(
        result.sharding and result.sharding.mesh.size == 1 for result in op.results
    )
