"""Takes a `Profile` with `jax.profiler`."""

import math
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import jax

from ..._errors import ShardvizError
from ..._model import Program
from ..._parse.xplane import HostTrace, read_xplane
from ..._profile.events import events_of
from ..._profile.op_kinds import OpKinds
from ..._profile.profile import Profile
from ..._report.at_hand import executable_with
from ..._report.core import ReportCore
from ..preparing.runnable import Runnable
from ..processes import ProcessGroup

_MARK = "shardviz profiled call"
WITHOUT_GRAPHS = {"xla_gpu_enable_command_buffer": ""}


def profile_of(
    runnable: Runnable, report: ReportCore | None, backend: str, processes: ProcessGroup
) -> Profile:
    """Profiles one call, and ties its events to the ops and lines of `report`.

    XLA's GPU runtime launches runs of kernels as CUDA graphs, and the profiler then gives the graph's name in
    place of each kernel's op. If that happens, the module is compiled without graphs and profiled again.
    """
    compiled = report.stages.compiled if report else None
    local = jax.local_devices(backend=backend)
    ids = {d.local_hardware_id if d.local_hardware_id is not None else i: d.id for i, d in enumerate(local)}
    profile = read_profile(_recorded(runnable, processes), compiled, ids)
    if report is None:
        return profile
    in_graphs = any(processes.gather(profile.has_graph_kernels))
    if in_graphs and runnable.bind_other and (executable := executable_with(report, WITHOUT_GRAPHS)):
        without_graphs = replace(runnable, bind=runnable.bind_other(executable))
        profile = read_profile(_recorded(without_graphs, processes), compiled, ids)
    named = {collective.name.lstrip("%"): collective for collective in report.collectives}
    causes = {name: collective.sources[0] for name, collective in named.items() if collective.sources}
    return replace(profile, _causes=causes, axes={name: c.axes for name, c in named.items()})


def _recorded(runnable: Runnable, processes: ProcessGroup) -> HostTrace:
    """Runs it under `jax.profiler`, and reads the file."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    options.enable_hlo_proto = False
    with tempfile.TemporaryDirectory(prefix="shardviz-") as folder:
        with ExitStack() as tracing:
            refusal = None
            try:
                tracing.enter_context(jax.profiler.trace(folder, profiler_options=options))
            except RuntimeError as error:
                refusal = f"JAX's profiler did not start: {error}"
            if refusal := next(filter(None, processes.gather(refusal)), None):
                raise ShardvizError(refusal)
            # The first call under the profiler pays for setting it up on each thread.
            runnable.time_once()
            call = runnable.ready()
            with jax.profiler.TraceAnnotation(_MARK):
                jax.block_until_ready(call())
        return read_xplane(next(Path(folder).rglob("*.xplane.pb")).read_bytes(), _MARK)


def read_profile(host: HostTrace, module: Program | None, device_ids: Mapping[int, int]) -> Profile:
    """The events of the marked call, which may run several programs. `device_ids` is by the profiler's numbers."""
    kinds = OpKinds(module, host.labels)
    found = [
        event._replace(device=device_ids.get(device, device))
        for device in host.devices
        for event in events_of(host, device, (host.marked, math.inf), None, kinds)
    ]
    found.sort(key=lambda event: event.start)
    return Profile([event._replace(start=event.start - found[0].start) for event in found], kinds.ops)
