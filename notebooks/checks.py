"""The workshop's checks, in its order. Each asks the real compiler, and none holds an answer."""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import llama
import numpy as np
from grading import (
    NotYet,
    cost,
    draw,
    graded,
    input_bytes,
    kind_of,
    require,
    require_no_problem,
    require_only,
    require_same_results,
    sent,
    size_text,
)
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import shardviz as sv


def _abstract(shape: Sequence[Any], mesh: Mesh, spec: PartitionSpec) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float32, sharding=NamedSharding(mesh, spec))


def _show_signature(report: sv.Report) -> None:
    draw([*report.program.inputs, *report.program.outputs])


def _placed(array: np.ndarray, mesh: Mesh, spec: PartitionSpec) -> jax.Array:
    """Places the array and draws it. The usual mistakes get plainer words than JAX's."""
    require(
        len(spec) <= array.ndim,
        f"The spec has {len(spec)} entries, one for each dimension, but the array has {array.ndim}. To split one "
        'dimension over two axes, put them in a tuple: ("data", "model") is one entry.',
    )
    placed = jax.device_put(array, NamedSharding(mesh, spec))
    draw(placed)
    return placed


@graded
def tiles(mesh: Mesh, spec: PartitionSpec, shape: tuple[int, int]) -> str:
    """Every device holds a tile of this shape, of a 16 × 32 array."""
    array = _placed(np.zeros((16, 32), np.float32), mesh, spec)
    held = array.addressable_shards[0].data.shape
    require(held == shape, f"Each device holds a tile of {held}, and the goal is {shape}.")
    return f"Each device holds a tile of {held}."


@graded
def rows_of_device_one(mesh: Mesh, spec: PartitionSpec) -> str:
    array = _placed(np.arange(16), mesh, spec)
    [rows] = [shard.data.tolist() for shard in array.addressable_shards if shard.device.id == 1]
    require(rows == [4, 5], f"Device 1 holds {rows[0]} to {rows[-1]}, and the goal is 4 and 5.")
    return "The first axis in the tuple takes the large steps."


def _require_result(
    function: Callable[..., jax.Array], args: Sequence[jax.Array], spec: PartitionSpec, values: np.ndarray
) -> None:
    """Runs the function, so that a type error reaches the learner in JAX's own words."""
    result = jax.jit(function)(*args)
    require(
        result.shape == values.shape and np.allclose(result, values, atol=1e-5),
        "It runs, but the numbers are not the right ones.",
    )
    require(
        result.sharding.is_equivalent_to(NamedSharding(result.sharding.mesh, spec), result.ndim),
        f"It runs, but the result is {jax.typeof(result)}, which is not the split that was asked for.",
    )


@graded
def product_split_by_rows(project: Callable[..., jax.Array], x: jax.Array, w: jax.Array) -> str:
    _require_result(project, (x, w), PartitionSpec("data"), np.asarray(x) @ np.asarray(w))
    report = sv.explore(project, x, w)
    require_only(report, "all-reduce", "reduce-scatter")
    return f"The devices along `model` add up their partial sums. {cost(report)}"


@graded
def sum_split_by_rows(symmetrize: Callable[..., jax.Array], a: jax.Array, b: jax.Array) -> str:
    _require_result(symmetrize, (a, b), a.sharding.spec, np.asarray(a) + np.asarray(b).T)
    report = sv.explore(symmetrize, a, b)
    require_only(report, "all-to-all")
    return f"The devices trade parts of their tiles. {cost(report)}"


@functools.cache
def _matmul(mesh: Mesh, x: PartitionSpec, w: PartitionSpec, out_sharding: PartitionSpec) -> sv.Report:
    """Compiled once, however many guesses it takes."""

    def matmul(x: jax.Array, w: jax.Array) -> jax.Array:
        return jnp.matmul(x, w, out_sharding=NamedSharding(mesh, out_sharding))

    return sv.explore(matmul, _abstract((256, 64), mesh, x), _abstract((64, 128), mesh, w))


@graded
def prediction(
    guess: str, mesh: Mesh, *, x: PartitionSpec, w: PartitionSpec, out_sharding: PartitionSpec
) -> str:
    """`guess` is the collective that a matmul with these specs needs, or "nothing"."""
    choices = ("nothing", "all-gather", "all-reduce", "reduce-scatter", "all-to-all")
    require(guess in choices, f"Make a guess: {', '.join(map(repr, choices))}.")
    report = _matmul(mesh, x, w, out_sharding)
    _show_signature(report)
    needed = {kind_of(collective) for collective in report.collectives} or {"nothing"}
    require(
        (guess, needed) != ("all-reduce", {"reduce-scatter"}),
        "An all-reduce would do, but it gives each device the whole total. How much of it does a device keep?",
    )
    require(
        needed == {guess},
        f"What this needs is not {guess!r}. Pick a device in the picture. "
        "What does it need for its tile of the result, and what does it have?",
    )
    # The line would be one of this file, which the learner does not see.
    reasons = re.sub(r" on line \d+", "", " ".join(collective.reason for collective in report.collectives))
    return f"{reasons or 'Each device has what it needs.'} Each device sends {size_text(sent(report))}."


@graded
def split_weights_without_gather(mlp: Callable[..., jax.Array], *args: jax.Array) -> str:
    report = sv.explore(mlp, *args)
    _show_signature(report)
    for name in ("up", "down"):
        copies = report.memory[name].replication or 0
        require(copies <= 2, f"{copies} devices hold each tile of `{name}`. Split it at least four ways.")
    require_only(report, "all-reduce")
    count = len(report.collectives)
    require(count <= 1, f"There are {count} all-reduces, and one is enough.")
    [x, *_], [result] = report.program.inputs, report.program.outputs
    require(
        all(collective.bytes <= (x.bytes() or 0) for collective in report.collectives),
        f"The sum is over the wide hidden layer, and can be over the narrow result, {result.written}. {cost(report)}",
    )
    return f"Nothing is gathered. {cost(report)}"


@graded
def inputs_split_from_behind(report: sv.Report) -> str:
    _show_signature(report)
    for name, goal in (("x", 'P("data")'), ("w", 'P(None, "model")')):
        value = report.memory[name].value
        require(str(value.sharding) == goal, f"`{name}` is {value.written}, and the goal is {goal}.")
    return report.why("w")["model"].headline


@graded
def no_conflict(report: sv.Report) -> str:
    require_only(report)
    for array in report.memory.inputs:
        require((array.replication or 0) < 8, f"Nothing moves, but every device holds all of `{array.name}`.")
    return "The operands agree, and nothing moves."


@graded
def mean_of_all(mean: Callable[[jax.Array], jax.Array], mesh: Mesh) -> str:
    values = np.random.default_rng(0).exponential(size=(32, 32)).astype(np.float32)
    array = jax.device_put(values, NamedSharding(mesh, PartitionSpec("data", "model")))
    _require_result(mean, (array,), PartitionSpec(), values.mean())
    report = sv.explore(mean, array)
    require(
        all(collective.bytes <= values.itemsize * mesh.size for collective in report.collectives),
        "The mean is right, but the devices send arrays. Let each reduce its tile to one number first.",
    )
    return "Every device has the mean, and only single numbers move."


@graded
def pass_that_adds_all_reduce(report: sv.Report, name: str) -> str:
    changed = [step for step in report.steps if step.changed]
    require(name in [step.name for step in changed], f"No pass named {name!r} changed this program.")
    first = next(step for step in changed if any(op.kind == "all-reduce" for op in step.program.ops))
    named = next(step for step in changed if step.name == name)
    when = "later" if changed.index(named) < changed.index(first) else "earlier"
    require(named is first, f"{name}: {named.summary}. The all-reduce comes {when}.")
    return f"{name}: {first.summary}."


@graded
def all_reduce_in_shardy(steps: Sequence[sv.Step]) -> str:
    require(steps, "Name at least one pass.")
    require(not steps[-1].error, f"{steps[-1].name} failed: {steps[-1].error}")
    done = "; ".join(f"{step.name}: {step.summary}" for step in steps)
    kinds = [op.kind for op in steps[-1].program.ops]
    require("sdy.all_reduce" in kinds, f"There is no sdy.all_reduce. {done}.")
    require("sdy.reshard" not in kinds, f"There are needless reshards. {done}.")
    names = [step.name for step in steps]
    require(
        "sdy-close-shardings" in names, "The shardings are still open, so a later pass could change them."
    )
    closing = names.index("sdy-close-shardings")
    require(
        any("propagate" in name for name in names[:closing]),
        "The shardings are closed before propagation, which may then add no axis to any of them.",
    )
    require(
        not any("reshards" in name for name in names[:closing]),
        "The collectives are written while the shardings are still open. Close them first.",
    )
    return f"{done}."


@graded
def sharding_crosses_loop(steps: Sequence[sv.Step]) -> str:
    require(steps, "Name at least one pass.")
    require(not steps[-1].error, f"{steps[-1].name} failed: {steps[-1].error}")
    [result] = steps[-1].program.outputs
    require(result.sharding and result.sharding.axes, f"The result is {result.written}: no axis reached it.")
    return f"The result is {result.written}."


@graded
def tensor_parallel(report: sv.Report) -> str:
    for array in report.memory.inputs:
        if any(layer in array.name for layer in ("attention", "up", "down")):
            require((array.replication or 0) <= 2, f"`{array.name}` is not split four ways.")
    require_only(report, "all-reduce")
    for array in report.memory.inputs:
        if "attention" in array.name and "out" not in array.name:
            _, _, head_size = array.value.sharding.shard_shape(array.value.shape)
            require(
                head_size == array.value.shape[2],
                f"Each device has a part of every head, so the attention's scores must be summed too. {cost(report)}",
            )
    require_no_problem(report)
    return f"Each device has whole heads, and there are only all-reduces. {cost(report)}"


@graded
def fully_sharded(report: sv.Report) -> str:
    for array in report.memory.inputs:
        require(array.replication == 1, f"{array.replication} devices hold each tile of `{array.name}`.")
    require_no_problem(report)
    require_only(report, "all-gather", "all-reduce", "reduce-scatter")
    return f"No array is held twice. {cost(report)}"


@graded
def cured(
    patient: sv.Report, treated: sv.Report, halves_peak: bool = False, moves_nothing: bool = False
) -> str:
    """The problem is gone at no cost in input memory, and the results are the patient's."""
    require_no_problem(treated)
    before, after = input_bytes(patient), input_bytes(treated)
    require(after <= before, f"The finding is gone, but a device's inputs grew by {after - before:,} bytes.")
    require_same_results(patient, treated)
    old, new = patient.memory.peak or 0, treated.memory.peak or 0
    costs = (
        f"The peak goes from {size_text(old)} to {size_text(new)}, and what a device sends from "
        f"{size_text(sent(patient))} to {size_text(sent(treated))}."
    )
    require(not halves_peak or 2 * new <= old, f"{costs} The peak can be less than half.")
    require(not moves_nothing or not sent(treated), f"{costs} Nothing needs to move.")
    return f"The finding is gone, and running it gives the right results. {costs}"


@graded
def same_product(patient: sv.Report, treated: sv.Report, operands: Sequence[jax.Array]) -> str:
    """The result is that of a plain matmul, for about the patient's arithmetic. Running it decides, not a finding."""
    require_same_results((jnp.matmul, operands), treated)
    work = treated.estimate.flops / patient.estimate.flops
    require(
        work < 1.5,
        f"The result is right, but each device does {work:.0f} times the arithmetic. "
        "Multiply the tiles first, and combine the products.",
    )
    return f"Running it gives the right result on every device. {cost(treated)}"


@graded
def fits(report: sv.Report) -> str:
    """The whole model trains on the whole batch, within the device's memory."""
    memory, estimate = report.memory, report.estimate
    require(
        memory.capacity and memory.peak,
        "There is no capacity or no peak. Run the notebook's first cell again.",
    )
    tokens = math.prod(memory["batch"].value.shape) // jax.device_count()
    require(tokens >= llama.TOKENS, f"Each device has {tokens:,} tokens, and the batch has {llama.TOKENS:,}.")
    weights = sum(math.prod(a.value.shape) for a in memory.inputs if a.name.startswith("state['weights']"))
    # A multiply and an add for each weight and token, once forward and twice backward. The embedding needs less.
    require(
        estimate.flops > 5.5 * weights * tokens, "This does less arithmetic than training the model takes."
    )
    held: Counter[str] = Counter()
    for buffer in memory.at_peak:
        held[buffer.kind] += buffer.bytes
    parts = ", ".join(f"{kind} {size_text(size)}" for kind, size in held.most_common(3))
    peak = f"The peak is {size_text(memory.peak)} of {size_text(memory.capacity)}: {parts}."
    require(memory.fits, peak)
    return f"{peak} A step takes an estimated {estimate.seconds:.1f} s."


@graded
def smallest_batch(explore: Callable[[int], sv.Report], tokens: int) -> str:
    """Compute takes longer than communication with this many tokens, and not with 256 fewer."""

    def ratio(count: int) -> float:
        estimate = explore(count).estimate
        return estimate.compute / estimate.communication

    require(tokens % 256 == 0 and 256 < tokens <= 8192, "Choose a multiple of 256, from 512 to 8,192.")
    here = ratio(tokens)
    found = f"With {tokens:,} tokens, compute takes {here:.2f} times as long as communication"
    require(here > 1, f"{found}.")
    below = ratio(tokens - 256)
    require(below <= 1, f"{found}, but a smaller batch would do: {below:.2f} times with {tokens - 256:,}.")
    return f"{found}, and {below:.2f} times with {tokens - 256:,}."


@graded
def faster_hardware(report: sv.Report, hardware: sv.Hardware) -> str:
    """At most two figures are doubled, and the step is a quarter faster."""
    figures = ("flops", "memory_bandwidth", "link_bandwidth", "network_bandwidth")
    factors = {name: getattr(hardware, name) / getattr(report.hardware, name) for name in figures}
    changed = [factor for factor in factors.values() if factor != 1]
    require(
        0 < len(changed) <= 2 and max(changed) <= 2,
        "Change two of the four figures, to at most their double.",
    )
    before, after = report.estimate.seconds, report.on(hardware).estimate.seconds
    times = f"The estimated step goes from {before:.2f} s to {after:.2f} s."
    require(before >= 1.25 * after, times)
    return times


@graded
def job_fits(job: sv.DryRun) -> str:
    require(not job.error, f"The script ended early. {job.error}")
    peak = f"Its peak is {size_text(job.peak)} on each device"
    require(bool(job.main.memory.fits), f"{peak}, which does not fit.")
    return f"{peak}, which fits."


@graded
def independent_masks(dropout: Callable[..., jax.Array], mesh: Mesh) -> str:
    ones = jax.device_put(np.ones((2, 4096), np.float32), NamedSharding(mesh, PartitionSpec("data")))
    keys = jax.random.key(0), jax.random.key(1)
    masks, other_masks = (np.asarray(dropout(key, ones)) != 0 for key in keys)
    print(*("".join("#" if kept else "." for kept in mask[:64]) for mask in masks), sep="\n")
    require((masks[0] != masks[1]).any(), "Both halves of the batch get the same mask.")
    require((masks != other_masks).any(axis=1).all(), "Another key gives the same masks. Start from `key`.")
    require(all(0.45 < mask.mean() < 0.55 for mask in masks), "Each mask should keep half of its elements.")
    # Two independent masks agree on half of their elements, however one is shifted or reversed.
    first, second = 2.0 * masks - 1
    spectra = np.fft.rfft(first), np.fft.rfft(second)
    overlaps = [np.fft.irfft(spectra[0] * other) / first.size for other in (spectra[1], spectra[1].conj())]
    require(
        np.abs(overlaps).max() < 0.09,
        "The masks differ, but one follows from the other: they are drawn from one key. Give each half its own.",
    )
    require_only(sv.explore(dropout, keys[0], ones))
    return "Each half has a mask of its own, and nothing moves."


@graded
def batch_size(size: str, mesh: Mesh) -> str:
    """A program that is exported with this symbolic size, split over all devices, takes 8 and 24 rows."""
    spec = PartitionSpec(mesh.axis_names)
    batch = _abstract(jax.export.symbolic_shape(f"{size}, 64"), mesh, spec)
    exported = jax.export.export(jax.jit(jnp.tanh))(batch)
    for rows in (8, 24):
        try:
            sv.explore(exported, _abstract((rows, 64), mesh, spec))
        except (sv.ShardvizError, ValueError):
            raise NotYet(f"It exports, but then refuses a batch of {rows}.") from None
    return "One export serves both batches."


@graded
def narrow_cut(model: Callable[..., Any], meshes: Mapping[str, Mesh], *args: Any) -> str:
    require(len(set(meshes.values())) > 1, "All stages are on one mesh, so the other one is idle.")
    program = sv.assign_stages(model, meshes, *args)
    moves = [op for op in program.ops if op.kind in ("ifrt.CopyArrays", "ifrt.Reshard")]
    moved = [value for op in moves for value in op.results if value.dtype != "control"]
    size = sum(value.bytes() * value.sharding.mesh.size for value in moved)
    crossing = f"{size_text(size)} cross between the meshes: {', '.join(value.written for value in moved)}."
    require(size <= 8192, crossing)
    return crossing


@graded
def oldest_target(report: sv.Report, minor: int) -> str:
    """StableHLO 1.`minor`.0 holds the program, and the version before it does not."""
    sv.serialize(report, stablehlo=f"1.{minor}.0", sdy="0.0.1")
    older = f"1.{minor - 1}.0"
    try:
        sv.serialize(report, stablehlo=older, sdy="0.0.1")
    except sv.ShardvizError:
        return f"1.{minor}.0 holds it, and {older} does not."
    raise NotYet(f"1.{minor}.0 holds it, but so does {older}.")
