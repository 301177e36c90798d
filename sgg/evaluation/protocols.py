"""The ways in which the literature matches predictions with the truth."""

from dataclasses import dataclass, replace

import numpy as np

from sgg.core import GraphSet
from sgg.core.ragged import first_occurrences, kept_starts, owners, ranking, row_keys
from sgg.core.registry import Registry
from sgg.evaluation.mask_overlap import mask_overlap
from sgg.evaluation.matches import Assignment, Overlap, box_overlap
from sgg.matching import match_one_to_one

NEVER = np.iinfo(np.int32).max  # the rank of what is not ranked


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The rules of a benchmark. The defaults are those of `motifs`.

    Args:
        per_pair: how many of an ordered pair's predicates are ranked, or None for all.
        overlap: measures how well objects overlap.
        assign: chooses among the objects that overlap enough; None lets them all match.
        last_predicate_only: of an ordered pair's true predicates, only the last listed counts.
        integer_boxes: truncates both sides' boxes.
        drop_repeats: counts a repeated triplet once, on both sides.
        exclusive: a prediction takes one true triplet at most. Adds phrase detection.
        pooled: every true triplet weighs the same, instead of every image.
        average_precision: adds the precision metrics of Open Images.
    """

    per_pair: int | None = 1
    overlap: Overlap = box_overlap
    assign: Assignment | None = None
    last_predicate_only: bool = False
    integer_boxes: bool = False
    drop_repeats: bool = False
    exclusive: bool = False
    pooled: bool = False
    average_precision: bool = False

    @property
    def needs_masks(self) -> bool:
        return self.overlap is mask_overlap

    def true_graphs(self, graphs: GraphSet) -> GraphSet:
        if self.last_predicate_only:
            graphs = graphs.filtered(relations=first_occurrences(*graphs.end_rows()[::-1].T)[::-1])
        return self._either_side(graphs)

    def ranked_predictions(self, graphs: GraphSet) -> GraphSet:
        order = ranking(graphs.relation_scores, graphs.relation_starts)
        relations, scores = graphs.relations[order], graphs.relation_scores[order]
        return self._either_side(replace(graphs, relations=relations, relation_scores=scores))

    def _either_side(self, graphs: GraphSet) -> GraphSet:
        if self.drop_repeats:
            first = first_occurrences(*graphs.end_rows().T, graphs.relations[:, 2])
            graphs = graphs.filtered(relations=first)
        return replace(graphs, boxes=np.trunc(graphs.boxes)) if self.integer_boxes else graphs


def positions(starts: np.ndarray) -> np.ndarray:
    """Each row's place in its own image."""
    return np.arange(starts[-1]) - starts[owners(starts)]


def relation_ranks(ranked: GraphSet, per_pair: int | None) -> np.ndarray:
    """Each relation's rank among those that are their pair's `per_pair` best, else NEVER."""
    if per_pair is None:
        return positions(ranked.relation_starts)
    pairs = row_keys(*ranked.end_rows().T)
    order = pairs.argsort(kind="stable")
    pairs, kept = pairs[order], np.ones(len(order), dtype=bool)
    kept[order[per_pair:]] = pairs[per_pair:] != pairs[:-per_pair]
    ranks = np.full(len(kept), NEVER)
    ranks[kept] = positions(kept_starts(ranked.relation_starts, kept))
    return ranks


def best_true_object(overlap: np.ndarray, same_label: np.ndarray) -> np.ndarray:
    """Each predicted object keeps one match: the best of its own label or, failing that, of any."""
    best = (overlap + same_label * (overlap > 0)).argmax(axis=2)
    return overlap * (np.arange(overlap.shape[2]) == best[..., None])


PROTOCOLS: Registry[Protocol] = Registry("protocol")
PROTOCOLS.update(
    motifs=Protocol(),
    imp=Protocol(last_predicate_only=True, integer_boxes=True),
    vrd=Protocol(per_pair=None, exclusive=True, pooled=True),
    strict=Protocol(drop_repeats=True, assign=match_one_to_one),
    openimages=Protocol(per_pair=2, pooled=True, average_precision=True),
    psg=Protocol(drop_repeats=True, overlap=mask_overlap, assign=best_true_object),
    psg_strict=Protocol(drop_repeats=True, overlap=mask_overlap, assign=match_one_to_one),
)
