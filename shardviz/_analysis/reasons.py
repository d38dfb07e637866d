"""Why a collective is there, in one sentence."""

from .._model import Op
from .._model.roles import CONSTRAINTS, SLICES
from .._parse.factor_rule import contracted_dimensions
from .conflicts import conflict_in, works_along
from .counterparts import runs_on_one_device
from .phrases import Names, axis_list, op_phrase, op_word, sentence
from .transfers import Transfer, wanted_layout

_DONE = {
    "all-gather": "gathered",
    "all-reduce": "summed",
    "all-to-all": "exchanged",
    "collective-permute": "sent to other devices",
    "reduce-scatter": "summed and scattered",
}
_REDUCES = {"dot": "contracts", "convolution": "contracts", "scatter": "adds updates along"}
_CUTS = {"concatenate": "joins along", "pad": "pads", "reshape": "reshapes", "reverse": "reverses"}


def reason_for(transfer: Transfer, names: Names) -> str:
    return sentence(_reason(transfer, names)) + "."


def _reason(transfer: Transfer, names: Names) -> str:
    """The reason as a clause, by the first explanation that fits."""
    axes, value, consumer = axis_list(transfer.axes), transfer.value, transfer.consumer
    done = _DONE.get(transfer.kind, "moved")
    if transfer.written:
        return f"the program asks for it: {op_phrase(transfer.written)} runs over {axes} in shard_map"
    if cut := transfer.cut:
        verb = _CUTS.get(cut.role, "updates part of" if "update" in cut.role else "takes part of")
        what = names.phrase(cut.operands[0])
        return f"{op_phrase(cut)} {verb} a dimension of {what} that is split over {axes}, so data crosses devices"
    if transfer.is_reduction and transfer.producer:
        return _reduction(transfer.producer, axes)
    if value is None:
        near = transfer.near
        return f"the partitioner needs data {done} over {axes}" + (f" for {op_phrase(near)}" if near else "")
    what = names.phrase(value)
    if consumer and transfer.finishes_producer:
        where = op_phrase(consumer)
        return f"{where} runs in another layout than its result's, {value.sharding}, so that result is {done}"
    if consumer and consumer is transfer.producer:
        return f"{op_phrase(consumer)} works along a dimension that is split over {axes}, so its parts are {done}"
    if consumer and consumer.role in CONSTRAINTS:
        wanted = consumer.results[0].sharding
        if wanted and value.sharding and wanted.same_layout(value.sharding):
            return f"{op_phrase(consumer)} asks for {what} as {wanted}, so it is {done} over {axes}"
        return f"{op_phrase(consumer)} turns {what} from {value.sharding} into {wanted}, so it is {done}"
    if (output := transfer.output) and not consumer:
        if output.sharding and value.sharding and output.sharding.same_layout(value.sharding):
            return f"{what} is {done} over {axes} to be returned as {output.sharding}"
        return f"`{output.name}` is returned as {output.sharding} but computed as {value.sharding}, so it is {done}"
    if consumer is None:
        return f"{what} is {done} over {axes} to reach the layout that its users need"
    return _for_consumer(transfer, consumer, what, axes, done)


def _reduction(op: Op, axes: str) -> str:
    """Why the partial results of an op are combined."""
    if runs_on_one_device(op):
        return f"{op_phrase(op)} runs on one device, so its result is sent to all the others"
    if op.role in SLICES | {"gather"}:
        return (
            f"{op_phrase(op)} reads an array that is split over {axes}, so what each device finds is summed"
        )
    verb = _REDUCES.get(op.role, "reduces")
    return (
        f"{op_phrase(op)} {verb} a dimension that is split over {axes}, so the partial results are combined"
    )


def _for_consumer(transfer: Transfer, consumer: Op, what: str, axes: str, done: str) -> str:
    """Why an op that is no constraint needs its operand moved."""
    value, where = transfer.value, op_phrase(consumer)
    if not value or not value.sharding or value not in consumer.operands:
        return f"{what} is {done} over {axes} for {where}"
    split = value.split_dimensions(transfer.axis_names)
    contracted = contracted_dimensions(consumer, consumer.operands.index(value))
    if transfer.kind == "all-gather" and contracted.intersection(split):
        verb = "contracts" if op_word(consumer) == "matmul" else "reduces"
        return f"{what} is split over {axes} on the dimension that {where} {verb}, so it is gathered first"
    filled = any(operand.producer and operand.producer.role == "broadcast" for operand in consumer.operands)
    if not filled and (conflict := conflict_in(consumer)):
        other = conflict.other if conflict.one is value else conflict.one
        return f"{what} is {value.written} and the other operand of {where} is {other.written}, so it is {done} first"
    if consumer.role == "while":
        return f"{where} carries {what} in another layout than {value.sharding}, so it is {done}"
    wanted = wanted_layout(consumer, value)
    asked_for = wanted and not wanted.same_layout(value.sharding) and not works_along(consumer, value, split)
    if transfer.kind == "all-gather" and not asked_for:
        return f"{what} is split over {axes} on a dimension that {where} takes whole, so it is gathered first"
    if works_along(consumer, value, split):
        return f"{where} works along a dimension of {what} that is split over {axes}, so it is {done} first"
    if wanted and not asked_for:
        return f"{where} runs in another layout than that of {what}, {value.sharding}, so it is {done} first"
    layout = f"as {wanted}" if wanted else "in another layout"
    return f"{what} is {value.sharding} and {where} needs it {layout}, so it is {done} first"
