"""The figures of each known accelerator, for one JAX device. `Hardware` says what each one means.

The sources, as the comments name them:

- XLA specs: openxla/xla, `xla/backends/gpu/target_config/specs/`, which records what real devices report.
  FLOP/s are its cores x matrix units x operations per clock x clock rate x 2.
- XLA network: openxla/xla, `xla/backends/gpu/cost_model/sol_gpu_cost_model.cc`.
- JAX: `jax.experimental.pallas.tpu.get_tpu_info_for_chip`.
- The book: Austin et al., "How to Scale Your Model" (jax-ml/scaling-book), `tpus.md`, `gpus.md` and `sharding.md`.

The efficiencies, the launches and `grouped_speed` are fitted to measurements, which docs/trust.md credits.
"""

from typing import Any

GIB = 2**30

_GPU: dict[str, Any] = {
    "platform": "gpu",
    "devices_per_host": 8,  # An HGX or DGX board.
    "devices_per_slice": 8,
    "devices_per_chip": 1,
    "torus_dimensions": 0,
    "link_latency": 1.5e-6,  # XLA network: nvlink_barrier_latency.
    "network_latency": 4e-6,  # NCCL's `tuning.cc`: a network hop of a ring, with the LL128 protocol.
    "collective_launch": 20e-6,
    "link_efficiency": 0.8,
    "memory_efficiency": 0.9,
    "matmul_launch": 5.5e-6,
    "matmul_tile": 64,
    "grouped_speed": 0.47,
    "host_bandwidth": 50e9,  # What 16 lanes of PCIe 5 carry, of a rated 64 GB/s.
    "calibrated": False,
}
_HOPPER = _GPU | {
    "flops": 989e12,  # XLA specs: h100_sxm and h200.
    "vector_flops": 67e12,
    "efficiency": 0.78,
    "dtype_speed": {"f64": 0.068, "f32": 0.5, "f8": 2.0, "s8": 2.0},  # XLA specs. f32 runs as TF32.
    "link_bandwidth": 450e9,  # The book: 18 links of 25 GB/s each way.
    "network_bandwidth": 50e9,  # The book: a DGX has a 400 Gb/s adapter for each GPU.
}
_BLACKWELL = _GPU | {
    "efficiency": 0.66,
    "grouped_speed": 0.72,
    "link_efficiency": 0.73,
    "dtype_speed": {"f64": 0.016, "f32": 0.5, "f8": 2.0, "s8": 2.0, "f4": 4.0},  # XLA specs.
    "link_bandwidth": 900e9,  # The book: 18 links of 50 GB/s each way.
    "link_latency": 1e-6,  # XLA network: nvlink_barrier_latency.
    "network_bandwidth": 50e9,  # A 400 Gb/s adapter for each GPU, as in a DGX.
}
_NVL72 = _BLACKWELL | {
    "devices_per_host": 4,  # A compute tray. NVLink joins the 18 trays of a rack.
    "devices_per_slice": 72,
    "memory_bandwidth": 7.928e12,  # XLA specs: gb200 and gb300.
    "flops": 2.4e15,
    "vector_flops": 80e12,
    "collective_launch": 14e-6,
    "host_bandwidth": 200e9,  # Two GPUs share the 450 GB/s each way of a Grace CPU's link.
}
_TPU: dict[str, Any] = {
    "platform": "tpu",
    "devices_per_host": 4,  # The book: host size.
    "devices_per_chip": 1,
    # The book has 1 µs for a hop. A published decoding step on v5e leaves no more than this, with the launch.
    "link_latency": 0.15e-6,
    "collective_launch": 0.5e-6,
    "link_efficiency": 0.95,
    "memory_efficiency": 0.9,
    "matmul_launch": 0.5e-6,
    "matmul_tile": 128,
    "grouped_speed": 0.56,
    "host_bandwidth": 16e9,  # The book: PCIe.
    "network_latency": 50e-6,  # Not published: a typical round trip in a data centre.
    "efficiency": 0.82,
    "calibrated": False,
}

PRESETS: dict[str, dict[str, Any]] = {
    "a100": _GPU
    | {
        "memory": 85_100_068_864,  # XLA specs: a100_sxm_80.
        "memory_bandwidth": 2.039e12,
        "flops": 312e12,
        "efficiency": 0.72,
        "memory_efficiency": 0.85,
        "calibrated": True,
        "host_bandwidth": 25e9,  # PCIe 4.
        "vector_flops": 19.5e12,
        "dtype_speed": {"f64": 0.0625, "f32": 0.5, "s8": 2.0},
        "link_bandwidth": 300e9,  # The book: 12 links of 25 GB/s each way.
        "network_bandwidth": 25e9,  # A 200 Gb/s adapter for each GPU, as in a DGX.
    },
    "h100": _HOPPER
    | {"memory": 84_942_979_072, "memory_bandwidth": 3.352e12, "calibrated": True},  # XLA specs: h100_sxm.
    "h200": _HOPPER | {"memory": 151_397_597_184, "memory_bandwidth": 4.8e12},  # XLA specs: h200.
    "b200": _BLACKWELL
    | {
        "memory": 191_502_876_672,  # XLA specs: b200.
        "memory_bandwidth": 7.672e12,
        "flops": 2.225e15,
        "vector_flops": 74e12,
    },
    "gb200": _NVL72 | {"memory": 197_897_617_408},  # XLA specs: gb200.
    "gb300": _NVL72
    | {
        "memory": 297_020_948_480,  # XLA specs: gb300.
        "network_bandwidth": 100e9,  # 800 Gb/s adapters.
        # NVIDIA's dense figures for an NVL72 rack: 180 PFLOP/s of bf16, 1,080 of FP4, 12 POP/s of int8, and
        # 100 TFLOP/s of FP64.
        "dtype_speed": {"f64": 0.1 / 180, "f32": 0.5, "f8": 2.0, "s8": 12 / 180, "f4": 6.0},
    },
    "tpu-v4": _TPU
    | {
        "memory": 32 * GIB,  # JAX, for both cores: they make one device.
        "memory_bandwidth": 1.23e12,
        "flops": 275e12,
        "vector_flops": 8.6e12,  # 2 cores x 8 x 128 lanes x 4 units (the book) x 1.05 GHz.
        "dtype_speed": {},
        "torus_dimensions": 3,  # The book: a pod is 16 x 16 x 16.
        "devices_per_slice": 4096,
        "link_bandwidth": 45e9,  # The book: one link, one way.
        "network_bandwidth": 6.25e9,  # The book: 25 GB/s for a host.
    },
    "tpu-v5e": _TPU
    | {
        "memory": 16 * GIB,  # JAX.
        "memory_bandwidth": 820e9,
        "flops": 197e12,
        "memory_efficiency": 0.95,
        "grouped_speed": 0.82,
        "calibrated": True,
        "vector_flops": 6.1e12,  # 8 x 128 lanes x 4 units (the book) x 1.5 GHz.
        "dtype_speed": {"s8": 2.0, "s4": 4.0},
        "devices_per_host": 8,  # The book: a host is 4 x 2, and a pod 16 x 16.
        "torus_dimensions": 2,
        "devices_per_slice": 256,
        "link_bandwidth": 45e9,
        "network_bandwidth": 3.125e9,  # The book: 25 GB/s for a host.
    },
    "tpu-v5p": _TPU
    | {
        "memory": 95 * GIB,  # Google Cloud's TPU7x page, which compares the two. Both cores make one device.
        "memory_bandwidth": 2.765e12,
        "flops": 459e12,
        "efficiency": 0.87,
        "grouped_speed": 0.46,
        "calibrated": True,
        "vector_flops": 14e12,  # 2 cores x 8 x 128 lanes x 4 units (the book) x 1.75 GHz.
        "dtype_speed": {"s8": 2.0, "s4": 4.0},
        "torus_dimensions": 3,  # The book: a pod is 16 x 20 x 28.
        "devices_per_slice": 8960,
        "link_bandwidth": 90e9,
        "network_bandwidth": 6.25e9,  # The book: 25 GB/s for a host.
    },
    "tpu-v6e": _TPU
    | {
        "memory": 32 * GIB,  # JAX.
        "memory_bandwidth": 1.64e12,
        "flops": 920e12,
        "efficiency": 0.69,
        "matmul_tile": 256,
        "host_bandwidth": 32e9,  # The book: PCIe.
        "calibrated": True,
        "vector_flops": 7.2e12,  # Not published: one core of a v5p.
        "dtype_speed": {"s8": 2.0, "s4": 4.0},
        "devices_per_host": 8,  # The book: a host is 4 x 2, and a pod 16 x 16.
        "torus_dimensions": 2,
        "devices_per_slice": 256,
        "link_bandwidth": 90e9,
        "network_bandwidth": 12.5e9,  # Google Cloud's v6e page: 4 x 200 Gb/s for a host.
    },
    "tpu-v7x": _TPU
    | {
        "memory": 96 * GIB,  # JAX, for one core: a chip is two devices.
        "memory_bandwidth": 3.7e12,
        "flops": 1.155e15,
        "efficiency": 0.78,
        "memory_efficiency": 0.865,
        "collective_launch": 12e-6,
        "matmul_launch": 1.7e-6,
        "calibrated": True,
        "matmul_tile": 256,
        "host_bandwidth": 32e9,  # Not published: that of a v6e.
        "vector_flops": 9e12,  # Not published: one core of a v5p, at 2.2 GHz.
        "dtype_speed": {"f8": 2.0},
        "devices_per_chip": 2,  # Google Cloud's TPU7x page: 4 chips in a host, and 9,216 in a pod.
        "devices_per_host": 8,
        "torus_dimensions": 3,
        "devices_per_slice": 18432,
        "link_bandwidth": 90e9,  # As a v5p: that page gives both 1,200 GB/s for a chip.
        "network_bandwidth": 6.25e9,  # That page: 100 Gb/s for a chip.
    },
}

# What a program cannot have of a preset's memory, from the capacities that out-of-memory messages state.
RESERVED_GIB = {"h200": 1.2, "tpu-v4": 1.25, "tpu-v5e": 0.25, "tpu-v6e": 0.75, "tpu-v7x": 1.25}
# `jax.Device.num_cores`.
TENSOR_CORES = {"tpu-v4": 2, "tpu-v5e": 1, "tpu-v5p": 2, "tpu-v6e": 1, "tpu-v7x": 1}

# `jax.Device.device_kind` to a preset and what differs from it. PCIe and NVL cards have other figures. A preset's first
# kind is the one that its simulated devices give.
DEVICE_KINDS: dict[str, tuple[str, dict[str, Any]]] = {
    "NVIDIA A100-SXM4-80GB": ("a100", {}),
    "NVIDIA A100-SXM4-40GB": ("a100", {"memory": 40 * GIB, "memory_bandwidth": 1.555e12}),
    "NVIDIA H100 80GB HBM3": ("h100", {}),
    "NVIDIA H200": ("h200", {}),
    "NVIDIA H200 141GB HBM3e": ("h200", {}),
    "NVIDIA B200": ("b200", {}),
    "NVIDIA GB200": ("gb200", {}),
    "NVIDIA GB300": ("gb300", {}),
    "TPU v4": ("tpu-v4", {}),
    "TPU v5 lite": ("tpu-v5e", {}),
    "TPU v5e": ("tpu-v5e", {}),
    "TPU v5": ("tpu-v5p", {}),
    "TPU v5p": ("tpu-v5p", {}),
    "TPU v6 lite": ("tpu-v6e", {}),
    "TPU v6e": ("tpu-v6e", {}),
    "TPU7x": ("tpu-v7x", {}),
    "TPU v7x": ("tpu-v7x", {}),
}
