"""The Graph tab: views of the program, the index of its search box, and Shardy's steps."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Literal

from ..._analysis.dataflow import walk
from ..._analysis.diff import Diff
from ..._analysis.phrases import Names
from ..._compile.stage import Stage
from ..._lazy import once
from ..._model import Op, Program, Value
from ..._words import clipped
from ..graph.cards import Marks, repeat_mark
from ..graph.engine import LayoutEngine
from ..graph.neighbours import neighbourhood
from ..graph.opening import MOST_NODES
from ..graph.places import OpPlaces
from ..graph.plumbing import is_plumbing
from ..graph.scene import Scene
from ..graph.search import SearchEntry, search_index
from ..graph.tree import Tree
from ..graph.view import Drawing
from ..links import Thing, drawn_as
from ..protocol import Answer, Hyperlink, Identify, endpoint, saved_endpoint
from ..report_view import ReportView
from .diff import DiffPanel
from .panel import Ask, Panel

_MOST_SAVED_GROUPS, _MOST_SAVED_FOLDS = 300, 64
# In a program of more ops than this, constants are hidden until they are asked for.
_UNCLUTTERED = 16
Plumbing = Literal["none", "hidden", "shown"]


class GraphState(Drawing):
    """A drawing of the group `root`, with the boxes that are `open` in it."""

    def __init__(self, scene: Scene, marks: Marks, identify: Identify, engine: LayoutEngine) -> None:
        super().__init__(scene, marks, identify, engine)
        path = dict.fromkeys([scene.tree.root, *scene.root.path])
        self.root: str = scene.root.id
        self.open: list[str] = sorted(box.id for box in scene.boxes)
        # The id and the label of each group on the way to this one.
        self.crumbs: list[tuple[str, str]] = [
            (n.id, f"{clipped(n.label, 28)} {repeat_mark(n)}".strip()) for n in path
        ]
        self.plumbing: Plumbing = (
            "none" if not scene.has_plumbing else "hidden" if scene.hide_plumbing else "shown"
        )


class GraphPlace(Answer):
    """An op, with the `root` and the `plumbing` of a view that shows it."""

    def __init__(self, op: Op, tree: Tree, select: Hyperlink) -> None:
        home = None if tree.is_small else tree.leaf_of(op).parent
        self.select: Hyperlink = select
        self.root: str | None = home.id if home else None
        self.plumbing: Literal["shown"] | None = (
            "shown" if is_plumbing(op) or op in tree.loop_plumbing else None
        )


class GraphPanel(Panel):
    def __init__(self, view: ReportView) -> None:
        super().__init__(view)
        self._own_tree = Tree(view.report.program)
        self._other_trees = lru_cache(maxsize=2)(Tree)
        self._layouts = LayoutEngine()

    def save_more(self, ask: Ask) -> Iterator[None]:
        """Each group as it opens, with and without constants, and with its boxes closed in any order."""
        roots: list[str | None] = [None]
        for root in roots:
            if not (view := ask("graph.view", root=root)):
                continue
            closed = [node["id"] for node in view["nodes"] if node["opens"]]
            folds = [view["open"]] if view["open"] else []
            for fold in folds:
                fewer = ([id for id in fold if not f"{id}.".startswith(f"{box}.")] for box in fold)
                folds += [each for each in fewer if each not in folds][: _MOST_SAVED_FOLDS - len(folds)]
            folds += [[]] * bool(folds) + [sorted([*view["open"], id]) for id in closed if root is None]
            for fold in folds:
                if fold != view["open"]:
                    ask("graph.view", root=root, open=fold)
                    yield
            if view["plumbing"] != "none":
                other = ask(
                    "graph.view", root=root, plumbing="shown" if view["plumbing"] == "hidden" else "hidden"
                )
                # A search can lead into a group that holds only constants.
                closed += (
                    [node["id"] for node in other["nodes"] if node["opens"]] + other["open"] if other else []
                )
            new = [id for id in dict.fromkeys(closed + view["open"]) if id not in roots]
            roots += new[: _MOST_SAVED_GROUPS - len(roots)]
            yield

    @once
    def places(self) -> OpPlaces:
        return OpPlaces(self._own_tree, Names(self._report.program, self._report.analysis.flows))

    def tree(self, program: Program | None = None) -> Tree:
        return self._own_tree if program in (None, self._report.program) else self._other_trees(program)

    def marks(self) -> Marks:
        links = self._view.links
        if not self._report.compile.wait(0, Stage.OPTIMIZED):
            return Marks()
        return Marks(links.collectives_at, links.findings_at, unplaced=links.unplaced_collectives)

    @saved_endpoint
    def view(
        self,
        root: str | None = None,
        open: list[str] | None = None,
        plumbing: Literal["hidden", "shown"] | None = None,
        around: str | None = None,
        left: str | None = None,
        right: str | None = None,
        side: str | None = None,
    ) -> GraphState:
        """The report's program, or with `side` one of the two versions `left` and `right`."""
        version = {"left": left, "right": right}.get(side or "")
        if version and left and right:
            diff = self._view.panel(DiffPanel).between(left, right)
            tree = self.tree((diff.before if side == "left" else diff.after).program)
            marks = Marks(changes=_changes(diff, side == "left"))
        else:
            tree, marks = self.tree(), self.marks()
        is_cluttered = len(tree.program.ops) > _UNCLUTTERED and not (version and tree.is_small)
        hidden = is_cluttered if plumbing is None else plumbing == "hidden"
        top = tree.find(root or "0")
        if around and isinstance(centre := self._view.selections.resolve(around), Op | Value):
            flows = self._report.analysis.flows
            top = neighbourhood(tree, flows, centre if centre in flows.into else drawn_as(centre))
        scene = Scene(tree, top, open, hidden, marks.must_show)
        if not scene.nodes:
            scene = Scene(tree, top, open, hide_plumbing=False)
        if len(scene.nodes) > MOST_NODES and open:
            # There is no room to open it in place, so go into it.
            return self.view(open[-1], None, plumbing, None, left, right, side)
        return GraphState(scene, marks, partial(self._view.identify, version=version), self._layouts)

    @endpoint
    def locate(self, left: str, right: str, selection: str) -> list[GraphPlace] | None:
        """Where the selected op or collective is in the two graphs of a diff. None if the later one lacks it."""
        panel = self._view.panel(DiffPanel)
        diff = panel.between(left, right)
        after = panel.counterpart(selection, diff)
        before = after and _forerunner(after, diff)
        if not (before and after):
            return None
        return [
            GraphPlace(op, self.tree(side.program), self._view.identify(op, version))
            for op, side, version in ((before, diff.before, left), (after, diff.after, right))
        ]

    @endpoint
    def cancel(self) -> None:
        self._layouts.cancel()

    @saved_endpoint
    def index(self) -> list[SearchEntry]:
        """What the search box looks through. It gains the collectives when the compile is over."""
        return search_index(self._own_tree, self.places, self.marks(), self._view.identify)

    @saved_endpoint
    def propagation(self) -> list[tuple[int, str, str | None, str, str]]:
        """Shardy's steps: the number, the axis, the op that passed it, what got it, and where in words."""
        propagation = self._report.analysis.propagation
        if propagation is None:
            return []
        steps, identify = [], self._view.identify
        for spread in propagation.spreads:
            by, target = propagation.op_in_program(spread.op), propagation.value_in_program(spread.target)
            if target:
                got = drawn_as(target) if target not in self._report.analysis.flows.into else target
                passer, where = str(identify(by)) if by else None, propagation.place_in_words(spread)
                steps.append((spread.step, spread.axis, passer, str(identify(got)), where))
        return steps


def _forerunner(op: Op, diff: Diff) -> Op | None:
    """What an op was before a pass. For a new one, the op that it was made for, or else the nearest that it reads."""
    kin = [old for old in diff.before.program.ops if op.lineage and old.lineage == op.lineage]
    made_for = min(kin, key=is_plumbing, default=None)
    sources = walk([op], lambda new: (value.producer for value in new.operands))
    return diff.pairs.get(op) or made_for or next(filter(None, map(diff.pairs.get, sources)), None)


def _changes(diff: Diff, before: bool) -> dict[Thing, str]:
    """What a diff marks on one of its two graphs."""
    changes: dict[Thing, str] = {drawn_as(pair[not before]): "resharded" for pair in diff.resharded}
    changes.update(dict.fromkeys(diff.removed, "removed") if before else dict.fromkeys(diff.added, "added"))
    return changes
