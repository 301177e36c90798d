"""Neural Motifs (Zellers, Yatskar, Thomson, Choi, CVPR 2018): context from stacked BiLSTMs."""

from typing import Any

import torch
from torch import Tensor, nn

from sgg.core import InputError
from sgg.modeling.heads.base import RELATION_HEADS, Logits, ProposedGraph, RelationHead
from sgg.modeling.layers import gather_rows


@RELATION_HEADS.register("sg_motifs")
class MotifsHead(RelationHead):
    """One LSTM gives context for labels, and another for edges."""

    def __init__(self, dim: int, classes: int, predicates: int, dropout: float = 0.0) -> None:
        super().__init__(dim, classes, predicates, dropout)
        if not classes:
            raise InputError("this head decodes labels, so it cannot use a text encoder")
        self.object_context, self.edge_context = self.contexts(dim)
        self.decoded_labels = nn.Linear(classes + 1, dim, bias=False)
        self.roles = nn.Linear(dim, 2 * dim)
        nn.init.ones_(self.roles.bias)  # the product below starts as the pair's own features

    def contexts(self, dim: int) -> tuple[nn.Module, nn.Module]:
        """For labels and for edges. Each maps the arranged objects and their layout to context."""
        return Context(dim), Context(dim)

    def arrange(self, graph: ProposedGraph) -> tuple[Tensor, Any]:
        """The objects' order [b, n], with padding last, and their layout: here, their number."""
        order = graph.areas.argsort(dim=1, descending=True, stable=True)
        return order, (graph.areas >= 0).sum(dim=1, keepdim=True)

    def forward(self, graph: ProposedGraph) -> Logits:
        order, layout = self.arrange(graph)
        places = order.argsort(dim=1)
        context = self.object_context(gather_rows(graph.objects, order), layout)
        decoded = gather_rows(graph.object_logits, order) + self.object_correction(context)
        edges = self.edge_context(context + self.decoded_labels(decoded.softmax(dim=-1)), layout)
        as_subject, as_object = self.roles(gather_rows(edges, places)).chunk(2, dim=-1)
        relations = graph.relations * gather_rows(as_subject, graph.pairs[..., 0])
        relations = relations * gather_rows(as_object, graph.pairs[..., 1])
        return self.classify(graph, gather_rows(context, places), relations)


class Context(nn.Module):
    """A residual bidirectional LSTM over sequences [b, n, `dim`] of the lengths [b, 1].

    Packing the sequences would make a GPU wait for the host.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.onward = nn.LSTM(dim, dim, batch_first=True)
        self.backward = nn.LSTM(dim, dim, batch_first=True)

    def forward(self, sequences: Tensor, lengths: Tensor) -> Tensor:
        steps = torch.arange(sequences.shape[1], device=sequences.device)
        reverse = (lengths - 1 - steps) % len(steps)  # its own inverse, and padding stays last
        backward = gather_rows(self.backward(gather_rows(sequences, reverse))[0], reverse)
        return sequences + self.onward(sequences)[0] + backward
