import numpy as np
import pytest
from detectron2.data.samplers import RepeatFactorTrainingSampler
from helpers import random_graph

from sgg import GraphSet
from sgg.data.repeat_factors import repeat_factors
from sgg.data.sampler import Batches


def test_the_factors_are_detectron2s_with_predicates_for_classes():
    random = np.random.default_rng(0)
    graphs = [random_graph(random, str(i), 3, random.integers(4)) for i in range(40)]
    records = [{"annotations": [{"category_id": p} for p in g.relations[:, 2]]} for g in graphs]
    expected = RepeatFactorTrainingSampler.repeat_factors_from_category_frequency(records, 0.9)
    assert repeat_factors(GraphSet.of(graphs), 0.9) == pytest.approx(expected.numpy())
    assert expected.max() > 1


def test_images_come_as_often_as_their_factors_say_and_a_resumed_run_draws_the_same():
    repeats = np.array([1, 1.25, 3.5, 1, 1.25])

    def items(steps):
        batches = Batches(np.array([0, 1, 0, 1, 0]), 2, steps, repeats=repeats)
        return [draw.item for batch in batches for draw in batch]

    drawn = items(range(2000))
    assert np.bincount(drawn) / 500 == pytest.approx(repeats, abs=0.06)
    assert items(range(1001, 2000)) == drawn[2002:]
