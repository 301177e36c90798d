"""COCO with relations, as SGG-Benchmark has it: plus `rel_categories` and `rel_annotations`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from sgg.core import Extras, GraphSet, InputError, Vocabulary
from sgg.core.masks import encode_polygons
from sgg.core.misplaced_keys import refuse_misplaced
from sgg.formats.json_text import convert, decode
from sgg.formats.records import (
    Box,
    GraphRecord,
    Length,
    Name,
    ObjectRecord,
    Record,
    RelationRecord,
    from_xywh,
    is_background,
    name_of,
    pack_records,
    require_nothing_misplaced,
)
from sgg.formats.reltr import REL_FILE, RelFile
from sgg.formats.source_file import SourceFile

Id = int | str
COCO_ID = "coco_id"  # the key that keeps an image's, an object's or a relation's id
OWN_INFO = {"ids": "numbered by sgg convert"}  # such ids mean nothing, so they are not kept
_ENTRIES = ("images", "annotations", "rel_annotations")


class _Category(msgspec.Struct):
    id: Id
    name: Name


class CocoImage(msgspec.Struct):
    """An entry of `images`."""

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
    id: Id | None = None
    image_id: Any = None


def category_names(file: SourceFile, key: str) -> dict[str, str]:
    """Id 0 is a real class unless it is named background. Bare names count from 1."""
    categories = file.field(key, list[_Category | str], [])
    first = (
        0 if categories and isinstance(categories[0], str) and is_background(categories[0]) else 1
    )
    names = (
        (str(number), entry) if isinstance(entry, str) else (str(entry.id), entry.name)
        for number, entry in enumerate(categories, first)
    )
    return {n: name for n, name in names if not (n == "0" and is_background(name))}


def _entry(piece: msgspec.Raw, kind: Any, place: str) -> tuple[Any, dict[str, Any]]:
    """An entry as `kind`, and its other keys."""
    content = decode(piece, dict[str, Any], place)
    others = {key: value for key, value in content.items() if key not in kind.__struct_fields__}
    return convert(content, kind, place), others


def box_area(bbox: Sequence[float]) -> float:
    return round(bbox[2] * bbox[3], 4)


def mask_of(segmentation: Any, size: tuple[int, int], place: str) -> dict[str, Any] | None:
    if not segmentation or isinstance(segmentation, dict):
        return segmentation or None
    if not 0 < size[0] * size[1] < 2**31:
        raise InputError(f"{place}: polygons need the image's true `width` and `height`")
    return encode_polygons(convert(segmentation, list[list[float]], place), *size)


class _Reader:
    def __init__(self, file: SourceFile) -> None:
        self.file, self.photos = file, file.photos("")
        self.classes = category_names(file, "categories")
        self.predicates = category_names(file, "rel_categories")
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
        header = {key: file.field(key, Any) for key in file.fields if key not in _ENTRIES}
        self.keeps_ids = header.get("info") != OWN_INFO
        self.header = {key: value for key, value in header.items() if value and self.keeps_ids}
        self.rel_file = None
        if "rel_annotations" not in file.fields and file.path.with_name(REL_FILE).exists():
            image_ids = {str(image.id) for image in file.field("images", list[_Owner])}
            self.rel_file = RelFile(file.path, image_ids)
            self.predicates, self.dropped = self.rel_file.predicates, self.rel_file.dropped
        elif not self.relations:
            refuse_misplaced(header, "relations", "`rel_annotations`", file.path)

    def _id(self, number: Id | None) -> dict[str, Any]:
        return {COCO_ID: number} if self.keeps_ids and number is not None else {}

    def _owned(self, key: str) -> Iterator[tuple[_Owner, msgspec.Raw]]:
        return zip(
            self.file.field(key, list[_Owner], []),
            self.file.field(key, list[msgspec.Raw], []),
            strict=True,
        )

    def records(self) -> Iterator[Record]:
        path, seen = self.file.path, set()
        for number, piece in enumerate(self.file.field("images", list[msgspec.Raw]), 1):
            image, others = _entry(piece, CocoImage, f"{path}, `images` entry {number}")
            key, place = str(image.id), f"{path}, image {image.id}"
            if key in seen:
                raise InputError(f"{place}: the id is used twice")
            seen.add(key)
            photo = image.file_name and self.photos.locate(image.file_name)
            name = image.graph_id or image.file_name or key
            record = GraphRecord(name, photo, image.width, image.height)
            extras = Extras(others | self._id(image.id))
            rows = self._add_objects(record, extras, self.annotations.pop(key, []), place)
            self._add_relations(record, extras, self.relations.pop(key, []), rows, place)
            if self.rel_file:
                self.rel_file.add_relations(record, key)
            require_nothing_misplaced(record, extras, place, "rel_annotations")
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
            size = int(record.width or 0), int(record.height or 0)
            if mask := mask_of(item.segmentation, size, place):
                others["mask"] = mask
            if mask and isinstance(item.segmentation, list):
                others["segmentation"] = item.segmentation
            if item.area not in (None, box_area(item.bbox)):
                others["area"] = item.area
            if others := others | self._id(item.id):
                extras.objects[row] = others
        return rows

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
            if others := others | self._id(item.id):
                extras.relations[len(record.relations)] = others
            predicate = name_of(self.predicates, str(item.predicate_id), "predicate", place)
            record.relations.append(
                RelationRecord(rows[subject], predicate, rows[target], item.score)
            )


def read(file: SourceFile) -> GraphSet:
    reader = _Reader(file)
    names = (tuple(dict.fromkeys(part.values())) for part in (reader.classes, reader.predicates))
    graphs = pack_records(reader.records(), file.path, Vocabulary(*names), reader.dropped)
    return replace(graphs, header=reader.header)
