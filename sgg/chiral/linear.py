"""Equivariant linear maps: one block for the even numbers and one for the odd."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.chiral.symmetry import Grouping, Symmetry
from sgg.core.errors import InputError

THREE_JOINTS = ((1, 1, 1), (1, 1, 1))


def symmetries(
    sizes: tuple[int, int], sym_groupings: Sequence[Grouping], neg_dims: tuple[int, int]
) -> tuple[Symmetry, Symmetry]:
    if len(sym_groupings) != 2:
        raise InputError(f"sym_groupings is the input's and the output's, not {sym_groupings}")
    source, target = map(Symmetry, sizes, sym_groupings, neg_dims)
    return source, target


class BlockDiagonal(nn.Module):
    """The weights of an equivariant map from the symmetry `source` to `target`, each entry of
    shape `kernel`. Linear layers and convolutions share it. Only even outputs have a `bias`.
    """

    def __init__(
        self, source: Symmetry, target: Symmetry, bias: bool, kernel: tuple[int, ...] = ()
    ) -> None:
        super().__init__()
        self.mirror_in, self.mirror_out = source, target
        self.even_weight = parameter(target.even, source.even, *kernel)
        self.odd_weight = parameter(target.odd, source.odd, *kernel)
        self.even_bias = parameter(target.even) if bias else None
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Outputs start with the variance that torch's own layers give them."""
        for weight in (self.even_weight, self.odd_weight):
            if weight.numel():
                bound = 1 / math.sqrt(weight[0].numel())
                weight.uniform_(-bound, bound)
                # Sums and differences of two joints have twice a joint's variance.
                weight[: self.mirror_out.side] /= math.sqrt(2)
                weight[:, : self.mirror_in.side] /= math.sqrt(2)
        if self.even_bias is not None:
            bound = 1 / math.sqrt(self.mirror_in.features * math.prod(self.even_weight.shape[2:]))
            self.even_bias.uniform_(-bound, bound)

    def dense_weight(self) -> Tensor:
        """The weight with which torch's own layer gives the same result. It keeps its gradient."""
        even, odd, source = self.even_weight, self.odd_weight, self.mirror_in

        def zeros(like: Tensor, columns: int) -> Tensor:
            return like.new_zeros(len(like), columns, *like.shape[2:])

        even_rows = source.merge(even, zeros(even, source.odd), dim=1)
        odd_rows = source.merge(zeros(odd, source.even), odd, dim=1)
        return self.mirror_out.merge(even_rows, odd_rows, dim=0)

    def dense_bias(self) -> Tensor | None:
        return None if self.even_bias is None else self.mirror_out.invariant(self.even_bias)


class ChiralLinear(BlockDiagonal):
    """`nn.Linear` such that mirroring the input mirrors the output, at half the cost.

    It maps [..., in_features] to [..., out_features].

    Args:
        sym_groupings: the numbers of left, right and centre joints in the input, and in the output.
        neg_dim_in, neg_dim_out: how many of each joint's first coordinates a mirror negates.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        sym_groupings: Sequence[Grouping] = THREE_JOINTS,
        neg_dim_in: int = 1,
        neg_dim_out: int = 1,
        *,
        bias: bool = True,
    ) -> None:
        sizes = self.in_features, self.out_features = in_features, out_features
        super().__init__(*symmetries(sizes, sym_groupings, (neg_dim_in, neg_dim_out)), bias)

    def forward(self, x: Tensor) -> Tensor:
        even, odd = self.mirror_in.split(x)
        even = F.linear(even, self.even_weight, self.even_bias)
        odd = F.linear(odd, self.odd_weight)
        return self.mirror_out.merge(even, odd)


class ChiralConv1d(BlockDiagonal):
    """`nn.Conv1d` from [batch, in_channels, time] to [batch, out_channels, time].

    The channels are the joints, as `sym_groupings` and each `neg_dim` describe for `ChiralLinear`.
    The other arguments are torch's.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        sym_groupings: Sequence[Grouping] = THREE_JOINTS,
        neg_dim_in: int = 1,
        neg_dim_out: int = 1,
        *,
        stride: int = 1,
        padding: int | str = 0,
        dilation: int = 1,
        bias: bool = True,
    ) -> None:
        sides = symmetries((in_channels, out_channels), sym_groupings, (neg_dim_in, neg_dim_out))
        super().__init__(*sides, bias, (kernel_size,))
        self.stride, self.padding, self.dilation = stride, padding, dilation

    def forward(self, x: Tensor) -> Tensor:
        steps: tuple[Any, ...] = self.stride, self.padding, self.dilation
        if self.even_weight.numel() == 0 or self.odd_weight.numel() == 0:
            self.mirror_in.require_fit(x, -2)  # torch cannot convolve with an empty block
            return F.conv1d(x, self.dense_weight(), self.dense_bias(), *steps)
        even, odd = self.mirror_in.split(x, -2)
        even = F.conv1d(even, self.even_weight, self.even_bias, *steps)
        return self.mirror_out.merge(even, F.conv1d(odd, self.odd_weight, None, *steps), -2)


def parameter(*shape: int) -> Tensor:
    """Zeros to learn. An empty block has nothing to learn, so optimisers never see it."""
    return nn.Buffer(torch.zeros(shape)) if 0 in shape else nn.Parameter(torch.zeros(shape))
