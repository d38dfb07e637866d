"""Keeps the many versions of a module in memory, compressed."""

import sys
from collections.abc import Callable

# Not zlib, which takes five times as long and keeps twice as much.
if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Text = Callable[[], str]


def packed_bytes(content: bytes) -> Callable[[], bytes]:
    """A function that gives the content back."""
    data = zstd.compress(content, 1)
    return lambda: zstd.decompress(data)


def packed(text: str) -> Text:
    """A function that gives the text back. A module's takes about a tenth of its size."""
    content = packed_bytes(text.encode())
    return lambda: content().decode()
