"""A quick diff of two modules that parses neither. A saved page has it where the full one would take too long."""

import re
from collections import Counter
from itertools import compress, count
from operator import not_
from typing import Any

from .._analysis.diff import without_noise
from .._words import clipped, counted

_NAME = re.compile(r"%[\w.$#-]+")
_MOST_ROWS, _LONGEST_LINE = 100, 400


def _unmatched(lines: dict[int, str], others: dict[int, str]) -> list[int]:
    """The numbers of the lines that `others` lacks, each of those matching one line at most."""
    spare, numbers = Counter(others.values()), []
    for number, line in lines.items():
        spare[line] -= 1
        if spare[line] < 0:
            numbers.append(number)
    return numbers


class Lines:
    """One side of a diff. That after a pass serves again as the one before the next."""

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self._distinct = set(self.lines)

    def not_in(self, other: "Lines") -> dict[int, str]:
        """The lines with a name that the other side lacks, by number, without names and metadata."""
        lacking = compress(count(), map(not_, map(other._distinct.__contains__, self.lines)))
        return {n: _NAME.sub("%", without_noise(line)) for n in lacking if "%" in (line := self.lines[n])}


def text_diff(before: Lines, after: Lines) -> dict[str, Any]:
    """The lines that only one text has, apart from names and metadata, in the form that `diff.text` gives."""
    texts = before.lines, after.lines
    old, new = before.not_in(after), after.not_in(before)
    removed, added = _unmatched(old, new), _unmatched(new, old)
    # By how far through its text each line is, which keeps a line near the one that replaced it.
    edits = sorted(
        (n / len(texts[side]), side, n) for side, numbers in enumerate((removed, added)) for n in numbers
    )
    rows = []
    for _, side, n in edits[:_MOST_ROWS]:
        line = clipped(without_noise(texts[side][n]), _LONGEST_LINE)
        numbers, shown = ([None, n + 1], [None, line]) if side else ([n + 1, None], [line, None])
        rows.append({"skipped": 0, "changed": True, "numbers": numbers, "texts": shown})
    note = (
        "To keep saving quick, this page compares only the text of this pass, which misses an op that just takes "
        "another operand. The full diff needs a kernel."
    )
    if len(edits) > len(rows):
        note += f" These are the first {len(rows)} of {len(edits):,} lines."
    summary = f"{counted(len(added), 'line')} added, {len(removed):,} removed"
    return {"summary": summary, "note": note, "rows": rows, "page": 0, "pages": 1, "oneSided": True}
