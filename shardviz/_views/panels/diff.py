"""Two versions of the program, side by side."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from rapidfuzz.distance import Prefix

from ..._analysis.collectives import Collective
from ..._analysis.diff import Diff, Row, aligned_lines, without_noise
from ..._errors import ShardvizError
from ..._model import Op
from ..._passes.step import Step
from ..._words import clipped
from ..graph.tree import Tree
from ..protocol import endpoint
from ..report_view import ReportView
from ..text_diff import DiffPage, DiffRow, text_diff
from .panel import Ask, Panel

_CONTEXT, _PAGE, _LONGEST_LINE = 2, 250, 700
# A full diff parses both versions. This is the most that a saved page spends on that, in ops.
_MOST_SAVED_OPS = 15_000


class DiffPanel(Panel):
    def __init__(self, view: ReportView) -> None:
        super().__init__(view)
        self._latest: tuple[tuple[str, str], Diff] | None = None

    def save_more(self, ask: Ask) -> Iterator[None]:
        """The full diffs of the most telling passes, and a quick one of each other pass."""
        small = Tree(self._report.program).is_small
        changed, telling = [], []
        # All this goes on beside the compile. A full diff partly waits for a worker, so it has its own thread.
        with ThreadPoolExecutor(1, "shardviz-diff") as other:
            for step in self._changing_steps():
                changed.append(step)
                _ = step._after.size
                sides = self._sides(step)
                if _is_telling(step):
                    telling.append(other.submit(ask, "diff.text", **sides))
                else:
                    ask("diff.quick", **sides)
        for answer in telling:
            answer.result()
        spare, full = _MOST_SAVED_OPS, set()
        for step in sorted(changed, key=_importance):
            spare -= step._after.size.ops
            if spare >= 0 or (small and _is_telling(step)):
                full.add(step)
        # In their own order, where a version is often still parsed from the diff before.
        for step in filter(full.__contains__, changed):
            sides = self._sides(step)
            first = ask("diff.text", **sides)
            if small and first:
                for page in range(1, first["pages"]):
                    ask("diff.text", page=page, **sides)
                for side in sides:
                    ask("graph.view", side=side, **sides)
            yield

    def _changing_steps(self) -> Iterator[Step]:
        """The passes that changed the program, each as soon as it is known."""
        # If they cannot be had, the page's timeline says why.
        with suppress(ShardvizError):
            yield from (step for step in self._report.coming_steps() if step.changed)

    def _sides(self, step: Step) -> dict[str, str]:
        """The parameters that ask for the diff of a pass."""
        name = self._view.versions.name
        return {"left": name(step._before), "right": name(step._after)}

    @endpoint
    def quick(self, left: str, right: str) -> DiffPage:
        """What a saved page shows where it lacks the answer of `text`."""
        before, after = map(self._view.versions.get, (left, right))
        assert before and after
        return text_diff(before.tagged_text(), after.tagged_text())

    def remember(self, left: str, right: str, diff: Diff) -> None:
        self._latest = (left, right), diff

    def between(self, left: str, right: str) -> Diff:
        """Only the latest is kept: it holds two parsed programs."""
        latest = self._latest
        if latest and latest[0] == (left, right):
            return latest[1]
        versions = self._view.versions
        diff = Diff(*versions.programs(left, right), last=latest[1] if latest else None)
        self.remember(left, right, diff)
        return diff

    @endpoint
    def text(
        self, left: str, right: str, exact: bool = False, whole: bool = False, page: int | None = None,
        focus: list[str] | None = None, selection: str | None = None,
    ) -> DiffPage:  # fmt: skip
        """A page of rows. Those of the lineages in `focus` are shown even where they did not change.

        The row of the selected op or collective is marked as the `target`, and decides the page.
        """
        diff = self.between(left, right)
        sides = diff.before, diff.after
        texts = [side.exact_lines() if exact else side.lines for side in sides]
        rows = aligned_lines(*texts) if exact else diff.rows

        def op_in(row: Row) -> tuple[Op | None, str]:
            old, new, _ = row
            return (sides[0].op_at.get(old or 0), left) if new is None else (sides[1].op_at.get(new), right)

        wanted = set(focus or ())
        focused = [
            i for i, row in enumerate(rows) if wanted and (op := op_in(row)[0]) and op.lineage in wanted
        ]
        target = self.counterpart(selection, diff) if selection else None
        if target:
            focused = [i for i, row in enumerate(rows) if op_in(row)[0] is target] + focused
        edited = [i for i, (_, _, changed) in enumerate(rows) if changed]
        anchors = [*(range(len(rows)) if whole else edited), *focused]
        shown = sorted(
            {i + d for i in anchors for d in range(-_CONTEXT, _CONTEXT + 1) if 0 <= i + d < len(rows)}
        )
        if page is None:
            page = shown.index(focused[0]) // _PAGE if focused else 0
        start = page * _PAGE
        lines: list[DiffRow] = []
        for before, index in zip([-1, *shown][start:], shown[start : start + _PAGE]):
            row = rows[index]
            changed = row[2]
            pair = [None if n is None else text[n] for n, text in zip(row[:2], texts)]
            old, new = pair if exact else (text and without_noise(text) for text in pair)
            op, version = op_in(row)
            line = DiffRow(
                skipped=index - before - 1,
                changed=changed,
                numbers=[None if n is None else n + 1 for n in row[:2]],
                texts=_clipped(old, new) if changed else [clipped(old or "", 240), clipped(new or "", 240)],
            )
            if op:
                line.lineage, line.target = op.lineage, op is target
                line.select = self._view.identify(op, version)
            lines.append(line)
        one_sided = any(all(rows[i][side] is None for i in edited) for side in (0, 1))
        return DiffPage(diff.summary, lines, page, -(-len(shown) // _PAGE), one_sided)

    def counterpart(self, selection: str, diff: Diff) -> Op | None:
        """The op after the pass that stands for the selection.

        A lineage is not enough: the partitioner gives one to all the ops that it makes for one of the user's.
        """
        if not selection.startswith(("op:", "collective:")):
            return None
        thing = self._view.selections.resolve(selection)
        op = thing._op if isinstance(thing, Collective) else thing
        assert isinstance(op, Op)
        added = set(diff.added)

        def shapes(of: Op) -> list[object]:
            return [leaf.shape for result in of.results for leaf in result.leaves()]

        def likeness(other: Op) -> tuple[bool, ...]:
            return other is op, other.name == op.name, shapes(other) == shapes(op), other in added

        alike = (
            other
            for other in diff.after.program.ops
            if other.role == op.role
            and (other.lineage.endswith(op.lineage) if op.lineage else other.name == op.name)
        )
        return max(alike, key=likeness, default=None)


def _is_telling(step: Step) -> bool:
    """Whether the pass propagates or partitions. A page always has the full diffs of those."""
    return step.name.endswith(("-propagate", "spmd-partitioning", "sharding-propagation"))


def _importance(step: Step) -> int:
    """A key that is lowest for the passes that say the most about shardings."""
    if _is_telling(step):
        return 0
    return 1 if re.search("all-|reduce-scatter|collective", step.name) else 2 if step.stage != "xla" else 3


def _clipped(old: str | None, new: str | None) -> list[str | None]:
    """Cuts two long lines around their first difference. A function's signature can be a megabyte on one line."""
    longest = max(len(old or ""), len(new or ""))
    is_cut = longest > _LONGEST_LINE and old != new
    start = max(0, Prefix.similarity(old or "", new or "") - 120) if is_cut else 0
    end = start + _LONGEST_LINE
    return [text and "…" * bool(start) + text[start:end] + "…" * (len(text) > end) for text in (old, new)]
