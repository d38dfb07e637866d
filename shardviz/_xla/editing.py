"""Worker tasks that change a module's shardings, donations, mesh and shapes."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from jaxlib import _jax
from jaxlib.mlir import ir

from .._errors import ShardvizError
from .._model import Mesh, Sharding
from .._parse.brackets import STRING, mlir_string
from .._parse.lineage import original_position, scope_and_lineage, tagged
from .edits import Edits
from .locations import Places
from .modules import bytecode, explained, functions, ops_named, parse_module, set_count, with_main

_AXIS = re.compile(rf"({STRING})(?::\(\d+\)\d+)?")


def edited(payload: str | bytes, edits: Edits) -> bytes:
    module = parse_module(payload)
    edit(module, edits)
    try:
        module.operation.verify()
    except ir.MLIRError as error:
        raise ShardvizError(f"The program is not valid with this change: {explained(error, '')}") from None
    return bytecode(module)


def edit(module: Any, edits: Edits) -> None:
    with module.context:
        if edits.mesh:
            _replace_mesh(module, *edits.mesh, edits.assignment)
        _edit_signature(module, edits)
        if edits.edits_ops:
            _edit_constraints(module, edits)


def rekeyed(payload: bytes, keys: Mapping[bytes, bytes]) -> bytes:
    """Gives the kernels with custom partitioning other names for their rules."""
    module = parse_module(payload)
    for op in ops_named(module, "stablehlo.custom_call"):
        config = op.attributes.get("backend_config")
        if isinstance(config, ir.StringAttr) and config.value_bytes in keys:
            op.attributes["backend_config"] = ir.StringAttr.get(keys[config.value_bytes], module.context)
    return bytecode(module)


def _quoted(name: str) -> str:
    """The name as an MLIR string."""
    return str(ir.StringAttr.get(name))


def _mesh_text(mesh: Mesh, assignment: Sequence[int] | None) -> str:
    """The mesh as Shardy writes it, with devices numbered by their place in the assignment."""
    position = {device: number for number, device in enumerate(assignment or ())}
    numbers = [position[device] for device in mesh.device_ids] if assignment else list(mesh.device_ids)
    order = "" if numbers == list(range(mesh.size)) else f", device_ids={numbers}"
    return f"mesh<[{', '.join(f'{_quoted(name)}={size}' for name, size in mesh.axes)}]{order}>"


def _declarations(module: Any, mesh_text: str) -> list[Any]:
    """The module's `sdy.mesh` ops that declare this mesh."""
    meshes = (member for member in module.body.operations if member.operation.name == "sdy.mesh")
    return [member for member in meshes if str(member.attributes["mesh"]) == f"#sdy.{mesh_text}"]


def _attribute(module: Any, sharding: Sharding, rank: int, assignment: Sequence[int] | None) -> Any:
    """The sharding as Shardy's attribute. It refers to the mesh by name if the module declares it."""
    reference = _mesh_text(sharding.mesh, assignment)
    for declaration in _declarations(module, reference)[:1]:
        reference = str(ir.FlatSymbolRefAttr.get(declaration.attributes["sym_name"].value))

    def dimension(index: int) -> str:
        is_open = index < len(sharding.dims) and sharding.dims[index].open
        return (
            "{" + ", ".join([_quoted(axis.name) for axis in sharding.axes_of(index)] + ["?"] * is_open) + "}"
        )

    return ir.Attribute.parse(f"#sdy.sharding<{reference}, [{', '.join(map(dimension, range(rank)))}]>")


def _edit_signature(module: Any, edits: Edits) -> None:
    """Sets the new shardings and donations on the main function's arguments and results."""
    main = functions(with_main(module))["main"]
    signature = ir.FunctionType(main.attributes["function_type"].value)
    sides = ("arg", signature.inputs, edits.inputs), ("res", signature.results, edits.outputs)
    for key, types, changes in sides:
        held = main.attributes.get(f"{key}_attrs") or [()] * len(types)
        entries = [{entry.name: entry.attr for entry in dictionary} for dictionary in held]
        for index, sharding in changes.items():
            entries[index]["sdy.sharding"] = _attribute(module, sharding, types[index].rank, edits.assignment)
            entries[index].pop("mhlo.sharding", None)
        for index in edits.donated if key == "arg" else ():
            # JAX paired this buffer with an output by their old layouts. Let XLA pair it anew.
            entries[index].pop("tf.aliasing_output", None)
            entries[index]["jax.buffer_donor"] = ir.BoolAttr.get(True)
        main.attributes[f"{key}_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(entry) for entry in entries])
    for sharding in (*edits.inputs.values(), *edits.outputs.values()):
        set_count(module, "partitions", sharding.mesh.size)


def _replace_mesh(module: Any, old: Mesh, new: Mesh, assignment: Sequence[int] | None) -> None:
    """Every sharding keeps the axes that the new mesh has too."""
    declarations = _declarations(module, _mesh_text(old, assignment))
    if not declarations:
        raise ShardvizError(f"The module does not declare its mesh, {old}, so that cannot be replaced.")
    for declaration in declarations:
        declaration.attributes["mesh"] = ir.Attribute.parse(f"#sdy.{_mesh_text(new, assignment)}")
    gone = set(old.axis_names) - set(new.axis_names)
    if not gone:
        return

    def kept_axes(axis_set: re.Match[str]) -> str:
        entries = [found[0] for found in _AXIS.finditer(axis_set[0]) if mlir_string(found[1]) not in gone]
        return "{" + ", ".join(entries + ["?"] * axis_set[0].endswith("?}")) + "}"

    for op in ops_named(module):
        for key in list(op.attributes):
            if key != "value" and "#sdy.sharding" in (text := str(op.attributes[key])):
                text = re.sub(rf"\{{{_AXIS.pattern}(?:, (?:{_AXIS.pattern}|\?))*\}}", kept_axes, text)
                op.attributes[key] = ir.Attribute.parse(text.replace(", replicated={}", ""))


def _edit_constraints(module: Any, edits: Edits) -> None:
    """Adds, changes and removes sharding constraints. A new one has the lines of the op beside it."""
    places = Places()
    by_tag = {
        original_position(scope_and_lineage(places.of(op.location)[0])[1]): op for op in ops_named(module)
    }
    new_tags = itertools.count(max(filter(None, by_tag), default=0) + 1)

    def constraint_before(op: Any, value: Any, sharding: Sharding) -> Any:
        scope = scope_and_lineage(places.of(op.location)[0])[0].rpartition("/")[0]
        name = tagged(f"{scope}/sharding_constraint", next(new_tags))
        return ir.Operation.create(
            "sdy.sharding_constraint", [value.type], [value],
            {"sharding": _attribute(module, sharding, value.type.rank, edits.assignment)},
            loc=ir.Location.name(name, _stack_of(op.location)), ip=ir.InsertionPoint(op),
        )  # fmt: skip

    for (tag, index), sharding in edits.added.items():
        op = by_tag[tag]
        constraint = constraint_before(op, op.results[index], sharding)
        constraint.move_after(op)
        op.results[index].replace_all_uses_except(constraint.result, constraint)
    # Ops of one block that read the same value share a constraint, which stands before the first of them.
    shared: dict[tuple[Any, Any, Sharding], Any] = {}
    for (tag, index), sharding in sorted(edits.added_on_operands.items(), key=lambda entry: entry[0]):
        op = by_tag[tag]
        key = op.operands[index], ir.InsertionPoint(op).block, sharding
        if key not in shared:
            shared[key] = constraint_before(op, op.operands[index], sharding)
        op.operands[index] = shared[key].result
    for tag, wanted in edits.constraints.items():
        op = by_tag[tag]
        if op.name not in ("sdy.sharding_constraint", "sdy.reshard"):
            raise ShardvizError(f"Only Shardy's constraints can be changed, and this is a {op.name}.")
        if wanted is None:
            op.result.replace_all_uses_with(op.operands[0])
            op.erase()
        else:
            op.attributes["sharding"] = _attribute(module, wanted, op.result.type.rank, edits.assignment)


def _stack_of(location: Any) -> Any:
    """What is inside a tagged op's name. JAX wraps some names in the op's type, which ends in a colon."""
    return _stack_of(location.child_loc) if location.name_str.endswith(":") else location.child_loc


def refined(payload: str | bytes, shapes: Sequence[Sequence[int]]) -> bytes:
    """Gives the last inputs these leading sizes, and works out every other shape."""
    module = with_main(parse_module(payload))
    main = functions(module)["main"]
    arguments = list(main.regions[0].blocks[0].arguments)
    signature = ir.FunctionType(main.attributes["function_type"].value)
    with module.context, ir.Location.unknown(), ir.InsertionPoint.at_block_begin(main.regions[0].blocks[0]):
        for argument, shape in zip(reversed(arguments), reversed(shapes)):
            general = argument.type
            if not general.has_static_shape:
                argument.set_type(
                    ir.RankedTensorType.get([*shape, *general.shape[len(shape) :]], general.element_type)
                )
                # The body keeps its old types until refinement reaches it.
                cast = ir.Operation.create("stablehlo.convert", [general], [argument])
                argument.replace_all_uses_except(cast.result, cast)
        changed = ir.FunctionType.get([argument.type for argument in arguments], signature.results)
        main.attributes["function_type"] = ir.TypeAttr.get(changed)
    return bytes(_jax.mlir.refine_polymorphic_shapes(bytecode(module), enable_shardy=True))
