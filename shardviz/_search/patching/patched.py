"""`Patched`: a changed program whose patch is looked for once, when it is first needed."""

import threading

from ..._report.core import ReportCore
from ..trials import Clock
from .patch import Patch


class Patched:
    """Keeps the patch of a changed program, or why there is none."""

    def __init__(self, changed: ReportCore) -> None:
        self.changed = changed
        self.why_not = ""
        self._patch: Patch | None = None
        self._lock = threading.Lock()

    @property
    def is_known(self) -> bool:
        """Whether `patch` answers at once."""
        return bool(self._patch or self.why_not)

    def patch(self, clock: Clock | None = None) -> Patch | None:
        """None also where the clock runs out first. The next call then tries again."""
        from .patcher import NoPatch, find_patch

        with self._lock:
            if not self.is_known:
                try:
                    self._patch = find_patch(self.changed, clock)
                except NoPatch as error:
                    self.why_not = str(error)
                except TimeoutError:
                    return None
            return self._patch

    @property
    def diff(self) -> str | None:
        """The patch for `git apply`. Part of one would not give the promised figures."""
        patch = self.patch()
        return patch.diff if patch and patch.has_only_files else None
