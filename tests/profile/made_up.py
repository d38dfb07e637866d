"""One FSDP layer, with the HLO and the profile that a GPU or a TPU would give for it. Times are in milliseconds."""

import inspect

import jax
import jax.numpy as jnp

from benchmarks.xplanes import XEvent, host, kernel, plane, programs
from tests.cases.arrays import abstract, make_mesh

SIDE = 8192


def layer(x, up, down):
    h = x @ up
    h = jnp.tanh(h)
    return h @ down


FIRST = inspect.getsourcelines(layer)[1]
UP, TANH, DOWN = FIRST + 1, FIRST + 2, FIRST + 3


def arguments(rows=SIDE, mesh=None):
    mesh = mesh or make_mesh(fsdp=8)
    shapes = (mesh.size * rows, SIDE), (SIDE, SIDE), (SIDE, SIDE)
    specs = ("fsdp",), (), ("fsdp",)
    return [abstract(mesh, shape, *spec, dtype=jnp.bfloat16) for shape, spec in zip(shapes, specs)]


def step():
    return jax.jit(layer, out_shardings=arguments()[0].sharding)


def hlo(platform, name="jit_layer", activation="tanh", moved=0):
    whole, part = (
        f"bf16[{rows},{SIDE}]{{1,0{':T(8,128)' * (platform == 'tpu')}}}" for rows in (SIDE, SIDE // 8)
    )
    mark = ', frontend_attributes={fingerprint_before_lhs="0"}' * (platform == "gpu")

    def at(primitive, line):
        place = f'source_file="/cluster/made_up.py" source_line={line + moved}'
        return f'metadata={{op_name="jit(layer)/jit(main)/{primitive}" {place}}}'

    sums = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    groups = "channel_id=1, replica_groups={{0,1,2,3,4,5,6,7}}, use_global_device_ids=true, dimensions={0}"
    return f"""HloModule {name}, is_scheduled=true, num_partitions=8{mark}
fused {{
  p = {whole} parameter(0)
  ROOT t = {whole} {activation}(p), {at(activation, TANH)}
}}
ENTRY main_spmd {{
  x = {whole} parameter(0)
  up = {whole} parameter(1)
  down = {part} parameter(2)
  all-gather-start.7 = ({part}, {whole}) all-gather-start(down), {groups}, {at("dot_general", DOWN)}
  dot.1 = {whole} dot(x, up), {sums}, {at("dot_general", UP)}
  fusion.2 = {whole} fusion(dot.1), kind=kLoop, calls=fused
  all-gather-done.7 = {whole} all-gather-done(all-gather-start.7), {at("dot_general", DOWN)}
  dot.3 = {whole} dot(fusion.2, all-gather-done.7), {sums}, {at("dot_general", DOWN)}
  ROOT copy.4 = {whole} copy(dot.3)
}}"""


def schedule(gather=5.0, dot=2.0, tanh=1.0, copy=0.25, gap=0.0):
    """The start and the length of each op. The gather runs beside the first two, and the second matmul waits for it."""
    second = max(gather, dot + tanh)
    return {
        "all-gather-start.7": (0, gather), "dot.1": (0, dot), "fusion.2": (dot, tanh), "dot.3": (second, dot),
        "copy.4": (second + dot + gap, copy),
    }  # fmt: skip


def gpu_plane(number, calls, period=20, since=0, kind="NVIDIA H100 80GB HBM3"):
    events = [
        kernel(op, n * period + at, length)
        for n, call in enumerate(calls)
        for op, (at, length) in call.items()
    ]
    streams = {"Stream #1(Compute)": [], "Stream #2": []}
    for event in (event for event in events if event.start >= since):
        streams["Stream #2" if "gather" in event.name else "Stream #1(Compute)"].append(event)
    return plane(f"/device:GPU:{number}", streams, {"gpu_device_name": kind})


def tpu_plane(number, calls, period=20, has_async_line=True):
    """The core starts the gather in 2 µs, and later waits in the op that ends it."""
    lines = {"XLA Modules": [], "XLA Ops": [], "Async XLA Ops": []}
    for n, call in enumerate(calls):
        base, free, second = n * period, sum(call["fusion.2"]), call["dot.3"][0]
        core = call | {"all-gather-start.7": (-0.002, 0.002), "all-gather-done.7": (free, second - free)}
        lines["XLA Modules"].append(XEvent("jit_layer(1)", base, sum(call["copy.4"]) + 0.002))
        for op, (at, length) in sorted(core.items(), key=lambda item: item[1]):
            lines["XLA Ops"].append(
                XEvent(f"%{op} = bf16[] op()", base + at + 0.002, length, {}, {"program_id": 1})
            )
        if has_async_line:
            span = XEvent(
                "%all-gather-start.7 = bf16[] op()", base, second + 0.002, {"hlo_op": "all-gather-done.7"}
            )
            lines["Async XLA Ops"].append(span)
    return plane(f"/device:TPU:{number}", lines, {"device_type_string": "TPU v5 Lite"})


def write(folder, platform, calls=None, module=None, name="worker-0", more=b""):
    calls = calls or [schedule()] * 4
    # A real TPU has its asynchronous line on the first device alone.
    planes = (
        gpu_plane(n, calls) if platform == "gpu" else tpu_plane(n, calls, has_async_line=n == 0)
        for n in range(8)
    )
    path = folder / f"{name}.xplane.pb"
    path.write_bytes(programs(module or hlo(platform)) + b"".join(planes) + host(name) + more)
    return path
