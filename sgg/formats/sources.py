"""Recognising a file or folder from its content, and reading it."""

import codecs
import os
from collections.abc import Callable
from pathlib import Path

from sgg.core import GraphSet, InputError
from sgg.core.files import StrPath, reading
from sgg.core.graph import SPLITS
from sgg.core.validation import validate
from sgg.formats import coco, gqa, psg, sgdet_annotate, vcoco, visual_genome, vrd
from sgg.formats.json_text import Document, keys_of
from sgg.formats.jsonl import read_jsonl
from sgg.formats.splits import merge_splits, select_split, split_named

# Each has `recognises(document)` and `read(document, split)`.
JSON_FORMATS = (coco, vcoco, psg, sgdet_annotate, visual_genome, gqa, vrd)
KNOWN = (
    "scene-graph JSON Lines, VG150, raw Visual Genome, VRD, GQA, PSG, COCO, V-COCO "
    "or SGDET-Annotate"
)
COMPANIONS = (
    *(
        f"{name}.json"
        for name in ("objects", "predicates", "labels", "relationships", "attributes")
    ),
    *("image_data.json", "*-dicts*.json", "*_image_metadata.json", "imdb_*.h5"),
)
HDF5_SIGNATURE = b"\x89HDF"
FIRST_LINE_LIMIT = 16 * 2**20
Reader = Callable[[str | None], GraphSet]


def read_graphs(source: StrPath, split: str | None = None) -> GraphSet:
    """The graphs of a file or folder in any known format.

    `split`, or a `:train`, `:val` or `:test` after the path, chooses from a source that holds
    several splits. Without either, all are read and each graph gets a `split` key.
    """
    path, split = parse_source(source, split)
    parts = find_parts(path, split)
    if len(parts) == 1:
        return validate(read_part(parts[0], split))
    splits = [split_named(part.name) or "" for part in parts]
    if "" in splits or len(set(splits)) < len(splits):
        raise InputError(f"{path}: holds several sets ({_listed(parts)}); name one")
    graphs = [validate(read_part(part, None)) for part in parts]
    return merge_splits(dict(zip(splits, graphs, strict=True)), str(path))


def parse_source(source: StrPath, split: str | None = None) -> tuple[Path, str | None]:
    if split not in (None, *SPLITS):
        raise InputError(f"unknown split {split!r}; choose from {', '.join(SPLITS)}")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a source is the path of a file or folder, not {type(source).__name__}")
    path = Path(source).expanduser()
    start, _, end = str(path).rpartition(":")
    return (Path(start), end) if start and end in SPLITS and not path.exists() else (path, split)


def source_paths(source: StrPath) -> list[Path]:
    """The source, and the files that a format would read with it."""
    path = parse_source(source)[0]
    if path.is_dir():
        return [path, *path.glob("*"), *path.glob("*/*.json*")]  # which may be links
    return [path, *(file for pattern in COMPANIONS for file in path.parent.glob(pattern))]


def find_parts(path: Path, split: str | None) -> list[Path]:
    """The files, or folders of per-image files, that make up a source or one split of it."""
    if not path.is_dir():
        return [path]
    files = _candidates(path)
    # "VG-SGG-with-attri.h5" sorts before "VG-SGG.h5", and holds all that it does.
    packed = [file for file in files if file.suffix.lower() == ".h5" and _reader(file)]
    if len(packed) == 1 or {file.name for file in packed} == {"VG-SGG.h5", "VG-SGG-with-attri.h5"}:
        return packed[:1]
    if (path / "scene_graphs.json").is_file():  # holds all that relationships.json does
        return [path / "scene_graphs.json"]
    if _per_image_files(path):
        return [path]
    # Recognising a JSON file reads all of it, so those of other splits are left alone.
    named = [file for file in files if split and split_named(file.name) == split]
    found = _readable(named) or _readable(files)
    found = found or [
        inner
        for inner in sorted(path.iterdir())
        if inner.is_dir() and split_named(inner.name) and _candidates(inner)
    ]
    if not found:
        raise InputError(f"{path}: holds no file in a known format ({KNOWN})")
    if split is None or not any(split_named(part.name) for part in found):
        return found
    if wanted := [part for part in found if split_named(part.name) == split]:
        return wanted
    raise InputError(f"{path}: has no {split} split, only {_listed(found)}")


def read_part(part: Path, split: str | None) -> GraphSet:
    """One of `find_parts`' results, not yet validated, so that `sgg check` can list every fault."""
    if part.is_dir():
        files = _per_image_files(part)
        if files:
            return sgdet_annotate.read_files(files)
        inner = find_parts(part, None)
        if len(inner) > 1:
            raise InputError(f"{part}: holds several sets ({_listed(inner)}); name one")
        return read_part(inner[0], split)
    if (reader := _reader(part)) is None:
        raise InputError(f"{part}: not in a known format ({KNOWN})")
    return reader(split)


def _reader(path: Path) -> Reader | None:
    def lines(split: str | None) -> GraphSet:
        return select_split(read_jsonl(path), split)

    if path.exists() and not path.is_file():  # a pipe can be read only once
        return lines
    with reading(path), path.open("rb") as file:
        heads = iter(lambda: file.readline(FIRST_LINE_LIMIT).removeprefix(codecs.BOM_UTF8), b"")
        first_line = next((line for line in heads if not line.isspace()), b"")
    if first_line.startswith(HDF5_SIGNATURE):
        from sgg.formats import vg150  # h5py is slow to import

        return (lambda split: vg150.read(path, split)) if vg150.recognises(path) else None
    keys = {key.lower() for key in keys_of(first_line)}
    if not first_line or (keys & {"id", "image", "objects"} and not keys & {"annotations", "data"}):
        return lines
    named_as_lines = path.suffix.lower() in (".jsonl", ".ndjson")
    try:
        document = Document.read(path)
    except InputError:
        if named_as_lines:
            return lines  # whose message will name the line
        raise
    module = next((module for module in JSON_FORMATS if module.recognises(document)), None)
    if module is None:
        return lines if named_as_lines else None
    return lambda split: select_split(module.read(document, split), split)


def _readable(files: list[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() == ".jsonl" or _reader(file)]


def _listed(parts: list[Path]) -> str:
    return ", ".join(part.name for part in parts[:8])


def _candidates(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in (".jsonl", ".json", ".h5")
        and not path.name.startswith(".")
        and path.is_file()
    )


def _per_image_files(folder: Path) -> list[Path]:
    maps = {"labels.json", "relationships.json", "attributes.json"}
    files = [p for p in _candidates(folder) if p.suffix.lower() == ".json" and p.name not in maps]
    is_small = bool(files) and files[0].stat().st_size < FIRST_LINE_LIMIT
    return files if is_small and "image-name" in _top_keys(files[0]) else []


def _top_keys(path: Path) -> set[str]:
    with reading(path):
        return keys_of(path.read_bytes().removeprefix(codecs.BOM_UTF8))
