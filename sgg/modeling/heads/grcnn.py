"""Graph R-CNN's head: the attentional GCN on features, then on class scores."""

from typing import Any, Self

from torch import nn

from sgg.config import CfgNode
from sgg.modeling.heads.base import RELATION_HEADS, Logits, ProposedGraph, RelationHead
from sgg.modeling.priors import Priors
from sgg.modeling.relation.agcn import AGCN, Messages


@RELATION_HEADS.register("sg_grcnn")
class GraphRCNNHead(RelationHead):
    """Takes `RelationHead`'s arguments, and these.

    Args:
        feature_layers: graph convolutions on the nodes' features.
        score_layers: further ones on their class logits, which reuse that attention.
        attention: False averages each node's neighbours.
    """

    def __init__(
        self,
        *,
        dim: int,
        classes: int,
        predicates: int,
        dropout: float = 0.0,
        feature_layers: int = 2,
        score_layers: int = 2,
        attention: bool = True,
    ) -> None:
        super().__init__(dim, classes, predicates, dropout)
        attention = attention and feature_layers + score_layers > 0
        self.agcn = AGCN(dim, layers=feature_layers, attention=attention)
        self.score_layers = nn.ModuleList(
            Messages(classes + 1, predicates + 1) for _ in range(score_layers)
        )

    @classmethod
    def from_config(cls, cfg: CfgNode, priors: Priors, **arguments: Any) -> Self:
        own = {key.lower(): value for key, value in cfg.MODEL.AGCN.items()}
        return super().from_config(cfg, priors, **own, **arguments)

    def forward(self, graph: ProposedGraph) -> Logits:
        objects, relations, alphas = self.agcn(
            graph.objects, graph.relations, graph.pairs, graph.valid, graph.possible_pairs
        )
        objects, relations = self.classify(graph, objects, relations)
        for depth, layer in enumerate(self.score_layers):
            alpha = alphas[min(depth, len(alphas) - 1)]
            # Messages carry probabilities, because the logits of a given label are unbounded.
            to_objects, to_relations = layer(objects.softmax(-1), relations.softmax(-1), alpha)
            objects, relations = objects + to_objects, relations + to_relations
        return Logits(objects, relations)
