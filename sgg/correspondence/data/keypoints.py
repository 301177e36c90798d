"""Keypoint files: CSV with the columns x, y and optionally name; or Willow's `.mat`."""

import csv
import io
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

from sgg.core import InputError
from sgg.core.files import reading, write_bytes
from sgg.core.vocabulary import canonical

SUFFIXES = (".csv", ".tsv", ".mat")
MAX_BYTES = 16 * 2**20
OVERHANG = 0.05  # of a side; a part at the photo's edge is sometimes marked just beyond it


class Keypoints(NamedTuple):
    names: list[str]
    xy: np.ndarray  # [n, 2] in pixels of the upright photo


def read_keypoints(path: Path, size: tuple[int, int]) -> Keypoints:
    """`size` is the photo's."""
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of 16 MiB for keypoints")
        names, xy = _read_mat(path) if path.suffix.lower() == ".mat" else _read_csv(path)
    if not names:
        raise InputError(f"{path}: holds no keypoints")
    for row in np.flatnonzero(~(np.abs(xy / size - 0.5) <= 0.5 + OVERHANG).all(axis=1)):
        raise InputError(
            f"{path}: keypoint {names[row]!r} at {xy[row].tolist()} "
            f"is outside the {size[0]} x {size[1]} photo"
        )
    if xy.max() <= 1 and (xy % 1).any():
        raise InputError(f"{path}: every keypoint lies between 0 and 1; they must be in pixels")
    return Keypoints(names, xy)


def _read_mat(path: Path) -> Keypoints:
    content = io.BytesIO(path.read_bytes())
    try:
        x, y = loadmat(content, variable_names=["pts_coord"])["pts_coord"].astype(np.float64)
    except Exception as error:  # SciPy raises whatever a damaged file leads it to
        raise InputError(f"{path}: not a MATLAB file with `pts_coord` of shape (2, n)") from error
    return Keypoints([str(row + 1) for row in range(len(x))], np.column_stack([x, y]))


def _read_csv(path: Path) -> Keypoints:
    text = path.read_text(encoding="utf-8-sig")
    first_line = text.lstrip("\n ").partition("\n")[0]
    reader = csv.reader(
        io.StringIO(text), delimiter=max(",;\t", key=first_line.count), skipinitialspace=True
    )
    rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
    names, xy = [], []
    try:
        header = [canonical(cell) for cell in next(rows, ["x", "y"])]
        if header.count("x") != 1 or header.count("y") != 1:
            raise ValueError("the first line must name the columns, as in name,x,y")
        for row in rows:
            if any(row[len(header) :]):
                raise ValueError(f"{len(row)} cells, but {len(header)} columns")
            cells = dict(zip(header, row, strict=False))
            xy.append([_number(axis, cells.get(axis, "")) for axis in "xy"])
            names.append(cells.get("name") or cells.get("label") or str(len(xy)))
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    return Keypoints(names, np.array(xy))


def _number(axis: str, text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ValueError(f"{axis} must be a number such as 12.5, not {text!r:.40}")


def write_keypoints(path: Path, keypoints: Keypoints, matchability: np.ndarray) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["name", "x", "y", "matchability"])
    for name, (x, y), chance in zip(*keypoints, matchability, strict=True):
        is_formula = name.startswith(("=", "+", "-", "@"))  # to a spreadsheet
        writer.writerow(["'" * is_formula + name, f"{x:.1f}", f"{y:.1f}", f"{chance:.3f}"])
    write_bytes(path, text.getvalue().encode())
