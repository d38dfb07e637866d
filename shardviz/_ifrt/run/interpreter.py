"""Walks an IFRT function on the host. JAX dispatches asynchronously, so stages on other devices overlap."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ..._errors import ShardvizError
from ..._model import Op, Region, Value
from ..._words import code_list, counted
from ..._xla.jax_objects import array_type, numpy_dtype
from ..arrays import IfrtArray, read_mappings
from ..program import IfrtProgram
from .atom import CompiledCall
from .placement import ArrayPlacer

_CALLS = ("ifrt.Call", "ifrt.CallLoadedExecutable")


class Interpreter:
    """Compiles the atoms once. `bindings` has a function for each `ifrt.LoadedExecutable`, by its name.

    The caller has checked that the program has an entry function, and gives one array for each of its inputs.
    """

    def __init__(
        self, program: IfrtProgram, bindings: Mapping[str, Callable[..., Any]], backend: str | None
    ) -> None:
        assert program.entry
        self._program, self._entry = program, program.entry
        self._placement = ArrayPlacer(program, backend)
        self._bindings = {name.removeprefix("@"): function for name, function in bindings.items()}
        self._rules: dict[str, Callable[[Op, list[Any], list[IfrtArray]], list[Any]]] = {
            "ifrt.After": lambda op, arrays, types: [],
            "ifrt.Assemble": self._assemble,
            "ifrt.BitcastArrays": self._bitcast,
            "ifrt.Call": lambda op, arrays, types: self._atoms[op](arrays),
            "ifrt.CallLoadedExecutable": self._call_binding,
            "ifrt.CopyArrays": self._copy,
            "ifrt.Disassemble": self._disassemble,
            "ifrt.RemapArrays": self._remap,
            "ifrt.Reshard": self._reshard,
        }
        ops = list(self._reachable(self._entry))
        self._check(ops)
        # Microbatches call one atom many times.
        compiled: dict[Hashable, CompiledCall] = {}
        self._atoms: dict[Op, CompiledCall] = {}
        for op in (op for op in ops if op.kind == "ifrt.Call"):
            key = program.compile_key(op)
            if key not in compiled:
                compiled[key] = CompiledCall(program, op, self._placement)
            self._atoms[op] = compiled[key]

    def place(self, arrays: Sequence[Any]) -> list[Any]:
        """Puts each input on its devices, split as its type says."""
        return [
            self._fitted(leaf, value, f"`{value.name}`") for leaf, value in zip(arrays, self._program.inputs)
        ]

    def __call__(self, *placed: Any) -> list[Any]:
        return self._whole(self._evaluate(self._entry, placed), self._program.outputs)

    def _reachable(self, function: Region) -> Iterator[Op]:
        """The ops of a function, and of the IFRT functions that it calls."""
        for op in function.ops:
            yield op
            if op.kind == "func.call":
                yield from self._reachable(op.regions[0])

    def _check(self, ops: list[Op]) -> None:
        """Refuses what cannot be run, before anything is compiled."""
        program = self._program
        for value in (*program.inputs, *program.outputs):
            if value not in program.arrays:
                raise ShardvizError(
                    f"{value.name} is {value.type}. An entry function takes and gives arrays."
                )
        for op in ops:
            if op.kind not in (*self._rules, "func.call", "func.return"):
                raise ShardvizError(
                    f"{op.kind} cannot run in an IFRT function. Move it into an atom program."
                )
        for value in program.data([*program.inputs, *(result for op in ops for result in op.results)]):
            self._placement.check(value.name, program.arrays[value])
        for op in program.ops:
            if "_python_" in op.attributes.get("call_target_name", ""):
                where = f" at {op.source}" if op.source else ""
                raise ShardvizError(f"An atom cannot call back into Python, as one does{where}. Remove that.")
        needed = {program.callees[op][-1] for op in ops if op.kind == "ifrt.CallLoadedExecutable"}
        if unbound := sorted(name for name in needed if not callable(self._bindings.get(name))):
            raise ShardvizError(
                f"The program calls the loaded executable {code_list(unbound)}, which it does not hold. "
                f"Pass a function for each, as in bindings={{{unbound[0]!r}: function}}."
            )

    def _fitted(self, data: Any, value: Value, what: str) -> Any:
        """Puts data where a value's type says, or raises if it has another type. `what` names it."""
        if not isinstance(data, jax.Array | np.ndarray | np.generic | int | float | complex):
            raise ShardvizError(
                f"{what} is {value.type}, and a {type(data).__name__} was given. Pass an array."
            )
        if isinstance(data, jax.Array) and jax.dtypes.issubdtype(data.dtype, jax.dtypes.prng_key):
            data = jax.random.key_data(data)
        if not hasattr(data, "shape"):
            data = np.asarray(data, jax.numpy.result_type(data, numpy_dtype(value.dtype)))
        given = array_type(jax.typeof(data))
        if (given.dtype, given.shape) != (value.dtype, value.shape):
            raise ShardvizError(f"{what} is {value.type}, and the array given for it is {given}.")
        return self._placement.put(data, self._program.arrays[value])

    def _evaluate(self, function: Region, arguments: Sequence[Any]) -> list[Any]:
        """Runs a function. A control value is the arrays that must be ready before the ops that come after it."""
        program = self._program
        held = dict(zip(function.arguments, arguments))
        last_user = {operand: op for op in function.ops for operand in op.operands}
        for op in function.ops[:-1]:
            if op.kind == "func.call":
                held |= zip(op.results, self._evaluate(op.regions[0], [held[v] for v in op.operands]))
            else:
                jax.block_until_ready([held[v] for v in op.operands if self._must_wait(op, v)])
                arrays = [held[value] for value in program.data(op.operands)]
                types = self._program.types(op.results)
                results = self._rules[op.kind](op, arrays, types)
                held |= zip(op.results, [*results, results or arrays])
            for value in (*op.operands, *op.results):
                if last_user.get(value, op) is op:
                    held.pop(value, None)
        return [held[value] for value in function.returned]

    def _must_wait(self, op: Op, operand: Value) -> bool:
        """Whether the host has to wait for a control edge. Devices run their own calls in order anyway."""
        earlier = operand.producer
        queued = earlier and earlier.kind in _CALLS and op.kind in _CALLS and earlier.lane == op.lane
        return operand.dtype == "control" and not queued

    def _shards(self, op: Op, arrays: list[Any]) -> list[list[Any]]:
        """Each operand's shards, in the order of its devices."""
        return [
            self._placement.shards(data, t.devices)
            for data, t in zip(arrays, self._program.types(op.operands))
        ]

    def _whole(self, arrays: list[Any], values: Sequence[Value]) -> list[Any]:
        """The arrays of these values, with their partial sums added up."""
        return list(map(self._placement.whole, arrays, self._program.types(values)))

    def _reshard(self, op: Op, arrays: list[Any], types: list[IfrtArray]) -> list[Any]:
        """Moves each array into its new layout."""
        return list(map(self._placement.move, arrays, self._program.types(op.operands), types))

    def _call_binding(self, op: Op, arrays: list[Any], types: list[IfrtArray]) -> list[Any]:
        """Calls the user's function that stands for a loaded executable."""
        name = self._program.callees[op][-1]
        results = jax.tree.leaves(self._bindings[name](*self._whole(arrays, op.operands)))
        if len(results) != len(types):
            raise ShardvizError(
                f"@{name} has {counted(len(types), 'result')}, and its binding gave {len(results)}."
            )
        return [self._fitted(data, value, f"A result of @{name}") for data, value in zip(results, op.results)]

    def _copy(self, op: Op, arrays: list[Any], types: list[IfrtArray]) -> list[Any]:
        """Copies each array to other devices, shard by shard."""
        sources = self._program.types(op.operands)
        return [
            self._placement.assemble(shards, target)
            if source.sharding and target.sharding
            else self._placement.move(data, source, target)
            for data, shards, source, target in zip(arrays, self._shards(op, arrays), sources, types)
        ]

    def _assemble(self, op: Op, arrays: list[Any], types: list[IfrtArray]) -> list[Any]:
        """Joins arrays on one device each into one array."""
        return [self._placement.assemble([shard for [shard] in self._shards(op, arrays)], types[0])]

    def _disassemble(self, op: Op, arrays: list[Any], types: list[IfrtArray]) -> list[Any]:
        """Makes an array of each shard."""
        return [self._placement.assemble([shard], t) for shard, t in zip(self._shards(op, arrays)[0], types)]

    def _remap(self, op: Op, arrays: list[Any], types: list[IfrtArray]) -> list[Any]:
        """Makes new arrays of the operands' shards, as the op's mappings say."""
        inputs = self._shards(op, arrays)
        moves = read_mappings(op.attributes["mappings"])
        taken = {(output, slot): inputs[source][shard] for source, shard, output, slot in moves}
        return [
            self._placement.assemble([taken[output, slot] for slot in range(len(array.devices))], array)
            for output, array in enumerate(types)
        ]

    def _bitcast(self, op: Op, arrays: list[Any], types: list[IfrtArray]) -> list[Any]:
        """Reads each shard's bytes as another type and shape."""
        results = []
        for shards, array in zip(self._shards(op, arrays), types):
            shape = self._placement.sharding(array).shard_shape(array.type.shape)
            if shards[0].nbytes != replace(array.type, shape=shape).bytes():
                raise ShardvizError(
                    f"{op.name} bitcasts shards of {shards[0].nbytes} bytes to "
                    f"{array.type.dtype}{list(shape)}. Give both the same size."
                )
            dtype = numpy_dtype(array.type.dtype)
            results.append(
                self._placement.assemble([s.ravel().view(dtype).reshape(shape) for s in shards], array)
            )
        return results
