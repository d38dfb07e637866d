"""Reads what ran on each device from one host's `.xplane.pb`, the file that `jax.profiler` writes.

JAX's own `ProfileData` gives neither the programs' HLO nor the statistics that a TPU keeps with an op's name.
"""

import re
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from .._errors import ShardvizError
from .protos import message_classes

# TSL's `xplane.proto`. Events stay bytes until they are read: parsed all at once, they take five times the file.
MESSAGES = message_classes({
    "Space": {"planes": (1, ["Plane"]), "hostnames": (4, [bytes])},
    "Plane": {
        "name": (2, bytes), "lines": (3, ["Line"]), "event_kinds": (4, ["Entry"]), "stat_kinds": (5, ["Entry"]),
        "stats": (6, ["Stat"]),
    },
    "Entry": {"key": (1, int), "value": (2, "Kind")},
    "Kind": {"name": (2, bytes), "stats": (5, ["Stat"])},
    "Line": {"name": (2, bytes), "timestamp_ns": (3, int), "events": (4, [bytes])},
    "Event": {"kind": (1, int), "offset_ps": (2, int), "duration_ps": (3, int), "stats": (4, ["Stat"])},
    "Stat": {
        "kind": (1, int), "unsigned": (3, int), "signed": (4, int), "text": (5, bytes), "data": (6, bytes),
        "reference": (7, int),
    },
})  # fmt: skip

TrackKind = Literal["calls", "ops", "async", "sparse"]
# How a file starts: the first plane's length, perhaps its id, and its name.
FILE_START = re.compile(rb"\x0a.{1,5}?(?:\x08.{1,10}?)?\x12.(?:/host:|/device:|Task Environment)", re.DOTALL)
_DEVICE_PLANE = re.compile(r"/device:(GPU|TPU):(\d+)(?: SparseCore \d+)?")
_PROGRAM = re.compile(r"(.*)\((\d+)\)")
_TPU_LINES: dict[str, TrackKind] = {
    "XLA Modules": "calls", "XLA Ops": "ops", "Async XLA Ops": "async", "Sparse Core Ops": "sparse",
}  # fmt: skip
_DEVICE_TIMES = ("device_offset_ps", "device_duration_ps")
# Python reads about 200,000 a second, and a typical call needs far fewer.
MOST_EVENTS = 3_000_000
_PICO = 1e-12
# The same moments by the host's clock and by a TPU's own.
_Clocks: TypeAlias = "tuple[array[float], array[float]]"


class Label(NamedTuple):
    """What an event is of."""

    program: int
    op: str
    # The event's own name, which on a GPU is the kernel's.
    kernel: str = ""
    # For the span of an asynchronous op: the op that ends it.
    done: str = ""


class Track(NamedTuple):
    """The events of one stream, thread or core, in seconds since the profile began."""

    kind: TrackKind
    # Positions in `HostTrace.labels`.
    labels: NDArray[np.int64]
    starts: NDArray[np.float64]
    ends: NDArray[np.float64]


@dataclass
class HostTrace:
    """What one host recorded."""

    name: str = ""
    platform: str = "cpu"
    device_kind: str = ""
    labels: list[Label] = field(default_factory=list)
    # By the host's own number for each device that ran something.
    devices: dict[int, list[Track]] = field(default_factory=dict)
    # By the id of a program: its name, and its serialized `HloProto`.
    names: dict[int, str] = field(default_factory=dict)
    modules: dict[int, bytes] = field(default_factory=dict)
    # When the annotation that was asked for last began.
    marked: float = 0.0
    # Of a very long profile only the last part is read.
    share_read: float = 1.0


def read_xplane(data: bytes, mark: str = "") -> HostTrace:
    """Reads a file's content. `mark` is the name of a `jax.profiler.TraceAnnotation` to look for."""
    try:
        space = MESSAGES["Space"].FromString(data)
        del data
        trace = HostTrace(_text(space.hostnames[0]) if space.hostnames else "")
        planes = [_PlaneReader(plane, trace) for plane in space.planes]
        for plane in planes:
            plane.read_programs()
        events = sum(
            len(line.events) for p in space.planes if p.name.startswith(b"/device") for line in p.lines
        )
        trace.share_read = min(1, MOST_EVENTS / (events or 1))
        # An annotation has only the host's time.
        clocks: dict[int, _Clocks] | None = None if mark else defaultdict(lambda: (array("d"), array("d")))
        for plane in planes:
            plane.read_accelerator(clocks, trace.share_read)
        for device, both in (clocks or {}).items():
            _move_to_own_clock(trace.devices.get(device, []), both)
        for plane in (plane for plane in planes if plane.name == "/host:CPU"):
            # Beside accelerators the CPU runs only helpers.
            if not trace.devices:
                plane.read_cpu()
            if mark:
                trace.marked = plane.last_start(mark)
    except DecodeError:
        raise ShardvizError("It is cut off or damaged.") from None
    return trace


def _move_to_own_clock(tracks: list[Track], clocks: _Clocks) -> None:
    """Shifts a TPU's other events as the ops around them were shifted."""
    order = np.argsort(clocks[0], kind="stable")
    host, own = (np.asarray(clock)[order] for clock in clocks)
    for track in (track for track in tracks if track.kind != "ops"):
        # By the first op and the last within each, so that it still holds them.
        first, last = np.searchsorted(host, track.starts), np.searchsorted(host, track.ends, "right") - 1
        for times, nearest in ((track.starts, first), (track.ends, last)):
            times[:] += (own - host)[nearest.clip(0, len(host) - 1)]


def _start_of(line: Any, event: bytes) -> float:
    """When an event of a line began."""
    return float(line.timestamp_ns * 1e-9 + MESSAGES["Event"].FromString(event).offset_ps * _PICO)


def _text(data: bytes) -> str:
    """A string of the file's."""
    return data.decode(errors="replace")


class _Columns:
    """Collects the events of a track. A list of numbers would take four times the memory."""

    def __init__(self) -> None:
        self.labels, self.starts, self.ends = array("q"), array("d"), array("d")

    def add(self, label: int, start: float, end: float) -> None:
        self.labels.append(label)
        self.starts.append(start)
        self.ends.append(end)

    def track(self, kind: TrackKind) -> Track:
        order = np.argsort(self.starts, kind="stable")
        return Track(kind, *(np.asarray(column)[order] for column in (self.labels, self.starts, self.ends)))


class _PlaneReader:
    """Adds one plane to a host's trace."""

    def __init__(self, plane: Any, trace: HostTrace) -> None:
        self._plane, self._trace = plane, trace
        self.name = _text(plane.name)
        self._kinds = {entry.key: entry.value for entry in plane.event_kinds}
        self._stat_names = {entry.key: _text(entry.value.name) for entry in plane.stat_kinds}
        self._labels: dict[Hashable, int | None] = {}

    def _stats(self, *owners: Any) -> dict[str, Any]:
        """The statistics of an event, of its kind or of the plane, by name."""
        names = self._stat_names
        return {
            names.get(stat.kind, ""): names.get(stat.reference)
            if stat.reference
            else _text(stat.text) or stat.data or stat.signed or stat.unsigned
            for owner in owners
            for stat in owner.stats
        }

    def _events(self, line: Any, since: float = -np.inf) -> Iterator[tuple[Any, float, float]]:
        """Each event of a line from some time on, with its start and its end."""
        origin, first = (
            line.timestamp_ns * 1e-9,
            bisect_left(line.events, since, key=partial(_start_of, line)),
        )
        for event in map(MESSAGES["Event"].FromString, line.events[first:]):
            start = origin + event.offset_ps * _PICO
            yield event, start, start + event.duration_ps * _PICO

    def _name_of(self, event: Any) -> str:
        """An event's name."""
        return _text(self._kinds[event.kind].name) if event.kind in self._kinds else ""

    def read_programs(self) -> None:
        """Notes the programs whose HLO the plane holds."""
        for kind in self._kinds.values() if self.name == "/host:metadata" else ():
            stats = {name.lower(): value for name, value in self._stats(kind).items()}
            if (found := _PROGRAM.fullmatch(_text(kind.name))) and isinstance(stats.get("hlo proto"), bytes):
                self._trace.names[int(found[2])] = found[1]
                self._trace.modules[int(found[2])] = stats["hlo proto"]

    def _label(self, key: Hashable, event: Any, track: TrackKind | None = None) -> int | None:
        """The position of an event's label, which all events with this key share. None if it is no op of XLA's.

        Only a TPU says by its `track` what an event is.
        """
        if key in self._labels:
            return self._labels[key]
        trace, name = self._trace, self._name_of(event)
        stats = self._stats(*[self._kinds[event.kind]] if event.kind in self._kinds else [], event)
        # An op in a loop or a call may have the names of those before its own.
        op, module = str(stats.get("hlo_op") or "").rpartition("::")[2], stats.get("hlo_module")
        program = stats.get("program_id", next((i for i, n in trace.names.items() if n == module), 0))
        if track == "calls" and (found := _PROGRAM.fullmatch(name)):
            module, program = found[1], int(found[2])
        # A TPU's ids have 64 bits, and come with a sign or without.
        program = program % 2**64 if isinstance(program, int) else 0
        if isinstance(module, str):
            trace.names.setdefault(program, module)
        own = name.lstrip("%").partition(" ")[0]
        label = Label(program, own, done=op * (track == "async")) if track else Label(program, op, name)
        self._labels[key] = len(trace.labels) if label.op else None
        trace.labels += [label] * bool(label.op)
        return self._labels[key]

    def read_accelerator(self, clocks_of: dict[int, _Clocks] | None, share: float) -> None:
        """Reads the last `share` of the plane, if it is of a GPU, a TPU or a SparseCore.

        With `clocks_of`, a TPU's ops are timed by its own clock, as in XProf. By the host's they can be 40% off.
        """
        if not (device := _DEVICE_PLANE.fullmatch(self.name)):
            return
        trace, stats = self._trace, self._stats(self._plane)
        is_tpu, number = device[1] == "TPU", int(device[2])
        # The same kernel may carry out several ops, and only its statistics say which.
        telling = {key for key, name in self._stat_names.items() if name in ("hlo_op", "program_id")}
        on_device = [key for name in _DEVICE_TIMES for key, said in self._stat_names.items() if said == name]
        busiest, since = max(self._plane.lines, key=lambda line: len(line.events), default=None), -np.inf
        if share < 1 and busiest and busiest.events:
            since = _start_of(busiest, busiest.events[int((1 - share) * len(busiest.events))])
        for line in self._plane.lines:
            kind, columns = _TPU_LINES.get(_text(line.name)), _Columns()
            # XProf adds lines with a TPU's names to a GPU's plane, which only repeat its streams.
            if is_tpu != bool(kind):
                continue
            for event, start, end in self._events(line, since):
                key = [kind, event.kind]
                if not is_tpu:
                    key += [
                        s.reference or s.text or s.signed or s.unsigned
                        for s in event.stats
                        if s.kind in telling
                    ]
                elif kind == "ops" and len(on_device) == 2 and clocks_of is not None:
                    said = {stat.kind: (stat.signed or stat.unsigned) * _PICO for stat in event.stats}
                    clocks_of[number][0].extend((start, end))
                    start, length = said.get(on_device[0], start), said.get(on_device[1], end - start)
                    clocks_of[number][1].extend((start, end := start + length))
                if (label := self._label(tuple(key), event, kind)) is not None:
                    columns.add(label, start, end)
            if columns.labels:
                trace.devices.setdefault(number, []).append(columns.track(kind or "ops"))
                trace.platform = device[1].lower()
                chip = stats.get("device_type_string") or stats.get("gpu_device_name")
                trace.device_kind = str(
                    chip or trace.device_kind or f"{stats.get('device_vendor', '')} GPU"
                ).strip()

    def read_cpu(self) -> None:
        """Reads the CPU's devices. Any thread may run an op of any of them, and another thread may end it."""
        ops: dict[int, list[tuple[int, float, float, dict[str, Any]]]] = defaultdict(list)
        ended: dict[Hashable, float] = {}
        ends = {key for key, kind in self._kinds.items() if kind.name.startswith(b"end: ")}
        others = set()
        for event, start, end in (found for line in self._plane.lines for found in self._events(line)):
            if event.kind in others:
                continue
            stats = self._stats(event)
            if event.kind in ends:
                ended[stats.get("_c")] = start
            elif (label := self._label((event.kind, stats.get("program_id")), event)) is None:
                others.add(event.kind)
            elif isinstance(device := stats.get("device_ordinal"), int):
                ops[device].append((label, start, end, {key: stats.get(key, "") for key in ("_p", "run_id")}))
        for device, found in ops.items():
            columns, calls = _Columns(), _Columns()
            runs: dict[Hashable, tuple[int, float, float]] = {}
            for label, start, end, stats in found:
                end = max(end, ended.get(stats["_p"], 0))
                columns.add(label, start, end)
                run = self._trace.labels[label].program, stats["run_id"]
                _, first, last = runs.get(run, (label, start, end))
                runs[run] = label, min(first, start), max(last, end)
            for call in runs.values():
                calls.add(*call)
            self._trace.devices[device] = [calls.track("calls"), columns.track("ops")]

    def last_start(self, name: str) -> float:
        """When the last event of this name began, or 0."""
        kinds = {key for key, kind in self._kinds.items() if _text(kind.name) == name}
        events = (found for line in self._plane.lines for found in self._events(line))
        return max((start for event, start, _ in events if event.kind in kinds), default=0.0)
