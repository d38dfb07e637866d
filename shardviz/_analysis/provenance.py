"""Why a value is sharded as it is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from .._lazy import remembered
from .._model import Axis, Op, Program, Source, Value
from .._model.roles import CONSTRAINTS, FILLERS
from .._parse.factor_rule import contracted_dimensions, factor_rule
from .annotations import is_added, is_users_constraint
from .conflicts import conflict_in
from .dataflow import walk
from .phases import is_gradient
from .phrases import Names, axis_list, op_phrase, rule_in_words, sentence, sources_of
from .propagation import Propagation, declares
from .spread import Spread


@dataclass(frozen=True)
class Link:
    """One op on the way from an annotation to a value."""

    op: Op
    # "forward" from operand to result, "backward", or "across" from one operand to another.
    direction: str
    rule: str

    def __str__(self) -> str:
        return f"{self.direction} through {op_phrase(self.op)}"


@dataclass(frozen=True)
class Chain:
    """How one mesh axis reached a value, as in `report.why(value)[axis]`.

    Attributes:
        origin: Where the axis was stated: an input, an output, or an op such as a constraint. `None` if the compiler
            kept no record.

    Examples:
        >>> report.why("result")["data"].origin
        Value(x: bf16[8192@data, 1024])
    """

    axis: str
    origin: Value | Op | None
    origin_phrase: str
    links: tuple[Link, ...] = ()

    @property
    def ops(self) -> list[Op]:
        """The ops that passed the axis on, from the value back to `origin`.

        Examples:
            >>> [op.kind for op in report.why("result")["data"].ops]
            ['stablehlo.while']
        """
        return [link.op for link in self.links]

    @property
    def source(self) -> Source | None:
        """The line of `origin` if that is an op, such as a constraint. `None` for an input or an output.

        Examples:
            >>> constrained = sv.explore(lambda x: jax.lax.with_sharding_constraint(x + 1, rows) * 2, jnp.ones(8))
            >>> constrained.why("result")["data"].source.line
            1
        """
        return self.origin.telling_source if isinstance(self.origin, Op) else None

    def __iter__(self) -> Iterator[Op]:
        return iter(self.ops)

    def __len__(self) -> int:
        return len(self.links)

    def __bool__(self) -> bool:
        return True

    @property
    def headline(self) -> str:
        if self.origin is None:
            return f"The input has no record of where `{self.axis}` came from."
        return f"`{self.axis}` comes from {self.origin_phrase}."

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"  {link}. {link.rule}".rstrip() for link in self.links)])

    __repr__ = __str__


class Why(Mapping[str, Chain]):
    """Why a value is sharded as it is, as `report.why` gives it: a mapping from each mesh axis on it to a `Chain`.

    Attributes:
        note: For a replicated value, which has no chain, the reason in a sentence. Otherwise empty.

    Examples:
        >>> list(report.why("result"))
        ['data']
        >>> report.what_if({"stack": P()}).why("stack").note
        'The argument `stack` is annotated as replicated.'
    """

    def __init__(self, value: Value, chains: list[Chain], note: str) -> None:
        self.value = value
        self.note = note
        self._chains = {chain.axis: chain for chain in chains}

    def __getitem__(self, axis: str) -> Chain:
        return self._chains[axis]

    def __iter__(self) -> Iterator[str]:
        return iter(self._chains)

    def __len__(self) -> int:
        return len(self._chains)

    def __repr__(self) -> str:
        lines = [f"{self.value.name}: {self.value.written}", self.note, *map(str, self.values())]
        return "\n".join(filter(None, lines))


class Provenance:
    def __init__(self, program: Program, propagation: Propagation | None, names: Names) -> None:
        self._program = program
        self._propagation = propagation
        self._names = names
        self._outputs = set(program.outputs)

    def why(self, value: Value, same: Sequence[Axis] = ()) -> Why:
        """`same` has the axes of a shard_map along which all devices have the same value."""
        chains = [self.chain(value, axis) for axis in value.axis_names]
        return Why(value, chains, "" if chains else self._why_whole(value, same))

    def chain(self, value: Value, axis: str) -> Chain:
        spreads = self._propagation.path(value, axis) if self._propagation else []
        if not spreads and value.inner and not declares(value, axis):
            return self.chain(value.inner, axis)
        return replace(self.chain_end(value, axis), links=tuple(filter(None, map(self._link, spreads))))

    def chain_end(self, value: Value, axis: str) -> Chain:
        """`chain` without its links, which can run through every layer."""
        origin = self._origin(value, axis)
        return Chain(axis, origin, self._origin_phrase(origin))

    def origins(self, value: Value | None) -> list[Value | Op]:
        """The annotations that gave a value its axes: the ends of its chains, without the links."""
        found = (self._origin(value, axis) for axis in value.axis_names) if value else ()
        return list(dict.fromkeys(filter(None, found)))

    def _origin(self, value: Value, axis: str) -> Value | Op | None:
        """The annotation that gave the value this axis, if that is known."""
        origin = self._propagation.origin(value, axis) if self._propagation else None
        if origin is None and declares(value, axis):
            return value
        return self._origin(value.inner, axis) if origin is None and value.inner else origin

    def blame(self, *values: Value | None) -> tuple[tuple[Source, ...], tuple[str, ...]]:
        """The lines, and the arguments and results, whose annotations gave these values their axes."""
        origins = [origin for value in values for origin in self.origins(value)]
        names = (origin.name for origin in origins if isinstance(origin, Value))
        ops = (op.telling_source for op in origins if isinstance(op, Op))
        return sources_of(*ops), tuple(dict.fromkeys(names))

    @remembered
    def _link(self, spread: Spread) -> Link | None:
        """A step of propagation as the user sees it. None if its op is not in their program."""
        op = self._propagation and self._propagation.op_in_program(spread.op)
        if not op or not spread.op:
            return None
        if spread.to_gradient:
            return Link(op, "forward", "A gradient has the type of the value that it is the gradient of.")
        results = spread.op.results
        direction = (
            "forward" if spread.target in results else "backward" if spread.source in results else "across"
        )
        if spread.op.role == "data-flow-edge":
            return Link(op, direction, "A data-flow edge: its sources and targets share one sharding.")
        rule = factor_rule(spread.op)
        return Link(op, direction, rule_in_words(rule) if rule else "")

    def _origin_phrase(self, origin: Value | Op | None) -> str:
        """An origin in words, such as "the argument `x`"."""
        if isinstance(origin, Op):
            if origin.role in CONSTRAINTS | {"manual-computation"} and not is_added(origin):
                return op_phrase(origin)
            if not (self._propagation and self._propagation.has_explicit_axes):
                return f"the sharding that the module gives {op_phrase(origin)}"
            like = ", which is that of the value that it is the gradient of" * is_gradient(origin)
            return f"the type that JAX gave {op_phrase(origin)}{like}"
        if origin is None:
            return "an unknown place"
        if origin in self._outputs:
            # JAX leaves no op for a `device_put` that a function returns, only the result's type.
            is_typed = self._propagation and self._propagation.has_explicit_axes
            return f"the {'type or the ' * bool(is_typed)}`out_shardings` of `{origin.name}`"
        return f"the argument `{origin.name}`"

    def described(self, value: Value) -> str:
        behind = self._names.argument_behind(value)
        origins = " and ".join(
            self._origin_phrase(origin) for origin in self.origins(value) if origin is not behind
        )
        return f"{self._names.phrase(value)} as {value.sharding}" + (f" (from {origins})" if origins else "")

    def _why_whole(self, value: Value, same: Sequence[Axis]) -> str:
        """Why no axis splits the value, in a sentence."""
        sharding, inner = value.sharding, value.inner or value
        if sharding is None:
            return "It has no sharding here."
        if sharding.mesh.size == 1:
            return "It is on one device."
        if same:
            own = [axis for axis in sharding.manual if axis not in same]
            others = f" Along {axis_list(own)} each device has its own." * bool(own)
            return f"Inside shard_map it is the same on every device along {axis_list(same)}.{others}"
        if sharding.manual:
            return f"Inside shard_map each device has its own array along {axis_list(sharding.manual)}."
        if not value.shape:
            return "A scalar has no dimension to split."
        # On Explicit axes JAX declares every result, as its type says.
        is_typed = bool(self._propagation and self._propagation.has_explicit_axes and value.inner)
        restated = is_typed and not inner.axes
        if value.stated and not restated:
            kind = "result" if value in self._outputs else "argument"
            return f"The {kind} `{value.name}` is annotated as replicated."
        if inner.axes:
            return f"It is computed as {inner.written}, but a result must divide evenly, so it is replicated."
        op = inner.producer
        pinned = [o for o in (op, *self._program.users(inner)) if o and is_users_constraint(o)]
        if whole := [o for o in pinned if not o.results[0].axes]:
            return f"{sentence(op_phrase(whole[0]))} keeps it replicated."
        return self._why_computed_whole(op) or "It is replicated: no annotation reaches it."

    def _why_computed_whole(self, op: Op | None) -> str:
        """Why an op's result is whole, by the nearest op before it that drops an axis. Empty if none does."""
        for earlier in walk([op], lambda op: () if op.role in FILLERS else (v.producer for v in op.operands)):
            if is_users_constraint(earlier):
                return f"{sentence(op_phrase(earlier))} keeps it replicated."
            if earlier.role in FILLERS:
                continue
            if conflict := conflict_in(earlier):
                return (
                    f"It is replicated because two annotations conflict at {op_phrase(earlier)}: "
                    f"{self.described(conflict.one)}, and {self.described(conflict.other)}."
                )
            for index, operand in enumerate(earlier.operands):
                if operand.axes:
                    split = set(operand.split_dimensions())
                    how = "reduces" if split <= contracted_dimensions(earlier, index) else "does not pass on"
                    # One call, such as `cholesky`, may be several ops.
                    is_inside = operand.producer and op_phrase(operand.producer) == op_phrase(earlier)
                    name = "its operand" if is_inside else self._names.phrase(operand)
                    return (
                        f"It is replicated: no annotation reaches it, because {op_phrase(earlier)} {how} the "
                        f"dimension of {name} that is split over "
                        f"{axis_list(operand.axes)}."
                    )
        return ""
