import contextlib
import io
import json
from dataclasses import replace

import brute_force
import numpy as np
import pytest
from helpers import NAMES, SHARED, needs_real_data, noisy_prediction, random_boxes, random_graph
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from sgg import InputError, SceneGraph, Vocabulary, compare, evaluate, read_graphs
from sgg.evaluation import detection_report, matches, pairing

PROTOCOLS = ["motifs", "imp", "vrd", "strict"]


def random_case(seed, images=30):
    random = np.random.default_rng(seed)
    truths = [
        random_graph(random, str(i), random.integers(1, 6), random.integers(0, 8))
        for i in range(images)
    ]
    for truth in truths[::3]:  # overlapping true boxes, as Visual Genome has
        truth.boxes[-1] = truth.boxes[0] + random.uniform(-2, 2, 4)
    return truths, [noisy_prediction(random, truth) for truth in truths]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(("seed", "k", "iou"), [(0, 3, 0.5), (1, 8, 0.7), (2, 100, 0.3)])
def test_every_metric_equals_brute_force(protocol, seed, k, iou):
    truths, guesses = random_case(seed)
    train = random_graph(np.random.default_rng(9), "train", 5, 12)
    seen = {(train.labels[s], train.labels[o], p) for s, o, p in train.relations}
    report = evaluate(truths, guesses[::-1], protocol, train=[train], ks=[k], iou=iou, resamples=0)
    metrics, misses = brute_force.score(truths, guesses, protocol, k, iou, seen)
    assert report.metrics == pytest.approx(metrics)
    assert {cause: n for cause, n in report.misses[f"R@{k}"].items() if n} == misses
    assert metrics[f"R@{k}"] > 0


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_size_of_working_blocks_changes_nothing(protocol, monkeypatch):
    truths, guesses = random_case(3)
    whole = evaluate(truths, guesses[5:], protocol, resamples=20)
    monkeypatch.setattr(pairing, "CHUNK", 4)
    monkeypatch.setattr(matches, "BLOCK_CELLS", 30)
    monkeypatch.setattr(matches, "SLICE_CELLS", 10)
    assert evaluate(truths, guesses[5:], protocol, resamples=20) == whole


@needs_real_data
@pytest.mark.parametrize("protocol", ["motifs", "imp"])
def test_the_standard_evaluators_figures_are_reproduced(protocol):
    truth, guesses = (read_graphs(SHARED / f"scoring/{n}.jsonl") for n in ("truth", "predictions"))
    report = evaluate(truth, guesses, protocol, train=read_graphs(SHARED / "genome/train.jsonl"))
    expected = json.loads((SHARED / "scoring/expected.json").read_text())[protocol]
    assert {name: report.metrics[name] for name in expected} == pytest.approx(expected, abs=0.01)


def test_calling_the_boy_a_man_keeps_ten_of_sixteen_entries():
    names = Vocabulary(("boy", "man", "a", "b", "c", "d", "e"), ("has",))
    boxes = [[20 * i, 0, 20 * i + 10, 10] for i in range(6)]
    truth = SceneGraph(names, boxes, [0, 2, 3, 4, 5, 6], [[0, i, 0] for i in range(1, 6)], id="x")
    metrics = evaluate([truth], [replace(truth, labels=[1, 2, 3, 4, 5, 6])]).metrics
    assert (metrics["R@50"], metrics["SGGen+@50"]) == (0, 62.5)


def test_duplicating_boxes_raises_motifs_recall_but_not_strict():
    boxes = [[0, 0, 10, 10], [20, 0, 30, 10]]
    truth = SceneGraph(NAMES, boxes, [0, 2], [[0, 1, 1]], id="x")
    honest = replace(truth, relations=[[0, 1, 0]])
    hedged = SceneGraph(NAMES, boxes * 2, [0, 2, 0, 2], [[0, 1, 0], [2, 3, 1]], id="x")

    def recalls(protocol):
        return [evaluate([truth], [g], protocol).metrics["R@50"] for g in (honest, hedged)]

    assert recalls("motifs") == [0, 100]
    assert recalls("strict") == [0, 0]


def test_widths_count_both_end_pixels():
    truth = SceneGraph(NAMES, [[0, 0, 9, 9], [20, 0, 29, 9]], [0, 1], [[0, 1, 0]], id="x")
    half = replace(truth, boxes=[[0, 0, 4, 9], [20, 0, 29, 9]])  # 5 of 10 columns, not 4 of 9
    assert evaluate([truth], [half]).metrics["R@20"] == 100


def test_an_image_without_prediction_scores_zero_and_is_counted():
    random = np.random.default_rng(0)
    truths = [
        random_graph(random, name, 4, count) for name, count in zip("abc", (1, 1, 0), strict=True)
    ]
    report = evaluate(truths, [truths[0], replace(truths[0], id="other")])
    assert (report.images, report.images_without_prediction) == (2, 1)
    assert report.metrics["R@20"] == 50
    assert len(report.notes) == 3
    assert "zR@20" not in report.metrics


def test_labels_match_whatever_their_case_spacing_or_accent_encoding():
    truth = random_graph(np.random.default_rng(0), "x")
    truth.vocabulary = Vocabulary(("café", "hot dog", "mat"), NAMES.predicates)
    typed = Vocabulary(("CAFE\u0301", " Hot  dog", "Mat"), ("BY", "On", "under "))
    assert evaluate([truth], [replace(truth, vocabulary=typed)]).metrics["ngR@20"] == 100


def test_the_task_is_read_off_the_predictions():
    truths, guesses = random_case(0)
    relabelled = [replace(truth, labels=(truth.labels + 1) % 3) for truth in truths]
    tasks = [evaluate(truths, g, resamples=0).task for g in (guesses, relabelled, truths)]
    assert tasks == ["sgdet", "sgcls", "predcls"]


def test_a_nan_score_in_memory_is_refused():
    truths, guesses = random_case(0)
    guesses[2].scores[0] = np.nan
    with pytest.raises(InputError, match="image '2', object 0: the score is NaN"):
        evaluate(truths, guesses)


def coin_flips(count, wrong):
    truth = SceneGraph(NAMES, [[0, 0, 9, 9], [20, 0, 29, 9]], [0, 1], [[0, 1, 0]])
    return [replace(truth, id=str(i), relations=[[0, 1, int(i in wrong)]]) for i in range(count)]


def test_intervals_agree_with_the_binomial_formula():
    report = evaluate(coin_flips(400, ()), coin_flips(400, range(200)))
    margin = 100 * 1.96 * (0.25 / 400) ** 0.5
    assert report.intervals["R@20"] == pytest.approx([50 - margin, 50 + margin], abs=0.6)


def test_paired_intervals_resolve_a_difference_that_separate_ones_hide():
    result = compare(*(coin_flips(400, range(wrong)) for wrong in (0, 200, 188)))
    margin = 100 * 1.96 * (0.03 * 0.97 / 400) ** 0.5
    assert result.differences["R@20"] == pytest.approx(3)
    assert result.intervals["R@20"] == pytest.approx([3 - margin, 3 + margin], abs=0.4)


def test_per_predicate_recalls_average_to_mean_recall():
    truths, guesses = random_case(4)
    report = evaluate(truths, guesses)
    rows = report.predicates.values()
    assert np.mean([row["R@20"] for row in rows]) == pytest.approx(report.metrics["mR@20"])
    assert sum(row["count"] for row in rows) == sum(len(truth.relations) for truth in truths)


def test_detection_ap_equals_pycocotools():
    truths, guesses = random_case(5, images=60)
    random = np.random.default_rng(0)
    for guess in guesses:
        guess.scores = random.random(len(guess.boxes))
        guess.boxes[0] = random_boxes(random, 1)

    def annotations(graphs):
        rows = [(g, row) for g in graphs for row in range(len(g.boxes))]
        return [
            {
                "id": number,
                "image_id": int(g.id),
                "category_id": int(g.labels[row]),
                "bbox": [*g.boxes[row, :2], *(g.boxes[row, 2:] - g.boxes[row, :2])],
                "score": g.scores[row],
                "area": 1,
                "iscrowd": 0,
            }
            for number, (g, row) in enumerate(rows, 1)
        ]

    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {
            "info": {},
            "images": [{"id": int(g.id)} for g in truths],
            "categories": [{"id": i} for i in range(3)],
            "annotations": annotations(truths),
        }
        coco.createIndex()
        peer = COCOeval(coco, coco.loadRes(annotations(guesses[4:])), "bbox")
        peer.evaluate(), peer.accumulate(), peer.summarize()
    ours = detection_report(truths, guesses[4:]).metrics
    assert list(ours.values()) == pytest.approx(100 * peer.stats[:3], abs=1e-6)
