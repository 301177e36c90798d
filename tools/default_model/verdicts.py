"""Model-labelled verdicts on detections and edges, and the contact sheets that they are made from.

A row of objects.csv or edges.csv names a photo and one claim about it. A later run's claim takes
the verdict of a row with the same words and nearly the same boxes.
"""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sgg.core.boxes import iou
from sgg.core.images import as_photo
from tools.default_model.names import KIND

TRUE = "true", "empty"
SAME_BOX = 0.75  # IoU
COLOURS = "red", "cyan"  # the subject, the object
SHEET_WIDTH, CAPTION = 1600, 18


class Claim(NamedTuple):
    """That a box holds what is named, or that two such are related."""

    photo: Path
    words: tuple[str, ...]  # a name; or subject, predicate, object
    boxes: np.ndarray  # [1 or 2, 4] in the photo's pixels

    @property
    def names_body_part(self) -> bool:
        return any(KIND.get(word) == "body" for word in self.words)

    def row(self) -> list[str]:
        corners = " ".join(f"{corner:.0f}" for corner in self.boxes.flat)
        return [self.photo.stem, " | ".join(self.words), corners]


class Verdicts:
    """`kind` is "objects" or "edges". A verdict is "true", "false", or "empty": true, but of any
    photo of those two things. A box that holds a group, or an odd piece of something, is false;
    a stand of trees counts as a tree.
    """

    def __init__(self, kind: str) -> None:
        self.path, self._rows = Path(__file__).with_name(f"{kind}.csv"), defaultdict(list)
        with self.path.open(newline="") as file:
            for photo, words, corners, verdict in csv.reader(file):
                boxes = np.array(corners.split(), dtype=float).reshape(-1, 4)
                self._rows[photo, words].append((boxes, verdict))

    def __call__(self, claim: Claim) -> str | None:
        photo, words, _ = claim.row()
        judged = self._rows[photo, words]
        overlaps = [(iou(boxes, claim.boxes).min(), verdict) for boxes, verdict in judged]
        overlap, verdict = max(overlaps, default=(0, None))
        return verdict if overlap >= SAME_BOX else None


def write_sheets(claims: Sequence[Claim], folder: Path, columns: int = 6) -> None:
    """Numbered pictures of the claims, and claims.csv, whose rows lack only their verdicts."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "claims.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(claim.row() for claim in claims)
    side, rows = SHEET_WIDTH // columns, columns * 4 // 5
    for first in range(0, len(claims), rows * columns):
        sheet = Image.new("RGB", (SHEET_WIDTH, rows * side), "white")
        for place, claim in enumerate(claims[first : first + rows * columns]):
            tile = _tile(claim, f"{first + place} {' '.join(claim.words)}", side)
            sheet.paste(tile, (place % columns * side, place // columns * side))
        sheet.save(folder / f"{first:04}.png", compress_level=1)


def _tile(claim: Claim, caption: str, side: int) -> Image.Image:
    photo = as_photo(claim.photo)
    low, high = claim.boxes[:, :2].min(axis=0), claim.boxes[:, 2:].max(axis=0)
    margin = 0.15 * (high - low).max() + 0.06 * max(photo.size)
    low, high = (low - margin).clip(min=0), np.minimum(high + margin, photo.size)
    scale = min(np.array([side - 3, side - CAPTION]) / (high - low))
    crop = photo.resize(_whole((high - low) * scale), box=(*low, *high))
    for box, colour in zip(claim.boxes, COLOURS, strict=False):
        ImageDraw.Draw(crop).rectangle([*(box - np.tile(low, 2)) * scale], outline=colour, width=2)
    tile = Image.new("RGB", (side, side), "white")
    tile.paste(crop, (0, CAPTION))
    ImageDraw.Draw(tile).text((2, 0), caption, "black", ImageFont.load_default(CAPTION - 2))
    return tile


def _whole(sides: Iterable[float]) -> tuple[int, int]:
    width, height = (max(1, round(side)) for side in sides)
    return width, height
