"""Which predicted graph is of which true image."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from sgg.core import GraphSet, InputError
from sgg.core.graph import locate, split_row
from sgg.core.vocabulary import canonical


def join_by_id(truth: GraphSet, predictions: GraphSet) -> np.ndarray:
    """For each true graph, the position of its prediction, or -1."""
    positions = {name: index for index, name in enumerate(predictions.ids.tolist())}
    return np.array([positions.get(name, -1) for name in truth.ids.tolist()])


def join_by_photo(truth: GraphSet, predictions: GraphSet) -> np.ndarray:
    """The same for ids that differ by a folder: by the photo's file, else by the end of its path.

    A clue joins two graphs only if no third has it, and if their photos are not different files.
    """
    photos, their_photos = _photos(truth), _photos(predictions)
    paths, their_paths = _paths(truth), _paths(predictions)

    def may_be_one(row: int, their_row: int) -> bool:
        ours, theirs = photos[row], their_photos[their_row]
        return ours == theirs or not (ours and theirs) or filecmp.cmp(ours, theirs, shallow=False)

    partners, taken = np.full(len(truth), -1), set()
    clues: list[tuple[Sequence[Hashable], Sequence[Hashable]]] = [(photos, their_photos)]
    for depth in range(max(map(len, paths)), 0, -1):
        clues.append(([path[-depth:] for path in paths], [path[-depth:] for path in their_paths]))
    for ours, theirs in clues:
        for rows, their_rows in _sharing(ours, theirs):
            row, their_row = rows[0], their_rows[0]
            is_free = partners[row] < 0 and their_row not in taken
            if len(rows) == len(their_rows) == 1 and is_free and may_be_one(row, their_row):
                partners[row] = their_row
                taken.add(their_row)
    for rows, their_rows in _sharing(*clues[-1]):
        left = [row for row in rows if partners[row] < 0]
        their_left = [row for row in their_rows if row not in taken]
        if left and their_left and may_be_one(left[0], their_left[0]):
            raise InputError(
                f"{predictions.place(their_left[0])}: cannot tell whether "
                f"{predictions.ids[their_left[0]]!r} is the truth's {truth.ids[left[0]]!r}, since "
                "several images have that file name; give the predictions the truth's ids"
            )
    return partners


def _photos(graphs: GraphSet) -> list[str]:
    """Each photo's real path, or "" if it has no file of its own."""
    paths = (locate(graphs.folder, image) for image in graphs.images.tolist())
    return [os.path.realpath(path) if os.path.isfile(path) else "" for path in paths]


def _paths(graphs: GraphSet) -> list[tuple[str, ...]]:
    """The folders and name in each id or, where that is no file's name, in the `image`."""
    named = zip(graphs.ids.tolist(), graphs.images.tolist(), strict=True)
    names = (
        name if "." in name or not image or split_row(image)[1] is not None else image
        for name, image in named
    )
    return [tuple(canonical(name).replace("\\", "/").split("/")) for name in names]


def _sharing(
    keys: Sequence[Hashable], their_keys: Sequence[Hashable]
) -> Iterator[tuple[list[int], list[int]]]:
    """For each key that both sides have, the rows that have it."""
    rows: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, own_keys in enumerate((keys, their_keys)):
        for row, key in enumerate(own_keys):
            rows[key][side].append(row)
    return (both for key, both in rows.items() if key and all(both))
