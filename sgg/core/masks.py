"""Object masks, stored as COCO run-length encodings or as the segments of a panoptic PNG."""

import os
import warnings
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from sgg.core.errors import InputError
from sgg.core.files import reading
from sgg.core.graph import Extras, SceneGraph, locate
from sgg.core.graph_set import GraphSet

PANOPTIC = "panoptic"  # the key of a graph's PNG, given from its photo's folder
SEGMENT = "segment_id"  # the key of an object's colour in it, as red + 256 green + 65536 blue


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
        return _panoptic_mask(graph, row, size)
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


def has_masks(graphs: GraphSet) -> bool:
    """Whether the first graphs with objects have masks. No file is opened."""
    return any(
        "mask" in keys or (SEGMENT in keys and PANOPTIC in extras.graph)
        for extras in map(graphs.extras, np.flatnonzero(graphs.object_counts)[:100].tolist())
        for keys in extras.objects.values()
    )


def with_encoded_masks(graph: SceneGraph) -> SceneGraph:
    """The graph with each segment of its panoptic PNG, if it has one, as a `mask`."""
    if PANOPTIC not in graph.extras.graph:
        return graph
    objects = dict(graph.extras.objects)
    for row, keys in objects.items():
        if SEGMENT in keys and "mask" not in keys:
            objects[row] = keys | {"mask": encode_mask(_segments_of(graph) == keys[SEGMENT])}
    return replace(graph, extras=Extras(graph.extras.graph, objects, graph.extras.relations))


def _panoptic_mask(graph: SceneGraph, row: int, size: tuple[int, int]) -> np.ndarray | None:
    segment = graph.extras.objects.get(row, {}).get(SEGMENT)
    if segment is None or PANOPTIC not in graph.extras.graph:
        return None
    segments = _segments_of(graph)
    if segments.shape[::-1] != tuple(size):
        raise InputError(f"graph {graph.id!r}: its panoptic PNG is not {size[0]} x {size[1]}")
    return segments == segment


def _segments_of(graph: SceneGraph) -> np.ndarray:
    folder = os.path.dirname(locate(graph.folder, graph.image))
    path = os.path.normpath(locate(folder, str(graph.extras.graph[PANOPTIC])))
    with reading(path):
        return _read_segments(path, os.stat(path).st_mtime_ns)


@lru_cache(maxsize=8)  # each of an image's objects asks in turn
def _read_segments(path: str, _modified: int) -> np.ndarray:
    from sgg.core.images import load_image  # keeps Pillow out of `sgg evaluate`

    colours = np.asarray(load_image(Path(path), upright=False), dtype=np.int32)
    return np.asfortranarray(colours[..., 0] | colours[..., 1] << 8 | colours[..., 2] << 16)
