"""The total direct effect (Tang, Niu, Huang, Shi, Zhang, CVPR 2020), for any head."""

import torch
from torch import Tensor, nn

from sgg.modeling.features.geometry import PAIR_DIM
from sgg.modeling.heads.base import Logits, ProposedGraph, RelationHead

MOMENTUM = 0.02


class TotalDirectEffect(nn.Module):
    """Subtracts what the head would answer had it seen only average objects and pairs.

    Training only records those averages.

    Args:
        dim: the width of the graph's features.
        weight: the share of that answer to subtract.
    """

    def __init__(self, dim: int, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight
        for name, width in {"objects": dim, "relations": dim, "geometry": PAIR_DIM}.items():
            self.register_buffer(name, torch.zeros(width))

    def forward(self, head: RelationHead, graph: ProposedGraph) -> Logits:
        logits = head(graph)
        if self.training:
            self._record(graph)
        if self.training or not self.weight:
            return logits
        means = {name: mean.expand_as(getattr(graph, name)) for name, mean in self.named_buffers()}
        effect = logits.predicates - self.weight * head(graph._replace(**means)).predicates
        # Whether a pair is related at all stays as it was; the effect chooses among predicates.
        related = logits.predicates[..., :-1].logsumexp(dim=-1, keepdim=True)
        predicates = [effect[..., :-1].log_softmax(dim=-1) + related, logits.predicates[..., -1:]]
        return logits._replace(predicates=torch.cat(predicates, dim=-1))

    @torch.no_grad()
    def _record(self, graph: ProposedGraph) -> None:
        for name, mean in self.named_buffers():
            real: Tensor = graph.areas >= 0 if name == "objects" else graph.valid
            total = (getattr(graph, name) * real[..., None]).sum(dim=(0, 1))
            mean.lerp_(total / real.sum().clamp(min=1), MOMENTUM * real.any())
