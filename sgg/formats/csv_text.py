"""Reading CSV files as spreadsheets save them."""

import csv
from collections.abc import Iterator
from pathlib import Path

from sgg.core import InputError
from sgg.core.files import reading


def csv_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line."""
    with reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        delimiter = max(",;\t", key=file.read(4096).count)
        file.seek(0)
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=delimiter != "\t")
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from error
