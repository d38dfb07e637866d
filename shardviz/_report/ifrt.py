from collections.abc import Sequence

from .._errors import ShardvizError
from ..model import Program
from .evidence import Evidence
from .step import Step


def ifrt_evidence(program: Program) -> Evidence:
    return Evidence(program)


def ifrt_steps(program: Program, passes: Sequence[str]) -> list[Step]:
    raise ShardvizError("Passes on IFRT IR are not supported.")
