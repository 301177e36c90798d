"""Calibrated scores, and the choice of what is shown."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from sgg import SceneGraph, Vocabulary
from sgg.core.boxes import iou
from sgg.inference.edge_truth import edge_evidence, training_counts
from sgg.inference.showing import HIDING, Showing
from sgg.modeling.structures import Prediction
from tools.default_model.calibration import logistic_regression
from tools.default_model.measuring import covered_pairs

VECTORS, SIZE = (torch.eye(6), torch.eye(2)), (100, 100)
SEEN = *VECTORS, torch.tensor([[0, 1, 0, 5], [0, 1, 1, 2], [3, 2, 0, 7]])
PLAIN = {"seen": SEEN, "least_chance": 0.5, "edges": 12, "listing_power": 0, "size_power": 0}
PLAIN |= {"repetition": 1.0, "isolation": 1.0, "fewest": 12, "leniency": 0, "objects": 3}


def found(relations, scores, labels=range(6)):
    objects = torch.tensor([[0.0, 0, 10, 10]] * 6), torch.tensor(labels), torch.ones(6)
    return Prediction(*objects, torch.tensor(relations), torch.tensor(scores))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0, 2, 3, 4, 5]),  # not the first's reverse, nor the doubtful last
        ({"edges": 2}, [0, 2]),
        ({"leniency": 0.2}, [0, 2, 3, 4, 5, 6]),
        ({"fewest": 2}, [0, 2, 3, 4]),  # 5 goes without saying
        ({"edges": 2, "isolation": 0.5}, [0, 3]),
        ({"repetition": 0.5}, [0, 3, 5, 2, 4]),  # 2 repeats the words of 0, and 4 closes a loop
    ],
)
def test_the_choice_on_a_worked_example(settings, expected):
    relations = [[0, 1, 0], [1, 0, 1], [2, 3, 0], [0, 4, 0], [1, 4, 1], [4, 5, 0], [3, 5, 0]]
    chances = [0.95, 0.94, 0.9, 0.85, 0.8, 0.7, 0.4]
    edges = found(relations, chances, labels=[0, 1, 0, 1, 4, 5])
    obvious = torch.arange(7) == 5
    showing = Showing(None, **PLAIN | settings)
    assert showing.chosen(edges, torch.tensor(chances), torch.ones(7), obvious) == expected


def test_a_lower_first_bar_admits_one_edge_between_two_names():
    edges = found([[0, 1, 0], [2, 3, 0], [4, 5, 0]], [0.4, 0.2, 0.1])
    edges = edges._replace(labels=torch.tensor([0, 1, 0, 1, 2, 2]))
    evidence = torch.tensor([0.7, 0.6, 0.4]), torch.ones(3), torch.zeros(3, dtype=torch.bool)
    strict = PLAIN | {"least_chance": 0.9, "leniency": 0}
    assert Showing(None, **strict).chosen(edges, *evidence) == []
    assert Showing(None, **strict, least_first_chance=0.5).chosen(edges, *evidence) == [0]


def test_a_shown_edge_scores_its_chance_and_the_others_fall_below_what_is_shown():
    edges = found([[0, 1, 0], [0, 1, 1], [2, 3, 0]], [0.4, 0.2, 0.1])
    weights = torch.zeros(edge_evidence(edges, SIZE, VECTORS, SEEN).shape[1], 2)
    weights[:2, 0] = torch.tensor([np.log(5), 1])  # the odds are five times the score
    shown = Showing(weights, **PLAIN)(edges, SIZE, VECTORS)
    assert shown.relation_scores.tolist() == pytest.approx([2 / 3, HIDING / 3, HIDING / 3])


def test_surplus_objects_are_hidden_but_never_the_ends_of_a_shown_edge():
    scores = torch.tensor([0.6, 0.7, 0.8, 1, 0.9, 0.9])
    edges = found([[0, 1, 0], [4, 5, 0]], [0.9, HIDING])._replace(scores=scores)
    after = Showing(None, **PLAIN).uncluttered(edges).scores
    assert (after >= 0.5).nonzero()[:, 0].tolist() == [0, 1, 3] and after[:2].equal(scores[:2])


def test_a_new_word_counts_as_the_nearest_known_one():
    edges = found([[0, 1, 0], [0, 1, 1], [2, 3, 0]], [0.4, 0.2, 0.1])
    blurred = VECTORS[0] + 0.1, VECTORS[1].flip(0)
    assert training_counts(edges, blurred, SEEN).tolist() == [[2, 5, 0], [7, 7, 0]]


def test_the_regression_reaches_the_optimum():
    torch.manual_seed(0)
    features, spreads = torch.randn(200, 5), torch.rand(5) + 0.3
    answers = torch.rand(200) < (features[:, 0] * 2).sigmoid()
    weights = logistic_regression(features, answers, spreads).requires_grad_()
    loss = F.binary_cross_entropy_with_logits(features @ weights, answers.float(), reduction="sum")
    (loss + (weights / spreads).square().sum() / 2).backward()
    assert weights.grad.abs().max() < 1e-3


def test_covered_pairs_against_brute_force():
    random, names = np.random.default_rng(0), Vocabulary(("a",), ("on", "to the left of"))

    def scene():
        corners = random.integers(4, size=(5, 2)) * 3
        relations = [[*random.choice(5, 2, False), random.integers(2)] for _ in range(6)]
        return SceneGraph(names, np.hstack([corners, corners + 12]), [0] * 5, relations)

    for shown, truth in ((scene(), scene()) for _ in range(20)):
        pairs = sorted({tuple(sorted(row[:2])) for row in truth.relations.tolist() if row[2] == 0})
        edges = [ends for row in shown.relations for ends in (row[:2], row[1::-1])]
        assert covered_pairs(shown, truth) == [
            any(iou(shown.boxes[ends], truth.boxes[[*pair]]).min() >= 0.5 for ends in edges)
            for pair in pairs
        ]
