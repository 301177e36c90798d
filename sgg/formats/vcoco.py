"""V-COCO's person-verb-object boxes, as `instances_vcoco_*.json` lists them."""

from collections.abc import Iterator
from typing import Any

import msgspec

from sgg.core import GraphSet, InputError, Vocabulary
from sgg.formats.json_text import decode
from sgg.formats.records import (
    Box,
    GraphRecord,
    Name,
    ObjectRecord,
    Record,
    RelationRecord,
    name_of,
    pack_records,
)
from sgg.formats.source_file import SourceFile

FOLDERS = [f"{parent}{part}2014" for parent in ("", "mscoco2014/") for part in ("train", "val")]
PERSON = "person"


class _Image(msgspec.Struct):
    """The lists have one entry for each interaction."""

    file_name: Name
    boxes_h: list[Box]
    boxes_o: list[Box]
    actions: list[int]
    objects: list[int]


def read(file: SourceFile) -> GraphSet:
    verbs = dict(enumerate(file.field("classes", list[Name])))
    classes = dict(enumerate(file.field("objects", list[Name])))
    classes.pop(0, None)  # background
    photos = file.photos(*FOLDERS)

    def records() -> Iterator[Record]:
        for index, piece in enumerate(file.field("annotations", list[msgspec.Raw])):
            place = f"{file.path}, annotation {index}"
            image: _Image = decode(piece, _Image, place)
            columns: list[list[Any]] = [image.boxes_h, image.boxes_o, image.actions, image.objects]
            if len(set(map(len, columns))) > 1:
                raise InputError(f"{place}: its boxes, actions and objects differ in number")
            record = GraphRecord(image.file_name, photos.locate(image.file_name))
            rows: dict[tuple[str, Box], int] = {}  # equal class and box is one object
            for person, thing, action, kind in zip(*columns, strict=True):
                verb = name_of(verbs, action, "action", place)
                subject = rows.setdefault((PERSON, person), len(rows))
                if kind != 0:
                    label = name_of(classes, kind, "object class", place)
                    target = rows.setdefault((label, thing), len(rows))
                    record.relations.append(RelationRecord(subject, verb, target))
            record.objects = [ObjectRecord(*end) for end in rows]
            yield record, None

    names = Vocabulary(tuple(dict.fromkeys([PERSON, *classes.values()])), tuple(verbs.values()))
    return pack_records(records(), file.path, names)
