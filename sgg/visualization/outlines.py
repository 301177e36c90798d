"""Masks as SVG paths, which the page can scale, colour and point at."""

import numpy as np
from contourpy import contour_generator
from PIL import Image

from sgg.core import SceneGraph
from sgg.core.masks import decode_mask

MAX_SIDE = 640  # cells across one mask, which bounds the size of its path


def mask_paths(graph: SceneGraph, size: tuple[int, int]) -> dict[int, str]:
    """By row, for the objects that have a mask, in pixels of a photo of `size`."""
    masks = ((row, decode_mask(graph, row, size)) for row in range(len(graph.boxes)))
    return {row: _path(mask) for row, mask in masks if mask is not None and mask.any()}


def _path(mask: np.ndarray) -> str:
    """The outlines of the parts and the holes, to be filled by the even-odd rule."""
    rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    crop = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    cell = -(-max(crop.shape) // MAX_SIDE)
    # A cell that holds any of the mask counts, so that thin parts stay.
    cells = np.asarray(Image.fromarray(crop * np.uint8(255)).reduce(cell)) > 0
    path = ""
    for line in contour_generator(z=np.pad(cells, 1)).lines(0.5):
        points = (np.asarray(line) - 0.5) * cell + [columns[0], rows[0]]
        turns = np.diff(points, n=2, axis=0).any(axis=1)
        corners = points[:-1][np.append(True, turns)]
        steps = np.diff(corners, axis=0, prepend=0).ravel().tolist()
        path += "M{:g} {:g}l".format(*steps) + " ".join(f"{step:g}" for step in steps[2:]) + "z"
    return path
