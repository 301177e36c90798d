"""Predictions that give each triplet two boxes of its own, as one-stage models write them."""

from dataclasses import replace

import numpy as np

from sgg.core.boxes import iou
from sgg.core.graph_set import GraphSet
from sgg.core.masks import has_masks
from sgg.core.ragged import owners, ranking, row_keys

SAME_OBJECT_IOU = 0.9


def with_shared_objects(graphs: GraphSet) -> GraphSet:
    """If no object is in two relations, ends of one class with almost equal boxes become the best.

    Otherwise no two triplets have the same pair, and the graph constraint never applies.
    Relations keep their rows.
    """
    if len(graphs.boxes) < 2 * len(graphs.relations):
        return graphs
    ends, image = graphs.end_rows(), owners(graphs.object_starts)
    uses = np.bincount(ends.ravel(), minlength=len(image))
    if uses.max(initial=0) != 1:
        return graphs
    kinds, leaders = row_keys(image, graphs.labels, _mask_numbers(graphs)), np.arange(len(image))
    rows = ranking(graphs.scores, graphs.object_starts)
    rows = rows[uses[rows] > 0]
    rows = rows[np.argsort(kinds[rows], kind="stable")]
    while len(rows):  # in each round, the best that is left of each kind takes its copies
        firsts = np.flatnonzero(np.diff(kinds[rows], prepend=-1))
        best = rows[firsts].repeat(np.diff(firsts, append=len(rows)))
        copies = (rows == best) | (iou(graphs.boxes[rows], graphs.boxes[best]) >= SAME_OBJECT_IOU)
        leaders[rows[copies]], rows = best[copies], rows[~copies]
    relations = graphs.relations.copy()
    relations[:, :2] += leaders[ends] - ends
    return replace(graphs, relations=relations).filtered(leaders == np.arange(len(image)))


def _mask_numbers(graphs: GraphSet) -> np.ndarray:
    """Equal within an image for equal masks, since one box may hold different ones."""
    numbers = np.zeros(len(graphs.boxes), dtype=int)
    for index in range(len(graphs) if has_masks(graphs) else 0):
        seen: dict[str, int] = {}
        for row, keys in graphs.extras(index).objects.items():
            mask = str([keys.get("mask"), keys.get("segment_id")])
            numbers[graphs.object_starts[index] + row] = seen.setdefault(mask, len(seen))
    return numbers
