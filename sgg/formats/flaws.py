"""Everything that is wrong, or odd, in a set of graphs."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from sgg.core import GraphSet, InputError
from sgg.core.errors import counted, printable
from sgg.core.images import load_photo
from sgg.core.masks import decode_mask
from sgg.core.tables import Table
from sgg.core.validation import Problem, empty_boxes, flagged_rows, self_relations
from sgg.core.vocabulary import canonical

TOLERANCE = 0.5  # pixels by which rounding may push a box over the border


def describe(graphs: GraphSet, problems: list[Problem]) -> str:
    unrelated = counted(int((graphs.relation_counts == 0).sum()), "image")
    blocks = [f"{graphs.source}: {graphs.census()}\n{unrelated} without a relation"]
    for heading, names, used in (
        ("class", graphs.vocabulary.objects, graphs.labels),
        ("predicate", graphs.vocabulary.predicates, graphs.relations[:, 2]),
    ):
        counts = Counter(used.tolist()).most_common()
        rows = [[names[number], str(count), f"{count / len(used):.1%}"] for number, count in counts]
        blocks.append(Table([[heading, "count", "share"], *rows]).text())
    kinds = ", ".join(f"{kind} {n:,}" for kind, n in Counter(p.kind for p in problems).items())
    total = f"{counted(len(problems), 'problem')}: {kinds}" if problems else "No problems"
    blocks.append("\n".join([*(printable(str(problem)) for problem in problems), total]))
    return "\n\n".join(blocks)


def flaws(graphs: GraphSet, with_photos: bool) -> list[Problem]:
    """The problems that training works around."""
    problems, sizes = _photo_problems(graphs) if with_photos else ([], graphs.sizes)
    if len(problems) == len(graphs) > 20 and all(p.kind == "missing image" for p in problems):
        problems = [problems[0]._replace(detail=f"{problems[0].detail}; so is every other")]
    return [*problems, *_annotation_problems(replace(graphs, sizes=sizes))]


def _annotation_problems(graphs: GraphSet) -> Iterator[Problem]:
    for message in graphs.dropped:
        place, _, detail = message.rpartition(": ")
        yield Problem("left out when read", place, detail)
    for message in graphs.cautions:
        yield Problem("caution", *message.rpartition(": ")[::2])
    boxes, sizes = graphs.boxes, graphs.sizes.repeat(graphs.object_counts, axis=0)
    no_size = (boxes[:, 2:] <= boxes[:, :2]).any(axis=1)
    for place, row in flagged_rows(graphs, "object", no_size):
        yield Problem("box of no size", place, f"box {boxes[row].tolist()} has no size")
    beyond = (boxes[:, :2] < -TOLERANCE) | ((boxes[:, 2:] > sizes + TOLERANCE) & (sizes > 0))
    wholly = empty_boxes(graphs)
    for place, row in flagged_rows(graphs, "object", (beyond.any(axis=1) | wholly) & ~no_size):
        how, (width, height) = "wholly" if wholly[row] else "partly", sizes[row]
        image = f"the {width} x {height} image" if width else "the image"
        yield Problem(
            "box outside the image", place, f"box {boxes[row].tolist()} is {how} outside {image}"
        )
    for place, row in flagged_rows(graphs, "relation", self_relations(graphs)):
        yield Problem("self-relation", place, f"self-relation of object {graphs.relations[row, 0]}")
    yield from _spellings(graphs, "object", graphs.vocabulary.objects, graphs.labels)
    yield from _spellings(graphs, "relation", graphs.vocabulary.predicates, graphs.relations[:, 2])


def _spellings(
    graphs: GraphSet, noun: str, names: tuple[str, ...], used: np.ndarray
) -> Iterator[Problem]:
    numbers, first_rows, counts = np.unique(used, return_index=True, return_counts=True)
    by_meaning: dict[str, list[str]] = defaultdict(list)
    rarer = np.zeros(len(used), dtype=bool)
    for index in np.argsort(-counts, kind="stable"):
        spellings = by_meaning[canonical(names[numbers[index]])]
        rarer[first_rows[index]] = bool(spellings)
        spellings.append(names[numbers[index]])
    for place, row in flagged_rows(graphs, noun, rarer):
        name = names[used[row]]
        detail = f"{name!r} differs from {by_meaning[canonical(name)][0]!r} only in case or spacing"
        yield Problem("two spellings", place, detail)


def _photo_problems(graphs: GraphSet) -> tuple[list[Problem], np.ndarray]:
    """Decode every photo and mask. Also returns the sizes, with those not stated filled in."""
    sizes = graphs.sizes.copy()
    graphs = graphs.without_relations()

    def examine(index: int) -> Problem | None:
        graph, place = graphs[index], graphs.place(index)
        if not graphs.has_photo(index):
            return Problem(
                "missing image", place, f"missing image: {graph.photo_path or 'no `image`'}"
            )
        try:
            size = load_photo(replace(graph, width=0, height=0)).size
        except InputError as error:
            return Problem("unreadable image", place, f"unreadable image: {error}")
        if graph.width and graph.height and size != (graph.width, graph.height):
            detail = (
                f"stated as {graph.width} x {graph.height}, but is {size[0]} x {size[1]} upright"
            )
            return Problem("size mismatch", place, f"size mismatch: {graph.image} is {detail}")
        sizes[index] = size
        try:
            for row in graph.extras.objects:
                decode_mask(graph, row, size)
        except InputError as error:
            return Problem("unusable mask", place, str(error))
        return None

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return [problem for problem in pool.map(examine, range(len(graphs))) if problem], sizes
