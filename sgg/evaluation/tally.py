"""Metrics as functions of a weight per image, so that scores and intervals share a formula."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from numbers import Real
from typing import NamedTuple

import numpy as np

from sgg.core import InputError
from sgg.core.ragged import row_keys

RESAMPLE_CELLS = 2**23

# Takes the metrics registered earlier, by name, such as "R@50". Each is an array of samples.
Formula = Callable[[Mapping[str, np.ndarray]], np.ndarray]


class Share(NamedTuple):
    """The percentage of some things that were hit. Each array has a row per thing.

    Args:
        hits: whether it was hit, or its credit from 0 to 1.
        images: its image, as `Outcomes.images` numbers them.
        among: whether it counts; by default all do.
        groups: its group, numbered from 0. The metric is then the mean over the groups.
        pooled: every thing weighs the same, instead of every image.
    """

    hits: np.ndarray
    images: np.ndarray
    among: np.ndarray | None = None
    groups: np.ndarray | None = None
    pooled: bool = False


class Tally:
    """Hits out of a total, for each image within each group.

    Args:
        shares: by name. All have the same `images` and `groups`.
    """

    def __init__(self, shares: Mapping[str, Share]) -> None:
        first = next(iter(shares.values()))
        groups = np.zeros_like(first.images) if first.groups is None else first.groups
        _, rows, entries = np.unique(
            row_keys(groups, first.images), return_index=True, return_inverse=True
        )
        self.names, self.images = list(shares), first.images[rows]
        self.groups, starts = np.unique(groups[rows], return_index=True)
        self.starts = np.append(starts, len(rows))
        columns = []
        for share in shares.values():
            hits = share.hits if share.among is None else share.hits * share.among
            counts = np.array([np.bincount(entries, hits), np.bincount(entries, share.among)])
            columns += list(counts if share.pooled else counts / counts[1].clip(min=1))
        self.counts = np.column_stack(columns)  # [entries, 2 * names] hits and totals by turns

    def by_group(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        """Weights [images, samples] give each group's [samples, names] percentages, or NaN."""
        counts = self.counts.astype(weights.dtype)
        for first, end in pairwise(self.starts):
            sums = weights[self.images[first:end]].T @ counts[first:end]
            yield 100 * (sums[:, ::2] / sums[:, 1::2])

    def scores(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        total, groups = np.zeros((2, weights.shape[1], len(self.names)))
        for shares in self.by_group(weights):
            total += np.nan_to_num(shares)
            groups += ~np.isnan(shares)
        return dict(zip(self.names, (total / groups).T, strict=True))


class Scoreboard:
    """All the metrics of one model.

    Args:
        results: what each metric's function returned, by name.
    """

    def __init__(self, results: Mapping[str, Share | Formula | float | None]) -> None:
        self.results = {name: result for name, result in results.items() if result is not None}
        alike: dict[tuple, dict[str, Share]] = defaultdict(dict)  # these cost one matrix product
        for name, result in self.results.items():
            if isinstance(result, Share):
                columns = result.images, result.groups
                key = tuple(None if column is None else column.tobytes() for column in columns)
                alike[key][name] = result
            elif not (callable(result) or isinstance(result, Real)):
                raise InputError(
                    f"the metric {name} must return a Share, a number, a function or None, "
                    f"not {type(result).__name__}"
                )
        self.tallies = [Tally(shares) for shares in alike.values()]

    @np.errstate(divide="ignore", invalid="ignore")
    def scores(self, weights: np.ndarray, resampled: bool) -> dict[str, np.ndarray]:
        """Weights [images, samples] give each metric's [samples] percentages, or NaN."""
        shares = {name: x for tally in self.tallies for name, x in tally.scores(weights).items()}
        scores = {}
        for name, result in self.results.items():
            if isinstance(result, Share):
                scores[name] = shares[name]
            elif callable(result):
                with suppress(KeyError):  # as score_wtd is undefined without K = 50
                    scores[name] = result(scores)
            else:
                scores[name] = np.full(weights.shape[1], np.nan if resampled else result)
        return scores


def resampled_weights(images: int, resamples: int) -> Iterator[np.ndarray]:
    """[images, some resamples] at a time: how often each image is drawn. The seed is fixed."""
    random = np.random.default_rng(0)
    step = max(16, RESAMPLE_CELLS // images)
    for first in range(0, resamples, step):
        weights = np.empty((min(step, resamples - first), images), dtype=np.float32)
        for row in weights:
            row[:] = np.bincount(random.integers(images, size=images), minlength=images)
        yield np.ascontiguousarray(weights.T)
