"""Writes profiles with known answers, laid out as those of real GPUs and TPUs are."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jaxlib import _hlo

from shardviz._parse.protos import message_classes
from shardviz._parse.xplane import MESSAGES

_WRAPPER = message_classes({"HloProto": {"module": (1, bytes)}})["HloProto"]
Stats = Mapping[str, str | int | bytes]
_NONE: Stats = {}


class XEvent(NamedTuple):
    """An event, in milliseconds. A TPU keeps `kind_stats` with the event's name."""

    name: str
    start: float
    length: float
    stats: Stats = _NONE
    kind_stats: Stats = _NONE


def kernel(op: str, start: float, length: float, program: int = 1, name: str = "") -> XEvent:
    """A kernel on a GPU's stream."""
    details: Stats = {
        "correlation_id": 7,
        "kernel_details": "regs:32 grid:1,1,1",
        "tf_op": "XlaModule:",
        "name": op,
    }
    return XEvent(
        name or op, start, length, {**details, "hlo_op": op, "hlo_module": "", "program_id": program}
    )


def plane(
    name: str, lines: Mapping[str, Sequence[XEvent]], stats: Stats | None = None, kinds: Sequence[XEvent] = ()
) -> bytes:
    """A file with one plane. Files that are joined give one file with all their planes."""
    space = MESSAGES["Space"]()
    made = space.planes.add(name=name.encode())
    stat_ids: dict[str, int] = {}
    kind_ids: dict[str, int] = {}

    def stat_id(text: str) -> int:
        if text not in stat_ids:
            stat_ids[text] = len(stat_ids) + 1
            made.stat_kinds.add(key=stat_ids[text]).value.name = text.encode()
        return stat_ids[text]

    def add_stats(owner: Any, given: Stats) -> None:
        for key, value in given.items():
            if isinstance(value, str):
                owner.stats.add(kind=stat_id(key), reference=stat_id(value))
            else:
                owner.stats.add(
                    kind=stat_id(key), **{"data" if isinstance(value, bytes) else "signed": value}
                )

    def kind_id(event: XEvent) -> int:
        if event.name not in kind_ids:
            kind_ids[event.name] = len(kind_ids) + 1
            kind = made.event_kinds.add(key=kind_ids[event.name]).value
            kind.name = event.name.encode()
            add_stats(kind, event.kind_stats)
        return kind_ids[event.name]

    add_stats(made, stats or {})
    for event in kinds:
        kind_id(event)
    for title, events in lines.items():
        line = made.lines.add(name=title.encode())
        for event in events:
            times = {"offset_ps": round(event.start * 1e9), "duration_ps": round(event.length * 1e9)}
            written = MESSAGES["Event"](kind=kind_id(event), **times)
            add_stats(written, event.stats)
            line.events.append(written.SerializeToString())
    return bytes(space.SerializeToString())


def programs(*texts: str) -> bytes:
    """The plane that holds these HLO modules, with ids from 1."""
    modules = [_hlo.hlo_module_from_text(text) for text in texts]
    protos = (
        _WRAPPER(module=module.as_serialized_hlo_module_proto()).SerializeToString() for module in modules
    )
    kinds = [
        XEvent(f"{module.name}({id})", 0, 0, kind_stats={"Hlo Proto": proto})
        for id, (module, proto) in enumerate(zip(modules, protos), 1)
    ]
    return plane("/host:metadata", {}, kinds=kinds)


def host(name: str) -> bytes:
    """The part of a file that names its host."""
    return bytes(MESSAGES["Space"](hostnames=[name.encode()]).SerializeToString())
