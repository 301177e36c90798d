"""Which predicted objects and relations match which true ones, as lists of rows of many images."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sgg.core import GraphSet
from sgg.core.boxes import enclosing, iou
from sgg.core.ragged import owners, ranges, row_keys
from sgg.matching import match_objects

PAD = 1.0  # the literature counts a box's width as x2 - x1 + 1
BLOCK_CELLS = 2**16  # box pairs in a block: small enough to stay in the processor's cache
JOIN_ROWS = 2**23  # half-matched relations held at once

# Both sides' graphs and some of their images give [images, predicted objects, true objects] IoUs.
Overlap = Callable[[GraphSet, GraphSet, np.ndarray], np.ndarray]
# Such IoUs, and whether the labels agree, give the IoUs that count, with 0 for the others.
Assignment = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Matches(NamedTuple):
    """Rows of the predictions, the true rows that they match, and how well."""

    predicted: np.ndarray
    true: np.ndarray
    overlap: np.ndarray

    def where(self, mask: np.ndarray) -> "Matches":
        return Matches(*(column[mask] for column in self))


def box_overlap(
    predicted: GraphSet, truth: GraphSet, images: np.ndarray, pad: float = PAD
) -> np.ndarray:
    boxes = predicted.boxes[_padded_rows(predicted, images)[0]]
    true_boxes = truth.boxes[_padded_rows(truth, images)[0]]
    step = max(1, BLOCK_CELLS // true_boxes[..., 0].size)
    parts = np.split(boxes, range(step, boxes.shape[1], step), axis=1)
    return np.hstack([match_objects(part, true_boxes, 0, pad) for part in parts])


def object_matches(
    predicted: GraphSet,
    truth: GraphSet,
    threshold: float,
    overlap_of: Overlap = box_overlap,
    assign: Assignment | None = None,
) -> Matches:
    """The objects that overlap enough, whatever their labels."""
    parts = [Matches(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for images in _blocks(predicted.object_counts, truth.object_counts):
        rows, real = _padded_rows(predicted, images)
        true_rows, true_real = _padded_rows(truth, images)
        overlap = overlap_of(predicted, truth, images)
        overlap *= (overlap >= threshold) & real[:, :, None] & true_real[:, None, :]
        if assign:
            same_label = predicted.labels[rows][:, :, None] == truth.labels[true_rows][:, None, :]
            overlap = assign(overlap, same_label)
        image, row, true_row = np.nonzero(overlap)
        parts.append(
            Matches(rows[image, row], true_rows[image, true_row], overlap[image, row, true_row])
        )
    return Matches(*map(np.concatenate, zip(*parts, strict=True)))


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


def _padded_rows(graphs: GraphSet, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[images, most objects] row numbers, and which of them are real."""
    starts = graphs.object_starts
    counts = starts[images + 1] - starts[images]
    real = np.arange(counts.max()) < counts[:, None]
    return (starts[images, None] + np.arange(counts.max())) * real, real


def relation_matches(objects: Matches, ends: np.ndarray, true_ends: np.ndarray) -> Matches:
    """The relations whose two ends are among `objects`. The overlap is the lesser of the ends'.

    `ends` and `true_ends` are [relations, 2] object rows.
    """
    ours, theirs = _halves(objects, ends, true_ends)
    left, right = equal_rows([ours.true_subject, ours.object], [theirs.true_subject, theirs.object])
    overlap = np.minimum(ours.overlap[left], theirs.overlap[right])
    return Matches(ours.relation[left], theirs.relation[right], overlap)


def has_match(objects: Matches, relations: np.ndarray, true_relations: np.ndarray) -> np.ndarray:
    """A mask of the true relations that any predicted one matches, without listing the matches.

    Both are [relations, 2 or more]: two object rows, then any columns that must be equal.
    """
    if min(len(relations), len(true_relations), len(objects.true)) == 0:
        return np.zeros(len(true_relations), dtype=bool)
    objects = objects.where(np.isin(objects.predicted, relations[:, :2]))
    size = _join_size(relations[:, 0], objects.predicted)
    true_size = _join_size(true_relations[:, 1], objects.true)
    if size > JOIN_ROWS and len(relations) > 1:
        # Where boxes overlap this much, the first part leaves little for the second to find.
        first, second = np.split(relations, [max(1, len(relations) * JOIN_ROWS // size // 2)])
        found = has_match(objects, first, true_relations)
        rest = true_relations[~found]
        found[~found] = np.any([has_match(objects, p, rest) for p in np.array_split(second, 2)], 0)
        return found
    if true_size > JOIN_ROWS and len(true_relations) > 1:
        parts = np.array_split(true_relations, 2)
        return np.concatenate([has_match(objects, relations, part) for part in parts])
    ours, theirs = _halves(objects, relations, true_relations)
    keys, true_keys = shared_keys(
        [ours.true_subject, ours.object, *relations[ours.relation, 2:].T],
        [theirs.true_subject, theirs.object, *true_relations[theirs.relation, 2:].T],
    )
    keys = np.append(np.sort(keys), -1)
    met = keys[np.searchsorted(keys[:-1], true_keys)] == true_keys
    return np.bincount(theirs.relation[met], minlength=len(true_relations)) > 0


class _Half(NamedTuple):
    """Relations with one end replaced by each of its matches on the other side."""

    relation: np.ndarray
    true_subject: np.ndarray
    object: np.ndarray  # a predicted one
    overlap: np.ndarray


def _halves(objects: Matches, ends: np.ndarray, true_ends: np.ndarray) -> tuple[_Half, _Half]:
    """Two relations match where their halves meet, so not every two need comparing."""
    rows, subjects = equal_rows([ends[:, 0]], [objects.predicted])
    ours = _Half(rows, objects.true[subjects], ends[rows, 1], objects.overlap[subjects])
    objects = objects.where(np.isin(objects.predicted, ours.object))
    rows, targets = equal_rows([true_ends[:, 1]], [objects.true])
    return ours, _Half(
        rows, true_ends[rows, 0], objects.predicted[targets], objects.overlap[targets]
    )


def _join_size(rows: np.ndarray, matched_rows: np.ndarray) -> int:
    return int(np.bincount(matched_rows, minlength=rows.max() + 1)[rows].sum())


def triplet_matches(predicted: GraphSet, truth: GraphSet) -> tuple[Matches, Matches]:
    """Every two relations of one image and the same three labels, however little they overlap.

    They come twice: with the lesser overlap of their ends, and with that of their union boxes.
    """
    rows, true_rows = equal_rows(
        *([owners(side.relation_starts), *side.label_triplets().T] for side in (predicted, truth))
    )
    ours = predicted.boxes[predicted.end_rows()[rows].T]
    theirs = truth.boxes[truth.end_rows()[true_rows].T]
    return (
        Matches(rows, true_rows, iou(ours, theirs, PAD).min(axis=0)),
        Matches(rows, true_rows, iou(enclosing(*ours), enclosing(*theirs), PAD)),
    )


def shared_keys(left: list[np.ndarray], right: list[np.ndarray]) -> list[np.ndarray]:
    """`row_keys` of two tables with the same columns, equal across the two for equal rows."""
    keys = row_keys(*map(np.concatenate, zip(left, right, strict=True)))
    return np.split(keys, [len(left[0])])


def equal_rows(left: list[np.ndarray], right: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) for which row i of the `left` columns equals row j of the `right` ones."""
    keys, right_keys = shared_keys(left, right)
    order = right_keys.argsort(kind="stable")
    firsts, ends = (np.searchsorted(right_keys[order], keys, side) for side in ("left", "right"))
    return np.arange(len(keys)).repeat(ends - firsts), order[ranges(firsts, ends - firsts)]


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
