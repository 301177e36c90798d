"""Person-verb-object boxes: V-COCO and HICO-DET, as fredzzhang publishes them."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from sgg.core import GraphSet, InputError, Vocabulary
from sgg.formats.json_text import decode
from sgg.formats.records import (
    Box,
    GraphRecord,
    Length,
    Name,
    ObjectRecord,
    Record,
    RelationRecord,
    name_of,
    pack_records,
)
from sgg.formats.source_file import SourceFile

VCOCO_FOLDERS = [f"{top}{part}2014" for top in ("", "mscoco2014/") for part in ("train", "val")]
HICO_FOLDERS = [
    f"{top}{part}2015"
    for top in ("", "images/", "hico_20160224_det/images/")
    for part in ("train", "test")
]
PERSON = "person"
NO_INTERACTION = "no_interaction"  # a true negative: both are there, and nothing joins them


class _VcocoImage(msgspec.Struct):
    """The lists have one entry for each interaction."""

    file_name: Name
    boxes_h: list[Box]
    boxes_o: list[Box]
    actions: list[int]
    objects: list[int]


class _HicoImage(msgspec.Struct):
    boxes_h: list[Box]
    boxes_o: list[Box]
    verb: list[int]
    object: list[int]


def read_vcoco(file: SourceFile) -> GraphSet:
    names = _Names(file.field("objects", list[Name]), file.field("classes", list[Name]), True)
    photos = file.photos(*VCOCO_FOLDERS)

    def records() -> Iterator[Record]:
        for index, piece in enumerate(file.field("annotations", list[msgspec.Raw])):
            place = f"{file.path}, annotation {index}"
            image: _VcocoImage = decode(piece, _VcocoImage, place)
            record = GraphRecord(image.file_name, photos.locate(image.file_name))
            yield names.fill(record, msgspec.structs.astuple(image)[1:], place), None

    return pack_records(records(), file.path, names.vocabulary)


def read_hico(file: SourceFile) -> GraphSet:
    names = _Names(file.field("objects", list[Name]), file.field("verbs", list[Name]), False)
    photos, pieces = file.photos(*HICO_FOLDERS), file.field("annotation", list[msgspec.Raw])
    files, sizes = (
        file.field("filenames", list[Name]),
        file.field("size", list[tuple[Length, Length]]),
    )
    if not len(pieces) == len(files) == len(sizes):
        raise InputError(f"{file.path}: `annotation`, `filenames` and `size` differ in length")

    def records() -> Iterator[Record]:
        for index, (piece, name, size) in enumerate(zip(pieces, files, sizes, strict=True)):
            place = f"{file.path}, annotation {index}"
            columns = msgspec.structs.astuple(decode(piece, _HicoImage, place))
            yield names.fill(GraphRecord(name, photos.locate(name), *size), columns, place), None

    return pack_records(records(), file.path, names.vocabulary)


class _Names:
    def __init__(self, classes: list[str], verbs: list[str], has_background: bool) -> None:
        self.classes, self.verbs = dict(enumerate(classes)), dict(enumerate(verbs))
        self.no_object = 0 if has_background else None
        self.vocabulary = Vocabulary(
            tuple(dict.fromkeys([PERSON, *classes[has_background:]])),
            tuple(verb for verb in verbs if verb != NO_INTERACTION),
        )

    def fill(self, record: GraphRecord, columns: Sequence[list[Any]], place: str) -> GraphRecord:
        """`columns` are the people's boxes, the objects' boxes, the verbs and the classes."""
        if len(set(map(len, columns))) > 1:
            raise InputError(f"{place}: its boxes, actions and objects differ in number")
        rows: dict[tuple[str, Box], int] = {}  # equal class and box is one object
        for person, thing, action, kind in zip(*columns, strict=True):
            verb = name_of(self.verbs, action, "action", place)
            subject = rows.setdefault((PERSON, person), len(rows))
            if kind != self.no_object:
                label = name_of(self.classes, kind, "object class", place)
                target = rows.setdefault((label, thing), len(rows))
                if verb != NO_INTERACTION:
                    record.relations.append(RelationRecord(subject, verb, target))
        record.objects = [ObjectRecord(*end) for end in rows]
        return record
