"""The files that a config or a command names."""

import re
from collections.abc import Iterable
from pathlib import Path

from sgg.core import InputError
from sgg.core.files import reading


def list_files(sources: Iterable[str], suffixes: tuple[str, ...], noun: str) -> list[Path]:
    """Each source is a file, a folder, or `FOLDER:21-40` for those of its files by name."""
    return [path for source in sources for path in _files_of(source, suffixes, noun)]


def _files_of(source: str, suffixes: tuple[str, ...], noun: str) -> list[Path]:
    path = Path(source).expanduser()
    part = None if path.exists() else re.fullmatch(r"(.+):(\d{1,9})-(\d{1,9})", str(path))
    path = Path(part[1]) if part else path
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    with reading(path):
        files = sorted(
            file
            for file in (path.iterdir() if path.is_dir() else [path])
            if file == path or (file.suffix.lower() in suffixes and not file.name.startswith("."))
        )
    if not files:
        raise InputError(f"{path}: holds no {noun} ({', '.join(suffixes)})")
    first, last = (int(part[2]), int(part[3])) if part else (1, len(files))
    if not 1 <= first <= last <= len(files):
        raise InputError(f"{source}: the range must lie within 1-{len(files)}")
    return files[first - 1 : last]
