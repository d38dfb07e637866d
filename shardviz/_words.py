"""Numbers and lists as they read in a sentence."""

from collections.abc import Iterable


def byte_size(count: float | None) -> str:
    if count is None:
        return "unknown"
    power = min(5, max(0, int(abs(count)).bit_length() - 1) // 10)
    count, unit = count / 1024**power, ("B", "KiB", "MiB", "GiB", "TiB", "PiB")[power]
    return f"{count:.0f} {unit}" if abs(count) >= 100 else f"{count:.3g} {unit}"


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("s", "sh")) else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def listed(items: Iterable[str], most: int = 4) -> str:
    words = list(dict.fromkeys(items))
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def code_list(items: Iterable[object], most: int = 4) -> str:
    return listed((f"`{item}`" for item in items), most)


def clipped(text: str, width: int) -> str:
    """Cuts from the middle: the ends of a pytree path say the most."""
    if len(text) <= width:
        return text
    head = (width - 1) // 3
    return text[:head] + "…" + text[head + 1 - width :]
