"""One photo warped onto another, beside the annotations that went with it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from sgg.visualization.style import colour

HEIGHT, MAX_WIDTH, GAP, RADIUS = 420, 1260, 12, 9
LABEL_OPACITY, UNMATCHABLE_OPACITY = 150, 0.15
LABEL_COLOURS = 251


def panel_size(size: tuple[int, int]) -> tuple[int, int]:
    return min(max(1, round(size[0] * HEIGHT / size[1])), MAX_WIDTH), HEIGHT


def draw_points(photo: Image.Image, xy: np.ndarray, rows: Sequence[int]) -> Image.Image:
    """Points [n, 2] in the photo's pixels, numbered and coloured by their `rows`."""
    picture = photo.resize(panel_size(photo.size))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(11)
    for row, place in zip(rows, (xy * picture.size / photo.size).tolist(), strict=True):
        pen.circle(place, RADIUS, fill=colour(row), outline="black")
        pen.text(place, str(row + 1), fill="black", font=font, anchor="mm")
    return picture


def draw_labels(photo: Image.Image, labels: np.ndarray) -> Image.Image:
    """Integers [height, width] as colours over the photo, which shows plainly where they are 0."""
    picture = photo.resize(panel_size(photo.size))
    shown = Image.fromarray(labels.astype(np.int32)).resize(picture.size, Image.Resampling.NEAREST)
    values = np.asarray(shown)
    palette = np.array([ImageColor.getrgb(colour(row)) for row in range(LABEL_COLOURS)], np.uint8)
    opacity = Image.fromarray((values != 0) * np.uint8(LABEL_OPACITY))
    picture.paste(Image.fromarray(palette[values % LABEL_COLOURS]), mask=opacity)
    return picture


def draw_warp(
    source: Image.Image, target: Image.Image, warped: np.ndarray, matchability: np.ndarray
) -> Image.Image:
    """Side by side: the source, the target, and the warped source, faded where unmatchable."""
    opacity = UNMATCHABLE_OPACITY + (1 - UNMATCHABLE_OPACITY) * matchability[..., None]
    faded = Image.fromarray((255 - (255 - warped) * opacity).astype(np.uint8))
    panels = [panel.resize(panel_size(panel.size)) for panel in (source, target, faded)]
    lefts = np.cumsum([0, *(panel.width + GAP for panel in panels)]).tolist()
    picture = Image.new("RGB", (lefts.pop() - GAP, HEIGHT), "white")
    for panel, left in zip(panels, lefts, strict=True):
        picture.paste(panel, (left, 0))
    return picture
