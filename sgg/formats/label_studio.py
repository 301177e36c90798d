"""Label Studio's JSON export, in which boxes and relations share each task's `result`."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, Literal
from urllib.parse import parse_qs, unquote

import msgspec

from sgg.core import Extras, GraphSet, InputError
from sgg.formats.json_text import convert, decode
from sgg.formats.photos import SUFFIXES
from sgg.formats.records import (
    Box,
    GraphRecord,
    Length,
    Name,
    ObjectRecord,
    Record,
    RelationRecord,
    pack_records,
)
from sgg.formats.source_file import SourceFile

LOCAL_FILES = "/data/local-files/"
GRAPH_ID = "graph_id"  # in a task's `data`, which Label Studio hands back unchanged
_UPLOAD = re.compile(r"^/?(data/|media/)?upload/(\d+/)?([0-9a-f]{8}-)?")


class _Result(msgspec.Struct):
    type: str
    id: str | int = ""
    value: dict[str, Any] = {}
    original_width: Length | None = None
    original_height: Length | None = None
    from_id: str | int = ""
    to_id: str | int = ""
    direction: Literal["right", "left", "bi"] = "right"
    labels: list[Name] | None = None
    score: float | None = None


class _Rectangle(msgspec.Struct):
    """In percent of the photo. It turns clockwise about its corner `x`, `y`."""

    x: float
    y: float
    width: float
    height: float
    rotation: float = 0
    rectanglelabels: list[Name] = []
    labels: list[Name] = []  # where the configuration has Rectangle and Labels apart


class _Annotation(msgspec.Struct):
    result: list[_Result]
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] | None = None
    predictions: list[_Annotation | int] = []  # an export has only their ids


def recognises(file: SourceFile) -> bool:
    keys = set(file.keys) if file.entries else set()
    return "data" in keys and not keys.isdisjoint(("annotations", "predictions"))


def read(file: SourceFile) -> GraphSet:
    photos, dropped, cautions = file.photos(), list[str](), list[str]()

    def records() -> Iterator[Record]:
        for number, piece in enumerate(file.entries, 1):
            place = f"{file.path}, task {number}"
            task: _Task = decode(piece, _Task, place)
            if (results := _chosen_results(task, place, dropped)) is None:
                continue
            if task.annotations is None and not cautions:
                cautions.append(f"{file.path}: holds drafts that nobody has corrected yet")
            name = _photo_name(task.data, place)
            record = GraphRecord(str(task.data.pop(GRAPH_ID, name)), photos.locate(name))
            rows = _add_boxes(record, results, place, dropped)
            _add_relations(record, results, rows, place, dropped)
            if task.annotations is not None:  # accepted, whatever the model once thought of them
                for item in record.objects:
                    item.score = None
            own = {k: v for k, v in task.data.items() if k not in GraphRecord.__struct_fields__}
            yield record, Extras(own)

    graphs = pack_records(records(), file.path, dropped=dropped)
    if len(graphs) == 0:
        raise InputError(f"{file.path}: no task has a submitted annotation")
    return replace(graphs, cautions=tuple(cautions))


def _chosen_results(task: _Task, place: str, dropped: list[str]) -> list[_Result] | None:
    """The annotation marked as the truth, else the latest. A draft counts only before import."""
    if task.annotations is None:
        drafts = [draft for draft in task.predictions if isinstance(draft, _Annotation)]
        return drafts[-1].result if drafts else []
    submitted = [annotation for annotation in task.annotations if not annotation.was_cancelled]
    if not submitted:
        dropped.append(f"{place}: it was skipped, or has no annotation yet")
        return None
    dropped += [f"{place}: a later or preferred annotation replaces another"] * (len(submitted) - 1)
    return sorted(submitted, key=lambda one: (one.ground_truth, one.updated_at or ""))[-1].result


def _photo_name(data: dict[str, Any], place: str) -> str:
    """Takes the address out of `data`, and gives its path without host, token or upload prefix."""
    texts = [key for key, value in data.items() if isinstance(value, str) and value]
    keys = [key for key in texts if key == "image"] or [
        key for key in texts if key != GRAPH_ID and _path_of(data[key]).lower().endswith(SUFFIXES)
    ]
    if len(keys) != 1 or data[keys[0]].startswith("data:"):
        raise InputError(f"{place}: its `data` must name one photo's file, as `image`")
    return _path_of(data.pop(keys[0]))


def _path_of(address: str) -> str:
    if "://" not in address and not address.startswith("/data/"):
        return _UPLOAD.sub("", address)
    path, _, query = re.sub(r"^\w+://[^/]*", "", address).partition("?")
    if path.endswith(LOCAL_FILES):
        return parse_qs(query).get("d", [""])[0]
    return _UPLOAD.sub("", unquote(path)).lstrip("/")


def _add_boxes(
    record: GraphRecord, results: list[_Result], place: str, dropped: list[str]
) -> dict[object, int]:
    """Returns the row of each region's id."""
    rows: dict[object, int] = {}
    unread: dict[object, str] = {}
    for number, result in enumerate(results):
        region, where = result.id or number, f"{place}, result {number}"
        if result.value.keys().isdisjoint(("height", "rectanglelabels")):
            if result.from_id == "":
                unread[region] = f"{where}: a `{result.type}` is not a box"
            continue
        shape: _Rectangle = convert(result.value, _Rectangle, where)
        if not (labels := shape.rectanglelabels or shape.labels):
            unread[region] = f"{where}: a box has no label"
            continue
        if not (result.original_width and result.original_height):
            raise InputError(f"{where}: needs `original_width` and `original_height`")
        if region in rows:
            raise InputError(f"{where}: the id {region!r} is used twice")
        dropped += [f"{where}: a box has the further label {label!r}" for label in labels[1:]]
        size = record.width, record.height = result.original_width, result.original_height
        rows[region] = len(record.objects)
        record.objects.append(ObjectRecord(labels[0], _enclosing(shape, *size), result.score))
    dropped += [message for region, message in unread.items() if region not in rows]
    return rows


def _enclosing(shape: _Rectangle, width: float, height: float) -> Box:
    cos, sin = (f(math.radians(shape.rotation)) for f in (math.cos, math.sin))
    x, y = shape.x * width / 100, shape.y * height / 100
    corners = list(product((0, shape.width * width / 100), (0, shape.height * height / 100)))
    xs = [round(x + across * cos - down * sin, 4) for across, down in corners]
    ys = [round(y + across * sin + down * cos, 4) for across, down in corners]
    return min(xs), min(ys), max(xs), max(ys)


def _add_relations(
    record: GraphRecord,
    results: list[_Result],
    rows: dict[object, int],
    place: str,
    dropped: list[str],
) -> None:
    for number, result in enumerate(results):
        if result.from_id == "":
            continue
        if result.from_id not in rows or result.to_id not in rows:
            dropped.append(f"{place}, result {number}: an end of a relation is not a labelled box")
        elif not result.labels:
            dropped.append(f"{place}, result {number}: a relation has no label")
        else:
            ends = rows[result.from_id], rows[result.to_id]
            pairs = {"right": [ends], "left": [ends[::-1]], "bi": [ends, ends[::-1]]}
            for (subject, target), label in product(pairs[result.direction], result.labels):
                record.relations.append(RelationRecord(subject, label, target))
