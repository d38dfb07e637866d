"""The top-level statements of a script or a notebook that lead to one line. The others are not run again."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._errors import ShardvizError

_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef


class TopLevel(NamedTuple):
    file: str
    node: ast.stmt


def needed_statements(sources: Sequence[tuple[str, str]], line: int) -> list[TopLevel]:
    """The statement on a line of the last source, after those that set or may change a name that it needs."""
    statements = []
    for file, text in sources:
        try:
            statements += [TopLevel(file, node) for node in ast.parse(text, file).body]
        except SyntaxError as error:
            if file == sources[-1][0]:
                raise ShardvizError(f"It does not parse: {error}.") from None
    while statements and statements[-1].file == sources[-1][0] and _first_line(statements[-1].node) > line:
        statements.pop()
    if not statements:
        raise ShardvizError("The file has changed since.")
    kept = {len(statements) - 1}
    needed = _read(statements[-1].node)
    # A function may read a name that is set below it, so this goes round until nothing is new.
    while new := [n for n, (_, node) in enumerate(statements) if n not in kept and _bears_on(node, needed)]:
        kept.update(new)
        needed = needed.union(*(_read(statements[n].node) for n in new))
    return [statements[n] for n in sorted(kept)]


def _first_line(node: ast.stmt) -> int:
    """The line where a statement starts, with its decorators."""
    return min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", ()))])


def _read(node: ast.stmt) -> set[str]:
    """The names that a statement uses, also inside the functions that it defines."""
    # These set up the devices and the search path, whoever reads them.
    return {"os", "sys", "jax", "sv", "shardviz"} | {
        each.id for each in ast.walk(node) if isinstance(each, ast.Name)
    }


def _run_now(node: ast.AST) -> Iterator[ast.AST]:
    """A statement and its parts, but not the bodies of what it defines."""
    yield node
    for child in (
        () if isinstance(node, (*_DEFINITIONS, ast.Lambda, ast.comprehension)) else ast.iter_child_nodes(node)
    ):
        yield from _run_now(child)


def _bears_on(statement: ast.stmt, needed: set[str]) -> bool:
    """Whether a statement binds one of the names, writes into it, or is a bare call of one of its methods."""
    for node in _run_now(statement):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
            if names & (needed | {"*"}) or getattr(node, "module", "") == "__future__":
                return True
        elif (
            (isinstance(node, _DEFINITIONS) and node.name in needed)
            or (isinstance(getattr(node, "ctx", None), ast.Store) and _root(node) in needed)
            or (isinstance(node, ast.Expr) and _owner_of_call(node.value) in needed)
        ):
            return True
    return False


def _owner_of_call(node: ast.expr) -> str | None:
    """For a call such as `a.b()`, the name `a`."""
    return _root(node.func) if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def _root(node: ast.AST) -> str | None:
    """The name at the start of `a.b[0].c`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
