"""Scene-Graph-Benchmark's `custom_prediction.json`, with `custom_data_info.json` beside it."""

from collections.abc import Iterator
from pathlib import PureWindowsPath

import msgspec
import numpy as np

from sgg.core import Extras, GraphSet, InputError, Vocabulary
from sgg.core.graph import IGNORE_EXIF
from sgg.formats.json_text import decode, fields_of, read_json
from sgg.formats.records import (
    Box,
    GraphRecord,
    Index,
    Name,
    ObjectRecord,
    Record,
    RelationRecord,
    name_of,
    pack_records,
)
from sgg.formats.source_file import SourceFile

DATA_INFO = "custom_data_info.json"
SHORTER_SIDE, LONGEST_SIDE = 600, 1000


class _Info(msgspec.Struct):
    idx_to_files: list[Name]
    ind_to_classes: list[Name]
    ind_to_predicates: list[Name]


class _Image(msgspec.Struct):
    bbox: list[Box]
    bbox_labels: list[int]
    bbox_scores: list[float]
    rel_pairs: list[tuple[Index, Index]]
    rel_labels: list[int]
    rel_scores: list[float]


KEYS = _Image.__struct_fields__


def recognises(file: SourceFile) -> bool:
    return {"bbox_labels", "rel_pairs"} <= fields_of(next(iter(file.fields.values()), b"")).keys()


def resized(width: int, height: int) -> tuple[int, int]:
    """The size at which the model saw the photo, rounded as that program rounds it."""
    least, most = min(width, height), max(width, height)
    shorter = min(SHORTER_SIDE, max(1, round(LONGEST_SIDE * least / most)))
    longer = shorter * most // least
    return (shorter, longer) if width < height else (longer, shorter)


def read(file: SourceFile) -> GraphSet:
    info: _Info = read_json(file.path.with_name(DATA_INFO), _Info)
    names = Vocabulary(tuple(info.ind_to_classes[1:]), tuple(info.ind_to_predicates[1:]))
    files = {str(position): name for position, name in enumerate(info.idx_to_files)}
    file_names = [PureWindowsPath(name).name for name in files.values()]
    ids_are_names, photos = len(set(file_names)) == len(file_names), file.photos()

    def records() -> Iterator[Record]:
        for key, piece in sorted(file.fields.items(), key=lambda item: item[0].zfill(20)):
            place, name = f"{file.path}, image {key}", name_of(files, key, "file", file.path)
            if (size := photos.size(photo := photos.locate(name), upright=False)) is None:
                raise InputError(
                    f"{place}: its boxes are scaled back by the size of {name}, "
                    "which is not found; say where the photos are with --images"
                )
            record = GraphRecord(file_names[int(key)] if ids_are_names else name, photo, *size)
            _fill(record, decode(piece, _Image, place), size, names, place)
            yield record, Extras({IGNORE_EXIF: True})

    return pack_records(records(), file.path, names)


def _fill(
    record: GraphRecord, image: _Image, size: tuple[int, int], names: Vocabulary, place: str
) -> None:
    if not (
        len(image.bbox) == len(image.bbox_labels) == len(image.bbox_scores)
        and len(image.rel_pairs) == len(image.rel_labels) == len(image.rel_scores)
    ):
        raise InputError(f"{place}: its `bbox` lists, or its `rel` lists, differ in length")
    frame, boxes = resized(*size), np.reshape(image.bbox, (-1, 4))
    if (boxes[:, 2:] > np.add(frame, 2)).any():
        raise InputError(
            f"{place}: a box leaves the {frame[0]} x {frame[1]} frame of the default test size, "
            "so the model ran at another size or on another photo"
        )
    boxes = (boxes * np.tile(np.divide(size, frame), 2)).round(3).tolist()
    classes, predicates = dict(enumerate(names.objects, 1)), dict(enumerate(names.predicates, 1))
    for box, label, score in zip(boxes, image.bbox_labels, image.bbox_scores, strict=True):
        record.objects.append(ObjectRecord(name_of(classes, label, "class", place), box, score))
    scores = dict(enumerate(image.bbox_scores))
    relations = zip(image.rel_pairs, image.rel_labels, image.rel_scores, strict=True)
    for (subject, target), label, score in relations:
        score *= scores.get(subject, 1) * scores.get(target, 1)  # a dangling end is refused later
        predicate = name_of(predicates, label, "predicate", place)
        record.relations.append(RelationRecord(subject, predicate, target, score))
