import json
from collections import Counter
from dataclasses import replace

import brute_force
import numpy as np
import pytest
from helpers import NAMES, SHARED, needs_real_data, random_case, random_graph

from sgg import InputError, SceneGraph, Vocabulary, compare, evaluate, read_graphs
from sgg.core import Extras
from sgg.evaluation import METRICS, Share, matches, pairing, recall_ceiling

PROTOCOLS = ["motifs", "imp", "vrd", "strict", "openimages"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    ("seed", "k", "iou", "per_pair"),
    [(0, 3, 0.5, None), (1, 8, 0.7, 1), (2, 100, 0.3, None), (3, 5, 0.5, 2)],
)
def test_every_metric_equals_brute_force(protocol, seed, k, iou, per_pair):
    truths, guesses = random_case(seed)
    train = random_graph(np.random.default_rng(9), "train", 5, 12)
    seen = {(train.labels[s], train.labels[o], p) for s, o, p in train.relations}
    report = evaluate(
        truths,
        guesses[::-1],
        protocol,
        train=[train],
        ks=[k],
        iou=iou,
        per_pair=per_pair,
        resamples=0,
    )
    metrics, misses = brute_force.score(truths, guesses, protocol, k, iou, seen, per_pair)
    recalls = {name: value for name, value in report.metrics.items() if "_" not in name}
    assert recalls == pytest.approx(metrics)
    assert recall_ceiling(truths, guesses, protocol, iou=iou) == pytest.approx(metrics["ceiling"])
    assert {cause: n for cause, n in report.misses[f"R@{k}"].items() if n} == misses
    assert metrics[f"R@{k}"] > 0


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_size_of_working_blocks_changes_nothing(protocol, monkeypatch):
    truths, guesses = random_case(3)
    whole = evaluate(truths, guesses[5:], protocol, ks=[2], resamples=20)
    monkeypatch.setattr(pairing, "CHUNK", 4)
    monkeypatch.setattr(matches, "BLOCK_CELLS", 30)
    monkeypatch.setattr(matches, "JOIN_ROWS", 3)
    assert evaluate(truths, guesses[5:], protocol, ks=[2], resamples=20) == whole


@needs_real_data
@pytest.mark.parametrize("protocol", ["motifs", "imp", "openimages"])
def test_the_standard_evaluators_figures_are_reproduced(protocol):
    truth, guesses = (read_graphs(SHARED / f"scoring/{n}.jsonl") for n in ("truth", "predictions"))
    report = evaluate(truth, guesses, protocol, train=read_graphs(SHARED / "genome/train.jsonl"))
    expected = json.loads((SHARED / "scoring/expected.json").read_text()).get(protocol)
    expected = expected or json.loads((SHARED / "scoring/expected_openimages.json").read_text())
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
    hedged = SceneGraph(NAMES, boxes * 2, [0, 2, 0, 2], [[0, 1, 0], [2, 3, 1], [1, 0, 0]], id="x")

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


@pytest.mark.parametrize("seed", range(3))
def test_open_images_precision_equals_brute_force(seed):
    truths, guesses = random_case(seed, images=60)
    report = evaluate(truths, guesses, "openimages", resamples=10)
    ends, phrases = (brute_force.weighted_ap(truths, guesses, phrase) for phrase in (False, True))
    assert [report.metrics[f"wmAP_{kind}"] for kind in ("rel", "phr")] == pytest.approx(
        [ends, phrases]
    )
    score = 0.2 * report.metrics["R@50"] + 0.4 * ends + 0.4 * phrases
    assert report.metrics["score_wtd"] == pytest.approx(score) and ends > 0
    assert "R@50" in report.intervals and "score_wtd" not in report.intervals


def test_open_images_precision_needs_an_overlap_above_a_half_within_the_best_hundred():
    truth = SceneGraph(NAMES, [[0, 0, 9, 9], [20, 0, 29, 9]], [0, 1], [[0, 1, 0]], id="x")
    half = replace(truth, boxes=[[0, 0, 4, 9], [20, 0, 29, 9]])
    metrics = evaluate([truth], [half], "openimages").metrics
    assert (metrics["R@50"], metrics["wmAP_rel"]) == (100, 0)
    for before, expected in (99, 100), (100, 0):
        relations = [[1, 2 + row, 1] for row in range(before)] + [[0, 1, 0]]
        boxes = [*truth.boxes, *[[50, 50, 60, 60]] * 100]
        late = SceneGraph(NAMES, boxes, [0, 1] + [2] * 100, relations, id="x")
        assert evaluate([truth], [late], "openimages").metrics["wmAP_rel"] == expected


def test_every_report_states_its_predicates_per_pair():
    truths, guesses = random_case(0)
    for protocol, given, stated in ("motifs", None, 1), ("vrd", None, "all"), ("vrd", 70, 70):
        report = evaluate(truths, guesses, protocol, per_pair=given, resamples=0)
        assert report.to_dict()["per_pair"] == stated and f"k = {stated}" in report.heading()


def test_head_body_and_tail_follow_the_shares_of_the_training_relations():
    truths, guesses = random_case(4)
    counts = Counter(
        {("cat", "on", "mat"): 900, ("cat", "by", "mat"): 25, ("cat", "under", "dog"): 1}
    )
    counts["bird", "over", "cat"] = 74  # unknown to the truth, but part of the total
    report = evaluate(truths, guesses, train=counts)
    assert report.groups == {"head": ["on"], "body": ["by"], "tail": ["under"]}
    for group, (name,) in report.groups.items():
        assert report.metrics[f"mR_{group}@20"] == pytest.approx(report.predicates[name]["R@20"])
    unseen = [triplet not in counts for truth in truths for triplet in truth.triplets()]
    assert report.zero_shot_triplets == sum(unseen) < len(unseen)
    assert f"Zero-shot: {sum(unseen)} true triplets" in str(report) and "Body: by" in str(report)

    names = Vocabulary(("cat", "mat", "dog", "bird"), ("on", "by", "under", "over"))
    relations = np.repeat([[0, 1, 0], [0, 1, 1], [0, 2, 2], [3, 0, 3]], [900, 25, 1, 74], axis=0)
    graph = SceneGraph(names, [[0, 0, 9, 9]] * 4, range(4), relations)
    assert evaluate(truths, guesses, train=[graph]) == report
    uncounted = evaluate(truths, guesses, train=list(counts))
    assert uncounted.metrics["zR@20"] == report.metrics["zR@20"] and not uncounted.groups


def test_a_crowd_is_no_missed_object():
    found = SceneGraph(NAMES, [[0, 0, 9, 9], [20, 0, 29, 9]], [0, 1], [[0, 1, 0]], id="x")
    boxes, extras = [*found.boxes, [40, 0, 90, 50]], Extras(objects={2: {"iscrowd": 1}})
    truth = SceneGraph(NAMES, boxes, [0, 1, 0], found.relations, id="x", extras=extras)
    assert set(evaluate([truth], [found]).metrics.values()) == {100}


def test_the_fingerprint_knows_a_test_set_in_any_order_and_tells_it_from_another():
    truths, guesses = random_case(0)

    def test_set(graphs):
        return evaluate(graphs, guesses, resamples=0).test_set

    moved = replace(truths[1], boxes=truths[1].boxes + 1)
    renamed = replace(truths[1], relations=truths[1].relations[:, [1, 0, 2]])
    assert test_set(truths[::-1]) == test_set(truths)
    others = [truths[2:], [truths[0], moved, *truths[2:]], [truths[0], renamed, *truths[2:]]]
    assert len({test_set(graphs) for graphs in (truths, *others)}) == 4


def test_a_registered_metric_shows_in_reports_and_comparisons(monkeypatch):
    def on_recall(outcomes, k):
        on = outcomes.pairing.vocabulary.predicates.index("on")
        return Share(outcomes.found.rank < k, outcomes.images, among=outcomes.predicates == on)

    monkeypatch.setitem(METRICS, "onR", on_recall)
    monkeypatch.setitem(METRICS, "half", lambda outcomes: lambda scores: scores["onR@20"] / 2)
    monkeypatch.setitem(METRICS, "triplets", lambda outcomes: len(outcomes.predicates))
    truths, guesses = random_case(4)
    report = evaluate(truths, guesses, resamples=50)
    expected = report.predicates["on"]["R@20"]
    assert report.metrics["onR@20"] == pytest.approx(expected) == 2 * report.metrics["half"]
    assert report.metrics["triplets"] == sum(len(truth.relations) for truth in truths)
    assert {"onR@20", "half"} <= report.intervals.keys() and "triplets" not in report.intervals
    assert "\nonR " in str(report) and "| onR |" in report.markdown()
    assert compare(truths, guesses, truths, resamples=0).b["onR@20"] > expected
    monkeypatch.setitem(METRICS, "onR", lambda outcomes, k: outcomes.found.rank < k)
    with pytest.raises(InputError, match="onR@20 must return a Share"):
        evaluate(truths, guesses)


def test_an_image_at_the_limit_of_objects_is_scored():
    corners = 20 * np.indices((100, 50)).reshape(2, -1).T
    rows = np.arange(100_000)
    relations = np.column_stack([rows % 5000, (rows + 1 + rows // 5000) % 5000, rows % 3])
    truth = SceneGraph(
        NAMES, np.hstack([corners, corners + 15]), rows[:5000] % 3, relations, id="x"
    )
    guess = replace(truth, relations=relations[:70_000], relation_scores=[])
    misses = evaluate([truth], [guess], resamples=0).misses["R@100"]
    assert {cause: count for cause, count in misses.items() if count} == {
        "hit": 100,
        "ranked too low": 69_900,
        "pair not proposed": 30_000,
    }
