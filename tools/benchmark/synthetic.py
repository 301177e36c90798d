"""Random graphs with Visual Genome's proportions, for the benchmarks."""

import numpy as np

from sgg import SceneGraph, Vocabulary

WIDTH, HEIGHT = 500, 375
VOCABULARY = Vocabulary(
    tuple(f"class{number}" for number in range(150)), tuple(f"rel{number}" for number in range(50))
)


def _skewed(random: np.random.Generator, names: int, count: int) -> np.ndarray:
    return (names * random.random(count) ** 3).astype(int)


def _boxes(random: np.random.Generator, count: int) -> np.ndarray:
    corners = random.uniform(0, [WIDTH / 2, HEIGHT / 2], (count, 2))
    return np.hstack([corners, corners + random.uniform(10, [WIDTH / 2, HEIGHT / 2], (count, 2))])


def _relations(random: np.random.Generator, objects: int, count: int) -> np.ndarray:
    subjects = random.integers(objects, size=count)
    targets = (subjects + random.integers(1, objects, size=count)) % objects
    return np.column_stack([subjects, targets, _skewed(random, 50, count)])


def true_graph(random: np.random.Generator, name: str, objects: int, relations: int) -> SceneGraph:
    return SceneGraph(
        VOCABULARY,
        boxes=_boxes(random, objects).round(),
        labels=_skewed(random, 150, objects),
        relations=_relations(random, objects, relations),
        image=name,
        width=WIDTH,
        height=HEIGHT,
    )


def prediction(
    random: np.random.Generator, truth: SceneGraph, objects: int = 48, triplets: int = 150
) -> SceneGraph:
    """Jittered copies of the true boxes and most true triplets, unsorted, among wrong ones."""
    rows = np.arange(objects) % len(truth.boxes)
    relations = _relations(random, objects, triplets)
    known = truth.relations[random.random(len(truth.relations)) < 0.7][:triplets]
    relations[: len(known)] = known
    wrong = random.random(objects) < 0.3
    return SceneGraph(
        VOCABULARY,
        boxes=(truth.boxes[rows] + random.normal(0, 2, (objects, 4))).round(1),
        labels=np.where(wrong, _skewed(random, 150, objects), truth.labels[rows]),
        relations=relations,
        scores=random.random(objects).round(6),
        relation_scores=random.random(triplets).round(6),
        image=truth.image,
    )
