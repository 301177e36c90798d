"""Reweighted random walks for graph matching (Cho, Lee and Lee, 2010)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from sgg.core import InputError
from sgg.core.boxes import Array
from sgg.matching.affinity import Affinity, Walk, chunks, dense_walk
from sgg.matching.arrays import (
    as_floats,
    batched,
    like,
    require_finite,
    sizes,
    to_device,
    to_numpy,
)
from sgg.matching.graphs import as_affinity
from sgg.matching.soft_assignment import balance, inside

BATCH_CELLS = 2**22
CONVERGED = 1e-6


class WalkSettings(NamedTuple):
    """RRWM's steps, Sinkhorn's steps in each, the jump's weight, and its inflation factor."""

    max_iter: int = 50
    sk_iter: int = 20
    alpha: float = 0.2
    beta: float = 30


def rrwm(
    K: Array,  # noqa: N803
    n1: Array | None = None,
    n2: Array | None = None,
    n1max: int | None = None,
    n2max: int | None = None,
    x0: Array | None = None,
    max_iter: int = 50,
    sk_iter: int = 20,
    alpha: float = 0.2,
    beta: float = 30,
    backend: str | None = None,
) -> Array:
    """A soft matching [b, n1max, n2max] that sums to 1, for `hungarian` to round.

    `K` is [b, n1max * n2max, n1max * n2max], with or without b; or two Graphs, or their
    GraphAffinity. `n1` and `n2` give each pair's real sizes, and `x0` a start.
    """
    if not (0 <= alpha <= 1 and beta > 0 and max_iter >= 0 and sk_iter >= 1):
        raise InputError("rrwm: alpha must be from 0 to 1, and beta and sk_iter positive")
    settings = WalkSettings(max_iter, sk_iter, alpha, beta)
    if (graphs := as_affinity(K)) is not None:
        if len(graphs.sizes) != 2:
            raise InputError(f"rrwm: matches two graphs, not {len(graphs.sizes)}")
        (rows, columns), side = graphs.sizes[:, None], graphs.nodes
        start = _uniform(rows, columns, side, side)
        if x0 is not None:
            start[:, : rows[0], : columns[0]] = to_numpy(_start(x0, (1, rows[0], columns[0])))
        walk = graphs.walk(np.array([0]), np.array([1]))
        return _solve(walk, start, rows, columns, settings)[0, : rows[0], : columns[0]]

    given = as_floats(K)
    matrices = batched("rrwm", "K", given)
    if (n1 is None and n1max is None) or (n2 is None and n2max is None):
        raise InputError(
            "rrwm: K does not show the graphs' sizes; give n1 or n1max, and n2 or n2max"
        )
    height, width = (
        int(to_numpy(own if most is None else most).max(initial=0))
        for own, most in ((n1, n1max), (n2, n2max))
    )
    batch = len(matrices)
    if tuple(matrices.shape[1:]) != (height * width,) * 2:
        raise InputError(
            f"rrwm: for {height} and {width} nodes, K must be {height * width} x {height * width}, "
            f"not {tuple(given.shape)}"
        )
    rows, columns = sizes("rrwm", "n1", n1, batch, height), sizes("rrwm", "n2", n2, batch, width)
    start = like(_uniform(rows, columns, height, width, float), matrices)
    if x0 is not None:
        start = like(_start(x0, start.shape), matrices)
    walk = dense_walk("rrwm", matrices, sparsify=not getattr(start, "requires_grad", False))
    soft = _solve(walk, start, rows, columns, settings)
    return soft if given.ndim == 3 else soft[0]


def solve_pairs(
    affinity: Affinity, first: np.ndarray, second: np.ndarray, settings: WalkSettings
) -> Iterator[tuple[slice, np.ndarray]]:
    """These pairs' soft matchings [b, n, n], a bounded batch at a time."""
    for part in chunks(len(first), affinity.cells(), BATCH_CELLS):
        rows, columns = affinity.sizes[first[part]], affinity.sizes[second[part]]
        start = _uniform(rows, columns, affinity.nodes, affinity.nodes)
        yield part, _solve(affinity.walk(first[part], second[part]), start, rows, columns, settings)


def _uniform(
    rows: np.ndarray, columns: np.ndarray, height: int, width: int, dtype: type = np.float32
) -> np.ndarray:
    shares = inside(rows, columns, height, width) / np.maximum(rows * columns, 1)[:, None, None]
    return shares.astype(dtype)


def _start(x0: Array, shape: tuple[int, ...]) -> Array:
    start = batched("rrwm", "x0", as_floats(x0))
    if tuple(start.shape) != tuple(shape):
        raise InputError(f"rrwm: x0 must have the shape {tuple(map(int, shape))}")
    require_finite("rrwm", "x0", start)
    return start


def _solve(
    walk: Walk, start: Array, rows: np.ndarray, columns: np.ndarray, settings: WalkSettings
) -> Array:
    xp = array_namespace(start)
    batch, height, width = start.shape
    if 0 in start.shape:
        return start

    def stacked(matrices: Array) -> Array:
        return xp.reshape(matrices.mT, (batch, height * width))

    def unstacked(vectors: Array) -> Array:
        return xp.reshape(vectors, (batch, width, height)).mT

    def divided(vectors: Array, by: Array) -> Array:
        return vectors / xp.where(by > 0, by, 1.0)

    def normalised(vectors: Array) -> Array:
        return divided(vectors, abs(vectors).sum(axis=1, keepdims=True))

    real = stacked(to_device(inside(rows, columns, height, width), start))
    columns_first = (rows > columns) | ((rows == columns) & (height > width))
    current = stacked(start) * real
    for _ in range(settings.max_iter):
        walked = normalised(walk(current) * real)
        sharpened = settings.beta * divided(walked, xp.max(walked, axis=1, keepdims=True))
        logs = unstacked(xp.where(real, sharpened, -np.inf))
        jump = stacked(balance(logs, rows, columns, settings.sk_iter, columns_first))
        mixed = normalised(settings.alpha * jump + (1 - settings.alpha) * walked)
        previous, current = current, mixed
        if abs(current - previous).sum(axis=1).max() < CONVERGED:
            break
    return unstacked(current)
