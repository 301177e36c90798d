"""The Panoptic Scene Graph data set's `psg.json`."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from sgg.core import Extras, GraphSet, InputError, Vocabulary
from sgg.core.masks import PANOPTIC, SEGMENT
from sgg.formats.json_text import decode
from sgg.formats.records import (
    Box,
    GraphRecord,
    Index,
    Length,
    Name,
    ObjectRecord,
    Record,
    RelationRecord,
    name_of,
    pack_records,
)
from sgg.formats.source_file import SourceFile


class _Annotation(msgspec.Struct):
    bbox: Box  # x1, y1, x2, y2, although the file looks like COCO
    category_id: int | None = None


class _Segment(msgspec.Struct):
    category_id: int | None = None
    id: int | None = None
    iscrowd: int = 0


class _Image(msgspec.Struct):
    image_id: int | str
    file_name: Name
    annotations: list[_Annotation]
    segments_info: list[_Segment] = []
    relations: list[tuple[Index, Index, int]] = []
    width: Length = 0
    height: Length = 0
    pan_seg_file_name: str | None = None


def _panoptic(name: str | None, folder: Path, photo: str) -> str | None:
    """The PNG's path from the photo's folder, which stays right when the graph is converted."""
    beside = os.path.normpath(os.path.join(folder, os.path.dirname(photo)))
    roots = (f"{beside}/..", beside, folder, f"{folder}/coco", f"{folder}/../coco") if name else ()
    paths = (
        os.path.normpath(f"{root}/{inner}{name}")
        for root in roots
        for inner in ("", "annotations/")
    )
    return next((os.path.relpath(path, beside) for path in paths if os.path.isfile(path)), None)


def read(file: SourceFile) -> GraphSet:
    if (split := file.split) == "val":
        raise InputError(f"{file.path}: PSG has a train and a test split, but no val")
    names = file.field("thing_classes", list[Name]) + file.field("stuff_classes", list[Name], [])
    vocabulary = Vocabulary(tuple(names), tuple(file.field("predicate_classes", list[Name])))
    classes, predicates = (
        dict(enumerate(vocabulary.objects)),
        dict(enumerate(vocabulary.predicates)),
    )
    test_ids = set(map(str, file.field("test_image_ids", list[int | str], [])))
    photos = file.photos("coco", "../coco")

    def records() -> Iterator[Record]:
        for number, piece in enumerate(file.field("data", list[msgspec.Raw]), 1):
            place = f"{file.path}, `data` entry {number}"
            image: _Image = decode(piece, _Image, place)
            own_split = "test" if str(image.image_id) in test_ids else "train"
            if split not in (None, own_split):
                continue
            photo = photos.locate(image.file_name)
            record = GraphRecord(image.image_id, photo, image.width, image.height)
            kept = {
                "split": None if split else own_split,
                "pan_seg_file_name": image.pan_seg_file_name,
                PANOPTIC: _panoptic(image.pan_seg_file_name, photos.folder, photo),
            }
            extras = Extras({key: value for key, value in kept.items() if value})
            for row, annotation in enumerate(image.annotations):
                segment = image.segments_info[row] if row < len(image.segments_info) else _Segment()
                category = (
                    segment.category_id
                    if annotation.category_id is None
                    else annotation.category_id
                )
                record.objects.append(
                    ObjectRecord(name_of(classes, category, "class", place), annotation.bbox)
                )
                if segment.id is not None:
                    extras.objects[row] = {SEGMENT: segment.id}
                if segment.iscrowd:
                    extras.objects.setdefault(row, {})["iscrowd"] = 1
            record.relations = [
                RelationRecord(subject, name_of(predicates, predicate, "predicate", place), target)
                for subject, target, predicate in image.relations
            ]
            yield record, extras

    return pack_records(records(), file.path, vocabulary)
