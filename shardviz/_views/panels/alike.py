"""Which selections a saved page can answer with the details of another. widgets/inspector/alike.js does that."""

from ..._analysis.annotations import is_idle, past_idle
from ..._model import Op, Value
from ..graph.search import leaves
from ..protocol import Answer
from ..report_view import ReportView
from .graph import GraphPanel


class AlikeSelections(Answer):
    """A page that has the details of every selection in `originals` can describe all ops and values."""

    def __init__(self, view: ReportView) -> None:
        program, graph = view.report.program, view.panel(GraphPanel)
        tree, flows = graph.tree(), view.report.analysis.flows
        cards = [leaf for leaf in leaves(tree.root, tree) if leaf.ops]
        drawn = {op for card in cards for op in card.ops}

        def described_as(thing: Op | Value) -> Op | Value:
            # An op is described by its first result, and a constraint that changes nothing by its operand.
            value = thing.results[0] if isinstance(thing, Op) and is_idle(thing) else thing
            if isinstance(value, Op) or value.inner or value in flows.into:
                return thing
            value = past_idle(value)
            is_first = value.producer in drawn and value.index == 0 and value not in flows.into
            return value.producer if value.producer and is_first else value

        def named(thing: Op | Value) -> str:
            return str(view.identify(thing))

        every: list[Op | Value] = [*program.ops, *program.values]
        things = {thing: described_as(thing) for thing in every if thing not in drawn}
        # For each card of several ops: the selection of each, and the words that say which it is.
        self.copies: list[list[tuple[str, str]]] = [
            [(named(op), graph.places.copy_label(at, card)) for at, op in enumerate(card.ops)]
            for card in cards
            if card.ops[1:]
        ]
        # From a selection to another that stands for the very same array.
        self.same: dict[str, str] = {named(a): named(b) for a, b in things.items() if a is not b}
        self.originals: list[str] = [named(card.ops[0]) for card in cards]
        self.originals += [named(thing) for thing, described in things.items() if described is thing]
