"""Three ways to choose a field's states. Numba is imported only when one needs it."""

import numpy as np

from sgg.core import InputError
from sgg.core.boxes import Array
from sgg.matching.arrays import to_device
from sgg.mrf.field import Field

IMPOSSIBLE = "the zero potentials rule out every choice of states"


def independent(node_pot: Array, edge_pot: Array = (), edges: Array = ()) -> Array:
    """Each node's better state, or 0 in a tie, whatever the edges say."""
    return to_device(Field.of(node_pot, edge_pot, edges).node_logs().argmax(axis=1), node_pot)


def icm(node_pot: Array, edge_pot: Array, edges: Array) -> Array:
    """States [n] that no single flip improves, reached from `independent`. Edges may repel."""
    from sgg.mrf.local_search import improve
    from sgg.mrf.network import sort_by_tail

    field = Field.of(node_pot, edge_pot, edges)
    node_logs, tails = field.node_logs(), field.ends()
    states = node_logs.argmax(axis=1)
    starts, arcs = np.zeros(len(states) + 2, np.uint32), np.empty_like(tails)
    sort_by_tail(tails, starts, arcs)
    improve(states, np.ones(len(states), bool), node_logs, field.edge_logs(), tails, starts, arcs)
    return to_device(states, node_pot)


def graph_cut(node_pot: Array, edge_pot: Array, edges: Array) -> Array:
    """The states [n] with the largest product of potentials. Each edge needs p00·p11 ≥ p01·p10."""
    return to_device(_best_states(Field.of(node_pot, edge_pot, edges)).astype(np.int64), node_pot)


def _best_states(field: Field) -> np.ndarray:
    from sgg.mrf.diffusion import diffuse
    from sgg.mrf.max_flow import source_side
    from sgg.mrf.network import build_network

    network = build_network(field)
    if np.isnan(network.excess.min(initial=0)):
        raise InputError(f"{IMPOSSIBLE}: node {np.isnan(network.excess).argmax()} can take neither")
    if not diffuse(network):
        del network  # so that only one is ever held
        network = build_network(field)
    states = source_side(network)
    if states is None:
        raise InputError(f"{IMPOSSIBLE}: a node that must be 1 forces one that must be 0")
    return states
