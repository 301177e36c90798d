"""MSDN (Li, Ouyang, Zhou, Wang, Wang, ICCV 2017): gated merging, then residual refining."""

import torch
from torch import Tensor, nn

from sgg.modeling.heads.base import RELATION_HEADS, Logits, ProposedGraph, RelationHead
from sgg.modeling.layers import gather_rows, zero_linear
from sgg.modeling.relation.agcn import connect

ITERATIONS = 2
GATE_TEMPLATES = 32


@RELATION_HEADS.register("sg_msdn")
class MSDNHead(RelationHead):
    """Objects and phrases merge gated messages, and refine themselves."""

    def __init__(self, dim: int, classes: int, predicates: int, dropout: float = 0.0) -> None:
        super().__init__(dim, classes, predicates, dropout)
        self.gates = nn.ModuleList(nn.Linear(2 * dim, 2 * GATE_TEMPLATES) for _ in range(2))
        self.refine_objects = zero_linear(2 * dim, dim)
        self.refine_phrases = zero_linear(2 * dim, dim)

    def forward(self, graph: ProposedGraph) -> Logits:
        links = connect(graph.pairs, graph.valid, graph.possible_pairs)
        objects, phrases = graph.objects, graph.relations
        for _ in range(ITERATIONS):
            to_objects, to_phrases = [], []
            for end, gate in enumerate(self.gates):
                ends = gather_rows(objects, graph.pairs[..., end])
                templates = gate(torch.cat([ends, phrases], dim=-1)).sigmoid()
                inward, outward = (half.mean(-1, keepdim=True) for half in templates.chunk(2, -1))
                to_phrases.append(inward * ends)
                to_objects.append(_mean_over(links[end], outward * phrases))
            objects = objects + self.refine_objects(torch.cat(to_objects, dim=-1).relu())
            phrases = phrases + self.refine_phrases(torch.cat(to_phrases, dim=-1).relu())
        return self.classify(graph, objects.relu(), phrases.relu())


def _mean_over(links: Tensor, values: Tensor) -> Tensor:
    return links.to(values) @ values / links.sum(dim=-1, keepdim=True).clamp(min=1)
