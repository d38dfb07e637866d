"""Bytes from a file, within the size limit, with gzip undone."""

import gzip
import io
import zlib
from pathlib import Path
from typing import IO

from .._errors import ShardvizError
from .._limits import MAX_INPUT_BYTES
from .._words import byte_size


def check_size(size: int, limit: int | None = None) -> None:
    """Refuses an input that is past a limit, by default that of a program."""
    if size > (limit or MAX_INPUT_BYTES):
        advice = "" if limit else " Pass large constants to the function as arguments, or lower fewer layers."
        raise ShardvizError(
            f"The input is larger than the limit of {byte_size(limit or MAX_INPUT_BYTES)}, decompressed.{advice}"
        )


def file_content(path: Path, limit: int | None = None) -> bytes:
    try:
        check_size(path.stat().st_size, limit)
        with path.open("rb") as stream:
            return decompressed(_bounded(stream, limit), limit)
    except FileNotFoundError:
        raise ShardvizError(f"There is no such file or folder: {path}. Check the path.") from None
    except (OSError, ValueError) as error:
        raise ShardvizError(f"Cannot read {str(path)[:200]}: {getattr(error, 'strerror', error)}.") from None


def decompressed(data: bytes, limit: int | None = None) -> bytes:
    check_size(len(data), limit)
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        return _bounded(gzip.GzipFile(fileobj=io.BytesIO(data)), limit)
    except (OSError, EOFError, zlib.error) as error:
        raise ShardvizError(f"The gzip data is damaged or cut off ({error}). Copy the file again.") from None


def _bounded(stream: IO[bytes] | gzip.GzipFile, limit: int | None) -> bytes:
    """Reads a stream to its end, and raises as soon as it is past the size limit."""
    chunks: list[bytes] = []
    while chunk := stream.read(1 << 24):
        chunks.append(chunk)
        check_size(sum(map(len, chunks)), limit)
    return b"".join(chunks)


def decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        before = error.object[: error.start]
        line, column = before.count(b"\n") + 1, len(before) - before.rfind(b"\n")
        raise ShardvizError(
            f"line {line}, column {column}: this is not UTF-8 text, and not a binary form of StableHLO or "
            f"HLO. It starts with {data[:8]!r}. If it is a program, save it as UTF-8."
        ) from None
