"""Parsing and printing with jaxlib's MLIR. On a file's content this runs in the worker only."""

import io
import re
from typing import Any, Literal

from jax._src.interpreters import mlir
from jaxlib import _jax
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from .._errors import ShardvizError, error_at
from .._parse.brackets import STRING, mlir_string, plainly_spelt
from .._parse.printed_locations import with_plain_places

BYTECODE_MAGIC = b"ML\xefR"
_ARTIFACT_VERSION = re.compile(rb"StableHLO_v(\d+\.\d+\.\d+)")


def new_context() -> Any:
    return mlir.make_ir_context()


def parse_module(payload: str | bytes, context: Any = None) -> Any:
    """Text, bytecode or a portable artifact, verified."""
    context = context or new_context()
    if isinstance(payload, bytes) and (artifact := _ARTIFACT_VERSION.search(payload[:64])):
        return _deserialize(payload, artifact[1].decode(), context)
    try:
        return ir.Module.parse(payload, context)
    except ir.MLIRError as error:
        raise explained(error, payload) from None


def _deserialize(artifact: bytes, version: str, context: Any) -> Any:
    """The module in a portable artifact, or an error that says whether it is too new."""
    current = stablehlo.get_current_version()
    try:
        found = _jax.mlir.deserialize_portable_artifact(artifact, context)
    except Exception as error:
        if stablehlo.get_smaller_version(version, current) != version:
            raise ShardvizError(
                f"This artifact is from StableHLO {version}, newer than the {current} of the installed "
                f"jaxlib. Upgrade JAX, or serialize the program for StableHLO {current}."
            ) from None
        raise ShardvizError(f"This StableHLO {version} artifact cannot be read: {error}") from None
    return found if isinstance(found, ir.Module) else ir.Module.parse(found, context)


def explained(error: Any, payload: str | bytes) -> ShardvizError:
    """MLIR's first diagnostic, at its line and column where it points into the text."""
    if not error.error_diagnostics:
        return ShardvizError(str(error)[:2000])
    first = error.error_diagnostics[0]
    message = first.message[:1000]
    place = re.search(r'"-":(\d+):(\d+)', str(first.location))
    if isinstance(payload, bytes):
        return ShardvizError(
            f"This MLIR bytecode is damaged, or from a version that cannot be read here: {message}"
        )
    if place and payload:
        lines = payload.split("\n")[: int(place[1]) - 1]
        return error_at(payload, sum(map(len, lines)) + len(lines) + int(place[2]) - 1, message)
    # The op has a location of its own. Without those, MLIR gives the place in the text.
    bare = re.sub(r"(?m)^#loc\d* = .*| loc\(#loc\d*\)", "", payload)
    if bare != payload:
        try:
            ir.Module.parse(bare, first.location.context)
        except ir.MLIRError as again:
            return explained(again, bare)
    return ShardvizError(f"{message} (at {with_plain_places(str(first.location))[:300]})")


def bytecode(module: Any) -> bytes:
    stream = io.BytesIO()
    module.operation.write_bytecode(stream)
    return stream.getvalue()


def with_plain_axis_names(module: Any) -> Any:
    """The module, with each axis name that has a quote, a backslash or a letter beyond ASCII spelt without."""
    meshes = " ".join(str(op.attributes["mesh"]) for op in module.body if op.operation.name == "sdy.mesh")
    odd = {literal for literal in re.findall(STRING, meshes) if set(literal) & set("'\\")}
    if not odd:
        return module
    text = module.operation.get_asm(enable_debug_info=True)
    for literal in odd:
        text = text.replace(literal, f'"{plainly_spelt(mlir_string(literal))}"')
    return parse_module(text)


def plain_text(module: Any) -> str:
    return str(module.operation.get_asm(enable_debug_info=False, assume_verified=True))


def attribute_texts(op: Any) -> dict[str, str]:
    """Each of an op's attributes as MLIR prints it.

    jaxlib has no class for a complex constant. Asking for one raises, or aborts, but it can be printed with its name.
    """
    named = (op.attributes[index] for index in range(len(op.attributes)))
    return {entry.name: repr(entry).removeprefix(f"NamedAttribute({entry.name}=")[:-1] for entry in named}


def ops_named(module: Any, name: str = "") -> list[Any]:
    """The module's ops of one name, or with none all of them, at any depth. Each comes before those inside it."""
    ops: list[Any] = []

    def note(op: Any) -> Any:
        if op.name == name if name else op != module.operation:
            ops.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(note, ir.WalkOrder.PRE_ORDER)
    return ops


def call_target(op: Any) -> str:
    """What a custom call calls, or an empty string for any other op."""
    return str(getattr(op.attributes.get("call_target_name"), "value", ""))


def count_of(module: Any, what: Literal["replicas", "partitions"]) -> int:
    """How many replicas or partitions the module is for."""
    return int(getattr(module.operation.attributes.get(f"mhlo.num_{what}"), "value", 1))


def set_count(module: Any, what: Literal["replicas", "partitions"], count: int) -> None:
    """States how many replicas or partitions the module is for."""
    i32 = ir.IntegerType.get_signless(32, module.context)
    module.operation.attributes[f"mhlo.num_{what}"] = ir.IntegerAttr.get(i32, count)


def functions(module: Any) -> dict[str, Any]:
    members = (member.operation for member in module.body.operations)
    return {op.attributes["sym_name"].value: op for op in members if op.name == "func.func"}


def with_main(module: Any) -> Any:
    """XLA and Shardy start from `@main`. A module with one public function need not call it that."""
    named = functions(module)
    public = [op for op in named.values() if "private" not in str(op.attributes.get("sym_visibility", ""))]
    if "main" not in named and len(public or named) == 1:
        ir.SymbolTable.set_symbol_name((public or list(named.values()))[0], "main")
    return module
