"""`align` against per-pair assignment on labels and boxes, on disturbed copies of real graphs."""

import argparse
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from sgg import SceneGraph, read_graphs
from sgg.core.boxes import pairwise_iou
from sgg.core.tables import Table
from sgg.matching import align
from sgg.matching.evidence import partial_assignment
from tools.arguments import reporting_errors

COPIES, DROPPED, RELABELLED = 8, 0.15, 0.1
# The camera's shift over the image's size, its zoom, and each corner's jitter over its box's size.
DISTURBANCES = {
    "still": (0, 0, 0.1),
    "mild": (0.05, 0.05, 0.05),
    "medium": (0.15, 0.15, 0.1),
    "strong": (0.3, 0.25, 0.2),
}
# The baseline gets the best of these weights on IoU and on nearness, and least scores of a match.
BASELINES = list(product((0, 1, 3), (0, 3, 10, 30), (-1, 0, 0.5, 1, 2)))


def disturbed(
    graph: SceneGraph, random: np.random.Generator, shift: float, zoom: float, jitter: float
) -> tuple[SceneGraph, np.ndarray]:
    """A copy, and the original row of each of its objects."""
    rows = random.permutation(np.flatnonzero(random.random(len(graph.boxes)) >= DROPPED))
    copy = graph.subgraph(rows, np.arange(len(graph.relations)))
    sizes = np.tile(copy.boxes[:, 2:] - copy.boxes[:, :2], 2)
    boxes = (copy.boxes + random.normal(0, jitter, sizes.shape) * sizes) * (
        1 + random.uniform(-zoom, zoom)
    )
    boxes += np.tile(random.uniform(-shift, shift, 2) * (graph.width, graph.height), 2)
    classes = len(graph.vocabulary.objects)
    changes = random.integers(1, classes, len(rows)) * (random.random(len(rows)) < RELABELLED)
    boxes = np.sort(boxes.reshape(-1, 2, 2), axis=1)
    return replace(copy, boxes=boxes, labels=(copy.labels + changes) % classes), rows


def per_pair(first: SceneGraph, second: SceneGraph) -> list[np.ndarray]:
    same, overlap = first.labels[:, None] == second.labels, pairwise_iou(first.boxes, second.boxes)
    gaps = abs(first.boxes[:, None] - second.boxes).mean(axis=2) / max(first.width, first.height)
    return [
        partial_assignment(same + iou * overlap + near * (0.1 - gaps) - least)
        for iou, near, least in BASELINES
    ]


def error_rates(graphs: list[SceneGraph], disturbance: tuple[float, ...]) -> tuple[float, float]:
    """The share of objects given the wrong partner, or wrongly none: ours, the baseline's."""
    random, errors, objects = np.random.default_rng(0), np.zeros(1 + len(BASELINES)), 0
    for graph in graphs:
        copies, rows = zip(
            *(disturbed(graph, random, *disturbance) for _ in range(COPIES)), strict=True
        )
        tracks = [np.array([o["track"] for o in g.extras.objects.values()]) for g in align(copies)]
        for i, j in combinations(range(COPIES), 2):
            answers = [tracks[i][:, None] == tracks[j], *per_pair(copies[i], copies[j])]
            wrong = np.array(answers) != (rows[i][:, None] == rows[j])
            errors += wrong.any(axis=1).sum(axis=1) + wrong.any(axis=2).sum(axis=1)
            objects += len(rows[i]) + len(rows[j])
    return errors[0] / objects, errors[1:].min() / objects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="data/genome/test.jsonl")
    parser.add_argument("--graphs", type=int, default=300)
    options = parser.parse_args()
    with reporting_errors(parser):
        graphs = list(read_graphs(options.source, "test")[: options.graphs])
    rows = [["Disturbance (shift, zoom, jitter)", "align", "Per-pair assignment", "Ratio"]]
    for name, disturbance in DISTURBANCES.items():
        ours, baseline = error_rates(graphs, disturbance)
        rows.append(
            [f"{name} {disturbance}", f"{ours:.2%}", f"{baseline:.2%}", f"{ours / baseline:.2f}"]
        )
    print(Table(rows).markdown())


if __name__ == "__main__":
    main()
