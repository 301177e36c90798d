"""What the relation stage should have answered."""

import torch
from torch import Tensor

from sgg.matching import match_objects, match_pairs
from sgg.modeling.nodes import Nodes, Truth, gather_rows


class Targets:
    def __init__(self, nodes: Nodes, truth: Truth) -> None:
        real = nodes.valid[:, :, None] & (truth.labels >= 0)[:, None, :]
        overlap = match_objects(nodes.boxes, truth.boxes) * real  # [b, n, m]
        best_overlap, best = overlap.max(dim=2)
        background = nodes.candidates.shape[-1]
        labels = truth.labels.gather(1, best).masked_fill(best_overlap == 0, background)
        labels = torch.where(nodes.labelled[:, None], nodes.best_labels()[0], labels)
        # As in the metrics, a box stands for every true object of its label that it overlaps.
        matches = (overlap > 0) & (labels[:, :, None] == truth.labels[:, None, :])
        # But only the surest of an object's boxes does: a repeated triplet wastes its rank.
        sureness = nodes.probabilities.gather(2, labels.clamp(min=0)[..., None]) * matches
        self.matches = matches & (sureness == sureness.amax(dim=1, keepdim=True))
        self.labels = labels.masked_fill(~self.matches.any(dim=2), background)
        self.truth, self.true_pairs = truth, truth.relations[..., :2].clamp(min=0)

    def related(self) -> Tensor:
        """[b, n, n]: whether both boxes of a pair match the ends of a true relation."""
        ends = gather_rows(self.matches.mT.float(), self.true_pairs)  # [b, t, 2, n]
        return (ends[:, :, 0] * (self.truth.relations[..., 2:] >= 0)).mT @ ends[:, :, 1] > 0

    def predicates(self, pairs: Tensor, count: int) -> Tensor:
        """[b, k, p + 1]: each pair's true predicates in equal shares, or "no relation"."""
        votes = match_pairs(self.matches, pairs, self.true_pairs).float() @ self.truth.one_hot(
            count
        )
        total = votes.sum(dim=-1, keepdim=True)
        return torch.cat([votes / total.clamp(min=1), (total == 0).float()], dim=-1)
