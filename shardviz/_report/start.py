"""Starts a report, for the hardware that it should be for."""

from typing import Any

from .._compile.hardware import Hardware
from .._compile.stage import Stage
from .._profile.pairing import Measurement
from .._xla.pool import POOL
from .._xla.worker import COMPILER
from .core import ReportCore
from .subject import Subject
from .targets import resolve

_simulated_hardware: Hardware | None = None


def simulate_hardware(hardware: Hardware | None) -> None:
    """Makes every later report one for this hardware."""
    global _simulated_hardware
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
    on_accelerators = found.lowering.local and found.lowering.local.backend != "cpu"
    chosen = found.lowering.own_hardware if on_accelerators else hardware
    # The simulated hardware's overrides hold for real devices of the same kind.
    chosen = hardware if chosen and hardware and chosen.name == hardware.name else chosen
    return ReportCore(found.compile(chosen, until), found)
