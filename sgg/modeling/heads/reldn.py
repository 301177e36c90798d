"""RelDN (Zhang, Shih, Elgammal, Tao, Catanzaro, CVPR 2019): three opinions, contrastive losses."""

import torch
from torch import Tensor, nn

from sgg.modeling.features.geometry import PAIR_DIM
from sgg.modeling.heads.base import RELATION_HEADS, Logits, ProposedGraph, RelationHead
from sgg.modeling.layers import gather_rows, mlp

MARGIN = 0.2
AGNOSTIC_WEIGHT, ENTITY_WEIGHT, PREDICATE_WEIGHT = 1.0, 0.5, 0.1


@RELATION_HEADS.register("sg_reldn")
class RelDNHead(RelationHead):
    """Sums semantic, spatial and visual logits."""

    def __init__(self, dim: int, classes: int, predicates: int, dropout: float = 0.0) -> None:
        super().__init__(dim, classes, predicates, dropout)
        self.spatial = mlp(PAIR_DIM, 64, predicates + 1)
        self.visual = mlp(3 * dim, dim, dim)
        self.ends_alone = nn.Linear(2 * dim, predicates + 1)

    def forward(self, graph: ProposedGraph) -> Logits:
        ends = gather_rows(graph.objects, graph.pairs).flatten(2)
        visual = self.visual(torch.cat([ends, graph.relations], dim=-1)).relu()
        objects, with_semantic = self.classify(graph, graph.objects, visual)
        return Logits(objects, with_semantic + self.ends_alone(ends) + self.spatial(graph.geometry))

    def losses(self, graph: ProposedGraph, logits: Logits, answers: Tensor) -> dict[str, Tensor]:
        """A related pair must beat, by a margin, each unrelated one that shares an end with it."""
        affinity = 1 - logits.predicates.softmax(dim=-1)[..., -1]
        unrelated = answers[..., -1] > 0
        contrasted = (graph.valid & ~unrelated)[:, :, None] & (graph.valid & unrelated)[:, None, :]
        shortfall = (MARGIN - affinity[:, :, None] + affinity[:, None, :]).relu() * contrasted
        guesses = logits.predicates[..., :-1].argmax(dim=-1)
        same_predicate = answers.argmax(dim=-1)[:, :, None] == guesses[:, None, :]
        loss = torch.zeros_like(affinity)
        for shared, other in (0, 1), (1, 0):
            rivals = shortfall * _equal(graph.pairs[..., shared])
            same_class = _equal(graph.labels.gather(1, graph.pairs[..., other]))
            loss = loss + AGNOSTIC_WEIGHT * rivals.amax(dim=2)
            loss = loss + ENTITY_WEIGHT * (rivals * same_class).amax(dim=2)
            loss = loss + PREDICATE_WEIGHT * (rivals * same_predicate).amax(dim=2)
        return {"loss_contrastive": loss}


def _equal(values: Tensor) -> Tensor:
    return values[:, :, None] == values[:, None, :]
