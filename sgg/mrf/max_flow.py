"""Maximum flow by two search forests (Boykov and Kolmogorov 2004).

One forest grows from the nodes with excess and the other from those with a deficit. Where they
meet, flow is sent from root to root, and the nodes that this cuts off are re-attached or freed.
Flow runs towards the leaves in the source's forest, and towards the roots in the sink's.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from sgg.mrf.compiled import kernel, workspace
from sgg.mrf.network import Network, sort_by_tail

ROOT, ORPHAN = -1, -2
GROWING, ORPHANS = 0, 1  # the two queues
FAR = 2**31


class Forests(NamedTuple):
    """The search's state, for a network of n nodes and e edges."""

    starts: np.ndarray  # [n + 2] where each node's share of `arcs` begins
    arcs: np.ndarray  # [2e]
    side: np.ndarray  # [n] 1 in the source's forest, -1 in the sink's, 0 in neither
    parent: np.ndarray  # [n] a node, ROOT or ORPHAN
    link: np.ndarray  # [n] the arc that carries flow between a node and its parent
    resume: np.ndarray  # [n] how far along its arcs a node last found a parent
    depth: np.ndarray  # [n] how far the root was...
    checked: np.ndarray  # [n] ...after this many paths
    queues: np.ndarray  # [2, n + 1] rings
    bounds: np.ndarray  # [2, 2] each ring's front and back
    queued: np.ndarray  # [2, n]


def source_side(network: Network) -> np.ndarray | None:
    """The mask of a minimum cut's source side, or None if no cut is finite. Uses up `network`."""
    nodes = len(network.excess)
    forests = Forests(
        **workspace(
            starts=(np.uint32, nodes + 2),
            arcs=(np.uint32, len(network.tails)),
            side=(np.int8, nodes),
            parent=(np.int32, nodes),
            link=(np.uint32, nodes),
            resume=(np.uint32, nodes),
            depth=(np.int32, nodes),
            checked=(np.int64, nodes),
            bounds=(np.int64, 2, 2),
            queued=(np.bool_, 2, nodes),
            queues=(np.uint32, 2, nodes + 1),
        )
    )
    sort_by_tail(network.tails, forests.starts, forests.arcs)
    _plant(network, forests)
    return forests.side > 0 if _grow(network, forests) else None


@kernel
def _push(forests: Forests, queue: int, node: int) -> None:
    if not forests.queued[queue, node]:
        forests.queued[queue, node] = True
        back = forests.bounds[queue, 1]
        forests.queues[queue, uint64(back)] = node
        forests.bounds[queue, 1] = back + 1 if back < len(forests.side) else 0


@kernel
def _pop(forests: Forests, queue: int) -> int:
    front = forests.bounds[queue, 0]
    node = forests.queues[queue, uint64(front)]
    forests.bounds[queue, 0] = front + 1 if front < len(forests.side) else 0
    forests.queued[queue, node] = False
    return node


@kernel
def _orphan(forests: Forests, node: int) -> None:
    forests.parent[node] = ORPHAN
    _push(forests, ORPHANS, node)


@kernel
def _plant(network: Network, forests: Forests) -> None:
    """Every node with an excess or a deficit is a root. Only those at an open arc need grow."""
    excess, capacity, tails = network
    side, is_open = forests.side, forests.queued[ORPHANS]  # borrowed, to queue nodes in order
    for node in range(len(side)):
        side[node], forests.parent[node] = (excess[node] > 0) - (excess[node] < 0), ROOT
    for edge in range(len(tails) // 2):
        i, j = tails[2 * edge], tails[2 * edge + 1]
        if side[i] != side[j] and capacity[2 * edge + (side[i] < side[j])] > 0:
            is_open[i] = is_open[j] = True
    for node in range(len(side)):
        if is_open[node]:
            is_open[node] = False
            _push(forests, GROWING, uint32(node))


@kernel
def _grow(network: Network, forests: Forests) -> bool:
    """Grows the forests until no open arc leaves either. False if the flow is infinite."""
    _, capacity, tails = network
    starts, arcs, side, parent, link, _, depth, checked, _, bounds, _ = forests
    paths = 0
    while bounds[GROWING, 0] != bounds[GROWING, 1]:
        node = _pop(forests, GROWING)
        place = int64(starts[node])
        while place < starts[node + 1] and side[node] != 0:
            outward = int64(arcs[uint64(place)])
            arc, other = outward ^ (side[node] < 0), tails[uint64(outward ^ 1)]
            if capacity[uint64(arc)] > 0:
                if side[other] == -side[node]:
                    if not _augment(network, forests, arc):
                        return False
                    paths += 1
                    while bounds[ORPHANS, 0] != bounds[ORPHANS, 1]:
                        _adopt(network, forests, _pop(forests, ORPHANS), paths)
                    continue  # the same arc may carry more
                free = side[other] == 0
                if free or (checked[other] <= checked[node] and depth[other] > depth[node] + 1):
                    side[other], parent[other], link[other] = side[node], node, arc
                    checked[other], depth[other] = checked[node], depth[node] + 1
                    if free:
                        _push(forests, GROWING, other)
            place += 1
    return True


@kernel
def _augment(network: Network, forests: Forests, bridge: int) -> bool:
    """Saturates the path from root to root through `bridge`, unless nothing limits it."""
    excess, capacity, tails = network
    parent, link = forests.parent, forests.link
    flow = capacity[bridge]
    for end in range(2):
        node = tails[bridge ^ end]
        while parent[node] != ROOT:
            flow, node = min(flow, capacity[link[node]]), uint32(parent[node])
        flow = min(flow, abs(excess[node]))
    if flow == np.inf:
        return False
    capacity[bridge] -= flow
    capacity[bridge ^ 1] += flow
    for end in range(2):
        node = tails[bridge ^ end]
        while parent[node] != ROOT:
            arc, above = link[node], uint32(parent[node])
            capacity[arc ^ uint32(1)] += flow
            capacity[arc] -= flow
            if capacity[arc] == 0:
                _orphan(forests, node)
            node = above
        excess[node] += flow if end else -flow
        if excess[node] == 0:
            _orphan(forests, node)
    return True


@kernel
def _depth_of(forests: Forests, start: int, paths: int) -> int:
    """How far the root is, or FAR if an orphan comes first. Nodes on the way remember theirs."""
    parent, depth, checked = forests.parent, forests.depth, forests.checked
    node, steps = start, 0
    while checked[node] != paths and parent[node] >= 0:
        node, steps = uint32(parent[node]), steps + 1
    if parent[node] == ORPHAN:
        return FAR
    total, node = steps + depth[node], start
    for step in range(steps):
        checked[node], depth[node] = paths, total - step
        node = uint32(parent[node])
    return total


@kernel
def _adopt(network: Network, forests: Forests, orphan: int, paths: int) -> None:
    """Gives `orphan` the parent nearest to a root, or frees it and orphans its children."""
    _, capacity, tails = network
    starts, arcs, side, parent, link, resume, depth, checked, _, _, _ = forests
    own, first, last = side[orphan], int64(starts[orphan]), int64(starts[orphan + 1])
    nearest, place = FAR, first + resume[orphan]
    for _ in range(last - first):
        outward = int64(arcs[uint64(place)])
        arc, other = outward ^ (own > 0), tails[uint64(outward ^ 1)]
        if side[other] == own and capacity[uint64(arc)] > 0:
            theirs = _depth_of(forests, other, paths)
            if theirs < nearest:
                nearest, link[orphan], resume[orphan] = theirs, arc, place - first
                if theirs == 0:
                    break
        place = place + 1 if place + 1 < last else first
    if nearest < FAR:
        parent[orphan] = tails[link[orphan] ^ uint32(own < 0)]
        checked[orphan], depth[orphan] = paths, nearest + 1
        return
    side[orphan] = 0
    for place in range(first, last):
        outward = int64(arcs[uint64(place)])
        other = tails[uint64(outward ^ 1)]
        if side[other] == own:
            if capacity[uint64(outward ^ (own > 0))] > 0:
                _push(forests, GROWING, other)
            if parent[other] == orphan:
                _orphan(forests, other)
