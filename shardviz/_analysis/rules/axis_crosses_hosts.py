"""The mesh axis with the most traffic runs over the network, while a quieter one has the fast links."""

from collections.abc import Container

from ..._words import byte_size
from .facts import PartitionedFacts
from .suspicion import COST, Suspicion, Suspicions
from .thresholds import REORDERED_MESH


def axis_crosses_hosts(facts: PartitionedFacts, explained: Container[object]) -> Suspicions:
    bill, mesh = facts.bill, facts.program.mesh
    # With no hardware named, nothing says where the hosts end.
    if not facts.hardware or not mesh or not mesh.named or mesh.size <= bill.network.slice_size:
        return
    routes = {axis: bill.network.along(axis) for axis in facts.axes}
    left = [transfer for transfer in facts.transfers if transfer not in explained and len(transfer.axes) == 1]
    along = {axis: [transfer for transfer in left if axis in transfer.axis_names] for axis in routes}
    seconds = {axis: bill.saving(transfers).sending for axis, transfers in along.items()}
    slow = max(seconds, key=lambda axis: seconds[axis])
    fast = max(routes, key=lambda axis: routes[axis].bandwidth)
    speedup = routes[fast].bandwidth / routes[slow].bandwidth
    saved = seconds[slow] * (1 - 1 / speedup) - seconds[fast] * (speedup - 1)
    if mesh.shape[slow] <= bill.network.slice_size and saved > 0:
        transfers = sorted(along[slow], key=lambda transfer: -facts.traffic(transfer))
        ops = [op for transfer in transfers if (op := transfer.near)][:4]
        yield Suspicion(
            f"Collectives over `{slow}` move {COST} to each device by {routes[slow].link}, while those over "
            f"`{fast}` move {byte_size(facts.traffic(*along[fast]))} by {routes[fast].link}, which is {speedup:.0f} "
            "times as fast.",
            f"Make `{slow}` the last axis of the mesh, so that its devices are neighbours.",
            ops,
            subjects=ops,
            transfers=transfers,
            saved=saved / seconds[slow],
            gate=REORDERED_MESH,
            axes=(slow, fast),
        )
