"""Targets, pair sampling and the relation stage's weighted losses."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.config import CfgNode
from sgg.core.registry import Registry
from sgg.matching import match_objects, match_pairs
from sgg.modeling.graph_rcnn import RelationOutputs
from sgg.modeling.heads import RelationHead
from sgg.modeling.layers import gather_pairs, gather_rows
from sgg.modeling.priors import Priors
from sgg.modeling.relation.repn import pair_scores, top_pairs
from sgg.modeling.structures import Batch, Nodes

CRITERIA: Registry[type["Criterion"]] = Registry("criterion")
# Each image's loss is divided by its related pairs plus this, so that one with none has a loss too.
SPARE_PAIRS = 8


class Targets:
    """What the relation stage should answer for `nodes`, by the true graphs of `batch`."""

    def __init__(self, nodes: Nodes, batch: Batch) -> None:
        real = nodes.valid[:, :, None] & (batch.labels >= 0)[:, None, :]
        # A detection that has only one class cannot stand for an object of another.
        asked = batch.labels.clamp(min=0)[:, None, :].expand_as(real)
        real = real & (nodes.probabilities.gather(2, asked) > 0)
        overlap = match_objects(nodes.boxes, batch.boxes) * real  # [b, n, m]
        best_overlap, best = overlap.max(dim=2)
        background = nodes.candidates.shape[-1]
        labels = batch.labels.gather(1, best).masked_fill(best_overlap == 0, background)
        labels = nodes.best_labels()[0] if nodes.labelled else labels
        # As in the metrics, a box stands for every true object of its label that it overlaps.
        matches = (overlap > 0) & (labels[:, :, None] == batch.labels[:, None, :])
        # But only the surest of an object's boxes does: a repeated triplet wastes its rank.
        sureness = nodes.probabilities.gather(2, labels.clamp(min=0)[..., None]) * matches
        sureness *= nodes.confidence[..., None]
        self.matches = matches & (sureness == sureness.amax(dim=1, keepdim=True))
        self.labels = labels.masked_fill(~self.matches.any(dim=2), background)  # [b, n]
        self.predicted = nodes.valid & (not nodes.labelled)  # [b, n] whose labels are not given
        self._pairs, self._ids = batch.relations[..., :2].clamp(min=0), batch.relations[..., 2:]
        ends = gather_rows(self.matches.mT.float(), self._pairs)  # [b, t, 2, n]
        related = (ends[:, :, 0] * (self._ids >= 0)).mT @ ends[:, :, 1] > 0
        self.related = related & nodes.possible_pairs()  # [b, n, n] both ends match a relation's

    def predicates(self, pairs: Tensor, count: int) -> Tensor:
        """[b, k, p + 1]: each pair's true predicates in equal shares, or "no relation"."""
        one_hot = self._ids == torch.arange(count, device=pairs.device)
        votes = match_pairs(self.matches, pairs, self._pairs).float() @ one_hot.float()
        total = votes.sum(dim=-1, keepdim=True)
        return torch.cat([votes / total.clamp(min=1), (total == 0).float()], dim=-1)


@CRITERIA.register("cross_entropy")
class Criterion(nn.Module):
    """The losses of RePN, of the predicates and of the object labels. It learns nothing itself.

    Args:
        weight_dict: a factor for each loss by its name. Other losses count once.
        pairs: how many pairs of an image the head learns from.
    """

    def __init__(self, *, weight_dict: Mapping[str, float], pairs: int = 256) -> None:
        super().__init__()
        self.weight_dict, self.pairs = weight_dict, pairs

    @classmethod
    def from_config(cls, cfg: CfgNode, priors: Priors, **arguments: Any) -> Self:
        """MODEL.CRITERION.X_LOSS_WEIGHT weighs `loss_x`. A subclass adds its own `arguments`."""
        weight_dict = {
            f"loss_{key.removesuffix('_LOSS_WEIGHT').lower()}": weight
            for key, weight in cfg.MODEL.CRITERION.items()
            if key.endswith("_LOSS_WEIGHT")
        }
        return cls(weight_dict=weight_dict, pairs=cfg.MODEL.REPN.TOP_K, **arguments)

    def sample_pairs(
        self, targets: Targets, relatedness: Tensor | None, nodes: Nodes
    ) -> tuple[Tensor, Tensor]:
        """The true pairs, and those that RePN would wrongly propose; without RePN, random ones."""
        chance = torch.rand_like(targets.related, dtype=torch.float32)
        scores = chance if relatedness is None else pair_scores(relatedness.detach(), nodes)
        # However dense the image, true pairs leave half of the places to the others.
        drawn = (chance * targets.related).flatten(1)
        least = drawn.topk(min(-(-self.pairs // 2), drawn.shape[1])).values[:, -1, None, None]
        priority = torch.where(chance >= least, 1e3, chance - 1e3)
        return top_pairs(priority.where(targets.related, scores), nodes, self.pairs)

    def predicate_loss(self, logits: Tensor, answers: Tensor) -> Tensor:
        """[b, k, p + 1] logits and target probabilities give each pair's loss, [b, k]."""
        return -(logits.log_softmax(dim=-1) * answers).sum(dim=-1)

    def forward(
        self, outputs: RelationOutputs, targets: Targets, head: RelationHead
    ) -> dict[str, Tensor]:
        """Weighted losses, each a mean over the images. A head's own replace their namesakes."""
        relatedness, graph, logits = outputs
        related = targets.related.sum(dim=(1, 2))
        per_image = 1 / ((related + SPARE_PAIRS) * len(related))
        # Where only some true pairs were sampled, they stand for all, so that scores stay fair.
        positive = gather_pairs(targets.related, graph.pairs)
        stands_for = related / positive.sum(dim=1).clamp(min=1)
        per_pair = stands_for[:, None].where(positive, 1) * graph.valid * per_image[:, None]

        label = F.cross_entropy(logits.objects.mT, targets.labels.clamp(min=0), reduction="none")
        objects = targets.predicted.sum(dim=1).clamp(min=1)
        losses = {"loss_object": ((label * targets.predicted).sum(dim=1) / objects).mean()}
        if relatedness is not None:
            truth = targets.related.float()
            repn = F.binary_cross_entropy_with_logits(relatedness, truth, reduction="none")
            losses["loss_repn"] = (repn * graph.possible_pairs).sum(dim=(1, 2)) @ per_image
        answers = targets.predicates(graph.pairs, logits.predicates.shape[-1] - 1)
        of_pairs = {"loss_predicate": self.predicate_loss(logits.predicates, answers)}
        for name, loss in (of_pairs | head.losses(graph, logits, answers)).items():
            losses[name] = (loss * per_pair).sum() if loss.dim() else loss
        return {name: loss * self.weight_dict.get(name, 1) for name, loss in losses.items()}
