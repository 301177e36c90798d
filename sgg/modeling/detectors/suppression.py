"""From a box head's many overlapping boxes to one node per object."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from sgg.core.boxes import iou


class Survivors(NamedTuple):
    """The boxes that suppression keeps."""

    indices: Tensor  # [s] the best first
    boxes: Tensor  # [s, 4]
    decay: Tensor  # [s] what soft NMS leaves of each score


@dataclass(frozen=True)
class Suppression:
    """NMS per class; then, where their settings are not 0, box voting and soft NMS."""

    threshold: float = 0.5  # the IoU above which the worse box goes
    soft_sigma: float = 0.0  # a box keeps about exp(-IoU² / σ) of its score
    vote_threshold: float = 0.0  # the IoU from which boxes are averaged

    def __call__(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> Survivors:
        from torchvision.ops import batched_nms  # slow to import, and not every model needs it

        kept = batched_nms(boxes, scores, labels, self.threshold)
        kept = kept[(boxes[kept, 2:] > boxes[kept, :2]).all(dim=1)]
        own, decay = boxes[kept], torch.ones_like(scores[kept])
        if self.vote_threshold:
            elected, voter = (labels[kept, None] == labels).nonzero().unbind(dim=1)
            votes = (iou(own[elected], boxes[voter]) >= self.vote_threshold) * scores[voter]
            total = torch.zeros_like(decay).index_add_(0, elected, votes)
            own = torch.zeros_like(own).index_add_(0, elected, votes[:, None] * boxes[voter])
            own /= total[:, None]
        if self.soft_sigma:
            # Matrix NMS (Wang et al. 2020): a box that is itself overlapped suppresses less.
            better, worse = (labels[kept, None] == labels[kept]).triu(1).nonzero().unbind(dim=1)
            overlap, none = iou(own[better], own[worse]) ** 2, torch.zeros_like(decay)
            overlap = overlap - none.scatter_reduce(0, worse, overlap, "amax")[better]
            decay = (-none.scatter_reduce(0, worse, overlap, "amax") / self.soft_sigma).exp()
        order = (scores[kept] * decay).argsort(descending=True, stable=True)
        return Survivors(kept[order], own[order], decay[order])
