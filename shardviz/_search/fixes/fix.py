"""`Fix`: a change that the compiler has confirmed, and its patch."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..._lazy import once
from ..._report.core import ReportCore
from ..patching.patched import Patched
from ..printing.code import as_code

if TYPE_CHECKING:
    from ..._report.core import Report


class Fix:
    """A change that the compiler has confirmed: most of the finding is gone, and the program is better for it.

    `finding.fix` gives one. Nothing edits your files. The first use of any member looks for the patch, which runs
    your script or your cells again in another process, without their large work and without changing a file.

    Examples:
        >>> fix = report.findings[0].fix
        >>> fix.report.findings, list(fix.report.changes.specs)
        ([], ['stack'])
    """

    def __init__(self, changed: ReportCore, effect: Callable[[ReportCore], str]) -> None:
        self.patched, self._effect = Patched(changed), effect

    @property
    def core(self) -> ReportCore:
        """The report of the patched code, or with no patch that of the changed module."""
        patch = self.patched.patch()
        return patch.report if patch else self.patched.changed

    @property
    def effect(self) -> str:
        """Such as "saves 0.4 s"."""
        return self._effect(self.core)

    @property
    def patch(self) -> str | None:
        """The smallest edit of your files that makes the change, as a diff for `git apply`. It has been run.

        It is `None` where no edit could be confirmed, or where a cell or the command line must change. Then see `text`.

        Examples:
            >>> report.findings[0].fix.patch is None  # These examples are in no script.
            True
        """
        return self.patched.diff

    @once
    def text(self) -> str:
        """The change to read or to paste: a cell's new text, code that places the arguments, or comments in words.

        Code that places arguments calls your mesh `mesh`.

        Examples:
            >>> print(report.findings[0].fix.text)
            stack = stack.update(sharding=jax.NamedSharding(mesh, jax.P(...)))
        """
        patch, changed = self.patched.patch(), self.patched.changed
        assert changed.subject
        if patch and not patch.has_only_files:
            files = ["# And in your files:", *(f"# {line}" for line in patch.diff.splitlines())] * bool(
                patch.diff
            )
            return "\n".join([*patch.other_texts, *files])
        return as_code(changed.change, changed.subject, changed.hardware)

    @property
    def report(self) -> "Report":
        """The program compiled with the change. Its `changes` has the figures before and after.

        Examples:
            >>> report.findings[0].fix.report.changes.fixed == report.findings
            True
        """
        return self.core.public

    def __repr__(self) -> str:
        return "\n".join(
            filter(None, [f"Fix that {self.effect}:", self.patch or self.text, self.patched.why_not])
        )
