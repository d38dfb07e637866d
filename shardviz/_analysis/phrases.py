"""Ops, values and rules as they are named in a sentence. Names go between backticks."""

import re
from collections.abc import Iterable

from .._model import Axis, Op, Program, Source, Value
from .._model.roles import CONSTRAINTS, SAME_ARRAY
from .._model.source import place_in_words
from .._parse.factor_rule import FactorRule
from .._words import code_list, listed
from .annotations import is_added, is_out_sharding, restates_a_type
from .dataflow import Flows
from .phases import in_backward_pass, is_gradient
from .primitives import library_call, primitive_of

# JAX gives the ops that it adds for one of these the name of the whole.
_AROUND = {"body", "closed_call", "cond", "scan", "shard_map", "while"}
_WORDS = {
    "dot": "matmul",
    "gather": "lookup",
    "manual-computation": "shard_map",
    "reshard": "sharding constraint",
    "sharding-constraint": "sharding constraint",
    "while": "loop",
}
_UPDATES = {
    "scatter": "set",
    "scatter-add": "add",
    "scatter-max": "max",
    "scatter-min": "min",
    "scatter-mul": "multiply",
    "scatter-sub": "subtract",
}


def op_word(op: Op) -> str:
    """What the user would call it: `cumsum`, and not the reduce-window that JAX made of it."""
    primitive = primitive_of(op)
    if op.role in CONSTRAINTS and primitive == "shard_map":
        return primitive
    if op.role == "reshard" and not op.lineage:
        return op.role
    if is_out_sharding(op):
        return "`out_sharding`"
    if op.role in CONSTRAINTS and primitive == "reshard":
        return library_call(op) or primitive
    if restates_a_type(op):
        # It is a part of the op before it, or of the loop or call that its operand comes out of.
        before = op.operands[0].producer
        return op_word(before) if before and before.scope == op.scope else primitive
    if op.role not in CONSTRAINTS | {"dot", "manual-computation"} and (call := library_call(op)):
        return call
    if op.role in _WORDS:
        return _WORDS[op.role]
    if primitive in _UPDATES and not in_backward_pass(op):
        return f"`.at[].{_UPDATES[primitive]}`"
    named = "/" in op.scope and re.fullmatch(r"\w+", primitive) and primitive not in _AROUND
    return primitive if named else op.role


def place_phrase(op: Op) -> str:
    """Such as "line 12", or "line 12 of layers.py" in a program that has several files. It may be empty."""
    place = op.telling_source
    if place is None:
        return ""
    return place_in_words(place) if op.stack.among_files else f"line {place.line}"


def op_phrase(op: Op) -> str:
    """Such as "the gradient matmul in `attn` on line 12"."""
    # A constraint's gradient is the same constraint.
    gradient = "gradient " if is_gradient(op) and (op.role not in CONSTRAINTS or restates_a_type(op)) else ""
    place = op.telling_source
    if place is None and (inner := next((o for r in op.regions for o in r.ops if o.source), None)):
        # A function that is nothing but a `shard_map` has lines only in its body.
        return f"the {gradient}{op_word(op)} around {place_phrase(inner)}"
    if place is None:
        return f"the {gradient}{op_word(op)} `{op.name}`"
    # A line that only calls a helper does not show the op, so say where the op is.
    within = "/".join(place.scope.split("/")[-2:])
    if not within and op.stack.telling_depth and op.role not in CONSTRAINTS:
        helper = op.stack.own_frames[op.stack.telling_depth - 1].function.rpartition("<locals>.")[2]
        within = "" if helper.startswith("<") else helper.removesuffix(".__call__")
    return f"the {gradient}{op_word(op)} " + (f"in `{within}` " if within else "") + f"on {place_phrase(op)}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def axis_list(axes: Iterable[Axis]) -> str:
    return code_list(axis.name for axis in axes) or "the devices"


def sources_of(*things: Op | Value | Source | None) -> tuple[Source, ...]:
    """The telling line of each thing, in order, and no more than a reader will look at.

    The lines inside shared helpers come last, if there is room. Those of constraints say nothing.
    """
    telling: list[Source | None] = []
    innermost: list[Source | None] = []
    for thing in things:
        op = (thing.inner or thing).producer if isinstance(thing, Value) else thing
        telling.append(op.telling_source if isinstance(op, Op) else op)
        if isinstance(thing, Op | Value) and not (
            isinstance(op, Op) and op.role in CONSTRAINTS and op.source
        ):
            innermost.append(thing.source)
    return tuple(dict.fromkeys(filter(None, telling + innermost)))[:4]


class Names:
    """Names a value after the argument that it is, however it was passed on, cast or reshaped."""

    def __init__(self, program: Program, flows: Flows) -> None:
        self._flows = flows
        self._inputs = program.input_of
        self._outputs = set(program.outputs)

    def argument_behind(self, value: Value, *, through_slices: bool = False) -> Value | None:
        passing = SAME_ARRAY | ({"dynamic-slice"} if through_slices else set())
        while value not in self._inputs:
            edge = self._flows.into.get(value)
            # A carry that the loop changes is no longer the argument that it started as.
            if edge and all(source in edge.targets for source in edge.sources[1:]):
                value = edge.sources[0]
            elif value.producer and value.producer.role in passing and value.producer.operands:
                value = value.producer.operands[0]
            else:
                return None
        return self._inputs[value]

    def signature_names(self, *values: Value | None) -> tuple[str, ...]:
        """The arguments and results among these, or behind them."""
        found = (
            v if v in self._outputs else v and self.argument_behind(v, through_slices=True) for v in values
        )
        return tuple(dict.fromkeys(value.name for value in found if value))

    def _change_from(self, argument: Value, value: Value) -> str:
        """The words that go before the argument's name, where the value is another form of it."""
        alike = argument.sharding and value.sharding and argument.sharding.same_layout(value.sharding)
        if value is argument.inner or value is argument or (alike and argument.shape == value.shape):
            return ""
        roles = set()
        while value.producer and value not in self._inputs and value not in self._flows.into:
            roles.add(value.producer.role)
            value = value.producer.operands[0]
        if "transpose" in roles:
            return "the transpose of "
        return "a reshape of " if "reshape" in roles else "a copy of "

    def phrase(self, value: Value) -> str:
        """Names an argument bare only if the value has its layout, so that a sentence can give that layout."""
        if value in self._outputs:
            return f"`{value.name}`"
        if named := self.argument_behind(value):
            return f"{self._change_from(named, value)}`{named.name}`"
        if sliced := self.argument_behind(value, through_slices=True):
            return f"a slice of `{sliced.name}`"
        while value.producer and is_added(value.producer):
            value = value.producer.operands[0]
        if edge := self._flows.into.get(value):
            return f"the {'carry' if edge.owner.role == 'while' else 'value'} of {op_phrase(edge.owner)}"
        return f"the result of {op_phrase(value.producer)}" if value.producer else f"`{value.name}`"


def rule_in_words(rule: FactorRule) -> str:
    if rule.is_elementwise:
        return "Elementwise: every dimension keeps its axes."
    in_operands, in_results = (
        {factor for tensor in side for factors in tensor for factor in factors}
        for side in (rule.operands, rule.results)
    )
    special = rule.reduced | rule.whole | rule.permuted
    clauses = [
        ("axes pass along {}", (in_operands & in_results) - special),
        ("{} is reduced, so an axis on it needs an all-reduce", rule.reduced),
        ("the op needs all of {}, so an axis on it takes an all-gather or an all-to-all", rule.whole),
        ("elements move along {}", rule.permuted),
        ("{} is new in the result", in_results - in_operands - special),
    ]
    return (
        f"{rule}: "
        + "; ".join(text.format(listed(sorted(found), 8)) for text, found in clauses if found)
        + "."
    )
