"""Iterated conditional modes."""

import numpy as np

from sgg.mrf.compiled import kernel

NOISE = 1e-10  # a smaller gain may be rounding, and chasing it need never end


@kernel
def improve(
    states: np.ndarray,
    stale: np.ndarray,
    node_logs: np.ndarray,
    edge_logs: np.ndarray,
    tails: np.ndarray,
    starts: np.ndarray,
    arcs: np.ndarray,
) -> None:
    """Flips nodes, in order, until no single flip leaves fewer zero factors or a larger product.

    `stale` marks the nodes to look at: all at first, then the neighbours of those that flipped.
    """
    changed = True
    while changed:
        changed = False
        for node in range(len(states)):
            if not stale[node]:
                continue
            stale[node] = False
            old, new = states[node], 1 - states[node]
            mended, gain = _change(node_logs[node, old], node_logs[node, new])
            for place in range(starts[node], starts[node + 1]):
                arc = np.int64(arcs[place])
                edge, theirs = arc >> 1, states[tails[arc ^ 1]]
                if tails[arc ^ 1] != node:
                    if arc & 1:
                        before, after = edge_logs[edge, theirs, old], edge_logs[edge, theirs, new]
                    else:
                        before, after = edge_logs[edge, old, theirs], edge_logs[edge, new, theirs]
                elif arc & 1:
                    before, after = edge_logs[edge, old, old], edge_logs[edge, new, new]
                else:
                    continue  # a loop is listed twice
                zeros, difference = _change(before, after)
                mended, gain = mended + zeros, gain + difference
            if mended > 0 or (mended == 0 and gain > NOISE):
                states[node], changed = new, True
                for place in range(starts[node], starts[node + 1]):
                    stale[tails[arcs[place] ^ 1]] = True


@kernel
def _change(before: float, after: float) -> tuple[int, float]:
    """How many fewer factors are zero, and the change in the log of the others."""
    was_zero, is_zero = before == -np.inf, after == -np.inf
    return was_zero - is_zero, (0.0 if is_zero else after) - (0.0 if was_zero else before)
