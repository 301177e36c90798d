from pathlib import Path

import numpy as np
import pytest
from helpers import NAMES

from sgg import GraphSet, InputError, SceneGraph, Vocabulary, read_graphs, write_graphs
from sgg.core import Extras

GOOD = {
    "vocabulary": NAMES,
    "boxes": [[0, 0, 9, 9], [5, 5, 20, 20]],
    "labels": [0, 2],
    "relations": [[0, 1, 2], [1, 0, 0]],
}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"labels": [0, -1]}, "label -1 is out of range: there are 3 classes"),
        ({"labels": [0, 2**32]}, "label 4294967296 is out of range"),
        ({"labels": [0, 0.9]}, "label 0.9 is out of range"),
        ({"labels": ["cat", "mat"]}, "`labels` must be an array of numbers"),
        ({"labels": [0]}, r"`labels` must have shape \[2\], not \[1\]"),
        ({"boxes": np.transpose(GOOD["boxes"])}, r"not \[4, 2\]; is it transposed"),
        ({"boxes": [[0, 0, 9, 9], [1, 2]]}, "`boxes` must be an array of numbers"),
        ({"boxes": None}, "`boxes` must have shape"),
        ({"relations": np.transpose(GOOD["relations"])}, "transposed"),
        ({"relations": [[0, 2, 1]]}, "subject or object 2 is out of range"),
        ({"relations": [[0, 1, -1]]}, "predicate -1 is out of range"),
        ({"scores": [0.5]}, r"`scores` must have shape \[2\]"),
        ({"relation_scores": np.ones((2, 3))}, "`relation_scores` must have shape"),
        ({"vocabulary": ["cat"]}, "must be a Vocabulary, not list"),
        ({"width": -3}, "numbers of pixels"),
        ({"extras": {"note": 1}}, "`extras` must be"),
    ],
)
def test_a_mistaken_graph_is_refused(mistake, message):
    with pytest.raises(InputError, match=message):
        SceneGraph(**GOOD | mistake)


def test_unambiguous_spellings_are_taken():
    graph = SceneGraph(
        Vocabulary(["cat"], []), [0, 0, 9, 9], [[0.0]], [], None, id=0, image=Path("a.jpg")
    )
    write_graphs("a.jsonl", [graph])
    (back,) = read_graphs("a.jsonl")
    assert (back.id, back.image, back.boxes.tolist()) == ("0", "a.jpg", [[0, 0, 9, 9]])


@pytest.mark.parametrize(
    "call",
    [
        lambda: Vocabulary("cat"),
        lambda: Vocabulary([1, 2]),
        lambda: GraphSet.of("truth.jsonl"),
        lambda: GraphSet.of([{"objects": []}]),
        lambda: write_graphs("a.jsonl", SceneGraph(**GOOD)),
        lambda: read_graphs(None),
    ],
)
def test_other_mistaken_calls_are_refused(call):
    with pytest.raises(InputError):
        call()


def test_crowds_follow_their_boxes():
    extras = Extras(objects={0: {"iscrowd": 0}, 1: {"iscrowd": 1}})
    graphs = GraphSet.of([SceneGraph(**GOOD), SceneGraph(**GOOD, extras=extras)])
    assert graphs.crowds().tolist() == [False, False, False, True]
    assert graphs[::-1].filtered(graphs.labels == 2).crowds().tolist() == [True, False]
