"""Which result is the next version of which argument, as new parameters are of the old ones."""

from collections.abc import Container, Iterator
from dataclasses import dataclass

from .._compile.jit_kind import JitKind
from .._compile.selection import root_name
from .._model import Op, Program, Value
from .._model.roles import CONSTRAINTS, ELEMENTWISE, WRITES_INTO
from .._model.scopes import is_backward
from .dataflow import Flows, walk

_KEEPS_ELEMENTS = ELEMENTWISE | CONSTRAINTS | {"copy", "reshape"}


@dataclass(frozen=True, eq=False)
class Update:
    """An argument, and the result that is computed from it element by element."""

    argument: Value
    result: Value
    # The op that writes into a part of it, as into a cache.
    write: Op | None
    # The other arguments of its shape that go into the result, as moments go into a parameter.
    others: tuple[Value, ...]
    # Whether the result is evidently passed to the next call. `x + f(x)` alone may be any activation.
    is_state: bool


def find_updates(program: Program, flows: Flows) -> dict[Value, Update]:
    """The update of each argument that has one. The nearest pairs are made first."""
    shapes = {value.shape for value in program.inputs if value.shape}
    behind = {
        result: list(_arguments_behind(result, program.input_of, flows))
        for result in program.outputs
        if result.shape in shapes
    }
    pairs = [
        (distance, argument, result, write)
        for result in behind
        for distance, argument, write in behind[result]
    ]
    pairs.sort(key=lambda p: (not _has_path_of(p[2], p[1]), p[0], p[1].sharding != p[2].sharding))
    gradients = (result for op in program.ops if is_backward(op.scope) for result in op.results)
    after_gradient = set(walk(gradients, flows.after))
    updates: dict[Value, Update] = {}
    taken: set[Value] = set()
    for _, argument, result, write in pairs:
        if argument in updates or result in taken:
            continue
        last = result.inner and result.inner.producer
        is_gradient = bool(last and is_backward(last.scope))
        donated = argument.is_donated
        # Under `grad`, what the forward pass returns is an activation, and what follows from the gradient is state.
        stepped = result.inner in after_gradient and not (last and "jvp(" in last.scope)
        is_state = donated or (not is_gradient and (bool(write) or stepped or _has_path_of(result, argument)))
        others = tuple(other for _, other, _ in behind[result] if other is not argument)
        updates[argument] = Update(argument, result, write, others, is_state)
        taken.add(result)
    return updates


def donation_option(program: Program, names: Container[str], jit: JitKind) -> tuple[str, list[str]]:
    """The option of `jit` that donates these arrays beside the old ones, and all the parameters that it donates.

    A parameter is donated whole. Equinox's `filter_jit` can spare only the first.
    """
    roots = {root_name(value.name): None for value in program.inputs}
    wanted = {root_name(v.name): None for v in program.inputs if v.name in names or v.is_donated}
    if not jit.is_filter_jit:
        return f"donate_argnames={tuple(wanted)}", list(wanted)
    if jit.first in wanted:
        return 'donate="all"', list(roots)
    return 'donate="all-except-first"', [root for root in roots if root != jit.first]


def path_of(value: Value) -> str:
    """The pytree path without the argument's own name: `['w']` for `params['w']`."""
    return value.name.removeprefix(root_name(value.name))


def _has_path_of(result: Value, argument: Value) -> bool:
    """Whether the result has the argument's pytree path. One of numbers alone matches by chance, and does not count."""
    path = path_of(argument)
    return result.name.endswith(path) and any(character.isalpha() for character in path)


def _arguments_behind(
    result: Value, arguments: dict[Value, Value], flows: Flows
) -> Iterator[tuple[int, Value, Op | None]]:
    """Each argument of the result's shape that reaches it, with the number of ops between and any write."""
    pending: list[tuple[int, Value, Op | None]] = [(0, result.inner, None)] if result.inner else []
    seen = {result.inner}
    for distance, value, write in pending:
        if value in arguments:
            if arguments[value].shape == result.shape:
                yield distance, arguments[value], write
            continue
        op = value.producer
        if op and op.role in WRITES_INTO and not is_scan_plumbing(op):
            write = write or op
        for earlier in _same_elements(value, flows):
            if earlier not in seen:
                seen.add(earlier)
                pending.append((distance + 1, earlier, write))


def is_scan_plumbing(op: Op) -> bool:
    """Whether this is how a scan takes one step's slice, or stacks one step's result."""
    return "_index_in_dim)" in op.scope and "while/body" in op.scope


def _same_elements(value: Value, flows: Flows) -> list[Value]:
    """The values whose elements become this one's, each in its place."""
    op = value.producer
    if edge := flows.into.get(value):
        return edge.sources
    if op is None:
        return []
    if op.role in WRITES_INTO:
        return op.operands[: 1 + is_scan_plumbing(op)]
    if is_scan_plumbing(op):
        return op.operands[:1]
    return [operand for operand in op.operands if operand.shape] if op.role in _KEEPS_ELEMENTS else []
