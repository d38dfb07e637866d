"""The IFRT tab and the Versions tab."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from ..._errors import ShardvizError
from ..._ifrt.arrays import devices_in_words
from ..._ifrt.program import IfrtProgram
from ..._ifrt.transfers import MeshTransfer, Traffic, transfers
from ..._lazy import once, remembered
from ..._model import Op, Value
from ..._report.core import ReportCore
from ..._report.serialize import version_grid
from ..._report.start import start_report
from ..._xla.versions.grid import Grid
from ..charts import Figure
from ..panels.panel import Ask, Panel
from ..protocol import Answer, Hyperlink, Runs, endpoint
from ..report_view import ReportView
from ..selection import CodeLine
from ..source_text import variable_name
from .matrix import transfer_matrix

_MOST_SAVED_MATRICES = 40
# The grid serializes the program a dozen times.
_MOST_OPS_FOR_SAVED_VERSIONS = 2000


class AtomCall(Answer):
    def __init__(self, op: Op, program: IfrtProgram, view: ReportView) -> None:
        aliases = {op.operands[i]: f" → {op.results[o].name}" for i, o in program.aliases(op).items()}
        self.select: Hyperlink = view.identify(op)
        self.op: int = op.index
        self.name: str = program.callees[op][0]
        self.lane: str | None = op.lane
        self.opens: bool = op.role == "call"
        self.donated: list[str] = [value.name + aliases.get(value, "") for value in program.donated(op)]
        self.place: CodeLine | None = view.place(op.source) if op.source else None


class TransferEnd(Answer):
    def __init__(self, value: Value, program: IfrtProgram) -> None:
        array = program.arrays[value]
        where = [devices_in_words(program.device_ids(array.devices)), array.memory_kind, array.layout]
        self.type: Runs = value.type.pieces(value.sharding)
        self.where: str = ", ".join(filter(None, where))


class TransferRow(Answer):
    def __init__(self, transfer: MeshTransfer, program: IfrtProgram, view: ReportView) -> None:
        self.select: Hyperlink = view.identify(transfer.op)
        self.kind: str = transfer.op.kind.removeprefix("ifrt.")
        self.name: str = transfer.source.name
        self.source: TransferEnd = TransferEnd(transfer.source, program)
        self.target: TransferEnd = TransferEnd(transfer.target, program)
        self.bytes: int | None = transfer.bytes
        self.estimated: bool = transfer.estimated
        self.donated: bool = transfer.source in program.donated(transfer.op)


class IfrtOverview(Struct):
    calls: list[AtomCall]
    transfers: list[TransferRow]


class TransferMatrix(Answer):
    """Who sends how much to whom in some transfers, and the number of those whose traffic is `unknown`."""

    def __init__(self, chosen: list[MeshTransfer], program: IfrtProgram) -> None:
        traffic: Traffic = Counter()
        for transfer in chosen:
            traffic.update(transfer.traffic or {})
        arrays = {program.arrays[value] for t in chosen for value in (t.source, t.target)}
        devices = program.device_ids([device for array in arrays for device in array.devices])
        self.figure: Figure = transfer_matrix(traffic, devices)
        self.bytes: int = sum(transfer.bytes or 0 for transfer in chosen)
        self.estimated: bool = any(transfer.estimated for transfer in chosen)
        self.unknown: int = sum(transfer.traffic is None for transfer in chosen)


class VersionTable(Answer):
    """The versions that a program can be written for, and the `variable` to pass to `sv.serialize`.

    If the notebook has none that holds this very report, `meaning` says what the variable stands for.
    """

    def __init__(self, view: ReportView) -> None:
        held, is_derived = variable_name(view.report.public), bool(view.report.origin or view.number)
        meaning = (
            "the report on screen, and not the one that it was opened from. Get it from `what_if`, `on`, or the "
            "`report` of a fix or a plan, or explore that program itself."
            if is_derived
            else "what `sv.explore` returned."
        )
        self.grid: Grid = version_grid(view.report)
        self.variable: str = held or ("this_report" if is_derived else "report")
        self.meaning: str = "" if held else f"`{self.variable}` is {meaning}"


class IfrtPanel(Panel):
    """Answers the requests named `ifrt.<method>`."""

    @property
    def _program(self) -> IfrtProgram:
        """The report's program, which must be in IFRT IR."""
        if not isinstance(self._report.program, IfrtProgram):
            raise ShardvizError("This is not an IFRT program. Make one with sv.assign_stages.")
        return self._report.program

    @once
    def _transfers(self) -> list[MeshTransfer]:
        """What each copy and reshard moves."""
        return transfers(self._program)

    def save_more(self, ask: Ask) -> Iterator[None]:
        if len(self._report.program.ops) <= _MOST_OPS_FOR_SAVED_VERSIONS:
            ask("ifrt.versions")
        if self._report.program.format == "ifrt":
            moves = dict.fromkeys(row["select"] for row in ask("ifrt.overview")["transfers"])
            for move in [None, *moves][: 1 + _MOST_SAVED_MATRICES]:
                ask("ifrt.matrix", selection=move)
        yield

    @endpoint
    def overview(self) -> IfrtOverview:
        program, view = self._program, self._view
        calls = [AtomCall(op, program, view) for op in program.ops if op in program.callees]
        return IfrtOverview(calls, [TransferRow(transfer, program, view) for transfer in self._transfers])

    @endpoint
    def matrix(self, selection: str | None = None) -> TransferMatrix | None:
        """Of the selected copy or reshard, or of them all."""
        chosen = [t for t in self._transfers if selection in (None, self._view.identify(t.op))]
        return TransferMatrix(chosen, self._program) if any(t.traffic for t in chosen) else None

    @endpoint
    def atom(self, op: int) -> int:
        """The number of the report of a call's atom program."""
        return self._view.session.adopt(self._atom_report(self._program.ops[op]))

    @remembered
    def _atom_report(self, call: Op) -> ReportCore:
        return start_report(self._program.atom(call), (), {}, self._report.hardware)

    @endpoint
    def versions(self) -> VersionTable:
        return VersionTable(self._view)
