"""`load`: tells inputs apart by their content."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._compile.dump_folder import Dumps
from .._compile.reading import read_mlir
from .._errors import ShardvizError
from .._ifrt import load as ifrt
from .._model import Program
from .._parse.brackets import check_nesting
from .._parse.content import check_size, decoded, decompressed, file_content
from .._parse.hlo import read_hlo
from .._parse.pasted import Module, modules_in
from .._parse.protos import fields_of
from .._parse.signature import apply_signature
from .._parse.text_scan import is_for_several_devices
from .._profile.recording import Recording, profile_files
from .._xla import tasks
from .._xla.worker import COMPILER
from .from_profiles import profiled_program
from .modules import Choice, Chosen, Listed, choose

# A path, IR text, bytes, or a program that is loaded already.
Loadable = str | os.PathLike[str] | bytes | bytearray | memoryview | Program

_REUSED = (
    "More than one run has dumped into this folder, and only the files' times tell them apart. Empty it, and run "
    "the job again."
)


def load(source: Loadable, *, module: Choice = None) -> Program:
    """Reads a program from a file or from its text, without compiling it.

    To get findings, memory and time as well, pass the same source to `explore`.

    Args:
        source: A path, IR text or bytes: StableHLO, HLO, IFRT IR or a serialized `jax.export.Exported`, gzipped or
            not. The form is told from the content. A folder is one that `--xla_dump_to` or `jax.profiler.trace` wrote.
        module: Which of several modules to open, by position or name. By default the largest that is sharded.

    Returns:
        The program. Where the source holds several modules, its `modules` lists them all.

    Raises:
        ShardvizError: If the source cannot be read. For text, the message has the line and column.

    Examples:
        >>> text = jax.jit(forward).lower(x, stack).as_text(debug_info=True)
        >>> sv.load(text).inputs
        [Value(x: bf16[8192@data, 1024]), Value(stack: bf16[8@data, 1024, 1024])]
    """
    if isinstance(source, Program):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        return _from_bytes(decompressed(bytes(source)), module)
    path = as_path(source)
    if path is None:
        assert isinstance(source, str)
        check_size(len(source))
        return _from_text(source, module)
    if is_profile(path):
        return profiled_program(Recording(path), module)
    if os.path.isdir(path):
        return open_dumps(path, module)[1]
    data = file_content(path)
    try:
        return _from_bytes(data, module)
    except ShardvizError as error:
        raise ShardvizError(f"{path}: {error}") from None


def as_path(source: Any) -> Path | None:
    """None for IR text."""
    if not isinstance(source, str | os.PathLike):
        raise ShardvizError(
            f"Cannot load a {type(source).__name__}. Pass a path, IR text or bytes; sv.explore also takes "
            "functions and JAX's Lowered, Compiled and Exported."
        )
    if (
        isinstance(source, str)
        and not os.path.exists(source)
        and re.search(r"[\n{]|^\s*$|^HloModule ", source)
    ):
        return None
    return Path(os.path.expanduser(source))


def is_profile(path: Path) -> bool:
    """Whether a path is a profile's file or folder. A folder that holds XLA's dumps too counts as those."""
    if path.name.endswith(".trace.json.gz"):
        raise ShardvizError(f"{path} is a profile's picture for Perfetto. Pass the `.xplane.pb` beside it.")
    return bool(profile_files(path)) and not (path.is_dir() and Dumps.in_folder(path))


def open_dumps(folder: Path, module: Choice) -> tuple[Dumps, Program]:
    """The files of one module of a dump folder, and the earliest form of that module."""
    found = _dumps_in(folder)
    chosen = choose(_dumped_candidates(found), module)
    dumps = found[chosen.position]
    chosen.warnings.extend([_REUSED] * dumps.is_reused)
    return dumps, _among_others(read_hlo(dumps.earliest()), chosen)


def other_sharded_modules(path: Path) -> dict[int, str]:
    """By position, the names of the modules for several devices, but for the one that `load` opens by default."""
    if is_profile(path):
        return {}
    if path.is_dir():
        candidates = _dumped_candidates(_dumps_in(path))
    else:
        candidates = _text_candidates(modules_in(decoded(file_content(path))))
    opened = choose(candidates, None).position
    return {at: one.name for at, one in enumerate(candidates) if one.is_sharded and at != opened}


def _dumps_in(folder: Path) -> list[Dumps]:
    """The modules of a dump folder. It raises if there is none."""
    found = Dumps.in_folder(folder)
    if not found:
        raise ShardvizError(
            f"{folder} holds no XLA dump: no file is named like module_0000.jit_f.before_optimizations.txt. "
            "It holds no profile either. Pass the folder given to --xla_dump_to or to `jax.profiler.trace`, or one file."
        )
    return found


def _dumped_candidates(found: Sequence[Dumps]) -> list[Listed]:
    """What `choose` needs to know of each module of a dump folder."""

    def is_sharded(dumps: Dumps) -> bool:
        # One damaged file must not keep the other modules from opening.
        with suppress(ShardvizError):
            return is_for_several_devices(dumps.earliest())
        return False

    return [Listed(d.name, d.size, len(found) > 1 and is_sharded(d), d.written * d.is_reused) for d in found]


def _text_candidates(found: Sequence[Module]) -> list[Listed]:
    """What `choose` needs to know of each module of a text."""
    return [
        Listed(part.name, len(part.text.strip()), len(found) > 1 and is_for_several_devices(part.text))
        for part in found
    ]


def _among_others(program: Program, chosen: Chosen) -> Program:
    """The program, with the names of the modules beside it and any warning about the choice."""
    return program.replaced(modules=chosen.names, warnings=[*program.warnings, *chosen.warnings])


def _from_bytes(data: bytes, module: Choice) -> Program:
    """Reads any of the binary forms, or else text."""
    if program := ifrt.from_bytes(data):
        return program
    if data.startswith(ifrt.BYTECODE):
        return read_mlir(data)
    # A flatbuffer starts with the offset of its root table, and has no mark of its own.
    if data[2:4] == b"\0\0" and ifrt.BYTECODE in data:
        artifact, signature = COMPILER.call(tasks.exported.unpack, data)
        return apply_signature(read_mlir(artifact), signature)
    if re.search(rb"[\x00-\x08\x10-\x1a]", data[:4096]) and 1 in (fields := fields_of(data)):
        # HloModuleProto keeps its computations in field 3. HloProto keeps the module in field 1.
        inner = fields[1][0]
        wrapped = isinstance(inner, bytes) and {1, 3} <= fields_of(inner).keys()
        return read_hlo(COMPILER.call(tasks.convert.hlo_proto_text, bytes(inner) if wrapped else data))
    return _from_text(decoded(data), module)


def _from_text(text: str, module: Choice) -> Program:
    """Reads the chosen module of a text: HLO, IFRT IR or StableHLO."""
    if not text.strip("\ufeff \t\r\n"):
        raise ShardvizError("The input is empty. Pass a program's text or the path of a file that holds one.")
    if "\0" in text:
        line, column = text.count("\n", 0, text.index("\0")) + 1, len(text.partition("\0")[0].split("\n")[-1])
        raise ShardvizError(
            f"line {line}, column {column + 1}: a NUL character, so this is not UTF-8 text. It is no binary "
            "form of StableHLO or HLO either. If it is UTF-16, save it as UTF-8."
        )
    found = modules_in(text.encode(errors="replace").decode())
    choice = choose(_text_candidates(found), module)
    is_hlo, chosen = found[choice.position]
    try:
        program = read_hlo(chosen) if is_hlo else ifrt.from_text(chosen) or read_mlir(chosen)
    except ShardvizError as error:
        if not is_hlo:
            # MLIR's parser overflows its stack on deep nesting, and does not say so.
            check_nesting(chosen)
        raise ShardvizError("\n".join([str(error), *choice.warnings])) from None
    return _among_others(program, choice)
