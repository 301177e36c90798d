"""VG150 (Xu et al. 2017): `VG-SGG.h5`, its dictionaries, and JPEGs or `imdb_1024.h5`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from sgg.core import Extras, GraphSet, InputError, Vocabulary
from sgg.core.graph import IGNORE_EXIF, NO_SCORE, SPLITS
from sgg.core.graph_set import text_column
from sgg.core.ragged import ranges, starts_of
from sgg.formats.records import Name, attribute_extras, is_background
from sgg.formats.source_file import SourceFile
from sgg.formats.vg150_arrays import WRITER, open_arrays
from sgg.formats.vg150_boxes import are_corners, from_centres, from_corners
from sgg.formats.vg150_photos import photos_of
from sgg.formats.visual_genome import IMAGE_DATA

VALIDATION_IMAGES = 5000
MAX_DICTIONARY_BYTES = 16 * 2**20


class _Dictionaries(msgspec.Struct):
    idx_to_label: dict[int, Name]
    idx_to_predicate: dict[int, Name]
    idx_to_attribute: dict[int, str] = {}


@dataclass(frozen=True)
class _RowExtras:
    """Made on demand, since a million small dictionaries would dwarf the arrays."""

    splits: np.ndarray | None
    ignores_exif: np.ndarray
    starts: np.ndarray
    attributes: np.ndarray
    names: dict[int, str]

    def __call__(self, index: int) -> Extras:
        rows = self.attributes[slice(*self.starts[index : index + 2])].tolist()
        extras = attribute_extras([self.names[n] for n in row if n in self.names] for row in rows)
        if self.splits is not None:
            extras.graph = {"split": SPLITS[self.splits[index]]}
        if self.ignores_exif[index]:
            extras.graph[IGNORE_EXIF] = True
        return extras


def read(file: SourceFile) -> GraphSet:
    path, split = file.path, file.split
    names = _dictionaries(file)
    with open_arrays(path) as arrays:
        side = 512 if "boxes_1024" not in arrays.file and "boxes_512" in arrays.file else 1024
        splits, boxes, ends = (
            arrays("split"),
            arrays(f"boxes_{side}", 4),
            arrays("relationships", 2),
        )
        labels, predicates = arrays("labels", rows=len(boxes)), arrays("predicates", rows=len(ends))
        first_boxes, box_counts = arrays.spans("box", len(splits), len(boxes))
        first_relations, relation_counts = arrays.spans("rel", len(splits), len(ends))
        has_both = side == 1024 and "boxes_512" in arrays.file
        is_copied = has_both and np.array_equal(boxes, arrays("boxes_512", 4))
        is_export = arrays.file.attrs.get("writer") == WRITER
        attributes = np.empty((len(boxes), 0), dtype=np.int32)
        if names.idx_to_attribute and "attributes" in arrays.file:
            stored = arrays.file["attributes"]
            attributes = arrays(
                "attributes", stored.shape[-1] if stored.ndim > 1 else 1, len(boxes)
            )

    for row in np.flatnonzero((splits < 0) | (splits > 2)).tolist():
        raise InputError(f"{path}, image row {row}: `split` is {splits[row]}, not 0, 1 or 2")
    training = np.flatnonzero((splits == 0) & (relation_counts > 0))
    if not (is_export or (splits == 1).any()) and len(training) > VALIDATION_IMAGES:
        splits[training[:VALIDATION_IMAGES]] = 1
    rows = np.arange(len(splits))
    if split is not None:
        rows = np.flatnonzero((splits == SPLITS.index(split)) & (relation_counts > 0))
    photos = photos_of(file, rows, len(splits), is_export)
    box_counts, relation_counts = box_counts[rows], relation_counts[rows]
    box_rows = ranges(first_boxes[rows], box_counts)
    relation_rows = ranges(first_relations[rows], relation_counts)
    local_ends = ends[relation_rows] - first_boxes[rows].repeat(relation_counts)[:, None]
    classes, labels = _renumbered(labels[box_rows], names.idx_to_label, "labels", path)
    kinds, predicates = _renumbered(
        predicates[relation_rows], names.idx_to_predicate, "predicates", path
    )
    names.idx_to_attribute.pop(0, None)  # padding
    starts, frames = starts_of(box_counts), photos.frames.repeat(box_counts, axis=0)
    has_corners = not is_export and are_corners(boxes, is_copied, side, path)
    cautions = []
    if frames.all():
        convert = partial(from_corners, in_pixels=is_copied) if has_corners else from_centres
        pixel_boxes = convert(boxes[box_rows], frames, side)
    elif has_corners:
        pixel_boxes = boxes[box_rows].astype(np.float64)
    else:
        pixel_boxes = from_centres(boxes[box_rows], frames + side, side)
        cautions.append(f"{path}: no {IMAGE_DATA} gives sizes, so a longer side is {side} pixels")
    return GraphSet(
        vocabulary=Vocabulary(classes, kinds),
        ids=text_column(photos.ids),
        images=text_column(photos.files),
        sizes=photos.sizes,
        object_starts=starts,
        boxes=pixel_boxes,
        labels=labels,
        scores=np.full(len(box_rows), NO_SCORE),
        relation_starts=starts_of(relation_counts),
        relations=np.column_stack([local_ends, predicates]).astype(np.int32),
        relation_scores=np.full(len(relation_rows), NO_SCORE),
        extras=_RowExtras(
            None if split else splits,
            photos.ignores_exif,
            starts,
            attributes[box_rows].astype(np.int32),
            names.idx_to_attribute,
        ),
        folder=path.parent.resolve(),
        source=f"{path}:{split}" if split else str(path),
        cautions=tuple(cautions),
    )


def dictionaries_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}-dicts.json")


def dictionary_files(file: SourceFile) -> Iterator[SourceFile]:
    """The dictionaries under a usual name, or else every small JSON file that could be they."""
    path = file.path
    usual = [f"{path.stem}.json", "VG-SGG-dicts-with-attri.json", "VG-SGG-dicts.json"]
    named = [dictionaries_path(path), *map(path.with_name, usual)]
    for other in filter(Path.is_file, dict.fromkeys([*named, *sorted(path.parent.glob("*.json"))])):
        if other.stat().st_size < MAX_DICTIONARY_BYTES:
            found = SourceFile(other, file.request)
            if "idx_to_label" in found.keys or (other in named and "dicts" in other.name):
                yield found
                if other in named:
                    return


def _dictionaries(file: SourceFile) -> _Dictionaries:
    found = {other.path.name: other.json(_Dictionaries) for other in dictionary_files(file)}
    if not found:
        raise InputError(f"{file.path}: needs {dictionaries_path(file.path).name} beside it")
    first, *others = found.values()
    if any(other != first for other in others):
        raise InputError(
            f"{file.path}: its dictionaries could be {' or '.join(found)}; "
            f"rename the right one {dictionaries_path(file.path).name}"
        )
    return first


def _renumbered(
    numbers: np.ndarray, names: dict[int, str], key: str, path: Path
) -> tuple[tuple[str, ...], np.ndarray]:
    known = sorted(n for n in names if n > 0 or not is_background(names[n]))
    for number in np.setdiff1d(numbers, known).tolist():
        raise InputError(f"{path}: `{key}` holds {number}, which the dictionaries do not name")
    return tuple(names[n] for n in known), np.searchsorted(known, numbers).astype(np.int32)
