"""The Transformer head of Tang's Scene-Graph-Benchmark: Motifs with self-attention for LSTMs."""

from math import gcd

import torch
from torch import Tensor, nn

from sgg.modeling.heads.base import RELATION_HEADS
from sgg.modeling.heads.motifs import MotifsHead

OBJECT_LAYERS, EDGE_LAYERS, ATTENTION_HEADS = 4, 2, 8


@RELATION_HEADS.register("sg_transformer")
class TransformerHead(MotifsHead):
    """One encoder gives context for labels, and another for edges."""

    def contexts(self, dim: int) -> tuple[nn.Module, nn.Module]:
        return SelfAttention(dim, OBJECT_LAYERS), SelfAttention(dim, EDGE_LAYERS)


class SelfAttention(nn.ModuleList):
    """A Transformer encoder of `layers` layers, each `dim` wide, with no positional encoding."""

    def __init__(self, dim: int, layers: int) -> None:
        heads = gcd(dim, ATTENTION_HEADS)
        super().__init__(
            nn.TransformerEncoderLayer(dim, heads, 4 * dim, batch_first=True, norm_first=True)
            for _ in range(layers)
        )

    def forward(self, sequences: Tensor, lengths: Tensor) -> Tensor:
        """`sequences` is [b, n, dim], of which the first `lengths` [b, 1] rows are real."""
        steps = torch.arange(sequences.shape[1], device=sequences.device)
        padding = steps >= lengths.clamp(min=1)  # attending to nothing would give NaN
        for layer in self:
            sequences = layer(sequences, src_key_padding_mask=padding)
        return sequences
