"""XLA's pipeline to outlined atom programs. jaxlib runs it only whole, but will log each pass."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from jaxlib.mlir import ir

from ..._errors import ShardvizError
from ..modules import bytecode, functions, plain_text
from .dialect import TOPOLOGY, is_ifrt_function, members, parse_ifrt, partitioner, symbol
from .state import Logged, Outlining

_BANNER = re.compile(r"^// -----// IR Dump (Before|After) .*?: ([a-z][\w-]*)(.*)//----- //$", re.MULTILINE)
_LOG_LINE = re.compile(r"^[IWEF]\d{4} \d\d:\d\d:.*\n?", re.MULTILINE)
_OUR_TOPOLOGY = re.compile(rf", topology = {re.escape(TOPOLOGY)}|topology = {re.escape(TOPOLOGY)}, ")
_LOWERING = "mpmd-lower-to-ifrt"


def outline(payload: str | bytes) -> bytes:
    module = parse_ifrt(payload)
    if error := _lower(module):
        raise ShardvizError(f"XLA cannot outline this program's atoms: {error}")
    return bytecode(module)


def logged(payload: str | bytes) -> Outlining:
    """For a worker that was started with XLA's IR logging on. It takes IFRT IR or a partitioned MPMD module."""
    module = parse_ifrt(payload)
    from_mpmd = "topology" in _entry(module).attributes
    _publish_atom_entries(module)
    start = plain_text(module)
    with _standard_error() as log:
        error = _lower(module)
        log.seek(0)
        parts = _BANNER.split(_LOG_LINE.sub("", log.read().decode(errors="replace")))
    passes: list[Logged] = []
    for when, name, text in zip(parts[1::4], parts[2::4], parts[4::4]):
        text = (
            _OUR_TOPOLOGY.sub("", text).replace("func.func nested @main(", "func.func @main(").strip() + "\n"
        )
        # A pass on functions is logged once for each.
        if not passes or passes[-1].name != name:
            passes.append(Logged(name, text))
        elif when == "After":
            passes[-1] = Logged(name, text)
    if not passes:
        raise ShardvizError(error or "This jaxlib did not log its IFRT passes. Try another JAX version.")
    if error:
        passes[-1] = passes[-1]._replace(error=error)
    if not from_mpmd and passes[0] == (_LOWERING, start, None):
        del passes[0]
    return Outlining(start, passes, None if error else bytecode(module))


def _entry(module: Any) -> Any:
    """XLA aborts on a module with no `@main`, so the only IFRT function gets that name."""
    named = functions(module)
    if "main" in named:
        return named["main"]
    candidates = [op for op in named.values() if is_ifrt_function(op)]
    if len(candidates) != 1:
        raise ShardvizError(
            "XLA's pipeline starts from @main, and there is none. Give one function that name."
        )
    ir.SymbolTable.set_symbol_name(candidates[0], "main")
    return candidates[0]


def _lower(module: Any) -> str | None:
    """Changes the module in place, and returns what went wrong."""
    main = _entry(module)
    if "topology" not in main.attributes:
        main.attributes["topology"] = ir.Attribute.parse(TOPOLOGY, module.context)
    # The lowering that precedes the pipeline takes any public @main for the entry, an atom's too.
    for atom in _atom_entries(module):
        atom.attributes["sym_visibility"] = ir.StringAttr.get("nested", module.context)
    try:
        partitioner().lower_to_ifrt(module)
    except Exception as error:
        return first_diagnostic(error)
    if "topology" in (main := functions(module)["main"]).attributes:
        del main.attributes["topology"]
    _publish_atom_entries(module)
    return None


def _atom_entries(module: Any) -> list[Any]:
    atoms = (op for op in members(module) if op.name == "builtin.module")
    return [op for atom in atoms for op in members(atom) if symbol(op) == "main"]


def _publish_atom_entries(module: Any) -> None:
    for atom in _atom_entries(module):
        if "sym_visibility" in atom.attributes:
            del atom.attributes["sym_visibility"]


def first_diagnostic(error: Exception) -> str:
    """XLA's statuses go on to print the whole op."""
    found = re.search(r"error: (.*)", str(error))
    return (found[1] if found else str(error).strip())[:1000]


@contextmanager
def _standard_error() -> Iterator[IO[bytes]]:
    saved = os.dup(2)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            yield log
        finally:
            os.dup2(saved, 2)
            os.close(saved)
