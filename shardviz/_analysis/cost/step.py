"""The cost of one call on one device: in all, for each of the user's ops, and for each collective.

Kernels come from the partitioned module, where types are the true ones and each op can be traced to the user's.
Collectives are those of the last module that the compiler gave, each placed where the partitioner needed it.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from ..._lazy import once
from ..._model import Op
from ..._parse.attributes.signature import compiled_for
from ..collectives import Collective
from ..transfers import Transfer
from .added_work import AddedWork, host_copy
from .kernels import Body, Kernel
from .network import Network
from .ordering import DEVICE, Demand
from .roofline import Load, launch_seconds, roofline
from .schedule import Timetable, best_schedule, compiled_schedule
from .wire import part_bytes, run_as, seconds_of
from .work import Work

# A collective takes cores and memory bandwidth. Kernels beside it lose this share of the time that it runs.
CONTENTION = {"gpu": 0.5, "tpu": 0.15}


@dataclass(slots=True)
class Cost:
    """A part of one call's cost on one device, with loops included. With no hardware the seconds are zero."""

    flops: int = 0
    # The part of `flops` that other devices compute too, and the part that splitting the op would save.
    repeated_flops: int = 0
    wasted_flops: float = 0.0
    # For one op: the number of devices that compute the same thing.
    copies: int = 1
    wire_bytes: float = 0.0
    # What its kernels read and write.
    memory_bytes: int = 0
    compute: float = 0.0
    communication: float = 0.0
    exposed: float = 0.0
    # `compute` and `communication` without their latency, and what the FLOPs would take if memory were no limit.
    working: float = 0.0
    sending: float = 0.0
    arithmetic: float = 0.0

    @property
    def seconds(self) -> float:
        """What it adds to the time of the call."""
        return self.compute + self.exposed

    @property
    def weight(self) -> float:
        """Its seconds with no latency and no overlap, by which findings are weighed. They are never shown."""
        return self.working + self.sending

    def add(self, other: "Cost", share: float = 1) -> "Cost":
        """Add another cost, with only a share of its communication, and return this one."""
        self.flops += other.flops
        self.repeated_flops += other.repeated_flops
        self.wasted_flops += other.wasted_flops
        self.memory_bytes += other.memory_bytes
        self.compute += other.compute
        self.working += other.working
        self.arithmetic += other.arithmetic
        self.wire_bytes += other.wire_bytes * share
        self.communication += other.communication * share
        self.sending += other.sending * share
        self.exposed += other.exposed * share
        return self


def summed(costs: Iterable[Cost]) -> Cost:
    """Return the sum of some costs."""
    return reduce(Cost.add, costs, Cost())


class Prices(NamedTuple):
    """The cost of one call, and of its parts, by an estimate or by a profile."""

    total: Cost
    by_op: Mapping[Op | None, Cost]
    by_transfer: Mapping[Transfer, Cost]
    by_collective: Mapping[Collective, Cost]


class StepCost:
    """Prices a device's work, and schedules it.

    Args:
        compiled: The work of the module that a GPU's compiler has scheduled. It decides how long the device waits.
    """

    def __init__(
        self,
        work: Work,
        collectives: Sequence[Collective],
        transfers: Sequence[Transfer],
        network: Network | None,
        added: Sequence[AddedWork] = (),
        compiled: Work | None = None,
    ) -> None:
        self.is_as_compiled = work.graph.is_compiled and compiled_for(work.graph.module) == "gpu"
        self._compiled = StepCost(compiled, collectives, (), network) if compiled else None
        self.work = work
        self.network = network
        self.collectives = collectives
        self._added = added
        self._transfers = {transfer.local: transfer for transfer in transfers}
        self._prices = {collective: self._price(collective) for collective in collectives}
        # For each collective op of the per-device module: how often it runs, the share that it has in each compiled
        # collective, and the cost of those shares. XLA may have merged it with others, or moved it out of its loop.
        self._runs: Counter[Op] = Counter()
        for body, runs in work.runs.items():
            for local in (local for kernel in body.kernels for local in kernel.collectives):
                self._runs[local] += runs
        self._shares, self._unplaced = _shares(work, collectives, transfers)
        self._sent: dict[Op, Cost] = defaultdict(Cost)
        for local, shares in self._shares.items():
            for collective, share in shares.items():
                self._sent[local].add(self._prices[collective], share)
        self.demands: dict[Kernel, Demand] = {}
        self._schedules: dict[tuple[Body, int], Timetable] = {}

    @property
    def scheduled(self) -> "StepCost":
        """The same call, with the kernels whose order the waits come from."""
        return self._compiled or self

    def with_best_overlap(self) -> "StepCost":
        """Return the cost of the same call, if all compute that could hide a collective did."""
        return StepCost(
            self.work, self.collectives, list(self._transfers.values()), self.network, self._added
        )

    def _price(self, collective: Collective) -> Cost:
        """The cost of all of a collective's runs, before it is known how much of that is hidden."""
        latency, sending = seconds_of(collective, self.network) if self.network else (0.0, 0.0)
        return Cost(wire_bytes=collective.wire_bytes or 0, communication=latency + sending, sending=sending)

    def schedule_of(self, body: Body, trips: int = 1) -> Timetable:
        """Return the schedule of the entry body, or of a body that runs `trips` times in a row."""
        if (body, trips) not in self._schedules:
            for kernel in body.kernels:
                self.demands[kernel] = self._demand(kernel)
            schedule = compiled_schedule if self.is_as_compiled else best_schedule
            self._schedules[body, trips] = schedule(body, self.demands, trips)
        return self._schedules[body, trips]

    def _demand(self, kernel: Kernel) -> Demand:
        """What one run of a kernel takes."""
        if self.network is None:
            return Demand()
        size = self.work.size(kernel)
        if kernel.collectives:
            links = 0
            for collective in self.collectives_of(kernel):
                links |= self.network.route(run_as(collective), collective.groups).links
            return Demand(sum(map(self._seconds_of_a_run, kernel.collectives)), links, size)
        if kernel.bodies:
            seconds, resources = 0.0, DEVICE
            for body, count in self.work.parts(kernel):
                seconds += self.schedule_of(body, count).seconds
                for inner in body.kernels:
                    resources |= self.demands[inner].resources
            return Demand(seconds, resources, size)
        return Demand(self._alone(kernel.load).compute, DEVICE, size)

    def _alone(self, load: Load, runs: float = 1) -> Cost:
        """The time and traffic of some runs of a kernel with nothing beside it."""
        if self.network is None:
            return Cost(memory_bytes=round(load.bytes * runs))
        working = runs * max(roofline(load, self.network.hardware))
        compute = working + runs * launch_seconds(load, self.network.hardware)
        return Cost(memory_bytes=round(load.bytes * runs), compute=compute, working=working)

    def _seconds_of_a_run(self, local: Op) -> float:
        """The time of one run of a collective op of the per-device module."""
        return self._sent[local].communication / (self._runs[local] or 1)

    def collectives_of(self, kernel: Kernel) -> list[Collective]:
        """Return the compiled collectives that a kernel has a share in, the largest share first."""
        shares = [share for local in kernel.collectives for share in self._shares.get(local, {}).items()]
        return [c for c, _ in sorted(shares, key=lambda pair: -self._prices[pair[0]].communication * pair[1])]

    @once
    def _exposed(self) -> dict[Op, float]:
        """For each collective op of the per-device module, how long the device waits for all its runs."""
        exposed: dict[Op, float] = defaultdict(float)
        if self._compiled:
            for local, shares in self._shares.items():
                exposed[local] = sum(self.by_collective[c].exposed * share for c, share in shares.items())
            return exposed
        schedules = [(self.schedule_of(self.work.graph.entry), 1)] + [
            (self.schedule_of(*part), runs)
            for body, runs in self.work.runs.items()
            for kernel in body.kernels
            for part in self.work.parts(kernel)
        ]
        for found, runs in schedules:
            for kernel, wait in found.exposed.items():
                for local in kernel.collectives:
                    exposed[local] += (
                        wait * runs * self._seconds_of_a_run(local) / self.demands[kernel].seconds
                    )
        return exposed

    def _cost_of(self, local: Op) -> Cost:
        """The cost of all the runs of a collective op of the per-device module."""
        return self._with_wait(self._sent[local], self._exposed[local])

    def _with_wait(self, price: Cost, exposed: float) -> Cost:
        """A collective's cost if the device waits for so much of it, and computes more slowly beside the rest."""
        lost = CONTENTION[self.network.hardware.platform] if self.network else 0
        return replace(price, exposed=exposed, compute=lost * max(0, price.communication - exposed))

    @once
    def by_kernel(self) -> dict[Kernel, Cost]:
        """The time and traffic of each kernel that is no collective, in all of its runs. FLOPs are in `by_op`."""
        return {
            kernel: self._alone(kernel.load, runs)
            for body, runs in self.work.runs.items()
            for kernel in body.kernels
            if not kernel.collectives and not kernel.bodies
        }

    @once
    def by_addition(self) -> list[tuple[AddedWork, Cost]]:
        """The cost of what the compiler adds to the kernels, and of waiting for the host. That is in no schedule."""
        costs = []
        for added in self._added:
            flops = round(added.runs * (added.load.matmul_flops + added.load.vector_flops))
            costs.append(
                (added, replace(self._alone(added.load, added.runs), flops=0 if added.is_guess else flops))
            )
        for body, runs in self.work.runs.items():
            if self.network and body.host_bytes:
                # A copy does not run on while the device enters or leaves a loop.
                beside = sum(self.by_kernel[k].compute for k in body.kernels if k in self.by_kernel)
                beside += sum(self._cost_of(local).seconds for k in body.kernels for local in k.collectives)
                wait = runs * body.host_bytes / self.network.hardware.host_bandwidth - beside
                if wait > 0:
                    costs.append((host_copy(self.work, body), Cost(compute=wait, working=wait)))
        return costs

    @once
    def by_collective(self) -> dict[Collective, Cost]:
        """The cost of each collective of the report. One in a branch that is not the costliest has none."""
        if self._compiled:
            return self._compiled.by_collective
        costs = {collective: Cost() for collective in self.collectives}
        for local in self._runs:
            exposed = self._exposed[local] / (self._sent[local].communication or 1)
            for collective, share in self._shares.get(local, {}).items():
                price = self._prices[collective]
                costs[collective].add(replace(price, exposed=price.communication * exposed), share)
        # These stand for none of the partitioner's, so nothing is known to hide them.
        return costs | {
            c: replace(self._prices[c], exposed=self._prices[c].communication) for c in self._unplaced
        }

    @once
    def by_transfer(self) -> dict[Transfer, Cost]:
        """The cost of each collective of the partitioned module. One that XLA has removed costs nothing."""
        return {transfer: self._cost_of(local) for local, transfer in self._transfers.items()}

    def origin(self, local: Op) -> Op | None:
        """Return the user's op that an op is charged to. For a collective, that is the op that needs it."""
        if t := self._transfers.get(local):
            places = (t.producer, t.consumer) if t.is_reduction else (t.consumer, t.producer)
            return t.written or t.cut or places[0] or places[1] or self.work.origin(local)
        return self.work.origin(local)

    @once
    def by_op(self) -> dict[Op | None, Cost]:
        """The cost of each op of the whole program. `None` has what cannot be traced to one."""
        costs: dict[Op | None, Cost] = defaultdict(Cost)
        for origin, each, runs, copies, needed in self.work.arithmetic:
            cost, flops = costs[origin], each.flops * runs
            cost.flops += flops
            cost.repeated_flops += flops if copies > 1 else 0
            cost.wasted_flops += flops * (1 - needed)
            cost.copies = max(cost.copies, copies)
            if self.network:
                cost.arithmetic += runs * roofline(Load().plus(each), self.network.hardware).arithmetic
        for kernel, cost in self.by_kernel.items():
            costs[self.origin(kernel.charged_op)].add(cost)
        for local in self._runs:
            costs[self.origin(local)].add(self._cost_of(local))
        for added, cost in self.by_addition:
            costs[added.origin].add(cost)
        for collective in self._unplaced:
            cost = self.by_collective[collective]
            costs[None].add(self._with_wait(cost, cost.exposed))
        return dict(costs)

    @property
    def seconds_with_no_overlap(self) -> float:
        """The time of the call if the device waited for all of every collective."""
        beside = sum(self._cost_of(local).compute for local in self._runs)
        return self.total.compute - beside + self.total.communication

    @once
    def total(self) -> Cost:
        """The cost of the whole call."""
        return summed(self.by_op.values())


def _shares(
    work: Work, collectives: Sequence[Collective], transfers: Sequence[Transfer]
) -> tuple[dict[Op, dict[Collective, float]], list[Collective]]:
    """Share each collective out among the ops of the priced module that it stands for, by their bytes."""
    shares: dict[Op, dict[Collective, float]] = defaultdict(dict)
    own = {local for body in work.runs for kernel in body.kernels for local in kernel.collectives}
    regions = set(work.graph.module.functions)
    traced = {part.transfer for collective in collectives for part in collective._parts}
    # What XLA has rewritten past recognition most likely stands for transfers that seem to be gone.
    gone: dict[Hashable, list[Transfer]] = defaultdict(list)
    for transfer in transfers:
        if transfer not in traced and transfer.local in own:
            gone[transfer.is_reduction, frozenset(transfer.axis_names)].append(transfer)
    unplaced = []
    for collective in collectives:
        weights: dict[Op, float] = defaultdict(float)
        if collective._op.parent in regions:
            weights[collective._op] = 1
        else:
            for part in collective._parts:
                if part.transfer:
                    weights[part.transfer.local] += part_bytes(collective, part) or 1
            for transfer in () if weights else gone["reduce" in collective.kind, frozenset(collective.axes)]:
                weights[transfer.local] = transfer.bytes or 1
        if not weights:
            unplaced.append(collective)
        whole = sum(weights.values())
        for local, weight in weights.items():
            shares[local][collective] = weight / whole
    return dict(shares), unplaced
