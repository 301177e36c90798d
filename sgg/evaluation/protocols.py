"""The ways in which the literature treats the ground truth."""

from dataclasses import dataclass, replace

import numpy as np

from sgg.core import GraphSet
from sgg.core.ragged import first_occurrences, ranking


@dataclass(frozen=True)
class Protocol:
    last_predicate_only: bool = False
    integer_boxes: bool = False
    drop_repeats: bool = False
    one_to_one_objects: bool = False
    # Every listed triplet is ranked and takes one true triplet at most; hits are pooled.
    pooled: bool = False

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


PROTOCOLS = {
    "motifs": Protocol(),
    "imp": Protocol(last_predicate_only=True, integer_boxes=True),
    "vrd": Protocol(pooled=True),
    "strict": Protocol(drop_repeats=True, one_to_one_objects=True),
}
