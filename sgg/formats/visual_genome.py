"""Raw Visual Genome: `scene_graphs.json` or `relationships.json`."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from sgg.core import GraphSet
from sgg.core.vocabulary import canonical
from sgg.formats.json_text import Document, decode, keys_of, read_json
from sgg.formats.photos import GENOME_FOLDERS, Photos
from sgg.formats.records import (
    GraphRecord,
    Length,
    ObjectRecord,
    Record,
    RelationRecord,
    attribute_extras,
    from_xywh,
    pack_records,
)

IMAGE_DATA = "image_data.json"


class ImageData(msgspec.Struct, omit_defaults=True, gc=False):
    image_id: int | str | None = None
    width: Length = 0
    height: Length = 0
    id: int | str | None = None  # what early releases call `image_id`
    # Only in files that `sgg convert` wrote:
    file_name: str | None = None
    graph_id: str | None = None

    @property
    def key(self) -> str:
        return str(self.id if self.image_id is None else self.image_id)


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


def recognises(document: Document) -> bool:
    return bool(document.entries) and {"image_id", "relationships"} <= keys_of(document.entries[0])


def read(document: Document, split: str | None) -> GraphSet:
    photos, stated = Photos(document.path.parent, *GENOME_FOLDERS), _sizes(document.path.parent)
    dropped: list[str] = []

    def records() -> Iterator[Record]:
        for number, piece in enumerate(document.entries, 1):
            image: _Image = decode(piece, _Image, f"{document.path}, entry {number}")
            key = str(image.image_id)
            photo = photos.locate(f"{key}.jpg")
            record = GraphRecord(key, photo, *photos.size(photo) or stated.get(key, (0, 0)))
            yield _filled(record, image, f"{document.path}, image {key!r}", dropped)

    return pack_records(records(), document.path, dropped=dropped)


def _sizes(folder: Path) -> dict[str, tuple[float, float]]:
    entries = (
        read_json(folder / IMAGE_DATA, list[ImageData]) if (folder / IMAGE_DATA).exists() else []
    )
    return {entry.key: (entry.width, entry.height) for entry in entries}


def _filled(record: GraphRecord, image: _Image, place: str, dropped: list[str]) -> Record:
    inline = [end for r in image.relationships for end in (r.subject, r.object) if end is not None]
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
        if not (label := canonical(item.name or next(iter(item.names), ""))):
            dropped.append(f"{place}: object {item.object_id} has no name")
            continue
        rows[item.object_id] = len(rows)
        record.objects.append(ObjectRecord(label, from_xywh(item.x, item.y, item.w, item.h)))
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
