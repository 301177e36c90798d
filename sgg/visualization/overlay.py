"""The photo with numbered boxes and masks."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sgg.core import SceneGraph
from sgg.core.boxes import area, intersection
from sgg.core.masks import decode_mask
from sgg.visualization.style import colour, object_captions, object_marks

SIDE_RANGE = (900, 1600)  # of the longer side: captions need room, and huge pictures help nobody
MASK_OPACITY = 140


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's built-in font has no accents. Matplotlib ships one that does; importing it is slow.
    package = find_spec("matplotlib")
    assert package is not None and package.origin is not None
    return ImageFont.truetype(
        Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size
    )


def image_size(graph: SceneGraph, photo: Image.Image | None) -> tuple[int, int]:
    """Of the image that the boxes are measured in."""
    if photo:
        return photo.size
    return (graph.width, graph.height) if graph.width and graph.height else graph.extent()


def backdrop(size: tuple[int, int], photo: Image.Image | None) -> Image.Image:
    """The photo at a size fit for drawing on or, without one, a blank page."""
    scale = float(np.clip(max(size), *SIDE_RANGE)) / max(size)
    width, height = (max(1, round(side * scale)) for side in size)
    if photo is None:
        return Image.new("RGB", (width, height), "#4a4a4a")
    rgb = photo if photo.mode == "RGB" else photo.convert("RGB")  # convert always copies
    return rgb.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1)


def overlay(graph: SceneGraph, photo: Image.Image | None = None) -> Image.Image:
    """Everything in `graph` drawn over its photo or, without one, on a blank page."""
    size = image_size(graph, photo)
    return draw_objects(graph, backdrop(size, photo), size)


def draw_objects(graph: SceneGraph, picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Draws on `picture` itself, the backdrop of an image of `size`."""
    (width, height), scale = picture.size, max(picture.size) / max(size)
    corners = (graph.boxes * scale).clip(0, [width - 1, height - 1] * 2).reshape(-1, 2, 2)
    boxes = np.sort(corners, axis=1).reshape(-1, 4)
    marks = object_marks(graph)
    largest_first = np.argsort(-area(boxes), kind="stable").tolist()
    for row in largest_first:
        if (mask := decode_mask(graph, row, size)) is not None:
            opacity = Image.fromarray(mask * np.uint8(MASK_OPACITY))
            picture.paste(
                colour(marks[row]), mask=opacity.resize(picture.size, Image.Resampling.BILINEAR)
            )
    pen = ImageDraw.Draw(picture)
    for row in largest_first:
        pen.rectangle(boxes[row].tolist(), outline=colour(marks[row]), width=max(2, width // 450))

    font, captions = _font(max(width, height) // 64), object_captions(graph)
    taken = np.empty((0, 4))
    for row in reversed(largest_first):
        # Among crowded boxes the number alone must do; the diagram has the name.
        for caption in captions[row], str(marks[row] + 1):
            tag_size = np.array([font.getlength(caption) + 6, font.size + 4])
            tag, hidden = _free_spot(boxes[row], tag_size, taken, boxes, picture.size)
            if hidden < 0.5:
                break
        pen.rectangle(tag.tolist(), fill=colour(marks[row]))
        pen.text((tag[0] + 3, tag[1] + 1), caption, fill="black", font=font)
        taken = np.vstack([taken, tag])
    return picture


def _free_spot(
    box: np.ndarray, size: np.ndarray, tags: np.ndarray, boxes: np.ndarray, page: tuple[int, int]
) -> tuple[np.ndarray, float]:
    """The place on a box's border where its tag hides the least, and how much it hides there."""
    (x1, y1, x2, y2), (width, height) = box, size
    corners = np.array(
        [(x, y) for y in (y1 - height, y2) for x in (x1, x2 - width)]
        + [(x, y) for x in (x2, x1 - width) for y in (y1, y2 - height)]
        + [(x1, y1), (x1, y2 - height)]
    ).clip(0, np.maximum(np.subtract(page, size), 0))
    spots = np.hstack([corners, corners + size])[:, None]
    hidden_tags = intersection(spots, tags).sum(axis=1) / size.prod()
    hidden_objects = (intersection(spots, boxes) / area(boxes).clip(min=1)).sum(axis=1)
    hidden = 4 * hidden_tags + hidden_objects
    best = np.argmin(hidden + 0.02 * np.arange(len(spots)))
    return spots[best, 0], hidden[best]
