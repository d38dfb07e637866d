"""When each call of a program began and ended on one device."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .._analysis.traffic import RunCounts
from .._parse.xplane import HostTrace, Track
from .op_kinds import OpKinds

Window = tuple[float, float]


def own_events(track: Track, is_own: NDArray[np.bool_]) -> Track:
    """The part of a track whose labels are wanted."""
    kept = is_own[track.labels]
    return Track(track.kind, track.labels[kept], track.starts[kept], track.ends[kept])


def in_order(tracks: Sequence[Track]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The starts and the ends of the events of some tracks together, by their starts."""
    starts, ends = np.concatenate([t.starts for t in tracks]), np.concatenate([t.ends for t in tracks])
    order = np.argsort(starts, kind="stable")
    return starts[order], ends[order]


def calls_of(host: HostTrace, device: int, program: int, kinds: OpKinds) -> list[Window]:
    """The calls in order. The first may have begun before the profile did. A last one that is cut off is left out."""
    is_own = np.array([label.program == program for label in host.labels], bool)
    tracks = [own for track in host.devices[device] if len((own := own_events(track, is_own)).labels)]
    streams = [track for track in tracks if track.kind == "ops"]
    if stated := next((track for track in tracks if track.kind == "calls"), None):
        calls = list(zip(stated.starts.tolist(), stated.ends.tolist()))
    else:
        calls = _from_kernels(streams, host, kinds) if streams else []
    counts = [sum(np.ptp(np.searchsorted(stream.starts, call)) for stream in streams) for call in calls]
    return calls[:-1] if len(calls) > 2 and counts[-1] < 0.95 * min(counts[1:-1]) else calls


def _from_kernels(streams: Sequence[Track], host: HostTrace, kinds: OpKinds) -> list[Window]:
    """A GPU records only its kernels. Its busiest stream tells the calls apart, and the other streams follow."""
    main = max(streams, key=lambda stream: len(stream.labels))
    starts, ends = in_order(streams)
    reached = np.maximum.accumulate(ends)
    cuts = [0]
    for last, first in _turns(main, host, kinds):
        # What runs between these two may belong to either call, so the cut is at the longest pause.
        low, high = np.searchsorted(starts, main.starts[[last, first]], "right")
        if high > low:
            cuts.append(int(low + np.argmax(starts[low:high] - reached[low - 1 : high - 1])))
    return [(float(starts[a]), float(reached[b - 1])) for a, b in pairwise([*cuts, len(starts)])]


def _turns(stream: Track, host: HostTrace, kinds: OpKinds) -> list[tuple[int, int]]:
    """Pairs of a stream's events between which one call ends and the next begins."""
    positions = [kinds.position(kinds.name(label)) for label in host.labels]
    place = np.array([-1 if position is None else position for position in positions])[stream.labels]
    known = np.flatnonzero(place >= 0)
    if len(known) and np.ptp(place[known]):
        # A stream launches its kernels in the order of the schedule, and goes back only for a new call.
        back = np.flatnonzero(np.diff(place[known]) < 0)
        return list(zip(known[back].tolist(), known[back + 1].tolist()))
    # All is in one loop or in CUDA graphs. The rarest kernel then comes round once in a call, or as its loop does.
    counts = np.bincount(stream.labels)
    rarest = int(np.where(counts, counts, len(stream.labels)).argmin())
    op = kinds.ops.get(kinds.name(host.labels[rarest]))
    runs = (op and kinds.module and RunCounts(kinds.module).of(op.parent)) or 1
    period = max(1, round(counts[stream.labels[0]] * runs / counts[rarest]))
    firsts = np.flatnonzero(stream.labels == stream.labels[0])[period::period].tolist()
    return [(first - 1, first) for first in firsts]
