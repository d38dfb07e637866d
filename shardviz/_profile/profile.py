"""Where the time of one call went, by op and by device."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_low
from typing import NamedTuple

from .._analysis.dataflow import grouped
from .._compile.hardware import Hardware
from .._model import Op, Source
from .op_kinds import KERNEL, representative


class Event(NamedTuple):
    """One run of one op on one device, as in `profile.events`.

    Attributes:
        op: The op's name in the compiled program.
        device: The device's id.
        start: Seconds since the call began.
        seconds: How long it took.
        collective: Whether it is a collective.
        hidden: The part of `seconds` in which the device did other work.

    Examples:
        >>> profile = sv.compare({"tanh": (jnp.tanh, (jnp.ones(8),))}, budget=0.01)["tanh"].profile
        >>> min(event.start for event in profile.events)
        0.0
    """

    op: str
    device: int
    start: float
    seconds: float
    collective: bool
    hidden: float = 0.0


class OpTime(NamedTuple):
    """The time of one op of the compiled program, as in `profile.ops`.

    Attributes:
        name: The op's name in the compiled program.
        seconds: Its time over all its repeats, on the average device.
        exposed: The part of `seconds` that it adds to the call. For a collective, that is how long the device waited.
        collective: Whether it is a collective.
        source: The line of your code that caused it, if that is known. A fusion has that of its matmul or reduction.

    Examples:
        >>> profile = sv.compare({"tanh": (lambda a: jnp.tanh(a), (jnp.ones(8),))}, budget=0.01)["tanh"].profile
        >>> profile.ops[0].collective, profile.ops[0].source.line
        (False, 1)
    """

    name: str
    seconds: float
    collective: bool
    op: Op | None
    source: Source | None
    exposed: float


class DeviceTime(NamedTuple):
    """One device's seconds in one call, as in `profile.devices`.

    Attributes:
        compute: The time of its other ops.
        collectives: The time of its collectives, which includes waiting for the slowest device.

    Examples:
        >>> a = jax.device_put(jnp.ones(8), rows)
        >>> sv.compare({"sum": (jnp.sum, (a,))}, budget=0.01)["sum"].profile.devices[0].collectives > 0
        True
    """

    compute: float
    collectives: float


class RunFacts(NamedTuple):
    """What a recording says beyond its one typical call."""

    platform: str
    device_kind: str
    # None for a chip that has no preset.
    hardware: Hardware | None
    # The seconds of each call that counts on its slowest device, and the idle ones between two calls.
    calls: list[float]
    between_calls: float | None
    # Each device's host, and how many times as long the kernels take on the devices that are slow.
    hosts: dict[int, str]
    slower: dict[int, float]


@dataclass(repr=False)
class Profile:
    """The measured time of each op in one call, as in `report.measured` and `result.profile`.

    It covers the devices of the hosts whose files were read, or for `compare` those of this process.

    Attributes:
        events: Each run of each op on each device.

    Examples:
        >>> a = jax.device_put(jnp.ones(8), rows)
        >>> sv.compare({"sum": (jnp.sum, (a,))}, budget=0.01)["sum"].profile
        Profile(... ops on 8 devices)
    """

    events: list[Event]
    _ops: dict[str, Op] = field(default_factory=dict)
    # The line that caused each collective, which is often not the one that XLA wrote on it.
    _causes: dict[str, Source] = field(default_factory=dict)
    # Each line's seconds, where a report has traced them. One op may serve several lines.
    _by_line: dict[Source, float] | None = None
    # The mesh axes of each collective.
    axes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    run: RunFacts | None = None

    @cached_property
    def seconds(self) -> float:
        """The time of the call, on the device where it takes the longest.

        Examples:
            >>> profile = sv.compare({"tanh": (jnp.tanh, (jnp.ones(8),))}, budget=0.01)["tanh"].profile
            >>> profile.seconds >= profile.ops[0].seconds
            True
        """
        spans = (
            max(event.start + event.seconds for event in own) - min(event.start for event in own)
            for own in grouped(self.events, lambda event: event.device).values()
        )
        return median_low(self.run.calls) if self.run else max(spans, default=0.0)

    @cached_property
    def idle(self) -> float:
        """The seconds of the call in which the average device runs neither a kernel nor a collective.

        Examples:
            >>> profile = sv.compare({"tanh": (jnp.tanh, (jnp.ones(8),))}, budget=0.01)["tanh"].profile
            >>> 0 <= profile.idle < profile.seconds
            True
        """
        return max(0.0, self.seconds - sum(time.exposed for time in self.ops))

    @cached_property
    def longest_gap(self) -> tuple[float, str]:
        """The longest time in which a device does nothing, and the op that follows. At the end there is none."""
        longest, reached = (0.0, ""), dict[int, float]()
        for event in self.events:
            last = reached.get(event.device, 0.0)
            longest = max(longest, (event.start - last, event.op))
            reached[event.device] = max(last, event.start + event.seconds)
        return max(longest, (self.seconds - min(reached.values(), default=0), ""))

    @cached_property
    def has_graph_kernels(self) -> bool:
        """Whether some events are kernels inside a CUDA graph, whose ops are not known."""
        return any(time.name.startswith(KERNEL) for time in self.ops)

    @cached_property
    def devices(self) -> dict[int, DeviceTime]:
        """Each device's time in compute and in collectives, by its id.

        Examples:
            >>> a = jax.device_put(jnp.ones(8), rows)
            >>> list(sv.compare({"sum": (jnp.sum, (a,))}, budget=0.01)["sum"].profile.devices)
            [0, 1, 2, 3, 4, 5, 6, 7]
        """
        totals: dict[int, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for event in self.events:
            hidden = 0 if event.collective else event.hidden
            totals[event.device][event.collective] += event.seconds - hidden
        return {device: DeviceTime(*totals[device]) for device in sorted(totals)}

    @cached_property
    def ops(self) -> list[OpTime]:
        """The time of each op on the average device, slowest first.

        Examples:
            >>> a = jax.device_put(jnp.ones(8), rows)
            >>> profile = sv.compare({"sum": (jnp.sum, (a,))}, budget=0.01)["sum"].profile
            >>> sum(op.collective for op in profile.ops)
            1
        """
        count, times = len(self.devices), []
        for name, own in grouped(self.events, lambda event: event.op).items():
            seconds, hidden = sum(e.seconds for e in own) / count, sum(e.hidden for e in own) / count
            op, source = self._ops.get(name), self._source(name)
            times.append(OpTime(name, seconds, own[0].collective, op, source, max(0.0, seconds - hidden)))
        return sorted(times, key=lambda time: -time.seconds)

    @cached_property
    def lines(self) -> dict[Source, float]:
        """The seconds that each line of your code adds to the call, slowest first.

        Hidden communication adds nothing. Ops that no line is known for, such as copies, are left out.

        Examples:
            >>> profile = sv.compare({"tanh": (lambda a: jnp.tanh(a), (jnp.ones(8),))}, budget=0.01)["tanh"].profile
            >>> [source.line for source in profile.lines]
            [1]
        """
        totals: dict[Source, float] = defaultdict(float, self._by_line or {})
        for time in self.ops if self._by_line is None else ():
            if time.source:
                totals[time.source] += time.exposed
        return dict(sorted(totals.items(), key=lambda item: -item[1]))

    @cached_property
    def without_line(self) -> float:
        """Seconds of the ops that no line is known for, such as copies. With `lines` and `idle`, this is all the time."""
        return max(0, round(sum(time.exposed for time in self.ops) - sum(self.lines.values()), 12))

    def _source(self, name: str) -> Source | None:
        """Returns the line that caused the op with this name."""
        op = self._ops.get(name)
        return self._causes.get(name) or (representative(op).source if op else None)

    def __repr__(self) -> str:
        return f"Profile({len(self.ops)} ops on {len(self.devices)} devices)"
