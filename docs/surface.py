"""What is public: the names that shardviz exports, the classes that they return, and the members of both."""

import inspect
from collections.abc import Callable
from functools import cached_property

import shardviz as sv
from shardviz._analysis.cost.estimate import Estimate
from shardviz._analysis.cost.memory.buffers import Buffer
from shardviz._analysis.cost.memory.summary import ArrayMemory, Memory
from shardviz._analysis.provenance import Chain, Why
from shardviz._ifrt.program import IfrtProgram
from shardviz._lazy import once
from shardviz._model.types import ArrayType
from shardviz._profile.profile import DeviceTime, Event, OpTime, Profile
from shardviz._report.changes import Changes
from shardviz._run.measuring.statistics import Ratio
from shardviz._run.results import Output, Result
from shardviz._search.candidate import Candidate
from shardviz._search.fixes.fix import Fix
from shardviz._views.difference import Difference, SavedDifference
from shardviz._views.explorer import Explorer
from shardviz._views.show import Picture

EXPORTED = [getattr(sv, name) for name in sv.__all__]
RETURNED = [
    *(ArrayMemory, ArrayType, Buffer, Candidate, Chain, Changes, DeviceTime, Difference, Estimate, Event),
    *(
        Explorer,
        Fix,
        IfrtProgram,
        Memory,
        OpTime,
        Output,
        Picture,
        Profile,
        Ratio,
        Result,
        SavedDifference,
        Why,
    ),
]
CLASSES = [item for item in EXPORTED + RETURNED if inspect.isclass(item)]

# These classes serve the analysis too, so only some of their members are public. Of any other class, all are.
_PUBLIC_MEMBERS = {
    ArrayType: "bounded",
    Candidate: "name choices text patch report error seconds peak fits stopped_early",
    Fix: "patch text report",
    sv.Ranking: "notes start best front verdict compare",
    Chain: "origin ops source",
    Changes: "specs seconds peak fits wire_bytes input_bytes traffic hardware shardings collectives fixed introduced "
    "measured lines",
    Estimate: "seconds range compute communication exposed flops repeated_flops wire_bytes utilization summary "
    "unpriced assumptions",
    IfrtProgram: "atom",
    OpTime: "name seconds exposed collective source",
    Output: "name verdict reason absolute_error relative_error index devices nan_mismatches infinity_mismatches "
    "resolution",
    Profile: "seconds idle events devices ops lines",
    Result: "verdict outputs replicas_agree seconds spread samples ratio compile_seconds estimate profile report "
    "error notes",
    sv.Comparison: "",
    sv.Hardware: "name memory memory_fraction usable_memory memory_bandwidth flops dtype_speed vector_flops efficiency "
    "host_bandwidth devices_per_host "
    "devices_per_slice link_bandwidth link_latency network_bandwidth network_latency xla_flags note",
    sv.Mesh: "shape axis_names size device_ids",
    sv.Op: "name kind operands results attributes source",
    sv.Program: "format name ops inputs outputs meshes modules warnings text to_graphviz to_svg to_hlo to_stablehlo",
    sv.Sharding: "mesh replication shard_shape device_slices",
    sv.Step: "name stage changed text program diff summary error note",
    sv.Value: "name shape dtype sharding type physical attributes",
}


def members(cls: type) -> list[str]:
    """The names of a class's public members."""
    if cls in _PUBLIC_MEMBERS:
        return _PUBLIC_MEMBERS[cls].split()
    return [name for name in {**inspect.get_annotations(cls), **vars(cls)} if not name.startswith("_")]


def function_of(cls: type, name: str) -> Callable[..., object] | None:
    """The function behind a method or a property. None for a plain attribute, which its class's docstring lists."""
    member = vars(cls).get(name)
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    if isinstance(member, once):
        return member._compute
    return member if inspect.isfunction(member) else None


# Everything that has a docstring of its own, by name.
DOCUMENTED = {item.__name__: item for item in EXPORTED + RETURNED} | {
    f"{cls.__name__}.{name}": function
    for cls in CLASSES
    for name in members(cls)
    if (function := function_of(cls, name))
}
