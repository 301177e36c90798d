"""Loading photos upright and in RGB."""

import os
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from sgg.core.bit_depth import with_eight_bits
from sgg.core.errors import InputError
from sgg.core.files import StrPath
from sgg.core.graph import SceneGraph, split_row

MAX_PIXELS = 160_000_000


def load_image(path: Path, upright: bool = True) -> Image.Image:
    """Without `upright`, the stored pixels, whatever rotation EXIF asks for."""
    try:
        # Given a path, Pillow maps a plain TIFF into memory, and scrambles one that is rotated.
        with warnings.catch_warnings(action="ignore"), open(path, "rb") as file:
            stored = Image.open(file)
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return _upright_rgb(stored) if upright else _as_rgb(with_eight_bits(stored))
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: more than {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not an image") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def as_photo(source: StrPath | Image.Image | np.ndarray) -> Image.Image:
    """A path, an image or an array of pixels, as `load_image` would give it."""
    if isinstance(source, str | os.PathLike):
        return load_image(Path(source).expanduser())
    if isinstance(source, np.ndarray):
        is_colour = source.ndim == 3 and source.shape[2] in (3, 4)
        if source.dtype != np.uint8 or not (is_colour or source.ndim == 2):
            raise InputError(
                f"a photo's array is uint8 [height, width, 3], not {source.dtype} {[*source.shape]}"
            )
        source = Image.fromarray(source)
    if not isinstance(source, Image.Image):
        raise InputError(f"a photo is a path, a PIL image or an array, not {type(source).__name__}")
    if not 0 < source.width * source.height <= MAX_PIXELS:
        raise InputError(f"a photo has from 1 to {MAX_PIXELS:,} pixels, not {source.size}")
    return _upright_rgb(source)


def _upright_rgb(image: Image.Image) -> Image.Image:
    return _as_rgb(ImageOps.exif_transpose(with_eight_bits(image)))


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    rgb = image.convert("RGB")
    rgb.info = {}  # or an EXIF rotation that was ignored could still be applied later
    return rgb


@lru_cache(maxsize=8)
def _open_packed(path: str, process: int, modified: int) -> Any:
    """One handle for each process, since HDF5 handles do not survive a fork."""
    import h5py

    return h5py.File(path)


def _load_packed(path: str, row: int) -> Image.Image:
    """One row of VG150's `imdb_1024.h5`, at the original photo's size."""
    try:
        file = _open_packed(path, os.getpid(), os.stat(path).st_mtime_ns)

        def size(kind: str) -> tuple[int, int]:
            return int(file[f"{kind}_widths"][row].item()), int(file[f"{kind}_heights"][row].item())

        width, height = size("image")
        bgr = file["images"][row, :, :height, :width].astype(np.uint8)
        photo = Image.merge("RGB", [Image.fromarray(channel) for channel in bgr[::-1]])
        return photo.resize(size("original")) if "original_widths" in file else photo
    except (OSError, KeyError, IndexError, ValueError) as error:
        raise InputError(f"{path}: cannot read image {row}: {error}") from error


def photo_stamp(graph: SceneGraph) -> tuple[int | None, ...] | None:
    """Changes when the graph's photo does, without reading it. None if there is no such file."""
    file, row = split_row(str(graph.photo_path))
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return row, status.st_size, status.st_mtime_ns, status.st_ctime_ns  # copies can keep mtime


def load_photo(graph: SceneGraph) -> Image.Image:
    """A graph's photo. One of another size than the graph states would not fit the boxes."""
    if graph.photo_path is None:
        raise InputError(f"graph {graph.id!r} names no image")
    file, row = split_row(str(graph.photo_path))
    upright = not graph.ignores_exif
    photo = load_image(graph.photo_path, upright) if row is None else _load_packed(file, row)
    if graph.width and graph.height and photo.size != (graph.width, graph.height):
        raise InputError(
            f"{graph.photo_path}: the {'upright' if upright else 'stored'} photo is "
            f"{photo.width} x {photo.height}, but its graph says {graph.width} x {graph.height}"
        )
    return photo
