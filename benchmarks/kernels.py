"""The prices of single kernels and collectives, against the measurements that they are fitted to.

Those are other people's, and are read from the folder that SHARDVIZ_CORPUS names. docs/trust.md has the results.
"""

import csv
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median

import shardviz as sv
from shardviz._analysis.cost.network import Network
from shardviz._analysis.cost.op_costs import MatmulShape
from shardviz._analysis.cost.roofline import Load, launch_seconds, roofline
from shardviz._analysis.cost.step import StepCost
from shardviz._analysis.cost.wire import ring_bytes
from shardviz._compile.placement import Placement
from shardviz._parse.attributes.operations import Precision
from shardviz._report.core import core_of

from .measure import Figure

# What was measured, our seconds, and theirs.
Timed = tuple[str, float, float]
_CHIPS = {
    "sm_90": "h100", "nvidia_h100_80gb_hbm3": "h100", "sm_100_B200": "b200", "nvidia_b200": "b200",
    "sm_100_GB200": "gb200", "sm_103": "gb300",
    "tpu_v5_lite": "tpu-v5e", "tpu_v5": "tpu-v5p", "tpu_v6_lite": "tpu-v6e", "tpu7x": "tpu-v7x",
}  # fmt: skip
_TRACES = {
    "maxtext_h100_4": sv.Hardware("h100"),
    "pax_a100_4": sv.Hardware("a100", memory=40 * 2**30, memory_bandwidth=1.555e12),
}
# Splash attention computes whole blocks. Tuned kernels have blocks of about this side.
_TPU_BLOCK = 2048


def _rows(*path: str) -> list[dict[str, str]]:
    with Path(os.environ["SHARDVIZ_CORPUS"], *path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _sizes(written: str) -> list[int]:
    """The shape in such as `bf16[8,128]`."""
    return [int(size) for size in re.findall(r"\d+", written.partition("[")[2])]


def _seconds(
    chip: str, size: int, flops: int = 0, shape: MatmulShape | None = None, dtype: str = "bf16"
) -> float:
    load, hardware = Load(size, 0, flops, Precision("default", dtype), shape), sv.Hardware(chip)
    return max(roofline(load, hardware)) + launch_seconds(load, hardware)


def matmuls() -> Iterator[Timed]:
    """The table's fp8 figures for H100 are above that chip's peak, so they are left out."""
    widths = {
        "bf16xbf16->bf16": ("bf16", 2, 2),
        "f32xf32->f32": ("f32", 4, 4),
        "f8e4m3fnxf8e4m3fn->bf16": ("f8", 1, 2),
    }
    for row in _rows("measurements", "xla_matmuls.csv"):
        if (chip := _CHIPS.get(row["device"])) and row["dtypes"] in widths:
            (dtype, read, written), (b, m, n, k) = widths[row["dtypes"]], (int(row[key]) for key in "bmnk")
            flops, size = 2 * b * m * n * k, b * (read * k * (m + n) + written * m * n)
            if (chip, dtype) != ("h100", "f8"):
                ours = _seconds(chip, size, flops, MatmulShape("dense", m, n, k), dtype)
                yield f"matmuls in {dtype}, {chip}", ours, flops / float(row["tflops"]) / 1e12
    for row in _rows("measurements", "v7x_matmul.csv"):
        n = int(row["m=n=k"])
        ours = _seconds("tpu-v7x", 6 * n * n, 2 * n**3, MatmulShape("dense", n, n, n))
        yield "matmuls in bf16, tpu-v7x", ours, 2 * n**3 / float(row["bf16_tflops_per_device"]) / 1e12


def copies() -> Iterator[Timed]:
    for row in _rows("measurements", "v7x_hbm.csv"):
        size = 2 * int(row["bytes"])
        yield "copies, tpu-v7x", _seconds("tpu-v7x", size), size / float(row["GBps_per_device"]) / 1e9


def _attention(
    chip: str, queries: list[int], keys: int, values: int, is_causal: bool, is_gradient: bool
) -> float:
    """Our seconds for queries of [batch, tokens, heads, width], and values of that width."""
    block = min(keys, _TPU_BLOCK) if chip.startswith("tpu") else 1
    seen, width = (keys + block) // 2 if is_causal else keys, queries[-1]
    flops = 2 * math.prod(queries[:-1]) * seen * (3 * width + 2 * values if is_gradient else width + values)
    shape = MatmulShape("attention gradient" if is_gradient else "attention", columns=seen, depth=width)
    return _seconds(chip, 8 * math.prod(queries), flops, shape)


def attention() -> Iterator[Timed]:
    for row in _rows("measurements", "tokamax_attention.csv"):
        is_plain = row["q"].startswith("bf16") and row["other_mask"] == row["bias"] == "False"
        if "mosaic" in row["kernel"] and is_plain and row["ms"]:
            chip, is_gradient = _CHIPS[row["device"]], row["kernel"].endswith("vjp")
            sizes = _sizes(row["q"]), _sizes(row["k"])[-3], _sizes(row["v"])[-1]
            ours = _attention(chip, *sizes, row["causal"] == "True", is_gradient)
            yield f"Tokamax's attention{' gradient' * is_gradient}, {chip}", ours, float(row["ms"]) / 1e3
    for row in _rows("measurements", "attention_h100_axlearn.csv"):
        given = dict(re.findall(r"(\w+)=([\w-]+)", f"{row['fixed']},{row['varied']}"))
        if given["is_decode"] == "False" and given["sw_sz"] == "-1":
            queries = [int(given[key]) for key in ("bs", "seq_len", "num_heads", "per_head_dim")]
            ours = _attention("h100", queries, queries[1], queries[3], True, False)
            yield "cuDNN's attention, h100", ours, float(row["cudnn_ms"]) / 1e3


def grouped_matmuls() -> Iterator[Timed]:
    for row in _rows("measurements", "tokamax_ragged_dot.csv"):
        if "mosaic" in row["kernel"] and row["lhs"].startswith("bf16") and row["rhs"].startswith("bf16"):
            chip, rows, other = _CHIPS[row["device"]], _sizes(row["lhs"]), _sizes(row["rhs"])
            flops = 2 * math.prod(rows) * (math.prod(other[1:]) // rows[1] if len(other) == 3 else other[1])
            ours = _seconds(chip, 2 * (math.prod(rows) + math.prod(other)), flops, MatmulShape("grouped"))
            yield f"grouped matmuls, {chip}", ours, float(row["ms"]) / 1e3


def _collective(hardware: sv.Hardware, kind: str, size: int, members: int) -> float:
    """Our seconds for one group. `size` is that of the whole array."""
    network = Network(hardware, Placement.of(sv.Mesh((("x", members),)), hardware))
    route = network.route(kind, (tuple(range(members)),))
    sent = ring_bytes(kind, size / members if kind == "reduce-scatter" else size, members)
    return route.latency + sent / route.bandwidth


def collectives() -> Iterator[Timed]:
    for row in _rows("measurements", "xla_collectives.csv"):
        if (chip := _CHIPS.get(row["device"])) and row["group_size"] and row["bytes_per_s"]:
            kind, members = row["op"], int(row["group_size"])
            size = int(row["result_elements"]) * {"F32": 4, "BF16": 2}[row["dtype"]]
            size *= members if kind == "reduce-scatter" else 1
            what = f"collectives {'above' if size > 2**20 else 'up to'} 1 MiB, {chip}"
            yield what, _collective(sv.Hardware(chip), kind, size, members), size / float(row["bytes_per_s"])
    for row in _rows("measurements", "nccl_across_hosts.csv"):
        hardware = sv.Hardware(row["hardware"], devices_per_host=int(row["per_host"]))
        ours = _collective(hardware, row["op"], int(row["bytes"]), int(row["devices"]))
        yield f"collectives across hosts, {hardware.name}", ours, float(row["us"]) / 1e6


def traces() -> Iterator[tuple[str, StepCost, dict[str, float]]]:
    """Each of the two traces: its name, its estimate, and the measured seconds of one run of each op."""
    for name, hardware in _TRACES.items():
        module = Path(os.environ["SHARDVIZ_CORPUS"], "profiles", name, "optimized.hlo.pb.gz")
        step = core_of(sv.explore(module).on(hardware)).analysis.cost
        assert step
        rows = _rows("profiles", name, "op_times.csv")
        yield name, step, {row["hlo_op"]: float(row["median_us"]) / 1e6 for row in rows}


def traced_kernels() -> Iterator[Timed]:
    """Each kernel of the two traces. The time of a collective there includes waiting for the slowest device."""
    for name, step, measured in traces():
        step.schedule_of(step.work.graph.entry)
        for kernel, demand in step.demands.items():
            if demand.seconds and kernel in step.by_kernel and kernel.op.name in measured:
                what = f"{'matmuls' if kernel.load.matmul_flops else 'other kernels'} in the trace {name}"
                yield what, demand.seconds, measured[kernel.op.name]


def median_errors(timed: Iterable[Timed]) -> Iterator[Figure]:
    """A figure for each thing that was measured."""
    errors = defaultdict(list)
    for what, ours, theirs in timed:
        errors[what].append(100 * (ours / theirs - 1))
    for what, each in errors.items():
        detail = f"of {len(each)}, from {min(each):+.0f}% to {max(each):+.0f}%, bias {median(each):+.0f}%"
        yield Figure(what, median(map(abs, each)), "% off in the median", 35, detail=detail)


GROUPS = matmuls, copies, attention, grouped_matmuls, collectives, traced_kernels


def figures() -> Iterator[Figure]:
    if "SHARDVIZ_CORPUS" not in os.environ:
        print("skip the kernels: SHARDVIZ_CORPUS is not set")
        return
    for group in GROUPS:
        yield from median_errors(group())
