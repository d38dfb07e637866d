"""Shardy's pipeline, as the installed jaxlib has it."""

import re
from functools import cache
from typing import NamedTuple

from .._xla import tasks
from .._xla.worker import COMPILER
from .packing import Text

SAVE_PASS = "sdy-save-module"


class Pipeline(NamedTuple):
    """Shardy's pipeline, cut where XLA saves the module."""

    importing: list[str]
    propagating: list[str]
    exporting: list[str]

    @property
    def whole(self) -> list[str]:
        return self.importing + self.propagating + self.exporting

    @property
    def through_propagation(self) -> list[str]:
        last = max(i for i, text in enumerate(self.propagating) if pass_name(text).endswith("-propagate"))
        return self.propagating[: last + 1]


@cache
def shardy_pipeline() -> Pipeline:
    passes: list[str] = COMPILER.call(tasks.passes.expand, "sdy-propagation-pipeline")
    first, second = [i for i, text in enumerate(passes) if text == SAVE_PASS][:2]
    rest = [text for text in passes[second:] if text != SAVE_PASS]
    return Pipeline(passes[:first], passes[first + 1 : second], rest)


def pass_name(text: str) -> str:
    return re.sub(r"^(?:[\w.]+\()*\s*|[{)].*$", "", text.strip(), flags=re.DOTALL)


def replay_start(before: Text, after: Text) -> str | bytes:
    """The module from which a replay ends at XLA's own dump after propagation."""
    return COMPILER.call(tasks.passes.with_xla_rules, before(), after())
