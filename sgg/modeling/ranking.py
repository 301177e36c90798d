"""From each pair's predicate probabilities to an image's best triplets."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from sgg.modeling.nodes import gather_rows

if TYPE_CHECKING:
    from detectron2.config import CfgNode


class Ranking(nn.Module):
    prior: Tensor

    def __init__(
        self,
        prior: Tensor,
        logit_adjustment: float = 0.0,
        prior_cap: float = 1.0,
        triplets: int = 100,
    ) -> None:
        super().__init__()
        self.register_buffer("prior", prior, persistent=False)
        self.logit_adjustment, self.prior_cap, self.triplets = logit_adjustment, prior_cap, triplets

    @classmethod
    def from_config(cls, cfg: "CfgNode", prior: Tensor) -> "Ranking":
        return cls(
            prior, cfg.TEST.LOGIT_ADJUSTMENT, cfg.TEST.PRIOR_CAP, cfg.TEST.TRIPLETS_PER_IMAGE
        )

    def forward(
        self, probabilities: Tensor, pair_scores: Tensor, pairs: Tensor, valid: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`probabilities` is [b, k, p], without "no relation". The result is `best_triplets`'."""
        scores = pair_scores[..., None] * probabilities * valid[..., None]
        if self.logit_adjustment:
            adjusted = scores / self.prior.clamp(max=self.prior_cap) ** self.logit_adjustment
            # An image's best score stays as it was, so that thresholds keep their meaning.
            best, best_adjusted = (x.amax(dim=(1, 2), keepdim=True) for x in (scores, adjusted))
            scores = adjusted * (best / best_adjusted.clamp(min=1e-30))
        scores = scores.masked_fill(~valid[..., None], -1)
        return best_triplets(scores, pairs, self.triplets)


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
    return torch.cat(
        [gather_rows(pairs, chosen // p), chosen[..., None] % p], dim=-1
    ), ranked_scores
