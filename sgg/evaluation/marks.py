"""The fate of each edge of each image, as R@K counts it under the default protocol."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sgg.core import GraphSet, SceneGraph
from sgg.core.ragged import ranking
from sgg.evaluation.matches import claim_greedily, object_matches, relation_matches
from sgg.evaluation.outcomes import find_outcomes
from sgg.evaluation.pairing import Pairing, scorable, scorable_truth
from sgg.evaluation.protocols import PROTOCOLS, relation_ranks

MARKED_K, MARKED_IOU = 50, 0.5


class Marks(NamedTuple):
    """Which of one image's predicted and true relations the recall counts as found."""

    truth: SceneGraph
    counted: np.ndarray  # [predicted relations] among the K that R@K looks at
    hit: np.ndarray  # [predicted relations] counted, and matches a true triplet
    missed: np.ndarray  # [true relations]
    cause: np.ndarray  # [true relations] of a miss, as a position in CAUSES
    stand_in: np.ndarray  # [true objects] a matching predicted object, none used twice, or -1


def mark_edges(truth: GraphSet, predictions: GraphSet) -> Iterator[Marks | None]:
    """One for each prediction, in order: None where the truth lacks the image."""
    pairing = Pairing(scorable_truth(truth), scorable(predictions, "predictions"))
    true_indices = np.full(len(predictions), -1)
    joined = np.flatnonzero(pairing.partners >= 0)
    true_indices[pairing.partners[joined]] = joined
    chunks = pairing.chunks(true_indices[true_indices >= 0])
    marks = (image for chunk in chunks for image in _mark_chunk(*chunk))
    for index in true_indices.tolist():
        yield next(marks) if index >= 0 else None


def _mark_chunk(truth: GraphSet, predicted: GraphSet) -> Iterator[Marks]:
    protocol = PROTOCOLS["motifs"]
    outcomes = find_outcomes(truth, predicted, protocol, MARKED_IOU, MARKED_K)
    counted = np.empty(len(predicted.relations), dtype=bool)
    counted[ranking(predicted.relation_scores, predicted.relation_starts)] = (
        relation_ranks(protocol.ranked_predictions(predicted), 1) < MARKED_K
    )
    objects = object_matches(predicted, truth, MARKED_IOU)
    named = objects.where(predicted.labels[objects.predicted] == truth.labels[objects.true])
    pairs = relation_matches(named, predicted.end_rows()[counted], truth.end_rows())
    matched = np.flatnonzero(counted)[pairs.predicted]
    hit = np.zeros_like(counted)
    hit[matched[predicted.relations[matched, 2] == truth.relations[pairs.true, 2]]] = True

    by_score = ranking(predicted.scores, predicted.object_starts)
    claimed = claim_greedily(named._replace(predicted=np.argsort(by_score)[named.predicted]))
    stand_in = np.full(len(truth.boxes), -1)
    stand_in[claimed.true] = by_score[claimed.predicted]
    for image in range(len(truth)):
        rows = slice(*predicted.relation_starts[image : image + 2])
        true_rows = slice(*truth.relation_starts[image : image + 2])
        stand_ins = stand_in[slice(*truth.object_starts[image : image + 2])]
        yield Marks(
            truth=truth[image],
            counted=counted[rows],
            hit=hit[rows],
            missed=outcomes.rank[true_rows] >= MARKED_K,
            cause=outcomes.cause[true_rows],
            stand_in=np.maximum(stand_ins - predicted.object_starts[image], -1),
        )
