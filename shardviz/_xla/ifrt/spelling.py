"""Rewrites IFRT IR into the syntax that the installed jaxlib parses, keeping every line where it is.

jax 0.10 writes an op's properties among its attributes, `{donated = true}`. jax 0.12 gives them
brackets of their own, `<donated = true>`. Each refuses the other's.
"""

import re

from ..._parse.brackets import STRING
from ..._parse.mlir_types import split_types

# Where a replacement starts and ends, and its text.
Edit = tuple[int, int, str]
_CALL = ("io_aliases", "donated_input_indices")
_OPTIONAL_PROPERTIES = {
    "Assemble": ("donated",),
    "BitcastArrays": ("donated",),
    "Call": _CALL,
    "CallLoadedExecutable": _CALL,
    "CopyArrays": ("donated", "reuse"),
    "Disassemble": ("donated",),
    "RemapArrays": ("donated",),
    "Reshard": ("donated",),
}
_COMMENT = re.compile(rf"({STRING})|//[^\n]*")
_START = re.compile(
    rf"{STRING}|(?<![\w.!#@%])(?:ifrt\.(?P<op>{'|'.join(_OPTIONAL_PROPERTIES)})\b"
    rf"|(?P<module>(?:builtin\.)?module\b\s*(?:@(?:{STRING}|[\w.$-]+))?\s*)(?=<|attributes\b))"
)
_TOKEN = re.compile(rf"{STRING}|->|::|#ifrt<|[<>\[\](){{}}:]")
_ATTRIBUTES = re.compile(r"\s*attributes\s*(?=\{)")


def respelled(text: str, brackets: bool) -> str:
    """`brackets` says which syntax to write. What cannot be made out is left for the parser to refuse."""
    text = _COMMENT.sub(r"\1", text)
    pieces, done = [], 0
    for start in _START.finditer(text):
        if start.start() < done or not start.lastgroup:
            continue
        if start["op"]:
            edit = _op_edit(text, start.end(), _OPTIONAL_PROPERTIES[start["op"]], brackets)
        else:
            edit = _module_edit(text, start.end(), brackets)
        if edit:
            begin, end, written = edit
            lost_lines = text.count("\n", begin, end) - written.count("\n")
            pieces += [text[done:begin], written, "\n" * lost_lines]
            done = end
    return "".join([*pieces, text[done:]])


def _groups(text: str, start: int, most: int | None = None) -> list[tuple[int, int]]:
    """The outermost brackets from `start` to the colon that begins an op's type."""
    found: list[tuple[int, int]] = []
    depth = opened = 0
    for token in _TOKEN.finditer(text, start):
        if token[0] in ("<", "[", "(", "{", "#ifrt<"):
            opened = opened if depth else token.start()
            depth += 1
        elif token[0] in (">", "]", ")", "}"):
            depth -= 1
            if depth == 0:
                found.append((opened, token.end()))
        if depth < 0 or len(found) == most or (token[0] == ":" and not depth):
            break
    return found


def _entries(group: str) -> list[str]:
    """The entries between a pair of brackets."""
    inner = group[1:-1].strip()
    return _entries(inner) if inner.startswith("{") else split_types(inner)


def _op_edit(text: str, start: int, known: tuple[str, ...], brackets: bool) -> Edit | None:
    """The edit that moves an IFRT op's properties, if they are in the wrong place."""
    groups = [(begin, end) for begin, end in _groups(text, start) if text[begin] in "<{"]
    if not groups or text[groups[0][1] : groups[-1][0]].strip():
        return None
    written = _regrouped([text[begin:end] for begin, end in groups], known, brackets, "")
    return (groups[0][0], groups[-1][1], written) if written else None


def _module_edit(text: str, start: int, brackets: bool) -> Edit | None:
    """The edit that moves a module's name and visibility, if they are in the wrong place."""
    groups = _groups(text, start, most=1) if text[start] == "<" else []
    if keyword := _ATTRIBUTES.match(text, groups[0][1] if groups else start):
        groups += _groups(text, keyword.end(), most=1)
    held = [text[begin:end] for begin, end in groups]
    written = _regrouped(held, ("sym_name", "sym_visibility"), brackets, "attributes ")
    return (start, groups[-1][1], f" {written}") if written else None


def _regrouped(groups: list[str], known: tuple[str, ...], brackets: bool, keyword: str) -> str | None:
    """Writes properties and attributes in the wanted syntax. None if they are in the right place already."""
    properties: list[str] = []
    attributes: list[str] = []
    misplaced = False
    for group in groups:
        for entry in _entries(group):
            key, _, value = (part.strip() for part in entry.partition("="))
            if key == "donated_input_indices" and value.startswith("["):
                entry = f"{key} = array<i32{': ' if value[1:-1].strip() else ''}{value[1:-1]}>"
            bracketed = group[0] == "<"
            (properties if bracketed or key in known else attributes).append(entry)
            misplaced |= bracketed != brackets and (bracketed or key in known)
    if not misplaced:
        return None
    if brackets:
        return f"<{{{', '.join(properties)}}}> {keyword}{{{', '.join(attributes)}}}"
    return f"{keyword}{{{', '.join(properties + attributes)}}}"
