"""PE-Net (Zheng, Lyu, Gao, Dai, Song, CVPR 2023): pairs are matched to predicate prototypes."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.core import InputError
from sgg.modeling.heads.base import RELATION_HEADS, Logits, ProposedGraph, RelationHead
from sgg.modeling.layers import gather_rows, mlp

TEMPERATURE = 0.07
RIVALS, PAIR_MARGIN, PROTOTYPE_MARGIN = 10, 1.0, 7.0


@RELATION_HEADS.register("sg_penet")
class PENetHead(RelationHead):
    """An object is its class's prototype plus an offset. The arguments are `RelationHead`'s."""

    def __init__(self, dim: int, classes: int, predicates: int, dropout: float = 0.0) -> None:
        super().__init__(dim, classes, predicates, dropout)
        if not classes:
            raise InputError("sg_penet has a prototype per class, so it cannot use a text encoder")
        del self.predicate_classifier
        self.class_words = nn.Parameter(torch.randn(classes + 1, dim))
        self.predicate_words = nn.Parameter(torch.randn(predicates + 1, dim))
        self.as_subject, self.as_object, self.as_predicate = (mlp(dim, dim, dim) for _ in range(3))
        self.subject_offset, self.object_offset, self.pair_offset = (Offset(dim) for _ in range(3))
        self.project = nn.Sequential(nn.ReLU(), mlp(dim, dim, 2 * dim))
        self.log_scale = nn.Parameter(torch.tensor(-math.log(TEMPERATURE)))

    def embed(self, graph: ProposedGraph) -> tuple[Tensor, Tensor]:
        """The pairs [b, k, 2 * dim] and the prototypes [p + 1, 2 * dim], in one space."""
        words = graph.object_logits.softmax(dim=-1) @ self.class_words
        subjects = self.subject_offset(self.as_subject(words), graph.objects)
        objects = self.object_offset(self.as_object(words), graph.objects)
        first, second = (
            gather_rows(subjects, graph.pairs[..., 0]),
            gather_rows(objects, graph.pairs[..., 1]),
        )
        fused = (first + second).relu() - (first - second) ** 2
        pairs = self.dropout(self.pair_offset(fused, graph.relations))
        return self.project(pairs), self.project(self.as_predicate(self.predicate_words))

    def forward(self, graph: ProposedGraph) -> Logits:
        pairs, prototypes = (F.normalize(part, dim=-1) for part in self.embed(graph))
        return Logits(
            graph.object_logits + self.object_correction(self.dropout(graph.objects)),
            graph.predicate_bias + pairs @ prototypes.T * self.log_scale.exp(),
        )

    def losses(self, graph: ProposedGraph, logits: Logits, answers: Tensor) -> dict[str, Tensor]:
        return prototype_losses(*self.embed(graph), answers)


class Offset(nn.Module):
    """Moves a prototype by a gated share of an instance's own features, both `dim` wide."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.describe, self.gate = mlp(dim, dim, dim), nn.Linear(2 * dim, dim)
        self.refine, self.norm = nn.Linear(dim, dim), nn.LayerNorm(dim)

    def forward(self, prototypes: Tensor, features: Tensor) -> Tensor:
        offset = self.describe(features)
        moved = prototypes + offset * self.gate(torch.cat([prototypes, offset], dim=-1)).sigmoid()
        return self.norm(moved + self.refine(moved).relu())


def prototype_losses(pairs: Tensor, prototypes: Tensor, answers: Tensor) -> dict[str, Tensor]:
    """A pair must be nearer to its own prototype than to the closest others, which keep apart."""
    count, fixed = len(prototypes), prototypes.detach()
    distances = _squared_distances(pairs, prototypes)
    others = distances.where(answers == 0, distances.amax(dim=-1, keepdim=True))
    rivals = others.topk(min(RIVALS, count - 1), largest=False).values.mean(dim=-1)
    pull = ((distances * answers).sum(dim=-1) - rivals + PAIR_MARGIN).relu()
    cosines = F.normalize(prototypes, dim=-1) @ F.normalize(fixed, dim=-1).T
    nearest = _squared_distances(prototypes, fixed).topk(2, largest=False).values[:, 1]
    push = cosines.norm(dim=1).sum() / count**2 + (PROTOTYPE_MARGIN - nearest).relu().mean()
    return {"loss_distance": pull, "loss_prototypes": push.expand_as(pull)}


def _squared_distances(rows: Tensor, points: Tensor) -> Tensor:
    return (rows**2).sum(dim=-1, keepdim=True) - 2 * rows @ points.T + (points**2).sum(dim=-1)
