"""Recognising boxes that are not x1, y1, x2, y2 in pixels, which give plausible nonsense.

Every test is on a share of the boxes, so a few careless ones neither raise an alarm nor hide one.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from sgg.core.boxes import iou
from sgg.core.errors import InputError
from sgg.core.graph_set import GraphSet
from sgg.core.photo_headers import real_size
from sgg.core.ragged import owners, ranges, ranking
from sgg.core.vocabulary import lookup

RULE = "boxes must be x1, y1, x2, y2 and must be in pixels"
SAMPLED_PHOTOS = 32
SAMPLED_IMAGES = 500
SAMPLED_OBJECTS = 50
ORDERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "x1, y1, x2, y2": lambda boxes: boxes,
    "x, y, width, height": lambda b: np.hstack([b[:, :2], b[:, :2] + b[:, 2:]]),
    "centre x, centre y, width, height": lambda b: np.hstack(
        [b[:, :2] - b[:, 2:] / 2, b[:, :2] + b[:, 2:] / 2]
    ),
    "y1, x1, y2, x2": lambda boxes: boxes[:, [1, 0, 3, 2]],
    "x1, x2, y1, y2": lambda boxes: boxes[:, [0, 2, 1, 3]],
    "y1, y2, x1, x2": lambda boxes: boxes[:, [2, 0, 3, 1]],
}


def telltale_boxes(graphs: GraphSet) -> Iterator[tuple[GraphSet, np.ndarray, str]]:
    """Signs of another convention: the graphs looked at, a mask of their boxes, and the sign."""
    boxes, image = graphs.boxes, owners(graphs.object_starts)
    ends = boxes.max(axis=1, initial=0)
    reach = _greatest(ends, image, len(graphs))[image]
    tiny = (ends < 2) & (boxes % 1 > 0).any(axis=1)
    fractions = tiny & (np.bincount(image, tiny, len(graphs)) > graphs.object_counts / 2)[image]
    if _many(fractions, 0.02, 1):
        yield graphs, fractions, "lies between 0 and 1, like fractions of the image"
    # Noise turns a small box inside out by a little; a width in place of x2 does so by a lot.
    backwards = (boxes[:, :2] - boxes[:, 2:]).max(axis=1, initial=0) > 0.02 * reach
    if _many(backwards, 0.02, 2):
        yield graphs, backwards, "ends before it starts, like x, y, width, height"
    yield from _misfits(_with_sizes(graphs))


def _misfits(graphs: GraphSet) -> Iterator[tuple[GraphSet, np.ndarray, str]]:
    """Boxes that do not go with the size of their image."""
    boxes, sizes = graphs.boxes, graphs.sizes.repeat(graphs.object_counts, axis=0)
    if len(boxes) == 0:
        return
    overhanging, if_swapped = (
        (boxes[:, 2:] > 1.05 * frame).any(axis=1) for frame in (sizes, sizes[:, ::-1])
    )
    if _many(overhanging, 0.05, 5) and if_swapped.sum() < overhanging.sum() / 4:
        yield graphs, overhanging, "leaves its image but would fit as y1, x1, y2, x2"
    ends = boxes.max(axis=1)
    outside = (boxes[:, :2] >= sizes).any(axis=1)
    for scale in (100, 1000):
        if not 0.6 < np.quantile(ends, 0.95) / scale < 1.05:
            continue
        cornered = (sizes.max(axis=1) > 2 * scale) & (ends < 1.05 * scale)
        if _many(outside, 0.1, 3):
            yield graphs, outside, f"lies outside its image, as on a scale of 0 to {scale}"
        elif _many(cornered, 0.5, 20):
            yield graphs, cornered, f"keeps to a corner of its image, as on a scale of 0 to {scale}"


def _with_sizes(graphs: GraphSet) -> GraphSet:
    """The graphs that state a size or, if none does, a few whose photos give it."""
    if not (graphs.sizes > 0).any():
        graphs = graphs.take(_spread(np.flatnonzero(graphs.images != ""), SAMPLED_PHOTOS))
        sizes = [real_size(graph) or (0, 0) for graph in graphs.without_relations()]
        graphs = replace(graphs, sizes=np.reshape(sizes, (-1, 2)))
    known = (graphs.sizes > 0).all(axis=1)
    return graphs if known.all() else graphs.take(np.flatnonzero(known))


def require_one_convention(truth: GraphSet, predictions: GraphSet, partners: np.ndarray) -> None:
    """Refuse predictions that find far more of the truth when either's boxes are read another way.

    `partners` gives each true graph's position in `predictions`, or -1.
    """
    sample = _spread(np.flatnonzero(partners >= 0), SAMPLED_IMAGES)
    true = _best_objects(truth.take(sample), SAMPLED_OBJECTS)
    found = _best_objects(predictions.take(partners[sample]), 2 * true.object_counts)
    true_image, found_image = owners(true.object_starts), owners(found.object_starts)
    true_rows = np.arange(len(true_image)).repeat(found.object_counts[true_image])
    found_rows = ranges(found.object_starts[true_image], found.object_counts[true_image])
    names = true.vocabulary.merged().objects
    true_labels, found_labels = (
        lookup(s.vocabulary.objects, names)[s.labels] for s in (true, found)
    )
    alike = true_labels[true_rows] == found_labels[found_rows]
    true_rows, found_rows = true_rows[alike], found_rows[alike]

    def hits(true_boxes: np.ndarray, found_boxes: np.ndarray) -> np.ndarray:
        matched = iou(true_boxes[true_rows], found_boxes[found_rows]) >= 0.5
        return np.bincount(true_image[np.unique(true_rows[matched])], minlength=len(sample))

    def gain_of(true_boxes: np.ndarray, found_boxes: np.ndarray) -> int:
        """The further objects found, in the images where that makes all the difference."""
        reread = hits(true_boxes, found_boxes)
        return int((reread - as_given)[reread >= np.maximum(2, 3 * as_given)].sum())

    as_given, objects = hits(true.boxes, found.boxes), len(true.boxes)
    best_gain, culprit = min(objects, max(0.05 * objects, 2 * objects**0.5)) - 0.5, None
    for side, other, image in (found, true, found_image), (true, found, true_image):
        for (order, read), (unit, factors) in product(ORDERS.items(), _units(side, other)):
            boxes = read(side.boxes) * np.tile(factors, 2)[image]
            ours, theirs = (true.boxes, boxes) if side is found else (boxes, found.boxes)
            # Larger boxes match more by chance, and would do so in another object's place too.
            displaced = np.roll(theirs, len(theirs) // 2, axis=0)
            if (gain := gain_of(ours, theirs)) > best_gain and gain > 4 * gain_of(ours, displaced):
                best_gain, culprit = gain, (side.source, other.source, f"{order} {unit}")
    if culprit:
        source, other_source, reading = culprit
        raise InputError(
            f"{source}: its boxes and those of {other_source} follow different conventions: "
            f"{best_gain / objects:.0%} more of the true objects are found when these are read "
            f"as {reading}; {RULE}"
        )


def _units(graphs: GraphSet, other: GraphSet) -> list[tuple[str, np.ndarray]]:
    """Each unit that the boxes of `graphs` may be in, and [graphs, 2] factors to `other`'s."""
    extents = _greatest(other.boxes[:, 2:], owners(other.object_starts), len(other))
    own = graphs.sizes
    sizes = np.where(other.sizes > 0, other.sizes, np.where(own > 0, own, extents))
    return [
        ("in pixels", np.ones(sizes.shape)),
        *((f"on a scale of 0 to {scale}", sizes / scale) for scale in (1, 100, 1000)),
        ("in a resized photo", np.where(own > 0, sizes / own.clip(min=1), 1)),
    ]


def _best_objects(graphs: GraphSet, limits: np.ndarray | int) -> GraphSet:
    graphs = graphs.without_relations()
    image = owners(graphs.object_starts)
    ranks = np.argsort(ranking(graphs.scores, graphs.object_starts)) - graphs.object_starts[image]
    return graphs.filtered(ranks < np.broadcast_to(limits, len(graphs))[image])


def _greatest(values: np.ndarray, image: np.ndarray, images: int) -> np.ndarray:
    greatest = np.zeros((images, *values.shape[1:]))
    np.maximum.at(greatest, image, values)
    return greatest


def _many(mask: np.ndarray, share: float, least: int) -> bool:
    return bool(mask.sum() >= max(least, share * len(mask)))


def _spread(indices: np.ndarray, most: int) -> np.ndarray:
    return indices[:: max(1, -(-len(indices) // most))]
