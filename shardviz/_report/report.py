from typing import Any

from ..model import Program
from .evidence import Evidence
from .step import Step


class Report:
    def __init__(self, evidence: Evidence, call: Any = None) -> None:
        self._evidence = evidence
        self._call = call

    @property
    def program(self) -> Program:
        return self._evidence.program

    @property
    def steps(self) -> list[Step]:
        return self._evidence.steps
