"""The flow network whose minimum cut is a field's best states. State 1 is the source's side."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from sgg.core import InputError
from sgg.mrf.compiled import kernel, workspace
from sgg.mrf.field import Field

CHUNK = 8192  # rows at a time, so that their logs stay in the processor's cache


class Network(NamedTuple):
    """Arc a runs from tails[a] to tails[a ^ 1], and a ^ 1 is its reverse."""

    excess: np.ndarray  # [n] capacity from the source or, if negative, to the sink
    capacity: np.ndarray  # [2e] what each arc can still carry
    tails: np.ndarray  # [2e]


def build_network(field: Field) -> Network:
    nodes, arcs = len(field.node_pot), 2 * len(field.edges)
    network = Network(
        **workspace(excess=(float, nodes), capacity=(float, arcs), tails=(np.uint32, arcs))
    )
    for first in range(0, nodes, CHUNK):
        logs = field.node_logs(slice(first, first + CHUNK))
        with np.errstate(invalid="ignore"):  # NaN marks a node with no possible state
            np.subtract(logs[:, 1], logs[:, 0], out=network.excess[first : first + CHUNK])
    # Potentials that are meant to balance exactly may miss by their own rounding.
    rounding = float(np.finfo(np.result_type(field.edge_pot.dtype, 1.0)).eps)
    for first in range(0, len(field.edges), CHUNK):
        rows, own = slice(first, first + CHUNK), slice(2 * first, 2 * (first + CHUNK))
        network.tails[own] = field.ends(rows)
        part = Network(network.excess, network.capacity[own], network.tails[own])
        repulsive = _add_edges(part, field.edge_logs(rows), rounding)
        if repulsive >= 0:
            row = first + repulsive
            raise InputError(
                f"edge {row}, between nodes {field.edges[row, 0]} and {field.edges[row, 1]}, is "
                f"not attractive: {field.edge_pot[row].tolist()} has p00·p11 < p01·p10; "
                "a cut cannot decode it, but icm can try"
            )
    return network


@kernel
def _add_edges(network: Network, logs: np.ndarray, rounding: float) -> int:
    """Turns each edge into two arcs and its ends' excess. Gives the first that repels, or -1."""
    excess, capacity, tails = network
    for edge in range(len(logs)):
        i, j = tails[2 * edge], tails[2 * edge + 1]
        l00, l01, l10, l11 = logs[edge, 0, 0], logs[edge, 0, 1], logs[edge, 1, 0], logs[edge, 1, 1]
        forward = backward = 0.0
        if i == j:
            for_i, for_j = l11 - l00, 0.0
        elif l00 + l11 > -np.inf:
            for_i = for_j = (l11 - l00) / 2
            forward, backward = l00 + for_i - l10, l00 + for_j - l01
            if forward < 0 or backward < 0:
                if forward + backward < -4 * rounding * (1 + abs(l00) + abs(l11) + abs(l01)):
                    return edge
                shift = forward if forward < 0 else -backward
                for_i, for_j = for_i - shift, for_j + shift
                forward, backward = max(forward - shift, 0.0), max(backward + shift, 0.0)
        # Otherwise a whole row or column must be zero, which fixes one end.
        elif l00 == l01 == -np.inf:
            for_i, for_j = np.inf, l11 - l10
        elif l00 == l10 == -np.inf:
            for_i, for_j = l11 - l01, np.inf
        elif l11 == l10 == -np.inf:
            for_i, for_j = -np.inf, l01 - l00
        elif l11 == l01 == -np.inf:
            for_i, for_j = l10 - l00, -np.inf
        else:
            return edge
        capacity[2 * edge], capacity[2 * edge + 1] = forward, backward
        if for_i != 0 or for_j != 0:
            excess[i] += for_i
            excess[j] += for_j
    return -1


@kernel
def sort_by_tail(tails: np.ndarray, starts: np.ndarray, arcs: np.ndarray) -> None:
    """Fills `starts`, n + 2 zeros, and `arcs` so that arcs[starts[i] : starts[i + 1]] leave i."""
    counts, cursors = starts[2:], starts[1:]
    for arc in range(len(tails)):
        counts[tails[arc]] += 1
    total = 0
    for node in range(len(counts)):
        total += counts[node]
        counts[node] = total
    for arc in range(len(tails)):
        place = cursors[tails[arc]]
        arcs[uint64(place)], cursors[tails[arc]] = arc, place + 1
