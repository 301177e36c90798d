"""A head start for the maximum flow: let excess spread along the arcs, as heat would.

Moving excess within an arc's capacity changes no cut's cost. Once it has spread, whole regions have
one sign, and only the few unsaturated arcs between regions are left for the search. A sweep reads
memory in order and never branches on the data, so it costs a small fraction of searching.
"""

import numpy as np
from numba import uint64

from sgg.mrf.compiled import kernel
from sgg.mrf.network import Network

# Sweeps that overshoot, which carries excess far, then sweeps that calm the ripples they leave.
ROUNDS = ((3, 1), (2, 1), (14, 3), (36, 4))
CALM = 0.6  # the share of two nodes' difference that moves; a half would level them
SETTLED = 0.012  # the share of edges still open at which searching becomes the cheaper way
SLACK = 0.08  # with fewer edges full, paths run far, and the search needs ten times fewer open
PATIENCE = 24  # sweeps, for such a field
SAMPLE = 4096
STREAMS = 7


def diffuse(network: Network) -> bool:
    """False if no regions form. Excess spread that thin only lengthens the search's paths."""
    sample = network.excess[:: len(network.excess) // SAMPLE | 1]
    if 2 * np.count_nonzero(sample) < len(sample):
        return True  # a few seeds among neutral nodes have nothing nearby to cancel
    done = 0
    for fast, calm in ROUNDS:
        for sweep in range(done, done + fast):
            _sweep(network, 1 - 1.2 / (sweep + 4))
        for _ in range(calm):
            _sweep(network, CALM)
        done += fast + calm
        still_open, full = _shares(network)
        if still_open <= (SETTLED / 10 if full < SLACK else SETTLED):
            break
        if full < SLACK and done >= PATIENCE:
            return False
    return True


@kernel
def _sweep(network: Network, share: float) -> None:
    # Consecutive edges tend to share a node, so distant ones are interleaved to overlap their work.
    edges = len(network.tails) // 2
    stride = edges // STREAMS
    stride = max(stride - (stride - 512 // STREAMS) % 512, 0)  # keeps them in different cache sets
    for offset in range(stride):
        for stream in range(STREAMS):
            _level_off(network, offset + stream * stride, share)
    for edge in range(STREAMS * stride, edges):
        _level_off(network, edge, share)


@kernel
def _level_off(network: Network, edge: int, share: float) -> None:
    excess, capacity, tails = network
    arc, reverse = uint64(2 * edge), uint64(2 * edge + 1)
    i, j = tails[arc], tails[reverse]
    at_i, at_j, forward, backward = excess[i], excess[j], capacity[arc], capacity[reverse]
    flow = (at_i - at_j) * share
    flow = flow if flow < forward else forward  # also where two fixed nodes gave NaN
    flow = flow if flow > -backward else -backward
    if abs(flow) < np.inf:
        excess[i], excess[j] = at_i - flow, at_j + flow
        capacity[arc], capacity[reverse] = forward - flow, backward + flow


@kernel
def _shares(network: Network) -> tuple[float, float]:
    """Of a sample of edges, the shares that could carry excess to a deficit, and that are full."""
    excess, capacity, tails = network
    still_open = full = total = 0
    for arc in range(0, len(tails), 2 * (len(tails) // (2 * SAMPLE)) | 1):
        still_open += excess[tails[arc]] > 0 >= excess[tails[arc ^ 1]] and capacity[arc] > 0
        full += capacity[arc] == 0
        total += 1
    return 2 * still_open / max(total, 1), 2 * full / max(total, 1)
