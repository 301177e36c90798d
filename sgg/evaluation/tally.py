"""Metrics as functions of a weight per image, so that scores and intervals share a formula."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sgg.core.ragged import row_keys

RESAMPLE_CELLS = 2**23


@dataclass
class Tally:
    """Hits out of a total, for each image within each group. A metric is the mean over groups."""

    names: list[str]
    groups: np.ndarray  # [groups]
    starts: np.ndarray  # [groups + 1] where each group's entries begin
    images: np.ndarray  # [entries]
    counts: np.ndarray  # [entries, names + 1] hits, then the total

    @classmethod
    def of(
        cls,
        hits: dict[str, np.ndarray],
        images: np.ndarray,
        groups: np.ndarray | None = None,
        pooled: bool = False,
    ) -> "Tally":
        """Each array has a row per thing to be found. Unless pooled, images weigh the same."""
        if groups is None:
            groups = np.zeros_like(images)
        _, rows, entries = np.unique(
            row_keys(groups, images), return_index=True, return_inverse=True
        )
        counts = np.column_stack([np.bincount(entries, hit) for hit in (*hits.values(), None)])
        present, starts = np.unique(groups[rows], return_index=True)
        counts = counts if pooled else counts / counts[:, -1:]
        return cls(list(hits), present, np.append(starts, len(rows)), images[rows], counts)

    def by_group(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        """Weights [images, samples] give each group's [samples, names] percentages, or NaN."""
        counts = self.counts.astype(weights.dtype)
        for first, end in pairwise(self.starts):
            sums = weights[self.images[first:end]].T @ counts[first:end]
            with np.errstate(invalid="ignore"):
                shares = 100 * (sums[:, :-1] / sums[:, -1:])
            yield shares

    def scores(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        total, groups = np.zeros((2, weights.shape[1], len(self.names)))
        for shares in self.by_group(weights):
            total += np.nan_to_num(shares)
            groups += ~np.isnan(shares)
        with np.errstate(invalid="ignore"):
            return dict(zip(self.names, (total / groups).T, strict=True))


def resampled_weights(images: int, resamples: int) -> Iterator[np.ndarray]:
    """[images, some resamples] at a time: how often each image is drawn. The seed is fixed."""
    random = np.random.default_rng(0)
    step = max(16, RESAMPLE_CELLS // images)
    for first in range(0, resamples, step):
        weights = np.empty((min(step, resamples - first), images), dtype=np.float32)
        for row in weights:
            row[:] = np.bincount(random.integers(images, size=images), minlength=images)
        yield np.ascontiguousarray(weights.T)
