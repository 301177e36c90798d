"""VG150's boxes: centre x, centre y, width, height, with the image's longer side set to `side`."""

from pathlib import Path

import numpy as np

from sgg.core import InputError


def are_corners(boxes: np.ndarray, is_copied: bool, side: int, path: Path) -> bool:
    """Whether a home-made file holds x1, y1, x2, y2. `is_copied`: `boxes_512` is the same."""
    # Read as a centre and a size, such a box would begin outside the image.
    outside = (boxes[:, :2] - boxes[:, 2:] / 2 < -0.02 * side).any(axis=1)
    often_outside = outside.sum() > len(boxes) / 5
    # Among true centres and sizes, only a large box is wider and taller than its centre is far.
    ordered = (boxes[:, 2:] >= boxes[:, :2]).all(axis=1)
    if ordered.sum() > 0.95 * len(boxes):
        return bool(often_outside or is_copied or len(boxes) >= 20)
    if often_outside and outside.sum() > 2:
        raise InputError(
            f"{path}: {outside.mean():.0%} of `boxes_{side}` begin outside the image, such as "
            f"{boxes[outside][0].tolist()}; they must be centre x, centre y, width, height"
        )
    return False


def from_corners(boxes: np.ndarray, sizes: np.ndarray, side: int, in_pixels: bool) -> np.ndarray:
    """Unless known to be `in_pixels`, corners are in the smaller frame that holds them."""
    scales = sizes.max(axis=1, keepdims=True) / side
    fits_photo, fits_frame = (
        (boxes[:, 2:] <= 1.02 * frame).all(axis=1).sum() >= 0.98 * len(boxes)
        for frame in (sizes, sizes / scales)
    )
    if in_pixels or (fits_photo and (not fits_frame or (scales <= 1).all())):
        return boxes.astype(np.float64)
    return boxes * scales


def from_centres(boxes: np.ndarray, sizes: np.ndarray, side: int) -> np.ndarray:
    """`sizes` has a row per box. Truncating as published loaders do lets scores compare."""
    extents = boxes[:, 2:].astype(np.float64)
    corners = np.trunc(boxes[:, :2] - extents / 2)
    scaled = np.hstack([corners, corners + extents])
    scaled *= sizes.max(axis=1, keepdims=True) / side
    return scaled.clip(0, np.tile(sizes, 2))


def to_centres(boxes: np.ndarray, sizes: np.ndarray, side: int) -> np.ndarray:
    inside = boxes.clip(0, np.tile(sizes, 2))
    scaled = np.rint(inside * (side / sizes.max(axis=1, keepdims=True))).astype(np.int32)
    extents = scaled[:, 2:] - scaled[:, :2]
    extents[(extents == 0) & (inside[:, 2:] > inside[:, :2])] = 1  # rounding must not empty a box
    return np.hstack([scaled[:, :2] + (extents + 1) // 2, extents])
