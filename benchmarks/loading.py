from collections.abc import Iterator

from jaxlib import _hlo

import shardviz as sv
from shardviz.compiler.modules import new_context, parse_module

from .baseline import texts
from .measure import Figure, ratio, seconds


def _bare_parse(format: str, text: str) -> float:
    if format == "HLO":
        return seconds(lambda: _hlo.hlo_module_from_text(text), 3)
    # A context keeps the attributes that it has parsed, so each parse gets its own, made beforehand.
    contexts = [new_context() for _ in range(3)]
    return seconds(lambda: parse_module(text, contexts.pop()), 3)


def _load(text: str) -> float:
    return seconds(lambda: sv.load(text), 3)


def figures() -> Iterator[Figure]:
    for format, most in (("StableHLO", 6), ("HLO", 4)):
        text = texts(48)[format]
        yield ratio(
            f"load {format}, 48 layers, to jaxlib's parse", _load(text), _bare_parse(format, text), most
        )
        few, many = (_load(texts(layers)[format]) / layers for layers in (5, 50))
        yield ratio(f"load {format}, time per layer at 50 layers to that at 5", many, few, 1.5)
