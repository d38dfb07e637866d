"""Finds the smallest edit of the user's source that makes a change, and checks it by running the edited source."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import jax

from ..._compile.stage import Stage
from ..._errors import ShardvizError
from ..._lazy import once
from ..._model.roles import CONSTRAINTS
from ..._model.source import is_installed
from ..._report.core import ReportCore
from ..._report.entry import Entry
from ..._report.subject import Subject
from ..._xla import tasks
from ..._xla.worker import COMPILER
from ..trials import Clock
from .documents import COMMAND_LINE, Document, TextEdit
from .other_places import other_options
from .patch import Patch, edited_texts
from .rerun import INSIDE, Reached, Request, rerun
from .sameness import computation_of, layouts_of
from .spec_places import Option, SpecPlaces
from .wishes import Entries, entries_of, wishes_of

_MOST_RUNS = 4
# The edited source may be this much slower or larger than the edited module. If it is the same to within the second
# share, the module's report stands for it, which can be changed further.
_TOLERANCE, _SAME = 0.02, 0.005
_MOST_BYTES = 2**21
_LANGUAGES = {".py": "python", ".json": "json", ".yaml": "yaml", ".yml": "yaml"}


class NoPatch(ShardvizError):
    """Says why no edit is offered."""


def find_patch(changed: ReportCore, clock: Clock | None = None) -> Patch:
    """The patch that turns the user's source into a changed program. It raises `TimeoutError` if the clock runs out."""
    assert changed.subject
    base = changed.subject.base or changed.subject
    if not (base.entry and base.live) or os.environ.get(INSIDE):
        raise NoPatch(
            "There is no patch, because no script or notebook cell could be run again to try one."
            if base.live
            else "There is no patch, because the program came without its source."
        )
    if changed.change.donated and base.jit.is_filter_jit and not base.entry.script:
        raise NoPatch(
            "There is no patch, because `filter_jit` donates more than the state. `shardviz dry-run --fix` can check "
            "that your script allows that."
        )
    return _Patcher(changed, base, clock or Clock()).find()


class _Patcher:
    """One search for a patch."""

    def __init__(self, changed: ReportCore, base: Subject, clock: Clock) -> None:
        assert base.entry and base.live
        self._changed, self._base, self._clock, self._entry = changed, base, clock, base.entry
        devices = len(base.cluster.places) if base.cluster else jax.device_count()
        self._request = Request(
            base.entry, base.live.name, devices, base.entry.hardware or base.lowering.own_hardware
        )

    def find(self) -> Patch:
        base, change = self._base, self._changed.change
        if (mesh := change.mesh or base.given.mesh) is None:
            raise NoPatch("There is no patch, because the program has no mesh.")
        places = SpecPlaces(self._documents, self._as_written.makings, mesh, self._shared)
        wishes = wishes_of(change, base)
        options = [*map(places.options, wishes), *other_options(change, base, self._documents)]
        why = (
            "the place that gives this was not found in your own files. Installed packages are never edited."
        )
        for edits in dict.fromkeys([*_combinations(options, len(wishes)), *_all_that_tie(options)]):
            try:
                report = self._run(edits)
            except ShardvizError as error:
                why = f"the likeliest edits did not work. With the last of them: {error}"
                continue
            return Patch(edits, self._documents, frozenset(name for name, _ in self._entry.cells), report)
        raise NoPatch(f"There is no patch, because {why}")

    @once
    def _as_written(self) -> Reached:
        """What the source does as it is. That must be the report's program. It is kept for the next patch."""
        base = self._base
        if (known := base.reruns.get("as written")) and known[1] == _times(known[0].files, self._entry.file):
            found: Reached = known[0]
            return found
        try:
            reached = rerun(self._request, self._clock)
        except ShardvizError as error:
            raise NoPatch(
                f"There is no patch, because your code could not be run again to try one. {error}"
            ) from None
        again = self._subject(reached).given
        if (computation_of(again), layouts_of(again)) != (computation_of(base.given), layouts_of(base.given)):
            raise NoPatch("There is no patch, because your code now gives another program. Run it again.")
        base.reruns["as written"] = reached, _times(reached.files, self._entry.file)
        return reached

    @once
    def _documents(self) -> dict[str, Document]:
        """What the user can edit and has any bearing on shardings, in the order in which it was read."""
        entry, reached, mesh = self._entry, self._as_written, self._base.given.mesh
        called = [frame.file for making in reached.makings for frame, _ in making.calls]
        called += [frame.file for op in self._base.given.ops for frame in op.stack.own_frames]
        cells, found, used = dict(entry.cells), {}, {*called, entry.file}
        # A table of rules may have lost its only axis, and still has the dimensions' names.
        logical = {name for making in reached.makings for names in making.names for name in names if name}
        axes = set(mesh.axis_names if mesh else ())
        for file in dict.fromkeys([*called, entry.file, *reached.files]):
            if file in cells or is_installed(file) or not (language := _LANGUAGES.get(Path(file).suffix)):
                continue
            words = axes if language == "python" else axes | logical
            with suppress(OSError, UnicodeDecodeError):
                if os.path.getsize(file) < _MOST_BYTES:
                    text = Path(file).read_bytes().decode()
                    if file in used or any(word in text for word in words):
                        found[file] = Document(file, text, language)
        found |= {name: Document(name, text, "python") for name, text in cells.items()}
        is_listed = not entry.cells and not any("\n" in argument for argument in entry.argv)
        return found | {COMMAND_LINE: Document(COMMAND_LINE, "\n".join(entry.argv) * is_listed, "arguments")}

    @property
    def _shared(self) -> set[Entries]:
        """The specs of the arguments and constraints that the change leaves as they are."""
        given, change = self._base.given, self._changed.change
        changed = {site[0] for site in change.constraints if site}
        stated = [value.stated for value in given.inputs if value.name not in change.shardings]
        constraints = (
            op for op in given.ops if op.role in CONSTRAINTS and changed.isdisjoint(op.stack.own_frames[:1])
        )
        stated += [op.results[0].sharding for op in constraints]
        return {entries_of(sharding) for sharding in stated if sharding}

    def _subject(self, reached: Reached) -> Subject:
        """The program of a rerun, to be compiled here as the report's own was."""
        from ..._xla.custom_partitioning import keys_in

        base, payload = self._base, reached.payload
        # The rules of custom partitioning are functions, which that process took with it. This one has the same.
        if reached.kernel_keys:
            payload = COMPILER.call(
                tasks.editing.rekeyed, payload, dict(zip(reached.kernel_keys, keys_in(base.lowering.payload)))
            )
        lowering = replace(
            base.lowering, payload=payload, local=None, level=reached.level or base.lowering.level
        )
        return replace(base, lowering=lowering, names=reached.signature, call=None, entry=None)

    def _entry_after(self, edits: frozenset[TextEdit]) -> Entry:
        """The way to the program in the edited source, whose lines may have moved."""
        entry, document = self._entry, self._documents.get(self._entry.file)
        added = [
            (
                document.line_of(edit.end),
                edit.text.count("\n") - document.text.count("\n", edit.start, edit.end),
            )
            for edit in edits
            if document and edit.file == entry.file
        ]

        def moved(line: int) -> int:
            return line + sum(count for at, count in added if at <= line)

        return replace(entry, line=moved(entry.line), earlier=tuple(map(moved, entry.earlier)))

    def _run(self, edits: frozenset[TextEdit]) -> ReportCore:
        """The report of the edited source. It raises unless that computes the same, and is as good as promised."""
        changed = self._changed
        request = replace(
            self._request, entry=self._entry_after(edits), texts=edited_texts(edits, self._documents)
        )
        subject = self._subject(rerun(request, self._clock))
        if computation_of(subject.given) != computation_of(self._base.given):
            raise ShardvizError("The program computes something else.")
        until = Stage.FINISHED if changed.stages.dumps().last else Stage.PARTITIONED
        report = ReportCore(subject.compile(changed.hardware, until), subject, changed.origin)
        while not report.compile.wait(0.05, Stage.OPTIMIZED):
            if not self._clock.left:
                raise TimeoutError
        growth = report.costs.growth(changed.costs)
        has_all_figures = growth.keys() == changed.costs.growth(changed.costs).keys()
        if not has_all_figures or max(growth.values(), default=1) > _TOLERANCE:
            raise ShardvizError("The program is not as good as with the change itself.")
        promised = {finding.kind for finding in changed.findings if finding.severity == "problem"}
        if left := [f for f in report.findings if f.severity == "problem" and f.kind not in promised]:
            raise ShardvizError(f"{left[0].title}.")
        return changed if all(abs(share) <= _SAME for share in growth.values()) else report


def _times(files: list[str], main: str) -> list[float]:
    """When each of the files was last changed."""
    return [os.path.getmtime(file) for file in (main, *files) if os.path.exists(file)]


def _combinations(options: list[list[Option]], specs: int) -> Iterator[frozenset[TextEdit]]:
    """The sets of edits to try, from the options for each part of a change. The first `specs` parts are specs.

    An edit that grants many wishes goes first. A spec with no option of its own may follow from another's edit.
    """
    if not all(options[specs:]):
        return
    options, tried = [own[:] for own in options if own], list[frozenset[TextEdit]]()
    for _ in range(4 * _MOST_RUNS):
        if not options or len(tried) == _MOST_RUNS:
            return
        chosen = _cover(options)
        rules = [option for option in chosen[:1] if option.is_rule and len(options) <= specs]
        for each in (rules, chosen):
            edits = frozenset(edit for option in each for edit in option.edits)
            if edits and edits not in tried and len(tried) < _MOST_RUNS and not _overlap(edits):
                tried.append(edits)
                yield edits
        # The least sure of the choices that have another gives way.
        doubtful = [option for option in chosen if any(len(own) > 1 and option in own for own in options)]
        if not doubtful:
            return
        gone = min(doubtful, key=lambda option: option.score).edits
        options = [[option for option in own if option.edits != gone] or own for own in options]


def _all_that_tie(options: list[list[Option]]) -> list[frozenset[TextEdit]]:
    """As a last try, each part's best options together. Two parts may have the same options, and need one each."""
    best = (option for own in options for option in own if option.score == own[0].score)
    edits = frozenset(edit for option in best for edit in option.edits)
    return [edits] if all(options) and edits and not _overlap(edits) else []


def _cover(options: list[list[Option]]) -> list[Option]:
    """Options that together grant every part, each the best for as many as it can be."""
    chosen, left = [], options
    while left:
        worth: Counter[frozenset[TextEdit]] = Counter()
        for own in left:
            worth.update({o.edits: round(10 * 2 ** (o.score - own[0].score) * own[0].score) for o in own})
        [(edits, _)] = worth.most_common(1)
        chosen.append(
            max((o for own in left for o in own if o.edits == edits), key=lambda option: option.score)
        )
        left = [
            own
            for own in left
            if all(option.edits != edits or option.score < own[0].score - 1 for option in own)
        ]
        if len(chosen) > len(options):
            break
    return chosen


def _overlap(edits: frozenset[TextEdit]) -> bool:
    """Whether two edits are of the same text."""
    return any(a.file == b.file and (b.start < a.end or a[1:3] == b[1:3]) for a, b in pairwise(sorted(edits)))
