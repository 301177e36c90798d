from dataclasses import replace

import numpy as np
import pytest
from helpers import NAMES, random_case

from sgg import InputError, SceneGraph, evaluate
from sgg.core import Extras
from sgg.core.masks import encode_mask


def masked(graph, masks):
    encoded = (mask if isinstance(mask, dict) else encode_mask(mask) for mask in masks)
    return replace(graph, extras=Extras(objects={i: {"mask": m} for i, m in enumerate(encoded)}))


def ellipses(graph):
    y, x = np.indices((100, 120))
    return np.array(
        [
            np.hypot((2 * x - x1 - x2) / (x2 - x1), (2 * y - y1 - y2) / (y2 - y1)) < 1
            for x1, y1, x2, y2 in graph.boxes
        ]
    )


@pytest.mark.parametrize("seed", range(2))
def test_psg_equals_sgbench(seed):
    # Not in the dev extra, because it would bring NumPy 1 along.
    sgbench = pytest.importorskip("sgbench", reason="needs `pip install --no-deps sgbench`")
    truths, guesses = random_case(seed, images=40)
    expected = {"R@4": [], "mR@4": [], "ngR@4": [], "ngmR@4": []}
    for image, (truth, guess) in enumerate(zip(truths, guesses, strict=True)):
        if len(truth.relations) == 0:
            continue
        ranked = guess.relations[np.argsort(-guess.relation_scores, kind="stable")]
        mapping = sgbench.match_instances(
            ellipses(truth), truth.labels, ellipses(guess), guess.labels
        )
        for name, values in expected.items():
            distinct = ranked if name.startswith("ng") else ranked[:, :2]
            listed = ranked[np.sort(np.unique(distinct, axis=0, return_index=True)[1])]
            matched = sgbench.remap_triplets(mapping, listed[: 4 * (image >= 3)])
            values.append(sgbench.recall(4, "m" in name, truth.relations, matched, 3))
    sides = ([masked(g, ellipses(g)) for g in side] for side in (truths, guesses[:2:-1]))
    ours = evaluate(*sides, "psg", ks=[4], resamples=0).metrics
    for name, values in expected.items():
        assert 0 < ours[name] == pytest.approx(100 * np.nanmean(values, axis=0).mean())


def test_psg_keeps_the_figures_that_sgbench_gives():
    truths, guesses = random_case(0, images=40)
    sides = ([masked(g, ellipses(g)) for g in side] for side in (truths, guesses[3:]))
    ours = evaluate(*sides, "psg", ks=[4], resamples=0).metrics
    assert [ours[name] for name in ("R@4", "mR@4", "ngR@4")] == pytest.approx(
        [16.1466, 18.8388, 17.901], abs=1e-4
    )


PAIR = SceneGraph(NAMES, [[0, 0, 4, 4]] * 2, [0, 1], [[0, 1, 1]], id="x")
DIAGONAL = np.eye(4, dtype=bool)
TRUTH = masked(PAIR, [DIAGONAL] * 2)


def test_disjoint_masks_in_equal_boxes_do_not_match():
    guess = masked(PAIR, [~DIAGONAL] * 2)
    assert [evaluate([TRUTH], [guess], p).metrics["R@20"] for p in ("motifs", "psg")] == [100, 0]


def test_runs_may_be_listed():
    guess = masked(PAIR, [{"size": [4, 4], "counts": [0, 1, 4, 1, 4, 1, 4, 1]}] * 2)
    assert evaluate([TRUTH], [guess], "psg", iou=1).metrics["R@20"] == 100


def test_duplicate_masks_buy_nothing_under_psg_strict():
    hedged = SceneGraph(NAMES, [[0, 0, 4, 4]] * 3, [0, 1, 1], [[0, 1, 0], [0, 2, 1]], id="x")
    reports = (
        evaluate([TRUTH], [masked(hedged, [DIAGONAL] * 3)], p) for p in ("psg", "psg_strict")
    )
    assert [report.metrics["R@20"] for report in reports] == [100, 0]


@pytest.mark.parametrize(
    ("masks", "cause"),
    [
        ([], "it has none"),
        ([np.eye(5)], r"its size is \[5, 5\], but the truth's masks have \[4, 4\]"),
        ([{"size": [4, 4], "counts": [1, 2]}], "do not add up"),
        ([{"size": [4, 4], "counts": "12"}], "do not add up"),
        ([{"size": [4, 4], "counts": "1 2"}], "damaged"),
        ([{"size": [4, 4]}], "counts"),
    ],
)
def test_an_unusable_mask_is_named(masks, cause):
    with pytest.raises(InputError, match=f"image 'x', object 1: .*{cause}"):
        evaluate([TRUTH], [masked(PAIR, [DIAGONAL, *masks])], "psg")
