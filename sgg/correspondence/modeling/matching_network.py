"""A light head that turns a frozen encoder's feature matches into flow and matchability."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.correspondence.flow import SIZE, centres
from sgg.correspondence.modeling.dinov2 import FrozenDinov2
from sgg.correspondence.modeling.flow_network import FlowNetwork

SHARPNESS = 30.0  # of the softmax over cosines
REACHES = (0.5, 0.25)  # how far a match may stray from each affine fit; a side is 2 long
RIDGE = 1e-3


def _block(before: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(before, width, 1),
        nn.GELU(),
        nn.Conv2d(width, width, 3, padding=1),
        nn.GELU(),
        nn.Conv2d(width, width, 3, padding=2, dilation=2),
        nn.GELU(),
        nn.Conv2d(width, outputs, 1),
    )


class MatchingNetwork(FlowNetwork):
    """Match patches softly, fit an affine map, match again near it, and refine.

    The fit tells a front wheel from a rear one, which look alike to the encoder.

    Args:
        width: the channels of the learned descriptor and of the refining layers.
        input_size: the pictures' side, a multiple of the encoder's patch size.
        shape: the config of the `FrozenDinov2` encoder.
    """

    def __init__(self, width: int, input_size: int, shape: dict[str, Any]) -> None:
        super().__init__()
        self.width, self.input_size = width, input_size
        self.encoder = FrozenDinov2(shape)
        self.describe = nn.Sequential(
            nn.Dropout2d(0.2), _block(shape["hidden_size"], width, 1 + width)
        )
        self.refine = _block(2 * width + 8, width, 3)
        nn.init.zeros_(self.refine[-1].weight)  # type: ignore[arg-type]
        nn.init.zeros_(self.refine[-1].bias)  # type: ignore[arg-type]
        self.log_reaches = nn.Parameter(torch.tensor(REACHES).log())
        self.log_sharpness = nn.Parameter(torch.tensor([SHARPNESS, SHARPNESS / 6]).log())

    def encode(self, pictures: Tensor) -> Tensor:
        """By channel: a foreground logit, a learned descriptor, and the encoder's own."""
        frozen = self.encoder(pictures)
        foreground, learned = self.describe(frozen).float().split([1, self.width], dim=1)
        return torch.cat([foreground, F.normalize(learned), F.normalize(frozen)], dim=1)

    def decode(self, source: Tensor, target: Tensor, n_logits: int) -> tuple[Tensor, Tensor]:
        with torch.autocast(source.device.type, enabled=False):  # places need float32
            flow, evidence = self._match(source, target)
        correction, logits = self.refine(evidence).float().split([2, 1], dim=1)
        fields = ((flow + correction / 4) * SIZE / 2, (4 * logits + source[:, :1])[:n_logits])
        flow, logits = (F.interpolate(field, SIZE, mode="bilinear") for field in fields)
        return flow, logits

    def _match(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The flow [n, 2, rows, columns] on sides of length 2, and what to judge it by."""
        rows, columns = source.shape[2:]
        places = centres(rows, columns, source.device).flatten(1).T  # [patches, 2]
        parts = [1, self.width, source.shape[1] - 1 - self.width]
        own_weight, own, own_frozen = source.flatten(2).mT.split(parts, dim=2)
        other_weight, other, other_frozen = target.flatten(2).mT.split(parts, dim=2)
        sharp_frozen, sharp_learned = self.log_sharpness.exp()
        cosines = own_frozen.detach() @ other_frozen.detach().mT  # [n, patches, patches]
        affinity = sharp_frozen * cosines + sharp_learned * own @ other.mT
        affinity = affinity + F.logsigmoid(other_weight).mT
        scores = affinity
        for reach in self.log_reaches.exp():
            mutual = scores.softmax(dim=2) * scores.softmax(dim=1) * own_weight.sigmoid()
            expected = _affine_fit(mutual, places)
            nearness = 2 * expected @ places.T - places.square().sum(dim=1)
            nearness = nearness - expected.square().sum(dim=2, keepdim=True)
            scores = affinity + nearness / (2 * reach**2)
        chosen = scores.softmax(dim=2)
        found = chosen @ places
        likeness = (chosen * cosines).sum(dim=2, keepdim=True)
        returned = (chosen * scores.softmax(dim=1)).sum(dim=2, keepdim=True)
        evidence = [own, chosen @ other, chosen @ other_weight.sigmoid(), own_weight.sigmoid()]
        evidence += [4 * (expected - found), found, likeness, returned]

        def as_map(values: Tensor) -> Tensor:
            return values.mT.unflatten(2, (rows, columns))

        return as_map(found - places), as_map(torch.cat(evidence, dim=2))

    def metadata(self) -> dict[str, Any]:
        return {"width": self.width, "input_size": self.input_size, "shape": self.encoder.shape}


def _affine_fit(weights: Tensor, places: Tensor) -> Tensor:
    """Where the least-squares affine map sends each place, given weights [n, sources, targets]."""
    weights = weights / (weights.sum(dim=(1, 2), keepdim=True) + 1e-6)
    terms, mass = F.pad(places, (0, 1), value=1), weights.sum(dim=2, keepdim=True)
    normal = terms.T @ (mass * terms) + RIDGE * torch.eye(3, device=places.device)
    motion = torch.linalg.solve(normal, terms.T @ (weights @ places - mass * places))
    return places + terms @ motion
