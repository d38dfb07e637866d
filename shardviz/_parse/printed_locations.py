"""The locations that MLIR and XLA print in their messages, as the user's own lines."""

import re

from .._model import Frame, Stack
from .brackets import STRING, mlir_string

_START = re.compile(r"\bloc\((?=callsite\(|fused[<\[]|\")")
# A message may have been cut anywhere, so a string need not end.
_PIECE = re.compile(rf'(?P<text>{STRING})(?::(?P<line>\d+))?|".*|[()\n]')


def with_plain_places(message: str) -> str:
    """The message with `model.py:12` for each `loc(callsite(...))`."""
    parts, done = [], 0
    while found := _START.search(message, done):
        frames, end = _read(message, found.end())
        source = Stack(tuple(frames)).source
        parts += [message[done : found.start()], str(source or "an unknown line")]
        done = end
    return "".join([*parts, message[done:]])


def _read(message: str, start: int) -> tuple[list[Frame], int]:
    """The frames of the location whose bracket opens just before `start`, innermost first, and where it ends."""
    frames, depth = [], 1
    for piece in _PIECE.finditer(message, start):
        if piece["line"]:
            frames.append(Frame(mlir_string(piece["text"]), int(piece["line"])))
        depth += {"(": 1, ")": -1}.get(piece[0], 0)
        if not depth or piece[0] == "\n":
            return frames, piece.start() if depth else piece.end()
    return frames, len(message)
