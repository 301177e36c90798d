"""Dividing one set into training, validation and test splits."""

import hashlib
import os
from collections import Counter
from typing import NamedTuple

import numpy as np

from sgg.core import GraphSet, InputError
from sgg.core.errors import counted

MANY_FOLDERS = 10  # fewer are more likely classes, or parts of a download, than scenes
FRAME_BLOCKS = 20


class Groups(NamedTuple):
    """Graphs with equal `names` stay in one split. `kind` is what they have in common."""

    kind: str
    names: list[str]


def groups_of(graphs: GraphSet, by: str | None = None) -> Groups:
    """`by` is "photo", "folder", "order" or a key of the graphs; by default the safest there is."""
    named = zip(graphs.images.tolist(), graphs.ids.tolist(), strict=True)
    photos = [
        (image or name).replace("\\", "/") or f"#{n}" for n, (image, name) in enumerate(named)
    ]
    folders = [os.path.dirname(photo) for photo in photos]
    if by is None:
        has_scenes = any("scene" in graphs.extras(index).graph for index in range(len(graphs)))
        by = "scene" if has_scenes else "folder" if len(set(folders)) >= MANY_FOLDERS else "photo"
    if by in ("photo", "folder"):
        # Without what all share, so that moving the set changes no split.
        shared = len(os.path.dirname(os.path.commonprefix([f"{folder}/" for folder in folders])))
        return Groups(
            by, [name[shared:].lstrip("/") for name in (photos if by == "photo" else folders)]
        )
    if by == "order":
        blocks = np.arange(len(graphs)) * FRAME_BLOCKS // len(graphs)
        return Groups("block", list(map(str, blocks)))
    values = [graphs.extras(index).graph.get(by) for index in range(len(graphs))]
    if None in values:
        raise InputError(f"{graphs.place(values.index(None))}: has no `{by}` to split by")
    return Groups(by, list(map(str, values)))


def split_graphs(
    graphs: GraphSet, groups: Groups, val: float, test: float, seed: int
) -> dict[str, GraphSet]:
    """Each split whose share is above 0, as near to that share as whole groups allow."""
    sizes, held_out = Counter(groups.names), {"test": test, "val": val}
    shares = {split: share for split, share in held_out.items() if share}
    if len(sizes) <= len(shares):
        raise InputError(
            f"{graphs.source}: {counted(len(sizes), groups.kind)} cannot fill "
            f"{len(shares) + 1} splits; choose another --by"
        )
    # A hash, not a shuffle, so that most groups keep their split when more are labelled.
    order = sorted(sizes, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())
    owners = dict.fromkeys(order, "train")
    owners.pop(max(order, key=sizes.__getitem__))  # training never goes without
    for number, (split, share) in enumerate(shares.items(), 1):
        free, wanted = [name for name in owners if owners[name] == "train"], share * len(graphs)
        chosen: list[str] = []
        for name in free:
            if sizes[name] < 2 * wanted and len(chosen) < len(free) - (len(shares) - number):
                chosen.append(name)
                wanted -= sizes[name]
        owners |= dict.fromkeys(chosen or [min(free, key=sizes.__getitem__)], split)
    splits = np.array([owners.get(name, "train") for name in groups.names])
    return {
        split: graphs.take(np.flatnonzero(splits == split))
        for split in ("train", *reversed(shares))
    }
