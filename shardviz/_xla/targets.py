"""What a worker can compile for. A target is plain data, and makes its devices in the process that asks for them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, ClassVar

from . import gpu_plugin
from .outcome import DumpRequest

# The code is never run. This level is LLVM's alone: HLO and buffers stay as they are.
_UNOPTIMIZED_CODE = {"xla_backend_optimization_level": 0}
NOT_WANTED = "The rest of this compile is not wanted."


@dataclass(frozen=True)
class CpuTarget:
    """Simulated CPU devices."""

    backend: ClassVar[str] = "cpu"
    # Whether it stands in for an accelerator, whose kernels it need not have.
    stands_in: bool = False
    opaque_kernels: tuple[str, ...] = ()

    def devices(self, count: int) -> list[Any]:
        _register_for_cpu()
        return simulated_devices(count)

    def options(self, request: DumpRequest) -> dict[str, Any]:
        return _UNOPTIMIZED_CODE

    @contextmanager
    def ending(self, request: DumpRequest) -> Iterator[None]:
        """This compiler has no option to stop early. A pass of ours that fails saves it from generating code."""
        from jax.extend import xla

        def refuse(module: bytes) -> None:
            raise RuntimeError(NOT_WANTED)

        with ExitStack() as stack:
            if request.partition_only:
                xla.register_hlo_module_transformation(refuse, name="stop", platforms="cpu")
                stack.callback(xla.clear_hlo_module_transformation, "stop", platforms="cpu")
            yield


@dataclass(frozen=True)
class GpuTarget:
    """GPUs that need not exist, in the two texts that XLA's compiler takes."""

    backend: ClassVar[str] = "gpu"
    stands_in: ClassVar[bool] = True
    description: str
    # NVLink domains, hosts in each, and devices in each host, as in `4x1x8`.
    topology: str
    # The starts of the targets of the custom calls that XLA would hand to cuDNN.
    opaque_kernels: tuple[str, ...]

    def devices(self, count: int) -> list[Any]:
        return _compile_only_gpus(self)[:count]

    def options(self, request: DumpRequest) -> dict[str, Any]:
        return _UNOPTIMIZED_CODE | {
            # XLA asks a device how much room CUB's sort needs, so its own sort stands in.
            "xla_gpu_enable_cub_radix_sort": False,
            # A kernel whose library is missing compiles as one that does nothing.
            "xla_gpu_mock_custom_calls": True,
            "xla_early_exit_with_layouts": request.partition_only,
        }

    def ending(self, request: DumpRequest) -> AbstractContextManager[None]:
        return nullcontext()


Target = CpuTarget | GpuTarget


@lru_cache(maxsize=1)
def simulated_devices(count: int) -> list[Any]:
    from jaxlib import xla_client

    return list(xla_client.make_cpu_client(num_devices=count).devices())


@cache
def _register_for_cpu() -> None:
    """Lets the CPU compiler partition the stand-ins of kernels."""
    from .stand_ins import register_partitioner

    register_partitioner()


@cache
def _gpu_compiler() -> Any:
    """Loads the plugin. Our own copy gets a name of its own, so that JAX takes it for no backend."""
    from jax._src import xla_bridge
    from jaxlib import xla_client

    from .stand_ins import register_partitioner

    if gpu_plugin.comes_with_jax():
        xla_bridge.register_plugin_callbacks(register_partitioner)
        return None
    plugin = xla_client.load_pjrt_plugin_dynamically("shardviz_cuda", str(gpu_plugin.own_copy()))
    register_partitioner(plugin)
    return plugin


@lru_cache(maxsize=2)
def _compile_only_gpus(gpu: GpuTarget) -> list[Any]:
    """All the devices of the target's topology."""
    from jax.experimental import topologies
    from jaxlib import xla_client

    options = {"target_config": gpu.description, "topology": gpu.topology}
    if (plugin := _gpu_compiler()) is None:
        return list(topologies.get_topology_desc(platform="cuda", **options).devices)
    topology = xla_client.make_c_api_device_topology(plugin, "", **options)
    return list(topology._make_compile_only_devices())
