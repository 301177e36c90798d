"""Which objects and pairs of a predicted graph are those of the true graph.

Training targets and the metrics both use this. Arrays have a leading batch dimension.
"""

from array_api_compat import array_namespace, device

from sgg.core.boxes import Array, pairwise_iou
from sgg.matching.assignment import hungarian


def match_objects(
    boxes: Array, true_boxes: Array, threshold: float = 0.5, pad: float = 0.0
) -> Array:
    """[b, n, 4] and [b, m, 4] give [b, n, m]: the IoU where it reaches `threshold`, else 0."""
    overlap = pairwise_iou(boxes, true_boxes, pad)
    return overlap * (overlap >= threshold)


def match_one_to_one(overlap: Array, same_label: Array) -> Array:
    """`match_objects`' result cut down so that no object has two partners.

    The assignment has the most same-label matches, then the most IoU, then the earliest boxes.
    """
    xp = array_namespace(overlap)
    rows = overlap.shape[1]
    lateness = xp.arange(rows, device=device(overlap), dtype=xp.float64)[:, None] * 1e-12
    # No sum of IoUs outweighs one more same-label match.
    gain = xp.astype(overlap, xp.float64) + same_label * (min(overlap.shape[1:]) + 1) - lateness
    return overlap * (hungarian(gain * (overlap > 0)) > 0)


def match_pairs(matches: Array, pairs: Array, true_pairs: Array) -> Array:
    """[b, p, t]: whether both ends of a predicted pair match those of a true pair.

    `matches` is [b, n, m] booleans; `pairs` [b, p, 2] indexes n, and `true_pairs` [b, t, 2] m.
    """
    xp = array_namespace(matches)
    image = xp.arange(matches.shape[0], device=device(matches))[:, None]

    def end_matches(end: int) -> Array:
        by_true_pair = matches.mT[image, true_pairs[..., end]].mT  # [b, n, t]
        return by_true_pair[image, pairs[..., end]]

    return end_matches(0) & end_matches(1)
