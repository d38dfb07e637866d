"""The sections that the inspector is made of."""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

from ..._analysis.collectives import Collective
from ..._analysis.dataflow import FlowEdge
from ..._analysis.phrases import op_phrase, rule_in_words
from ..._compile.stage import Stage
from ..._lazy import remembered
from ..._model import ArrayType, Axis, Op, Program, Sharding, Source, Value
from ..._parse.factor_rule import factor_rule
from ..._words import byte_size, clipped, path_end
from ..graph.cards import type_runs
from ..graph.layers import in_every_layer
from ..graph.paths import function_name
from ..graph.places import variable_of
from ..graph.titles import op_title
from ..links import Thing, drawn_as
from ..pictures.canvas import Canvas
from ..pictures.mesh import mesh_runs
from ..pictures.sharding import layout_facts, sharding_picture
from ..protocol import Identify, Runs
from ..report_view import ReportView
from . import sections
from .graph import GraphPanel
from .panel import Panel
from .sections import AnySection
from .what_if import mesh_for

MOST_LISTED = 12


@dataclass
class Details:
    """What is gathered about a selection, in the report's `program` or in a pass's. Sections are shown in order."""

    program: Program
    identify: Identify
    kicker: str = ""
    title: str = ""
    sections: list[AnySection] = field(default_factory=list)
    # Selected outright, and lit as related.
    focus: list[Thing] = field(default_factory=list)
    related: list[Thing] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    collectives: list[Collective] = field(default_factory=list)
    lineages: list[str] = field(default_factory=list)
    # For a data-flow edge: a selection, its part in the edge, and where that is.
    roles: list[tuple[str, str, str]] = field(default_factory=list)

    def add(self, *more: AnySection) -> None:
        self.sections += more


class SectionWriter(Panel):
    def __init__(self, view: ReportView) -> None:
        super().__init__(view)
        self._pictures: dict[str, tuple[str, Callable[[], Canvas]]] = {}
        # The chains of most values share their first links.
        self._link_text = lru_cache(maxsize=4096)(str)
        # A saved page describes thousands of ops, with few types and lines between them.
        self._value_sections: dict[Hashable, list[AnySection]] = {}
        self._layer_counts: dict[Value, int] = {}
        self._signature = {*view.report.program.inputs, *view.report.program.outputs}

    @property
    def _graph(self) -> GraphPanel:
        """The panel that has the tree, by which an op is named and placed."""
        return self._view.panel(GraphPanel)

    def _name(self, thing: Thing) -> str:
        """What the graph calls it, such as `matmul → scores`."""
        op = drawn_as(thing)
        if isinstance(op, Value):
            return op.name
        return self._own_name(op) if self._report.program.has(op) else op_title(op)

    @remembered
    def _own_name(self, op: Op) -> str:
        """The name of an op of the report's program, with its variable."""
        variable = variable_of(op, self._graph.tree())
        return f"{op_title(op)} → {variable}" if variable else op_title(op)

    def _picture(self, identity: object, caption: str, draw: Callable[[], Canvas]) -> str:
        """Keeps a picture until it is asked for, and returns its key. Equal identities give equal keys."""
        key = hashlib.blake2b(repr(identity).encode(), digest_size=8).hexdigest()
        self._pictures[key] = caption, draw
        return key

    def _same_along(self, value: Value) -> tuple[Axis, ...]:
        """`Varying.same_along`, where that is known without waiting."""
        is_known = (
            value.sharding and value.sharding.manual and self._report.compile.wait(0, Stage.PARTITIONED)
        )
        return self._report.analysis.varying.same_along(value) if is_known else ()

    def _layout(
        self, type_: ArrayType, sharding: Sharding, heading: str = "", same: Sequence[Axis] = ()
    ) -> sections.PictureSection:
        """An array's tiles. Under a heading they have their type above them, and otherwise the mesh below."""
        identity = type_, sharding.dims, sharding.mesh.axes, hash(sharding.mesh.order), not heading, same
        caption = layout_facts(type_, sharding, same)
        draw = partial(sharding_picture, type_, sharding, self._view.palette, mesh=not heading)
        runs = type_.pieces(sharding) if heading else []
        return sections.PictureSection(self._picture(identity, caption, draw), caption, runs, heading=heading)

    def _add_value(self, details: Details, value: Value) -> None:
        """Adds a value's type, its picture and its sizes."""
        if value.elements or value.physical or value.is_donated:
            return details.add(*self._describe_value(value))
        key = value.type, value.sharding, value.sharding and value.sharding.raw, self._same_along(value)
        if key not in self._value_sections:
            self._value_sections[key] = list(self._describe_value(value))
        details.add(*self._value_sections[key])

    def _describe_value(self, value: Value) -> Iterator[AnySection]:
        """Works out the sections that `_add_value` adds."""
        sharding, shape = value.sharding, value.shape if value.type.is_array else None
        spec, raw = (str(sharding), clipped(sharding.raw, 2000)) if sharding else (None, "")
        yield sections.TypeSection(type_runs(value), spec, raw)
        if sharding and shape is not None:
            yield self._layout(value.type, sharding, same=self._same_along(value))
        facts: dict[str, str | Runs] = {}
        if shape is not None and not value.elements:
            whole = f"{value.type} · {byte_size(value.bytes(per_device=False))}"
            facts["In shard_map" if sharding and sharding.manual else "Size"] = whole
            if sharding and sharding.axes:
                part = ArrayType(value.dtype, sharding.shard_shape(shape), value.type.bounded)
                facts["Per device"] = f"{part} · {byte_size(value.bytes())}"
            if value.physical:
                facts["Physical"] = value.physical.type.pieces(value.physical.sharding)
        if sharding:
            facts["Mesh"] = mesh_runs(sharding.mesh) or "one device"
        if value.is_donated:
            facts["Donated"] = "yes"
        yield sections.FactsSection(facts)

    def _add_why(self, details: Details, value: Value) -> None:
        """Adds where each axis of a value's sharding comes from, and lights the ops on the way."""
        if value.sharding is None or value.elements:
            return
        why, identify, chains = self._report.analysis.why(value), self._view.identify, []
        for chain in why.values():
            links = chain.links if len(chain) <= 14 else chain.links[:7] + chain.links[-7:]
            steps = [sections.WhyStep(self._link_text(link), link.rule, identify(link.op)) for link in links]
            origin = identify(chain.origin) if chain.origin else None
            chains.append(sections.WhyChain(chain.axis, chain.headline, steps, origin, len(chain)))
            details.related += [*chain.ops, *filter(None, [chain.origin])]
        details.add(sections.WhySection(chains, why.note, heading="Why"))

    def _add_links(
        self, details: Details, heading: str, things: Sequence[Thing], notes: Sequence[str] = ()
    ) -> None:
        """Adds a row for each of the first few ops or values. `notes` replace the names of the first values."""
        rows = []
        for at, thing in enumerate(things[:MOST_LISTED]):
            select, name = details.identify(thing), self._name(thing)
            if isinstance(thing, Value):
                note = notes[at] if at < len(notes) else path_end(name, 22)
                rows.append(sections.LinkRow(type_runs(thing), note, select))
            else:
                line = f"line {thing.source.line}" if thing.source else clipped(thing.name, 22)
                rows.append(sections.LinkRow([(name, None)], line, select))
        if rows:
            details.add(sections.LinksSection(rows, len(things) - len(rows), heading=heading))

    def _add_stack(self, details: Details, op: Op) -> None:
        """Adds the user's calls that made the op, innermost first, and its named scopes."""
        sources = {frame: Source(frame.file, frame.line) for frame in op.stack.own_frames}
        scope, telling = op.source.scope if op.source else "", op.telling_source
        if len(sources) > 1 or scope:
            calls = [
                sections.StackCall(self._view.place(at), function_name(f), at == telling)
                for f, at in sources.items()
            ]
            details.add(sections.StackSection(scope, calls, heading="Call stack"))

    def _add_op(self, details: Details, op: Op) -> None:
        """Adds an op's factor rule, its neighbours and its attributes."""
        if rule := factor_rule(op):
            details.add(sections.TextSection(rule_in_words(rule), heading="Factor rule"))
        users = [
            user for value in op.results for user in details.program.users(value) if user.role != "return"
        ]
        self._add_links(details, "Results", op.results if op.results[1:] else [])
        self._add_links(details, "Operands", op.operands)
        self._add_links(details, "Used by", users)
        written = [f"{key} = {clipped(text, 300)}" for key, text in op.attributes.items()]
        raw = "\n".join(filter(None, [op.kind, op.scope, *written]))
        details.add(sections.RawSection(raw, heading="Attributes"))

    def _add_flow(self, details: Details, edge: FlowEdge) -> None:
        """Adds a data-flow edge's sources, targets and owner."""
        text = f"A {edge.kind} of {op_phrase(edge.owner)}. Its sources and targets share one sharding."
        details.add(sections.TextSection(text, heading="Data-flow edge"))
        self._add_links(details, "Sources", edge.sources, _places_on(edge, True))
        self._add_links(details, "Targets", edge.targets, _places_on(edge, False))
        self._add_links(details, "Owner", [edge.owner])

    def _add_roles(self, details: Details, edge: FlowEdge) -> None:
        """Marks the parts of a data-flow edge in the graph. A target has no card, so the ops that read it stand in."""
        program, identify = details.program, details.identify
        details.roles.append((str(identify(edge.owner)), "owner", ""))
        for source, place in zip(edge.sources, _places_on(edge, True)):
            ends = dict.fromkeys([source, drawn_as(source)])
            details.roles += [(str(identify(end)), "source", place) for end in ends]
        for target, place in zip(edge.targets, _places_on(edge, False)):
            readers: list[Thing] = [user for user in program.users(target) if user.role != "return"]
            readers += [output for output in program.outputs if output.inner is target]
            details.roles += [(str(identify(end)), "target", place) for end in readers]

    def _add_copies(self, details: Details, op: Op) -> None:
        """Puts first the buttons that step through an op's copies in the other layers."""
        leaf = self._graph.tree().leaf_of(op)
        copies = list(leaf.ops)
        if copies[1:] and op in copies:
            at = copies.index(op)
            before, after = (details.identify(copies[(at + step) % len(copies)]) for step in (-1, 1))
            text = self._graph.places.copy_label(at, leaf)
            details.sections.insert(0, sections.CopiesSection(text, before, after))

    def _add_what_if(self, details: Details, value: Value) -> None:
        """Adds the controls that lay an input or an output out anew, if the program can be compiled again."""
        mesh, sharding = mesh_for(value, details.program), value.sharding
        if mesh and mesh.named and mesh.axes and self._report.stages.lowering:
            dims = [
                (value.type.size_text(d), [axis.name for axis in sharding.axes_of(d)] if sharding else [])
                for d in range(len(value.shape or ()))
            ]
            if value not in self._layer_counts:
                alike = in_every_layer(value, details.program)
                self._layer_counts |= dict.fromkeys(alike, len(alike))
            select, layers = details.identify(value), self._layer_counts[value]
            details.add(sections.WhatIfSection(select, dims, list(mesh.shape), layers, heading="What if"))


def _places_on(edge: FlowEdge, of_sources: bool) -> list[str]:
    """Where each source, or each target, of a data-flow edge is."""
    if edge.kind == "loop carry":
        targets = ["after the loop", "in the condition", "in the body"]
        return ["before the loop", "from the body"] if of_sources else targets
    if edge.kind == "branch result" and of_sources:
        return [f"from branch {index}" for index in range(len(edge.sources))]
    if edge.kind == "barrier":
        return ["before it" if of_sources else "after it"]
    return ["inside" if edge.kind.endswith("result") == of_sources else "outside"]
