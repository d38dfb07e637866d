"""Everything about the selection: what the inspector shows, and what the other tabs light up."""

from collections.abc import Iterable
from functools import partial

from ..._analysis.collectives import Collective
from ..._analysis.dataflow import FlowEdge, Flows, flow_edges
from ..._analysis.line_values import line_values
from ..._analysis.phrases import sentence
from ..._analysis.rules import Finding
from ..._model import Op, Source, Value
from ..._model.source import place_label
from ..._words import byte_size, counted
from ..graph.cards import axes_runs, type_runs
from ..graph.titles import op_title
from ..links import Thing, drawn_as
from ..pictures.mesh import groups_picture
from ..protocol import Answer, Runs, endpoint
from ..report_view import ReportView
from .alike import AlikeSelections
from .inspector_sections import MOST_LISTED, Details, SectionWriter
from .sections import (
    AnySection,
    FactsSection,
    LinkRow,
    LinksSection,
    PictureSection,
    PlacesSection,
    TextSection,
)

_SCATTERS = "Each device keeps only a slice, so an accelerator would run this as a reduce-scatter."


class SelectionDetails(Answer):
    """`where` has the groups around an op and its layer, and `home` is the group of the graph that holds it."""

    def __init__(self, details: Details, where: str, home: str | None, view: ReportView) -> None:
        def lit(things: Iterable[object]) -> list[str]:
            return [str(view.identify(thing)) for thing in dict.fromkeys(things)]

        findings = view.links.findings_at if view.is_ready else {}
        lineages = [op.lineage for op in details.focus if isinstance(op, Op) and op.lineage]
        self.kicker: str = details.kicker
        self.title: str = details.title
        self.where: str = where
        self.home: str | None = home
        self.sections: list[AnySection] = details.sections
        # What the other tabs light up. These are selections, but no links.
        self.focus: list[str] = lit(details.focus)
        self.related: list[str] = lit(details.related)
        self.roles: list[tuple[str, str, str]] = details.roles
        self.lines: list[str] = lit(details.sources)
        self.collectives: list[str] = lit(details.collectives)
        self.findings: list[str] = lit(found for thing in details.focus for found in findings.get(thing, ()))
        self.lineages: list[str] = details.lineages or lineages[:200]


class InspectorPanel(SectionWriter):
    @endpoint
    def details(self, selection: str) -> SelectionDetails:
        thing = self._view.selections.resolve(selection)
        version = selection.partition("@")[2] if isinstance(thing, Op | Value) else ""
        program = self._view.versions.program(version or "program")
        is_own = program is self._report.program
        details = Details(program, partial(self._view.identify, version=None if is_own else version))
        if isinstance(thing, Finding):
            self._finding(details, thing)
            details.kicker = "provisional " * selection.startswith("provisional:") + details.kicker
        elif isinstance(thing, Collective):
            self._collective(details, thing)
        elif isinstance(thing, Source):
            self._line(details, thing)
        elif is_own:
            self._own(details, thing)
        else:
            self._of_a_step(details, thing)
        self._add_surroundings(details)
        first = next(iter(details.focus), None)
        leaf, where = first and self._graph.tree().leaf_of(first), ""
        # A line has many ops, so no one call stack or layer is its own.
        if leaf and isinstance(first, Op) and not isinstance(thing, Source):
            self._add_stack(details, first)
            # For a repeated op, the buttons that step through its copies give the layer.
            layer = self._graph.places.layer(first, leaf) if leaf.count == 1 else ""
            where = " · ".join(filter(None, [" › ".join(self._graph.places.path(leaf)), layer]))
        return SelectionDetails(details, where, leaf.parent.id if leaf and leaf.parent else None, self._view)

    @endpoint
    def alike(self) -> AlikeSelections:
        return AlikeSelections(self._view)

    @endpoint
    def picture(self, key: str) -> str:
        label, draw = self._pictures[key]
        return draw().svg(label)

    def _add_surroundings(self, details: Details) -> None:
        """Moves the focus to what the graph draws, and adds the collectives and the lines that go with it."""
        flows = self._report.analysis.flows
        drawn = (t if details.roles and t in flows.into else drawn_as(t) for t in details.focus)
        details.focus = list(dict.fromkeys(drawn))
        details.sources = details.sources or [thing.source for thing in details.focus[:1] if thing.source]
        if self._view.is_ready and not details.collectives:
            at = self._view.links.collectives_at
            details.collectives = list(dict.fromkeys(c for thing in details.focus for c in at.get(thing, ())))
            items = [
                LinkRow([(c.kind, None), *axes_runs(c.axes)], byte_size(c.bytes), self._view.identify(c))
                for c in details.collectives[:MOST_LISTED]
            ]
            if items:
                details.add(LinksSection(items, heading="Collectives here"))
        if details.sources:
            details.add(PlacesSection(list(map(self._view.place, details.sources)), heading="Source"))

    def _describe(self, details: Details, thing: Thing, flows: Flows) -> tuple[Value | None, FlowEdge | None]:
        """Names an op or a value and adds its type. Returns its value, and the data-flow edge that it stands for."""
        value, op = thing if isinstance(thing, Value) else next(iter(thing.results), None), drawn_as(thing)
        if isinstance(op, Op):
            details.kicker = f"{op.kind} · {thing.name}"
        elif op.inner and op in self._report.program.outputs:
            details.kicker = "output"
        else:
            details.kicker = "input" if op in self._signature else "argument"
        details.title = self._name(thing)
        if value is None:
            return None, None
        self._add_value(details, value)
        may_be_edge = isinstance(thing, Value) or thing.role == "data-flow-edge"
        return value, flows.edge_of(value) if may_be_edge else None

    def _own(self, details: Details, thing: Thing) -> None:
        """Describes an op or a value of the report's program."""
        (value, edge), op = self._describe(details, thing, self._report.analysis.flows), drawn_as(thing)
        details.focus = [thing]
        if value:
            self._add_why(details, value)
        barrier = flow_edges(op) if isinstance(op, Op) and op.role == "opt-barrier" else []
        for lit in [edge] if edge else barrier:
            self._add_roles(details, lit)
        if edge:
            details.kicker, details.title = "data-flow edge", edge.kind
            details.focus = [edge.targets[0] if isinstance(thing, Value) else thing]
            self._add_flow(details, edge)
        elif isinstance(op, Op):
            self._add_copies(details, op)
            self._add_op(details, op)
        if value in self._signature and value and value.shape:
            self._add_what_if(details, value)

    def _of_a_step(self, details: Details, thing: Thing) -> None:
        """Describes an op or a value as a pass left it, and lights what it came from in the report's program."""
        (_, edge), op = self._describe(details, thing, Flows(details.program)), drawn_as(thing)
        details.kicker += " · in a pass"
        if edge:
            self._add_flow(details, edge)
            self._add_roles(details, edge)
        if isinstance(op, Op):
            self._add_op(details, op)
            details.focus = list(filter(None, [self._view.links.in_program(op)]))
            details.sources = [op.source] if op.source else []
            details.lineages = [op.lineage] if op.lineage else []
        else:
            details.focus = [own for own in self._signature if own.name == op.name]

    def _collective(self, details: Details, collective: Collective) -> None:
        """Describes a collective: why it is there, what it does to a layout, and who takes part."""
        details.kicker = "inserted by the compiler" if collective.inserted else "written in the program"
        details.title, groups = collective.kind, collective.groups
        details.add(TextSection(collective.reason))
        if collective.is_reduce_scatter:
            details.add(TextSection(_SCATTERS))
        facts: dict[str, str | Runs] = {
            "Over": axes_runs(collective.axes)[1:] or "unnamed axes",
            "Groups": f"{counted(len(groups), 'group')} of {len(groups[0])}",
            "Repeats": "depends on the data" if collective.repeats is None else f"{collective.repeats:,}",
            "Result": f"{byte_size(collective.bytes)} of {collective.dtype}",
            "HLO name": collective.name,
        }
        details.add(FactsSection(facts))
        for transfer in collective._transfers[:1]:
            if value := transfer.value:
                for when, layout in ("Before", transfer.before), ("After", transfer.after):
                    if layout:
                        details.add(self._layout((value.physical or value).type, layout, when))
                details.related.append(drawn_as(value))
        mesh, pairs = self._report.program.mesh, collective.kind == "collective-permute"
        if mesh and all(device in mesh.positions for group in groups for device in group):
            caption = (
                "Point at a device to see where it sends" if pairs else "Devices of one shade exchange data"
            )
            draw = partial(groups_picture, mesh, groups, collective.axes, pairs, self._view.palette)
            key = self._picture((hash(groups), collective.axes, pairs), caption, draw)
            details.add(PictureSection(key, caption, [], heading="Groups on the mesh"))
        details.focus, details.sources = self._view.links.places_of(collective), list(collective.sources)
        details.collectives = [collective]
        details.lineages = list(filter(None, [collective._op.lineage]))

    def _finding(self, details: Details, finding: Finding) -> None:
        """Describes a finding by the first value that it is about."""
        details.kicker, details.title = finding.severity, finding.title
        details.focus, details.sources = list(finding._evidence.subjects), list(finding.sources)
        values = [subject for subject in details.focus if isinstance(subject, Value)]
        values += [result for op in details.focus if isinstance(op, Op) for result in op.results[:1]]
        for value in values[:1]:
            phrase = self._report.analysis.names.phrase
            details.add(
                TextSection(f"`{value.name}`" if value in self._signature else sentence(phrase(value)))
            )
            self._add_value(details, value)
            self._add_why(details, value)

    def _line(self, details: Details, source: Source) -> None:
        """Describes a line by the value that it yields, and lists its ops."""
        ops = self._view.links.ops_by_line.get(source, [])
        details.kicker, details.title = counted(len(ops), "op"), place_label(source)
        yielded = line_values(self._report.program, ops)[:1]
        for value in yielded:
            self._add_value(details, value)
            self._add_why(details, value)
        distinct = {(op.role, op.results[0].written): op for op in reversed(ops) if op.results}.values()
        items = [
            LinkRow(type_runs(op.results[0]), op_title(op), details.identify(op)) for op in reversed(distinct)
        ]
        details.add(LinksSection(items[:40], len(items[40:]), heading="Ops of this line"))
        details.focus, details.sources = [*map(drawn_as, yielded), *ops], [source]
