"""The Python statement on a line: the names that it assigns, and the functions that it calls."""

import ast
from functools import lru_cache
from typing import NamedTuple

from .._lazy import remembered
from .._model import Frame
from .._model.source import lines_of


class WrittenCall(NamedTuple):
    name: str
    # Where it starts, which is the position that JAX gives to the ops that it makes.
    line: int
    column: int
    # The text of its `out_sharding` argument, if it has one.
    out_sharding: str = ""


class Statement(NamedTuple):
    first: int
    last: int
    # Such as `q, k, v`. Empty unless it is an assignment.
    targets: str = ""
    returns: bool = False
    # In the order that they run.
    calls: tuple[WrittenCall, ...] = ()
    # The call whose result is the statement's whole value, as `f` is in `y = f(x)`.
    outermost: WrittenCall | None = None

    def covers(self, line: int) -> bool:
        return self.first <= line <= self.last

    def is_just_the_call_at(self, frame: Frame) -> bool:
        return self.outermost is not None and self.outermost[1:3] == (frame.line, frame.column)


class Statements:
    """Reads each file once. A line whose file is missing, or is not Python, gets a blank statement."""

    @remembered
    def at(self, file: str, line: int) -> Statement:
        node = self._by_line(file).get(line)
        return _described(node) if node else Statement(line, line)

    def calls_at(self, frame: Frame) -> list[WrittenCall] | None:
        """The calls that start where the frame is. None if there is no statement to look in."""
        if frame.line not in self._by_line(frame.file):
            return None
        return [call for call in self.at(frame.file, frame.line).calls if call[1:3] == frame[1:3]]

    @remembered
    def _by_line(self, file: str) -> dict[int, ast.stmt]:
        """The assignment, return or expression that each line of a file is a part of."""
        return _parsed("\n".join(lines_of(file)))


@lru_cache(maxsize=32)
def _parsed(source: str) -> dict[int, ast.stmt]:
    """The simple statements of some source, by line."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    simple = (
        n for n in nodes if isinstance(n, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.Expr)
    )
    return {line: n for n in simple for line in range(n.lineno, (n.end_lineno or n.lineno) + 1)}


def _call(node: ast.AST | None) -> WrittenCall | None:
    """What is written of a call. None for any other node, and for a callee with no name."""
    if not isinstance(node, ast.Call):
        return None
    function = node.func
    # In `jax.grad(loss)(x)` and `nn.Dense(8)(x)` the name is that of the inner call.
    while isinstance(function, ast.Call):
        function = function.func
    name = getattr(function, "attr", None) or getattr(function, "id", None)
    stated = (word.value for word in node.keywords if word.arg in ("out_sharding", "out_shardings"))
    return WrittenCall(name, *start_of_call(node), "".join(map(ast.unparse, stated))) if name else None


def start_of_call(node: ast.Call) -> tuple[int, int]:
    """Where Python places a call. That of a method whose name is on a later line starts at the name."""
    method = node.func
    if isinstance(method, ast.Attribute) and method.end_lineno and method.end_lineno != node.lineno:
        return method.end_lineno, (method.end_col_offset or 0) - len(method.attr)
    return node.lineno, node.col_offset


def _target_names(target: ast.expr) -> list[str]:
    """The names that an assignment to this target binds or changes."""
    if isinstance(target, ast.Tuple | ast.List):
        return [name for element in target.elts for name in _target_names(element)]
    if isinstance(target, ast.Subscript | ast.Starred):
        return _target_names(target.value)
    name = getattr(target, "attr", None) or getattr(target, "id", "_")
    return [name] if name != "_" else []


def _described(node: ast.stmt) -> Statement:
    """What a statement assigns and calls."""
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    inner = [child for child in ast.walk(node) if isinstance(child, ast.Call)]
    inner.sort(key=lambda call: (call.end_lineno or 0, call.end_col_offset or 0))
    return Statement(
        node.lineno,
        node.end_lineno or node.lineno,
        ", ".join(_target_names(target)) if target else "",
        isinstance(node, ast.Return),
        tuple(filter(None, map(_call, inner))),
        None if isinstance(node, ast.AugAssign) else _call(getattr(node, "value", None)),
    )
