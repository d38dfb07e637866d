"""Makes a `Program` runnable. Nothing of it is compiled in this process before the worker has run it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from ..._compile.lowering import Lowering
from ..._compile.reading import read_mlir
from ..._errors import ShardvizError
from ..._ifrt.program import IfrtProgram
from ..._ifrt.run.interpreter import Interpreter
from ..._model import Program, Value
from ..._parse.signature import copy_signature
from ..._report import targets
from ..._words import code_list, counted
from ..._xla import tasks
from ..._xla.jax_objects import array_type, numpy_dtype
from ..._xla.pool import POOL
from ..._xla.running.loaded import DeviceCompiler, Loaded
from ..._xla.worker import COMPILER
from .devices import devices_for
from .inputs import check_usable, concrete, is_key, place, random_array
from .runnable import Bind, Runnable, positional


@dataclass
class SafeProgram:
    """A program that a worker has survived, so that it may be compiled and run in this process."""

    program: Program
    lowering: Lowering
    arrays: list[Any]

    def compile(self) -> Loaded:
        """Compiles it for its devices, with no report."""
        assert self.lowering.local
        loaded: Loaded = self.lowering.local.compile(self.lowering.payload, {}).executable
        return loaded

    def runnable(self, loaded: Loaded) -> Runnable:
        """Puts the arrays where the executable wants them."""
        # The program fixes its own types, whatever `jax_enable_x64` says.
        with jax.enable_x64(True):
            inputs = [place(array, sharding) for array, sharding in zip(self.arrays, loaded.input_shardings)]
        names = [value.name for value in self.program.outputs]
        return Runnable(self._bind(loaded), inputs, _donated(self.program), names, self._bind)

    def _bind(self, loaded: Loaded) -> Bind:
        """Binds the executable. The module returns a PRNG key as integers, so this wraps those as JAX would."""
        keys = [(index, value) for index, value in enumerate(self.program.outputs) if value.physical]

        def call(*placed: Any) -> list[Any]:
            results = loaded(*placed)
            for index, value in keys:
                like = random_array(replace(value.type, shape=()), 0, 0)
                results[index] = jax.random.wrap_key_data(results[index], impl=jax.random.key_impl(like))
            return results

        return positional(call)


def _donated(program: Program) -> list[bool]:
    """Returns whether each input is donated."""
    return [value.is_donated for value in program.inputs]


def runnable_form(program: Program) -> Program:
    """Returns the program as it was written, in StableHLO or IFRT IR, or raises if it cannot be compiled."""
    program = program.original() if program.original else program
    if program.partitioned and program.device_count > 1:
        raise ShardvizError(
            f"{program.name} is already partitioned and compiled, so it cannot be compiled again. Load the "
            "module from before optimizations, or its dump folder."
        )
    if program.entry is None:
        raise ShardvizError(f"{program.name} has no entry function. Load a whole module, with its main one.")
    return program if program.format == "ifrt" else program.to_stablehlo()


def arrays_for(program: Program, given: Sequence[Any], seed: int) -> list[Any]:
    """Returns one array for each input: the user's, checked, or a seeded random one."""
    for value in program.inputs:
        if not value.type.is_array or value.name == "_platform_index":
            raise ShardvizError(
                f"{program.name} takes `{value.name}`, a {value.type} that only JAX can supply. Pass the JAX "
                "function, or an export's .call, to sv.compare."
            )
    leaves = jax.tree.leaves(given)
    if not leaves:
        return [random_array(value.type, seed, index) for index, value in enumerate(program.inputs)]
    if len(leaves) != len(program.inputs):
        takes = code_list(f"{value.name}: {value.type}" for value in program.inputs)
        raise ShardvizError(
            f"{program.name} takes {counted(len(program.inputs), 'array')} ({takes or 'none'}), and was "
            f"given {len(leaves)}. Pass them all, or none to get random ones. JAX omits unused arguments."
        )
    return [_checked(v, concrete(leaf, seed, i)) for i, (v, leaf) in enumerate(zip(program.inputs, leaves))]


def _checked(value: Value, leaf: Any) -> Any:
    """Returns `leaf` in the type of the input `value`, or raises if it has another shape or type."""
    check_usable(value.name, leaf)
    wanted = numpy_dtype(value.dtype)
    if is_key(leaf) and not value.physical:
        leaf = jax.random.key_data(leaf)
    elif isinstance(leaf, int | float | complex | np.ndarray | np.generic) and wanted is not None:
        # As in a call of a jitted function, Python's numbers and NumPy's wide ones take the program's type.
        number = not isinstance(leaf, np.ndarray | np.generic)
        leaf = np.asarray(leaf)
        narrows = jax.dtypes.canonicalize_dtype(leaf.dtype) == wanted
        fits = number and np.array_equal(leaf.astype(wanted), leaf)
        rounds = number and leaf.dtype.kind == "f" and jax.numpy.issubdtype(wanted, np.inexact)
        if narrows or fits or rounds:
            leaf = leaf.astype(wanted)
    if not hasattr(leaf, "shape") or not hasattr(leaf, "dtype"):
        raise ShardvizError(f"`{value.name}` is {value.type}, and was given a {type(leaf).__name__}.")
    shape = value.shape or ()
    same_shape = len(shape) == len(leaf.shape) and all(a in (None, b) for a, b in zip(shape, leaf.shape))
    if not same_shape or array_type(leaf).dtype != value.dtype.lower():
        raise ShardvizError(
            f"`{value.name}` is {value.type}, and the array given for it is {array_type(leaf)}. Pass one of "
            "that shape and type."
        )
    return leaf


def dry_run(program: Program, arrays: list[Any], backend: str | None, seed: int) -> SafeProgram:
    """Tries the program in a worker, where a crash costs nothing, and raises if it does not run."""
    POOL.warm_up()
    if any(None in (value.shape or ()) for value in program.inputs):
        program = targets.specialized(program, tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in arrays))
    devices = devices_for(program.name, program.device_count, program.assignment, backend)
    payload = COMPILER.call(tasks.running_dry_run.checked, program.payload)
    if not any(op.lineage.startswith("#") for op in program.ops):
        payload = COMPILER.call(tasks.passes.tagged, payload, rename_entry=True)
    arrays = [jax.random.key_data(array) if is_key(array) else array for array in arrays]
    try:
        if devices[0].platform == "cpu":
            POOL.call(tasks.running_dry_run.run_once, payload, len(devices), _on_host(arrays, seed))
        else:
            POOL.call(tasks.running_dry_run.compile_once, payload, len(devices))
    except ShardvizError as error:
        raise ShardvizError(f"{program.name} does not run. {error}") from None
    return SafeProgram(program, Lowering(payload, len(devices), local=DeviceCompiler(devices)), arrays)


def _on_host(arrays: list[Any], seed: int) -> list[Any]:
    """Copies the inputs for the worker. One that spans processes gets a random stand-in.

    The real values matter, since a loop may end only for them.
    """
    return [
        np.asarray(x) if getattr(x, "is_fully_addressable", True) else random_array(array_type(x), seed, i)
        for i, x in enumerate(arrays)
    ]


def on_one_device(program: Program) -> Program:
    """Returns the same computation without its shardings."""
    if program.format == "ifrt":
        raise ShardvizError("An IFRT program spans several meshes, so it has no form for one device.")
    single = read_mlir(COMPILER.call(tasks.running_one_device.unsharded, program.payload))
    donated = _donated(single)
    copy_signature(program, single)
    for value, still_donated in zip(single.inputs, donated):
        value.declared = value.declared and replace(value.declared, sharding=None, donated=still_donated)
    for value in single.outputs:
        value.declared = value.declared and replace(value.declared, sharding=None)
    return single.replaced(name=program.name)


def ifrt_runnable(
    program: Program, arrays: list[Any], bindings: Mapping[str, Any] | None, backend: str | None
) -> Runnable:
    """Compiles the atom programs of an IFRT program, and places its inputs."""
    assert isinstance(program, IfrtProgram)
    prepared = Interpreter(program, bindings or {}, backend)
    names = [value.name for value in program.outputs]
    return Runnable(positional(prepared), list(prepared.place(arrays)), _donated(program), names)
