"""COCO with relations, as SGG-Benchmark has it: plus `rel_categories` and `rel_annotations`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from sgg.core import Extras, GraphSet, InputError, Vocabulary
from sgg.formats.json_text import Document, convert, decode
from sgg.formats.photos import Photos
from sgg.formats.records import (
    Box,
    GraphRecord,
    Length,
    Name,
    ObjectRecord,
    Record,
    RelationRecord,
    from_xywh,
    name_of,
    pack_records,
)

Id = int | str


class _Category(msgspec.Struct):
    id: Id
    name: Name


class _Image(msgspec.Struct):
    id: Id
    file_name: str = ""
    width: Length = 0
    height: Length = 0
    graph_id: str | None = None  # written by `sgg convert`, where the id is not the file name


class _Owner(msgspec.Struct, gc=False):
    id: Id | None = None
    image_id: Id | None = None
    subject_id: Id | None = None


class _Annotation(msgspec.Struct):
    image_id: Id
    category_id: Id
    bbox: Box
    id: Id | None = None
    score: float | None = None
    segmentation: list[list[float]] | dict[str, Any] | None = None
    area: Any = None


class _Relation(msgspec.Struct):
    subject_id: Id
    object_id: Id
    predicate_id: Id
    score: float | None = None
    id: Any = None
    image_id: Any = None


def recognises(document: Document) -> bool:
    return {"images", "annotations", "categories"} <= document.fields.keys()


def _names(categories: list[_Category | str]) -> dict[str, str]:
    """Id 0 is a real class unless it is named background. Bare names count from 1."""

    def is_background(name: str) -> bool:
        return name.strip("_ ").lower() == "background"

    first = (
        0 if categories and isinstance(categories[0], str) and is_background(categories[0]) else 1
    )
    names = (
        (str(number), entry) if isinstance(entry, str) else (str(entry.id), entry.name)
        for number, entry in enumerate(categories, first)
    )
    return {key: name for key, name in names if not (key == "0" and is_background(name))}


def _entry(piece: msgspec.Raw, kind: Any, place: str) -> tuple[Any, dict[str, Any]]:
    """An entry as `kind`, and its other keys."""
    content = decode(piece, dict[str, Any], place)
    others = {key: value for key, value in content.items() if key not in kind.__struct_fields__}
    return convert(content, kind, place), others


class _Reader:
    def __init__(self, document: Document) -> None:
        self.document, self.photos = document, Photos(document.path.parent, "")
        self.classes = _names(document.field("categories", list[_Category | str]))
        self.predicates = _names(document.field("rel_categories", list[_Category | str], []))
        self.dropped: list[str] = []
        self.annotations: dict[str, list[msgspec.Raw]] = defaultdict(list)
        self.relations: dict[str, list[msgspec.Raw]] = defaultdict(list)
        image_of = {}
        for owner, piece in self._owned("annotations"):
            self.annotations[str(owner.image_id)].append(piece)
            image_of[str(owner.id)] = owner.image_id
        for owner, piece in self._owned("rel_annotations"):
            image = (
                image_of.get(str(owner.subject_id)) if owner.image_id is None else owner.image_id
            )
            self.relations[str(image)].append(piece)

    def _owned(self, key: str) -> Iterator[tuple[_Owner, msgspec.Raw]]:
        return zip(
            self.document.field(key, list[_Owner], []),
            self.document.field(key, list[msgspec.Raw], []),
            strict=True,
        )

    def records(self) -> Iterator[Record]:
        path, seen = self.document.path, set()
        for number, piece in enumerate(self.document.field("images", list[msgspec.Raw]), 1):
            image, others = _entry(piece, _Image, f"{path}, `images` entry {number}")
            key, place = str(image.id), f"{path}, image {image.id}"
            if key in seen:
                raise InputError(f"{place}: the id is used twice")
            seen.add(key)
            photo = image.file_name and self.photos.locate(image.file_name)
            name = image.graph_id or image.file_name or key
            record, extras = GraphRecord(name, photo, image.width, image.height), Extras(others)
            rows = self._add_objects(record, extras, self.annotations.pop(key, []), place)
            self._add_relations(record, extras, self.relations.pop(key, []), rows, place)
            yield record, extras
        for key, pieces in (*self.annotations.items(), *self.relations.items()):
            self.dropped += [f"{path}: an entry belongs to image {key}, which is absent"] * len(
                pieces
            )

    def _add_objects(
        self, record: GraphRecord, extras: Extras, pieces: list[msgspec.Raw], place: str
    ) -> dict[str, int]:
        rows: dict[str, int] = {}
        for row, piece in enumerate(pieces):
            item, others = _entry(piece, _Annotation, f"{place}, annotation {row}")
            if item.id is not None and rows.setdefault(str(item.id), row) != row:
                raise InputError(f"{place}: annotation id {item.id} is used twice")
            label = name_of(self.classes, str(item.category_id), "category", place)
            record.objects.append(ObjectRecord(label, from_xywh(*item.bbox), item.score))
            if not others.get("iscrowd", True):
                del others["iscrowd"]
            if mask := self._mask(item.segmentation, record, place):
                others["mask"] = mask
            if others:
                extras.objects[row] = others
        return rows

    def _mask(self, segmentation: Any, record: GraphRecord, place: str) -> dict[str, Any] | None:
        if not segmentation or isinstance(segmentation, dict):
            return segmentation or None
        from sgg.core.masks import encode_polygons

        width, height = int(record.width or 0), int(record.height or 0)
        if not 0 < width * height < 2**31:
            raise InputError(f"{place}: polygons need the image's true `width` and `height`")
        return encode_polygons(segmentation, width, height)

    def _add_relations(
        self,
        record: GraphRecord,
        extras: Extras,
        pieces: list[msgspec.Raw],
        rows: dict[str, int],
        place: str,
    ) -> None:
        for number, piece in enumerate(pieces):
            item, others = _entry(piece, _Relation, f"{place}, relation {number}")
            subject, target = str(item.subject_id), str(item.object_id)
            if absent := [end for end in (subject, target) if end not in rows]:
                self.dropped.append(
                    f"{place}: a relation names annotation {absent[0]}, which is absent"
                )
                continue
            if others:
                extras.relations[len(record.relations)] = others
            predicate = name_of(self.predicates, str(item.predicate_id), "predicate", place)
            record.relations.append(
                RelationRecord(rows[subject], predicate, rows[target], item.score)
            )


def read(document: Document, split: str | None) -> GraphSet:
    reader = _Reader(document)
    names = (tuple(dict.fromkeys(part.values())) for part in (reader.classes, reader.predicates))
    return pack_records(reader.records(), document.path, Vocabulary(*names), reader.dropped)
