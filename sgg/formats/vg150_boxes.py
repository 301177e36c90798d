"""VG150's boxes: centre x, centre y, width, height, with the image's longer side set to `side`."""

import numpy as np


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
