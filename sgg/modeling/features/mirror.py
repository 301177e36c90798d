"""Pair geometry encoded so that a mirror swaps "left of" with "right of" and changes nothing else.

RePN and the head see only what a mirror keeps. The rest goes round them, straight to the logits.
"""

import torch
from torch import Tensor, nn

from sgg.chiral import ChiralLinear
from sgg.modeling.features.geometry import PAIR_DIM, PAIR_MIRROR

LEFT_AND_RIGHT = (1, 1, 0)


class Parity(nn.Module):
    """Recombines features [..., dim] into `odd` ones that a mirror negates, then those it keeps.

    Args:
        dim: the number of features.
        mirror: a mirror negates the features that are its keys and values, and exchanges them.
    """

    basis: Tensor

    def __init__(self, dim: int, mirror: dict[int, int]) -> None:
        super().__init__()
        unit, moved = torch.eye(dim), {*mirror, *mirror.values()}
        odd = [(unit[a] + unit[b]) / 2 for a, b in mirror.items()]
        even = [unit[b] - unit[a] for a, b in mirror.items() if a != b]
        unmoved = [unit[index] for index in range(dim) if index not in moved]
        self.odd = len(odd)
        self.register_buffer("basis", torch.stack(odd + even + unmoved, dim=1), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.basis

    def kept(self, features: Tensor) -> Tensor:
        """As many numbers, none of which a mirror changes."""
        recombined = self(features)
        recombined[..., : self.odd].abs_()
        return recombined


class ChiralGeometry(nn.Module):
    """Encodes pair geometry into `dim` numbers. `mirrored_predicates` is `Priors.mirrored`."""

    partners: Tensor
    placement: Tensor

    def __init__(self, dim: int, mirrored_predicates: list[int]) -> None:
        super().__init__()
        self.parity = Parity(PAIR_DIM, PAIR_MIRROR)
        self.spread = ChiralLinear(
            PAIR_DIM, 2 * dim, ((0, 0, 1), LEFT_AND_RIGHT), self.parity.odd, neg_dim_out=0
        )
        others = [*mirrored_predicates, len(mirrored_predicates)]  # "no relation" is its own
        lefts = [own for own, other in enumerate(others) if not 0 <= other <= own]
        self.sided = None
        if lefts:
            self.sided = ChiralLinear(2 * dim, 2 * len(lefts), (LEFT_AND_RIGHT,) * 2, 0, 0)
        joints = torch.tensor(lefts + [others[left] for left in lefts], dtype=torch.int64)
        placement = (joints[:, None] == torch.arange(len(others))).float()
        partners = [own if other < 0 else other for own, other in enumerate(others)]
        self.register_buffer("placement", placement, persistent=False)
        self.register_buffer("partners", torch.tensor(partners), persistent=False)

    def forward(self, geometry: Tensor, ends: Tensor) -> Tensor:
        """[b, k, 2, dim]: each pair's features, and its mirror image's. `ends` is [b, k, dim]."""
        return (self.spread(self.parity(geometry)).unflatten(-1, (2, -1)) + ends[:, :, None]).relu()

    def oriented(self, logits: Tensor, sides: Tensor) -> Tensor:
        """The head's logits [b, k, p + 1], with left and right told apart by `sides` alone."""
        if self.sided is None:
            return logits
        symmetric = (logits + logits[..., self.partners]) / 2
        return symmetric + self.sided(sides.flatten(2)) @ self.placement
