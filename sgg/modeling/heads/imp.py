"""Iterative message passing (Xu, Zhu, Choy, Fei-Fei, CVPR 2017): GRUs on objects and relations."""

import torch
from torch import Tensor, nn

from sgg.modeling.heads.base import RELATION_HEADS, Logits, ProposedGraph, RelationHead
from sgg.modeling.layers import gather_rows
from sgg.modeling.relation.agcn import connect

ITERATIONS = 2


@RELATION_HEADS.register("sg_imp")
class IMPHead(RelationHead):
    """GRUs on objects and relations exchange gated messages."""

    def __init__(self, dim: int, classes: int, predicates: int, dropout: float = 0.0) -> None:
        super().__init__(dim, classes, predicates, dropout)
        self.node_gru, self.edge_gru = nn.GRUCell(dim, dim), nn.GRUCell(dim, dim)
        # For each end, one gate on the message to the relation and one on the message back.
        self.gates = nn.ModuleList(nn.Linear(2 * dim, 2) for _ in range(2))

    def forward(self, graph: ProposedGraph) -> Logits:
        links = connect(graph.pairs, graph.valid, graph.possible_pairs)
        nodes, edges = _step(self.node_gru, graph.objects), _step(self.edge_gru, graph.relations)
        for _ in range(ITERATIONS):
            to_nodes, to_edges = torch.zeros_like(nodes), torch.zeros_like(edges)
            for end, gate in enumerate(self.gates):
                ends = gather_rows(nodes, graph.pairs[..., end])
                inward, outward = gate(torch.cat([ends, edges], dim=-1)).sigmoid().chunk(2, dim=-1)
                to_edges = to_edges + inward * ends
                to_nodes = to_nodes + links[end].to(edges) @ (outward * edges)
            nodes = _step(self.node_gru, to_nodes, nodes)
            edges = _step(self.edge_gru, to_edges, edges)
        return self.classify(graph, nodes, edges)


def _step(cell: nn.GRUCell, inputs: Tensor, state: Tensor | None = None) -> Tensor:
    flat_state = None if state is None else state.flatten(0, 1)
    return cell(inputs.flatten(0, 1), flat_state).view_as(inputs)
