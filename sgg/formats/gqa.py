"""GQA's `*_sceneGraphs.json`."""

from collections.abc import Iterator

import msgspec

from sgg.core import GraphSet
from sgg.formats.json_text import decode, fields_of
from sgg.formats.records import (
    GraphRecord,
    Length,
    Name,
    ObjectRecord,
    Record,
    RelationRecord,
    attribute_extras,
    from_xywh,
    pack_records,
)
from sgg.formats.source_file import SourceFile


class _Relation(msgspec.Struct):
    name: Name
    object: str | int


class _Object(msgspec.Struct):
    name: Name
    x: float
    y: float
    w: float
    h: float
    attributes: list[str] = []
    relations: list[_Relation] = []


class _Image(msgspec.Struct):
    width: Length
    height: Length
    objects: dict[str, _Object]
    location: str | None = None
    weather: str | None = None


def recognises(file: SourceFile) -> bool:
    first = next(iter(file.fields.values()), b"")
    return {"objects", "width"} <= fields_of(first).keys()


def read(file: SourceFile) -> GraphSet:
    photos, dropped = file.photos(), []

    def records() -> Iterator[Record]:
        for key, piece in file.fields.items():
            place = f"{file.path}, image {key!r}"
            image: _Image = decode(piece, _Image, place)
            rows = {name: row for row, name in enumerate(image.objects)}
            record = GraphRecord(key, photos.locate(f"{key}.jpg"), image.width, image.height)
            for row, item in enumerate(image.objects.values()):
                record.objects.append(
                    ObjectRecord(item.name, from_xywh(item.x, item.y, item.w, item.h))
                )
                for relation in item.relations:
                    if (target := rows.get(str(relation.object))) is None:
                        dropped.append(
                            f"{place}: a relation names object {relation.object}, which is absent"
                        )
                    else:
                        record.relations.append(RelationRecord(row, relation.name, target))
            extras = attribute_extras(item.attributes for item in image.objects.values())
            scene = {"location": image.location, "weather": image.weather}
            extras.graph = {name: value for name, value in scene.items() if value}
            yield record, extras

    return pack_records(records(), file.path, dropped=dropped)
