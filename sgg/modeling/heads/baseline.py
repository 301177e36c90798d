"""No context: each object and each pair is classified from its own features."""

from sgg.modeling.heads.base import RELATION_HEADS, Logits, ProposedGraph, RelationHead


@RELATION_HEADS.register("sg_baseline")
class BaselineHead(RelationHead):
    """Classifies each object and each pair from its own features."""

    def forward(self, graph: ProposedGraph) -> Logits:
        return self.classify(graph, graph.objects, graph.relations)
