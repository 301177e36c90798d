"""`sgg.matching` run over many images: padded blocks go in, lists of matching rows come out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sgg.core import GraphSet
from sgg.matching import match_objects, match_one_to_one, match_pairs

BLOCK_CELLS = 2**16  # box pairs in a block: small enough to stay in the processor's cache
SLICE_CELLS = 2**24  # relation pairs compared at once


class Matches(NamedTuple):
    """Rows of the predictions, the true rows that they match, and how well."""

    predicted: np.ndarray
    true: np.ndarray
    overlap: np.ndarray

    def where(self, mask: np.ndarray) -> "Matches":
        return Matches(*(column[mask] for column in self))


def _joined(parts: list[Matches]) -> Matches:
    empty = Matches(np.empty(0, int), np.empty(0, int), np.empty(0))
    return Matches(*map(np.concatenate, zip(empty, *parts, strict=True)))


def _blocks(counts: np.ndarray, true_counts: np.ndarray) -> Iterator[np.ndarray]:
    """Images of like sizes, so that little is padding. Those with an empty side are left out."""
    order = np.lexsort((counts, true_counts))
    order = order[(counts[order] > 0) & (true_counts[order] > 0)]
    first = most = 0
    for end, (count, true_count) in enumerate(
        np.column_stack([counts, true_counts])[order].tolist()
    ):
        most = max(most, count)
        if end > first and (end - first + 1) * most * true_count > BLOCK_CELLS:
            yield order[first:end]
            first, most = end, count
    if len(order):
        yield order[first:]


def _padded_rows(starts: np.ndarray, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[images, longest] row numbers, and which of them are real."""
    counts = starts[images + 1] - starts[images]
    real = np.arange(counts.max()) < counts[:, None]
    return (starts[images, None] + np.arange(counts.max())) * real, real


def match_sets(
    predicted: GraphSet, truth: GraphSet, threshold: float, pad: float, one_to_one: bool = False
) -> tuple[Matches, Matches]:
    """The objects whose boxes match, and the relations whose two ends do, whatever their labels.

    A relation's overlap is the lesser of its ends'.
    """
    objects: list[Matches] = []
    relations: list[Matches] = []
    for images in _blocks(predicted.object_counts, truth.object_counts):
        rows, real = _padded_rows(predicted.object_starts, images)
        true_rows, true_real = _padded_rows(truth.object_starts, images)
        overlap = match_objects(predicted.boxes[rows], truth.boxes[true_rows], threshold, pad)
        overlap *= real[:, :, None] & true_real[:, None, :]
        if one_to_one:
            same_label = predicted.labels[rows][:, :, None] == truth.labels[true_rows][:, None, :]
            overlap = match_one_to_one(overlap, same_label)
        image, row, true_row = np.nonzero(overlap)
        objects.append(
            Matches(rows[image, row], true_rows[image, true_row], overlap[image, row, true_row])
        )
        # Relations can outnumber objects by any factor, so they form blocks of their own.
        for part in _blocks(predicted.relation_counts[images], truth.relation_counts[images]):
            relations += _match_relations(predicted, truth, images[part], overlap[part])
    return _joined(objects), _joined(relations)


def _match_relations(
    predicted: GraphSet, truth: GraphSet, images: np.ndarray, overlap: np.ndarray
) -> Iterator[Matches]:
    all_rows, all_real = _padded_rows(predicted.relation_starts, images)
    true_rows, true_real = _padded_rows(truth.relation_starts, images)
    true_pairs = truth.relations[true_rows, :2] * true_real[..., None]
    step = max(1, SLICE_CELLS // true_rows.size)
    for first in range(0, all_rows.shape[1], step):
        rows, real = all_rows[:, first : first + step], all_real[:, first : first + step]
        pairs = predicted.relations[rows, :2] * real[..., None]
        hits = (
            match_pairs(overlap > 0, pairs, true_pairs) & real[:, :, None] & true_real[:, None, :]
        )
        image, row, true_row = np.unravel_index(np.flatnonzero(hits), hits.shape)
        ends = overlap[image[:, None], pairs[image, row], true_pairs[image, true_row]]
        yield Matches(rows[image, row], true_rows[image, true_row], ends.min(axis=1))


def claim_greedily(matches: Matches) -> Matches:
    """In row order, each prediction takes the best-overlapping true row that is still free."""
    order = np.lexsort((matches.true, -matches.overlap, matches.predicted))
    taken, chosen, last = set(), [], -1
    for index, row, true_row in zip(
        order.tolist(), matches.predicted[order].tolist(), matches.true[order].tolist(), strict=True
    ):
        if row != last and true_row not in taken:
            taken.add(true_row)
            chosen.append(index)
            last = row
    return matches.where(np.array(chosen, dtype=int))
