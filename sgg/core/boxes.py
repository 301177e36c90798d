"""Box geometry for NumPy arrays and torch tensors alike. Boxes are [..., 4]: x1, y1, x2, y2."""

from typing import Any

from array_api_compat import array_namespace

Array = Any  # a NumPy array or a torch tensor


def area(boxes: Array, pad: float = 0.0) -> Array:
    """`pad` is added to each side's length; the recall metrics count x2 - x1 + 1."""
    width, height = boxes[..., 2] - boxes[..., 0] + pad, boxes[..., 3] - boxes[..., 1] + pad
    return width.clip(min=0) * height.clip(min=0)


def intersection(first: Array, second: Array, pad: float = 0.0) -> Array:
    """The area that two broadcastable arrays of boxes share."""
    xp = array_namespace(first, second)

    def shared_length(axis: int) -> Array:
        end = xp.minimum(first[..., axis + 2], second[..., axis + 2])
        return (end - xp.maximum(first[..., axis], second[..., axis]) + pad).clip(min=0)

    return shared_length(0) * shared_length(1)


def iou(first: Array, second: Array, pad: float = 0.0) -> Array:
    """Intersection over union of two broadcastable arrays of boxes; 0 where both are empty."""
    shared = intersection(first, second, pad)
    return shared / (area(first, pad) + area(second, pad) - shared).clip(min=1e-12)


def pairwise_iou(first: Array, second: Array, pad: float = 0.0) -> Array:
    """[..., n, 4] and [..., m, 4] give [..., n, m]."""
    return iou(first[..., :, None, :], second[..., None, :, :], pad)


def enclosing(first: Array, second: Array) -> Array:
    """The smallest box around both, which the literature calls the union box."""
    xp = array_namespace(first, second)
    corners = (
        xp.minimum(first[..., :2], second[..., :2]),
        xp.maximum(first[..., 2:], second[..., 2:]),
    )
    return xp.concat(corners, axis=-1)
