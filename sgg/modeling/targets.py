"""What the relation stage should have answered."""

import torch
from torch import Tensor
from torch.nn import functional as F

from sgg.matching import match_objects, match_pairs
from sgg.modeling.nodes import Nodes, Truth


class Targets:
    def __init__(self, nodes: Nodes, truth: Truth) -> None:
        real = nodes.valid[:, :, None] & (truth.labels >= 0)[:, None, :]
        overlap = match_objects(nodes.boxes, truth.boxes) * real  # [b, n, m]
        best_overlap, best = overlap.max(dim=2)
        background = nodes.candidates.shape[-1]
        labels = truth.labels.gather(1, best).masked_fill(best_overlap == 0, background)
        self.labels = torch.where(nodes.labelled[:, None], nodes.best_labels()[0], labels)
        # As in the metrics, a box stands for every true object of its label that it overlaps.
        self.matches = (overlap > 0) & (self.labels[:, :, None] == truth.labels[:, None, :])
        self.true_pairs = truth.relations[..., :2].clamp(min=0)
        self.true_predicates = truth.relations[..., 2]

    def _hits(self, pairs: Tensor) -> Tensor:
        real = self.true_predicates[:, None, :] >= 0
        return match_pairs(self.matches, pairs, self.true_pairs) & real  # [b, k, t]

    def related(self) -> Tensor:
        """[b, n, n]: whether both boxes of a pair match the ends of a true relation."""
        batch, n = self.labels.shape
        rows = torch.arange(n, device=self.labels.device)
        every_pair = torch.cartesian_prod(rows, rows).expand(batch, -1, -1)
        return self._hits(every_pair).any(dim=2).view(batch, n, n)

    def predicates(self, pairs: Tensor, count: int) -> Tensor:
        """[b, k, p + 1]: each pair's true predicates in equal shares, or "no relation"."""
        one_hot = F.one_hot(self.true_predicates.clamp(min=0), count).float()
        votes = self._hits(pairs).float() @ one_hot
        total = votes.sum(dim=-1, keepdim=True)
        return torch.cat([votes / total.clamp(min=1), (total == 0).float()], dim=-1)
