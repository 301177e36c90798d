"""Turning what a caller passes into a graph's arrays, or saying why it does not fit."""

import math
from typing import Any

import numpy as np

from sgg.core.errors import InputError


def as_rows(values: Any, name: str, columns: int = 0, rows: int | None = None) -> np.ndarray:
    """Numbers of shape [rows, columns], or [rows] if `columns` is 0."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "iuf":
            array = array.astype(np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"`{name}` must be an array of numbers: {error}") from error
    shape = (-1, columns) if columns else (-1,)
    fits = array.ndim > 0 and math.prod(array.shape[1:]) == (columns or 1)
    if fits := fits or array.size == 0 or (array.ndim < 2 and array.size == (columns or 1)):
        array = array.reshape(shape)
    if not fits or rows not in (None, len(array)):
        wanted = ", ".join(map(str, ["n" if rows is None else rows, *shape[1:]]))
        hint = "; is it transposed?" if array.ndim == 2 and len(array) == columns else ""
        raise InputError(f"`{name}` must have shape [{wanted}], not {[*array.shape]}{hint}")
    return array


def require_positions(values: np.ndarray, name: str, count: int, among: str) -> None:
    """NumPy would read -1 as the last entry, and 0.9 as the first."""
    wrong = (values < 0) | (values >= count)
    if values.dtype.kind == "f":
        wrong |= values != np.floor(values)
    if wrong.any():
        raise InputError(
            f"{name} {values[wrong][0]} is out of range: there are {count} {among}, numbered from 0"
        )
