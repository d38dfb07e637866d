"""Protobuf messages of other projects, read without their generated classes."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

# For each message, each field's number and type: `int`, `bytes` or a message's name, in a list if it is repeated.
Schema = Mapping[str, Mapping[str, tuple[int, Any]]]
_FIELD = descriptor_pb2.FieldDescriptorProto
_SCALARS = {int: _FIELD.TYPE_INT64, bytes: _FIELD.TYPE_BYTES}


def fields_of(data: bytes) -> dict[int, list[bytes | int]]:
    """The fields of a protobuf message, by number, with no schema. Empty if it is not one."""
    try:
        message = Empty.FromString(data)
    except DecodeError:
        return {}
    fields: dict[int, list[bytes | int]] = {}
    for field in UnknownFieldSet(message):  # type: ignore[attr-defined]
        fields.setdefault(field.field_number, []).append(field.data)
    return fields


def message_classes(schema: Schema) -> Mapping[str, Any]:
    """A class for each message, with only the fields that are named. Protobuf keeps all others as they are."""
    file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto3")
    for name, fields in schema.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            is_list = isinstance(kind, list)
            kind = kind[0] if is_list else kind
            message.field.add(
                name=field,
                number=number,
                label=_FIELD.LABEL_REPEATED if is_list else _FIELD.LABEL_OPTIONAL,
                type=_SCALARS.get(kind, _FIELD.TYPE_MESSAGE),
                type_name=None if kind in _SCALARS else kind,
            )
    return message_factory.GetMessages([file])
