"""Detection AP, as COCO defines it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from sgg.core import SceneGraph
from sgg.core.ragged import ranking
from sgg.evaluation.matches import claim_greedily, match_sets
from sgg.evaluation.pairing import Pairing, scorable
from sgg.evaluation.report import Report

THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)


def detection_report(truth: Iterable[SceneGraph], predictions: Iterable[SceneGraph]) -> Report:
    pairing = Pairing(scorable(truth, "truth"), scorable(predictions, "predictions"))
    images, parts = np.arange(len(pairing.truth)), []
    totals = np.zeros(len(pairing.vocabulary.objects), dtype=int)
    for true_chunk, chunk in pairing.chunks(images):
        order = ranking(chunk.scores, chunk.object_starts)
        boxes, labels = chunk.boxes[order], chunk.labels[order]
        ranked = replace(chunk, boxes=boxes, relation_starts=np.zeros_like(chunk.relation_starts))
        matches = match_sets(ranked, true_chunk, THRESHOLDS[0], pad=0)[0]
        matches = matches.where(labels[matches.predicted] == true_chunk.labels[matches.true])
        correct = np.zeros((len(labels), len(THRESHOLDS)), dtype=bool)
        for column, threshold in enumerate(THRESHOLDS):
            correct[
                claim_greedily(matches.where(matches.overlap >= threshold)).predicted, column
            ] = True
        parts.append((labels, chunk.scores[order], correct))
        totals += np.bincount(true_chunk.labels, minlength=len(totals))
    labels, scores, correct = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((-scores, labels))
    by_class = np.split(correct[order], np.searchsorted(labels[order], np.arange(1, len(totals))))
    precisions = 100 * np.mean(
        [
            [_average_precision(column, total) for column in hits.T]
            for hits, total in zip(by_class, totals, strict=True)
            if total
        ],
        axis=0,
    )
    metrics = {"AP": precisions.mean(), "AP50": precisions[0], "AP75": precisions[5]}
    return Report(
        protocol="coco",
        task="detection",
        images=len(images),
        metrics={name: float(value) for name, value in metrics.items()},
        images_without_prediction=int((pairing.partners < 0).sum()),
        notes=pairing.notes(images),
    )


def _average_precision(correct: np.ndarray, total: int) -> float:
    found = correct.cumsum()
    precision = np.append(found / np.arange(1, len(found) + 1), 0)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[np.searchsorted(found / total, RECALLS)].mean())
