"""What became of each true object and triplet. Every metric, at every K, is read from this."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sgg.core import GraphSet
from sgg.core.boxes import enclosing
from sgg.core.ragged import first_occurrences, kept_starts, owners, ranking
from sgg.evaluation.matches import Matches, claim_greedily, match_sets
from sgg.evaluation.protocols import Protocol

NEVER = np.iinfo(np.int32).max
PAD = 1.0  # the literature counts a box's width as x2 - x1 + 1
# The first of these that applies is why a triplet was missed.
CAUSES = (
    "end not found",
    "end mislabelled",
    "pair not proposed",
    "wrong predicate",
    "ranked too low",
)


class Outcomes(NamedTuple):
    """A rank counts from 0, and is that of the best prediction to hit the row, or NEVER."""

    object_counts: np.ndarray  # [images]
    relation_counts: np.ndarray  # [images]
    object_rank: np.ndarray  # [objects]
    triplets: np.ndarray  # [relations, 3] subject label, object label, predicate
    rank: np.ndarray  # [relations] as the protocol's R counts
    free_rank: np.ndarray  # without the graph constraint
    pair_rank: np.ndarray  # whatever the predicate
    predicate_rank: np.ndarray  # whatever the ends' labels
    phrase_rank: np.ndarray  # by union boxes; pooled protocols only
    cause: np.ndarray  # a position in CAUSES, for any K at which the triplet is missed


def _positions(starts: np.ndarray) -> np.ndarray:
    return np.arange(starts[-1]) - starts[owners(starts)]


def _best(matches: Matches, ranks: np.ndarray, true_rows: int) -> np.ndarray:
    best = np.full(true_rows, NEVER, dtype=np.int32)
    np.minimum.at(best, matches.true, ranks[matches.predicted].astype(np.int32))
    return best


def constrained_ranks(ranked: GraphSet) -> np.ndarray:
    """Each relation's rank under the graph constraint: NEVER unless it is its pair's best."""
    best_of_pair = first_occurrences(*ranked.end_rows().T)
    ranks = np.full(len(best_of_pair), NEVER)
    ranks[best_of_pair] = _positions(kept_starts(ranked.relation_starts, best_of_pair))
    return ranks


def find_outcomes(
    truth: GraphSet, predicted: GraphSet, protocol: Protocol, threshold: float, largest_k: int
) -> Outcomes:
    """`truth` and `predicted` hold the same images in the same order, in one vocabulary."""
    truth, predicted = protocol.true_graphs(truth), protocol.ranked_predictions(predicted)
    objects, relations = match_sets(predicted, truth, threshold, PAD, protocol.one_to_one_objects)

    object_ranks = np.empty(len(predicted.boxes), dtype=int)
    object_ranks[ranking(predicted.scores, predicted.object_starts)] = _positions(
        predicted.object_starts
    )
    named = objects.where(predicted.labels[objects.predicted] == truth.labels[objects.true])
    object_rank = _best(named, object_ranks, len(truth.boxes))

    free_ranks, ranks = _positions(predicted.relation_starts), constrained_ranks(predicted)
    triplets, true_triplets = predicted.label_triplets(), truth.label_triplets()
    count = len(true_triplets)
    agree = triplets[relations.predicted] == true_triplets[relations.true]
    hits = relations.where(agree.all(axis=1))
    free_rank, rank = _best(hits, free_ranks, count), _best(hits, ranks, count)
    pair_rank = _best(relations.where(agree[:, 0] & agree[:, 1]), ranks, count)
    offered, phrase_rank = rank, np.full(count, NEVER)
    if protocol.pooled:
        offered, rank = free_rank, _best(claim_greedily(hits), free_ranks, count)
        top = free_ranks < largest_k
        phrases = match_sets(
            _phrases(predicted.filtered(relations=top)), _phrases(truth), threshold, PAD
        )[0]
        same = (triplets[top][phrases.predicted] == true_triplets[phrases.true]).all(axis=1)
        phrase_rank = _best(claim_greedily(phrases.where(same)), free_ranks[top], count)

    ends = truth.end_rows()
    passed = [
        (np.bincount(objects.true, minlength=len(truth.boxes)) > 0)[ends].all(axis=1),
        (object_rank < NEVER)[ends].all(axis=1),
        pair_rank < NEVER,
        offered < NEVER,
    ]
    return Outcomes(
        object_counts=truth.object_counts,
        relation_counts=truth.relation_counts,
        object_rank=object_rank,
        triplets=true_triplets,
        rank=rank,
        free_rank=free_rank,
        pair_rank=pair_rank,
        predicate_rank=_best(relations.where(agree[:, 2]), ranks, count),
        phrase_rank=phrase_rank,
        cause=np.sum(passed, axis=0),  # each stage implies the one before
    )


def _phrases(graphs: GraphSet) -> GraphSet:
    """Each relation as one object, its union box, for matching by boxes alone."""
    subjects, objects = graphs.boxes[graphs.end_rows().T]
    return replace(
        graphs,
        boxes=enclosing(subjects, objects),
        object_starts=graphs.relation_starts,
        relation_starts=np.zeros_like(graphs.relation_starts),
    )
