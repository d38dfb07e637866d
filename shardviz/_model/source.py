import linecache
import os
import re
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise, takewhile
from pathlib import Path
from typing import ClassVar, NamedTuple

from .._lazy import remembered
from .scopes import scope_path

_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\]|[/\\]lib[/\\]python3[^/\\]*[/\\]|^<frozen")
# Any other installed package may be where the user's model is, as with Tunix.
_FRAMEWORK = re.compile(
    r"[/\\](?:jax|jaxlib|flax|optax|equinox|haiku|chex|IPython|ipykernel|tornado|traitlets|_pytest|pluggy|shardviz"
    r"|absl|aqt|beartype|einops|etils|jaxtyping|numpy|scipy|orbax|qwix|tokamax|typeguard|marimo)"
    r"[/\\]|[/\\]lib[/\\]python3[^/\\]*[/\\](?!site-packages|dist-packages)|^<frozen"
)
# The temporary file that ipykernel or marimo makes up for a cell.
_CELL_FILE = re.compile(
    r"""(?<![^\s"'`(\[=])[^\s"'`(\[=]*(?:ipykernel_\d+[/\\]\d+|__marimo__cell_(?P<id>\w+?)_(?:output)?)\.py"""
)
_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"
_OURS = f"{_PACKAGE}_compile", f"{_PACKAGE}_job"


class Frame(NamedTuple):
    file: str
    line: int
    column: int = 0
    function: str = ""


@dataclass(frozen=True, order=True)
class Source:
    """A line of your own code. Two sources are equal if their `file` and `line` are.

    One that comes from a report also knows its `callers` and its `scope`.

    Attributes:
        file: The path of the file, as Python recorded it.
        line: The line's number, from 1.

    Examples:
        >>> print(sv.Source("model.py", 12))
        model.py:12
    """

    file: str
    line: int
    # `_located` sets these on the instance. They are not fields, so `asdict` gives the file and line alone.
    _outer_frames: ClassVar[tuple[Frame, ...]] = ()
    _name_stack: ClassVar[str] = ""

    @property
    def callers(self) -> tuple["Source", ...]:
        """Your lines that led to this one, from its direct caller outward.

        Examples:
            >>> def outer(x):
            ...     return inner(x)
            >>> def inner(x):
            ...     y = x
            ...     return jnp.tanh(y)
            >>> source = sv.explore(outer, x).program.ops[0].source
            >>> source.line, [caller.line for caller in source.callers]
            (3, [2])
        """
        frames = self._outer_frames
        return tuple(_located(frames[depth:], self._name_stack) for depth in range(len(frames)))

    @property
    def scope(self) -> str:
        """The `jax.named_scope`s or the module path around the op, such as `decoder/attn`. It may be empty.

        Examples:
            >>> def layer(x):
            ...     with jax.named_scope("activation"):
            ...         return jnp.tanh(x)
            >>> sv.explore(layer, x).program.ops[0].source.scope
            'activation'
        """
        return scope_path(self._name_stack)

    def __str__(self) -> str:
        return f"{cell_name(self.file) or self.file}:{self.line}"


def _located(frames: tuple[Frame, ...], name_stack: str) -> Source:
    """The source of the first frame, called from the others."""
    source = Source(frames[0].file, frames[0].line)
    # JAX repeats the frame of a call such as `scan`, once for the loop and once for its body.
    outer = tuple(frame for inner, frame in pairwise(frames) if frame != inner)
    source.__dict__.update(_outer_frames=outer, _name_stack=name_stack)
    return source


def cell_name(file: str) -> str | None:
    """`In[3]` for a cell of this Jupyter kernel, `cell-Hbol` for one of marimo's, and None for any other file."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if cell := shell and shell.compile.format_code_name(file):
        return str(cell[1])
    found = _CELL_FILE.search(file)
    return f"cell-{found['id']}" if found and found["id"] else None


def file_label(file: str) -> str:
    """The file's name without its folder, or a notebook cell's name."""
    return cell_name(file) or os.path.basename(file)


def place_label(place: Source | Frame) -> str:
    """Such as `model.py:12`."""
    return f"{file_label(place.file)}:{place.line}"


def place_in_words(place: Source | Frame) -> str:
    """Such as `line 12 of model.py`."""
    return f"line {place.line} of {file_label(place.file)}"


def with_cell_names(message: str) -> str:
    """The message with `In[3]` in place of each temporary file that the kernel made up for a cell."""
    return _CELL_FILE.sub(lambda path: file_label(path[0]), message)


def lines_of(file: str) -> list[str]:
    """The lines of a Python file or a known cell. A stranger's program can name any path, so no other is read."""
    if not file.endswith(".py") and not (file.startswith("<") and file in linecache.cache):
        return []
    linecache.checkcache(file)
    return [line.rstrip("\r\n") for line in linecache.getlines(file)]


def is_installed(file: str) -> bool:
    """Whether the file is of any installed package, or of Python itself."""
    return _distance_from_user(file) > 0


def is_framework(file: str) -> bool:
    """Whether the file is JAX's, Flax's, Python's own or the like, and so is never to blame."""
    return not file or _distance_from_user(file) == 2


@cache
def _distance_from_user(file: str) -> int:
    """How far a file is from being the user's.

    0: the user's file. 1: an installed package, which may be their model. 2: never theirs.
    """
    if not _INSTALLED.search(file):
        return 2 if "/jax/_src/" in file or file.startswith(_PACKAGE) else 0
    return 2 if _FRAMEWORK.search(file) else 1


@dataclass(frozen=True)
class Stack:
    """The Python calls that made an op, innermost first. Ops from one place share one object."""

    frames: tuple[Frame, ...] = ()
    # The position in `own_frames` of the frame that tells the op from others. See _parse/telling.py.
    telling_depth: int = 0
    # The program's lines are in several files, so a line's number alone is ambiguous.
    among_files: bool = False

    @cached_property
    def own_frames(self) -> tuple[Frame, ...]:
        # Beyond our own frames is the call of `explore` or `dry_run`, which is not part of the program.
        traced = takewhile(lambda frame: not frame.file.startswith(_OURS), self.frames)
        return tuple(frame for frame in traced if not is_framework(frame.file))

    @remembered
    def source_in(self, name_stack: str, depth: int = 0) -> Source | None:
        """One of the user's lines, by default the innermost, for an op with this name stack."""
        return _located(self.own_frames[depth:], name_stack) if depth < len(self.own_frames) else None

    @property
    def source(self) -> Source | None:
        return self.source_in("")


NO_STACK = Stack()
