"""Two images side by side, with lines between their matched keypoints."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from sgg.core import InputError
from sgg.core.boxes import Array
from sgg.matching.arrays import to_numpy
from sgg.visualization.style import colour

HEIGHT, GAP, RADIUS = 480, 16, 6
RIGHT, WRONG = "#19d45a", "#ff3030"


def draw_matching(
    images: Sequence[Image.Image],
    points: Sequence[Array] | Array,
    matching: Array,
    truth: Array | None = None,
) -> Image.Image:
    """`points` are [n, 2] in each image's pixels. With `truth`, lines are green or red."""
    keypoints = [to_numpy(own) for own in points]
    if any(own.shape[1:] != (2,) or not np.isfinite(own).all() for own in keypoints):
        raise InputError("draw_matching: each image's points must be finite, of shape (n, 2)")
    shape = len(keypoints[0]), len(keypoints[1])
    matched, correct = to_numpy(matching), to_numpy(matching if truth is None else truth)
    if any(own.shape != shape or not np.isin(own, [0, 1]).all() for own in (matched, correct)):
        raise InputError(f"draw_matching: a matching must be 0 or 1, of shape {shape}")
    widths = [max(1, round(image.width * HEIGHT / image.height)) for image in images]
    picture = Image.new("RGB", (sum(widths) + GAP, HEIGHT), "white")
    for side, (image, left) in enumerate(zip(images, (0, widths[0] + GAP), strict=True)):
        picture.paste(image.convert("RGB").resize((widths[side], HEIGHT)), (left, 0))
        keypoints[side] = keypoints[side] * HEIGHT / image.height + [left, 0]
    pen = ImageDraw.Draw(picture)
    for x, y in np.concatenate(keypoints).tolist():
        pen.circle((x, y), RADIUS, fill="white", outline="black")
    for row, column in np.argwhere(matched).tolist():
        ends = [tuple(keypoints[0][row]), tuple(keypoints[1][column])]
        ink = colour(row) if truth is None else RIGHT if correct[row, column] else WRONG
        pen.line(ends, fill=ink, width=2)
        for end in ends:
            pen.circle(end, RADIUS, fill=colour(row), outline="black")
    return picture
