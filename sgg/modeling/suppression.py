"""From a box head's many overlapping answers to one node per object."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from sgg.core.boxes import pairwise_iou

MAX_ANSWERS = 2000


class Survivors(NamedTuple):
    answers: Tensor  # [s] positions among the answers, the best first
    boxes: Tensor  # [s, 4]
    decay: Tensor  # [s] what soft NMS leaves of each score


@dataclass(frozen=True)
class Suppression:
    """NMS per class; then, where their settings are not 0, soft NMS and box voting."""

    threshold: float = 0.5
    soft_sigma: float = 0.0
    vote_threshold: float = 0.0

    def __call__(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> Survivors:
        kept = batched_nms(boxes, scores, labels, self.threshold)[:MAX_ANSWERS]
        kept = kept[(boxes[kept, 2:] > boxes[kept, :2]).all(dim=1)]
        own, decay = boxes[kept], torch.ones_like(scores[kept])
        if len(kept) == 0 or not (self.soft_sigma or self.vote_threshold):
            return Survivors(kept, own, decay)
        if self.vote_threshold:
            agrees = pairwise_iou(own, boxes) >= self.vote_threshold
            votes = (agrees & (labels[kept, None] == labels)) * scores
            own = votes @ boxes / votes.sum(dim=1, keepdim=True)
        if self.soft_sigma:
            # Matrix NMS (Wang et al. 2020): a box that is itself overlapped suppresses less.
            overlap = (pairwise_iou(own, own) * (labels[kept, None] == labels[kept])).triu(1) ** 2
            decay = (-(overlap - overlap.amax(dim=0)[:, None]).amax(dim=0) / self.soft_sigma).exp()
        order = (scores[kept] * decay).argsort(descending=True, stable=True)
        return Survivors(kept[order], own[order], decay[order])
