"""The rules, one a file. Each yields a `Suspicion` for every place that it sees, and the judge makes the findings."""

from collections.abc import Callable
from inspect import get_annotations

from ..analysis import Analysis
from ..cost.step import Prices
from .axis_crosses_hosts import axis_crosses_hosts
from .bill import Bill
from .costly_reshard import costly_reshard
from .cut_across_shards import cut_across_shards
from .does_not_fit import does_not_fit
from .facts import facts_of
from .finding import Finding
from .full_rematerialization import full_rematerialization
from .gather_before_loop import gather_before_loop
from .gathered_in_compiled import gathered_in_compiled
from .gathered_op import gathered_op
from .gradient_already_summed import gradient_already_summed
from .judge import Admitted, Judge
from .large_cost import large_cost
from .larger_operand_moves import larger_operand_moves
from .layout_round_trip import layout_round_trip
from .lookup_across_shards import lookup_across_shards
from .loop_condition import loop_condition
from .loop_over_split import loop_over_split
from .low_precision import low_precision
from .mesh_refused import mesh_refused
from .missing_reduction import missing_reduction
from .not_donated import not_donated
from .not_overlapped import not_overlapped
from .operand_conflict import operand_conflict
from .reduction_in_loop import reduction_in_loop
from .repeated_work import repeated_work
from .replicated_argument import replicated_argument
from .replicated_result import replicated_result
from .same_random_numbers import same_random_numbers
from .saved_gather import saved_gather
from .state_drift import state_drift
from .suspicion import Suspicions
from .thresholds import ONLY_A_NOTE
from .unhonoured_constraint import unhonoured_constraint
from .unused_donation import unused_donation
from .written_attention import written_attention
from .written_collectives import gather_then_narrow, needless_collective, sum_then_slice

__all__ = ["Finding", "find_findings"]

Rule = Callable[..., Suspicions]

# Each rule's kind and title. No rule sees what another yields, so their order does not matter.
RULES: dict[Rule, tuple[str, str]] = {
    cut_across_shards: ("cut-across-shards", "An array is cut or joined across its shards"),
    does_not_fit: ("does-not-fit", "The program does not fit in memory"),
    full_rematerialization: ("full-rematerialization", "An array is rebuilt whole to change its layout"),
    gather_before_loop: ("gather-before-loop", "An array is gathered whole before a loop"),
    gathered_op: ("gathered-op", "An op runs at full size on every device"),
    gathered_in_compiled: ("gathered-op", "An op runs at full size on every device"),
    gather_then_narrow: ("gather-then-narrow", "An array is gathered, and then cast to a narrower type"),
    needless_collective: ("needless-collective", "Devices exchange what each of them has already"),
    sum_then_slice: ("sum-then-slice", "Each device keeps only a slice of a `psum`"),
    gradient_already_summed: ("gradient-already-summed", "A gradient is already summed over devices"),
    larger_operand_moves: ("larger-operand-moves", "A large array moves where a small one could"),
    layout_round_trip: ("layout-round-trip", "A layout changes and changes back"),
    lookup_across_shards: ("lookup-across-shards", "Rows are fetched across shards"),
    loop_condition: ("collective-in-loop-condition", "A loop's condition waits for every device"),
    loop_over_split: ("loop-over-split-dimension", "A loop walks a dimension that is split"),
    low_precision: ("low-precision-reduction", "Partial results are summed in a narrow type"),
    mesh_refused: ("mesh-refused", "The real devices would refuse this mesh"),
    missing_reduction: ("missing-reduction", "A result that is declared replicated differs between devices"),
    not_donated: ("not-donated", "State is not donated"),
    not_overlapped: ("not-overlapped", "The device waits for collectives that it could hide"),
    operand_conflict: ("operand-conflict", "Two operands are split in conflicting ways"),
    reduction_in_loop: ("reduction-in-loop", "A sum across devices could wait until after the loop"),
    replicated_argument: ("replicated-array", "A large argument is replicated"),
    replicated_result: ("replicated-array", "A large array is replicated"),
    same_random_numbers: ("same-random-numbers", "Every shard gets the same random numbers"),
    saved_gather: ("saved-gather", "Gathered arrays stay in memory"),
    state_drift: ("state-drift", "State returns placed otherwise than it came"),
    unhonoured_constraint: ("constraint-not-honoured", "A sharding constraint was not honoured"),
    unused_donation: ("donation-not-used", "A donated buffer is not reused"),
    written_attention: ("written-attention", "Attention stores all of its scores"),
}
# These are about the rest of the bill, so they are also given all that the others have explained.
CATCH_ALLS: dict[Rule, tuple[str, str]] = {
    axis_crosses_hosts: ("axis-crosses-hosts", "The busiest mesh axis has the slow links"),
    costly_reshard: ("costly-reshard", "Changing layouts takes much of the step"),
    repeated_work: ("repeated-work", "Devices repeat each other's work"),
}
# This is about whatever even those leave.
LAST_RESORT: dict[Rule, tuple[str, str]] = {
    large_cost: ("large-cost", "Much of the step goes to communication")
}
# Where two rules explain one collective, argument or cause, the one that comes first here wins.
PRECEDENCE: list[Rule] = [
    # The job does not start.
    mesh_refused,
    # The result is wrong, or not what was asked for.
    missing_reduction, same_random_numbers, gradient_already_summed, unhonoured_constraint,
    # How the state is placed decides all that is computed from it.
    replicated_argument, unused_donation, state_drift, not_donated,
    # A loop is the cause of what the ops in it have to do.
    loop_condition, loop_over_split, reduction_in_loop,
    # Why the partitioner had to move an array says more than what came of it.
    operand_conflict, cut_across_shards, full_rematerialization, gathered_op, gathered_in_compiled,
    needless_collective, sum_then_slice, gather_then_narrow,
    # Not moving is better than moving less. A lookup's traffic and repeated work are often the effects of these.
    layout_round_trip, larger_operand_moves, replicated_result, lookup_across_shards, repeated_work,
    # These may be trades that were meant, or name no cause.
    written_attention, saved_gather, gather_before_loop, costly_reshard, axis_crosses_hosts, does_not_fit, low_precision,
    not_overlapped, large_cost,
]  # fmt: skip


def find_findings(analysis: Analysis, measured: Prices | None = None) -> list[Finding]:
    """Runs each rule whose stage the compile has reached, and returns problems before notes."""
    bill = Bill(analysis, measured)
    facts = facts_of(analysis, bill)
    judge = Judge(facts, bill)
    admitted: dict[Rule, list[Admitted]] = {}
    for rules, also in ((RULES, []), (CATCH_ALLS, [judge.explained]), (LAST_RESORT, [judge.explained])):
        ready = (rule for rule in rules if isinstance(facts, get_annotations(rule)["facts"]))
        suspicions = {rule: list(rule(facts, *also)) for rule in ready}
        if admitted.get(not_overlapped) and large_cost in suspicions:
            # That says why the usual collectives cost so much.
            suspicions[large_cost] = [one for one in suspicions[large_cost] if one.gate is not ONLY_A_NOTE]
        for rule in sorted(suspicions, key=PRECEDENCE.index):
            admitted[rule] = judge.admit(*rules[rule], suspicions[rule])
    return judge.findings(each for rule in PRECEDENCE for each in admitted.get(rule, ()))
