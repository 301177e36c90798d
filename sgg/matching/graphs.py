"""Affinity computed from the graphs themselves, so that the dense K never exists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sgg.core import InputError
from sgg.core.boxes import Array
from sgg.core.ragged import first_occurrences
from sgg.matching.affinity import Walk, chunks, sparse_walk
from sgg.matching.arrays import require_finite, to_numpy

# Broadcastable features [..., d] and [..., d] to affinities [...].
Similarity = Callable[[np.ndarray, np.ndarray], np.ndarray]
MAX_EDGE_PAIRS = 500_000_000  # 6 GB: two Delaunay graphs of 3,700 nodes
LENGTH_WEIGHT, ANGLE_WEIGHT = 9.0, 1.0


def laplacian_similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """exp(-Σ|difference|); scale a feature to weight it."""
    distance = np.zeros(np.broadcast_shapes(first.shape[:-1], second.shape[:-1]), np.float32)
    for feature in range(first.shape[-1]):
        distance -= np.abs(first[..., feature] - second[..., feature])
    return np.exp(distance)


@dataclass
class Graph:
    """An attributed graph to match, whose nodes are numbered from 0 to `nodes` - 1."""

    nodes: int
    edges: Array  # [e, 2], directed; list both directions of an undirected edge
    edge_features: Array | None = None  # [e, d]
    node_features: Array | None = None  # [nodes, d]

    def __post_init__(self) -> None:
        edges = to_numpy(self.edges)
        if edges.size and (edges.shape[1:] != (2,) or edges.min() < 0 or edges.max() >= self.nodes):
            raise InputError(f"Graph: edges must be pairs of node numbers below {self.nodes}")
        self.edges = edges.astype(np.int32).reshape(-1, 2)
        if not first_occurrences(*self.edges.T).all():
            raise InputError("Graph: an edge is listed twice")
        self.edge_features = _features("edge_features", self.edge_features, len(self.edges))
        self.node_features = _features("node_features", self.node_features, self.nodes)

    @classmethod
    def from_points(cls, points: Array, node_features: Array | None = None) -> "Graph":
        """Keypoints [n, 2] joined by Delaunay edges, each with its relative length and angle."""
        from scipy.spatial.distance import pdist

        points = to_numpy(points).astype(float)
        if points.size and points.shape[1:] != (2,):
            raise InputError(f"Graph: points must have the shape (n, 2), not {points.shape}")
        require_finite("Graph", "points", points)
        points = points.reshape(-1, 2)
        edges = _delaunay_edges(points)
        dx, dy = (points[edges[:, 1]] - points[edges[:, 0]]).T
        length = np.hypot(dx, dy) / (pdist(points).max(initial=0) or 1)
        slope = np.divide(dy, dx, out=np.full(len(dx), np.inf), where=dx != 0)
        features = [LENGTH_WEIGHT * length, ANGLE_WEIGHT * 2 * np.arctan(slope) / np.pi]
        return cls(len(points), edges, np.column_stack(features), node_features)


def _features(name: str, given: Array | None, rows: int) -> np.ndarray:
    features = np.empty((rows, 0)) if given is None else to_numpy(given)
    features = features[:, None] if features.ndim == 1 else features
    if features.ndim != 2 or len(features) != rows:
        raise InputError(f"Graph: {name} must have {rows} rows, not the shape {features.shape}")
    require_finite("Graph", name, features)
    return features.astype(np.float32)


def _delaunay_edges(points: np.ndarray) -> np.ndarray:
    from scipy.spatial import Delaunay, QhullError

    try:
        triangles = Delaunay(points).simplices
        edges = np.concatenate([triangles[:, [side, side - 1]] for side in range(3)])
    except (QhullError, ValueError):  # too few points, or all on one line: join the neighbours
        along = np.ptp(points, axis=0).argmax() if len(points) else 0
        order = points[:, along].argsort()
        edges = np.column_stack([order[:-1], order[1:]])
    return np.unique(np.concatenate([edges, edges[:, ::-1]]), axis=0)


class GraphAffinity:
    """Stands in for K. Nodes without features have no affinity of their own.

    Args:
        graphs: the graphs to match, of any sizes.
        edge_similarity, node_similarity: map two broadcastable features [..., d] to [...].
    """

    def __init__(
        self,
        graphs: Sequence[Graph],
        edge_similarity: Similarity = laplacian_similarity,
        node_similarity: Similarity = laplacian_similarity,
    ) -> None:
        self.edge_similarity, self.node_similarity = edge_similarity, node_similarity
        self.sizes = np.array([graph.nodes for graph in graphs], dtype=int)
        self.nodes = int(self.sizes.max(initial=0))
        self.edges, self.real_edges = _stacked("edges", [graph.edges for graph in graphs])
        self.edge_features, _ = _stacked("edge_features", [g.edge_features for g in graphs])
        self.node_features, self.real_nodes = _stacked(
            "node_features", [g.node_features for g in graphs]
        )
        if self.cells() > MAX_EDGE_PAIRS:
            raise InputError(
                f"graphs of {self.nodes:,} nodes and {self.edges.shape[1]:,} edges make over "
                f"{MAX_EDGE_PAIRS:,} pairs to compare, the limit"
            )
        self._edge_numbers: np.ndarray | None = None

    def cells(self) -> int:
        return self.edges.shape[1] ** 2 + self.nodes**2

    def walk(self, first: np.ndarray, second: np.ndarray) -> Walk:
        n, edges = self.nodes, self.edges.shape[1]
        values = np.empty(len(first) * self.cells(), np.float32)
        ends = np.empty((2, len(values)), np.int32)
        filled = 0

        def add(affinities: np.ndarray, real: np.ndarray, *positions: np.ndarray) -> None:
            nonlocal filled
            require_finite("GraphAffinity", "a similarity", affinities)
            part = slice(filled, filled + int(np.count_nonzero(real)))
            values[part], filled = affinities[real], part.stop
            ends[0, part], ends[1, part] = (position[real] for position in positions)

        # One row of a table is an edge of a first graph against every edge of its second graph.
        pair, edge = np.nonzero(self.real_edges[first])
        for part in chunks(len(pair), edges):
            own, other = (first[pair[part]], edge[part]), second[pair[part]]
            table = self.edge_similarity(
                self.edge_features[own][:, None], self.edge_features[other]
            )
            offsets = (pair[part, None] * n * n + self.edges[own]).astype(np.int32)
            places = (offsets[:, end, None] + self.edges[other, :, end] * n for end in (0, 1))
            add(table, self.real_edges[other], *places)
        if self.node_features.shape[2]:
            features = self.node_features[first][:, None], self.node_features[second][:, :, None]
            real = self.real_nodes[first][:, None] & self.real_nodes[second][:, :, None]
            diagonal = np.arange(real.size).reshape(real.shape)
            add(self.node_similarity(*features), real, diagonal, diagonal)
        return sparse_walk(values[:filled], ends[0, :filled], ends[1, :filled], len(first) * n * n)

    def scores(self, first: np.ndarray, second: np.ndarray, matchings: np.ndarray) -> np.ndarray:
        if self._edge_numbers is None:
            self._edge_numbers = np.full((len(self.sizes), self.nodes, self.nodes), -1, np.int32)
            graph, edge = np.nonzero(self.real_edges)
            self._edge_numbers[(graph, *self.edges[graph, edge].T)] = edge
        n, edges, scores = self.nodes, self.edges.shape[1], np.zeros(len(first))
        features = self.edge_features.reshape(self.real_edges.size, self.edge_features.shape[2])
        for part in chunks(len(first), 4 * (edges + n)):
            own, other, partners = first[part], second[part], matchings[part]
            ends = partners.take(self.edges[own] + n * np.arange(len(own))[:, None, None])
            image = self._edge_numbers.take((other[:, None] * n + ends[..., 0]) * n + ends[..., 1])
            pair, edge = np.nonzero((image >= 0) & self.real_edges[own])
            both = own[pair] * edges + edge, other[pair] * edges + image[pair, edge]
            similar = self.edge_similarity(*(features.take(rows, axis=0) for rows in both))
            scores[part] = np.bincount(pair, similar, len(own))
            if self.node_features.shape[2]:
                theirs = other[:, None], partners
                similar = self.node_similarity(self.node_features[own], self.node_features[theirs])
                scores[part] += (similar * (self.real_nodes[own] & self.real_nodes[theirs])).sum(1)
        return scores


def _stacked(name: str, tables: Sequence[Array]) -> tuple[np.ndarray, np.ndarray]:
    """[graphs, most rows, columns], and which rows are real."""
    if len(tables) == 0:
        raise InputError("GraphAffinity: there are no graphs")
    widths = {table.shape[1] for table in tables if len(table)} or {tables[0].shape[1]}
    if len(widths) > 1:
        raise InputError(
            f"GraphAffinity: the graphs' {name} have different widths: {sorted(widths)}"
        )
    counts = np.array([len(table) for table in tables])
    real = np.arange(counts.max()) < counts[:, None]
    stacked = np.zeros((*real.shape, widths.pop()), tables[0].dtype)
    stacked[real] = np.concatenate([one.reshape(len(one), stacked.shape[2]) for one in tables])
    return stacked, real


def as_affinity(given: object) -> GraphAffinity | None:
    """The solvers take a list of graphs, or their GraphAffinity, in place of K."""
    if isinstance(given, list | tuple) and all(isinstance(item, Graph) for item in given):
        return GraphAffinity(given)
    return given if isinstance(given, GraphAffinity) else None
