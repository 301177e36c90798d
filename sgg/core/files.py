"""Reading and atomic writing, with failures reported as input errors."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from sgg.core.errors import InputError
from sgg.core.partial_files import replacing

StrPath = str | os.PathLike[str]


@contextmanager
def reading(path: StrPath) -> Iterator[None]:
    """Name `path` in any failure to open or decode it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def require_not_a_source(output: StrPath, sources: Iterable[StrPath]) -> None:
    """Refuse to replace one of these files, or any file inside one of these folders."""
    if not os.path.exists(output):
        return
    # Both spellings count, since a source may hold links and may be reached through one.
    spellings = Path(os.path.abspath(output)), Path(os.path.realpath(output))
    places = [place for path in spellings for place in (path, *path.parents) if place.exists()]
    for source in filter(os.path.exists, sources):
        if any(place.samefile(source) for place in places):
            raise InputError(f"{output}: is part of the input; write to another path")


@contextmanager
def atomic_file(path: StrPath) -> Iterator[BinaryIO]:
    """A file that replaces `path` only if the block finishes."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: cannot write: it exists and is not an ordinary file")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}") from error


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """As `atomic_file`, for a program that needs a name to write to."""
    with atomic_file(path) as file, TemporaryDirectory() as scratch:
        yield (written := Path(scratch, Path(path).name))
        with written.open("rb") as content:
            shutil.copyfileobj(content, file)


def write_bytes(path: StrPath, content: bytes | memoryview) -> None:
    with atomic_file(path) as file:
        file.write(content)


def write_json(path: StrPath, value: Any) -> None:
    text = json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False)
    write_bytes(path, f"{text}\n".encode())
