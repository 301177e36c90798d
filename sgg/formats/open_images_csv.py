"""Open Images' relationships as published: a CSV file with a row for each triplet."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from sgg.core import GraphSet, InputError
from sgg.core.errors import counted
from sgg.core.graph import IGNORE_EXIF
from sgg.formats.csv_text import csv_rows
from sgg.formats.records import (
    Box,
    GraphRecord,
    ObjectRecord,
    Record,
    RelationRecord,
    attribute_extras,
    pack_records,
)
from sgg.formats.source_file import SourceFile

CORNERS = [f"{corner}{end}" for end in "12" for corner in ("XMin", "YMin", "XMax", "YMax")]
COLUMNS = ("ImageID", "LabelName1", "LabelName2", "RelationshipLabel", *CORNERS)
SCORE_COLUMNS = ("score", "confidence")
NOMINAL_SIDE = 1000
MAX_NAMES_BYTES = 16 * 2**20


@dataclass
class _Image:
    rows: dict[tuple[str, Box], int] = field(default_factory=dict)  # equal class and box is one
    relations: list[RelationRecord] = field(default_factory=list)
    attributes: dict[int, list[str]] = field(default_factory=dict)


def recognises(file: SourceFile) -> bool:
    return {name.lower() for name in COLUMNS} <= {name.lower() for name in file.columns}


def read(file: SourceFile) -> GraphSet:
    images, names, photos = _images(file), _names(file.path), file.photos()
    paths = {key: photos.locate(f"{key}.jpg") for key in images}
    sizes = {key: photos.size(path, upright=False) for key, path in paths.items()}
    has_photos, dropped, cautions = any(sizes.values()), [], []
    if images and not has_photos:
        cautions.append(
            f"{file.path}: no photo gives a size, so the boxes are on a scale of 0 to "
            f"{NOMINAL_SIDE}, not in pixels; --images says where the photos are"
        )
    if (
        unnamed := {end[0].lower() for image in images.values() for end in image.rows}
        - names.keys()
    ):
        cautions.append(
            f"{file.path}: no CSV file beside it names {counted(len(unnamed), 'class')}, "
            f"such as {min(unnamed)}"
        )

    def records() -> Iterator[Record]:
        for key, image in images.items():
            if has_photos and sizes[key] is None:
                dropped.append(f"{file.path}, image {key!r}: no photo gives the size of its boxes")
                continue
            record = GraphRecord(key, paths[key], *sizes[key] or (0, 0), [], image.relations)
            width, height = sizes[key] or (NOMINAL_SIDE, NOMINAL_SIDE)
            for label, (x1, y1, x2, y2) in image.rows:
                left, right = round(x1 * width, 4), round(x2 * width, 4)
                top, bottom = round(y1 * height, 4), round(y2 * height, 4)
                name = names.get(label.lower(), label)
                record.objects.append(ObjectRecord(name, (left, top, right, bottom)))
            own = (image.attributes.get(row, []) for row in range(len(image.rows)))
            extras = attribute_extras([names.get(a.lower(), a) for a in labels] for labels in own)
            extras.graph[IGNORE_EXIF] = True
            yield record, extras

    return replace(pack_records(records(), file.path, dropped=dropped), cautions=tuple(cautions))


def _images(file: SourceFile) -> dict[str, _Image]:
    header = [name.lower() for name in file.columns]
    scored = [header.index(name) for name in SCORE_COLUMNS if name in header][:1]
    positions = [header.index(name.lower()) for name in COLUMNS] + scored
    images: dict[str, _Image] = defaultdict(_Image)
    rows = csv_rows(file.path)
    next(rows)
    for line, cells in rows:
        try:
            if len(cells) != len(header):
                raise ValueError(f"it has {len(cells)} cells, and the heading {len(header)}")
            key, subject, target, predicate, *texts = (cells[position] for position in positions)
            if "" in (key, subject, target, predicate):
                raise ValueError("an id or a label is empty")
            x1, y1, x2, y2, x3, y3, x4, y4, *score = numbers = [float(text) for text in texts]
            if not all(-0.5 < number < 1.5 for number in numbers[:8]) or math.isnan(sum(score)):
                raise ValueError("coordinates must be fractions from 0 to 1, and scores numbers")
        except ValueError as error:
            raise InputError(f"{file.path}, line {line}: {error}") from error
        image = images[key]
        first = image.rows.setdefault((subject, (x1, y1, x2, y2)), len(image.rows))
        if predicate.lower() == "is":
            image.attributes.setdefault(first, []).append(target)
        else:
            second = image.rows.setdefault((target, (x3, y3, x4, y4)), len(image.rows))
            image.relations.append(RelationRecord(first, predicate, second, *score))
    return images


def _names(path: Path) -> dict[str, str]:
    """Class and attribute names by id in lower case, from the small CSV files beside `path`."""
    names = {}
    for other in sorted(path.parent.glob("[!.]*.[cC][sS][vV]")):
        if other.name != path.name and other.stat().st_size < MAX_NAMES_BYTES:
            for _, cells in csv_rows(other):
                cells = [cell for cell in cells if cell]
                if len(cells) == 2 and cells[1].startswith("/"):
                    cells.reverse()
                if len(cells) == 2 or (len(cells) > 2 and cells[0].startswith("/")):
                    names[cells[0].lower()] = cells[1]
    return names
