"""Annotated graphs made to look like a COCO detector's output, for the default model to learn from.

Annotators list what takes part in a relation; a detector also finds everything that does not.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from sgg import SceneGraph, Vocabulary
from sgg.core.boxes import area, intersection, pairwise_iou
from sgg.core.vocabulary import lookup

# The COCO classes that a Visual Genome class stands in for, if not one of its own name.
STAND_INS = {
    **{name: ["person"] for name in ("man", "woman", "boy", "girl", "child", "player")},
    "bag": ["handbag", "backpack", "suitcase"],
    "ball": ["sports ball"],
    "bike": ["bicycle"],
    "chair": ["chair"] * 3 + ["couch"],
    "food": ["sandwich", "cake", "donut", "hot dog", "broccoli", "carrot", "apple", "orange"],
    "glove": ["baseball glove"],
    "phone": ["cell phone"],
    "plane": ["airplane"],
    "plant": ["potted plant"],
    "plate": ["plate"] * 2 + ["bowl"],
    "shirt": ["shirt"] * 11 + ["tie"],
    "ski": ["skis"],
    "table": ["dining table"],
    "vehicle": ["car", "truck"],
}
RIDDEN = ("bicycle", "elephant", "horse", "motorcycle", "skateboard", "skis", "surfboard")
# Visual Genome's annotators write "on" and "in" where V-COCO has a verb.
MEANINGS = {
    **{("person", "on", name): "riding" for name in RIDDEN},
    **{("person", "on", name): "sitting on" for name in ("bench", "chair", "couch")},
    ("person", "in", "chair"): "sitting on",
    ("*", "on", "bowl"): "in",
    ("person", "in", "tie"): "wearing",
    ("person", "on", "cell phone"): "talking on",
    ("person", "on", "laptop"): "using",
}
TIE_IN_SHIRT = np.array([0.42, 0.08, 0.58, 0.8])
SAME_OBJECT_IOU = 0.6
# Between two whole objects these say nothing, or describe a part ("train has car").
IDLE = ("for", "has", "of", "with")
# Annotators name a few of the things on a table, and Visual Genome has no cutlery.
TABLEWARE = (
    *("bottle", "bowl", "cup", "wine glass", "fork", "knife", "spoon", "vase"),
    *("apple", "cake", "donut", "hot dog", "orange", "pizza", "sandwich"),
)
NEAR = 1.5  # between the middles of two boxes' lower edges, in their diagonals


def as_detected(graph: SceneGraph, coco: Vocabulary, random: Generator) -> SceneGraph:
    """Only COCO's classes, and each object once."""
    chosen = {name: random.choice(STAND_INS.get(name, [name])) for name in graph.label_names()}
    names = np.array([chosen[name] for name in graph.label_names()], dtype=str)
    labels, boxes = lookup(names, coco.objects), graph.boxes.copy()
    shirts = boxes[names == "tie"]
    sides = np.tile(shirts[:, 2:] - shirts[:, :2], 2)
    boxes[names == "tie"] = np.tile(shirts[:, :2], 2) + sides * TIE_IN_SHIRT

    twins = (pairwise_iou(boxes, boxes) > SAME_OBJECT_IOU) & (labels[:, None] == labels)
    first = np.array([row.argmax() for row in twins | np.eye(len(boxes), dtype=bool)], dtype=int)
    subjects, objects = first[graph.relations[:, :2]].T
    said = np.array(coco.predicates, dtype=object)[graph.relations[:, 2]]
    for (subject, predicate, target), meant in MEANINGS.items():
        fits = (names[subjects] == subject) | (subject == "*")
        said[fits & (said == predicate) & (names[objects] == target)] = meant
    # "man on player" is about one person.
    is_idle = np.isin(said, IDLE) | np.isin(said, ("in", "on")) & (
        names[subjects] == names[objects]
    )
    is_idle |= (subjects == objects) | (names[subjects] == "tie")
    relations = np.column_stack([subjects, objects, lookup(said, coco.predicates)])
    seen = replace(graph, boxes=boxes)  # the rest is set afterwards, as it still holds -1
    seen.vocabulary, seen.labels, seen.relations = coco, labels, relations
    is_seen = (labels >= 0) & (first == np.arange(len(first)))
    return seen.subgraph(np.flatnonzero(is_seen), np.flatnonzero(~is_idle))


def with_bystanders(graph: SceneGraph, other: SceneGraph, random: Generator) -> SceneGraph:
    """Part of another V-COCO scene, smaller, in the background."""
    right, bottom = graph.extent()
    # V-COCO states no sizes; most COCO photos are 640 x 480, one way up or the other.
    width, height = np.maximum((right, bottom), (640, 480) if bottom <= 480 else (480, 640))
    rows = np.flatnonzero(random.random(len(other.boxes)) < 0.6)
    part, scale = other.subgraph(rows, np.arange(len(other.relations))), random.uniform(0.25, 0.9)
    room = np.maximum([width, height] - scale * np.array(other.extent()), 0)
    boxes = part.boxes * scale + np.tile(random.random(2) * room, 2)
    relations = part.relations + [len(graph.boxes), len(graph.boxes), 0]
    return _extended(replace(graph, width=width, height=height), boxes, part.labels, relations)


def with_strangers(graph: SceneGraph, random: Generator) -> SceneGraph:
    """Unrelated objects: look-alikes beside the real ones, and any class anywhere."""
    size = np.array([graph.width, graph.height])
    rows = random.integers(len(graph.boxes), size=random.choice([0, 0, 1, 1, 2, 4]))
    own = graph.boxes[rows, 2:] - graph.boxes[rows, :2]
    steps = random.uniform(0.4, 2.5, (len(rows), 1)) * random.choice([-1, 1], (len(rows), 1))
    shifts = np.hstack([steps, random.normal(0, 0.4, steps.shape)])
    beside = graph.boxes[rows, :2] + own * (0.5 + shifts)
    count = random.choice([0, 0, 1, 2])
    centres = np.vstack([beside, random.random((count, 2)) * size])
    sides = np.vstack([own, size * np.exp(random.uniform(-3, -0.7, (count, 1)))])
    sides *= random.uniform(0.6, 1.1, (len(sides), 1)) * random.uniform(0.8, 1.2, sides.shape)
    boxes = np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, np.tile(size, 2))
    anything = random.integers(len(graph.vocabulary.objects), size=count)
    labels = np.concatenate([graph.labels[rows], anything])
    is_double = (pairwise_iou(boxes, graph.boxes) > 0.4).any(axis=1)
    kept = ((centres > 0) & (centres < size)).all(axis=1) & ~is_double
    return _extended(graph, boxes[kept], labels[kept], np.empty((0, 3), dtype=int))


def with_laid_tables(graph: SceneGraph, random: Generator) -> SceneGraph:
    """More tableware, and whatever of it lies unrelated within a table's box is "on" it."""
    tableware = [label for label in lookup(TABLEWARE, graph.vocabulary.objects) if label >= 0]
    tables = np.flatnonzero(np.isin(graph.label_names(), "dining table"))
    for table in graph.boxes[tables]:
        count, size = random.integers(4), table[2:] - table[:2]
        sides = size * random.uniform(0.06, 0.3, (count, 2))
        corners = table[:2] + (size - sides) * random.random((count, 2)) * [1, 0.8]
        boxes, labels = np.hstack([corners, corners + sides]), random.choice(tableware, count)
        graph = _extended(graph, boxes, labels, np.empty((0, 3)))
    is_free = np.isin(graph.labels, tableware)
    is_free[graph.relations[:, :2]] = False
    shared = intersection(graph.boxes[:, None], graph.boxes[tables])
    rows, under = np.nonzero((shared > 0.9 * area(graph.boxes)[:, None]) & is_free[:, None])
    on = np.full(len(rows), graph.vocabulary.predicates.index("on"))
    return _extended(
        graph, np.empty((0, 4)), np.empty(0), np.column_stack([rows, tables[under], on])
    )


def with_neighbours(graph: SceneGraph) -> SceneGraph:
    """Where nothing else is related, the two closest objects are "near", if they are close."""
    if len(graph.relations):
        return graph
    left, top, right, bottom = graph.boxes.T
    feet, diagonals = (left + right) / 2 + 1j * bottom, np.hypot(right - left, bottom - top) + 1
    distances = abs(feet[:, None] - feet) / np.sqrt(diagonals[:, None] * diagonals)
    np.fill_diagonal(distances, np.inf)
    ends = np.argwhere((distances == distances.min()) & (distances < NEAR))
    near = np.full((len(ends), 1), graph.vocabulary.predicates.index("near"))
    return _extended(graph, np.empty((0, 4)), np.empty(0), np.hstack([ends, near]))


def _extended(
    graph: SceneGraph, boxes: np.ndarray, labels: np.ndarray, relations: np.ndarray
) -> SceneGraph:
    return SceneGraph(
        graph.vocabulary,
        np.vstack([graph.boxes, boxes]).round(1),
        np.concatenate([graph.labels, labels]),
        np.vstack([graph.relations, relations]),
        width=int(graph.width),
        height=int(graph.height),
    )
