"""VRD's `annotations_*.json`, with `objects.json` and `predicates.json` beside them."""

import re
from collections.abc import Iterator

import msgspec

from sgg.core import Extras, GraphSet, Vocabulary
from sgg.core.graph import IGNORE_EXIF
from sgg.formats.json_text import decode, read_json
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

FOLDERS = [
    f"{parent}sg_{split}_images" for parent in ("", "sg_dataset/") for split in ("train", "test")
]


class _End(msgspec.Struct, frozen=True):
    category: int
    bbox: Box  # ymin, ymax, xmin, xmax


class _Size(msgspec.Struct):
    width: Length
    height: Length


class _Triplet(msgspec.Struct):
    subject: _End
    predicate: int
    object: _End


def recognises(file: SourceFile) -> bool:
    filled = (piece for piece in file.fields.values() if not re.fullmatch(rb"\[\s*]", piece))
    first = next(filled, b"")
    return all(re.search(key, first) for key in (rb"^\[", b'"predicate"', b'"bbox"', b'"category"'))


def read(file: SourceFile) -> GraphSet:
    folder = file.path.parent
    names = [read_json(folder / name, list[Name]) for name in ("objects.json", "predicates.json")]
    classes, predicates = (dict(enumerate(part)) for part in names)
    photos = file.photos(*FOLDERS)
    stated: dict[str, _Size] = {}
    for path in sorted(folder.glob("*_image_metadata.json")):
        stated |= read_json(path, dict[str, _Size])

    def records() -> Iterator[Record]:
        for key, piece in file.fields.items():
            place = f"{file.path}, image {key!r}"
            image = photos.locate(key)
            record = GraphRecord(key, image)
            rows: dict[_End, int] = {}  # there are no object ids: equal class and box is one object
            for triplet in decode(piece, list[_Triplet], place):
                subject = rows.setdefault(triplet.subject, len(rows))
                target = rows.setdefault(triplet.object, len(rows))
                predicate = name_of(predicates, triplet.predicate, "predicate", place)
                record.relations.append(RelationRecord(subject, predicate, target))
            for end in rows:
                top, bottom, left, right = end.bbox
                label = name_of(classes, end.category, "class", place)
                record.objects.append(ObjectRecord(label, (left, top, right, bottom)))
            size = photos.size(image, upright=False) or _if_plausible(stated.get(key), record)
            record.width, record.height = size
            yield record, Extras({IGNORE_EXIF: True})

    return pack_records(records(), file.path, Vocabulary(*map(tuple, names)))


def _if_plausible(size: _Size | None, record: GraphRecord) -> tuple[float, float]:
    """Some stated sizes are wrong; one that the boxes contradict is worse than none."""
    if size and all(o.box[2] <= size.width and o.box[3] <= size.height for o in record.objects):
        return size.width, size.height
    return 0, 0
