"""Photos' sizes, without decoding them where that can be avoided."""

import os
from pathlib import Path

import imagesize

from sgg.core.errors import InputError
from sgg.core.files import StrPath
from sgg.core.graph import SceneGraph


def header_size(path: StrPath, upright: bool = True) -> tuple[int, int] | None:
    """A photo's width and height. With `upright`, after its EXIF rotation."""
    if not os.path.isfile(path):
        return None
    if os.fspath(path).lower().endswith((".jpg", ".jpeg")):
        width, height = imagesize.get(path, exif_rotation=upright)
        return (width, height) if min(width, height) > 0 else None
    from sgg.core.images import load_image  # imagesize misses other formats' EXIF rotation

    try:
        return load_image(Path(path), upright).size
    except InputError:
        return None


def real_size(graph: SceneGraph) -> tuple[int, int] | None:
    """The size that the graph states, else its photo's, else its masks'. Never a guess."""
    if graph.width and graph.height:
        return graph.width, graph.height
    photo = graph.photo_path
    return (header_size(photo, not graph.ignores_exif) if photo else None) or graph.mask_size()
