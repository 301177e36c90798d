"""From each pair's predicate probabilities to an image's best triplets."""

from typing import Self

import torch
from torch import Tensor, nn

from sgg.config import CfgNode
from sgg.modeling.heads.base import Logits
from sgg.modeling.layers import gather_pairs, gather_rows
from sgg.modeling.priors import Priors
from sgg.modeling.structures import Nodes, Prediction


class Ranking(nn.Module):
    """A triplet's score is subject × object × predicate.

    Args:
        prior: [p], each predicate's share of the training relations.
        logit_adjustment: scores are divided by the prior to this power,
        prior_cap: after it is cut off at this.
        relatedness_power: scores are multiplied by RePN's to this power.
        after_soft_nms: whether the head may only lower an object's score.
        triplets: how many to list, both with the graph constraint and without it.
    """

    prior: Tensor

    def __init__(
        self,
        prior: Tensor,
        *,
        logit_adjustment: float = 0.0,
        prior_cap: float = 1.0,
        relatedness_power: float = 0.0,
        after_soft_nms: bool = False,
        triplets: int = 100,
    ) -> None:
        super().__init__()
        self.register_buffer("prior", prior, persistent=False)
        self.logit_adjustment, self.prior_cap, self.triplets = logit_adjustment, prior_cap, triplets
        self.relatedness_power, self.after_soft_nms = relatedness_power, after_soft_nms

    @classmethod
    def from_config(cls, cfg: CfgNode, priors: Priors) -> Self:
        prior = priors.predicate_prior
        if cfg.MODEL.RELATION.CHIRAL and not cfg.MODEL.RELATION.FREQUENCY_ONLY:
            partners = [own if other < 0 else other for own, other in enumerate(priors.mirrored)]
            prior = (prior + prior[partners]) / 2
        return cls(
            prior,
            logit_adjustment=cfg.TEST.LOGIT_ADJUSTMENT,
            prior_cap=cfg.TEST.PRIOR_CAP,
            relatedness_power=cfg.TEST.RELATEDNESS_POWER,
            after_soft_nms=cfg.MODEL.ROI_HEADS.SOFT_NMS_TEST > 0,
            triplets=cfg.TEST.TRIPLETS_PER_IMAGE,
        )

    def forward(
        self,
        nodes: Nodes,
        pairs: Tensor,
        valid: Tensor,
        logits: Logits,
        relatedness: Tensor | None = None,
    ) -> Prediction:
        refined = logits.objects.softmax(dim=-1)
        if self.after_soft_nms:
            # The head does not see which boxes overlap, and could restore a duplicate's score.
            is_detected = nodes.probabilities[..., -1:] > 0  # a given box is never background
            refined = torch.where(is_detected, refined.minimum(nodes.probabilities), refined)
        labels, object_scores = nodes.best_labels(refined)
        of_pairs = gather_rows(object_scores, pairs).prod(dim=-1) * valid
        if relatedness is not None and self.relatedness_power:
            of_pairs *= gather_pairs(relatedness, pairs).sigmoid() ** self.relatedness_power
        scores = of_pairs[..., None] * logits.predicates.softmax(dim=-1)[..., :-1]
        if self.logit_adjustment:
            adjusted = scores / self.prior.clamp(max=self.prior_cap) ** self.logit_adjustment
            # An image's best score stays as it was, so that thresholds keep their meaning.
            best, best_adjusted = (x.amax(dim=(1, 2), keepdim=True) for x in (scores, adjusted))
            scores = adjusted * (best / best_adjusted.clamp(min=1e-30))
        triplets = best_triplets(scores.where(valid[..., None], -1), pairs, self.triplets)
        return Prediction(nodes.boxes, labels, object_scores.where(nodes.valid, -1), *triplets)


def best_triplets(scores: Tensor, pairs: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The best `count` triplets under the graph constraint and without it, in one ranking.

    `scores` is [b, k, p]. The result is relations [b, r, 3] and their scores, negative for padding.
    """
    _, k, p = scores.shape
    best_scores, best_predicates = scores.max(dim=-1)
    constrained_scores, rows = best_scores.topk(min(count, k), dim=1)
    constrained = rows * p + best_predicates.gather(1, rows)
    free_scores, free = scores.flatten(1).topk(min(count, k * p), dim=1)
    already_listed = (free[:, :, None] == constrained[:, None, :]).any(dim=2)
    merged = torch.cat([constrained_scores, free_scores.masked_fill(already_listed, -1)], dim=1)
    ranked_scores, order = merged.sort(dim=1, descending=True, stable=True)
    chosen = torch.cat([constrained, free], dim=1).gather(1, order)
    relations = torch.cat([gather_rows(pairs, chosen // p), chosen[..., None] % p], dim=-1)
    return relations, ranked_scores
