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
ROUNDS = ((3, 1), (2, 1), (14, 3), (36, 4), (120, 8))
CALM = 0.6  # the share of two nodes' difference that moves; a half would level them
SETTLED = 0.012  # the share of edges still open at which searching becomes the cheaper way
SAMPLE = 4096
STREAMS = 7  # a power of two would put an image's streams in the same cache sets


def diffuse(network: Network) -> None:
    done = 0
    for fast, calm in ROUNDS:
        for sweep in range(done, done + fast):
            _sweep(network, 1 - 1.2 / (sweep + 4))
        for _ in range(calm):
            _sweep(network, CALM)
        done += fast + calm
        if _open_share(network) <= SETTLED:
            return


@kernel
def _sweep(network: Network, share: float) -> None:
    # Consecutive edges tend to share a node, so distant ones are interleaved to overlap their work.
    edges = len(network.tails) // 2
    stride = edges // STREAMS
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
def _open_share(network: Network) -> float:
    """Of a sample of edges, the share that could carry excess to a deficit."""
    excess, capacity, tails = network
    count = total = 0
    for arc in range(0, len(tails), 2 * (len(tails) // (2 * SAMPLE)) | 1):
        count += excess[tails[arc]] > 0 >= excess[tails[arc ^ 1]] and capacity[arc] > 0
        total += 1
    return 2 * count / max(total, 1)
