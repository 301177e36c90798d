"""Graph R-CNN's head: the attentional GCN on features, then on class scores."""

from typing import TYPE_CHECKING, Self

from torch import nn

from sgg.modeling.agcn import Attention, Messages, connect, uniform_attention
from sgg.modeling.heads.base import Logits, ProposedGraph, RelationHead

if TYPE_CHECKING:
    from detectron2.config import CfgNode


class GraphRCNNHead(RelationHead):
    def __init__(
        self,
        dim: int,
        classes: int,
        predicates: int,
        feature_layers: int = 2,
        score_layers: int = 2,
        attention: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(dim, classes, predicates, dropout)
        # The score layers reuse the feature layers' attention, and need their own only without any.
        attentions = (feature_layers or min(score_layers, 1)) if attention else 0
        self.attentions = nn.ModuleList(Attention(dim) for _ in range(attentions))
        self.feature_layers = nn.ModuleList(Messages(dim, dim) for _ in range(feature_layers))
        self.score_layers = nn.ModuleList(
            Messages(classes + 1, predicates + 1) for _ in range(score_layers)
        )

    @classmethod
    def from_config(cls, cfg: "CfgNode", classes: int, predicates: int) -> Self:
        relation, own = cfg.MODEL.RELATION, cfg.MODEL.AGCN
        layers = own.FEATURE_LAYERS, own.SCORE_LAYERS
        return cls(relation.DIM, classes, predicates, *layers, own.ATTENTION, relation.DROPOUT)

    def forward(self, graph: ProposedGraph) -> Logits:
        objects, relations = graph.objects, graph.relations
        edges = connect(graph.pairs, graph.valid, graph.possible_pairs)
        alphas = [] if self.attentions else [uniform_attention(edges)]
        for depth in range(max(len(self.attentions), len(self.feature_layers))):
            if self.attentions:
                alphas.append(self.attentions[depth](objects, relations, graph.pairs, edges))
            if self.feature_layers:
                to_objects, to_relations = self.feature_layers[depth](
                    objects, relations, alphas[-1]
                )
                objects, relations = (
                    (objects + to_objects).relu(),
                    (relations + to_relations).relu(),
                )

        objects, relations = self.classify(graph, objects, relations)
        for depth, layer in enumerate(self.score_layers):
            alpha = alphas[min(depth, len(alphas) - 1)]
            # Messages carry probabilities, because the logits of a given label are unbounded.
            to_objects, to_relations = layer(objects.softmax(-1), relations.softmax(-1), alpha)
            objects, relations = objects + to_objects, relations + to_relations
        return Logits(objects, relations)
