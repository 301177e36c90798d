from dataclasses import replace

import numpy as np
from helpers import random_graph, read_lines, succeeds

from sgg import GraphSet, evaluate, write_graphs
from sgg.core.repeated_objects import with_shared_objects


def test_a_box_for_each_triplet_scores_like_shared_objects():
    random = np.random.default_rng(0)
    truth = [random_graph(random, str(number)) for number in range(20)]
    shared, repeated = [], []
    for graph in truth:
        guesses = random.integers([5, 5, 3], size=(40, 3))
        shared.append(replace(graph, relations=guesses, relation_scores=random.random(40)))
        ends, rows = guesses[:, :2].ravel(), np.arange(80).reshape(40, 2)
        boxes = graph.boxes[ends] + random.uniform(-0.1, 0.1, (80, 4))
        own = {"boxes": boxes, "labels": graph.labels[ends], "scores": random.random(80)}
        repeated.append(replace(shared[-1], **own, relations=np.c_[rows, guesses[:, 2]]))
    expected, report = (evaluate(truth, graphs, resamples=0) for graphs in (shared, repeated))
    assert expected.metrics["R@50"] == report.metrics["R@50"] < report.metrics["ngR@50"]
    assert "1,500 boxes repeated for each triplet, merged" in report.notes
    write_graphs("p.jsonl", repeated)
    succeeds("convert", "p.jsonl", "--confident", "--out", "sure.jsonl")
    assert max(len(line["objects"]) for line in read_lines("sure.jsonl")) == 5


def test_equal_boxes_stay_apart_where_relations_share_objects():
    graph = random_graph(np.random.default_rng(0), "a", objects=8)
    graph = replace(
        graph, boxes=[[0, 0, 9, 9]] * 8, relations=[[0, 1, 0], [0, 2, 0]], relation_scores=[]
    )
    assert len(with_shared_objects(GraphSet.of([graph])).boxes) == 8
