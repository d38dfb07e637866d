"""A worker task that turns a sharded module into the same computation for one device."""

import re
from typing import Any

from jaxlib.mlir import ir

from ..._errors import ShardvizError
from ..modules import bytecode, call_target, count_of, ops_named, parse_module, set_count, with_main

_MARKERS = {"sdy.sharding_constraint", "sdy.reshard", "sdy.propagation_barrier"}
_MARKER_CALLS = {"Sharding", "xla.sdy.FuncResultSharding"}
_PER_DEVICE = re.compile(
    r"sdy\.manual_computation|\w+\.(all_\w+|collective_\w+|reduce_scatter|partition_id|replica_id)"
    r"|SPMDFullToShardShape|xla\.sdy\.GlobalToLocalShape"
)
_ANNOTATIONS = ("sdy.sharding", "mhlo.sharding", "mhlo.frontend_attributes", "tf.aliasing_output")


def unsharded(payload: str | bytes) -> bytes:
    """Returns the module's bytecode without anything that it says of shardings."""
    module = with_main(parse_module(payload))
    with module.context:
        for op in ops_named(module):
            if _PER_DEVICE.fullmatch(call_target(op) or op.name) or count_of(module, "replicas") > 1:
                raise ShardvizError(
                    "The program says what each device of its own mesh does, as shard_map does, so it has no "
                    "form for one device. Compare it with a plain function that computes the same thing."
                )
            if op.name in _MARKERS or call_target(op) in _MARKER_CALLS:
                op.results[0].replace_all_uses_with(op.operands[0])
                op.erase()
            elif op.name in ("sdy.mesh", "sdy.sharding_group"):
                op.erase()
            else:
                _drop_annotations(op.attributes)
        _drop_annotations(module.operation.attributes)
        set_count(module, "partitions", 1)
    return bytecode(module)


def _drop_annotations(attributes: Any) -> None:
    """Removes the shardings from an op's attributes, and from those of its arguments and results."""
    for name in _ANNOTATIONS:
        if name in attributes:
            del attributes[name]
    for key in ("arg_attrs", "res_attrs"):
        if key in attributes:
            kept = [{e.name: e.attr for e in held if e.name not in _ANNOTATIONS} for held in attributes[key]]
            attributes[key] = ir.ArrayAttr.get([ir.DictAttr.get(entries) for entries in kept])
