"""COCO's results list: a detector's boxes, which only a COCO annotation file gives names to."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from sgg.core import Extras, GraphSet, InputError
from sgg.formats.coco import CocoImage, Id, category_names, mask_of
from sgg.formats.json_text import decode
from sgg.formats.records import (
    Box,
    GraphRecord,
    Name,
    ObjectRecord,
    Record,
    from_xywh,
    name_of,
    pack_records,
)
from sgg.formats.source_file import SourceFile

Listing = tuple[dict[str, CocoImage], dict[str, str]]  # images and class names, by id


class _Result(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: Box
    score: float | None = None
    segmentation: Any = None
    category_name: Name | None = None  # some detectors add these two
    file_name: str = ""


def recognises(file: SourceFile) -> bool:
    return bool(file.entries) and {"image_id", "category_id", "bbox"} <= set(file.keys)


def annotation_files(file: SourceFile) -> Iterator[SourceFile]:
    for folder in file.path.parent, file.path.parent / "annotations":
        for path in sorted(filter(Path.is_file, folder.glob("[!.]*.json"))):
            if {"images", "categories"} <= (other := SourceFile(path, file.request)).fields.keys():
                yield other


def read(file: SourceFile) -> GraphSet:
    by_image: dict[str, list[_Result]] = defaultdict(list)
    for number, piece in enumerate(file.entries, 1):
        result: _Result = decode(piece, _Result, f"{file.path}, entry {number}")
        by_image[str(result.image_id)].append(result)
    (images, classes), photos = _listing(file, by_image), file.photos("")

    def records() -> Iterator[Record]:
        for key, results in by_image.items():
            image, place = images[key], f"{file.path}, image {key}"
            photo = photos.locate(image.file_name) if image.file_name else photos.find(key)
            name = image.graph_id or image.file_name or key
            record, extras = GraphRecord(name, photo, image.width, image.height), Extras()
            for row, result in enumerate(results):
                label = name_of(classes, str(result.category_id), "category", place)
                record.objects.append(ObjectRecord(label, from_xywh(*result.bbox), result.score))
                if mask := mask_of(
                    result.segmentation, (int(image.width), int(image.height)), place
                ):
                    extras.objects[row] = {"mask": mask}
            yield record, extras

    return pack_records(records(), file.path)


def _listing(file: SourceFile, by_image: dict[str, list[_Result]]) -> Listing:
    """From the annotation file that has all these images, or else from the results themselves."""
    found: dict[str, Listing] = {}
    for other in annotation_files(file):
        images = {str(image.id): image for image in other.field("images", list[CocoImage])}
        if by_image.keys() <= images.keys():
            listing = {key: images[key] for key in by_image}, category_names(other, "categories")
            if listing not in found.values():
                found[other.path.name] = listing
    if len(found) > 1:
        raise InputError(
            f"{file.path}: its image ids fit both {' and '.join(list(found)[:2])}; "
            "put it in a folder with only its own annotation file"
        )
    if found:
        return next(iter(found.values()))
    every = [result for results in by_image.values() for result in results]
    if not all(result.category_name for result in every):
        raise InputError(
            f"{file.path}: a COCO results list has only numbers for its images and classes; "
            "copy or link the COCO annotation file that lists them into its folder"
        )
    images = {key: CocoImage(key, results[0].file_name) for key, results in by_image.items()}
    return images, {str(result.category_id): str(result.category_name) for result in every}
