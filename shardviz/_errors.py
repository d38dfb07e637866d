class ShardvizError(Exception):
    """A refusal. The message gives the cause and the way out."""

    __module__ = "shardviz"


def error_at(text: str, offset: int, cause: str) -> ShardvizError:
    """An error that names the line and column of `text[offset]`, and quotes that place."""
    start = text.rfind("\n", 0, offset) + 1
    end = text.find("\n", offset)
    left = max(start, offset - 60)
    quoted = text[left : min(len(text) if end < 0 else end, offset + 60)]
    line = text.count("\n", 0, offset) + 1
    pointer = " " * (offset - left) + "^"
    return ShardvizError(f"line {line}, column {offset - start + 1}: {cause}\n  {quoted}\n  {pointer}")
