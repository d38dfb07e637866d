"""`Program.to_hlo` and `Program.to_stablehlo`."""

from .._errors import ShardvizError
from .._model import Program
from .._parse.hlo import read_hlo
from .._parse.signature import copy_signature
from .._xla import tasks
from .._xla.worker import COMPILER
from .reading import read_mlir


def converted(program: Program, format: str) -> Program:
    return to_hlo(program) if format == "hlo" else to_stablehlo(program)


def to_hlo(program: Program) -> Program:
    if program.format == "hlo":
        return program
    _check_convertible(program)
    try:
        text = COMPILER.call(tasks.convert.to_hlo, program.payload)
    except ShardvizError as error:
        polymorphic = any(value.type.symbols for value in program.inputs)
        way_out = " Give it concrete shapes with sv.explore(exported, *args) first." if polymorphic else ""
        raise ShardvizError(f"jaxlib cannot convert {program.name} to HLO.{way_out}\n{error}") from None
    return _like(program, read_hlo(text, program.assignment, program.mesh))


def to_stablehlo(program: Program) -> Program:
    if program.format == "stablehlo" and not any(op.kind.startswith("mhlo.") for op in program.ops):
        return program
    _check_convertible(program)
    try:
        payload = COMPILER.call(tasks.convert.to_stablehlo, program.payload, program.format)
    except ShardvizError as error:
        raise ShardvizError(f"jaxlib cannot convert {program.name} to StableHLO.\n{error}") from None
    return _like(program, read_mlir(payload, program.assignment, program.named_mesh))


def _like(source: Program, converted: Program) -> Program:
    """The converted program, with the names and origin of its source."""
    converted = converted.replaced(partitioned=source.partitioned, original=source.original)
    copy_signature(source, converted)
    return converted


def _check_convertible(program: Program) -> None:
    """Refuses a program that XLA's converters cannot take, and says why."""
    if program.format == "ifrt":
        raise ShardvizError("An IFRT program spans several meshes, which one HLO or StableHLO module cannot.")
    if program.entry is None:
        raise ShardvizError(f"{program.name} has no entry function. Load a whole module, with its main one.")
    for value in program.values:
        if value.shape is None:
            raise ShardvizError(
                f"{value.name} is an unranked tensor, which HLO has no shape for. Give it a rank; sizes may "
                "stay unknown, as in tensor<?x?xf32>."
            )
