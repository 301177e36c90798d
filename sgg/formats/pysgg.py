"""Open Images as PySGG has it: `vrd-*-anno.json`, with `categories_dict.json` beside them."""

from collections.abc import Iterator

import msgspec

from sgg.core import Extras, GraphSet, InputError, Vocabulary
from sgg.core.graph import IGNORE_EXIF
from sgg.formats.json_text import decode, read_json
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

CATEGORIES = "categories_dict.json"


class _Categories(msgspec.Struct):
    obj: list[Name]
    rel: list[Name]


class _Image(msgspec.Struct):
    img_fn: Name
    img_size: tuple[Length, Length]
    bbox: list[Box]
    det_labels: list[int]
    rel: list[tuple[Index, Index, int]]


def recognises(file: SourceFile) -> bool:
    return bool(file.entries) and {"img_fn", "det_labels"} <= set(file.keys)


def read(file: SourceFile) -> GraphSet:
    names: _Categories = read_json(file.path.with_name(CATEGORIES), _Categories)
    classes, predicates = dict(enumerate(names.obj)), dict(enumerate(names.rel))

    def records() -> Iterator[Record]:
        photos = file.photos()
        for number, piece in enumerate(file.entries, 1):
            place = f"{file.path}, entry {number}"
            image: _Image = decode(piece, _Image, place)
            if len(image.bbox) != len(image.det_labels):
                raise InputError(f"{place}: `bbox` and `det_labels` differ in length")
            photo = photos.find(image.img_fn) or photos.locate(f"{image.img_fn}.jpg")
            record = GraphRecord(image.img_fn, photo, *image.img_size)
            record.objects = [
                ObjectRecord(name_of(classes, label, "class", place), box)
                for label, box in zip(image.det_labels, image.bbox, strict=True)
            ]
            record.relations = [
                RelationRecord(subject, name_of(predicates, predicate, "predicate", place), target)
                for subject, target, predicate in image.rel
            ]
            yield record, Extras({IGNORE_EXIF: True})

    vocabulary = Vocabulary(tuple(dict.fromkeys(names.obj)), tuple(dict.fromkeys(names.rel)))
    return pack_records(records(), file.path, vocabulary)
