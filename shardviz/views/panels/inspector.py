"""Everything about the selection: what the inspector shows, and what the other tabs light up."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..._report.evidence import CompileEvidence
from ..._words import byte_size, clipped, counted
from ...analysis.collectives import Collective
from ...analysis.dataflow import FlowEdge, Flows, flow_edges
from ...analysis.findings import Finding
from ...analysis.phrases import op_phrase, rule_in_words
from ...model import ArrayType, Op, Program, Sharding, Source, Value
from ...read.factor_rule import factor_rule
from ..graph.cards import axes_runs, type_runs
from ..graph.tree import layer_name
from ..links import Thing, drawn_as
from ..pictures.canvas import Canvas
from ..pictures.mesh import groups_picture
from ..pictures.sharding import layout_facts, sharding_picture
from .panel import Json, Panel
from .source import line_result

if TYPE_CHECKING:
    from ..session import ReportView

_MOST_LISTED = 12


@dataclass
class _Details:
    """Sections are shown in order. Their kinds are those of widgets/inspector/sections.js."""

    kicker: str = ""
    title: str = ""
    sections: list[Json] = field(default_factory=list)
    pictures: list[str] = field(default_factory=list)
    # Selected outright, and lit as related.
    focus: list[Thing] = field(default_factory=list)
    related: list[Thing] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    collectives: list[Collective] = field(default_factory=list)
    lineages: list[str] = field(default_factory=list)

    def add(self, kind: str, heading: str = "", **content: object) -> None:
        self.sections.append({"kind": kind, "heading": heading, **content})


class InspectorPanel(Panel):
    def __init__(self, view: "ReportView") -> None:
        super().__init__(view)
        self._pictures: dict[str, tuple[str, Callable[[], Canvas]]] = {}
        self._signature = {*view.report.program.inputs, *view.report.program.outputs}

    def picture(self, key: str) -> str:
        label, draw = self._pictures[key]
        return draw().svg(label)

    def details(self, selection: str) -> Json:
        thing, details = self._view.selections.resolve(selection), _Details()
        program = self._view.selections.program_of(selection)
        if isinstance(thing, Finding):
            self._finding(details, thing)
        elif isinstance(thing, Collective):
            self._collective(details, thing)
        elif isinstance(thing, Source):
            self._line(details, thing)
        elif program is self._report.program:
            self._own(details, thing)
        else:
            self._of_a_step(details, thing, program, selection.partition("@")[2])
        return self._finished(details)

    def _finished(self, details: _Details) -> Json:
        links, ready = self._view.links, self._view.is_ready
        focus = list(dict.fromkeys(map(drawn_as, details.focus)))
        sources = details.sources or [thing.source for thing in focus[:1] if thing.source]
        collectives = details.collectives or [
            c for t in focus if ready for c in links.collectives_at.get(t, ())
        ]
        findings = [finding for thing in focus if ready for finding in links.findings_at.get(thing, ())]
        if not details.collectives and collectives:
            items = [
                {
                    "runs": [(c.kind, None), *axes_runs(c.axes)],
                    "note": byte_size(c.bytes),
                    "select": self._identify(c),
                }
                for c in list(dict.fromkeys(collectives))[:_MOST_LISTED]
            ]
            details.add("links", "Collectives here", items=items)
        if sources:
            details.add("places", "Source", places=self._places(sources))
        leaf = self._view.panel("graph").tree().leaf_of(focus[0]) if focus else None
        return {
            "kicker": details.kicker,
            "title": details.title,
            "sections": details.sections,
            "pictures": details.pictures,
            "focus": [self._identify(thing) for thing in focus],
            "related": [self._identify(thing) for thing in dict.fromkeys(details.related)],
            "lines": [self._identify(source) for source in sources],
            "collectives": [self._identify(collective) for collective in dict.fromkeys(collectives)],
            "findings": [self._identify(finding) for finding in dict.fromkeys(findings)],
            "lineages": details.lineages
            or [op.lineage for op in focus if isinstance(op, Op) and op.lineage][:200],
            "home": leaf and leaf.parent and leaf.parent.id,
        }

    def _add_picture(
        self,
        details: _Details,
        heading: str,
        identity: object,
        caption: str,
        draw: Callable[[], Canvas],
        **more: object,
    ) -> None:
        key = hashlib.blake2b(repr(identity).encode(), digest_size=8).hexdigest()
        self._pictures[key] = caption, draw
        details.pictures.append(key)
        details.add("picture", heading, key=key, caption=caption, **more)

    def _add_layout(
        self, details: _Details, heading: str, type_: ArrayType, sharding: Sharding, mesh: bool = True
    ) -> None:
        def draw() -> Canvas:
            return sharding_picture(type_, sharding, self._view.palette, mesh=mesh)

        identity = type_, sharding.dims, sharding.mesh.axes, hash(sharding.mesh.order), mesh
        runs = type_.pieces(sharding) if heading else []
        self._add_picture(details, heading, identity, layout_facts(type_, sharding), draw, runs=runs)

    def _add_value(self, details: _Details, value: Value) -> None:
        sharding = value.sharding
        raw = sharding.raw if sharding else ""
        details.add("type", runs=type_runs(value), spec=sharding and str(sharding), raw=clipped(raw, 2000))
        if sharding and value.type.is_array and value.shape is not None:
            self._add_layout(details, "", value.type, sharding)
        facts: list[tuple[str, object]] = []
        if value.type.is_array and value.shape is not None and not value.elements:
            stored = value.physical or value
            local = sharding.shard_shape(value.shape) if sharding else value.shape
            whole = f"{value.type} · {byte_size(value.bytes(per_device=False))}"
            part = ArrayType(value.dtype, local, value.type.bounded)
            facts.append(("In shard_map" if sharding and sharding.manual else "Size", whole))
            facts += [("Per device", f"{part} · {byte_size(value.bytes())}")] * bool(
                sharding and sharding.axes
            )
            facts += [("Physical", stored.type.pieces(stored.sharding))] * (stored is not value)
        if sharding:
            facts.append(
                (
                    "Mesh",
                    [r for n, s in sharding.mesh.axes for r in ((" × ", None), (f"{n}={s}", n))][1:]
                    or "one device",
                )
            )
        facts += [("Donated", "yes")] * bool(value.declared and value.declared.donated)
        details.add("facts", rows=facts)

    def _add_why(self, details: _Details, value: Value) -> None:
        if value.sharding is None or value.elements:
            return
        why = self._report._analysis.provenance.why(value)
        chains = []
        for chain in why.values():
            steps = [
                {"text": str(link), "rule": link.rule, "select": self._identify(link.op)}
                for link in (chain.links if len(chain) <= 14 else chain.links[:7] + chain.links[-7:])
            ]
            origin = chain.origin and self._identify(chain.origin)
            chains.append(
                {
                    "axis": chain.axis,
                    "headline": chain.headline,
                    "steps": steps,
                    "origin": origin,
                    "length": len(chain),
                }
            )
            details.related += [*chain.ops, *filter(None, [chain.origin])]
        details.add("why", "Why", chains=chains, note=why.note)

    def _listed(self, things: list[Value] | list[Op], identify: Callable[[Thing], str]) -> list[Json]:
        return [
            {
                "runs": type_runs(t) if isinstance(t, Value) else [(t.role, None)],
                "note": clipped(t.name, 22),
                "select": identify(t),
            }
            for t in things[:_MOST_LISTED]
        ]

    def _add_op(self, details: _Details, op: Op, program: Program, identify: Callable[[Thing], str]) -> None:
        if rule := factor_rule(op):
            details.add("text", "Factor rule", text=rule_in_words(rule))
        users = [user for result in op.results for user in program.users(result) if user.role != "return"]
        lists = {"Results": op.results if op.results[1:] else [], "Operands": op.operands, "Used by": users}
        for heading, things in lists.items():
            if things:
                details.add(
                    "links",
                    heading,
                    items=self._listed(things, identify),
                    more=max(0, len(things) - _MOST_LISTED),
                )  # type: ignore[arg-type]
        written = [f"{key} = {clipped(text, 300)}" for key, text in op.attributes.items()]
        details.add("raw", "Attributes", text="\n".join(filter(None, [op.kind, op.scope, *written])))

    def _add_flow(self, details: _Details, edge: FlowEdge, identify: Callable[[Thing], str]) -> None:
        text = f"A {edge.kind} of {op_phrase(edge.owner)}. Its sources and targets share one sharding."
        details.add("text", "Data-flow edge", text=text)
        for heading, things in (("Sources", edge.sources), ("Targets", edge.targets)):
            details.add("links", heading, items=self._listed(things, identify))
        details.add("links", "Owner", items=self._listed([edge.owner], identify))

    def _describe(self, details: _Details, thing: Thing) -> Value | None:
        value = thing if isinstance(thing, Value) else next(iter(thing.results), None)
        op = drawn_as(thing)
        details.kicker = (
            op.kind
            if isinstance(op, Op)
            else "output"
            if op.inner and op in self._report.program.outputs
            else "input"
            if op in self._signature
            else "argument"
        )
        details.title = thing.name
        if value:
            self._add_value(details, value)
        return value

    def _own(self, details: _Details, thing: Thing) -> None:
        program, flows = self._report.program, self._report._analysis.flows
        value, op = self._describe(details, thing), drawn_as(thing)
        details.focus = [thing]
        if value:
            self._add_why(details, value)
        edge = (
            flows.edge_of(value)
            if value and (isinstance(thing, Value) or thing.role == "data-flow-edge")
            else None
        )
        for lit in (
            [edge] if edge else flow_edges(op) if isinstance(op, Op) and op.role == "opt-barrier" else []
        ):
            users = [
                user for target in lit.targets for user in program.users(target) if user.role != "return"
            ]
            details.related += [lit.owner, *lit.targets, *map(drawn_as, lit.sources), *users]
        if edge:
            details.kicker = "data-flow edge"
            self._add_flow(details, edge, self._identify)
        elif isinstance(op, Op):
            self._add_copies(details, op)
            self._add_op(details, op, program, self._identify)
        if value in self._signature and value and value.shape:
            self._add_what_if(details, value)

    def _add_copies(self, details: _Details, op: Op) -> None:
        copies = list(self._view.panel("graph").tree().leaf_of(op).ops)
        if copies[1:] and op in copies:
            at = copies.index(op)
            before, after = (self._identify(copies[(at + step) % len(copies)]) for step in (-1, 1))
            details.sections.insert(
                0,
                {
                    "kind": "copies",
                    "heading": "",
                    "text": f"{at + 1} of {len(copies)} alike",
                    "before": before,
                    "after": after,
                },
            )

    def _add_what_if(self, details: _Details, value: Value) -> None:
        mesh = (
            value.sharding.mesh if value.sharding and value.sharding.mesh.axes else self._report.program.mesh
        )
        if mesh and mesh.named and mesh.axes and isinstance(self._report._evidence, CompileEvidence):
            dims = [
                {
                    "size": value.type.size_text(d),
                    "axes": [a.name for a in value.sharding.axes_of(d)] if value.sharding else [],
                }
                for d in range(len(value.shape or ()))
            ]
            layers = sum(layer_name(other.name) == layer_name(value.name) for other in self._signature)
            details.add(
                "whatIf",
                "What if",
                select=self._identify(value),
                dims=dims,
                axes=list(mesh.shape),
                layers=layers,
            )

    def _of_a_step(self, details: _Details, thing: Thing, program: Program, version: str) -> None:
        def identify(other: Thing) -> str:
            number = other.index if isinstance(other, Op) else program.values.index(other)
            return f"{'op' if isinstance(other, Op) else 'value'}:{number}@{version}"

        value, op = self._describe(details, thing), drawn_as(thing)
        details.kicker += " · in a pass"
        edge = (
            Flows(program).edge_of(value)
            if value and (isinstance(thing, Value) or thing.role == "data-flow-edge")
            else None
        )
        if edge:
            self._add_flow(details, edge, identify)
            details.add(
                "lit", also=[identify(t) for t in (edge.owner, *edge.targets, *map(drawn_as, edge.sources))]
            )
        if isinstance(op, Op):
            self._add_op(details, op, program, identify)
            details.focus = list(filter(None, [self._view.links.in_program(op)]))
            details.sources, details.lineages = (
                list(filter(None, [op.source])),
                list(filter(None, [op.lineage])),
            )
        else:
            details.focus = [own for own in self._signature if own.name == op.name]

    def _collective(self, details: _Details, collective: Collective) -> None:
        details.kicker = "inserted by the compiler" if collective.inserted else "written in the program"
        details.title = collective.kind
        details.add("text", text=collective.reason)
        if collective.is_reduce_scatter:
            details.add(
                "text",
                text="Each device keeps only a slice, so an accelerator would run this as a reduce-scatter.",
            )
        repeats = "depends on the data" if collective.repeats is None else f"{collective.repeats:,}"
        groups = f"{counted(len(collective.groups), 'group')} of {len(collective.groups[0])}"
        rows = [
            ("Over", axes_runs(collective.axes)[1:] or "unnamed axes"),
            ("Groups", groups),
            ("Repeats", repeats),
        ]
        details.add(
            "facts",
            rows=[
                *rows,
                ("Result", f"{byte_size(collective.bytes)} of {collective.dtype}"),
                ("HLO name", collective.name),
            ],
        )
        for transfer in collective._transfers[:1]:
            for heading, layout in (("Before", transfer.before), ("After", transfer.after)):
                if transfer.value and layout:
                    self._add_layout(
                        details, heading, (transfer.value.physical or transfer.value).type, layout, mesh=False
                    )
            if transfer.value:
                details.related += [drawn_as(transfer.value)]
        mesh, pairs = self._report.program.mesh, collective.kind == "collective-permute"
        if mesh and all(device in mesh.positions for group in collective.groups for device in group):
            self._add_picture(
                details, "Groups on the mesh", (hash(collective.groups), collective.axes, pairs),
                "Point at a device to see where it sends" if pairs else "Devices of one shade exchange data",
                lambda: groups_picture(mesh, collective.groups, collective.axes, pairs, self._view.palette),
            )  # fmt: skip
        details.focus, details.sources = self._view.links.places_of(collective), list(collective.sources)
        details.collectives = [collective]
        details.lineages = list(filter(None, [collective._op.lineage]))

    def _finding(self, details: _Details, finding: Finding) -> None:
        details.kicker, details.title = finding.severity, finding.title
        values = [subject for subject in finding._subjects if isinstance(subject, Value)]
        values += [result for op in finding._subjects if isinstance(op, Op) for result in op.results[:1]]
        if values:
            details.add(
                "text",
                text=f"`{values[0].name}`"
                if values[0] in self._signature
                else self._report._analysis.names.phrase(values[0]).capitalize(),
            )
            self._add_value(details, values[0])
            self._add_why(details, values[0])
        details.focus, details.sources = list(finding._subjects), list(finding.sources)

    def _line(self, details: _Details, source: Source) -> None:
        ops = self._view.links.ops_by_line.get(source, [])
        details.kicker, details.title = counted(len(ops), "op"), self._places([source])[0]["label"]
        if last := line_result(ops):
            self._add_value(details, last.results[0])
            self._add_why(details, last.results[0])
        distinct = list(
            {(op.role, op.results[0].written): op for op in reversed(ops) if op.results}.values()
        )[::-1]
        items = [
            {"runs": type_runs(op.results[0]), "note": op.role, "select": self._identify(op)}
            for op in distinct
        ]
        details.add("links", "Ops of this line", items=items[:40], more=max(0, len(items) - 40))
        details.focus, details.sources = [*filter(None, [last]), *ops], [source]
