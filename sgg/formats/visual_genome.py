"""Raw Visual Genome: `scene_graphs.json` or `relationships.json`."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
import numpy as np

from sgg.core import Extras, GraphSet
from sgg.core.boxes import iou
from sgg.core.graph import IGNORE_EXIF
from sgg.core.vocabulary import canonical
from sgg.formats.json_text import decode, read_json
from sgg.formats.photos import GENOME_FOLDERS
from sgg.formats.records import (
    Box,
    GraphRecord,
    Length,
    ObjectRecord,
    Record,
    RelationRecord,
    attribute_extras,
    from_xywh,
    pack_records,
)
from sgg.formats.source_file import SourceFile

IMAGE_DATA = "image_data.json"


class ImageData(msgspec.Struct, omit_defaults=True, gc=False):
    """An entry of image_data.json."""

    image_id: int | str | None = None
    width: Length = 0
    height: Length = 0
    id: int | str | None = None  # what early releases call `image_id`
    image_name: str | None = None  # the photo, in files from annotation tools
    # Only in files that `sgg convert` wrote:
    file_name: str | None = None
    graph_id: str | None = None
    ignore_exif: bool = False
    box_frame: tuple[Length, Length] | None = None  # what scaled the boxes, if no size was known

    @property
    def key(self) -> str:
        return str(self.id if self.image_id is None else self.image_id)

    @property
    def photo(self) -> str:
        return (self.image_name or f"{self.key}.jpg") if self.file_name is None else self.file_name


class _Object(msgspec.Struct):
    object_id: int
    x: float
    y: float
    w: float
    h: float
    name: str = ""
    names: list[str] = []
    attributes: list[str] = []
    merged_object_ids: list[int] = []

    @property
    def label(self) -> str:
        return canonical(self.name or next(iter(self.names), ""))

    @property
    def box(self) -> Box:
        return from_xywh(self.x, self.y, self.w, self.h)


class _Relation(msgspec.Struct):
    predicate: str
    subject: _Object | None = None
    object: _Object | None = None
    subject_id: int | None = None
    object_id: int | None = None


class _Image(msgspec.Struct):
    image_id: int | str
    relationships: list[_Relation]
    objects: list[_Object] = []
    width: Length = 0
    height: Length = 0


def recognises(file: SourceFile) -> bool:
    return bool(file.entries) and {"image_id", "relationships"} <= set(file.keys)


def read(file: SourceFile) -> GraphSet:
    photos, listing = file.photos(*GENOME_FOLDERS), file.path.with_name(IMAGE_DATA)
    entries = read_json(listing, list[ImageData]) if listing.exists() else []
    stated = {entry.key: entry for entry in entries}
    dropped: list[str] = []

    def records() -> Iterator[Record]:
        for number, piece in enumerate(file.entries, 1):
            image: _Image = decode(piece, _Image, f"{file.path}, entry {number}")
            key = str(image.image_id)
            place = f"{file.path}, image {key!r}"
            entry = stated.get(key) or ImageData(key, image.width, image.height)
            # Visual Genome's own boxes are in the stored pixels; today's tools show photos upright.
            photo, upright = photos.locate(entry.photo), bool(entry.image_name)
            size = photos.size(photo, upright) or (entry.width, entry.height)
            _tell_namesakes_apart(image, place, dropped)
            record, extras = _filled(GraphRecord(key, photo, *size), image, place, dropped)
            extras.graph = {} if upright else {IGNORE_EXIF: True}
            yield record, extras

    return pack_records(records(), file.path, dropped=dropped)


def _tell_namesakes_apart(image: _Image, place: str, dropped: list[str]) -> None:
    """Where a tool gave one id to different things, give each name and box an id of its own."""
    items, first = [*image.objects, *_inline_ends(image)], dict[int, _Object]()
    if not any(_differ(first.setdefault(item.object_id, item), item) for item in items):
        return
    new_ids: dict[tuple[str, Box], int] = {}
    meanings: dict[int | None, set[int]] = defaultdict(set)
    unused = max(first) + 1
    for item in items:
        new_id = new_ids.setdefault((item.label, item.box), unused + len(new_ids))
        for old_id in item.object_id, *item.merged_object_ids:
            meanings[old_id].add(new_id)
        item.object_id, item.merged_object_ids = new_id, []
    relations, image.relationships = image.relationships, []
    for relation in relations:
        ends = [relation.subject_id] * (relation.subject is None)
        ends += [relation.object_id] * (relation.object is None)
        if unclear := [end for end in ends if len(meanings[end]) > 1]:
            dropped.append(f"{place}: a relation names object {unclear[0]}, of which there are two")
            continue
        relation.subject_id = min(meanings[relation.subject_id], default=relation.subject_id)
        relation.object_id = min(meanings[relation.object_id], default=relation.object_id)
        image.relationships.append(relation)


def _differ(first: _Object, second: _Object) -> bool:
    """Visual Genome itself repeats an object with a synonym, or with a box that was redrawn."""
    if (first.x, first.y, first.w, first.h) == (second.x, second.y, second.w, second.h):
        return False
    overlap = iou(np.array(first.box), np.array(second.box))
    return bool(overlap == 0 or (overlap < 0.5 and first.label != second.label))


def _inline_ends(image: _Image) -> list[_Object]:
    return [end for r in image.relationships for end in (r.subject, r.object) if end is not None]


def _filled(
    record: GraphRecord, image: _Image, place: str, dropped: list[str]
) -> tuple[GraphRecord, Extras]:
    inline = _inline_ends(image)
    merged_into = {
        old: item.object_id
        for item in (*image.objects, *inline)
        for old in item.merged_object_ids
        if old != item.object_id
    }
    rows: dict[int | None, int] = {}
    attributes = []
    for item in (
        *image.objects,
        *(end for end in inline if end.object_id not in merged_into),
        *inline,
    ):
        if item.object_id in rows or (
            not image.objects and merged_into.get(item.object_id) in rows
        ):
            continue
        if not (label := item.label):
            dropped.append(f"{place}: object {item.object_id} has no name")
            continue
        rows[item.object_id] = len(rows)
        record.objects.append(ObjectRecord(label, item.box))
        attributes.append([canonical(attribute) for attribute in item.attributes])
    rows = {old: rows[new] for old, new in merged_into.items() if new in rows} | rows
    for relation in image.relationships:
        subject = relation.subject.object_id if relation.subject else relation.subject_id
        target = relation.object.object_id if relation.object else relation.object_id
        if absent := [end for end in (subject, target) if end not in rows]:
            dropped.append(f"{place}: a relation names object {absent[0]}, which is absent")
        elif predicate := canonical(relation.predicate):
            record.relations.append(RelationRecord(rows[subject], predicate, rows[target]))
        else:
            dropped.append(f"{place}: the relation from object {subject} has no predicate")
    return record, attribute_extras(attributes)
