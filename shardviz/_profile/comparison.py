"""Which lines take longer in one profile than in another."""

import os
from collections import defaultdict

from rapidfuzz.distance import Levenshtein

from .._analysis.dataflow import grouped
from .._analysis.primitives import primitive_of
from .._model import Program, Source
from .pairing import Measurement

# A line that moves by less than this share of the call is left out.
_NOTICEABLE = 0.01


def changed_lines(before: Measurement, after: Measurement) -> dict[Source, tuple[float, float]]:
    """The seconds before and after of each line whose time has changed, with the largest slowdown first."""
    moved = _moved_lines(before.analysis.program, after.analysis.program)
    times: dict[Source, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for line in before.lines:
        times[moved.get(line.source, line.source)][0] += line.measured
    for line in after.lines:
        times[line.source][1] += line.measured
    least = _NOTICEABLE * max(before.profile.seconds, after.profile.seconds)
    changed = [(source, (old, new)) for source, (old, new) in times.items() if abs(new - old) >= least]
    return dict(sorted(changed, key=lambda item: item[1][0] - item[1][1]))


def _moved_lines(before: Program, after: Program) -> dict[Source, Source]:
    """Where each line is now. An edit moves the lines below it, so a file's lines are aligned by what they do."""

    def files(program: Program) -> dict[str, list[tuple[Source, frozenset[str]]]]:
        ops = grouped(program.ops, lambda op: op.telling_source)
        lines = sorted((source, frozenset(map(primitive_of, own))) for source, own in ops.items() if source)
        return grouped(lines, lambda line: os.path.basename(line[0].file))

    moved, new_files = dict[Source, Source](), files(after)
    for name, old in files(before).items():
        new = new_files.get(name, [])
        for block in Levenshtein.opcodes([does for _, does in old], [does for _, does in new]):
            pairs = zip(old[block.src_start : block.src_end], new[block.dest_start : block.dest_end])
            moved |= {was: now for (was, _), (now, _) in pairs}
    return moved
