"""Starts a report, for the hardware that it should be for."""

from dataclasses import replace
from typing import Any

from .._compile.cluster import Cluster
from .._compile.hardware import Hardware
from .._compile.stage import Stage
from .._errors import ShardvizError
from .._profile.pairing import Measurement
from .._xla.pool import POOL
from .._xla.worker import COMPILER
from .core import ReportCore
from .entry import entry_here
from .subject import Subject
from .targets import resolve

_simulated_hardware: Hardware | None = None


def on_subject(subject: Subject, is_explored: bool) -> None:
    """Is told of each program that is about to be compiled. A rerun of the user's code puts its own in place of this."""


def simulate(count: int, hardware: Hardware | None) -> None:
    """Makes JAX show so many CPU devices, and every later report one for this hardware."""
    global _simulated_hardware
    import jax

    from .._xla import backend, disguise, made_meshes

    if not backend.has_started():
        jax.config.update("jax_num_cpu_devices", count)
        # An accelerator stays available as jax.devices("gpu").
        jax.config.update("jax_platform_name", "cpu")
    elif jax.default_backend() != "cpu" or backend.cpu_device_count() != count:
        raise ShardvizError(
            f"JAX has already started its {jax.default_backend()} backend with {jax.local_device_count()} "
            f"device(s), and that cannot change. Restart the kernel and call sv.simulate_devices({count}) "
            "before any other use of JAX."
        )
    disguise.simulate(Cluster.simulated(hardware, count) if hardware else None)
    if hardware:
        made_meshes.install()
    _simulated_hardware = hardware


def simulated_hardware() -> Hardware | None:
    return _simulated_hardware


def start_report(
    target: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    hardware: Hardware | None,
    until: Stage = Stage.FINISHED,
) -> ReportCore:
    """What `explore` does, for this hardware. It returns as soon as the compile has started, which goes up to `until`."""
    COMPILER.warm_up()
    if callable(target):
        POOL.warm_up()
    found = resolve(target, args, kwargs, hardware)
    if isinstance(found, Measurement):
        return ReportCore(found.analysis.stages, analysis=found.analysis, measured=found)
    if not isinstance(found, Subject):
        return ReportCore(found)
    on_subject(found, found is not target)
    if found.live:
        found = replace(found, entry=entry_here(found.live.name, _simulated_hardware))
    on_accelerators = found.lowering.local and found.lowering.local.backend != "cpu"
    chosen = found.lowering.own_hardware if on_accelerators else hardware
    # The simulated hardware's overrides hold for real devices of the same kind.
    chosen = hardware if chosen and hardware and chosen.name == hardware.name else chosen
    return ReportCore(found.compile(chosen, until), found)
