"""Matching many graphs at once: CAO (Yan et al., 2016) and MGM-Floyd (Jiang, Wang and Yan, 2021).

Both replace a pair's matching by one composed through a third graph, where that trades affinity
against consistency better. A permutation is an index vector here, so composing two costs n.
"""

from collections.abc import Callable

import numpy as np

from sgg.core import InputError
from sgg.core.boxes import Array
from sgg.matching.affinity import Affinity, DenseAffinity, chunks
from sgg.matching.arrays import as_floats, like, require_finite, to_numpy
from sgg.matching.assignment import hungarian
from sgg.matching.graphs import as_affinity
from sgg.matching.random_walk import WalkSettings, solve_pairs

Solver = Callable[[Array], Array]


def cao(
    K: Array,  # noqa: N803
    x0: Array | None = None,
    qap_solver: Solver | None = None,
    mode: str = "time",
    max_iter: int = 6,
    lambda_init: float = 0.3,
    lambda_step: float = 1.1,
    lambda_max: float = 1.0,
    iter_boost: int = 2,
    backend: str | None = None,
) -> Array:
    """Matchings [m, m, n, n]. Each round gives every pair its best composition.

    `K` is [m, m, n², n²], a list of Graphs, or their GraphAffinity. The start is `x0`, or
    `qap_solver`'s answer for K as one batch, or RRWM's. The weight of consistency is 0 for the
    first `iter_boost` rounds; each later one first multiplies it by `lambda_step`.
    """
    if not (0 <= lambda_init <= 1 and 0 <= lambda_max <= 1 and lambda_step > 0):
        raise InputError(
            "cao: lambda_init and lambda_max must be from 0 to 1, lambda_step positive"
        )
    matchings, weight = _Matchings("cao", K, x0, qap_solver, mode), lambda_init
    for number in range(max_iter):
        if number >= iter_boost:
            weight = min(weight * lambda_step, lambda_max)
        matchings.improve(np.arange(matchings.graphs), weight if number >= iter_boost else 0)
    return matchings.matrices()


def mgm_floyd(
    K: Array,  # noqa: N803
    x0: Array | None = None,
    qap_solver: Solver | None = None,
    mode: str = "time",
    param_lambda: float = 0.2,
    backend: str | None = None,
) -> Array:
    """As `cao`, but through one graph at a time: a sweep on affinity, then one with consistency."""
    if not 0 <= param_lambda <= 1:
        raise InputError(f"mgm_floyd: param_lambda must be from 0 to 1, not {param_lambda}")
    matchings = _Matchings("mgm_floyd", K, x0, qap_solver, mode)
    for weight in 0, param_lambda:
        for third in range(matchings.graphs):
            matchings.improve(np.array([third]), weight)
    return matchings.matrices()


class _Matchings:
    """`partners[i, j, a]` is the node of graph j that node a of graph i is matched to."""

    def __init__(
        self, caller: str, given: Array, x0: Array | None, solver: Solver | None, mode: str
    ) -> None:
        if mode not in ("time", "memory"):
            raise InputError(f"{caller}: mode must be 'time' or 'memory', not {mode!r}")
        self.in_place, graphs = mode == "memory", as_affinity(given)
        self.example = np.empty(0, np.float32) if graphs else as_floats(given)
        self.affinity: Affinity = graphs or DenseAffinity(caller, self.example)
        m, n = self.graphs, self.nodes = len(self.affinity.sizes), self.affinity.nodes
        if x0 is None and solver is not None:
            if graphs:
                raise InputError(f"{caller}: qap_solver needs a dense K; with graphs, give x0")
            x0 = solver(self.example.reshape(m * m, n * n, n * n)).reshape(m, m, n, n)
        self.first, self.second = np.triu_indices(m if n else 0, 1)
        self.partners = np.tile(np.arange(n, dtype=np.int32), (m, m, 1))
        self._start(caller, x0)
        pairs = self.first, self.second
        self.values = self.affinity.scores(*pairs, self.partners[pairs])

    def _start(self, caller: str, x0: Array | None) -> None:
        """X_ij and X_ji may disagree at first. As in pygmtools, each serves until replaced."""
        first, second = np.append(self.first, self.second), np.append(self.second, self.first)
        if x0 is None:
            starts = solve_pairs(self.affinity, first, second, WalkSettings())
        else:
            given, shape = to_numpy(x0), (self.graphs, self.graphs, self.nodes, self.nodes)
            if given.shape != shape:
                raise InputError(f"{caller}: x0 must have the shape {shape}, not {given.shape}")
            require_finite(caller, "x0", given)
            parts = chunks(len(first), self.nodes**2)
            starts = ((part, given[first[part], second[part]]) for part in parts)
        for part, soft in starts:
            self.partners[first[part], second[part]] = hungarian(soft).argmax(axis=2)
        self.symmetric = False

    def _symmetrise(self) -> None:
        if not self.symmetric and len(self.first):
            self._set(self.first, self.second, self.partners[self.first, self.second])
        self.symmetric = True

    def _set(self, first: np.ndarray, second: np.ndarray, partners: np.ndarray) -> None:
        self.partners[first, second] = partners
        self.partners[second, first] = partners.argsort(axis=1)

    def matrices(self) -> Array:
        """Smaller graphs were padded with nodes of no affinity, whose matches are now dropped."""
        self._symmetrise()
        real = np.arange(self.nodes) < self.affinity.sizes[:, None]
        matched = self.partners[..., None] == np.arange(self.nodes)
        return like(matched & real[:, None, :, None] & real[None, :, None, :], self.example)

    def _composed(self, pairs: np.ndarray, thirds: np.ndarray) -> np.ndarray:
        """[pairs, thirds, n]: X_ik X_kj."""
        to_third = self.partners[self.first[pairs, None], thirds]
        rows = (thirds * self.graphs + self.second[pairs, None]) * self.nodes
        return self.partners.take(rows[..., None] + to_third)

    def _consistency(self, pairs: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """[pairs, candidates]: the share of all compositions' matches that agree with each."""
        m, n = self.graphs, self.nodes
        cells = (np.arange(len(pairs) * n) * n).reshape(len(pairs), 1, n)
        compositions = self._composed(pairs, np.arange(m))
        votes = np.bincount((cells + compositions).ravel(), minlength=len(pairs) * n * n)
        return votes.take(cells + candidates).sum(axis=2) / (m * n)

    def _batches(self, pairs: np.ndarray, thirds: int) -> list[np.ndarray]:
        return [pairs[part] for part in chunks(len(pairs), self.nodes * max(self.nodes, thirds))]

    def _pair_consistencies(self, pairs: np.ndarray) -> np.ndarray:
        """[m, m], filled in for `pairs` and the diagonal."""
        table = np.eye(self.graphs)
        for batch in self._batches(pairs, self.graphs):
            ends = self.first[batch], self.second[batch]
            agreement = self._consistency(batch, self.partners[ends][:, None])
            table[ends] = table[ends[::-1]] = agreement[:, 0]
        return table

    def improve(self, thirds: np.ndarray, weight: float) -> None:
        """Offer every pair its compositions through `thirds`."""
        pairs, scale = np.arange(len(self.first)), abs(self.values.max(initial=-np.inf)) or 1
        legs, one_third = pairs, len(thirds) == 1
        if one_third:
            # Its legs cannot change in this step, so most pairs are settled at a glance.
            current = self.partners[self.first, self.second]
            differs = (self._composed(pairs, thirds)[:, 0] != current).any(axis=1)
            legs = pairs[differs | (self.first == thirds[0]) | (self.second == thirds[0])]
            pairs = pairs[differs]
        estimates = (
            self._pair_consistencies(legs) if weight and not self.in_place and len(pairs) else None
        )
        waves = [pairs]
        if self.in_place and (weight or not one_third):
            # Pairs with equal i + j share no graph, so updating them together, in rising order,
            # is exactly the pair-by-pair update.
            sums = (self.first + self.second)[pairs]
            order = sums.argsort(kind="stable")
            waves = np.split(pairs[order], np.flatnonzero(np.diff(sums[order])) + 1)
        for wave in waves:
            batches = self._batches(wave, self.graphs if weight and self.in_place else len(thirds))
            choices = [self._choose(batch, thirds, weight, scale, estimates) for batch in batches]
            for batch, (partners, values) in zip(batches, choices, strict=True):
                first, second = self.first[batch], self.second[batch]
                changed = (partners != self.partners[first, second]).any(axis=1)
                self._set(first[changed], second[changed], partners[changed])
                self.values[batch] = values
        if not self.in_place:
            self._symmetrise()

    def _choose(
        self,
        pairs: np.ndarray,
        thirds: np.ndarray,
        weight: float,
        scale: float,
        estimates: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's best candidate, and its affinity. The present matching wins ties."""
        first, second = self.first[pairs], self.second[pairs]
        current = self.partners[first, second][:, None]
        candidates = np.concatenate([current, self._composed(pairs, thirds)], axis=1)
        values = self.values[pairs, None].repeat(len(thirds) + 1, axis=1)
        new = np.nonzero((candidates != current).any(axis=2))
        values[new] = self.affinity.scores(first[new[0]], second[new[0]], candidates[new])
        objective = (1 - weight) * values / scale
        if estimates is not None:
            both_legs = estimates[first[:, None], thirds] * estimates[second[:, None], thirds]
            objective += weight * np.sqrt(np.column_stack([estimates[first, second], both_legs]))
        elif weight:
            objective += weight * self._consistency(pairs, candidates)
        best = np.arange(len(pairs)), objective.argmax(axis=1)
        return candidates[best], values[best]
