"""Decoding JSON piece by piece, with a place and a cause for every failure."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from sgg.core import InputError
from sgg.core.files import reading

MAX_JSON_BYTES = 8 * 2**30


@contextmanager
def decoding(place: object, text: bytes = b"") -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        cause = str(error).replace(" - at `$.", " at `").replace(" - at `$", " at `")
        raise InputError(f"{place}: {cause}") from error
    except msgspec.DecodeError as error:
        raise InputError(f"{place}: {_syntax_fault(text, error)}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{place}: not UTF-8 text; save it as UTF-8") from error
    except RecursionError as error:
        raise InputError(f"{place}: nested too deeply") from error


def _syntax_fault(text: bytes, error: msgspec.DecodeError) -> str:
    offset = re.search(r"\(byte (\d+)\)", str(error))
    if offset is None:
        return "the JSON ends too early"
    position = int(offset[1])
    line, column = text.count(b"\n", 0, position) + 1, position - text.rfind(b"\n", 0, position)
    where = f"line {line}, column {column}" if line > 1 else f"column {column}"
    near = text[max(position - 20, 0) : position + 12].decode(errors="replace")
    if constant := re.match(rb"NaN|Infinity", text[position : position + 8]):
        return f"{constant[0].decode()} at {where}, near {near!r}; numbers must be finite"
    return f"not valid UTF-8 JSON at {where}, near {near!r}"


def decode(piece: msgspec.Raw, kind: Any, place: object) -> Any:
    with decoding(place):
        return msgspec.json.decode(piece, type=kind, strict=False)


def convert(value: Any, kind: Any, place: object) -> Any:
    with decoding(place):
        return msgspec.convert(value, kind, strict=False)


def read_json(path: Path, kind: Any) -> Any:
    with reading(path):
        if path.stat().st_size > MAX_JSON_BYTES:
            raise InputError(f"{path}: larger than the limit of 8 GiB for one JSON document")
        text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    with decoding(path, text):
        return msgspec.json.decode(text, type=kind, strict=False)


@dataclass
class Document:
    """A JSON file cut into its top-level pieces, which stay undecoded to keep memory small."""

    path: Path
    fields: dict[str, msgspec.Raw]  # of an object
    entries: list[msgspec.Raw]  # of an array

    @classmethod
    def read(cls, path: Path) -> "Document":
        top = read_json(path, dict[str, msgspec.Raw] | list[msgspec.Raw])
        return cls(path, top, []) if isinstance(top, dict) else cls(path, {}, top)

    def field(self, key: str, kind: Any, default: Any = None) -> Any:
        if key in self.fields:
            return decode(self.fields[key], kind, f"{self.path}, `{key}`")
        if default is None:
            raise InputError(f"{self.path}: `{key}` is missing")
        return default


def keys_of(piece: msgspec.Raw | bytes) -> set[str]:
    """An object's keys; none for anything else."""
    try:
        return set(msgspec.json.decode(piece, type=dict[str, msgspec.Raw]))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return set()
