"""Numbers and lists as they read in a sentence."""

import re
from collections.abc import Iterable
from itertools import groupby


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


def number_ranges(numbers: Iterable[int]) -> str:
    """Such as `0–3,6,7`."""
    runs = [list(run) for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{r[0][1]}–{r[-1][1]}" if len(r) > 2 else ",".join(str(i) for _, i in r) for r in runs)


def without_numbers(name: str) -> str:
    """What the names of one array in different layers have in common."""
    return re.sub(r"\d+", "*", name)


def path_end(name: str, width: int) -> str:
    """A pytree path that is too long as its last keys, which are those that tell it from its neighbours."""
    keys = re.findall(r"\[[^\]]*\]|\.\w+", name.removesuffix(".value"))
    if len(name) <= width or not keys[2:]:
        return clipped(name, width)
    whole = "".join(keys[-2:])
    return clipped(
        "…" + (whole if len(whole) < width else ".".join(k.strip("[].'") for k in keys[-2:])), width
    )


def clipped(text: str, width: int) -> str:
    """Cuts from the middle: the ends of a pytree path say the most."""
    if len(text) <= width:
        return text
    head = (width - 1) // 3
    return text[:head] + "…" + text[head + 1 - width :]


def duration(seconds: float | None) -> str:
    """Return a time in the unit that suits it, such as "720 ms"."""
    if seconds is None:
        return "–"
    scale, unit = time_unit(seconds)
    return f"{seconds / scale:,.0f} {unit}" if seconds / scale >= 100 else f"{seconds / scale:.3g} {unit}"


def time_unit(seconds: float) -> tuple[float, str]:
    """Return the unit that suits a time, and its length in seconds."""
    return (1.0, "s") if seconds >= 1 or not seconds else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")


def metric(count: float | None, unit: str) -> str:
    """Return a count with a decimal prefix, such as "1.5 TFLOP"."""
    if count is None:
        return "unknown"
    power = min(6, (len(str(round(abs(count)))) - 1) // 3)
    return f"{float(f'{count / 1000**power:.3g}'):g} {('', 'k', 'M', 'G', 'T', 'P', 'E')[power]}{unit}"
