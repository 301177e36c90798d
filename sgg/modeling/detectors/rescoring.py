"""Which of a zero-shot detector's boxes an annotator would list."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sgg.core.boxes import area, intersection, pairwise_iou
from sgg.modeling.detectors.zero_shot import ABSENT, Proposals
from sgg.modeling.layers import gather_rows, mlp

PER_CLASS = 20
APPEARANCE_DIM = 64
USUAL_RATE = -2.0  # the logarithm of a common class's boxes an image
# How far a class's logits follow its annotation rate, and its detection rate the other way. At 1
# and 1 it would be found as often as it is annotated, but both rates are noisy.
ANNOTATED_WEIGHT, DETECTED_WEIGHT = 0.75, 0.5


class Shortlist(NamedTuple):
    """Each class's m best boxes in each image, the best first."""

    rows: Tensor  # [b, c, m] in the proposals
    boxes: Tensor  # [b, c, m, 4]
    logits: Tensor  # [b, c, m, wordings]
    rivals: Tensor  # [b, c, m] each box's highest logit for any class

    @classmethod
    def of(cls, proposals: Proposals) -> "Shortlist":
        logits = proposals.logits.where(area(proposals.boxes)[..., None, None] > 0, ABSENT)
        rows = logits[..., 0].mT.topk(min(PER_CLASS, logits.shape[1])).indices
        own = logits.transpose(1, 2).take_along_dim(rows[..., None], dim=2)
        rivals = gather_rows(logits[..., 0].amax(dim=2), rows)
        return cls(rows, gather_rows(proposals.boxes, rows), own, rivals)


class Rescorer(nn.Module):
    """Corrects each box's logit from its look, its place and the other boxes of its class.

    No weight belongs to a class, so it serves any vocabulary. Untrained, it changes nothing.

    Args:
        token_dim: the width of the detector's tokens.
        name_dim: the width of its name vectors.
        wordings: how many logits it gives for a name.
    """

    detection_rate: Tensor

    def __init__(self, *, token_dim: int, name_dim: int, wordings: int) -> None:
        super().__init__()
        self.appearance = nn.Linear(token_dim, APPEARANCE_DIM)  # the tokens' principal components
        self.look = nn.Sequential(nn.Dropout(0.5), nn.Linear(APPEARANCE_DIM, 32, bias=False))
        self.alone, self.beside = nn.Linear(wordings + 7, 32), mlp(7, 16, 16)
        self.correction = mlp(64, 64, 1)
        for weight in *self.look.parameters(), *self.correction[-1].parameters():
            nn.init.zeros_(weight)
        # From a name's vector to the logarithm of its boxes an image, less USUAL_RATE.
        self.register_buffer("detection_rate", torch.zeros(name_dim))

    def forward(self, shortlist: Shortlist, appearance: Tensor) -> Tensor:
        """`appearance` is that layer's output [..., m, APPEARANCE_DIM]. Gives logits [..., m]."""
        _, boxes, wordings, rivals = shortlist
        logits = wordings[..., 0]
        log_sizes = (boxes[..., 2:] - boxes[..., :2]).clamp(min=0.005).log()
        x, y = (boxes[..., :2] + boxes[..., 2:] - 1).unbind(dim=-1)
        log_rank = torch.ones_like(logits).cumsum(dim=-1).log()
        # The constants only bring each feature near to zero mean and unit spread.
        standing = (rivals - logits) / 2, (logits - logits[..., :1]) / 2, log_rank - 1.5
        place = torch.stack([*standing, 2 * x.abs() - 1, 2 * y], dim=-1)
        alone = self.alone(torch.cat([(wordings + 3) / 2, log_sizes + 1.5, place], dim=-1))

        def lead(values: Tensor) -> Tensor:
            return values[..., None, :] - values[..., None]

        inside = intersection(boxes[..., None, :], boxes[..., None, :, :])
        inside = inside / area(boxes).clamp(min=1e-6)[..., None]
        overlaps = 3 * pairwise_iou(boxes, boxes), 2 * inside, 2 * inside.mT
        ahead = lead(logits)
        others = ahead.clamp(-4, 4) / 2, ahead.sign(), (ahead + logits[..., None] + 3) / 2
        messages = self.beside(torch.stack([*overlaps, *others, lead(log_sizes.sum(-1)) / 3], -1))
        typical = (messages * logits.softmax(dim=-1)[..., None, :, None]).sum(dim=-2)
        features = (alone + self.look(appearance)).relu(), messages.amax(dim=-2), typical
        return logits + self.correction(torch.cat(features, dim=-1))[..., 0]

    def class_offsets(self, annotation_rates: Tensor, name_vectors: Tensor) -> Tensor:
        """[c], to add to the logits, from each class's annotated boxes an image [c] and vector."""
        annotated = annotation_rates.log() - USUAL_RATE
        # With no estimate of its own, the detector is taken to find what is annotated.
        detected = name_vectors @ self.detection_rate if self.detection_rate.any() else annotated
        return ANNOTATED_WEIGHT * annotated - DETECTED_WEIGHT * detected


def survivors(boxes: Tensor, logits: Tensor, threshold: float) -> Tensor:
    """Greedy NMS within each row of `logits` [..., m], as a mask of that shape."""
    order = logits.argsort(dim=-1, descending=True, stable=True)
    boxes = boxes.take_along_dim(order[..., None], dim=-2)
    overlapping, kept = (pairwise_iou(boxes, boxes) > threshold).triu(1), area(boxes) > 0
    for rank in range(kept.shape[-1]):
        kept = kept & ~(kept[..., rank, None] & overlapping[..., rank, :])
    return kept.scatter(-1, order, kept)
