"""The two training objectives: imitating a classical flow, and closing cycles."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.correspondence.data.quartets import Quartet, TeacherPair
from sgg.correspondence.flow import compose, follow
from sgg.correspondence.modeling.flow_network import FlowNetwork

TRUNCATION = 15.0  # pixels
# The pictures that each loss passes through.
PATHS = {
    "four_cycle": ("s1", "r1", "r2", "s2"),
    "three_cycle": ("r1", "r2", "r3", "r1"),
    "two_cycle": ("r1", "r2", "r1"),
    "rendered": ("s1", "s2"),
    "retrieved": ("r1", "r2"),
}
Leg = tuple[str, str]


def _mean_over(mask: Tensor, values: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def cycle_loss(legs: Iterable[Tensor], truth: Tensor | float, mask: Tensor) -> Tensor:
    """The truncated squared error of the composed flow, over `mask` [n, height, width]."""
    squared = (compose(*legs) - truth).square().sum(dim=1)
    return _mean_over(mask, squared.clamp(max=TRUNCATION**2))


def distance_loss(flow: Tensor, truth: Tensor, mask: Tensor) -> Tensor:
    """Not truncated, so that it pulls from any distance; equal to `cycle_loss` at TRUNCATION."""
    return TRUNCATION * _mean_over(mask, ((flow - truth).square().sum(dim=1) + 0.01).sqrt())


def flow_losses(
    names: Iterable[str],
    flows: Mapping[Leg, Tensor],
    truth: Tensor,
    matchable: Tensor,
    foreground: Tensor,
) -> dict[str, Tensor]:
    losses = {}
    for name in names:
        path = PATHS[name]
        legs = [flows[leg] for leg in pairwise(path)]
        if path[0] == path[-1]:  # only photos: the cycle must end where it began
            losses[name] = cycle_loss(legs, 0.0, foreground)
        elif len(legs) > 1:
            losses[name] = cycle_loss(legs, truth, matchable)
        else:
            losses[name] = distance_loss(legs[0], truth, matchable)
    return losses


def _stacked(arrays: Iterable[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(list(arrays)))


class Imitation(nn.Module):
    """The first objective: `network` learns a classical flow, which starts it near the truth."""

    def __init__(self, network: FlowNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: list[TeacherPair]) -> dict[str, Tensor]:
        sources, targets, taught = map(_stacked, zip(*batch, strict=True))
        source, target = self.network.encode(torch.cat([sources, targets])).chunk(2)
        flow, _ = self.network.decode(source, target, n_logits=1)
        everywhere = torch.ones_like(flow[:, 0])
        return {"loss_imitation": distance_loss(flow, taught.to(flow.device), everywhere)}


class CycleConsistency(nn.Module):
    """The losses of `network` on quartets. `weights` has each of PATHS, and `matchability`."""

    def __init__(self, network: FlowNetwork, weights: Mapping[str, float]) -> None:
        super().__init__()
        self.network, self.weights = network, weights
        self.names = [name for name in PATHS if weights[name] > 0]
        self.matchability_legs = [("r1", "r2"), *[("s1", "s2")] * ("rendered" in self.names)]
        needed = [leg for name in self.names for leg in pairwise(PATHS[name])]
        self.legs = list(dict.fromkeys([*self.matchability_legs, ("s1", "r1"), *needed]))

    def forward(self, batch: list[Quartet]) -> dict[str, Tensor]:
        count, roles = len(batch), list(batch[0].pictures)
        encoded = self.network.encode(_stacked(one.pictures[r] for r in roles for one in batch))
        features = dict(zip(roles, encoded.split(count), strict=True))
        sources, targets = (torch.cat([features[leg[end]] for leg in self.legs]) for end in (0, 1))
        flow, logits = self.network.decode(sources, targets, count * len(self.matchability_legs))
        flows = dict(zip(self.legs, flow.split(count), strict=True))
        truth, matchable, foreground = (
            _stacked(field).to(flow) for field in zip(*(one[1:] for one in batch), strict=True)
        )
        losses = flow_losses(self.names, flows, truth, matchable, foreground)
        # Matchabilities multiply along the cycle, and those of the outer legs are fixed at 1.
        composed = follow(flows["s1", "r1"].detach(), logits[:count])
        predicted = torch.cat([composed, logits[count:]]).view(-1, *matchable.shape)
        losses["matchability"] = F.binary_cross_entropy_with_logits(
            predicted, matchable.expand_as(predicted)
        )
        return {f"loss_{name}": self.weights[name] * loss for name, loss in losses.items()}
