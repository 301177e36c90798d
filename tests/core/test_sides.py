from dataclasses import replace

import numpy as np
import pytest
from helpers import SHARED, needs_real_data

from sgg import GraphSet, SceneGraph, Vocabulary, read_graphs
from sgg.core.sides import mirror_predicates

CLASSES = ("cup", "box", "car", "bus")


def scenes(*kinds, seed=0, repeats=1):
    """A kind is a name, a number of images, the range of the subject's angle from the object in
    degrees (0 is to the right, 90 above), and optionally the classes to draw from."""
    random, graphs = np.random.default_rng(seed), []
    names = Vocabulary(CLASSES, tuple(kind[0] for kind in kinds))
    for predicate, (_, images, angles, *classes) in enumerate(kinds):
        for _ in range(images):
            angle, distance = np.radians(random.uniform(*angles)), random.uniform(60, 200)
            centres = 300 + np.array([[np.cos(angle), -np.sin(angle)], [0, 0]]) * distance
            halves = random.uniform(15, 40, (2, 2))
            boxes = np.hstack([centres - halves, centres + halves])
            labels = random.choice(classes or range(4), 2)
            graphs.append(SceneGraph(names, boxes, labels, [[0, 1, predicate]] * repeats))
    return GraphSet.of(graphs)


LEFT, RIGHT, ABOVE, ANYWHERE = (150, 210), (-30, 30), (60, 120), (0, 360)


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        ([("a", 99, LEFT), ("b", 99, RIGHT), ("c", 99, ABOVE), ("d", 99, ANYWHERE)], [1, 0, 2, 3]),
        ([("a", 99, LEFT), ("b", 99, ANYWHERE)], [-1, 1]),
        # Two pairs, told apart by their layouts or by their classes.
        (
            [("a", 99, LEFT), ("b", 99, (120, 150)), ("c", 99, (30, 60)), ("d", 99, RIGHT)],
            [3, 2, 1, 0],
        ),
        (
            [
                ("a", 99, LEFT, 0, 1),
                ("b", 99, LEFT, 2),
                ("c", 99, RIGHT, 2),
                ("d", 99, RIGHT, 0, 1),
            ],
            [3, 2, 1, 0],
        ),
        # Synonyms, and predicates that lean opposite ways before a fixed camera, are not paired.
        ([("a", 99, LEFT), ("b", 99, LEFT), ("c", 99, RIGHT)], [-1, -1, -1]),
        ([("a", 99, LEFT, 0), ("b", 99, RIGHT, 1)], [-1, -1]),
        ([("a", 99, LEFT), ("b", 99, (30, 60))], [-1, -1]),
        # Eight images show a side, but no partner.
        ([("a", 8, LEFT), ("b", 8, RIGHT), ("c", 7, LEFT)], [-1, -1, 2]),
        # Names need no boxes, and a name with no partner may find one by its boxes.
        ([("left of", 1, ABOVE), ("right of", 0, LEFT), ("on the left", 1, LEFT)], [1, 0, -1]),
        ([("left of", 99, LEFT), ("rechts von", 99, RIGHT)], [1, 0]),
        ([("left of", 1, LEFT), ("leftOf", 1, LEFT), ("right of", 1, RIGHT)], [-1, 2, 1]),
    ],
)
def test_sides_and_partners(kinds, expected):
    assert mirror_predicates(scenes(*kinds)).tolist() == expected


def test_stated_partners_come_first():
    graphs = scenes(("a", 99, LEFT), ("b", 99, RIGHT), ("c", 3, ABOVE))
    assert mirror_predicates(graphs, ["a", "C"]).tolist() == [2, -1, 0]


def test_chance_rarely_gives_a_side_however_often_an_image_repeats_itself():
    graphs = scenes(*[(f"p{n}", 5 + n % 12, ANYWHERE) for n in range(300)], repeats=9)
    assert (mirror_predicates(graphs) != np.arange(300)).sum() <= 3


def test_sets_without_relations_or_predicates():
    assert mirror_predicates(GraphSet.of([])).tolist() == []
    assert mirror_predicates(scenes(("a", 9, LEFT), repeats=0)).tolist() == [0]


@needs_real_data
@pytest.mark.parametrize("source", ["robot/train.jsonl", "vrd", "gqa"])
def test_real_partners_are_found_without_their_names(source):
    graphs = read_graphs(SHARED / source)
    names = graphs.vocabulary.predicates
    numbered = replace(graphs.vocabulary, predicates=tuple(map(str, range(len(names)))))
    ids = mirror_predicates(replace(graphs, vocabulary=numbered))
    paired = sorted(names[own].split()[2] for own, other in enumerate(ids) if own != other >= 0)
    assert paired == ["left", "right"] and (ids < 0).sum() <= 2
