"""SGDET-Annotate's output: one JSON file per image, with name-to-id maps beside them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import msgspec
import numpy as np

from sgg.core import GraphSet, InputError, Vocabulary
from sgg.formats.json_text import Document, read_json
from sgg.formats.photos import Photos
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
    pack_records,
)
from sgg.formats.vg150_boxes import from_centres


class _Image(msgspec.Struct):
    image_name: Name = msgspec.field(name="image-name")
    boxes_1024: list[Box]
    labels: list[int]
    relationships: list[tuple[Index, Index]] = []
    predicates: list[int] = []
    attribute: list[list[int]] = []
    width: Length = 0
    height: Length = 0


def recognises(document: Document) -> bool:
    return {"image-name", "boxes_1024"} <= document.fields.keys()


def read(document: Document, split: str | None) -> GraphSet:
    return read_files([document.path])


def _names(folder: Path, file_name: str) -> dict[int, str]:
    path = folder / file_name
    if not path.exists() and (folder.resolve().parent / file_name).exists():
        path = folder.resolve().parent / file_name
    return dict(sorted((number, name) for name, number in read_json(path, dict[Name, int]).items()))


def read_files(paths: list[Path]) -> GraphSet:
    folder = paths[0].parent
    classes, predicates = _names(folder, "labels.json"), _names(folder, "relationships.json")
    has_attributes = any((place / "attributes.json").exists() for place in (folder, folder / ".."))
    attributes = _names(folder, "attributes.json") if has_attributes else None
    photos = Photos(folder)

    def attribute_names(numbers: Iterable[int], path: Path) -> list[str]:
        return (
            [name_of(attributes, n, "attribute", path) for n in numbers if n] if attributes else []
        )

    def records() -> Iterator[Record]:
        for path in paths:
            image: _Image = read_json(path, _Image)
            if len(image.labels) != len(image.boxes_1024):
                raise InputError(f"{path}: `labels` and `boxes_1024` differ in length")
            if len(image.predicates) != len(image.relationships):
                raise InputError(f"{path}: `predicates` and `relationships` differ in length")
            photo = photos.locate(PureWindowsPath(image.image_name).name)
            size = (
                (image.width, image.height) if image.width and image.height else photos.size(photo)
            )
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
                for (subject, target), predicate in zip(
                    image.relationships, image.predicates, strict=True
                )
            ]
            rows = image.attribute[: len(boxes)]
            yield record, attribute_extras(attribute_names(numbers, path) for numbers in rows)

    vocabulary = Vocabulary(tuple(classes.values()), tuple(predicates.values()))
    graphs = pack_records(records(), paths[0], vocabulary)
    return graphs if len(paths) == 1 else replace(graphs, source=str(folder))
