import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import NAMES, noisy_prediction, random_graph, record, succeeds, write_lines

from sgg import GraphSet, InputError, SceneGraph
from sgg.mrf.selection import select
from tools.experiments.selection import counts, experiment, separate_thresholds


def apart(scores, relations, relation_scores):
    boxes = [[20 * i, 0, 20 * i + 9, 9] for i in range(len(scores))]
    return SceneGraph(NAMES, boxes, [0] * len(scores), relations, scores, relation_scores, id="a")


def entries(graph):
    """The objects by their boxes, and the relations by their ends' boxes."""
    boxes = [tuple(box) for box in graph.boxes.tolist()]
    return boxes, [(boxes[s], boxes[o], p) for s, o, p in graph.relations.tolist()]


def predictions(count=150):
    random = np.random.default_rng(0)
    return (noisy_prediction(random, random_graph(random, "a")) for _ in range(count))


def test_relations_pay_for_a_doubtful_object_together():
    # Objects 2 and 3 each cost 0.6, and each of their relations earns 0.4.
    relations = [[0, 1, 0], [2, 0, 1], [2, 1, 1], [3, 0, 2]]
    graph = apart([0.9, 0.8, 0.2, 0.2], relations, [0.5, 0.2, 0.2, 0.2])
    assert len(graph.confident().boxes) == 4
    assert select(graph).relations.tolist() == relations[:3]
    assert select(graph).scores.tolist() == [0.9, 0.8, 0.2]
    assert select(graph, price=2).scores.tolist() == [0.9, 0.8]
    assert select(graph, min_object_score=0.2).relations.tolist() == relations
    assert select(graph, min_score=0.3).relations.tolist() == relations[:1]
    assert select(graph, max_relations=1).scores.tolist() == [0.9, 0.8]


def test_the_selection_has_the_best_balance_of_all_subsets():
    random, dropped = np.random.default_rng(0), 0
    pairs = list(itertools.combinations(range(5), 2))
    for _ in range(60):
        relations = np.column_stack([random.permutation(pairs)[:7], np.zeros(7, int)])
        scores, earnings = np.append(0.9, random.random(4) / 2), np.append(1, random.random(6))
        costs = 3 * (1 - scores / 0.5).clip(min=0)
        subsets = map(np.flatnonzero, itertools.product([0, 1], repeat=7))
        balances = {
            tuple(earnings[rows]): earnings[rows].sum()
            - costs[np.unique(relations[rows, :2])].sum()
            for rows in subsets
        }
        shown = select(apart(scores, relations, earnings), min_score=0, price=3)
        assert sorted(shown.relation_scores) == sorted(max(balances, key=balances.get))
        dropped += 0 < len(shown.relations) < 7
    assert dropped > 10


@pytest.mark.parametrize("limits", [{}, {"min_score": 0.5, "max_relations": 2}, {"min_score": 0}])
def test_it_keeps_the_confident_parts_rules(limits):
    for graph in predictions():
        assert entries(select(graph, price=0, **limits)) == entries(graph.confident(**limits))
        shown = select(graph, price=4, **limits)
        offered = graph.confident(**limits | {"max_relations": 99})
        for ours, all_offered in zip(entries(shown), entries(offered), strict=True):
            assert set(ours) <= set(all_offered)
        scored = np.isfinite(shown.relation_scores)
        assert scored.sum() <= limits.get("max_relations", 12)
        assert (~scored).sum() == np.isinf(offered.relation_scores).sum()
        assert (shown.scores >= 0.5).sum() == (offered.scores >= 0.5).sum()


def test_ground_truth_and_empty_graphs_are_shown_whole():
    truth = random_graph(np.random.default_rng(0), "a", objects=20, relations=30)
    assert entries(select(truth, price=500)) == entries(truth.confident())
    assert len(select(truth).relations) > 12
    assert entries(select(apart([], [], []))) == ([], [])
    assert select(apart([0.9, 0.1], [], [])).scores.tolist() == [0.9]


def test_a_model_whose_scores_run_low_still_shows_its_best():
    graph = apart([0.3, 0.25, 0.2], [[0, 1, 0], [1, 2, 0]], [0.06, 0.05])
    assert len(select(graph).relations) == 2
    assert len(separate_thresholds(graph).relations) == 0


@pytest.mark.parametrize("price", [-1, np.nan, np.inf])
def test_a_meaningless_price_is_refused(price):
    with pytest.raises(InputError, match="price must be between"):
        select(apart([], [], []), price=price)


def test_the_experiment_on_a_worked_example():
    # Of three true edges, one is predicted well, one between doubtful objects, and one wrongly.
    truth = apart([1] * 4, [[0, 1, 0], [2, 3, 0], [1, 2, 0]], [])
    guess = apart([0.9, 0.9, 0.4, 0.4], [[0, 1, 0], [2, 3, 0], [1, 2, 1]], [0.8, 0.7, 0.25])
    assert counts(GraphSet.of([truth]), [guess], select) == [2, 3, 3]
    both = (GraphSet.of([graph, replace(graph, id="b")]) for graph in (truth, guess))
    rows = {name: figures for name, *figures in experiment(*both)[0].rows}
    assert rows["Separate thresholds"] == ["1.0", "100.0", "33.3", "50.0"]
    assert rows["Graph cut, tuned"] == ["2.0", "100.0", "66.7", "80.0"]


def test_draw_selects_by_the_cut_only_when_objects_have_a_price():
    objects = [
        ("cat", [0, 0, 9, 9], 0.9),
        ("mat", [0, 20, 9, 29], 0.9),
        ("dog", [20, 0, 29, 9], 0.1),
    ]
    write_lines(Path("a.jsonl"), [record("a", objects, [(0, "on", 1, 0.8), (2, "by", 1, 0.3)])])
    succeeds("draw", "a.jsonl", "--out", "out")
    assert "dog" in Path("out/a.graph.dot").read_text()
    succeeds("draw", "a.jsonl", "--out", "out", "--object-price", 1)
    assert "dog" not in Path("out/a.graph.dot").read_text()
