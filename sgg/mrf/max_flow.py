"""Maximum flow by incremental breadth-first search (Goldberg, Hed, Kaplan, Tarjan, Werneck 2011).

One forest grows from the nodes with excess and another from those with a deficit, a level at a
time. Where they meet, flow is sent from root to root, and the nodes that this cuts off are
re-attached. Side 0 is the source's forest and side 1 the sink's, so `arc ^ side` is the direction
that carries flow between a parent at the arc's tail and a child at its head.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from sgg.mrf.compiled import kernel, workspace
from sgg.mrf.network import Network, sort_by_tail

ROOT, ORPHAN = -1, -2
ORPHANS = 2  # the third queue, after each side's nodes to grow from


class Forests(NamedTuple):
    starts: np.ndarray  # [n + 2] where each node's share of `arcs` begins
    arcs: np.ndarray  # [2e]
    level: np.ndarray  # [n] positive on the source's side, negative on the sink's, 0 on neither
    parent: np.ndarray  # [n] the arc to the parent, ROOT or ORPHAN
    resume: np.ndarray  # [n] how far along its arcs a node last found a parent
    top: np.ndarray  # [2] each side's highest level, whose nodes have yet to grow
    queues: np.ndarray  # [3, n + 1] rings
    bounds: np.ndarray  # [3, 2] each ring's front and back
    queued: np.ndarray  # [3, n]


def source_side(network: Network) -> np.ndarray | None:
    """The mask of a minimum cut's source side, or None if no cut is finite. Uses up `network`."""
    nodes = len(network.excess)
    forests = Forests(
        **workspace(
            starts=(np.uint32, nodes + 2),
            arcs=(np.uint32, len(network.tails)),
            level=(np.int32, nodes),
            parent=(np.int32, nodes),
            resume=(np.uint32, nodes),
            top=(np.int64, 2),
            bounds=(np.int64, 3, 2),
            queued=(np.bool_, 3, nodes),
            queues=(np.uint32, 3, nodes + 1),
        )
    )
    sort_by_tail(network.tails, forests.starts, forests.arcs)
    _plant(network, forests)
    return forests.level > 0 if _search(network, forests) else None


@kernel
def _push(forests: Forests, queue: int, node: int) -> None:
    if not forests.queued[queue, node]:
        forests.queued[queue, node] = True
        back = forests.bounds[queue, 1]
        forests.queues[queue, uint64(back)] = node
        forests.bounds[queue, 1] = back + 1 if back < len(forests.level) else 0


@kernel
def _pop(forests: Forests, queue: int) -> int:
    front = forests.bounds[queue, 0]
    node = forests.queues[queue, uint64(front)]
    forests.bounds[queue, 0] = front + 1 if front < len(forests.level) else 0
    forests.queued[queue, node] = False
    return node


@kernel
def _plant(network: Network, forests: Forests) -> None:
    """Every node with an excess or a deficit is a root. Those that can grow start at the top."""
    excess, capacity, tails = network
    level, queued = forests.level, forests.queued
    for node in range(len(level)):
        level[node], forests.parent[node] = (excess[node] > 0) - (excess[node] < 0), ROOT
    forests.top[0] = forests.top[1] = 2
    for edge in range(len(tails) // 2):
        drop = level[tails[2 * edge]] - level[tails[2 * edge + 1]]
        if drop != 0:
            arc = 2 * edge + (drop < 0)
            if capacity[arc] > 0:
                queued[ORPHANS, tails[arc]] = queued[ORPHANS, tails[arc ^ 1]] = True
    for node in range(len(level)):
        if queued[ORPHANS, node]:  # borrowed, so that the queues are filled in the nodes' order
            queued[ORPHANS, node] = False
            level[node] *= 2
            _push(forests, int64(level[node] < 0), uint32(node))


@kernel
def _search(network: Network, forests: Forests) -> bool:
    """Grows the sides in turn until the source's is closed. False if the flow is infinite."""
    _, capacity, tails = network
    starts, arcs, level, parent, _, top, _, bounds, _ = forests
    side = 1
    while bounds[0, 0] != bounds[0, 1]:
        side = 1 - side
        sign, depth, last = 1 - 2 * side, top[side], bounds[side, 1]
        top[side] += 1
        while bounds[side, 0] != last:
            node = _pop(forests, side)
            place = int64(starts[node])
            while place < starts[node + 1] and level[node] == sign * depth:
                arc = int64(arcs[uint64(place)])
                neighbour = tails[uint64(arc ^ 1)]
                if capacity[uint64(arc ^ side)] == 0 or level[neighbour] * sign > 0:
                    place += 1
                elif level[neighbour] == 0:
                    level[neighbour], parent[neighbour] = sign * (depth + 1), arc ^ 1
                    _push(forests, side, neighbour)
                    place += 1
                elif _augment(network, forests, arc ^ side):
                    while bounds[ORPHANS, 0] != bounds[ORPHANS, 1]:
                        _adopt(network, forests, _pop(forests, int64(ORPHANS)))
                else:
                    return False
            if level[node] == sign * (depth + 1):
                _push(forests, side, node)
    return True


@kernel
def _augment(network: Network, forests: Forests, bridge: int) -> bool:
    """Saturates the path from root to root through `bridge`, unless nothing limits it."""
    excess, capacity, tails = network
    parent = forests.parent
    flow = capacity[bridge]
    for side in range(2):
        node = tails[bridge ^ side]
        while parent[node] != ROOT:
            down = parent[node] ^ 1
            flow, node = min(flow, capacity[uint64(down ^ side)]), tails[uint64(down)]
        flow = min(flow, abs(excess[node]))
    if flow == np.inf:
        return False
    capacity[bridge] -= flow
    capacity[bridge ^ 1] += flow
    for side in range(2):
        node = tails[bridge ^ side]
        while parent[node] != ROOT:
            down = parent[node] ^ 1
            capacity[uint64(down ^ side)] -= flow
            capacity[uint64(down ^ side ^ 1)] += flow
            if capacity[uint64(down ^ side)] == 0:
                parent[node] = ORPHAN
                _push(forests, int64(ORPHANS), node)
            node = tails[uint64(down)]
        excess[node] += flow if side else -flow
        if excess[node] == 0:
            parent[node] = ORPHAN
            _push(forests, int64(ORPHANS), node)
    return True


@kernel
def _adopt(network: Network, forests: Forests, orphan: int) -> None:
    """Gives `orphan` its lowest possible parent. If its level must rise, it loses its children."""
    _, capacity, tails = network
    starts, arcs, level, parent, resume, top, _, _, _ = forests
    side = int64(level[orphan] < 0)
    sign, depth = 1 - 2 * side, abs(level[orphan])
    first, degree = int64(starts[orphan]), int64(starts[orphan + 1] - starts[orphan])
    best, lowest, place = ROOT, top[side], int64(resume[orphan])
    for _ in range(degree):
        up = int64(arcs[uint64(first + place)])
        theirs = level[tails[uint64(up ^ 1)]] * sign
        if (theirs > 0) & (theirs < lowest) & (capacity[uint64(up ^ 1 ^ side)] > 0):
            best, lowest = up, theirs
            if theirs < depth:
                parent[orphan], resume[orphan] = up, place
                return
        place = place + 1 if place + 1 < degree else 0
    for place in range(first, first + degree):
        up = int64(arcs[uint64(place)]) ^ 1
        child = tails[uint64(up)]
        if parent[child] == up:
            parent[child] = ORPHAN
            _push(forests, int64(ORPHANS), child)
    parent[orphan], level[orphan] = best, 0 if best == ROOT else sign * (lowest + 1)
    if lowest + 1 == top[side]:
        _push(forests, side, orphan)
