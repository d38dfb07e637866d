"""The IFRT level of a module as editable text. No wheel has the VIFRT dialect, so its ops are built here."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import indent
from typing import NamedTuple


class Typed(NamedTuple):
    name: str
    type: str
    location: str = ""


@dataclass
class GenericOp:
    kind: str
    attributes: dict[str, str]
    operands: list[Typed]
    results: list[Typed]
    location: str
    arguments: list[Typed] = field(default_factory=list)
    # None for an op with no region.
    body: "list[GenericOp | Untouched] | None" = None

    def walk(self) -> Iterator["GenericOp"]:
        yield self
        for member in self.body or ():
            if isinstance(member, GenericOp):
                yield from member.walk()


class Untouched(NamedTuple):
    """An atom, a mesh or a plain function, as MLIR prints it."""

    kind: str
    symbol: str
    private: bool
    text: str
    located_text: str


def written(node: "GenericOp | Untouched", *, locations: bool) -> str:
    """In MLIR's generic syntax, which every version parses."""
    if isinstance(node, Untouched):
        return node.located_text if locations else node.text

    def at(location: str) -> str:
        return f" {location}" if locations else ""

    groups = Counter(result.name.partition("#")[0] for result in node.results)
    names = ", ".join(name if count == 1 else f"{name}:{count}" for name, count in groups.items())
    text = f'{names}{" = " if names else ""}"{node.kind}"({", ".join(v.name for v in node.operands)})'
    if node.body is not None:
        arguments = ", ".join(f"{v.name}: {v.type}{at(v.location)}" for v in node.arguments)
        lines = [indent(written(member, locations=locations), "  ") for member in node.body]
        label = [f"^bb0({arguments}):"] if arguments or (not lines and node.kind == "builtin.module") else []
        text += "\n".join([" ({", *label, *lines, "})"])
    if node.attributes:
        text += f" {{{', '.join(_entry(*entry) for entry in sorted(node.attributes.items()))}}}"
    takes, gives = (", ".join(v.type for v in values) for values in (node.operands, node.results))
    return f"{text} : ({takes}) -> ({gives}){at(node.location)}"


def _entry(name: str, value: str) -> str:
    """Writes one attribute, and quotes a name that is no identifier."""
    if not re.fullmatch(r"[A-Za-z_][\w.$]*", name, re.ASCII):
        name = '"' + "".join(f"\\{byte:02X}" for byte in name.encode()) + '"'
    return name if value == "unit" else f"{name} = {value}"
