"""Numbers the instructions of an HloModuleProto from 0 in each computation, as today's XLA does.

Older dumps number them through the whole module. XLA reads an id as a place in its computation's table, so a
6 MB module of 2,500 computations would take 16 GB.
"""

from .._parse.protos import message_classes

# The fields of XLA's `hlo.proto` that hold ids.
_MESSAGES = message_classes({
    "Module": {"computations": (3, ["Computation"]), "schedule": (7, "Schedule")},
    "Computation": {"instructions": (2, ["Instruction"]), "id": (5, int), "root_id": (6, int)},
    "Instruction": {"id": (35, int), "operand_ids": (36, [int]), "control_predecessor_ids": (37, [int])},
    "Schedule": {"sequences": (1, ["Entry"])},
    "Entry": {"key": (1, int), "value": (2, "Sequence")},
    "Sequence": {"instruction_ids": (1, [int])},
})  # fmt: skip


def with_local_ids(proto: bytes) -> bytes:
    """The same module, in which an instruction's id has its computation's id above its own position."""
    module = _MESSAGES["Module"].FromString(proto)
    sequences = {entry.key: entry.value.instruction_ids for entry in module.schedule.sequences}
    for computation in module.computations:
        new = {
            old.id: computation.id << 32 | position for position, old in enumerate(computation.instructions)
        }
        computation.root_id = new[computation.root_id]
        lists = [sequences.get(computation.id, [])]
        for instruction in computation.instructions:
            instruction.id = new[instruction.id]
            lists += [instruction.operand_ids, instruction.control_predecessor_ids]
        for ids in lists:
            ids[:] = [new[old] for old in ids]
    return bytes(module.SerializeToString())
