"""From what `explore` was given to a `Subject` to compile, or to `Stages` where there is nothing to compile."""

import os
from dataclasses import replace
from typing import Any

from .._compile.dump_folder import Dumps
from .._compile.hardware import Hardware, recognised
from .._compile.job import Job
from .._compile.lowering import Lowering
from .._compile.reading import read_mlir
from .._compile.stages import Stages
from .._errors import ShardvizError
from .._ifrt.pipeline import IfrtPipeline
from .._ifrt.program import IfrtProgram
from .._model import ArrayType, Program
from .._parse.hlo import read_hlo
from .._parse.signature import Leaf, Signature, apply_signature
from .._profile.pairing import Measurement
from .._words import code_list
from .._xla import tasks
from .._xla.edits import Edits
from .._xla.jax_objects import array_type, read_jax_sharding
from .._xla.pool import POOL
from .._xla.worker import COMPILER, WorkerKilled
from .from_dumps import dumped_stages, needs_partitioning, partitioned_again
from .from_profiles import open_profile
from .load import as_path, is_profile, load, open_dumps
from .subject import Subject

_ONLY_COMPILED = (
    "This is a compiled program, so it has collectives but no passes and no propagated shardings. To get "
    "those, explore the function, its Lowered, or a dump folder."
)


def resolve(
    target: Any, args: tuple[Any, ...], kwargs: dict[str, Any], hardware: Hardware | None
) -> Subject | Stages | IfrtPipeline | Measurement:
    if isinstance(target, Subject):
        return target
    if isinstance(target, str | bytes | os.PathLike | Program):
        return _from_file(target, args, kwargs, hardware)
    import jax

    from .._compile.call import Call
    from .hearing import disguise_for

    # Flax's and Equinox's jit wrap JAX's stages.
    stage = next(
        filter(None, (getattr(target, name, None) for name in ("lowered", "compiled", "traced"))), target
    )
    if isinstance(stage, jax.stages.Lowered | jax.stages.Compiled | jax.stages.Traced) and (args or kwargs):
        raise ShardvizError(f"A {type(stage).__name__} already has its arguments. Pass it alone.")
    if isinstance(stage, jax.stages.Compiled):
        return _from_compiled(stage, hardware)
    if isinstance(target, jax.export.Exported):
        return _from_exported(target, args, kwargs, hardware)
    if isinstance(stage, jax.stages.Traced):
        subject = Subject.of_call(Call.of_traced(stage).answered_by(disguise_for(hardware)), hardware)
    elif isinstance(stage, jax.stages.Lowered):
        subject = Subject.of_lowered(stage)
    elif callable(target):
        call = Call(target, args, kwargs).answered_by(disguise_for(hardware))
        subject = Subject.of_call(call.trace(args, kwargs), hardware)
    else:
        return _from_file(target, args, kwargs, hardware)
    has_symbols = isinstance(subject.names, Signature) and any(
        leaf.type.symbols for leaf in subject.names.inputs
    )
    return from_program(subject.given, hardware) if has_symbols else subject


def _from_file(
    target: Any, args: tuple[Any, ...], options: dict[str, Any], hardware: Hardware | None
) -> Subject | Stages | IfrtPipeline | Measurement:
    """Resolves a path, text, bytes or a `Program`."""
    if options.keys() - {"module"}:
        raise ShardvizError(f"A file takes module= and no other keyword, not {code_list(options)}.")
    path = as_path(target) if isinstance(target, str | os.PathLike) else None
    if path and is_profile(path):
        return open_profile(path, options.get("module"), hardware)
    if path and os.path.isdir(path):
        return _from_dumps(*open_dumps(path, options.get("module")), hardware)
    program = load(target, module=options.get("module"))
    return from_program(specialized(program, args) if args else program, hardware)


def _from_dumps(dumps: Dumps, given: Program, hardware: Hardware | None) -> Stages:
    """The stages that a dump folder holds. If it has no passes, its first module is partitioned again."""
    subject = from_program(given, hardware) if needs_partitioning(dumps, given) else None
    again = partitioned_again(dumps, subject, hardware) if isinstance(subject, Subject) else None
    return again or dumped_stages(dumps, given, hardware)


def _atom_stages(atom: Program, hardware: Hardware | None) -> Stages:
    """Starts the compile of one atom of a pipeline."""
    found = from_program(atom, hardware)
    assert not isinstance(found, IfrtPipeline)
    return found.compile(hardware) if isinstance(found, Subject) else found


def from_program(program: Program, hardware: Hardware | None) -> Subject | Stages | IfrtPipeline:
    def as_it_is(why: str) -> Stages:
        return Stages(program, hardware=hardware, missing=[why])

    program = program.original() if program.original else program
    if isinstance(program, IfrtProgram):
        return IfrtPipeline(program, hardware, _atom_stages)
    if any(op.kind.startswith("mpmd.") for op in program.ops) or (
        program.entry and "topology" in program.entry.attributes
    ):
        return as_it_is(
            "This module is for several meshes, and XLA compiles one at a time. It is shown as written."
        )
    if program.partitioned:
        return as_it_is(_ONLY_COMPILED)
    if program.entry is None:
        return as_it_is("The module has no entry function, so it is shown as written.")
    if any(value.type.symbols for value in program.inputs):
        return as_it_is(
            "The program has symbolic shapes, so it is shown as written. Pass arguments to compile it."
        )
    # Such HLO is what each device runs, as PyTorch/XLA writes it, so its collectives can be read with no compile.
    is_replicated = program.format == "hlo" and program.device_count > 1 and not program.meshes
    if is_replicated and not {"replica_count", "num_partitions"} & program.attributes.keys():
        return _per_device(program, hardware, "Its header has no `replica_count`.")
    POOL.warm_up()
    try:
        payload = COMPILER.call(tasks.passes.tagged, program.to_stablehlo().payload, rename_entry=True)
    except WorkerKilled:
        raise
    except ShardvizError as error:
        if is_replicated:
            return _per_device(program, hardware, str(error))
        return as_it_is(f"The program is shown as written. {error}")
    return Subject(Lowering(payload, program.device_count), program)


def _per_device(program: Program, hardware: Hardware | None, why: str) -> Stages:
    """The stages of a module with no shardings, which every device runs as it is, and which cannot be compiled."""
    missing = (
        f"The collectives are as written, before XLA merges them, because the module was not compiled. {why}"
    )
    return Stages(program.replaced(partitioned=True), hardware=hardware, missing=[missing])


def _from_compiled(compiled: Any, hardware: Hardware | None) -> Stages:
    """The stages of a `jax.stages.Compiled`, which has only its last module."""
    from .._xla.live import compiled_device, compiled_outcome, compiled_signature

    text = compiled.as_text()
    if not text:
        raise ShardvizError("This backend does not give the text of a compiled program. Pass its Lowered.")
    signature, device = compiled_signature(compiled), compiled_device(compiled)
    program = apply_signature(read_hlo(text, signature.assignment, signature.mesh), signature)
    hardware = hardware if device.platform == "cpu" else recognised(device.device_kind)
    return Stages(
        program, Job.past(outcome=compiled_outcome(compiled)), hardware=hardware, missing=[_ONLY_COMPILED]
    )


def _from_exported(
    exported: Any, args: tuple[Any, ...], kwargs: dict[str, Any], hardware: Hardware | None
) -> Subject | Stages | IfrtPipeline:
    """Resolves a `jax.export.Exported`, for these arguments if there are any."""
    import jax

    from .._xla.exported import signature_of

    program = apply_signature(read_mlir(exported.mlir_module_serialized), signature_of(exported))
    leaves = jax.tree.leaves((args, kwargs))
    if leaves and len(leaves) != len(exported.in_avals):
        raise ShardvizError(f"{exported.fun_name} takes {len(exported.in_avals)} arrays, not {len(leaves)}.")
    if leaves:
        program = specialized(program, tuple(leaves[index] for index in exported.module_kept_var_idx))
    found = from_program(program, hardware)
    if not isinstance(found, Subject):
        return found
    return replace(found, lowering=replace(found.lowering, platforms=tuple(exported.platforms)))


def specialized(program: Program, args: tuple[Any, ...]) -> Program:
    """The program for arguments of these shapes, with the shardings of those that have one."""
    import jax

    program = program.to_stablehlo()
    leaves = [leaf if hasattr(leaf, "shape") else jax.typeof(leaf) for leaf in jax.tree.leaves(args)]
    types = [array_type(leaf) for leaf in leaves]
    takes = [v for v in program.inputs if v.type.is_array and v.name != "_platform_index"]
    if len(leaves) != len(takes):
        raise ShardvizError(
            f"{program.name} takes {len(takes)} arrays ({code_list(v.name for v in takes)}), not {len(leaves)}."
        )
    for value, given in zip(takes, types):
        wanted, shape = value.shape or (), given.shape or ()
        fits = len(wanted) == len(shape) and all(a in (None, b) for a, b in zip(wanted, shape))
        if not fits or given.dtype != value.dtype:
            raise ShardvizError(f"`{value.name}` is {value.type}, and the argument given for it is {given}.")
    payload = program.payload
    try:
        if any(None in (value.shape or ()) for value in takes):
            payload = COMPILER.call(tasks.editing.refined, payload, [leaf.shape for leaf in leaves])
    except ShardvizError as error:
        declared = ", ".join(f"`{value.name}`: {value.type}" for value in takes)
        given_types = ", ".join(map(str, types))
        raise ShardvizError(
            f"{program.name} takes {declared}, which {given_types} does not fit.\n{error}"
        ) from None
    placed = {
        index - len(leaves): read_jax_sharding(leaf.sharding)
        for index, leaf in enumerate(leaves)
        if isinstance(getattr(leaf, "sharding", None), jax.sharding.NamedSharding)
        and leaf.sharding.mesh.size > 1
    }
    assignment = next((list(sharding.mesh.device_ids) for sharding in placed.values()), None)
    if assignment and program.device_count not in (1, len(assignment)):
        raise ShardvizError(
            f"{program.name} is for {program.device_count} devices, and the arguments are on {len(assignment)}."
        )
    if placed:
        payload = COMPILER.call(tasks.editing.edited, payload, Edits(placed, assignment=assignment))
    result = read_mlir(payload, assignment)
    # A key has fewer dimensions than its integers.
    outputs = [
        Leaf(old.name, ArrayType(old.dtype, (new.shape or ())[: len(old.shape or ())]))
        for old, new in zip(program.outputs, result.outputs)
    ]
    return apply_signature(result, Signature([Leaf(v.name, t) for v, t in zip(takes, types)], outputs))
