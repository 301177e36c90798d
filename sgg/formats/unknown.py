"""Explaining why a file is in no known format."""

import re
from pathlib import Path

import msgspec

from sgg.core import InputError
from sgg.core.files import reading
from sgg.formats.format import FORMATS, Format
from sgg.formats.json_text import fields_of
from sgg.formats.left_out import quoted
from sgg.formats.source_file import SourceFile

DEPTH = 4
MOST_KEYS = 24  # an object with more is a table by id or by name
ADVICE = "A reader for it takes about ten lines: see docs/readers.md"


def unknown_format(source: Path, file: SourceFile | None) -> InputError:
    """`file` is the source itself, or a file in it if it has any."""
    keys = list(dict.fromkeys(_keys(file))) if file else []
    found = "it holds no annotation file"
    if file is not None:
        which = "it" if file.path == source else file.path.relative_to(source)
        found = f"{which} has the keys {quoted(keys, 20)}" if keys else f"{which} has no keys"
    known = {kind.title or name: kind for name, kind in FORMATS.items() if kind.keys}
    title, nearest = max(known.items(), key=lambda item: _likeness(item[1], keys))
    if _likeness(nearest, keys) == 0:
        hint = f"The known formats are {', '.join(known)}"
    else:
        lacking = [key for key in (*nearest.keys, *nearest.inner_keys) if key not in keys]
        needs = [f"has {quoted(lacking)}"] * bool(lacking) + [f"is {nearest.shape}"]
        hint = f"The nearest is {title}, which {' and '.join(needs)}"
    return InputError(f"{source}: not in a known format: {found}. {hint}. {ADVICE}")


def _likeness(kind: Format, keys: list[str]) -> float:
    wanted = {*kind.keys, *kind.inner_keys}
    return len(wanted.intersection(keys)) ** 2 / len(wanted)


def _keys(file: SourceFile) -> list[str]:
    if file.path.suffix.lower() == ".xml":
        with reading(file.path), file.path.open(errors="replace") as text:
            return re.findall(r"<(\w+)", text.read(2**16))
    return file.columns or _inner_keys(file.entries[:1], file.fields, DEPTH)


def _inner_keys(
    entries: list[msgspec.Raw], fields: dict[str, msgspec.Raw], depth: int
) -> list[str]:
    is_table = len(fields) > MOST_KEYS or all(re.search(r"^\d+$|\.", key) for key in fields)
    keys = [] if is_table else list(fields)
    for piece in [*entries, *list(fields.values())[: 1 if is_table else None]] * (depth > 0):
        is_array = memoryview(piece)[:1] == b"["
        first = msgspec.json.decode(piece, type=list[msgspec.Raw])[:1] if is_array else []
        keys += _inner_keys(first, fields_of(piece), depth - 1)
    return keys
