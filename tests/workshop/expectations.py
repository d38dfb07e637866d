"""What must hold in the notebooks, beyond their own solutions."""

# By exercise: some text of the solution, and each thing that a learner might write in its place, with what the
# check then says.
NEAR_MISSES = {
    "strips": ('P(None, ("data", "model"))', {
        'P(None, ("model", "model"))': "Trying it gave",
        'P(None, "data", "model")': "put them in a tuple",
        'P("data", "model")': "a tile of (8, 8)",
        'P(("data", "model"))': "a tile of (2, 32)",
        "P()": "a tile of (16, 32)",
    }),
    "who-holds-what": ('("model", "data")', {
        '"model"': "holds 4 to 7", '"data"': "holds 0 to 7", '"model", "data"': "put them in a tuple"
    }),
    "apply-patch": ("""'"embed": None', '"embed": "fsdp"'""", {
        """'"layers": None', '"layers": "fsdp"'""": "ended early"
    }),
    "mesh-shape": ("(4, 2)", {"(2, 4)": "a tile of (8, 8)", "(1, 8)": "a tile of (16, 4)"}),
    "out-sharding": ('w, out_sharding=P("data")', {
        "w, out_sharding=P()": "the result is float32[256,128]",
        'w, out_sharding=P("data", "model")': "the result is float32[256@data,128@model]",
        'w, out_sharding=P("data", "data")': "Trying it gave",
        '2 * w, out_sharding=P("data")': "not the right ones",
    }),
    "reshard": ('jax.reshard(b.T, P("model"))', {
        "jax.reshard(b.T, P())": "adds this all-gather",
        'jax.reshard(b, P("model")).T': "illegally sharded result",
        'jax.reshard(b.T, P("data"))': "incompatible shardings",
        "b": "not the right ones",
    }),
    "split-contraction": ('"all-reduce"', {
        '"all-gather"': "is not 'all-gather'", '"nothing"': "is not", '"all-to-all"': "is not",
        '"reduce-scatter"': "is not 'reduce-scatter'", '"psum"': "Make a guess",
    }),
    "split-total": ('"reduce-scatter"', {
        '"all-reduce"': "An all-reduce would do", '"all-to-all"': "is not", '"nothing"': "is not"
    }),
    "one-axis-twice": ('"all-gather"', {'"nothing"': "is not", '"all-reduce"': "is not", '"all-to-all"': "is not"}),
    "replicated-input": ('"nothing"', {'"all-to-all"': "is not", '"all-gather"': "is not", '"all-reduce"': "is not"}),
    "gather-nothing": ('P(None, "model")), normal((256, 64), P("model")', {
        'P(None, "model")), normal((256, 64), P()': "8 devices hold each tile of `down`",
        'P("data")), normal((256, 64), P("data")': "4 devices hold each tile of `up`",
        'P(None, "data")), normal((256, 64), P("data")': "illegally sharded result",
        'P("model")), normal((256, 64), P(None, "model")': "all-gather",
        'P("model")), normal((256, 64), P("model")': "2 all-reduces",
        'P("model")), normal((256, 64), P(None, "model"))\nmlp = lambda x, up, down: (jnp.tanh(x @ up) @ down':
            "wide hidden layer",
        'P("data", "model")), normal((256, 64), P("model")': "all-gather",
    }),
    "constraint": ('P("data", "model")', {
        'P("data")': "`w` is f32[64, 128]", 'P(None, "model")': "`x` is", 'P("model", "data")': "`x` is"
    }),
    "conflict": ('P(None, "model")', {
        "P()": "every device holds all of `b`",
        'P("model")': "The transpose of `b` is",
        'P(None, "data")': "The compiler adds",
    }),
    "mean-by-hand": ('pmean(tile.mean(), ("data", "model"))', {
        'pmean(tile.mean(), "model")': "varying over {data}",
        'psum(tile.mean(), ("data", "model"))': "not the right ones",
        'pmean(tile, ("data", "model"))': "not the right ones",
        'pmean(tile, ("data", "model")).mean()': "the devices send arrays",
    }),
    "data-flow-edges": ('"sdy-add-data-flow-edges", "sdy-basic-propagate"', {
        '"no-such-pass"': "failed",
        '"sdy-basic-propagate", "sdy-add-data-flow-edges"': "no axis reached it",
        '"sdy-add-data-flow-edges"': "no axis reached it",
        "": "at least one pass",
    }),
    "find-the-pass": ("spmd-partitioning", {
        "scheduling": "comes earlier", "shardy-xla": "comes later", "spmd": "No pass named"
    }),
    "own-pipeline": ("sv.run_passes(report, passes)", {
        "sv.run_passes(report, passes[:2])": "no sdy.all_reduce",
        "sv.run_passes(report, passes[::2])": "still open",
        "sv.run_passes(report, [passes[i] for i in (1, 0, 2)])": "closed before propagation",
        "sv.run_passes(report, [passes[i] for i in (0, 2, 1)])": "Close them first",
        "sv.run_passes(report, passes[::-1])": "reshards",
    }),
    "attention": ("tensor.what_if(plan)", {
        "tensor": "not split four ways",
        "tensor.what_if({name: P('model') for name in plan})": "The compiler adds",
        "tensor.what_if({name: P(None, *spec) for name, spec in plan.items()})": "a part of every head",
    }),
    "fsdp": ("P(everywhere), \"params['up']\": P(None, everywhere)", {
        "P()": "8 devices hold each tile",
        "P(None, everywhere), \"params['up']\": P(everywhere)": "comes from the argument `params['embed']",
        "P('model')": "2 devices hold each tile",
    }),
    "silenced": ('P("data")', {
        "P(None, None)": "`gathered-op`", 'P(None, "model")': "`gathered-op`", 'P(None, "data")': "finds a problem"
    }),
    "moments": ('init_state, out_shardings=NamedSharding(auto, P("model"))', {
        "lambda w: init_state(2 * w), out_shardings=weights.sharding": "not the right ones",
        "init_state, out_shardings=NamedSharding(auto, P())": "can be less than half",
        "init_state, out_shardings=NamedSharding(auto, P('data'))": "can be less than half",
        "init_state, out_shardings=NamedSharding(auto, P(None, 'model'))": "sends from 0 KiB to 96 KiB",
        "init_state, out_shardings=NamedSharding(auto, P(('data', 'model')))": "Nothing needs to move",
    }),
    "scan": ('P(None, "model")', {
        "P()": "inputs grew", 'P(None, "data")': "inputs grew", 'P(("data", "model"))': "`loop-over-split-dimension`"
    }),
    "axis-order": ('P(("data", "model"))', {
        "P()": "inputs grew", 'P("data")': "inputs grew", 'P("data", "model")': "`operand-conflict`"
    }),
    "missing-sum": ('psum(x @ w, "model")', {
        'pmean(x @ w, "model")': "not the right ones",
        'pmax(x @ w, "model")': "not the right ones",
        'psum(x @ w, "data")': "hold different ones",
        'all_gather(x, "model", axis=1, tiled=True) @ jax.lax.all_gather(w, "model", tiled=True)':
            "The result is right, but each device does 4 times the arithmetic",
        'psum(x @ w, ("data", "model"))': "not the right ones",
    }),
    "make-it-fit": ('step, *llama.arguments(mesh, split=("host", "gpu"))', {
        'step, *llama.arguments(mesh, split="host")': "GiB: argument",
        'llama.training_step(), *llama.arguments(mesh, split=("host", "gpu"))': "GiB: saved",
        'llama.training_step(lambda x, w: x), *llama.arguments(mesh, ("host", "gpu"))': "less arithmetic",
        'llama.training_step(), *llama.arguments(mesh, ("host", "gpu"), tokens=128)': "has 128 tokens",
    }),
    "smallest-batch": ("1280", {"1024": "compute takes 0.", "1536": "a smaller batch would do", "1300": "multiple of 256"}),
    "upgrade": ('"link_bandwidth"', {
        '"flops"': "goes from", '"memory_bandwidth"': "goes from", '"link_bandwidth", "flops"': "Change two of the four"
    }),
    "dropout": ('key = jax.random.fold_in(key, jax.lax.axis_index("data"))', {
        'key = jax.random.fold_in(jax.random.key(0), jax.lax.axis_index("data"))': "Another key gives the same",
        "key = jax.random.fold_in(key, 1)": "the same mask",
        'return x * (jax.random.bernoulli(key, 0.5, x.shape) ^ (jax.lax.axis_index("data") == 1))': "from one key",
        'return x * jnp.roll(jax.random.bernoulli(key, 0.5, x.shape), jax.lax.axis_index("data"))': "from one key",
        'return x * jax.random.bernoulli(key, 0.48 + 0.04 * jax.lax.axis_index("data"), x.shape)': "from one key",
    }),
    "symbolic-size": ("8*b", {"16*b": "refuses a batch of 8", "4*b": "Trying it gave", "8": "refuses a batch of 24"}),
    "cut": ('"narrow": first, "head": second', {
        '"narrow": first, "head": first': "the other one is idle",
        '"narrow": second, "head": first': "KiB cross",
    }),
    "oldest-version": ("minor=9", {"minor=8": "cannot hold this program", "minor=10": "but so does"}),
}  # fmt: skip

# For the claims that JAX refuses something.
REFUSAL = """
def refusal(call):
    try:
        call()
    except Exception as error:
        return str(error)
    return ""
"""

# By notebook: what its prose says of the compiler, as expressions over its variables.
CLAIMS = {
    "00": [
        "[(f.kind, f.severity) for f in report.findings] == [('gathered-op', 'problem')]",
        "'top_k' in report.findings[0].message",
        "mesh.explicit_axes == mesh.axis_names and 'out_sharding' in report.why(top_k.operands[0])['data'].headline",
        "not fixed.findings and {c.kind for c in fixed.collectives} == {'all-reduce'}",
        "comparison['after'].verdict != 'different'",
        "on_gpus.memory.fits and on_gpus.estimate.utilization < 0.01 and on_gpus.estimate.exposed > 0",
    ],
    "01": [
        "mesh.explicit_axes == mesh.axis_names",
        "str(jax.typeof(arrays['rows'])) == 'float32[16@data,32]'",
    ],
    "02": [
        "not report.collectives and report.program.outputs[0].written == 'f32[256@data, 128@model]'",
        "'Contracting dimensions are sharded' in refusal(lambda: x @ w)",
        "'out sharding could not be resolved' in refusal(lambda: w[jax.device_put(np.arange(8), P('data'))])",
        "2 * scattered.estimate.wire_bytes == checks._matmul(mesh, P(None, 'model'), P('model'), P()).estimate.wire_bytes",
        "[(c.kind, c.is_reduce_scatter) for c in scattered.collectives] == [('all-reduce', True)]",
        "scattered.memory.at_peak[0].type.shape == (256, 128)",
    ],
    "03": [
        "{axis: chain.origin.name for axis, chain in report.why('skip').items()} == {'data': 'x', 'model': 'w'}",
        "[f.kind for f in conflict.findings] == ['operand-conflict']",
        "jax.sharding.Mesh(mesh.devices, mesh.axis_names).axis_types == mesh.axis_types",
        "'@' not in str(jax.typeof(jax.device_put(jnp.zeros(8), NamedSharding(mesh, P('data')))))",
        "[c.kind for c in manual.collectives] == ['all-reduce']",
        "'in_specs' in refusal(lambda: jax.shard_map(abs, mesh=(m := jax.make_mesh((8,), ('x',))), in_specs=P(), out_specs=P())(jax.device_put(jnp.zeros(8), NamedSharding(m, P('x')))))",
    ],
    "04": [
        "any(op.kind == 'sdy.data_flow_edge' for op in edges.program.ops)",
        "[str(v.sharding) for v in calls.program.outputs] == [str(v.sharding) for v in calls.program.inputs]",
        "(names := [s.name for s in calls.steps]).index('sdy-add-data-flow-edges') < names.index('sdy-flatten-call-graph')",
        "[[sum(op.kind == 'sdy.data_flow_edge' for op in s.program.ops) for s in run] for run in (early, late)] == [[0, 4], [2, 4]]",
        "len(changed) < len(report.steps) / 2",
        "[v.shape for v in sv.load(jax.jit(mlp).lower(*args).as_text()).values] == [v.shape for v in report.program.values]",
        "(16, 64) in [op.results[0].shape for op in changed[-1].program.entry.ops if op.kind == 'parameter']",
    ],
    "05": [
        "all(result.verdict in ('identical', 'rounding') for result in comparison.values())",
        "[c.kind for c in fsdp.collectives].count('all-gather') == len(jax.tree.leaves(params))",
        "not fsdp.findings",
        "all(array.replication == 1 for array in fsdp.memory.inputs)",
        "0.8 < fsdp.memory.peak / comparison['data'].report.memory.peak < 1.1",
        "whole.memory.peak / 4.5 < split.memory.peak < whole.memory.peak / 3",
        "not whole.findings and not split.findings and 'all-gather' in [c.kind for c in split.collectives]",
        "[f.kind for f in starved.findings] == ['larger-operand-moves']",
        "[{c.kind for c in r.collectives} for r in (comparison['data'].report, tensor)] == [{'all-reduce'}] * 2",
        "{c.axes for c in tensor.collectives} >= {('data',), ('model',)}",
        "max(comparison.values(), key=lambda result: result.report.memory.peak).report is tensor",
        "max(comparison.values(), key=lambda result: result.report.estimate.wire_bytes).report is tensor",
        "(heads := tensor.what_if({name: P('model') if 'out' in name else P(None, 'model') for name in plan})).memory.peak < tensor.memory.peak",
        "heads.estimate.wire_bytes > tensor.estimate.wire_bytes",
        "changed.estimate.wire_bytes > 2 * fsdp.estimate.wire_bytes",
        "0.9 < fsdp.estimate.wire_bytes / comparison['data'].report.estimate.wire_bytes < 1.1",
    ],
    "06": [
        "[f.kind for f in silenced.findings] == ['gathered-op']",
        "0.45 < sv.explore(network(P('data')), *arrays).estimate.flops / silenced.estimate.flops < 0.6",
        "jax.eval_shape(init_state, arrays[2])['mu'].sharding.spec == P('model', None)",
        "'0th dimension' in refusal(lambda: forward(arrays[0], normal((32, 64, 64), P('model'), explicit)))",
        "not moments.collectives",
        "[b.name for b in moments.memory.at_peak[:2]] == [v.name for v in moments.program.outputs[:2]]",
        "stacked.memory.peak > 32 * 64 * 64 * 4 and stacked.memory.at_peak[0].kind == 'gathered'",
        "stacked.what_if({'stack': P(None, 'model')}).memory.peak < stacked.memory.peak / 3",
        "[r.findings[0].kind for r in (moments, stacked, addition, projection)] == ['replicated-array', 'loop-over-split-dimension', 'operand-conflict', 'missing-reduction']",
        "stacked.what_if({'stack': P(None, 'model')}).collectives[0].traffic == stacked.collectives[0].traffic",
    ],
    "07": [
        "round(sum(a.value.bytes() for a in report.memory.inputs) / 12e9) == 69 and report.memory.fits is False",
        "serving.memory['cache'].bytes == 50 * 2**30 and serving.memory.fits is False",
        "held['argument'] > 9 * 80 * 2**30 and not held['gathered']",
        "held['output'] < sum(array.bytes for array in report.memory.outputs) > 0.99 * held['argument']",
        "sum(held.values()) == sum(b.bytes for b in report.memory.at_peak) <= report.memory.peak",
        "not report.memory.estimated or sum(held.values()) == report.memory.peak",
        "(saved := [b.type.shape for b in report.memory.at_peak if b.kind == 'saved']) and all(2048 in s for s in saved)",
        "saved[0].count(2048) == 2 and checks.math.prod(saved[0]) == 80 * llama.HEADS * 2048**2",
        "any(b.type.dtype == 'bf16' and sorted(b.type.shape) == [80, 8192, 28672] for b in report.memory.at_peak if b.kind == 'temporary')",
        "serving.findings[0].kind == 'not-donated' and serving.memory.peak >= 100 * 2**30",
        "fix.report.memory.fits and fix.report.memory.peak < 51 * 2**30",
    ],
    "08": [
        "large.estimate.exposed < large.estimate.seconds / 20",
        "0.95 < small.estimate.communication / large.estimate.communication < 1.05",
        "1e-3 < large.estimate.compute / 4096 < 1.4e-3 and small.estimate.compute < large.estimate.compute / 10",
        "'network' in small.estimate.summary",
        "0 < fsdp(1280).estimate.exposed and small.estimate.seconds > 0.75 * (half := fsdp(512).estimate.seconds)",
        "half > 0.75 * fsdp(1024).estimate.seconds",
        "all(small.on(sv.Hardware('h100', **{name: 2 * getattr(h100, name)})).estimate.seconds > 0.9 * small.estimate.seconds for name in ('link_bandwidth', 'network_bandwidth'))",
        "not any('budget' in note for note in ranking.notes)",
        "ranking.best.seconds < ranking.start.seconds / 2",
        "ranking.best.report.estimate.wire_bytes < block.estimate.wire_bytes / 3",
        "(up := ranking.best.report.memory[\"weights['up']\"].value).sharding.shard_shape(up.shape)[1] < llama.HIDDEN",
    ],
    "09": [
        "job.main.memory.fits is False and 'guess' in job.main.findings[0].advice",
        "round(job.main.memory.inputs[0].value.size * 2 / 1e9) == 38",
        """'+RULES = {"batch": "fsdp", "embed": "fsdp",' in cause.fix.patch and cause.sources[0].line == 6""",
        "max(lines := profiled.measured.lines, key=lines.get).line in (8, 9)",
    ],
    "10": [
        "not noisy.collectives",
        "legacy.collectives",
        "(rows := NamedSharding(jax.make_mesh((8,), ('x',)), P('x'))) == jax.random.uniform(jax.device_put(key, rows.update(spec=P())), (8,), out_sharding=rows).sharding",
    ],
    "11": [
        "np.array_equal(shipped, original)",
        "comparison['pipeline'].verdict in ('identical', 'rounding')",
    ],
}
