"""Which predicates have a side, as "left of" does, and what a horizontal mirror turns them into.

Calling a predicate sided by mistake only keeps some images from being mirrored, while a wrong
partner mislabels them. So the test for a side is lenient, and the test for a partner is strict.

Object classes go by their names alone. A left hand shows on either side of a photo, and before a
fixed camera every class keeps to one side, so their boxes tell nothing.
"""

from collections.abc import Sequence

import numpy as np

from sgg.core.graph_set import GraphSet
from sgg.core.ragged import owners
from sgg.core.vocabulary import mirror_ids

CENTRED = 0.1  # of the two boxes' mean width: a smaller offset is on neither side
SIGNIFICANCE = 0.01  # which takes at least eight images
LEAST_LEAN = 0.5  # three images in four
EQUIVALENT = 0.8  # standard deviations between the mean layouts of partners, at most
CONFIDENT = 1.645  # standard errors, for a one-sided 95%
SHARED_CLASSES = 0.5  # the least cosine between partners' class frequencies


def mirror_predicates(graphs: GraphSet, stated: Sequence[str] = ()) -> np.ndarray:
    """[predicates]: each one's id in a mirror. That is its own if it has no side, and -1 if it has
    a side but no partner. Partners are mutual.

    `stated` lists partners two by two. The words "left" and "right" come next, and the boxes of
    `graphs` decide the rest.
    """
    ids = mirror_ids(graphs.vocabulary.predicates, stated)
    own = np.arange(len(ids))
    ids[ids[ids] != own] = -1  # two spellings of one name cannot share a partner
    sides, images = _sides(graphs)
    ids[(ids == own) & (sides != 0)] = -1
    lefts, rights = (np.flatnonzero((ids < 0) & (sides == side)) for side in (-1, 1))
    if len(lefts) and len(rights):
        alike = _mirror_images(graphs, lefts, rights, images)
        # Between synonyms the boxes cannot choose.
        alike &= (alike.sum(axis=0) == 1) & (alike.sum(axis=1, keepdims=True) == 1)
        rows, columns = np.nonzero(alike)
        ids[lefts[rows]], ids[rights[columns]] = rights[columns], lefts[rows]
    return ids


def _sides(graphs: GraphSet) -> tuple[np.ndarray, np.ndarray]:
    """Each predicate's side (-1 if its subjects are on the left, 1, or 0), and its image count.

    This is a sign test. An image has one vote, since its relations are not independent, and for
    a predicate without a side an image is as likely as its mirror image.
    """
    count = len(graphs.vocabulary.predicates)
    x1, x2 = graphs.boxes[:, 0], graphs.boxes[:, 2]
    subjects, objects = graphs.end_rows().T
    offsets = (x1 + x2)[subjects] - (x1 + x2)[objects]
    off_centre = np.abs(offsets) > CENTRED * ((x2 - x1)[subjects] + (x2 - x1)[objects])
    keys = owners(graphs.relation_starts).astype(np.int64) * count + graphs.relations[:, 2]
    ballots, ballot_of = np.unique(keys, return_inverse=True)
    votes = np.sign(np.bincount(ballot_of, np.sign(offsets) * off_centre))
    images, cast, margin = (
        np.bincount(ballots % max(count, 1), weights, count) for weights in (None, votes**2, votes)
    )
    # Chernoff's bound on a fair coin's tail, which is exact when all votes agree.
    tallies = np.stack([cast + margin, cast - margin]) / 2
    surprise = (tallies * np.log(2 * tallies.clip(min=1) / cast.clip(min=1))).sum(axis=0)
    is_sided = (2 * np.exp(-surprise) < SIGNIFICANCE) & (np.abs(margin) >= LEAST_LEAN * images)
    return np.sign(margin) * is_sided, images


def _mirror_images(
    graphs: GraphSet, lefts: np.ndarray, rights: np.ndarray, images: np.ndarray
) -> np.ndarray:
    """[lefts, rights]: whether two predicates are shown to differ in nothing but their side.

    They must relate the same classes, in layouts that pass a test of equivalence.
    """
    both = np.concatenate([lefts, rights])
    position = np.full(len(images), -1)
    position[both] = np.arange(len(both))
    groups = position[graphs.relations[:, 2]]
    ends, groups = graphs.end_rows()[groups >= 0], groups[groups >= 0]
    sizes = np.bincount(groups)
    left, right = np.s_[: len(lefts), None], np.s_[None, len(lefts) :]

    alike = np.ones((len(lefts), len(rights)), dtype=bool)
    for values in _layouts(graphs.boxes[ends]):
        mean = np.bincount(groups, values) / sizes
        # The floor keeps a difference too small to see from counting where nothing varies.
        variance = np.bincount(groups, (values - mean[groups]) ** 2) / sizes + 0.05**2
        error = variance / images[both]
        gap = np.abs(mean[left] - mean[right]) + CONFIDENT * np.sqrt(error[left] + error[right])
        alike &= gap < EQUIVALENT * np.sqrt((variance[left] + variance[right]) / 2)
    for labels in graphs.labels[ends].T:
        classes, labels = np.unique(labels, return_inverse=True)
        counts = np.zeros((len(both), len(classes)))
        np.add.at(counts, (groups, labels), 1)
        # Leaving out each relation's match with itself removes the bias of small samples.
        lengths = np.sqrt((counts * (counts - 1)).sum(axis=1))
        shared = counts[: len(lefts)] @ counts[len(lefts) :].T
        alike &= shared > SHARED_CLASSES * lengths[left] * lengths[right]
    return alike


def _layouts(boxes: np.ndarray) -> list[np.ndarray]:
    """What a mirror keeps of pairs of boxes [n, 2, 4]: slope, steepness, distance, size ratio."""
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    extents = np.linalg.norm(boxes[..., 2:] - boxes[..., :2], axis=2) + 1e-9
    dx, dy = (centres[:, 0] - centres[:, 1]).T
    slope = np.arctan2(dy, np.abs(dx))
    distance = np.log1p(np.hypot(dx, dy) / extents.mean(axis=1))
    return [slope, np.abs(slope), distance, np.log(extents[:, 0] / extents[:, 1])]
