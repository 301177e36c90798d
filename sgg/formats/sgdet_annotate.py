"""SGDET-Annotate's output: one JSON file per image, with name-to-id maps beside them."""

from collections.abc import Iterator
from pathlib import PureWindowsPath

import msgspec
import numpy as np

from sgg.core import InputError, Vocabulary
from sgg.formats.json_text import read_json
from sgg.formats.records import (
    Box,
    GraphRecord,
    Index,
    Length,
    Name,
    ObjectRecord,
    Record,
    RelationRecord,
    attribute_extras,
    name_of,
)
from sgg.formats.source_file import SourceFile
from sgg.formats.vg150_boxes import from_centres

MAPS = LABELS, PREDICATES, ATTRIBUTES = "labels.json", "relationships.json", "attributes.json"


class _Image(msgspec.Struct):
    image_name: Name = msgspec.field(name="image-name")
    boxes_1024: list[Box]
    labels: list[int]
    relationships: list[tuple[Index, Index]] = []
    predicates: list[int] = []
    attribute: list[list[int]] = []
    width: Length = 0
    height: Length = 0


def _names(file: SourceFile, map_name: str) -> dict[int, str]:
    """The map in the file's folder, else in the one above, else that of the other batches."""
    folder, cache = file.path.parent, file.request.cache
    if (folder, map_name) not in cache:
        above = folder.resolve().parent
        paths = [path for path in (folder / map_name, above / map_name) if path.exists()][:1]
        paths = paths or sorted(above.glob(f"*/{map_name}"))
        maps = [read_json(path, dict[Name, int]) for path in paths]
        if not all(other == maps[0] for other in maps) or not (maps or map_name == ATTRIBUTES):
            others = "; the other batches' differ" if maps else ""
            raise InputError(f"{folder / map_name}: is missing{others}")
        numbers = maps[0] if maps else {}
        cache[folder, map_name] = dict(sorted((number, name) for name, number in numbers.items()))
    return cache[folder, map_name]


def vocabulary(files: list[SourceFile]) -> Vocabulary:
    return Vocabulary(*(tuple(_names(files[0], name).values()) for name in (LABELS, PREDICATES)))


def read(file: SourceFile) -> Iterator[Record]:
    path, photos = file.path, file.photos()
    classes, predicates, attributes = (_names(file, name) for name in MAPS)
    image: _Image = file.json(_Image)
    if len(image.labels) != len(image.boxes_1024):
        raise InputError(f"{path}: `labels` and `boxes_1024` differ in length")
    if len(image.predicates) != len(image.relationships):
        raise InputError(f"{path}: `predicates` and `relationships` differ in length")
    photo = photos.locate(PureWindowsPath(image.image_name).name)
    size = (image.width, image.height) if image.width and image.height else photos.size(photo)
    if size is None:
        raise InputError(f"{path}: no `width` and `height`, and no photo to take them from")
    boxes = from_centres(np.reshape(image.boxes_1024, (-1, 4)), np.array([size]), 1024)
    record = GraphRecord(path.stem, photo, *size)
    record.objects = [
        ObjectRecord(name_of(classes, label, "label", path), box)
        for label, box in zip(image.labels, boxes.tolist(), strict=True)
    ]
    record.relations = [
        RelationRecord(subject, name_of(predicates, predicate, "predicate", path), target)
        for (subject, target), predicate in zip(image.relationships, image.predicates, strict=True)
    ]
    rows = image.attribute[: len(boxes)] if attributes else []
    names = ([name_of(attributes, n, "attribute", path) for n in row if n] for row in rows)
    yield record, attribute_extras(names)
