"""The modules whose functions run in a worker, as in `COMPILER.call(tasks.snapshot.parse, text)`.

The type checker sees the real modules, and so checks each call's arguments and result. At run time a name
here only spells the function's path, so the caller need not import JAX to ask for it.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import convert, editing, executables, exported, folding, layout, passes, snapshot
    from .ifrt import atoms as ifrt_atoms
    from .ifrt import dialect as ifrt_dialect
    from .ifrt import outlining as ifrt_outlining
    from .ifrt import partition as ifrt_partition
    from .ifrt import versioning as ifrt_versioning
    from .running import dry_run as running_dry_run
    from .running import one_device as running_one_device
    from .running import widening as running_widening
    from .versions import envelope as versions_envelope

__all__ = [
    "convert",
    "editing",
    "executables",
    "exported",
    "folding",
    "ifrt_atoms",
    "ifrt_dialect",
    "ifrt_outlining",
    "ifrt_partition",
    "ifrt_versioning",
    "layout",
    "passes",
    "running_dry_run",
    "running_one_device",
    "running_widening",
    "snapshot",
    "versions_envelope",
]

_SUBPACKAGES = ("ifrt", "running", "versions")


class _ModulePath:
    """Stands for a module. Each attribute is the path of that function, which the worker imports."""

    def __init__(self, name: str) -> None:
        self._path = name.replace("_", ".", 1) if name.partition("_")[0] in _SUBPACKAGES else name

    def __getattr__(self, function: str) -> str:
        return f"{self._path}.{function}"


globals().update({name: _ModulePath(name) for name in __all__})
