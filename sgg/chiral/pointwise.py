"""Layers that treat each channel alone, with left and right tied."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.chiral.linear import parameter
from sgg.chiral.symmetry import Grouping, Symmetry, along
from sgg.core.errors import InputError


class ChiralActivation(nn.Module):
    """Applies `kept` to the coordinates that a mirror keeps, and tanh, which is odd, to the rest.

    `features`, `grouping` and `neg_dim` are the `Symmetry` of the input's dimension `dim`.
    """

    negated: Tensor  # [features]

    def __init__(
        self,
        features: int,
        grouping: Grouping = (1, 1, 1),
        neg_dim: int = 1,
        *,
        kept: Callable[[Tensor], Tensor] = F.relu,
        dim: int = -1,
    ) -> None:
        super().__init__()
        self.mirror, self.kept, self.dim = Symmetry(features, grouping, neg_dim), kept, dim
        self.register_buffer("negated", self.mirror(torch.ones(features)) < 0, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        self.mirror.require_fit(x, self.dim)
        return torch.where(along(self.negated, x, self.dim), x.tanh(), self.kept(x))


class ChiralDropout(nn.Module):
    """Drops a left coordinate and its right twin together, with probability `p`.

    `features` and `grouping` are the `Symmetry` of the input's dimension `dim`.
    """

    def __init__(
        self, features: int, grouping: Grouping = (1, 1, 1), *, p: float = 0.5, dim: int = -1
    ) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise InputError(f"the dropout probability must be between 0 and 1, not {p}")
        self.swap, self.p, self.dim = Symmetry(features, grouping, 0), p, dim

    def forward(self, x: Tensor) -> Tensor:
        self.swap.require_fit(x, self.dim)
        if not self.training or self.p == 0:
            return x
        right_and_centre = x.narrow(self.dim, self.swap.side, self.swap.even)
        mask = F.dropout(x.new_ones(right_and_centre.shape), self.p)
        return x * torch.cat([mask.narrow(self.dim, 0, self.swap.side), mask], self.dim)


class ChiralBatchNorm1d(nn.Module):
    """`nn.BatchNorm1d` with the statistics of the batch and its mirror image together.

    The input is [batch, features] or [batch, features, time], with the `Symmetry` of `grouping` and
    `neg_dim`. `eps` and `momentum` are torch's.
    """

    running_mean: Tensor  # [features]
    running_var: Tensor

    def __init__(
        self,
        features: int,
        grouping: Grouping = (1, 1, 1),
        neg_dim: int = 1,
        *,
        eps: float = 1e-5,
        momentum: float = 0.1,
    ) -> None:
        super().__init__()
        self.mirror = Symmetry(features, grouping, neg_dim)
        self.swap = Symmetry(features, grouping, 0)
        self.eps, self.momentum = eps, momentum
        self.even_weight = nn.Parameter(torch.ones(self.swap.even))
        self.even_bias = parameter(self.mirror.even)
        self.register_buffer("running_mean", torch.zeros(features))
        self.register_buffer("running_var", torch.ones(features))

    def dense_weight(self) -> Tensor:
        return self.swap.invariant(self.even_weight)

    def dense_bias(self) -> Tensor:
        return self.mirror.invariant(self.even_bias)

    def forward(self, x: Tensor) -> Tensor:
        self.mirror.require_fit(x, 1)
        weight, bias = self.dense_weight(), self.dense_bias()
        if not self.training or x.numel() == 0:
            return F.batch_norm(x, self.running_mean, self.running_var, weight, bias, eps=self.eps)
        samples = [0, *range(2, x.ndim)]
        mean = x.mean(samples, dtype=torch.promote_types(x.dtype, torch.float32))
        mean = (mean + self.mirror(mean)) / 2
        centred = x - along(mean, x, 1)
        variance = (centred * centred).mean(samples)
        variance = (variance + self.swap(variance)) / 2
        with torch.no_grad():
            count = 2 * x.numel() // self.mirror.features
            unbiased = variance * (count / (count - 1))
            self.running_mean.lerp_(mean.to(self.running_mean), self.momentum)
            self.running_var.lerp_(unbiased.to(self.running_var), self.momentum)
        scale = weight * (variance + self.eps).rsqrt()
        return torch.addcmul(along(bias, x, 1), centred, along(scale, x, 1)).to(x.dtype)
