"""A Python file, a cell, a config or a command line, as the pieces that could hold a spec, and their places in its text."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml
from asttokens import ASTText

from ..._analysis.statements import start_of_call
from ..._lazy import once
from ..._model import Frame

# The value of a piece that is no plain string, number or None.
OPAQUE: Any = object()
# Stands for the script's arguments among its files, with one on each line.
COMMAND_LINE = "<command line>"
_MOST_PIECES = 500_000


class TextEdit(NamedTuple):
    """New text for some characters of a document."""

    file: str
    start: int
    end: int
    text: str


@dataclass(eq=False)
class Piece:
    """A scalar, a sequence, a call or any other expression."""

    document: "Document"
    start: int
    end: int
    value: Any = OPAQUE
    # For a sequence its items, and for a call its positional arguments.
    items: "list[Piece] | None" = None
    # The name that it is given: by a dict, a keyword, an assignment, a default, or as the second of a pair.
    key: str = ""
    parent: "Piece | None" = None
    node: ast.AST | None = None

    @property
    def text(self) -> str:
        return self.document.text[self.start : self.end]

    @property
    def is_call(self) -> bool:
        return isinstance(self.node, ast.Call)

    @property
    def words(self) -> set[str]:
        """The names and strings in it."""
        return set(re.findall(r"\w+", self.text))

    def outward(self) -> "Iterator[Piece]":
        """The piece, and those around it."""
        piece: Piece | None = self
        while piece:
            yield piece
            piece = piece.parent

    @property
    def constant(self) -> "Piece":
        """The whole value that it is a part of. In `a, b = 1, 2` each name has its own."""
        *inner, outermost = self.outward()
        return inner[-1] if inner and inner[-1].key and isinstance(outermost.node, ast.Tuple) else outermost

    def replaced(self, text: str) -> TextEdit:
        return TextEdit(self.document.file, self.start, self.end, text)


@dataclass(eq=False)
class Document:
    """A text that the user can edit. One that does not parse has no pieces."""

    file: str
    text: str
    # "python", "json", "yaml" or "arguments".
    language: str
    _calls: dict[tuple[int, int], list[Piece]] = field(default_factory=dict)

    @once
    def pieces(self) -> list[Piece]:
        found: list[Piece] = []
        with suppress(SyntaxError, ValueError, RecursionError, yaml.YAMLError):
            if self.language == "python":
                self._add_python(found)
            elif self.language == "arguments":
                self._add_arguments(found)
            else:
                # YAML reads JSON too, but for its tabs.
                for root in yaml.compose_all(self.text.replace("\t", " "), yaml.SafeLoader):
                    self._add_yaml(found, root, "", None, 0)
        for pair in (piece.items for piece in found if piece.items and not piece.is_call):
            if len(pair) == 2 and isinstance(pair[0].value, str):
                pair[1].key = pair[0].value
        return found

    def at(self, frame: Frame) -> list[Piece]:
        """The expressions that start where a frame is, the innermost first. That is one place for all of `f(x).g()`."""
        _ = self.pieces
        return self._calls.get((frame.line, frame.column), [])[::-1]

    def inserted(self, at: int, text: str) -> TextEdit:
        return TextEdit(self.file, at, at, text)

    def with_its_quotes(self, code: str) -> str:
        """Code whose strings are plain names, with the quotes that the document mostly uses."""
        return re.sub("['\"]", max("\"'", key=self.text.count), code)

    def line_of(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def written(self, axes: Sequence[str], like: Piece) -> str:
        """One dimension's mesh axes, in the style of the piece that they replace or follow."""
        near = next((found[0] for piece in like.outward() if (found := re.search("['\"]", piece.text))), "")
        is_plain = self.language in ("yaml", "arguments") and all(map(str.isidentifier, axes))
        quote = near or ("" if is_plain else max("\"'", key=self.text.count))
        is_simple = quote != '"' and all(re.fullmatch(r"[\w .-]+", axis) for axis in axes)
        names = [
            f"{quote}{axis}{quote}" if is_simple else json.dumps(axis, ensure_ascii=False) for axis in axes
        ]
        is_sequence = like.items is not None and not like.is_call
        if not is_sequence and len(axes) < 2:
            return names[0] if names else "None" if self.language == "python" else "null"
        if self.language == "arguments" and not like.text.startswith("["):
            return ",".join(names)
        if self.language == "python" and not (is_sequence and like.text.startswith("[")):
            return f"({', '.join(names)}{',' * (len(names) == 1)})"
        return f"[{', '.join(names)}]"

    def _add_python(self, found: list[Piece]) -> None:
        """Adds each expression of Python source."""
        mark = self.text.startswith("\ufeff")
        source = ASTText(self.text[mark:])
        pending: list[tuple[ast.AST, str, Piece | None]] = [(source.tree, "", None)]
        by_node: dict[ast.AST, Piece] = {}
        for node, key, parent in pending:
            if isinstance(node, ast.expr):
                start, end = source.get_text_range(node, padded=False)
                value = node.value if isinstance(node, ast.Constant) else OPAQUE
                parent = by_node[node] = Piece(self, start + mark, end + mark, value, None, key, parent, node)
                found.append(parent)
                if isinstance(node, ast.Call | ast.BinOp | ast.Subscript | ast.Attribute):
                    place = (
                        start_of_call(node) if isinstance(node, ast.Call) else (node.lineno, node.col_offset)
                    )
                    self._calls.setdefault(place, []).append(parent)
            if not isinstance(node, ast.JoinedStr):
                keys = dict(_keys_of_children(node))
                pending += [(child, keys.get(child, ""), parent) for child in ast.iter_child_nodes(node)]
        for node in ast.walk(source.tree):
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Tuple):
                for target, value in zip(getattr(node.targets[0], "elts", ()), node.value.elts):
                    by_node[value].key = getattr(target, "id", "")
        for node, piece in by_node.items():
            if isinstance(node, ast.Call | ast.Tuple | ast.List):
                piece.items = [
                    by_node[item] for item in (node.args if isinstance(node, ast.Call) else node.elts)
                ]

    def _add_yaml(self, found: list[Piece], node: Any, key: str, parent: Piece | None, shift: int) -> Piece:
        """Adds a node of YAML or JSON, and those in it. `shift` is where its text starts in the document."""
        piece = Piece(
            self, node.start_mark.index + shift, node.end_mark.index + shift, key=key, parent=parent
        )
        found.append(piece)
        if len(found) > _MOST_PIECES:
            raise ValueError("Aliases multiply without end.")
        if isinstance(node, yaml.ScalarNode):
            value = int(node.value) if re.fullmatch(r"-?\d+", node.value) else node.value
            piece.value = None if node.tag.rpartition(":")[2] == "null" else value
        elif isinstance(node, yaml.SequenceNode):
            piece.items = [self._add_yaml(found, item, "", piece, shift) for item in node.value]
            # A list of dashes would reach to the start of the next entry.
            piece.end = piece.end if node.flow_style or not piece.items else piece.items[-1].end
        else:
            for name, value in node.value:
                self._add_yaml(found, value, str(name.value), piece, shift)
        return piece

    def _add_arguments(self, found: list[Piece]) -> None:
        """Adds the value of each `name=value` and `--name value`. One such as `2,4` is a sequence."""
        for option in re.finditer(r"(?m)^(?:-*([\w.-]+)=|-+([\w.-]+)\n(?!--))(.*)$", self.text):
            key, (start, end) = option[1] or option[2], option.span(3)
            is_bare_list = "," in option[3] and not option[3].startswith("[")
            with suppress(yaml.YAMLError):
                if root := yaml.compose(f"[{option[3]}]" if is_bare_list else option[3], yaml.SafeLoader):
                    piece = self._add_yaml(found, root, key, None, start - is_bare_list)
                    piece.start, piece.end = start, end


def _keys_of_children(node: ast.AST) -> Iterator[tuple[ast.AST | None, str]]:
    """The parts of a node that it gives a name, each with that name."""

    def name_of(target: ast.AST | None) -> str:
        target = target.slice if isinstance(target, ast.Subscript) else target
        return str(
            getattr(target, "id", None) or getattr(target, "attr", None) or getattr(target, "value", "")
        )

    if isinstance(node, ast.Dict):
        yield from ((value, name_of(key)) for key, value in zip(node.keys, node.values))
    elif isinstance(node, ast.keyword):
        yield node.value, node.arg or ""
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        yield node.value, name_of(target)
    elif isinstance(node, ast.arguments):
        yield from zip(
            reversed(node.defaults), (each.arg for each in reversed([*node.posonlyargs, *node.args]))
        )
        yield from zip(node.kw_defaults, (each.arg for each in node.kwonlyargs))
