"""How good a matching is."""

import numpy as np

from sgg.core import InputError
from sgg.core.boxes import Array
from sgg.matching.affinity import chunks
from sgg.matching.arrays import as_floats, like, to_numpy
from sgg.matching.graphs import as_affinity
from sgg.matching.random_walk import BATCH_CELLS


def accuracy(x: Array, truth: Array) -> float:
    """The share of the true matches that `x` has. Both are 0/1 arrays of one shape."""
    found, wanted = to_numpy(x), to_numpy(truth)
    if found.shape != wanted.shape:
        raise InputError(f"accuracy: the shapes {found.shape} and {wanted.shape} differ")
    total = wanted.sum(dtype=float)
    return float((found * wanted).sum(dtype=float) / total) if total else 1.0


def consistency(x: Array) -> float:
    """For matchings [m, m, n, n]: the mean over pairs of 1 − Σ_k |X_ij − X_ik X_kj|₁ / (2nm)."""
    matchings = to_numpy(x).astype(np.float32)
    if matchings.ndim != 4 or matchings.shape[::2] != matchings.shape[1::2]:
        raise InputError(f"consistency: x must have the shape (m, m, n, n), not {matchings.shape}")
    m, _, n, _ = matchings.shape
    # For 0/1 entries |a - b| = a + b - 2ab, so one product of block matrices sums over k.
    blocks = matchings.transpose(0, 2, 1, 3).reshape(m * n, m * n)
    composed = blocks @ blocks
    gap = m * blocks.sum(dtype=float) + (composed * (1 - 2 * blocks)).sum(dtype=float)
    return 1 - float(gap) / max(2 * n * m**3, 1)


def affinity_score(x: Array, K: Array) -> Array:  # noqa: N803
    """vec(X)ᵀ K vec(X) for matchings [..., n1, n2]; for graphs, [n1, n2] or [m, m, n, n]."""
    if (graphs := as_affinity(K)) is None:
        matchings, matrices = as_floats(x), as_floats(K)
        side = matchings.shape[-2] * matchings.shape[-1] if matchings.ndim >= 2 else -1
        if tuple(matrices.shape) != (*matchings.shape[:-2], side, side):
            raise InputError(
                f"affinity_score: K of shape {tuple(matrices.shape)} does not fit "
                f"x of shape {tuple(matchings.shape)}"
            )
        vectors = like(matchings.mT.reshape(*matchings.shape[:-2], 1, side), matrices)
        return (vectors @ matrices @ vectors.mT)[..., 0, 0]
    given, m, n = to_numpy(x), len(graphs.sizes), graphs.nodes
    if given.shape not in ((m, m, n, n), tuple(graphs.sizes) * (m == 2)):
        raise InputError(f"affinity_score: x of shape {given.shape} does not fit the graphs")
    first, second = np.indices((m, m)).reshape(2, -1) if given.ndim == 4 else np.array([[0], [1]])
    padded = np.zeros((len(first), n, n), np.float32)
    padded[:, : given.shape[-2], : given.shape[-1]] = given.reshape(len(first), *given.shape[-2:])
    vectors, scores = padded.mT.reshape(len(first), n * n), np.zeros(len(first))
    for part in chunks(len(first), graphs.cells(), BATCH_CELLS):
        walk = graphs.walk(first[part], second[part])
        scores[part] = (vectors[part] * walk(vectors[part])).sum(axis=1)
    return scores.reshape(given.shape[:-2])[()]
