"""Noise on the relation stage's training input, so that it cannot learn whole scenes by heart."""

from dataclasses import dataclass, replace

import torch

from sgg.modeling.nodes import Nodes


@dataclass(frozen=True)
class NodeNoise:
    dropout: float = 0.0
    jitter: float = 0.0

    def thinned(self, nodes: Nodes) -> Nodes:
        """One image's nodes, each left out with probability `dropout`."""
        if not self.dropout:
            return nodes
        return nodes.subset((torch.rand(nodes.valid.shape[1]) >= self.dropout).nonzero()[:, 0])

    def jittered(self, nodes: Nodes) -> Nodes:
        """Each side of each box moves by up to `jitter` times the box's size."""
        if not self.jitter:
            return nodes
        extents = (nodes.boxes[..., 2:] - nodes.boxes[..., :2]).repeat(1, 1, 2)
        moves = torch.empty_like(extents).uniform_(-self.jitter, self.jitter)
        return replace(nodes, boxes=nodes.boxes + moves * extents)
