"""No context: each object and each pair is classified from its own features."""

from sgg.modeling.heads.base import Logits, ProposedGraph, RelationHead


class BaselineHead(RelationHead):
    def forward(self, graph: ProposedGraph) -> Logits:
        return self.classify(graph, graph.objects, graph.relations)
