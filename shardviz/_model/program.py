from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

from .._errors import ShardvizError
from .._hooks import Hook
from .._lazy import once
from .._limits import MAX_NESTING
from .._words import counted
from .graph import Op, Region, Value
from .mesh import Mesh

if TYPE_CHECKING:
    import graphviz

# Each takes a program and the name of the format to give it in.
draw: "Hook[[Program, str], Any]" = Hook()
convert: "Hook[[Program, str], Program]" = Hook()


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """A program in one of the compiler's formats, as a graph of ops. `load` and `report.program` give one.

    Attributes:
        format: `"stablehlo"`, which JAX emits; `"hlo"`, which XLA compiles; or `"ifrt"`, which spans several meshes.
        name: The module's name, such as `jit_forward`.
        ops: Every op, also those inside loops and called functions.
        inputs: One value for each array in the arguments.
        outputs: One value for each array in the result.
        meshes: The meshes that its shardings refer to.
        modules: The names of all modules of the file or folder that it came from, where there were several.
        warnings: What could not be read, or was assumed.

    Examples:
        >>> program = report.program
        >>> program.format, [value.name for value in program.inputs]
        ('stablehlo', ['x', 'stack'])
    """

    format: str
    name: str
    functions: list[Region]
    # None where the text ends before it, or has several functions and no main one.
    entry: Region | None
    inputs: list[Value]
    outputs: list[Value]
    meshes: list[Mesh]
    attributes: Mapping[str, str]
    # Printing a large module costs as much as parsing it, so it waits until it is asked for.
    print_text: Callable[[], str]
    # What jaxlib is given to convert or compile: the module with its locations.
    payload: str | bytes
    device_count: int = 1
    warnings: list[str] = field(default_factory=list)
    # The ids of the devices that the program's own device numbers stand for.
    assignment: Sequence[int] | None = None
    # For a program that the compiler made from another: that one, which is the one that can run.
    original: "Callable[[], Program] | None" = None
    # Whether shapes are those on one device.
    partitioned: bool = False
    # Every module of the file or folder that this one came from, where there were several.
    modules: Sequence[str] = ()
    # Arguments that JAX left out because nothing reads them, where their shardings are known.
    unused: Sequence[Value] = ()
    ops: list[Op] = field(init=False)

    def __post_init__(self) -> None:
        ops = [op for function in self.functions for op in function.walk()]
        object.__setattr__(self, "ops", ops)
        for index, op in enumerate(self.ops):
            op.index = index
        _check_calls(self.functions)

    def replaced(self, **changes: Any) -> Self:
        """The same graph with another name, warnings, or the like. Nothing of the graph is copied."""
        known = {one.name: getattr(self, one.name) for one in fields(self)}
        other = object.__new__(type(self))
        vars(other).update(known | changes)
        return other

    def __repr__(self) -> str:
        mesh = f", mesh {self.mesh}" if self.mesh else ""
        return f"Program({self.name}: {self.format}, {counted(len(self.ops), 'op')}{mesh})"

    @once
    def text(self) -> str:
        """The program as its IR prints it.

        Examples:
            >>> print(report.program.text)
            module @jit_forward ...
        """
        return self.print_text()

    @once
    def mesh(self) -> Mesh | None:
        """The mesh that names the axes of the program's collectives."""
        return max(self.meshes, key=lambda mesh: (mesh.size, mesh.named), default=None)

    @property
    def named_mesh(self) -> Mesh | None:
        """`mesh`, if its axes have the user's names."""
        return self.mesh if self.mesh and self.mesh.named else None

    @once
    def input_of(self) -> dict[Value, Value]:
        """Each input, by the value in the graph that stands for it."""
        return {value.inner or value: value for value in self.inputs}

    def has(self, op: Op) -> bool:
        """Whether the op is of this program, and not of another version."""
        return op in self.ops[op.index : op.index + 1]

    @property
    def roots(self) -> list[Region]:
        return [self.entry] if self.entry else [f for f in self.functions if not f.callers]

    @once
    def _users(self) -> dict[Value, list[Op]]:
        """The ops that read each value, each once."""
        users: dict[Value, list[Op]] = {}
        for op in self.ops:
            for operand in dict.fromkeys(op.operands):
                users.setdefault(operand, []).append(op)
        return users

    def users(self, value: Value) -> list[Op]:
        return self._users.get(value, [])

    @once
    def regions(self) -> list[Region]:
        return self.functions + [region for op in self.ops for region in op.regions if region.nested]

    @once
    def argument_regions(self) -> dict[Value, Region]:
        return {argument: region for region in self.regions for argument in region.arguments}

    @once
    def values(self) -> list[Value]:
        arguments = (argument for region in self.regions for argument in region.arguments)
        results = (result for op in self.ops for result in op.results)
        return list(dict.fromkeys([*self.inputs, *self.outputs, *arguments, *results]))

    @once
    def value_numbers(self) -> dict[Value, int]:
        """The position of each of `values`."""
        return {value: number for number, value in enumerate(self.values)}

    def find_value(self, value: "Value | Op | str") -> Value:
        """The value with this name. The entry function's comes before a nested one of the same name."""
        if isinstance(value, Op) and value.results:
            return value.results[0]
        if isinstance(value, Value):
            if value in self.value_numbers:
                return value
            raise ShardvizError(f"{value} belongs to another program. Pass one of this one's, or a name.")
        top = [result for op in (self.entry.ops if self.entry else ()) for result in op.results]
        for candidate in (*self.inputs, *self.outputs, *top, *self.values):
            if str(value) in (candidate.name, candidate.name.lstrip("%"), f"%{candidate.name}"):
                return candidate
        from rapidfuzz.process import extract

        near = [hit[0] for hit in extract(str(value), [v.name for v in self.inputs + self.outputs], limit=4)]
        raise ShardvizError(f"No value is named {value!r}. The nearest names are {near}.")

    def to_graphviz(self) -> "graphviz.Digraph":
        """Returns the graph as the explorer first shows it, for Graphviz. A large program is folded.

        Examples:
            >>> "tanh" in report.program.to_graphviz().source
            True
        """
        return draw(self, "digraph")

    def to_svg(self) -> str:
        """Returns the text of an SVG file with the graph of `to_graphviz`. It needs no `dot` program.

        Examples:
            >>> "<svg" in report.program.to_svg()
            True
        """
        return str(draw(self, "svg"))

    def to_hlo(self) -> "Program":
        """Returns the program after jaxlib's conversion to HLO.

        Examples:
            >>> sv.load(jax.jit(forward).lower(x, stack).as_text()).to_hlo().format
            'hlo'
        """
        return convert(self, "hlo")

    def to_stablehlo(self) -> "Program":
        """Returns the program after jaxlib's conversion to StableHLO.

        Examples:
            >>> hlo = jax.jit(forward).lower(x, stack).as_text("hlo")
            >>> sv.load(hlo).to_stablehlo().format
            'stablehlo'
        """
        return convert(self, "stablehlo")


def _check_calls(functions: list[Region]) -> None:
    """Refuses calls that nest too deep or without end, since everything downstream recurses through callees."""
    heights: dict[Region, int] = {}

    def height(region: Region, depth: int) -> int:
        if region not in heights and depth <= MAX_NESTING:
            below = [height(inner, depth + 1) for op in region.ops for inner in op.regions]
            heights[region] = 1 + max(below, default=0)
        if depth + heights.get(region, 1) > MAX_NESTING + 1:
            raise ShardvizError(
                f"Calls and regions nest more than {MAX_NESTING} deep at {region.name!r}, or a function "
                "calls itself. Flatten the program."
            )
        return heights[region]

    for function in functions:
        height(function, 0)
