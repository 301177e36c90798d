"""Reading a file or folder in any known format."""

import os
from pathlib import Path

from sgg.core import GraphSet, InputError
from sgg.core.files import StrPath
from sgg.core.graph import SPLITS
from sgg.core.validation import validate
from sgg.formats.folders import Part, find_parts, several_sets
from sgg.formats.format import FORMATS, format_of
from sgg.formats.parts import read_part
from sgg.formats.photos import PhotoTree
from sgg.formats.source_file import Request, SourceFile
from sgg.formats.splits import merge_splits, split_named


def read_graphs(
    source: StrPath, split: str | None = None, images: StrPath | None = None
) -> GraphSet:
    """The graphs of a file or folder in any known format.

    `split`, or a `:train`, `:val` or `:test` after the path, chooses from a source that holds
    several splits. Without either, all are read and each graph gets a `split` key. `images` is a
    folder that holds the photos, at any depth, if they are not where the source says.
    """
    path, parts = parse_source(source)[0], parts_of(source, split, images)
    if len(parts) == 1:
        return validate(read_part(parts[0]))
    splits = [part.split or "" for part in parts]
    if "" in splits or len(set(splits)) < len(splits):
        raise several_sets(path, parts)
    graphs = [validate(read_part(part)) for part in parts]
    return merge_splits(dict(zip(splits, graphs, strict=True)), str(path))


def parts_of(source: StrPath, split: str | None, images: StrPath | None) -> list[Part]:
    path, split = parse_source(source, split)
    return find_parts(
        path, Request(split, PhotoTree(Path(images).expanduser()) if images else None)
    )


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
    patterns = {pattern for kind in FORMATS.values() for pattern in kind.companions}
    paths = [path, *(file for pattern in patterns for file in path.parent.glob(pattern))]
    if path.is_file() and (kind := format_of(file := SourceFile(path, Request()))):
        paths += (
            [other.path for other in kind.find_companions(file)] if kind.find_companions else []
        )
    return paths


def require_not_to_shadow(output: Path, source: StrPath) -> None:
    """Where no name in a folder tells a split, one that does would be read in the others' place."""
    folder, written = parse_source(source)[0].resolve(), output.resolve()
    if folder in written.parents[:2] and split_named(written.relative_to(folder).parts[0]):
        parts = find_parts(folder, Request())
        if not any(part.split or part.claims_folder for part in parts):
            raise InputError(
                f"{output}: would be read in place of {parts[0].path}; write to another folder"
            )
