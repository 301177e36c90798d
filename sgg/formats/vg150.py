"""VG150 (Xu et al. 2017): `VG-SGG.h5`, its dictionaries, and JPEGs or `imdb_1024.h5`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import msgspec
import numpy as np

from sgg.core import Extras, GraphSet, InputError, Vocabulary
from sgg.core.files import reading
from sgg.core.graph import NO_SCORE, SPLITS
from sgg.core.graph_set import text_column
from sgg.core.ragged import ranges, starts_of
from sgg.formats.json_text import read_json
from sgg.formats.photos import GENOME_FOLDERS, Photos
from sgg.formats.records import Name, attribute_extras
from sgg.formats.vg150_boxes import from_centres
from sgg.formats.visual_genome import IMAGE_DATA, ImageData

CORRUPT_IDS = {"1592", "1722", "4616", "4617"}  # in image_data.json, but given no row
VALIDATION_IMAGES = 5000
WRITER = "graph-rcnn-sgg"  # marks the files that `sgg convert` wrote
MAX_ROWS = 100_000_000


class _Dictionaries(msgspec.Struct):
    idx_to_label: dict[int, Name]
    idx_to_predicate: dict[int, Name]
    idx_to_attribute: dict[int, str] = {}


class _Arrays:
    """An HDF5 file's arrays, in the shapes expected, whatever types and unit axes they came in."""

    def __init__(self, path: Path, file: h5py.File) -> None:
        self.path, self.file = path, file

    def __call__(self, key: str, columns: int = 0, rows: int | None = None) -> np.ndarray:
        if not isinstance(stored := self.file.get(key), h5py.Dataset):
            raise InputError(f"{self.path}: the array `{key}` is missing")
        if stored.size > MAX_ROWS * max(columns, 1):
            raise InputError(f"{self.path}: `{key}` has over {MAX_ROWS:,} rows, the limit")
        try:
            values = stored[()].reshape((-1, columns) if columns else -1)
            numbers = (
                values if columns == 4 and values.dtype.kind == "f" else values.astype(np.int64)
            )
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{self.path}: `{key}` is not rows of {columns or 1} numbers"
            ) from error
        if rows not in (None, len(numbers)):
            raise InputError(f"{self.path}: `{key}` has {len(numbers):,} rows, not {rows:,}")
        return numbers

    def spans(self, kind: str, images: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Each image's first row, and its number of rows."""
        first, last = (self(f"img_to_{end}_{kind}", rows=images) for end in ("first", "last"))
        counts = np.where(first < 0, 0, last - first + 1)
        for image in np.flatnonzero((counts < 0) | (last >= rows) & (counts > 0)).tolist():
            raise InputError(
                f"{self.path}, image row {image}: its {kind} rows, "
                f"{first[image]} to {last[image]}, are not among the {rows:,} that exist"
            )
        return first, counts


@contextmanager
def _arrays(path: Path) -> Iterator[_Arrays]:
    with reading(path), h5py.File(path) as file:
        yield _Arrays(path, file)


def recognises(path: Path) -> bool:
    with _arrays(path) as arrays:
        return "img_to_first_box" in arrays.file


@dataclass(frozen=True)
class _RowExtras:
    """Made on demand, since a million small dictionaries would dwarf the arrays."""

    splits: np.ndarray | None
    starts: np.ndarray
    attributes: np.ndarray
    names: dict[int, str]

    def __call__(self, index: int) -> Extras:
        rows = self.attributes[slice(*self.starts[index : index + 2])].tolist()
        extras = attribute_extras([self.names[n] for n in row if n in self.names] for row in rows)
        if self.splits is not None:
            extras.graph = {"split": SPLITS[self.splits[index]]}
        return extras


def read(path: Path, split: str | None) -> GraphSet:
    names = _dictionaries(path)
    with _arrays(path) as arrays:
        side = 512 if "boxes_1024" not in arrays.file and "boxes_512" in arrays.file else 1024
        splits, boxes, ends = (
            arrays("split"),
            arrays(f"boxes_{side}", 4),
            arrays("relationships", 2),
        )
        labels, predicates = arrays("labels", rows=len(boxes)), arrays("predicates", rows=len(ends))
        first_boxes, box_counts = arrays.spans("box", len(splits), len(boxes))
        first_relations, relation_counts = arrays.spans("rel", len(splits), len(ends))
        splits_are_complete = arrays.file.attrs.get("writer") == WRITER
        attributes = np.empty((len(boxes), 0), dtype=np.int32)
        if names.idx_to_attribute and "attributes" in arrays.file:
            stored = arrays.file["attributes"]
            attributes = arrays(
                "attributes", stored.shape[-1] if stored.ndim > 1 else 1, len(boxes)
            )

    for row in np.flatnonzero((splits < 0) | (splits > 2)).tolist():
        raise InputError(f"{path}, image row {row}: `split` is {splits[row]}, not 0, 1 or 2")
    training = np.flatnonzero((splits == 0) & (relation_counts > 0))
    if not (splits_are_complete or (splits == 1).any()) and len(training) > VALIDATION_IMAGES:
        splits[training[:VALIDATION_IMAGES]] = 1
    rows = np.arange(len(splits))
    if split is not None:
        rows = np.flatnonzero((splits == SPLITS.index(split)) & (relation_counts > 0))
    ids, images, sizes = _photos(path, rows, len(splits))
    box_counts, relation_counts = box_counts[rows], relation_counts[rows]
    box_rows = ranges(first_boxes[rows], box_counts)
    relation_rows = ranges(first_relations[rows], relation_counts)
    local_ends = ends[relation_rows] - first_boxes[rows].repeat(relation_counts)[:, None]
    classes, labels = _renumbered(labels[box_rows], names.idx_to_label, "labels", path)
    kinds, predicates = _renumbered(
        predicates[relation_rows], names.idx_to_predicate, "predicates", path
    )
    names.idx_to_attribute.pop(0, None)  # padding
    starts = starts_of(box_counts)
    return GraphSet(
        vocabulary=Vocabulary(classes, kinds),
        ids=text_column(ids),
        images=text_column(images),
        sizes=sizes,
        object_starts=starts,
        boxes=from_centres(boxes[box_rows], sizes.repeat(box_counts, axis=0), side),
        labels=labels,
        scores=np.full(len(box_rows), NO_SCORE),
        relation_starts=starts_of(relation_counts),
        relations=np.column_stack([local_ends, predicates]).astype(np.int32),
        relation_scores=np.full(len(relation_rows), NO_SCORE),
        extras=_RowExtras(
            None if split else splits,
            starts,
            attributes[box_rows].astype(np.int32),
            names.idx_to_attribute,
        ),
        folder=path.parent.resolve(),
        source=f"{path}:{split}" if split else str(path),
    )


def dictionaries_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}-dicts.json")


def _dictionaries(path: Path) -> _Dictionaries:
    usual = ["VG-SGG-dicts-with-attri.json", "VG-SGG-dicts.json"]
    candidates = [dictionaries_path(path), *map(path.with_name, usual)]
    return read_json(next(filter(Path.exists, candidates), candidates[-1]), _Dictionaries)


def _renumbered(
    numbers: np.ndarray, names: dict[int, str], key: str, path: Path
) -> tuple[tuple[str, ...], np.ndarray]:
    known = sorted(n for n in names if n > 0 or names[n].strip("_").lower() != "background")
    for number in np.setdiff1d(numbers, known).tolist():
        raise InputError(f"{path}: `{key}` holds {number}, which the dictionaries do not name")
    return tuple(names[n] for n in known), np.searchsorted(known, numbers).astype(np.int32)


def _aligned(ids: list[str], images: int, source: Path, path: Path) -> np.ndarray:
    """The entry of `source` that each image row belongs to. The h5 file itself has no ids."""
    entries = [i for i, key in enumerate(ids) if len(ids) == images or key not in CORRUPT_IDS]
    if len(entries) != images:
        raise InputError(
            f"{source}: lists {len(entries):,} usable images, but {path} has {images:,}"
        )
    return np.array(entries, dtype=int)


def _photos(path: Path, rows: np.ndarray, images: int) -> tuple[list[str], list[str], np.ndarray]:
    """These rows' ids, photos and sizes, from JPEGs if there are any."""
    listing, packed = (
        path.with_name(IMAGE_DATA),
        next(iter(sorted(path.parent.glob("imdb_*.h5"))), None),
    )
    if not listing.exists():
        if packed is None:
            raise InputError(f"{path}: needs {IMAGE_DATA} or imdb_1024.h5 beside it")
        return _packed_photos(packed, rows, images, path)
    photos, entries = Photos(path.parent, *GENOME_FOLDERS), read_json(listing, list[ImageData])
    order = _aligned([entry.key for entry in entries], images, listing, path)
    chosen: list[ImageData] = [entries[entry] for entry in order[rows].tolist()]
    names = [f"{entry.key}.jpg" if entry.file_name is None else entry.file_name for entry in chosen]
    if packed is not None and not any(map(photos.find, names)):
        return _packed_photos(packed, rows, images, path)
    files = [name and photos.locate(name) for name in names]
    # Some stated sizes are wrong, and the boxes were scaled by the true ones.
    sizes = [
        photos.size(f) or (entry.width, entry.height)
        for f, entry in zip(files, chosen, strict=True)
    ]
    for entry in (entry for entry, size in zip(chosen, sizes, strict=True) if not min(size)):
        raise InputError(f"{listing}, image {entry.key}: no size, and no photo to take it from")
    ids = [entry.graph_id or entry.key for entry in chosen]
    return ids, files, np.array(sizes, dtype=int).reshape(-1, 2)


def _packed_photos(
    packed: Path, rows: np.ndarray, images: int, path: Path
) -> tuple[list[str], list[str], np.ndarray]:
    with _arrays(packed) as arrays:
        kind = "original" if "original_widths" in arrays.file else "image"
        widths = arrays(f"{kind}_widths")
        sizes = np.column_stack([widths, arrays(f"{kind}_heights", rows=len(widths))])
        stored = np.ravel(arrays.file.get("image_ids", range(len(sizes)))).tolist()
    ids = [key.decode() if isinstance(key, bytes) else str(int(key)) for key in stored]
    entries = _aligned(ids, images, packed, path)[rows].tolist()
    return (
        [ids[entry] for entry in entries],
        [f"{packed.name}#{e}" for e in entries],
        sizes[entries],
    )
