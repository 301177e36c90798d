"""Keypoint files: CSV with the columns x, y and optionally name and visible; or Willow's `.mat`."""

import csv
import io
import math
import re
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

from sgg.core import InputError
from sgg.core.files import reading, write_bytes
from sgg.core.vocabulary import canonical

SUFFIXES = (".csv", ".tsv", ".mat")
MAX_BYTES = 16 * 2**20
NAME_COLUMNS = ("name", "label", "keypoint", "landmark", "joint", "part", "bodypart", "point")
SHOWN_IF = dict.fromkeys(("visible", "is_visible", "visibility", "vis", "v"), True)
SHOWN_IF |= dict.fromkeys(("invisible", "hidden", "occluded"), False)
FLAGS = {"true": True, "yes": True, "visible": True, "false": False, "no": False, "hidden": False}
OVERHANG = 0.05  # of a side; a part at the photo's edge is sometimes marked just beyond it


class Keypoints(NamedTuple):
    """The named points of one photo."""

    names: list[str]
    xy: np.ndarray  # [n, 2] in pixels of the upright photo


def read_keypoints(path: Path, size: tuple[int, int]) -> Keypoints:
    """`size` is the photo's."""
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of 16 MiB for keypoints")
        names, xy = _read_mat(path) if path.suffix.lower() == ".mat" else _read_csv(path)
    if not names:
        raise InputError(f"{path}: holds no keypoints that are visible")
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
    table, shown, xy = [], [], []
    try:
        header = [canonical(cell) for cell in next(rows, ["x", "y"])]
        if header.count("x") != 1 or header.count("y") != 1:
            raise ValueError("the first line must name the columns, as in name,x,y")
        for row in rows:
            if any(row[len(header) :]):
                raise ValueError(f"{len(row)} cells, but {len(header)} columns")
            table.append(cells := dict(zip_longest(header, row[: len(header)], fillvalue="")))
            if _is_visible(cells):
                shown.append(len(table) - 1)
                xy.append([_number(axis, cells[axis]) for axis in "xy"])
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    names = _names({column: [cells[column] for cells in table] for column in header})
    return Keypoints([names[row] or str(row + 1) for row in shown], np.array(xy))


def _names(columns: dict[str, list[str]]) -> list[str]:
    """The column with a usual heading or, failing that, the first with a word for each point."""
    for heading in NAME_COLUMNS:
        if heading in columns:
            return columns[heading]
    for heading, cells in columns.items():
        are_words = all(re.search(r"[^\W\deE]", cell) for cell in cells)
        if are_words and len(set(cells)) == len(cells) and heading not in SHOWN_IF:
            return cells
    return columns.get("id", [""] * len(columns["x"]))


def _is_visible(cells: dict[str, str]) -> bool:
    """Tools give a point that does not show a flag, and any place or none."""
    for heading, expected in SHOWN_IF.items():
        if text := cells.get(heading, "").casefold():
            is_set = FLAGS[text] if text in FLAGS else _number(heading, text) >= 0.5
            if is_set != expected:
                return False
    return bool(cells["x"] or cells["y"])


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
