"""`simulate_devices`."""

from .._compile.hardware import Hardware, as_hardware
from .._errors import ShardvizError
from .._limits import MAX_SIMULATED_DEVICES
from .._report.start import simulate


def simulate_devices(count: int, hardware: str | Hardware | None = None) -> None:
    """Makes JAX show `count` CPU devices, which your code uses as it would use real ones.

    Call it before anything makes an array or asks for `jax.devices()`: JAX fixes its devices then. It can be
    called again with the same count, also to name other hardware.

    Args:
        count: The number of devices, from 1 to 2,048.
        hardware: The accelerators that the devices stand for: a name such as `"h100"` or `"tpu-v5p"`, or a
            `Hardware`. Every later report is for them, and the devices answer your code as they would. Programs
            that you run are still traced for the CPU, and run there.

    Raises:
        ShardvizError: If JAX has already started with other devices. Restart Python, and call this first.

    Examples:
        >>> sv.simulate_devices(8, hardware="h100")
        >>> jax.device_count(), jax.default_backend()
        (8, 'gpu')
    """
    chosen = None if hardware is None else as_hardware(hardware)
    if isinstance(count, bool) or not isinstance(count, int) or not 1 <= count <= MAX_SIMULATED_DEVICES:
        raise ShardvizError(f"Cannot simulate {count!r} devices. Choose from 1 to {MAX_SIMULATED_DEVICES}.")
    simulate(count, chosen)
