"""Object masks, stored as COCO run-length encodings."""

import warnings
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from sgg.core.errors import InputError
from sgg.core.graph import SceneGraph


def encode_mask(mask: np.ndarray) -> dict[str, Any]:
    encoded = coco_mask.encode(np.asfortranarray(mask, dtype=np.uint8))
    return {"size": list(mask.shape), "counts": encoded["counts"].decode()}


def encode_polygons(polygons: list[list[float]], width: int, height: int) -> dict[str, Any] | None:
    """COCO's polygons as one mask, or None if none has an area."""
    # pycocotools walks each edge pixel by pixel, so far-away corners would exhaust memory.
    reach = 2 * max(width, height)
    outlines = [
        np.clip(polygon, -reach, reach).tolist() for polygon in polygons if len(polygon) >= 6
    ]
    if not outlines:
        return None
    merged = coco_mask.merge(coco_mask.frPyObjects(outlines, height, width))
    return {"size": [height, width], "counts": merged["counts"].decode()}


def decode_mask(graph: SceneGraph, row: int, size: tuple[int, int]) -> np.ndarray | None:
    """An object's mask as [height, width] booleans, if it has one. `size` is the photo's."""
    encoded = graph.extras.objects.get(row, {}).get("mask")
    if encoded is None:
        return None
    width, height = size
    try:
        if list(encoded["size"]) != [height, width]:
            raise ValueError(f"its size must be [{height}, {width}]")
        if isinstance(encoded["counts"], list):
            encoded = coco_mask.frPyObjects(encoded, height, width)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return coco_mask.decode(encoded).astype(bool)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"graph {graph.id!r}, object {row}: the mask is not a COCO RLE of the photo: {error}"
        ) from error
