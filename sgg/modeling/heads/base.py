"""What every relation head is given, and what it returns."""

from typing import TYPE_CHECKING, NamedTuple, Self

from torch import Tensor, nn

from sgg.modeling.layers import zero_linear

if TYPE_CHECKING:
    from detectron2.config import CfgNode


class ProposedGraph(NamedTuple):
    objects: Tensor  # [b, n, dim]
    relations: Tensor  # [b, k, dim]
    pairs: Tensor  # [b, k, 2]
    valid: Tensor  # [b, k] False for padding and suppressed pairs
    possible_pairs: Tensor  # [b, n, n]
    object_logits: Tensor  # [b, n, c + 1] the detector's
    predicate_bias: Tensor  # [b, k, p + 1] the frequency bias, or zeros
    geometry: Tensor  # [b, k, PAIR_DIM]
    labels: Tensor  # [b, n] the detector's
    areas: Tensor  # [b, n] of the boxes; -1 for padding


class Logits(NamedTuple):
    objects: Tensor  # [b, n, c + 1], background last
    predicates: Tensor  # [b, k, p + 1], "no relation" last


class RelationHead(nn.Module):
    def __init__(self, dim: int, classes: int, predicates: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.object_correction = zero_linear(dim, classes + 1)
        self.predicate_classifier = nn.Linear(dim, predicates + 1)

    @classmethod
    def from_config(cls, cfg: "CfgNode", classes: int, predicates: int) -> Self:
        return cls(cfg.MODEL.RELATION.DIM, classes, predicates, cfg.MODEL.RELATION.DROPOUT)

    def forward(self, graph: ProposedGraph) -> Logits:
        raise NotImplementedError

    def classify(self, graph: ProposedGraph, objects: Tensor, relations: Tensor) -> Logits:
        """Final features correct the detector's logits and the frequency bias."""
        return Logits(
            graph.object_logits + self.object_correction(self.dropout(objects)),
            graph.predicate_bias + self.predicate_classifier(self.dropout(relations)),
        )

    def losses(self, graph: ProposedGraph, logits: Logits, answers: Tensor) -> dict[str, Tensor]:
        """The head's own losses, each [b, k]. `answers` is [b, k, p + 1], as `Targets` gives it."""
        return {}
