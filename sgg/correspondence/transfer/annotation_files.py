"""Reading the annotation of a photo."""

from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageOps

from sgg.core import InputError
from sgg.core.images import load_image
from sgg.core.validation import box_format_problems, refuse_any
from sgg.correspondence.data import keypoints
from sgg.correspondence.transfer.annotations import Annotation, Mask, Parts, Points
from sgg.formats import photos, read_graphs

MASK_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".gif")
LABEL_MODES = ("1", "L", "P", "RGB")


def read_annotation(path: Path, photo: Path, size: tuple[int, int]) -> Annotation:
    suffix = path.suffix.lower()
    if suffix in keypoints.SUFFIXES:
        return Points(keypoints.read_keypoints(path, size))
    if suffix in MASK_SUFFIXES:
        return _read_mask(path, size)
    if suffix in photos.SUFFIXES:
        raise InputError(f"{path}: a mask must be stored without loss; save it as PNG")
    return _read_parts(path, photo, size)


def _require_size(path: Path, stated: tuple[int, int], size: tuple[int, int]) -> None:
    if stated != size:
        raise InputError(
            f"{path}: is for a photo of {stated[0]} x {stated[1]}, "
            f"but the upright photo is {size[0]} x {size[1]}"
        )


def _read_mask(path: Path, size: tuple[int, int]) -> Mask:
    _require_size(path, load_image(path).size, size)  # which also refuses a damaged file
    with path.open("rb") as file:
        image = ImageOps.exif_transpose(Image.open(file))
    if image.mode.startswith(("I", "F")):
        labels = np.asarray(image)
        if (labels != labels.clip(0, 2**16 - 1).round()).any():
            raise InputError(f"{path}: a mask's labels must be whole numbers from 0 to 65535")
        image = Image.fromarray(labels.astype(np.uint16))
    elif image.mode not in LABEL_MODES:
        opacity = _opacity(image)
        # A paint program's layer: what is painted is the mask, be the paint black.
        is_layer = opacity.getextrema() != (255, 255)
        image = _painted(image, opacity) if is_layer else image.convert("RGB")
    elif _hides_a_label(image):
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA")).convert("RGB")
    if not len(mask := Mask(image)):
        raise InputError(f"{path}: the mask is empty: every pixel is 0")
    return mask


def _opacity(image: Image.Image) -> Image.Image:
    return image.convert("RGBA").getchannel("A")


def _hides_a_label(image: Image.Image) -> bool:
    """A GIF or a PNG with no alpha channel may still call any of its values transparent."""
    return bool(np.asarray(image)[np.asarray(_opacity(image)) == 0].any())


def _painted(layer: Image.Image, opacity: Image.Image) -> Image.Image:
    colours = layer.convert("RGB").point(lambda value: max(value, 1))
    solid = opacity.point(lambda value: 255 * (value > 0))
    return Image.composite(colours, Image.new("RGB", layer.size), solid)


def _read_parts(path: Path, photo: Path, size: tuple[int, int]) -> Parts:
    """The file's only graph, or the one of this photo."""
    graphs = read_graphs(path)
    graphs.require_graphs()
    refuse_any(box_format_problems(graphs))
    named = [
        graph
        for graph in graphs
        if PurePosixPath(graph.image.replace("\\", "/")).name.casefold() == photo.name.casefold()
    ]
    exact = [one for one in named if one.photo_path and one.photo_path.resolve() == photo.resolve()]
    found = exact or named or [graphs[0]] * (len(graphs) == 1 and not graphs[0].image)
    if len(found) != 1:
        raise InputError(f"{path}: needs one graph whose image is {photo.name}, not {len(found)}")
    (graph,) = found
    if graph.ignores_exif:
        size = load_image(photo, upright=False).size
    if graph.width and graph.height:
        _require_size(path, (graph.width, graph.height), size)
    if not len(graph.boxes):
        raise InputError(f"{path}: the graph of {photo.name} has no objects")
    return Parts(graph, graphs)
