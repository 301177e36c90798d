"""Recognising a file or folder from its content, and reading one split of it."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from sgg.core import Extras, GraphSet, InputError, SceneGraph
from sgg.core.files import StrPath, reading
from sgg.core.graph import SPLITS
from sgg.core.validation import validate
from sgg.formats import coco, gqa, psg, sgdet_annotate, visual_genome, vrd
from sgg.formats.json_text import Document, keys_of
from sgg.formats.jsonl import read_jsonl

# Each has `recognises(document)` and `read(document, split)`.
JSON_FORMATS = (coco, psg, sgdet_annotate, visual_genome, gqa, vrd)
KNOWN = "scene-graph JSON Lines, VG150, raw Visual Genome, VRD, GQA, PSG, COCO or SGDET-Annotate"
HDF5_SIGNATURE = b"\x89HDF"
FIRST_LINE_LIMIT = 16 * 2**20
SPLIT_WORDS = {"train": "train(ing)?", "val": "val(id|idation)?", "test": "test(ing)?"}
Reader = Callable[[str | None], GraphSet]


def read_graphs(source: StrPath, split: str | None = None) -> GraphSet:
    """The graphs of a file or folder in any known format.

    `split`, or a `:train`, `:val` or `:test` after the path, chooses from a source that holds
    several splits. Without either, all are read and each graph gets a `split` key.
    """
    return validate(read_unchecked(source, split))


def parse_source(source: StrPath, split: str | None = None) -> tuple[Path, str | None]:
    path = Path(source).expanduser()
    start, _, end = str(path).rpartition(":")
    return (Path(start), end) if start and end in SPLITS and not path.exists() else (path, split)


def read_unchecked(source: StrPath, split: str | None = None) -> GraphSet:
    """As `read_graphs`, but it lets through what `sgg check` should list."""
    path, split = parse_source(source, split)
    if split not in (None, *SPLITS):
        raise InputError(f"unknown split {split!r}; choose from {', '.join(SPLITS)}")
    if path.is_dir():
        return _read_folder(path, split)
    reader = _reader(path)
    if reader is None:
        raise InputError(f"{path}: not in a known format ({KNOWN})")
    return reader(split)


def _reader(path: Path) -> Reader | None:
    def lines(split: str | None) -> GraphSet:
        return _tagged_split(read_jsonl(path), split)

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
    for module in JSON_FORMATS:
        if module.recognises(document):
            return lambda split: _tagged_split(module.read(document, split), split)  # noqa: B023
    return lines if named_as_lines else None


def _tagged_split(graphs: GraphSet, split: str | None) -> GraphSet:
    """Where one file's graphs name different splits, the wanted ones."""
    if split is None or len(graphs) == 0 or graphs.extras(0).graph.get("split") not in SPLITS:
        return graphs
    tags = np.array([str(graphs.extras(index).graph.get("split")) for index in range(len(graphs))])
    if (tags == tags[0]).all():
        return graphs
    return replace(graphs.take(np.flatnonzero(tags == split)), source=f"{graphs.source}:{split}")


def _split_named(path: Path) -> str | None:
    words = {split: rf"(?<![a-z]){word}(?![a-z])" for split, word in SPLIT_WORDS.items()}
    named = [split for split, word in words.items() if re.search(word, path.name.lower())]
    return named[0] if len(named) == 1 else None


def _holds_graphs(path: Path) -> bool:
    return path.suffix.lower() in (".jsonl", ".json", ".h5") and not path.name.startswith(".")


def _read_folder(folder: Path, split: str | None) -> GraphSet:
    entries = sorted(folder.iterdir())
    files = [path for path in entries if _holds_graphs(path) and path.is_file()]
    # "VG-SGG-with-attri.h5" sorts before "VG-SGG.h5", and holds all that it does.
    packed = [path for path in files if path.suffix.lower() == ".h5" and _reader(path)]
    if len(packed) == 1 or {path.name for path in packed} == {"VG-SGG.h5", "VG-SGG-with-attri.h5"}:
        return read_unchecked(packed[0], split)
    if (folder / "scene_graphs.json").is_file():  # holds all that relationships.json does
        return read_unchecked(folder / "scene_graphs.json", split)
    if per_image := _per_image_files(files):
        return sgdet_annotate.read_files(per_image)
    inner = [
        p
        for p in entries
        if p.is_dir() and _split_named(p) and any(map(_holds_graphs, p.iterdir()))
    ]
    found = [path for path in files if path.suffix.lower() == ".jsonl" or _reader(path)] or inner
    if not found:
        raise InputError(f"{folder}: holds no file in a known format ({KNOWN})")
    by_split = {name: [path for path in found if _split_named(path) == name] for name in SPLITS}
    named = {name: paths for name, paths in by_split.items() if paths}
    if not named and len(found) == 1:
        return read_unchecked(found[0], split)
    listed = ", ".join(path.name for path in found[:8])
    if not named or any(len(named[name]) > 1 for name in named if split in (None, name)):
        raise InputError(f"{folder}: holds several sets ({listed}); name one")
    if split is None:
        parts = {name: read_unchecked(paths[0]) for name, paths in named.items()}
        return parts.popitem()[1] if len(parts) == 1 else _merged(parts, folder)
    if split not in named:
        raise InputError(f"{folder}: has no {split} split, only {listed}")
    return read_unchecked(named[split][0], split)


def _per_image_files(files: list[Path]) -> list[Path]:
    maps = {"labels.json", "relationships.json", "attributes.json"}
    candidates = [
        path for path in files if path.suffix.lower() == ".json" and path.name not in maps
    ]
    is_small = bool(candidates) and candidates[0].stat().st_size < FIRST_LINE_LIMIT
    return (
        candidates if is_small and sgdet_annotate.recognises(Document.read(candidates[0])) else []
    )


def _merged(parts: dict[str, GraphSet], folder: Path) -> GraphSet:
    def tagged() -> Iterator[SceneGraph]:
        for split, graphs in parts.items():
            for graph in graphs:
                own = graph.extras
                yield replace(
                    graph, extras=Extras(own.graph | {"split": split}, own.objects, own.relations)
                )

    dropped = tuple(message for graphs in parts.values() for message in graphs.dropped)
    return replace(GraphSet.of(tagged(), str(folder)), dropped=dropped)
