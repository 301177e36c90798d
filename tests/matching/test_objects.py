from itertools import permutations

import numpy as np
import pytest
import torch
from helpers import random_boxes
from torchvision.ops import box_iou

from sgg import InputError
from sgg.matching import hungarian, match_objects, match_one_to_one, match_pairs

LIBRARIES = [np.asarray, torch.as_tensor]


@pytest.mark.parametrize("convert", LIBRARIES)
def test_hungarian_equals_brute_force_on_unequal_sizes(convert):
    random = np.random.default_rng(0)
    scores, (rows, columns) = random.normal(size=(20, 4, 5)), random.integers(0, 5, (2, 20))
    result = hungarian(convert(scores), convert(rows), convert(columns))
    assert type(result) is type(convert(scores))
    for matrix, chosen, n1, n2 in zip(scores, np.asarray(result), rows, columns, strict=True):
        real = matrix[:n1, :n2] if n1 <= n2 else matrix[:n1, :n2].T
        orders = permutations(range(real.shape[1]), len(real))
        best = max(sum(real[i, j] for i, j in enumerate(order)) for order in orders)
        assert (matrix * chosen).sum() == pytest.approx(best)
        assert chosen.sum() == chosen[:n1, :n2].sum() == min(n1, n2)


@pytest.mark.parametrize(
    "arguments", [(np.zeros(3),), (np.full((2, 2), np.nan),), (np.zeros((1, 2, 2)), [3])]
)
def test_hungarian_refuses_bad_input(arguments):
    with pytest.raises(InputError, match="hungarian"):
        hungarian(*arguments)


@pytest.mark.parametrize("convert", LIBRARIES)
def test_object_and_pair_matches_equal_a_loop_over_torchvision_iou(convert):
    random = np.random.default_rng(1)
    boxes, true_boxes = (random_boxes(random, 2 * n).reshape(2, n, 4) for n in (7, 5))
    pairs, true_pairs = random.integers(7, size=(2, 30, 2)), random.integers(5, size=(2, 9, 2))
    overlap = match_objects(convert(boxes), convert(true_boxes), 0.1)
    hits = match_pairs(overlap > 0, convert(pairs), convert(true_pairs))
    for image in range(2):
        peer = box_iou(torch.tensor(boxes[image]), torch.tensor(true_boxes[image])).numpy()
        assert np.asarray(overlap[image]) == pytest.approx(peer * (peer >= 0.1))
        assert hits[image].tolist() == [
            [min(peer[s, ts], peer[o, to]) >= 0.1 for ts, to in true_pairs[image]]
            for s, o in pairs[image]
        ]
    assert hits.any()


@pytest.mark.parametrize("convert", LIBRARIES)
def test_one_to_one_prefers_labels_to_overlap(convert):
    overlap = convert([[[1.0, 0.5], [0.0, 1.0]]])
    same_label = convert([[[False, True], [False, False]]])
    assert match_one_to_one(overlap, same_label).tolist() == [[[0, 0.5], [0, 0]]]
