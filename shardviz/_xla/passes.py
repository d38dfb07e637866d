"""Worker tasks that run MLIR passes with the real pass manager."""

from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.passmanager import PassManager

from .._errors import ShardvizError
from .._parse.brackets import split_items
from .kernel_notes import with_visited_shares
from .locations import tag_ops
from .modules import attribute_texts, bytecode, explained, new_context, parse_module, plain_text, with_main
from .snapshot import has_places, marshalled

# The module that the last pass left, under its bytecode. The next pass usually starts from it.
_resident: dict[str | bytes, Any] = {}


def _manager(text: str, context: Any) -> Any:
    """A pass on functions may be named bare."""
    try:
        return PassManager.parse(f"builtin.module({text})", context)
    except ValueError as error:
        if "restricted to 'func.func'" in str(error):
            return _manager(f"func.func({text})", context)
        raise ShardvizError(str(error).split("error: ", 1)[-1].partition("\n")[0]) from None


def expand(text: str) -> list[str]:
    """The passes of a pipeline, with their options, as the installed jaxlib has them."""
    listed = str(_manager(text, new_context())).removeprefix("builtin.module(").removesuffix(")")
    # MLIR prints an empty string option in a way that it does not parse back.
    return [item.replace("module-dump-directory= ", "") for item in split_items(listed)]


def _run(module: Any, text: str, verify: bool = True) -> None:
    """Runs a pipeline of passes on the module, in place."""
    manager = _manager(text, module.context)
    manager.enable_verifier(verify)
    try:
        manager.run(module.operation)
    except ir.MLIRError as error:
        raise explained(error, "") from None


def tagged(payload: str | bytes, rename_entry: bool) -> bytes:
    module = parse_module(payload)
    tag_ops(with_main(module) if rename_entry else module)
    return with_visited_shares(module)


def with_xla_rules(before: str, after: str) -> str | bytes:
    """XLA gives Shardy factor rules for its own ops, and jaxlib's contexts lack them.

    Top-k is one: an MHLO op on the CPU, and a custom call on a GPU.

    The dump after propagation has those rules, and Shardy uses a rule that it finds on an op.
    """
    if not any(mark in before for mark in ("= mhlo.", '= "mhlo.', "stablehlo.custom_call")):
        return before
    context = new_context()
    module, propagated = parse_module(before, context), parse_module(after, context)

    def xla_ops(within: Any) -> list[tuple[str, Any]]:
        ops: list[Any] = []
        within.operation.walk(lambda op: ops.append(op) or ir.WalkResult.ADVANCE)  # type: ignore[func-returns-value]
        return [(_signature(op), op) for op in ops if op.name.startswith(("mhlo.", "stablehlo.custom_call"))]

    rules = {key: op.attributes.get("sdy.sharding_rule") for key, op in xla_ops(propagated)}
    for key, op in xla_ops(module):
        if rules.get(key):
            op.attributes["sdy.sharding_rule"] = rules[key]
    return bytecode(module)


def _signature(op: Any) -> str:
    """What an op is, apart from its shardings."""
    attributes = [text for name, text in attribute_texts(op).items() if "sdy." not in name]
    return str((op.name, attributes, [str(value.type) for value in (*op.operands, *op.results)]))


def start(payload: str | bytes) -> tuple[bytes, str]:
    """The module's bytecode and its text."""
    module = parse_module(payload)
    if not has_places(payload):
        # The parser gives each op its place in the text, which every later snapshot would have to look at.
        _run(module, "strip-debuginfo", verify=False)
    return _keep(module), plain_text(module)


def run_one(payload: bytes, text: str, verify: bool) -> tuple[bytes, str] | None:
    """The bytecode and the text after the pass, or None if it left the module as it was."""
    resident = _resident.pop(payload, None)
    module = resident or parse_module(payload)
    before = payload if resident else bytecode(module)
    _run(module, text, verify)
    after = _keep(module)
    if after == before:
        return None
    return after, plain_text(module)


def _keep(module: Any) -> bytes:
    """The module's bytecode. The module stays in memory, since the next request often starts from it."""
    payload = bytecode(module)
    _resident.clear()
    _resident[payload] = module
    return payload


def run_all(payload: str | bytes, passes: list[str]) -> bytes:
    module = parse_module(payload)
    _run(module, ",".join(passes))
    return bytecode(module)


def trace(payload: str | bytes, passes: list[str]) -> bytes:
    """The marshalled snapshot straight after propagation, with Shardy's record of where each axis came from."""
    module = parse_module(payload)
    # Not debug-sharding-origins too: it crashes where a shard_map takes a loop's result, and the edges
    # lead to the same origins.
    recording = ",".join(passes).replace("propagation-edge-sharding=false", "propagation-edge-sharding=true")
    # On jax 0.10 the records of a loop do not verify.
    _run(module, recording, verify=False)
    return marshalled(module, has_places(payload))
