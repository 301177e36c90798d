"""How a mirror acts on a vector of joints, and the basis in which it only flips signs."""

from collections.abc import Sequence
from numbers import Integral

import torch
from torch import Tensor, nn

from sgg.core.errors import InputError

Grouping = Sequence[int]  # how many joints are left, right and centre


class Symmetry(nn.Module):
    """`features` numbers, joint by joint; a mirror negates each joint's first `neg_dim`.

    `grouping` counts the left, right and centre joints. Calling it mirrors [..., features].
    `split` gives the `even` numbers that a mirror keeps and the `odd` ones that it negates. Both
    start with the `side` left-right combinations.
    """

    signs: Tensor  # [side]

    def __init__(self, features: int, grouping: Grouping = (1, 1, 1), neg_dim: int = 1) -> None:
        super().__init__()
        _check(features, grouping, neg_dim)
        self.features, self.grouping, self.neg_dim = features, tuple(grouping), neg_dim
        pairs, _, self.centres = grouping
        self.coordinates = features // sum(grouping)
        self.side = pairs * self.coordinates
        self.odd = self.side + self.centres * neg_dim
        self.even = features - self.odd
        negated = torch.arange(self.side) % self.coordinates < neg_dim
        self.register_buffer("signs", 1.0 - 2.0 * negated, persistent=False)

    def extra_repr(self) -> str:
        return f"{self.features}, grouping={self.grouping}, neg_dim={self.neg_dim}"

    def forward(self, x: Tensor, dim: int = -1) -> Tensor:
        left, right, centre = self._limbs(x, dim)
        even_centre, odd_centre = self._part_centre(centre, dim)
        signs = self._signs_for(x, dim)
        centre = self._join_centre(even_centre, -odd_centre, dim)
        return torch.cat([right * signs, left * signs, centre], dim)

    def split(self, x: Tensor, dim: int = -1) -> tuple[Tensor, Tensor]:
        """Left plus and minus mirrored right, each followed by its share of the centre."""
        left, right, centre = self._limbs(x, dim)
        even_centre, odd_centre = self._part_centre(centre, dim)
        right = right * self._signs_for(x, dim)
        even = torch.cat([left + right, even_centre], dim)
        return even, torch.cat([left - right, odd_centre], dim)

    def merge(self, even: Tensor, odd: Tensor, dim: int = -1) -> Tensor:
        """The transpose of `split`: its inverse, but for doubling the left and right joints."""
        sums, even_centre = even.split([self.side, self.even - self.side], dim)
        differences, odd_centre = odd.split([self.side, self.odd - self.side], dim)
        right = (sums - differences).mul_(self._signs_for(even, dim))
        centre = self._join_centre(even_centre, odd_centre, dim)
        return torch.cat([sums + differences, right, centre], dim)

    def invariant(self, even: Tensor, dim: int = -1) -> Tensor:
        """The vector with these even numbers that is its own mirror image."""
        shape = list(even.shape)
        shape[dim] = self.odd
        return self.merge(even, even.new_zeros(shape), dim)

    def require_fit(self, x: Tensor, dim: int) -> None:
        if not -x.ndim <= dim < x.ndim or x.shape[dim] != self.features:
            raise InputError(
                f"expected {self.features} features in dimension {dim}, not {tuple(x.shape)}"
            )

    def _limbs(self, x: Tensor, dim: int) -> tuple[Tensor, ...]:
        self.require_fit(x, dim)
        return x.split([self.side, self.side, self.features - 2 * self.side], dim)

    def _signs_for(self, x: Tensor, dim: int) -> Tensor:
        return along(self.signs.to(x), x, dim)

    def _part_centre(self, centre: Tensor, dim: int) -> tuple[Tensor, Tensor]:
        dim %= centre.ndim
        joints = centre.unflatten(dim, (self.centres, self.coordinates))
        odd, even = joints.split([self.neg_dim, self.coordinates - self.neg_dim], dim + 1)
        return even.flatten(dim, dim + 1), odd.flatten(dim, dim + 1)

    def _join_centre(self, even: Tensor, odd: Tensor, dim: int) -> Tensor:
        dim %= even.ndim
        odd = odd.unflatten(dim, (self.centres, self.neg_dim))
        even = even.unflatten(dim, (self.centres, self.coordinates - self.neg_dim))
        return torch.cat([odd, even], dim + 1).flatten(dim, dim + 1)


def chiral_transform(
    x: Tensor, grouping: Grouping = (1, 1, 1), neg_dim: int = 1, dim: int = -1
) -> Tensor:
    """The mirror image of `x`: left and right joints swapped, and `neg_dim` coordinates negated."""
    return Symmetry(x.shape[dim], grouping, neg_dim)(x, dim)


def along(vector: Tensor, x: Tensor, dim: int) -> Tensor:
    """`vector`, shaped to broadcast along one dimension of `x`."""
    return vector.view(len(vector), *[1] * (x.ndim - 1 - dim % x.ndim))


def _check(features: int, grouping: Grouping, neg_dim: int) -> None:
    counts = list(grouping) if hasattr(grouping, "__len__") else []
    if len(counts) != 3 or not all(isinstance(n, Integral) and n >= 0 for n in counts):
        raise InputError(f"a grouping is three counts (left, right, centre), not {grouping}")
    if counts[0] != counts[1] or sum(counts) == 0:
        raise InputError(f"grouping {counts} needs some joints, and as many left as right")
    if features <= 0 or features % sum(counts):
        raise InputError(
            f"{features} features do not divide among the {sum(counts)} joints of {counts}"
        )
    coordinates = features // sum(counts)
    if not isinstance(neg_dim, Integral) or not 0 <= neg_dim <= coordinates:
        raise InputError(f"cannot negate {neg_dim} of a joint's {coordinates} coordinates")
