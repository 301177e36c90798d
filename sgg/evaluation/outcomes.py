"""What became of each true object and triplet. Every recall, at every K, is read from this."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sgg.core import GraphSet
from sgg.core.ragged import owners, ranking, starts_of
from sgg.evaluation.matches import (
    Matches,
    claim_greedily,
    has_match,
    object_matches,
    relation_matches,
    triplet_matches,
)
from sgg.evaluation.open_images import weighted_average_precisions
from sgg.evaluation.pairing import Pairing
from sgg.evaluation.protocols import NEVER, Protocol, positions, relation_ranks
from sgg.evaluation.training_split import TrainingSplit

# The first of these that applies is why a triplet was missed.
CAUSES = (
    "end not found",
    "end mislabelled",
    "pair not proposed",
    "wrong predicate",
    "ranked too low",
)


class Found(NamedTuple):
    """A rank counts from 0, and is that of the best prediction to hit the row.

    It is exact below the largest K asked for. What nothing hit has a rank above any K.
    """

    object_counts: np.ndarray  # [images]
    relation_counts: np.ndarray  # [images]
    crowds: np.ndarray  # [objects] whether the box is of a crowd
    object_rank: np.ndarray  # [objects] by object score
    triplets: np.ndarray  # [relations, 3] subject label, object label, predicate
    rank: np.ndarray  # [relations] as the protocol's R counts
    constrained_rank: np.ndarray  # with one predicate a pair, which may hit several triplets
    free_rank: np.ndarray  # without the graph constraint
    pair_rank: np.ndarray  # whatever the predicate
    predicate_rank: np.ndarray  # whatever the ends' labels
    phrase_rank: np.ndarray  # by union boxes; exclusive protocols only
    cause: np.ndarray  # a position in CAUSES, for any K at which the triplet is missed


@dataclass(frozen=True)
class Outcomes:
    """All that a metric may read.

    Args:
        found: a row for each true object and relation, of the images that have a relation.
        protocol: the rules, with `per_pair` as the user set it.
        iou: the overlap at which objects match.
        pairing: the graphs themselves, and the `vocabulary` that numbers all labels.
        training: what is known of the training split.
    """

    found: Found
    protocol: Protocol
    iou: float
    pairing: Pairing
    training: TrainingSplit

    @cached_property
    def images(self) -> np.ndarray:
        """[relations]: the image of each true relation."""
        return owners(starts_of(self.found.relation_counts))

    @cached_property
    def predicates(self) -> np.ndarray:
        """[relations]: the predicate of each."""
        return self.found.triplets[:, 2]

    @cached_property
    def unseen(self) -> np.ndarray:
        """[relations]: whether the training split is known to lack the triplet of labels."""
        return self.training.lacks(self.found.triplets)

    @cached_property
    def object_images(self) -> np.ndarray:
        """[objects]: the image of each true object."""
        return owners(starts_of(self.found.object_counts))

    @cached_property
    def precisions(self) -> list[float] | list[None]:
        """The weighted mean AP of relationships and of phrases, if the protocol has them."""
        if not self.protocol.average_precision:
            return [None, None]
        return weighted_average_precisions(self.pairing, self.protocol, self.iou)


def find_outcomes(
    truth: GraphSet, predicted: GraphSet, protocol: Protocol, threshold: float, largest_k: int
) -> Found:
    """`truth` and `predicted` hold the same images in the same order, in one vocabulary."""
    truth, predicted = protocol.true_graphs(truth), protocol.ranked_predictions(predicted)
    objects = object_matches(predicted, truth, threshold, protocol.overlap, protocol.assign)
    named = objects.where(predicted.labels[objects.predicted] == truth.labels[objects.true])
    object_ranks = np.empty(len(predicted.boxes), dtype=int)
    by_score = ranking(predicted.scores, predicted.object_starts)
    object_ranks[by_score] = positions(predicted.object_starts)
    object_rank = _best(named, object_ranks, len(truth.boxes))

    ranks = {limit: relation_ranks(predicted, limit) for limit in {1, None, protocol.per_pair}}
    own = ranks[protocol.per_pair]
    top = np.minimum.reduce(list(ranks.values())) < largest_k
    ends, true_ends = predicted.end_rows(), truth.end_rows()
    relations = relation_matches(objects, ends[top], true_ends)
    relations = relations._replace(predicted=np.flatnonzero(top)[relations.predicted])
    true_triplets, count = truth.label_triplets(), len(true_ends)
    agree = predicted.label_triplets()[relations.predicted] == true_triplets[relations.true]
    pairs, hits = relations.where(agree[:, 0] & agree[:, 1]), relations.where(agree.all(axis=1))
    offered = rank = _best(hits, own, count)
    phrase_rank = np.full(count, NEVER)
    if protocol.exclusive:
        counted = own < largest_k
        rank = _best(claim_greedily(hits.where(counted[hits.predicted])), own, count)
        phrases = triplet_matches(predicted.filtered(relations=counted), truth)[1]
        phrases = claim_greedily(phrases.where(phrases.overlap >= threshold))
        phrase_rank = _best(phrases, own[counted], count)

    # Below the top K, all that matters is whether a pair or a triplet is listed at all.
    listed = np.column_stack([ends, predicted.relations[:, 2]])
    wanted = np.column_stack([true_ends, truth.relations[:, 2]])
    detected = (object_rank < NEVER)[true_ends].all(axis=1)
    proposed, right = np.bincount(pairs.true, minlength=count) > 0, offered < NEVER
    doubt = detected & ~proposed
    proposed[doubt] = has_match(named, ends[~top], true_ends[doubt])
    doubt = proposed & ~right
    right[doubt] = has_match(named, listed[~top & (own < NEVER)], wanted[doubt])
    placed = (np.bincount(objects.true, minlength=len(truth.boxes)) > 0)[true_ends].all(axis=1)
    return Found(
        object_counts=truth.object_counts,
        relation_counts=truth.relation_counts,
        crowds=truth.crowds(),
        object_rank=object_rank,
        triplets=true_triplets,
        rank=rank,
        constrained_rank=_best(hits, ranks[1], count),
        free_rank=_best(hits, ranks[None], count),
        pair_rank=_best(pairs, ranks[1], count),
        predicate_rank=_best(relations.where(agree[:, 2]), ranks[1], count),
        phrase_rank=phrase_rank,
        cause=np.sum([placed, detected, proposed, right], axis=0),  # each implies the one before
    )


def _best(matches: Matches, ranks: np.ndarray, true_rows: int) -> np.ndarray:
    best = np.full(true_rows, NEVER, dtype=np.int32)
    np.minimum.at(best, matches.true, ranks[matches.predicted].astype(np.int32))
    return best
