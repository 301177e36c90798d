"""Detection AP, as COCO defines it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from sgg.core import GraphSet, InputError, SceneGraph
from sgg.core.boxes import area, intersection
from sgg.core.ragged import owners, ranking
from sgg.core.repeated_objects import with_shared_objects
from sgg.evaluation.matches import box_overlap, claim_greedily, equal_rows, object_matches
from sgg.evaluation.pairing import Pairing, fingerprint, scorable, scorable_truth
from sgg.evaluation.report import Report

THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)


def detection_report(truth: Iterable[SceneGraph], predictions: Iterable[SceneGraph]) -> Report:
    """Box AP. A crowd need not be found, and a spare detection inside one is no mistake."""
    pairing = Pairing(
        scorable_truth(truth), with_shared_objects(scorable(predictions, "predictions"))
    )
    images, parts = np.arange(len(pairing.truth)), []
    totals = np.zeros(len(pairing.vocabulary.objects), dtype=int)
    for true_chunk, chunk in pairing.chunks(images):
        order = ranking(chunk.scores, chunk.object_starts)
        ranked = replace(chunk, boxes=chunk.boxes[order], labels=chunk.labels[order])
        crowds = true_chunk.crowds()
        correct = _correct(ranked, true_chunk, crowds)
        excused = _share_in_crowd(ranked, true_chunk, crowds)[:, None] >= THRESHOLDS
        parts.append((ranked.labels, chunk.scores[order], correct, correct | ~excused))
        totals += np.bincount(true_chunk.labels[~crowds], minlength=len(totals))
    if not totals.any():
        raise InputError(f"{pairing.truth.source}: holds no single object to detect")
    labels, scores, correct, counted = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((-scores, labels))
    by_class = np.split(order, np.searchsorted(labels[order], np.arange(1, len(totals))))
    precisions = 100 * np.mean(
        [
            [
                _average_precision(hits[kept], total)
                for hits, kept in zip(correct[rows].T, counted[rows].T, strict=True)
            ]
            for rows, total in zip(by_class, totals, strict=True)
            if total
        ],
        axis=0,
    )
    metrics = {"AP": precisions.mean(), "AP50": precisions[0], "AP75": precisions[5]}
    return Report(
        protocol="coco",
        task="detection",
        images=len(images),
        test_set=fingerprint(pairing.truth),
        metrics={name: float(value) for name, value in metrics.items()},
        images_without_prediction=int((pairing.partners < 0).sum()),
        notes=pairing.notes(images),
    )


def _correct(ranked: GraphSet, truth: GraphSet, crowds: np.ndarray) -> np.ndarray:
    """[detections, thresholds]: whether it takes a true object."""
    matches = object_matches(ranked, truth, THRESHOLDS[0], partial(box_overlap, pad=0))
    same_label = ranked.labels[matches.predicted] == truth.labels[matches.true]
    matches = matches.where(same_label & ~crowds[matches.true])
    correct = np.zeros((len(THRESHOLDS), len(ranked.labels)), dtype=bool)
    for row, threshold in zip(correct, THRESHOLDS, strict=True):
        row[claim_greedily(matches.where(matches.overlap >= threshold)).predicted] = True
    return correct.T


def _share_in_crowd(detected: GraphSet, truth: GraphSet, crowds: np.ndarray) -> np.ndarray:
    """[detections]: the most of its area that one crowd of its class covers."""
    rows, crowd_rows = equal_rows(
        [owners(detected.object_starts), detected.labels],
        [owners(truth.object_starts)[crowds], truth.labels[crowds]],
    )
    boxes, shares = detected.boxes[rows], np.zeros(len(detected.boxes))
    covered = intersection(boxes, truth.boxes[crowds][crowd_rows])
    np.maximum.at(shares, rows, covered / area(boxes).clip(min=1e-12))
    return shares


def interpolated_precision(correct: np.ndarray) -> np.ndarray:
    """At each place in a ranking, the best precision there or further down."""
    precision = correct.cumsum() / np.arange(1, len(correct) + 1)
    return np.maximum.accumulate(precision[::-1])[::-1]


def _average_precision(correct: np.ndarray, total: int) -> float:
    precision = np.append(interpolated_precision(correct), 0)
    return float(precision[np.searchsorted(correct.cumsum() / total, RECALLS)].mean())
