"""Decoding JSON piece by piece, with a place and a cause for every failure."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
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


def fields_of(piece: msgspec.Raw | bytes) -> dict[str, msgspec.Raw]:
    """An object's values by key, undecoded; none for anything else."""
    try:
        return msgspec.json.decode(piece, type=dict[str, msgspec.Raw])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return {}
