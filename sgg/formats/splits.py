"""Telling a data set's splits apart, by file name or by each graph's `split` key."""

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from sgg.core import Extras, GraphSet, InputError, SceneGraph

SPLIT_WORDS = {"train": "train(ing)?", "val": "(val|valid|validation|dev)", "test": "test(ing)?"}


@lru_cache(maxsize=64)
def split_named(text: str) -> str | None:
    """The one split that a file name or a tag mentions."""
    named = [
        split
        for split, word in SPLIT_WORDS.items()
        if re.search(rf"(?<![a-z]){word}(?![a-z])", text.lower())
    ]
    return named[0] if len(named) == 1 else None


def split_of(extras: Extras) -> str | None:
    return split_named(str(extras.graph.get("split", "")))


def select_split(graphs: GraphSet, split: str | None) -> GraphSet:
    """Where one file's graphs name different splits, the wanted ones."""
    if split is None:
        return graphs
    tags = [split_of(graphs.extras(index)) for index in range(len(graphs))]
    if len(set(tags)) <= 1:
        return graphs
    if None in tags:
        place = graphs.place(tags.index(None))
        raise InputError(f"{place}: `split` must be train, val or test, as in the other graphs")
    wanted = np.flatnonzero(np.array(tags) == split)
    return replace(graphs.take(wanted), source=f"{graphs.source}:{split}")


def merge_splits(parts: dict[str, GraphSet], source: str) -> GraphSet:
    def tagged() -> Iterator[SceneGraph]:
        for split, graphs in parts.items():
            for graph in graphs:
                graph.extras.graph = graph.extras.graph | {"split": split}
                yield graph

    return merged(tagged(), list(parts.values()), source)


def merged(graphs: Iterable[SceneGraph], parts: list[GraphSet], source: str) -> GraphSet:
    """`graphs` as one set, with all that is known of the `parts` that they came from."""
    return replace(
        GraphSet.of(graphs, source),
        dropped=tuple(message for part in parts for message in part.dropped),
        cautions=tuple(message for part in parts for message in part.cautions),
        header=dict(ChainMap(*(part.header for part in parts))),
    )
