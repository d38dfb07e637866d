"""A fix or a plan as the explorer shows it: as its patch, or where it has none as text."""

from ..._errors import ShardvizError
from ..._model.source import file_label
from ..._search.patching.patch import Patch
from ..._words import listed
from ..protocol import Answer


class ShownChange(Answer):
    """`copied` is what Copy gives: a diff for `git apply`, or else the text."""

    def __init__(self, patch: Patch | None, text: str, why_not: str) -> None:
        self.can_write: bool = bool(patch and patch.has_only_files)
        self.diff: str = patch.shown if patch else ""
        self.copied: str = patch.diff if patch and self.can_write else text
        self.note: str = why_not if not patch else "" if self.can_write else "Copy gives the new text."


def written(patch: Patch | None) -> str:
    """Writes a patch to the user's files, and says so."""
    if not (patch and patch.has_only_files):
        raise ShardvizError("There is no patch to write.")
    return f"Wrote {listed(map(file_label, patch.write()))}. Run your code again to see the change."
