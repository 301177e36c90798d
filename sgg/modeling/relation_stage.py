"""From objects to a scene graph: RePN, pair features, a relation head, ranking."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.core import Vocabulary
from sgg.modeling.encoder import GraphEncoder
from sgg.modeling.frequency import FrequencyBias
from sgg.modeling.geometry import pair_geometry
from sgg.modeling.heads import RELATION_HEADS
from sgg.modeling.heads.base import Logits, ProposedGraph, RelationHead
from sgg.modeling.nodes import Example, Nodes, Prediction, Truth, gather_pairs, gather_rows
from sgg.modeling.repn import RePN
from sgg.modeling.targets import Targets

if TYPE_CHECKING:
    from detectron2.config import CfgNode

# Each image's loss is divided by its related pairs plus this, so that one with none has a loss too.
SPARE_PAIRS = 8


class RelationStage(nn.Module):
    def __init__(
        self,
        label_embedding: nn.Linear,
        repn: RePN,
        encoder: GraphEncoder,
        head: RelationHead,
        predicates: int,
        frequency_bias: FrequencyBias | None = None,
        relatedness_power: float = 0.0,
        triplets: int = 100,
    ) -> None:
        super().__init__()
        self.label_embedding, self.repn, self.encoder, self.head = (
            label_embedding,
            repn,
            encoder,
            head,
        )
        self.predicates, self.frequency_bias = predicates, frequency_bias
        self.relatedness_power, self.triplets = relatedness_power, triplets

    @classmethod
    def from_config(
        cls,
        cfg: "CfgNode",
        vocabulary: Vocabulary,
        triplet_counts: Tensor,
        feature_dim: int = 0,
        context_dim: int = 0,
    ) -> "RelationStage":
        own = cfg.MODEL.RELATION
        classes, predicates = len(vocabulary.objects), len(vocabulary.predicates)
        label_embedding = nn.Linear(classes + 1, own.LABEL_DIM, bias=False)
        nn.init.normal_(label_embedding.weight, std=0.5)
        pixel_dims = (feature_dim, context_dim) if own.USE_PIXELS else (0, 0)
        return cls(
            label_embedding,
            RePN.from_config(cfg),
            GraphEncoder(own.DIM, own.LABEL_DIM, *pixel_dims, own.PIXEL_DROPOUT),
            RELATION_HEADS[own.ALGORITHM].from_config(cfg, classes, predicates),
            predicates,
            FrequencyBias(triplet_counts, classes, predicates) if own.FREQUENCY_BIAS else None,
            cfg.TEST.RELATEDNESS_POWER,
            cfg.TEST.TRIPLETS_PER_IMAGE,
        )

    def forward(self, examples: list[Example]) -> dict[str, Tensor]:
        """The training losses, each a mean over the examples."""
        # Given boxes are far fewer than detections, so each kind is padded on its own.
        kinds = [[one for one in examples if one.nodes.labelled[0] == kind] for kind in (0, 1)]
        losses = [self._summed_losses(kind) for kind in kinds if kind]
        return {
            name: torch.stack([part[name] for part in losses]).sum() / len(examples)
            for name in losses[0]
        }

    def _summed_losses(self, examples: list[Example]) -> dict[str, Tensor]:
        nodes = Nodes.join([example.nodes for example in examples])
        targets = Targets(nodes, Truth.join([example.truth for example in examples]))
        embedded, geometry = self.label_embedding(nodes.probabilities), pair_geometry(nodes)
        possible = nodes.possible_pairs()
        relatedness, related = self.repn(embedded, geometry), targets.related() & possible
        # The head learns from the true pairs, and from those that RePN would wrongly hand it.
        pairs, valid = self.repn.top_pairs(relatedness.detach() + 1e3 * related, possible)
        logits = self._classify(nodes, embedded, geometry, pairs, valid)

        weight = 1 / (related.sum(dim=(1, 2)) + SPARE_PAIRS)
        repn = F.binary_cross_entropy_with_logits(relatedness, related.float(), reduction="none")
        answers = targets.predicates(pairs, self.predicates)
        predicate = -(logits.predicates.log_softmax(dim=-1) * answers).sum(dim=-1)
        label = F.cross_entropy(logits.objects.mT, targets.labels.clamp(min=0), reduction="none")
        predicted = nodes.valid & ~nodes.labelled[:, None]
        return {
            "loss_repn": ((repn * possible).sum(dim=(1, 2)) * weight).sum(),
            "loss_predicate": ((predicate * valid).sum(dim=1) * weight).sum(),
            "loss_object": ((label * predicted).sum(1) / predicted.sum(1).clamp(min=1)).sum(),
        }

    def predict(self, nodes: Nodes) -> Prediction:
        embedded, geometry = self.label_embedding(nodes.probabilities), pair_geometry(nodes)
        relatedness = self.repn(embedded, geometry)
        labels, scores = nodes.best_labels()
        # Two doubtful boxes cannot make a high-ranking triplet, however related their classes.
        doubt = scores.clamp(min=1e-9).log()
        merit = F.logsigmoid(relatedness) + doubt[:, :, None] + doubt[:, None, :]
        pairs, valid = self.repn.top_pairs(merit, nodes.possible_pairs())
        valid = valid & ~self.repn.suppressed(pairs, nodes.boxes, labels)
        logits = self._classify(nodes, embedded, geometry, pairs, valid)

        labels, scores = nodes.best_labels(logits.objects.softmax(dim=-1))
        pair_scores = scores.gather(1, pairs[..., 0]) * scores.gather(1, pairs[..., 1])
        pair_scores *= gather_pairs(relatedness, pairs).sigmoid() ** self.relatedness_power
        triplet_scores = pair_scores[..., None] * logits.predicates.softmax(dim=-1)[..., :-1]
        triplet_scores = triplet_scores.masked_fill(~valid[..., None], -1)
        return Prediction(labels, scores, *best_triplets(triplet_scores, pairs, self.triplets))

    def _classify(
        self, nodes: Nodes, embedded: Tensor, geometry: Tensor, pairs: Tensor, valid: Tensor
    ) -> Logits:
        objects, relations = self.encoder(nodes, embedded, geometry, pairs)
        if self.frequency_bias is None:
            bias = relations.new_zeros(*valid.shape, self.predicates + 1)
        else:
            labels = nodes.best_labels()[0]
            bias = self.frequency_bias(*(labels.gather(1, pairs[..., end]) for end in (0, 1)))
        object_logits = nodes.probabilities.clamp(min=1e-8).log()
        possible = nodes.possible_pairs()
        return self.head(
            ProposedGraph(objects, relations, pairs, valid, possible, object_logits, bias)
        )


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
