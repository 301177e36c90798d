"""Reading the arrays of VG150's HDF5 files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sgg.core import InputError
from sgg.core.files import reading

WRITER = "graph-rcnn-sgg"  # marks the files that `sgg convert` wrote
MAX_ROWS = 100_000_000


class Arrays:
    """An HDF5 file's arrays, in the shapes expected, whatever types and unit axes they came in.

    Args:
        path: the file, for messages.
        file: the open `h5py.File`.
    """

    def __init__(self, path: Path, file: Any) -> None:
        self.path, self.file = path, file

    def __call__(self, key: str, columns: int = 0, rows: int | None = None) -> np.ndarray:
        if not hasattr(stored := self.file.get(key), "shape"):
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
def open_arrays(path: Path) -> Iterator[Arrays]:
    import h5py  # slow to import

    with reading(path), h5py.File(path) as file:
        yield Arrays(path, file)


def was_exported(path: Path) -> bool:
    with open_arrays(path) as arrays:
        return arrays.file.attrs.get("writer") == WRITER
