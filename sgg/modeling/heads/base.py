"""What every relation head is given, and what it returns."""

from typing import Any, NamedTuple, Self

from torch import Tensor, nn

from sgg.config import CfgNode
from sgg.core.registry import Registry
from sgg.modeling.layers import zero_linear
from sgg.modeling.priors import Priors

RELATION_HEADS: Registry[type["RelationHead"]] = Registry("relation head")


class ProposedGraph(NamedTuple):
    """The objects and the proposed pairs, with their features."""

    objects: Tensor  # [b, n, dim]
    relations: Tensor  # [b, k, dim]
    pairs: Tensor  # [b, k, 2]
    valid: Tensor  # [b, k] False for padding and suppressed pairs
    possible_pairs: Tensor  # [b, n, n]
    object_logits: Tensor  # [b, n, c + 1] the detector's
    predicate_bias: Tensor  # [b, k, p + 1] the frequency bias, or [b, k, 1] zeros
    geometry: Tensor  # [b, k, PAIR_DIM]
    labels: Tensor  # [b, n] the detector's
    areas: Tensor  # [b, n] of the boxes; -1 for padding
    sides: Tensor | None  # [b, k, 2, dim] the chiral encoder's own; a head leaves it alone


class Logits(NamedTuple):
    """A head's answer."""

    objects: Tensor  # [b, n, c + 1], background last
    predicates: Tensor  # [b, k, p + 1], "no relation" last


class RelationHead(nn.Module):
    """Classifies the objects and pairs of a `ProposedGraph`.

    Args:
        dim: the width of the graph's features.
        classes: the number of object classes, c; 0 where labels are embedded as text.
        predicates: the number of predicates, p.
        dropout: before the classifiers.
    """

    def __init__(self, dim: int, classes: int, predicates: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.object_correction = zero_linear(dim, classes + 1)
        self.predicate_classifier: nn.Module = nn.Linear(dim, predicates + 1)

    @classmethod
    def from_config(cls, cfg: CfgNode, priors: Priors, **arguments: Any) -> Self:
        """A subclass adds its own `arguments`, from the config or from the names and counts."""
        own, names = cfg.MODEL.RELATION, priors.vocabulary
        classes = 0 if own.TEXT.ENCODER else len(names.objects)
        sizes = {"dim": own.DIM, "classes": classes, "predicates": len(names.predicates)}
        return cls(**sizes, dropout=own.DROPOUT, **arguments)

    def forward(self, graph: ProposedGraph) -> Logits:
        raise NotImplementedError

    def classify(self, graph: ProposedGraph, objects: Tensor, relations: Tensor) -> Logits:
        """Final features correct the detector's logits and the frequency bias."""
        return Logits(
            graph.object_logits + self.object_correction(self.dropout(objects)),
            graph.predicate_bias + self.predicate_classifier(self.dropout(relations)),
        )

    def losses(self, graph: ProposedGraph, logits: Logits, answers: Tensor) -> dict[str, Tensor]:
        """The head's own losses, given the target probabilities `answers` [b, k, p + 1].

        A loss is either [b, k], which is weighted as the predicates' is, or a single number.
        """
        return {}
