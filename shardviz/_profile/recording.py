"""The files of one profile, the programs in them, and the `Profile` of a typical call of one."""

import os
import statistics
from collections import defaultdict
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._compile.hardware import recognised
from .._errors import ShardvizError
from .._lazy import once
from .._limits import MAX_PROFILE_BYTES
from .._model import Program
from .._parse.content import file_content
from .._parse.protos import fields_of
from .._parse.xplane import FILE_START, HostTrace, read_xplane
from .._words import counted, listed
from .._xla import tasks
from .._xla.worker import COMPILER
from .calls import Window, calls_of, in_order, own_events
from .events import covered, events_of
from .op_kinds import OpKinds
from .profile import Event, Profile, RunFacts

HOW_TO_RECORD = (
    "Record a few calls of the step under `with jax.profiler.trace(folder):`, wait for the last with "
    "`jax.block_until_ready` inside that block, and copy the folder once the block has ended."
)
_NO_HLO = (
    "The profile lacks the HLO of `{}`, so its ops cannot be tied to your code. Record it with `jax.profiler.trace` in "
    "the process that compiles the step, and leave `ProfileOptions.enable_hlo_proto` on."
)
_NAMES = ("*.xplane.pb", "*.xplane.pb.gz")
_FOLDERS = ("", "*/", "profile/*/", "plugins/profile/*/", "*/plugins/profile/*/")
# Each host names its folder by its own clock, when it has finished writing.
_SAME_RUN = timedelta(minutes=2)
# A `Profile` has an object for each event. Past this many it keeps the slowest devices and a sample of the rest.
_MOST_EVENTS, _FEWEST_DEVICES = 1_000_000, 8
# A device is slower than the rest if its kernels take this much longer in nearly every call.
_SLOWER = 1.1


def profile_files(path: Path) -> list[Path]:
    """The `.xplane.pb` files that a path stands for, of every run. Empty if it is no profile."""
    if os.path.isdir(path):
        return sorted({file for folder in _FOLDERS for name in _NAMES for file in path.glob(folder + name)})
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return [path] * bool(any(map(path.match, _NAMES)) or FILE_START.match(file.read(64)))
    return []


def _latest_run(files: list[Path]) -> list[Path]:
    """The newest file of each host that took part in the last run."""

    def written(file: Path) -> datetime:
        with suppress(ValueError):
            return datetime.strptime(file.parent.name, "%Y_%m_%d_%H_%M_%S")
        return datetime.fromtimestamp(file.parent.stat().st_mtime)

    latest = max(map(written, files))
    newest = {
        f.name.removesuffix(".gz"): f for f in sorted(files, key=written) if latest - written(f) < _SAME_RUN
    }
    return sorted(newest.values(), key=lambda file: (len(file.name), file.name))


class RecordedProgram(NamedTuple):
    """A program that ran while the profile was taken."""

    id: int
    name: str
    # The time of all its calls, on the busiest device of the first host.
    seconds: float


class _DeviceCalls(NamedTuple):
    """One device's calls of one program, with the time of its kernels in each."""

    host: HostTrace
    number: int
    program: int
    windows: list[Window]
    compute: NDArray[np.float64]


class Recording:
    """One run of `jax.profiler`, on one host or several."""

    def __init__(self, path: Path) -> None:
        if not (found := profile_files(path)):
            what = "is no profile, and holds no `.xplane.pb`" if os.path.exists(path) else "does not exist"
            raise ShardvizError(f"{path} {what}. {HOW_TO_RECORD}")
        files = _latest_run(found)
        self.hosts = [host for host in map(_read, files) if host.devices]
        if not self.hosts:
            raise ShardvizError(
                f"No compiled program ran while the profile {path} was taken. {HOW_TO_RECORD}"
            )
        older = f"The folder holds several runs, and this is the last, {files[0].parent.name}. Name another's own folder."
        self.warnings = [older] * (len(files) < len(found))
        if (share := self.hosts[0].share_read) < 1:
            self.warnings.append(f"The profile is very long, so only its last {share:.0%} was read.")
        self.platform, self.device_kind = self.hosts[0].platform, self.hosts[0].device_kind
        self.hardware = recognised(self.device_kind)

    @once
    def programs(self) -> list[RecordedProgram]:
        """The programs, with the one that takes the most time first."""
        host = self.hosts[0]
        totals = _seconds_by_program(host).items()
        return [RecordedProgram(id, host.names.get(id, "unnamed"), seconds) for id, seconds in totals]

    def hlo(self, program: RecordedProgram) -> str:
        """The text of a program as it was compiled."""
        module = fields_of(self.hosts[0].modules.get(program.id, b"")).get(1)
        if not module:
            raise ShardvizError(_NO_HLO.format(program.name))
        return str(COMPILER.call(tasks.convert.hlo_proto_text, bytes(module[0])))

    def profile(self, program: RecordedProgram, module: Program) -> Profile:
        """The call of median length. The first is left out, since it may compile or warm up."""
        kinds = OpKinds(module, (label for host in self.hosts for label in host.labels))
        devices, hosts = self._devices(program, kinds)
        first = next(iter(devices.values()))
        # Each of the first device's calls, on every device.
        same = {id: _same_calls(calls.windows, first.windows) for id, calls in devices.items()}
        lengths = np.max([np.diff(windows).ravel() for windows in same.values()], 0).tolist()
        typical = lengths.index(statistics.median_low(lengths))
        slower = _slower(devices)
        events: list[Event] = []
        windows: dict[int, Window] = {}
        # In the order in which a sample stays even.
        for id in sorted(devices, key=lambda id: (id not in slower, f"{id:020b}"[::-1])):
            if len(events) > _MOST_EVENTS and len(windows) >= _FEWEST_DEVICES:
                break
            calls = devices[id]
            windows[id] = same[id][typical]
            found = events_of(calls.host, calls.number, windows[id], calls.program, kinds)
            events += [event._replace(device=id) for event in found]
        if not events:
            raise ShardvizError(
                f"The profile has no whole call of `{program.name}` with its ops. {HOW_TO_RECORD}"
            )
        # The hosts' clocks differ, so the call starts anew on each.
        origins = {hosts[id]: windows[id][0] for id in sorted(windows, key=windows.__getitem__, reverse=True)}
        events = [event._replace(start=event.start - origins[hosts[event.device]]) for event in events]
        events.sort(key=lambda event: event.start)
        facts = RunFacts(
            self.platform, self.device_kind, self.hardware, lengths, _between_calls(first), hosts, slower
        )
        return Profile(events, kinds.ops, run=facts)

    def _devices(
        self, program: RecordedProgram, kinds: OpKinds
    ) -> tuple[dict[int, _DeviceCalls], dict[int, str]]:
        """The calls of each device that ran the program, and its host. Devices are numbered host after host."""
        devices, hosts = {}, {}
        stride = 1 + max(number for host in self.hosts for number in host.devices)
        for position, host in enumerate(self.hosts):
            # A GPU's process numbers the programs as it compiles them.
            id = program.id
            if position and host.names.get(id) != program.name:
                id = next((n for n in _seconds_by_program(host) if host.names.get(n) == program.name), -1)
            computes = np.array([kinds.computes(kinds.name(label)) for label in host.labels], bool)
            for number in sorted(host.devices):
                if windows := calls_of(host, number, id, kinds):
                    windows = windows[1:] or windows
                    busy = _busy(host, number, computes, windows)
                    devices[position * stride + number] = _DeviceCalls(host, number, id, windows, busy)
                    hosts[position * stride + number] = host.name or f"host {position}"
        if not devices:
            raise ShardvizError(f"The profile has no whole call of `{program.name}`. {HOW_TO_RECORD}")
        return devices, hosts

    def others(self, program: RecordedProgram) -> list[str]:
        """A sentence that lists the other programs with their shares of the time, if there are any."""
        total = sum(each.seconds for each in self.programs) or 1
        shares = [f"{n}: {p.name} ({p.seconds / total:.0%})" for n, p in enumerate(self.programs)]
        said = (
            f"The profile has {counted(len(shares), 'program')}, and this is {shares[self.programs.index(program)]}. "
            f"Choose another with module=, by position or name: {listed(shares, 8)}."
        )
        return [said] * (len(shares) > 1)


def _read(file: Path) -> HostTrace:
    """One host's file."""
    try:
        return read_xplane(file_content(file, MAX_PROFILE_BYTES))
    except ShardvizError as error:
        raise ShardvizError(f"Cannot read the profile {file}. {error} {HOW_TO_RECORD}") from None


def _seconds_by_program(host: HostTrace) -> dict[int, float]:
    """The time of each program on the device where it takes the longest, with the longest first."""
    most: dict[int, float] = defaultdict(float)
    for tracks in host.devices.values():
        own: dict[int, float] = defaultdict(float)
        for track in [track for track in tracks if track.kind == "calls"] or tracks:
            for label, seconds in enumerate(np.bincount(track.labels, track.ends - track.starts).tolist()):
                own[host.labels[label].program] += seconds
        most |= {id: seconds for id, seconds in own.items() if seconds > most.get(id, 0)}
    return dict(sorted(most.items(), key=lambda item: -item[1]))


def _busy(
    host: HostTrace, device: int, counts: NDArray[np.bool_], windows: list[Window]
) -> NDArray[np.float64]:
    """For each window, how long some op runs whose label `counts`."""
    tracks = [own_events(track, counts) for track in host.devices[device] if track.kind == "ops"]
    if not tracks:
        return np.zeros(len(windows))
    edges = covered(*in_order(tracks), np.ravel(windows))
    return edges[1::2] - edges[::2]


def _between_calls(calls: _DeviceCalls) -> float | None:
    """How long the device usually runs no program at all between two calls."""
    gaps = [(end, start) for (_, end), (start, _) in pairwise(calls.windows)]
    if not gaps:
        return None
    others = _busy(calls.host, calls.number, np.ones(len(calls.host.labels), bool), gaps)
    return max(0.0, float(np.median(np.diff(gaps).ravel() - others)))


def _same_calls(windows: list[Window], reference: list[Window]) -> list[Window]:
    """For each call of another device, this device's. Where one has seen more calls, the nearest in time counts."""
    if len(windows) == len(reference):
        return windows
    starts = np.array(windows)[:, 0]
    return [windows[np.abs(starts - start).argmin()] for start, _ in reference]


def _slower(devices: dict[int, _DeviceCalls]) -> dict[int, float]:
    """The devices whose kernels are slower than most devices', each with how many times as long they take."""
    usual = statistics.median_low(float(np.median(calls.compute)) for calls in devices.values())
    return {
        id: float(np.median(calls.compute)) / usual
        for id, calls in devices.items()
        if usual and np.quantile(calls.compute, 0.2) > _SLOWER * usual
    }
