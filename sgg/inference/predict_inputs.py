"""What `sgg predict` is to work on: photos from files, folders and globs, and their given boxes."""

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from sgg.core import GraphSet, InputError, SceneGraph, Vocabulary
from sgg.core.graph import locate
from sgg.core.graph_set import text_column
from sgg.core.validation import refuse_any, repeated_ids
from sgg.core.vocabulary import canonical
from sgg.formats import read_graphs
from sgg.formats.photos import SUFFIXES
from sgg.visualization.gallery import PAGE_FILES

# Pillow may be unable to read the last three, which is then reported and not passed over.
PHOTO_SUFFIXES = (*SUFFIXES, ".jfif", ".avif", ".heic", ".heif")
Report = Callable[[object], None]


def find_photos(patterns: Sequence[str], report: Report) -> list[str]:
    """Absolute paths, each once, in the order given."""
    photos: dict[str, None] = {}
    for pattern in map(os.path.expanduser, patterns):
        if os.path.exists(pattern) and not os.path.isdir(pattern):
            found = [pattern]
        else:
            places = [pattern] if os.path.isdir(pattern) else glob.glob(pattern, recursive=True)
            found = [path for place in sorted(places) for path in _photos_in(place, report)]
            if not found:
                cause = "holds no photo" if places else "no such file or folder"
                raise InputError(f"{pattern}: {cause}")
        for folder, name in map(os.path.split, found):
            photos[os.path.join(os.path.realpath(folder), name)] = None
    for path in [path for path in photos if not _can_be_written(path)]:
        report(f"{path!r}: a scene-graph file cannot name it; use UTF-8 and no backslash")
        del photos[path]
    return list(photos)


def _photos_in(place: str, report: Report) -> Iterator[str]:
    paths = [place]
    if os.path.isdir(place):
        paths = []
        for folder, inner, names in os.walk(place, onerror=report):
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            paths += [os.path.join(folder, name) for name in sorted(names) if name[0] != "."]
    return (p for p in paths if p.lower().endswith(PHOTO_SUFFIXES) and not _was_drawn(p))


def _was_drawn(path: str) -> bool:
    """Results often lie in the photos' folder, and are no photos."""
    if path.endswith((".boxes.jpg", ".graph.png")):
        return os.path.exists(f"{path.rsplit('.', 2)[0]}.graph.dot")
    return Path(path).parent.name == PAGE_FILES and Path(path).with_suffix(".js").exists()


def _can_be_written(path: str) -> bool:
    is_utf8 = path == path.encode(errors="replace").decode()
    return is_utf8 and (os.sep == "\\" or "\\" not in path)


def blank_graphs(photos: list[str], folder: Path) -> GraphSet:
    """A graph without objects for each photo, as a file in `folder` would name it."""
    blank = SceneGraph(Vocabulary(), np.empty(0), np.empty(0), np.empty(0), folder=folder)
    names = text_column(os.path.relpath(photo, folder) for photo in photos)
    return replace(GraphSet.of([blank]).take(np.zeros(len(photos), int)), ids=names, images=names)


def given_graphs(source: str, photos: list[str] | None, folder: Path, report: Report) -> GraphSet:
    """The graphs of `photos` or, for None, all. `folder` is where the results will lie."""
    from sgg.data.samples import require_usable_boxes  # photos alone are found without torch

    graphs = read_graphs(source)
    graphs.require_graphs()
    refuse_any(repeated_ids(graphs))
    require_usable_boxes(graphs)
    if photos is not None:
        rows = _rows_of(graphs, photos)
        for photo in photos:
            if photo not in rows:
                report(f"{photo}: {source} has no boxes for it")
        images = text_column(os.path.relpath(photo, folder) for photo in rows)
        graphs = graphs.take(np.array(list(rows.values()), dtype=int))
        graphs = replace(graphs, images=images, folder=folder)
    named = zip(graphs.ids.tolist(), graphs.images.tolist(), strict=True)
    ids = (name or image or f"#{number}" for number, (name, image) in enumerate(named, 1))
    return replace(graphs, ids=text_column(ids))


def _rows_of(graphs: GraphSet, photos: list[str]) -> dict[str, int]:
    """By path; a graph that does not lead to a photo goes by its file name, if that is unique."""
    by_path: dict[str, list[int]] = defaultdict(list)
    by_name: dict[str, list[int]] = defaultdict(list)
    for row, image in enumerate(graphs.images.tolist()):
        if graphs.has_photo(row):
            by_path[os.path.realpath(locate(graphs.folder, image))].append(row)
        else:
            by_name[canonical(PureWindowsPath(image or graphs.ids[row]).name)].append(row)
    found = {}
    for photo in photos:
        name, stem = canonical(Path(photo).name), canonical(Path(photo).stem)
        rows = by_path[os.path.realpath(photo)] or by_name[name] or by_name[stem]
        if rows := rows or (by_name[""] if len(photos) == len(graphs) == 1 else []):
            found[photo] = rows
    uses = Counter(rows[0] for rows in found.values())
    for photo, rows in found.items():
        if len(rows) > 1 or uses[rows[0]] > 1:
            raise InputError(
                f"{graphs.place(rows[0])}: cannot tell which boxes belong to {photo}; "
                "give each photo one graph, whose `image` is its path from that file"
            )
    return {photo: rows[0] for photo, rows in found.items()}
