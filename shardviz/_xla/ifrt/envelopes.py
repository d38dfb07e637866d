"""XLA's protobuf envelopes for programs. Fields are as in serdes.proto and ifrt_ir_program.proto."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from ..._errors import ShardvizError
from ..._parse.protos import Schema, message_classes

TYPE_PREFIX = "xla::ifrt::"
HLO_PROGRAM = "xla::ifrt::XlaProgram"
IFRT_PROGRAM = "xla::ifrt::IfrtIRProgram"

# Protobuf writes strings and bytes alike.
_SCHEMA: Schema = {
    "Serialized": {"type_name": (1, bytes), "data": (2, bytes)},
    "Atom": {"name": (1, bytes), "version": (2, bytes), "program": (3, bytes)},
    "IfrtIrProgram": {"ifrt_program": (1, bytes), "ifrt_version": (2, bytes), "atom_programs": (3, ["Atom"])},
}
_MESSAGES = message_classes(_SCHEMA)


class Atom(NamedTuple):
    name: str
    # Of StableHLO.
    version: str
    program: bytes


class IfrtArtifact(NamedTuple):
    program: bytes
    # Of VIFRT. Empty where `program` is plain bytecode of the whole module, atoms and all.
    version: str
    atoms: Sequence[Atom]


def _parsed(name: str, data: bytes) -> Any:
    """Reads a message, or raises if it is damaged."""
    try:
        return _MESSAGES[name].FromString(data)
    except DecodeError:
        raise ShardvizError("This serialized program is damaged or cut off. Copy the file again.") from None


def is_envelope(data: bytes) -> bool:
    """Field 1, its length, and the name of one of IFRT's classes."""
    return data[:1] == b"\n" and data[2:].startswith(TYPE_PREFIX.encode())


def wrap(type_name: str, data: bytes) -> bytes:
    return bytes(_MESSAGES["Serialized"](type_name=type_name.encode(), data=data).SerializeToString())


def unwrap(data: bytes) -> tuple[str, bytes]:
    message = _parsed("Serialized", data)
    return message.type_name.decode(errors="replace"), message.data


def pack(artifact: IfrtArtifact) -> bytes:
    message = _MESSAGES["IfrtIrProgram"](
        ifrt_program=artifact.program, ifrt_version=artifact.version.encode()
    )
    for atom in artifact.atoms:
        message.atom_programs.add(
            name=atom.name.encode(), version=atom.version.encode(), program=atom.program
        )
    return bytes(message.SerializeToString())


def unpack(data: bytes) -> IfrtArtifact:
    message = _parsed("IfrtIrProgram", data)
    atoms = [
        Atom(atom.name.decode(errors="replace"), atom.version.decode(errors="replace"), atom.program)
        for atom in message.atom_programs
    ]
    return IfrtArtifact(message.ifrt_program, message.ifrt_version.decode(errors="replace"), atoms)
