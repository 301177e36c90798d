"""The ids, photos and sizes of VG150's rows, none of which `VG-SGG.h5` holds."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from sgg.core import InputError
from sgg.formats.json_text import read_json
from sgg.formats.photos import GENOME_FOLDERS
from sgg.formats.source_file import SourceFile
from sgg.formats.vg150_arrays import open_arrays
from sgg.formats.visual_genome import IMAGE_DATA, ImageData

CORRUPT_IDS = {"1592", "1722", "4616", "4617"}  # in image_data.json, but given no row


class RowPhotos(NamedTuple):
    """An entry for each image row."""

    ids: list[str]
    files: list[str]
    sizes: np.ndarray  # [rows, 2], 0 where unknown
    frames: np.ndarray  # [rows, 2] the sizes by which the boxes were scaled
    ignores_exif: np.ndarray  # [rows]


def photos_of(file: SourceFile, rows: np.ndarray, images: int, is_export: bool) -> RowPhotos:
    """For these of the file's `images` rows, from JPEGs if there are any."""
    path, listing = file.path, file.path.with_name(IMAGE_DATA)
    packed = next(iter(sorted(path.parent.glob("imdb_*.h5"))), None)
    if not listing.exists():
        if packed is not None:
            return _packed_photos(packed, rows, images, path)
        if path.name.startswith("VG-SGG"):  # whose row numbers would pass for its image ids
            raise InputError(f"{path}: needs {IMAGE_DATA} or imdb_1024.h5 beside it")
        unknown = np.zeros((len(rows), 2), dtype=int)
        return RowPhotos(list(map(str, rows)), [""] * len(rows), unknown, unknown, unknown[:, 0])
    photos, entries = file.photos(*GENOME_FOLDERS), read_json(listing, list[ImageData])
    order = _aligned([entry.key for entry in entries], images, listing, path)
    chosen: list[ImageData] = [entries[entry] for entry in order[rows].tolist()]
    if packed is not None and not any(photos.find(entry.photo) for entry in chosen):
        return _packed_photos(packed, rows, images, path)
    files = [entry.photo and photos.locate(entry.photo) for entry in chosen]
    ignores_exif = [entry.ignore_exif or not is_export for entry in chosen]
    sizes, frames = np.zeros((2, len(chosen), 2), dtype=int)
    for row, entry in enumerate(chosen):
        # Some stated sizes are wrong, and the boxes were scaled by the true ones.
        sizes[row] = photos.size(files[row], not ignores_exif[row]) or (entry.width, entry.height)
        frames[row] = entry.box_frame or sizes[row]
    for row in np.flatnonzero((frames == 0).any(axis=1)).tolist():
        raise InputError(
            f"{listing}, image {chosen[row].key}: no size, and no photo to take it from"
        )
    ids = [entry.graph_id or entry.key for entry in chosen]
    return RowPhotos(ids, files, sizes, frames, np.array(ignores_exif, dtype=bool))


def _packed_photos(packed: Path, rows: np.ndarray, images: int, path: Path) -> RowPhotos:
    with open_arrays(packed) as arrays:
        kind = "original" if "original_widths" in arrays.file else "image"
        widths = arrays(f"{kind}_widths")
        sizes = np.column_stack([widths, arrays(f"{kind}_heights", rows=len(widths))])
        stored = np.ravel(arrays.file.get("image_ids", range(len(sizes)))).tolist()
    ids = [key.decode() if isinstance(key, bytes) else str(int(key)) for key in stored]
    entries = _aligned(ids, images, packed, path)[rows].tolist()
    return RowPhotos(
        [ids[entry] for entry in entries],
        [f"{packed.name}#{entry}" for entry in entries],
        sizes[entries],
        sizes[entries],
        np.zeros(len(entries), dtype=bool),
    )


def _aligned(ids: list[str], images: int, source: Path, path: Path) -> np.ndarray:
    """The entry of `source` that each image row belongs to. The h5 file itself has no ids."""
    entries = [i for i, key in enumerate(ids) if len(ids) == images or key not in CORRUPT_IDS]
    if len(entries) != images:
        raise InputError(
            f"{source}: lists {len(entries):,} usable images, but {path} has {images:,}"
        )
    return np.array(entries, dtype=int)
