"""What the solvers ask of an affinity, and the answers for a dense K.

A matching X [n1, n2] scores vec(X)ᵀ K vec(X), where vec stacks columns.
"""

from collections.abc import Callable, Iterator
from math import isqrt
from typing import Protocol

import numpy as np
from array_api_compat import is_torch_array

from sgg.core import InputError
from sgg.core.boxes import Array
from sgg.matching.arrays import like, require_finite, to_numpy

Walk = Callable[[Array], Array]  # [b, n1 * n2] vectors to their products with K
CHUNK_CELLS = 2**18  # what fits the processor's cache
SPARSE_SHARE = 0.25  # below this share of non-zeros, a sparse product is the faster


class Affinity(Protocol):
    """Between every two of m graphs, each padded to n nodes."""

    sizes: np.ndarray  # [m] real nodes
    nodes: int  # n

    def cells(self) -> int:
        """About how many numbers one pair's walk holds."""

    def walk(self, first: np.ndarray, second: np.ndarray) -> Walk:
        """The walk for a batch of pairs of graphs."""

    def scores(self, first: np.ndarray, second: np.ndarray, matchings: np.ndarray) -> np.ndarray:
        """[q] for pairs [q] and permutations [q, n], each giving a node's partner in `second`."""


def chunks(count: int, cells_each: int, budget: int = CHUNK_CELLS) -> Iterator[slice]:
    step = max(1, budget // max(cells_each, 1))
    return (slice(start, start + step) for start in range(0, count, step))


def sparse_walk(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, size: int) -> Walk:
    """A batch's matrices lie along the diagonal of one large matrix."""
    from scipy.sparse import coo_array

    matrix = coo_array((values, (rows, columns)), shape=(size, size))
    return lambda x: like(np.reshape(matrix @ to_numpy(x).ravel(), x.shape), x)


def dense_walk(caller: str, matrices: Array, sparsify: bool = True) -> Walk:
    """K from graphs is nearly all zeros, so one scan of it can replace fifty dense products."""
    stays_dense = is_torch_array(matrices) and (matrices.requires_grad or not matrices.is_cpu)
    flat = None if stays_dense or not sparsify else to_numpy(matrices).reshape(-1)
    if flat is not None and (positions := _sparse_positions(flat)) is not None:
        batch, side, _ = matrices.shape
        values, rows = flat[positions], (positions // side).astype(np.int32)
        require_finite(caller, "K", values)
        columns = (positions - rows * np.int64(side)).astype(np.int32) + rows // side * side
        return sparse_walk(values, rows, columns, batch * side)
    require_finite(caller, "K", matrices)
    return lambda vectors: (matrices @ vectors[..., None])[..., 0]


def _sparse_positions(flat: np.ndarray) -> np.ndarray | None:
    found, count = [np.empty(0, dtype=int)], 0
    for part in chunks(len(flat), 1):
        found.append(np.flatnonzero(flat[part] != 0) + part.start)
        count += len(found[-1])
        if count > SPARSE_SHARE * min(part.stop + 4 * CHUNK_CELLS, len(flat)):
            return None
    return np.concatenate(found)


class DenseAffinity:
    """The `Affinity` of `matrices` [m, m, n², n²]. Errors name the solver `caller`."""

    def __init__(self, caller: str, matrices: Array) -> None:
        self.caller, self.matrices = caller, np.ascontiguousarray(to_numpy(matrices))
        shape = self.matrices.shape
        self.nodes = isqrt(shape[-1]) if shape else 0
        if shape != (*shape[:1] * 2, self.nodes**2, self.nodes**2):
            raise InputError(f"{caller}: K must have the shape (m, m, n², n²), not {shape}")
        require_finite(caller, "K", self.matrices)
        self.sizes = np.full(shape[0], self.nodes)

    def cells(self) -> int:
        return self.nodes**4

    def walk(self, first: np.ndarray, second: np.ndarray) -> Walk:
        return dense_walk(self.caller, self.matrices[first, second])

    def scores(self, first: np.ndarray, second: np.ndarray, matchings: np.ndarray) -> np.ndarray:
        n, scores = self.nodes, np.empty(len(first))
        for part in chunks(len(first), n * n):
            chosen = matchings[part].astype(int) * n + np.arange(n)
            pairs = first[part] * len(self.sizes) + second[part]
            rows = (pairs[:, None] * n * n + chosen) * n * n
            entries = self.matrices.take(rows[:, :, None] + chosen[:, None, :])
            scores[part] = entries.reshape(len(chosen), -1).sum(axis=1)
        return scores
