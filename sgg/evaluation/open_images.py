"""The precision metrics of Open Images, as PySGG computes them."""

import numpy as np

from sgg.core import GraphSet
from sgg.core.ragged import first_occurrences
from sgg.evaluation.detection import interpolated_precision
from sgg.evaluation.matches import triplet_matches
from sgg.evaluation.outcomes import Outcomes
from sgg.evaluation.protocols import relation_ranks

TRIPLETS_PER_IMAGE = 100


def weighted_average_precision(outcomes: Outcomes, *, phrase: bool) -> float | None:
    """Each predicate's AP, weighted by its true count, over all images, with relations or not."""
    protocol, pairing, parts = outcomes.protocol, outcomes.pairing, []
    if not protocol.average_precision:
        return None
    for truth, predicted in pairing.chunks(np.arange(len(pairing.truth))):
        ranked = protocol.ranked_predictions(predicted)
        top = relation_ranks(ranked, protocol.per_pair) < TRIPLETS_PER_IMAGE
        ranked = ranked.filtered(relations=top)
        correct = _correct(ranked, protocol.true_graphs(truth), outcomes.iou, phrase)
        parts.append((ranked.relations[:, 2], ranked.relation_scores, correct))
    predicates, scores, correct = map(np.concatenate, zip(*parts, strict=True))
    area = 0.0
    for predicate in np.unique(predicates[correct]):
        own = predicates == predicate
        hits = correct[own][np.argsort(-scores[own], kind="stable")]
        area += interpolated_precision(hits)[hits].sum()  # the AP times the true count
    return 100 * area / len(outcomes.predicates)


def _correct(ranked: GraphSet, truth: GraphSet, threshold: float, phrase: bool) -> np.ndarray:
    """A triplet tries only the true one that it overlaps most, and fails if that is taken."""
    matches = triplet_matches(ranked, truth, phrase)
    matches = matches.where(matches.overlap > threshold)
    matches = matches.where(np.lexsort((matches.true, -matches.overlap, matches.predicted)))
    matches = matches.where(first_occurrences(matches.predicted))
    correct = np.zeros(len(ranked.relations), dtype=bool)
    correct[matches.predicted[first_occurrences(matches.true)]] = True
    return correct
