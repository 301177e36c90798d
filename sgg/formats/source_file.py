"""One file of a source, as a format's reader sees it."""

import codecs
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from sgg.core import InputError
from sgg.core.files import reading
from sgg.formats.csv_text import csv_rows
from sgg.formats.json_text import decode, fields_of, read_json
from sgg.formats.photos import Photos, PhotoTree
from sgg.formats.splits import split_named

HDF5_SIGNATURE = b"\x89HDF"
FIRST_LINE_LIMIT = 16 * 2**20


@dataclass
class Request:
    """What all the files of one source share.

    Args:
        split: the split that is wanted, if any.
        photos: where the user said that the photos are.
    """

    split: str | None = None
    photos: PhotoTree | None = None
    cache: dict[object, Any] = field(default_factory=dict)


class SourceFile:
    """A file, cut into top-level pieces that stay undecoded to keep memory small.

    Args:
        path: the file.
        request: what the user asked for.
    """

    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.request, self.split = path, request, request.split
        self.fields: dict[str, msgspec.Raw] = {}  # of a JSON object
        self.entries: list[msgspec.Raw] = []  # of a JSON array
        self.columns: list[str] = []  # of a CSV or HDF5 file, or the first keys of JSON Lines
        self.fault: InputError | None = None  # why it is none of those
        self.is_lines = True
        if path.is_file() or not path.exists():  # a pipe can be read only once
            self._cut()

    def _cut(self) -> None:
        with reading(self.path), self.path.open("rb") as file:
            heads = iter(lambda: file.readline(FIRST_LINE_LIMIT).removeprefix(codecs.BOM_UTF8), b"")
            first_line = next((line for line in heads if not line.isspace()), b"")
            has_more = any(not line.isspace() for line in heads)
        first_fields = fields_of(first_line)
        self.is_lines = bool(first_fields) or not first_line
        if self.is_lines and has_more:
            self.columns = list(first_fields)
        elif self.is_lines:
            self.fields = first_fields
        elif self.path.suffix.lower() == ".csv":
            try:
                self.columns = next(csv_rows(self.path), (0, []))[1]
            except InputError as error:
                self.fault = error
        elif first_line.startswith(HDF5_SIGNATURE):
            import h5py  # slow to import

            with reading(self.path), h5py.File(self.path) as arrays:
                self.columns = list(arrays)
        else:
            try:
                top = self.json(dict[str, msgspec.Raw] | list[msgspec.Raw])
                self.fields, self.entries = (top, []) if isinstance(top, dict) else ({}, top)
            except InputError as error:
                self.fault = error

    @cached_property
    def keys(self) -> list[str]:
        """The keys of the object, or of the array's first entry, or else the columns."""
        return [*(fields_of(self.entries[0]) if self.entries else self.fields or self.columns)]

    def json(self, kind: Any = Any) -> Any:
        """The whole file, decoded; as the msgspec type `kind` if one is given."""
        return read_json(self.path, kind)

    def field(self, key: str, kind: Any, default: Any = None) -> Any:
        if key in self.fields:
            return decode(self.fields[key], kind, f"{self.path}, `{key}`")
        if default is None:
            raise InputError(f"{self.path}: `{key}` is missing")
        return default

    def photos(self, *subfolders: str) -> Photos:
        """Finds this file's photos, looking first in `subfolders`."""
        folder, split = self.path.parent, split_named(self.path.name) or ""
        if (key := (folder, subfolders, split)) not in self.request.cache:
            photos = Photos(folder, *subfolders, tree=self.request.photos, hint=split)
            self.request.cache[key] = photos
        return self.request.cache[key]
