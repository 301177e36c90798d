"""Which objects and relations of a predicted graph to show, chosen together by a cut."""

import numpy as np

from sgg.core import InputError, SceneGraph
from sgg.core.graph import NO_SCORE
from sgg.mrf.decoding import graph_cut

NEEDS = [[1.0, 1.0], [0.0, 1.0]]  # a relation cannot be shown without its end
MAX_PRICE = 500  # keeps exp(-price) above zero, which would forbid an object outright


def select(
    graph: SceneGraph,
    *,
    min_object_score: float = 0.5,
    min_score: float | None = None,
    max_relations: int = 12,
    price: float = 1.0,
) -> SceneGraph:
    """`graph.confident()`, but a doubtful object is shown only if its relations pay for it.

    A relation earns its score over the best one's. An object under `min_object_score` costs
    `price` times the share by which it falls short. At a price of 0 this is `confident`.
    """
    if not 0 <= price <= MAX_PRICE:
        raise InputError(f"select: price must be between 0 and {MAX_PRICE}, not {price}")
    floor = graph.score_floor() if min_score is None else min_score
    offered = graph.confident(
        min_object_score=min_object_score, min_score=floor, max_relations=len(graph.relations)
    )
    costs = price * _shortfalls(offered.scores, min_object_score)
    if costs.any():  # or Numba need not load
        states = graph_cut(*selection_field(offered, costs))
        offered = offered.subgraph(np.arange(len(costs)), np.flatnonzero(states[len(costs) :]))
    return offered.confident(
        min_object_score=min_object_score, min_score=floor, max_relations=max_relations
    )


def selection_field(graph: SceneGraph, costs: np.ndarray) -> tuple[np.ndarray, ...]:
    """One variable per object, then one per relation. State 1 is shown."""
    scores = graph.relation_scores
    # The least earning settles ties, so a relation that costs nothing is always shown.
    earnings = scores.clip(min=0) / scores.max(initial=1e-300) + 1e-9
    node_pot = np.ones((len(costs) + len(scores), 2))
    node_pot[:, 1] = np.exp(np.concatenate([-costs, earnings]))
    node_pot[len(costs) :, 0] = scores != NO_SCORE
    own = len(costs) + np.arange(len(scores))
    edges = np.column_stack([own.repeat(2), graph.relations[:, :2].ravel()])
    return node_pot, np.broadcast_to(NEEDS, (len(edges), 2, 2)), edges


def _shortfalls(scores: np.ndarray, min_object_score: float) -> np.ndarray:
    """Between 0 and 1. Where all scores run low, objects are held to the best of them."""
    bar = min(min_object_score, scores.max(initial=0))
    if bar <= 0:
        return np.zeros(len(scores))
    return np.where(scores == NO_SCORE, 0, 1 - scores / bar).clip(0, 1)
