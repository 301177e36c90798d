"""Faults in a set of graphs, found by column."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from sgg.core.box_conventions import RULE, telltale_boxes
from sgg.core.errors import InputError
from sgg.core.graph import NO_SCORE
from sgg.core.graph_set import GraphSet

MAX_OBJECTS = 5_000
MAX_RELATIONS = 1_000_000


class Problem(NamedTuple):
    """One flaw of a data set, as `sgg check` lists it."""

    kind: str
    place: str
    detail: str

    def __str__(self) -> str:
        return f"{self.place}: {self.detail}"


def flagged_rows(graphs: GraphSet, noun: str, mask: np.ndarray) -> Iterator[tuple[str, int]]:
    """(place, row) of each "object" or "relation" row inside `mask`."""
    starts = graphs.object_starts if noun == "object" else graphs.relation_starts
    rows = np.flatnonzero(mask)
    for row, index in zip(rows, np.searchsorted(starts, rows, side="right") - 1, strict=True):
        yield f"{graphs.place(index)}, {noun} {row - starts[index]}", int(row)


def fatal_problems(graphs: GraphSet) -> Iterator[Problem]:
    """What makes a set unusable."""
    for noun, counts, limit in (
        ("objects", graphs.object_counts, MAX_OBJECTS),
        ("relations", graphs.relation_counts, MAX_RELATIONS),
    ):
        for index in np.flatnonzero(counts > limit).tolist():
            detail = f"{counts[index]:,} {noun}; the limit for one image is {limit:,}"
            yield Problem("too large", graphs.place(index), detail)
    for place, row in flagged_rows(graphs, "object", ~np.isfinite(graphs.boxes).all(axis=1)):
        yield Problem(
            "not a number", place, f"box {graphs.boxes[row].tolist()} has NaN or infinity"
        )
    for noun, scores in ("object", graphs.scores), ("relation", graphs.relation_scores):
        for place, _ in flagged_rows(graphs, noun, ~(scores < np.inf)):
            yield Problem("not a number", place, "the score is NaN or infinite")
    objects = np.repeat(graphs.object_counts.astype(np.int32), graphs.relation_counts)
    for role, ends in zip(("subject", "object"), graphs.relations.T, strict=False):
        for place, row in flagged_rows(graphs, "relation", (ends < 0) | (ends >= objects)):
            detail = (
                f"{role} {ends[row]} is out of range: "
                f"the image has {objects[row]} objects, numbered from 0"
            )
            yield Problem("dangling index", place, detail)


def refuse_any(problems: Iterable[Problem]) -> None:
    for problem in problems:
        raise InputError(str(problem))


def validate(graphs: GraphSet) -> GraphSet:
    refuse_any(fatal_problems(graphs))
    return graphs


def repeated_ids(graphs: GraphSet) -> Iterator[Problem]:
    first_index: dict[str, int] = {}
    for index, name in enumerate(graphs.ids.tolist()):
        first = first_index.setdefault(name, index)
        if name and first != index:
            where = f"entry {first + 1}" if graphs.lines is None else f"line {graphs.lines[first]}"
            detail = f"image {name!r} is repeated; it first comes at {where}"
            yield Problem("repeated image", graphs.place(index), detail)


def scored_relations(graphs: GraphSet) -> Iterator[Problem]:
    """A model's ranked guesses, most of which are wrong, where the truth is wanted."""
    guesses = (graphs.relation_scores != NO_SCORE) & (graphs.relation_scores != 1)
    for place, _ in islice(flagged_rows(graphs, "relation", guesses), 1):
        detail = (
            f"has a score, as do {guesses.mean():.0%} of the relations, so they are a model's "
            "ranked guesses and not the truth; `sgg convert --confident` keeps the sure ones"
        )
        yield Problem("scored relations", place, detail)


def box_format_problems(graphs: GraphSet) -> Iterator[Problem]:
    """Boxes in another convention, which would give plausible but meaningless results."""
    with np.errstate(invalid="ignore"):  # NaN is another function's finding
        signs = list(islice(telltale_boxes(graphs), 1))
    for examined, mask, sign in signs:
        place, row = next(flagged_rows(examined, "object", mask))
        box, share = examined.boxes[row].tolist(), f"{mask.mean():.0%} of the boxes"
        yield Problem("box format", place, f"box {box} {sign}. So do {share}; {RULE}")


def empty_boxes(graphs: GraphSet) -> np.ndarray:
    """A mask of the boxes that have no area inside their image."""
    limits = np.where(graphs.sizes > 0, graphs.sizes, np.inf).repeat(graphs.object_counts, axis=0)
    extent = np.minimum(graphs.boxes[:, 2:], limits) - np.maximum(graphs.boxes[:, :2], 0)
    return (extent <= 0).any(axis=1)


def self_relations(graphs: GraphSet) -> np.ndarray:
    return graphs.relations[:, 0] == graphs.relations[:, 1]
