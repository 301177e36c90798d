"""Recurrent layers. A mirror swaps their gates, and both swaps and negates their state."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from sgg.chiral.linear import THREE_JOINTS, BlockDiagonal, symmetries
from sgg.chiral.symmetry import Grouping, Symmetry


class _Recurrent(nn.Module):
    """Runs torch's fused layer on tied weights, which beats a Python loop over half-size blocks."""

    kernel: ClassVar[type[nn.LSTM] | type[nn.GRU]]
    is_gate: ClassVar[tuple[bool, ...]]  # for each part of torch's weight, in its order

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        sym_groupings: Sequence[Grouping] = THREE_JOINTS,
        neg_dim_in: int = 1,
        neg_dim_out: int = 1,
        *,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
    ) -> None:
        super().__init__()
        self.arguments = input_size, hidden_size, num_layers, bias, batch_first
        self.mirror_in, self.mirror_out = symmetries(
            (input_size, hidden_size), sym_groupings, (neg_dim_in, neg_dim_out)
        )
        swap = Symmetry(hidden_size, self.mirror_out.grouping, 0)

        def parts(source: Symmetry) -> nn.ModuleList:
            targets = (swap if gate else self.mirror_out for gate in self.is_gate)
            return nn.ModuleList(BlockDiagonal(source, target, bias) for target in targets)

        self.maps = nn.ModuleDict()
        for layer in range(num_layers):
            self.maps[f"ih_l{layer}"] = parts(self.mirror_out if layer else self.mirror_in)
            self.maps[f"hh_l{layer}"] = parts(self.mirror_out)

    def dense_weights(self) -> dict[str, Tensor]:
        """The state dict with which torch's own layer gives the same result."""
        weights = {}
        parts: Any
        for name, parts in self.maps.items():
            weights[f"weight_{name}"] = torch.cat([part.dense_weight() for part in parts])
            if parts[0].even_bias is not None:
                weights[f"bias_{name}"] = torch.cat([part.dense_bias() for part in parts])
        return weights

    def forward(self, x: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        self.mirror_in.require_fit(x.data, -1)
        layer = self.kernel(*self.arguments, device="meta").train(self.training)
        return torch.func.functional_call(layer, self.dense_weights(), (x, hx))


class ChiralLSTM(_Recurrent):
    """`nn.LSTM` such that mirroring the input and the state mirrors the output and the state.

    `sym_groupings` and each `neg_dim` are as for `ChiralLinear`. The rest, with shapes, is torch's.
    """

    kernel, is_gate = nn.LSTM, (True, True, False, True)


class ChiralGRU(_Recurrent):
    """`nn.GRU` such that mirroring the input and the state mirrors the output and the state.

    `sym_groupings` and each `neg_dim` are as for `ChiralLinear`. The rest, with shapes, is torch's.
    """

    kernel, is_gate = nn.GRU, (True, True, False)
