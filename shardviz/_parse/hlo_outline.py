"""A compiled module whose fusions are each read when something looks inside.

Five in six of its instructions are in fusions, and finding its collectives looks into few of those.
"""

import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .._errors import ShardvizError
from .._lazy import gc_paused
from .._model import Mesh, Op, Program, Region
from .hlo import HloReader, read_hlo
from .hlo_text import NAME, Computation, HloText

_FUSED = re.compile(rf", kind=k\w+, calls=%({NAME})")
# Every collective has one of the first three. The others add callees or meshes to the program.
_READ_AT_ONCE = ("channel_id=", "replica_groups=", "source_target_pairs=", "calls=", "sharding=")
_CONTENTS = ("arguments", "ops", "returned")


class Outlined:
    """The two programs share their ops. `Op.index` is the position in `whole()`, once that has been called.

    Args:
        place: Completes ops that have just been read, as with the user's lines.
        defer: Whether to leave any fusion for later. If not, the two programs are one.
    """

    def __init__(
        self,
        text: str,
        assignment: Sequence[int] | None,
        mesh: Mesh | None,
        place: Callable[[Sequence[Op]], None],
        *,
        defer: bool,
    ) -> None:
        self._functions: list[Region] | None = None
        with gc_paused():
            if defer:
                with suppress(ShardvizError):
                    reader = _OutlineReader(HloText(text, by_line=True), assignment, mesh, place)
                    self.outline = reader.program()
                    self._functions = [reader.regions[name] for name in reader.order]
            if self._functions is None:
                self.outline = read_hlo(text, assignment, mesh)
            place(self.outline.ops)

    def whole(self) -> Program:
        """Reads the remaining fusions."""
        if self._functions is None:
            return self.outline
        with gc_paused():
            return replace(self.outline, functions=self._functions)


class _LateRegion(Region):
    """Python asks `__getattr__` only for a slot that is not set, so once this is read it costs nothing."""

    __slots__ = ("_reader", "_start")

    def __init__(self, name: str, reader: "_OutlineReader", start: int) -> None:
        self.name, self.callers, self.nested, self.attributes = name, [], False, {}
        self._reader, self._start = reader, start

    def __getattr__(self, member: str) -> Any:
        if member in _CONTENTS:
            self._reader.read_late(self, self._start)
        return object.__getattribute__(self, member)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a plain region. The reader has a lock, which cannot be copied."""
        return (
            Region,
            (self.name,),
            (None, {member: getattr(self, member) for member in ("callers", *_CONTENTS)}),
        )

    def callees(self) -> list[Region]:
        # They are reducers, and a look at them would read this region.
        return []


class _OutlineReader(HloReader):
    def __init__(
        self,
        module: HloText,
        assignment: Sequence[int] | None,
        mesh: Mesh | None,
        place: Callable[[Sequence[Op]], None],
    ) -> None:
        super().__init__(module, assignment, mesh)
        self._place = place
        self._unread: set[Region] = set()
        self._lock = threading.Lock()
        # The names of all computations, as in the text.
        self.order: list[str] = []

    def computations(self) -> list[Computation]:
        fused = set(_FUSED.findall(self.module.text))

        def can_wait(name: str, body: str) -> bool:
            return name in fused and not any(map(body.__contains__, _READ_AT_ONCE))

        found = list(self.module.computations(can_wait))
        self.order = [computation.name for computation in found]
        late = {c.name: _LateRegion(c.name, self, c.skipped_at) for c in found if c.skipped_at}
        self.regions.update(late)
        self._unread.update(late.values())
        return [computation for computation in found if not computation.skipped_at]

    def read_late(self, region: Region, start: int) -> None:
        with self._lock:
            if region not in self._unread:
                return
            computation = Computation(region.name, is_entry=False)
            self.module.read_instructions(computation, start)
            arguments, ops, returned = self.contents(computation, region)
            self.link_calls()
            self._place(ops)
            region.arguments, region.ops, region.returned = arguments, ops, returned
            self._unread.remove(region)
            if not self._unread:
                self.tails.clear()
                self.attributes.clear()
