"""`Hardware`: a preset with the user's overrides."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, Literal

from ..._errors import ShardvizError
from ..._xla.gpu_memory import memory_fraction
from .flags import FlagValue, FrozenMapping, parse_flags
from .presets import DEVICE_KINDS, GIB, PRESETS, RESERVED_GIB

_FIXED = (
    "name", "platform", "calibrated", "torus_dimensions", "devices_per_chip", "memory_efficiency", "link_efficiency",
    "collective_launch", "matmul_launch", "matmul_tile", "grouped_speed", "note",
)  # fmt: skip
_WHOLE = ("memory", "devices_per_host", "devices_per_slice")
_MAY_BE_ZERO = ("link_latency", "network_latency")
# No accelerator is below these, so such a figure was given in GiB, GB/s or TFLOP/s.
_SMALLEST = {
    "memory": (2**12, "bytes, such as `80 * 2**30`"),
    "flops": (1e6, "FLOP/s, such as `989e12`"),
    "vector_flops": (1e6, "FLOP/s, such as `67e12`"),
    "memory_bandwidth": (1e5, "bytes a second, such as `3.35e12`"),
    "link_bandwidth": (1e5, "bytes a second, such as `450e9`"),
    "network_bandwidth": (1e5, "bytes a second, such as `50e9`"),
    "host_bandwidth": (1e5, "bytes a second, such as `50e9`"),
}


@dataclass(frozen=True, init=False, repr=False)
class Hardware:
    """An accelerator and the links between its devices. It goes wherever a name such as `"h100"` does.

    Use it to change a preset's figures. Every figure is for one JAX device, in bytes and seconds. A slice is a set
    of devices with fast links between them: one NVLink domain of GPUs, or one ICI slice of TPUs.

    Args:
        name: A preset: `"a100"`, `"h100"`, `"h200"`, `"b200"`, `"gb200"`, `"gb300"`, `"tpu-v4"`, `"tpu-v5e"`,
            `"tpu-v5p"`, `"tpu-v6e"` or `"tpu-v7x"`. Or a `Hardware` to start from.
        **overrides: Other values for any of the attributes below, except `name`.

    Attributes:
        name: The name of the preset.
        memory: The size of a device's memory.
        memory_fraction: The share of a GPU's memory that JAX may take. With `None`, JAX's version and
            `XLA_CLIENT_MEM_FRACTION` decide.
        memory_bandwidth: The speed of that memory.
        flops: Peak FLOP/s of dense bf16 matmuls.
        dtype_speed: The speed of matmuls in `"f64"`, `"f32"`, `"f8"`, `"s8"`, `"f4"` and `"s4"`, against `flops`.
        vector_flops: Peak FLOP/s of all other arithmetic.
        efficiency: The share of `flops` that a large matmul reaches.
        devices_per_host: The number of devices in one machine.
        devices_per_slice: The number of devices in one slice.
        link_bandwidth: The speed inside a slice, one way: all of a GPU's NVLinks together, or one ICI link of a TPU.
        link_latency: The delay of one hop inside a slice.
        network_bandwidth: The speed between slices, one way, for each device.
        network_latency: The delay of one hop between slices.
        host_bandwidth: The speed at which a device offloads arrays to its host, or fetches them.
        xla_flags: The flags that you train with. Give them as a dict, or as the text of `XLA_FLAGS`.
        note: For one from `report.calibrated()`, which figures the profile gave, and which it could not inform.

    Examples:
        >>> slow_links = sv.Hardware("tpu-v5e", link_bandwidth=4.5e9)
        >>> report.on(slow_links).estimate.communication > report.estimate.communication
        True
    """

    __module__ = "shardviz"

    name: str
    platform: Literal["gpu", "tpu"]
    memory: int
    memory_fraction: float | None
    memory_bandwidth: float
    flops: float
    dtype_speed: Mapping[str, float]
    vector_flops: float
    efficiency: float
    calibrated: bool  # Whether the estimates have been held against published runs on this chip.
    # The shares of the memory's and the links' rated speeds that a large transfer reaches.
    memory_efficiency: float
    link_efficiency: float
    collective_launch: float  # The seconds that a collective takes before its first hop.
    matmul_launch: float  # The seconds that the smallest matmul takes.
    matmul_tile: int  # The side of the squares that the matrix units multiply.
    grouped_speed: float  # That of a tuned grouped matmul, as for experts, against a dense one.
    devices_per_chip: int
    devices_per_host: int
    devices_per_slice: int
    torus_dimensions: int  # 0 where a switch joins the devices of a slice.
    link_bandwidth: float
    link_latency: float
    network_bandwidth: float
    network_latency: float
    host_bandwidth: float
    xla_flags: Mapping[str, FlagValue]
    note: str = field(compare=False)

    def __init__(self, name: "str | Hardware", **overrides: Any) -> None:
        object.__setattr__(self, "note", name.note if isinstance(name, Hardware) else "")
        if isinstance(name, Hardware):
            speeds = name.dtype_speed, _checked("dtype_speed", overrides.get("dtype_speed", {}))
            overrides, name = (
                name.overrides | overrides | {"dtype_speed": {**speeds[0], **speeds[1]}},
                name.name,
            )
        name = _preset_name(name)
        given = {key: _checked(key, value) for key, value in overrides.items()}
        preset = _preset(name, given.get("devices_per_host"))
        figures = preset | given
        figures["dtype_speed"] = FrozenMapping(preset["dtype_speed"] | figures["dtype_speed"])
        for key, value in figures.items():
            object.__setattr__(self, key, value)

    @property
    def overrides(self) -> dict[str, Any]:
        """The figures that differ from the preset's, as plain data: `Hardware(name, **overrides)` is equal to this."""
        preset = _preset(self.name, self.devices_per_host)
        changed = {key: value for key, value in vars(self).items() if value != preset.get(key, value)}
        return {key: dict(value) if isinstance(value, Mapping) else value for key, value in changed.items()}

    @property
    def usable_memory(self) -> int:
        """The bytes that a program can have of a device's memory, which is what "fits" compares with.

        The runtime keeps a little of a preset's memory. On a GPU, JAX takes only `memory_fraction`.

        Examples:
            >>> sv.Hardware("tpu-v6e").usable_memory / 2**30
            31.25
        """
        reserved = RESERVED_GIB.get(self.name, 0) * GIB * (self.memory == PRESETS[self.name]["memory"])
        share = self.memory_fraction or (memory_fraction(self.xla_flags) if self.platform == "gpu" else 1)
        return int((self.memory - reserved) * share)

    def noted(self, note: str) -> "Hardware":
        """Returns the same hardware with this note."""
        other = Hardware(self)
        object.__setattr__(other, "note", note)
        return other

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self) + f"\n# {self.note}" * bool(self.note))

    def __repr__(self) -> str:
        return (
            f"Hardware({self.name!r}{''.join(f', {key}={value!r}' for key, value in self.overrides.items())})"
        )

    def __str__(self) -> str:
        return f"{self.name} (modified)" if self.overrides else self.name


def as_hardware(hardware: str | Hardware) -> Hardware:
    """Return the `Hardware` that a name stands for. A `Hardware` stands for itself."""
    return hardware if isinstance(hardware, Hardware) else Hardware(hardware)


def known_names() -> tuple[str, ...]:
    """Return the names of the presets."""
    return tuple(PRESETS)


def recognised(device_kind: str) -> Hardware | None:
    """Return the hardware of a `jax.Device.device_kind`, or `None` if no preset has its figures."""
    # A profile writes some names in other capitals.
    known = {kind.lower(): preset for kind, preset in DEVICE_KINDS.items()}.get(device_kind.lower())
    return Hardware(known[0], **known[1]) if known else None


def _preset(name: str, devices_per_host: int | None) -> dict[str, Any]:
    """The figures that hold unless they are overridden. On most GPUs NVLink ends at the host, whatever that one's size."""
    unset: dict[str, Any] = {"xla_flags": FrozenMapping({}), "memory_fraction": None}
    preset = PRESETS[name] | {"name": name} | unset
    if devices_per_host and preset["devices_per_slice"] == preset["devices_per_host"]:
        preset["devices_per_slice"] = devices_per_host
    return preset


def _preset_name(name: object) -> str:
    """The preset that a name means, in any case and with or without `tpu-`."""
    if isinstance(name, str):
        spelled = name.strip().lower().replace("_", "-").replace(" ", "-")
        for candidate in (spelled, f"tpu-{spelled}"):
            if candidate in PRESETS:
                return candidate
    raise ShardvizError(
        f"{name!r} is not known hardware. The names are {', '.join(PRESETS)}. "
        'For another chip, start from the nearest: `sv.Hardware("h100", memory=..., flops=...)`.'
    )


def _checked(key: str, value: Any) -> Any:
    """An override's value as `Hardware` stores it, or an error that says what is allowed."""
    allowed = [each.name for each in fields(Hardware) if each.name not in _FIXED]
    if key not in allowed:
        raise ShardvizError(
            f"`{key}` is not a figure that can be overridden. These are: {', '.join(allowed)}."
        )
    if key == "xla_flags":
        return parse_flags(value)
    if key == "dtype_speed":
        dtypes = ("f64", "f32", "f8", "s8", "f4", "s4")
        if not isinstance(value, Mapping) or not set(value) <= set(dtypes):
            raise ShardvizError(f"`dtype_speed` maps some of {', '.join(dtypes)} to a speed against bf16.")
        return {dtype: _number(f"dtype_speed[{dtype!r}]", speed) for dtype, speed in value.items()}
    return _number(key, value)


def _number(key: str, given: object) -> float:
    """A figure as a number, refused if it cannot be meant, as with GiB given for bytes."""
    value = float(given) if isinstance(given, Real) and not isinstance(given, bool) else math.nan
    if not math.isfinite(value) or value < 0 or (value == 0 and key not in _MAY_BE_ZERO):
        raise ShardvizError(f"`{key}` must be a positive number, not {given!r}.")
    if key in _SMALLEST and value < _SMALLEST[key][0]:
        raise ShardvizError(f"`{key}={given!r}` is too small: give it in {_SMALLEST[key][1]}.")
    if key in ("efficiency", "memory_fraction") and value > 1:
        raise ShardvizError(f"`{key}` is a share, at most 1, not {given!r}.")
    if key.startswith("devices") and not value.is_integer():
        raise ShardvizError(f"`{key}` must be a whole number, not {given!r}.")
    return int(value) if key in _WHOLE else value
