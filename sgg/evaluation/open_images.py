"""The precision metrics of Open Images, as PySGG computes them."""

import numpy as np

from sgg.core.ragged import first_occurrences
from sgg.evaluation.detection import interpolated_precision
from sgg.evaluation.matches import Matches, triplet_matches
from sgg.evaluation.pairing import Pairing
from sgg.evaluation.protocols import Protocol, relation_ranks

TRIPLETS_PER_IMAGE = 100


def weighted_average_precisions(
    pairing: Pairing, protocol: Protocol, threshold: float
) -> list[float]:
    """Of relationships and of phrases: each predicate's AP, weighted by its true count.

    Images without a true relation count too, since all that is predicted for them is wrong.
    """
    parts, total = [], 0
    for truth, predicted in pairing.chunks(np.arange(len(pairing.truth))):
        truth, ranked = protocol.true_graphs(truth), protocol.ranked_predictions(predicted)
        top = relation_ranks(ranked, protocol.per_pair) < TRIPLETS_PER_IMAGE
        ranked = ranked.filtered(relations=top)
        correct = np.zeros((len(ranked.relations), 2), dtype=bool)
        for column, matches in zip(correct.T, triplet_matches(ranked, truth), strict=True):
            column[_correct_rows(matches, threshold)] = True
        parts.append((ranked.relations[:, 2], ranked.relation_scores, correct))
        total += len(truth.relations)
    predicates, scores, correct = map(np.concatenate, zip(*parts, strict=True))
    areas = np.zeros(2)
    for predicate in np.unique(predicates[correct.any(axis=1)]):
        rows = np.flatnonzero(predicates == predicate)
        columns = correct[rows[np.argsort(-scores[rows], kind="stable")]].T
        areas += [interpolated_precision(hits)[hits].sum() for hits in columns]  # AP × true count
    return (100 * areas / total).tolist()


def _correct_rows(matches: Matches, threshold: float) -> np.ndarray:
    """A triplet tries only the true one that it overlaps most, and fails if that is taken."""
    matches = matches.where(matches.overlap > threshold)
    matches = matches.where(np.lexsort((matches.true, -matches.overlap, matches.predicted)))
    matches = matches.where(first_occurrences(matches.predicted))
    return matches.predicted[first_occurrences(matches.true)]
