"""Relations between detections that are too often false to be shown.

The stage learnt from annotators' boxes. A detector also misnames things and finds them twice.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from sgg.core.boxes import area, intersection
from sgg.core.vocabulary import lookup
from sgg.modeling.structures import Prediction

HIDING, VISIBLE = 0.04, 0.06  # on either side of 0.05, the least score that is shown
SURE = 0.95
TINY = 0.01  # of the photo's area
NESTED = 0.85  # of the smaller box's area
INSIDE = 0.5  # of the subject's area
TOUCHING, CLOSE = 0.5, 2  # gaps, in sides of the smaller box
UNLIKE = 12  # times the area: the smaller is probably far behind
KINDS = ("touching", "inside", "supported", "vague")


class Doubts:
    def __init__(self, rules: Mapping[str, Any], names: Sequence[str]) -> None:
        """`rules` lists each kind's predicates, and their "least" scores other than the "usual"."""
        self.least = torch.tensor([rules["least"].get(name, rules["usual"]) for name in names])
        self.kinds = {kind: torch.from_numpy(lookup(names, rules[kind]) >= 0) for kind in KINDS}

    def __call__(
        self, result: Prediction, photo_area: float, min_object_score: float
    ) -> Prediction:
        """An end is unsure if its score is under `SURE`, and nearer to the least than to 1."""
        ends, predicates = result.relations[:, :2], result.relations[:, 2]
        scores = result.relation_scores
        kind = {name: flags[predicates] for name, flags in self.kinds.items()}
        unsure = result.scores[ends] < min((1 + min_object_score) / 2, SURE)
        unsure[:, 1] &= ~kind["supported"]  # a table under its dishes scores low, yet is there
        sound = ~unsure.any(dim=1) & ~_badly_placed(result, kind, photo_area)
        shown = sound & ~kind["vague"] & (scores >= self.least[predicates])
        if not shown.any() and (spare := sound & kind["vague"]).any():
            # Whoever may be holding a thing is at least near it.
            same_pair = (ends[:, None] == ends).all(dim=2)
            best, row = (same_pair * scores).amax(dim=1).where(spare, -1).max(dim=0)
            shown[row], scores = True, scores.index_fill(0, row, best.clamp(min=VISIBLE))
        return result._replace(relation_scores=scores).rescored(torch.where(shown, 1.0, HIDING))


def _badly_placed(result: Prediction, kind: Mapping[str, Tensor], photo_area: float) -> Tensor:
    ends = result.relations[:, :2]
    first, second = result.boxes[ends].unbind(dim=1)
    smaller, larger = area(result.boxes)[ends].aminmax(dim=1)
    shared = intersection(first, second)
    apart = first[:, :2].maximum(second[:, :2]) - first[:, 2:].minimum(second[:, 2:])
    gap = apart.clamp(min=0).norm(dim=1) / smaller.sqrt()
    alike = result.labels[ends[:, 0]] == result.labels[ends[:, 1]]
    return (
        (larger < TINY * photo_area)
        | (alike & (shared > NESTED * smaller))
        | (kind["touching"] & (gap > TOUCHING))
        | (kind["inside"] & (shared < INSIDE * area(first)))
        | (kind["vague"] & ((gap > CLOSE) | (larger > UNLIKE * smaller)))
    )
