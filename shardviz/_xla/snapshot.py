"""Worker tasks that turn a module into plain tuples or text."""

import marshal
import re
from typing import Any

from jaxlib.mlir import ir

from .._errors import ShardvizError
from .._lazy import gc_paused
from .._limits import MAX_NESTING
from .._parse.snapshot import Block, Definition, Operation
from .locations import NOWHERE, Places, drop_leaked_frames
from .modules import attribute_texts, parse_module, plain_text

# Device lists are dense attributes too, and are never left out.
_LONGEST_CONSTANT = 16
_LOCATION = re.compile(r"loc\s*\(")


def parse(payload: str | bytes) -> bytes:
    module = parse_module(payload)
    drop_leaked_frames(module)
    return marshalled(module, has_places(payload))


def printed(payload: str | bytes) -> str:
    return plain_text(parse_module(payload))


def has_places(payload: str | bytes) -> bool:
    """False for text with no locations, such as Shardy's dumps. Looking for none costs a quarter of a snapshot."""
    return isinstance(payload, bytes) or _LOCATION.search(payload) is not None


@gc_paused()
def marshalled(module: Any, with_places: bool = True) -> bytes:
    """The snapshot as bytes. For plain tuples, marshal is several times faster than pickle."""
    return marshal.dumps(snapshot(module, with_places))


def snapshot(module: Any, with_places: bool = True) -> Operation:
    names = ir.AsmState(module.operation)
    place_of = Places().of
    texts: dict[tuple[str, Any], str] = {}
    numbers: dict[Any, int] = {}
    types: dict[Any, str] = {}
    kinds: dict[str, str] = {}
    dictionaries: dict[tuple[Any, ...], dict[str, str]] = {(): {}}

    def define(values: Any) -> list[Definition]:
        definitions = []
        for index in range(len(values)):
            value = values[index]
            numbers[value] = len(numbers)
            type_ = value.type
            definitions.append(
                (value.get_name(names), types.get(type_) or types.setdefault(type_, str(type_)))
            )
        return definitions

    def read_block(block: Any, depth: int) -> Block:
        if depth > MAX_NESTING:
            raise ShardvizError(f"Regions nest past the limit of {MAX_NESTING} levels. Flatten the program.")
        arguments = list(block.arguments)
        return (
            define(arguments),
            [place_of(argument.location)[0] if with_places else "" for argument in arguments],
            [read_op(op, depth) for op in block.operations],
        )

    def read_attributes(op: Any) -> dict[str, str]:
        try:
            entries = tuple(op.attributes.items())
        except TypeError:
            return {name: _shortened(text) for name, text in attribute_texts(op).items()}
        if entries not in dictionaries:
            dictionaries[entries] = {
                entry[0]: texts.get(entry) or texts.setdefault(entry, _written(*entry)) for entry in entries
            }
        return dictionaries[entries]

    def read_op(view: Any, depth: int) -> Operation:
        op = view.operation
        kind = op.name
        regions, operands = op.regions, op.operands
        try:
            used = [numbers[operands[index]] for index in range(len(operands))]
        except KeyError:
            raise ShardvizError(f"A {kind} uses a value before its definition. Reorder the ops.") from None
        return (
            kinds.setdefault(kind, kind),
            used,
            define(op.results),
            read_attributes(op),
            place_of(op.location) if with_places else NOWHERE,
            [read_block(b, depth + 1) for region in regions for b in region.blocks] if len(regions) else [],
        )

    return read_op(module, 0)


def _shortened(text: str) -> str:
    """A printed attribute, without the elements of a long constant. MLIR prints the longest in hexadecimal."""
    is_long = text.startswith('dense<"') or (
        text.startswith("dense<") and text.count("(") > _LONGEST_CONSTANT
    )
    return f"dense<…> : {text.rpartition(' : ')[2]}" if is_long else text


def _written(key: str, attribute: Any) -> str:
    """An attribute as MLIR prints it, without the elements of a long constant."""
    is_constant = key == "value" and isinstance(attribute, ir.DenseElementsAttr)
    if is_constant and not attribute.is_splat and len(attribute) > _LONGEST_CONSTANT:
        return f"dense<…> : {attribute.type}"
    return str(attribute)
