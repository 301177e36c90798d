"""A small head that fits a frozen zero-shot detector's classes and boxes to a data set."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.core.boxes import area, iou, pairwise_iou
from sgg.modeling.detectors.zero_shot import ABSENT, Proposals
from sgg.modeling.layers import full_precision, gather_rows, zero_linear
from sgg.modeling.structures import Batch

MATCH_IOU = 0.3
MATCHES = 2  # the most proposals that learn one object
LEAST_IOU = 0.05  # of the proposal that stands for an object which none matches
LEAST_SIDE = 0.005  # as a fraction of the image
BOX_STEP = 0.3  # how far a unit of output moves a side, in the box's own sizes
BOX_LOSS_WEIGHT = 2.0


class TokenHead(nn.Module):
    """Corrects each proposal's logits and box from its token. Untrained, it changes nothing.

    Args:
        token_dim: the width of the tokens.
        classes: the number of classes.
        hidden_dim: the width of its one hidden layer.
    """

    def __init__(self, token_dim: int, classes: int, hidden_dim: int = 256) -> None:
        super().__init__()
        self.appearance, self.standing = nn.Linear(token_dim, hidden_dim), nn.Linear(3, hidden_dim)
        self.activation = nn.Sequential(nn.GELU(), nn.Dropout(0.1))
        self.logits, self.sides = zero_linear(hidden_dim, classes), zero_linear(hidden_dim, 4)
        self.zero_shot_weight = nn.Parameter(torch.ones(classes))

    def forward(self, found: Proposals) -> Proposals:
        """`found` has one logit for each class."""
        appearance = self.appearance(F.layer_norm(found.tokens, found.tokens.shape[-1:]))
        with full_precision(appearance.device):
            logits, sizes = found.logits[..., 0], _sizes(found.boxes)
            # The constants only bring each feature near to zero mean and unit spread.
            standing = torch.cat([sizes.log() + 2.5, (logits.amax(2, keepdim=True) + 5) / 2], -1)
            hidden = self.activation(appearance + self.standing(standing))
            logits = self.zero_shot_weight * logits + self.logits(hidden)
            boxes = found.boxes + BOX_STEP * self.sides(hidden) * sizes.tile(2)
        is_real = area(found.boxes)[..., None] > 0  # the rest is padding
        return found._replace(
            boxes=boxes * is_real, logits=logits.where(is_real, ABSENT)[..., None]
        )


def _sizes(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=LEAST_SIDE)


def assigned(boxes: Tensor, truth: Tensor, valid: Tensor) -> Tensor:
    """[b, t]: the row of `truth` [b, m, 4] that each of `boxes` [b, t, 4] should find, or -1."""
    overlaps = pairwise_iou(boxes, truth) * valid[:, None]
    best = overlaps.topk(min(MATCHES, overlaps.shape[1]), dim=1).values
    is_nearest = (overlaps == best[:, :1]) & (overlaps > LEAST_IOU)
    claims, rows = (overlaps * (overlaps >= best[:, -1:]) + is_nearest).max(dim=2)
    return rows.where(claims > MATCH_IOU, -1)


def head_losses(frozen: Proposals, corrected: Proposals, batch: Batch) -> dict[str, Tensor]:
    """A class's score learns its box's IoU, by the quality focal loss (Li et al. 2020)."""
    truth = batch.boxes / batch.sizes.tile(2)[:, None]
    rows = assigned(frozen.boxes, truth, batch.valid)
    is_matched, logits = rows >= 0, corrected.logits[..., 0]
    truth, labels = gather_rows(truth, rows.relu()), gather_rows(batch.labels, rows.relu())
    quality = iou(corrected.boxes.detach(), truth) * is_matched
    targets = torch.zeros_like(logits).scatter(2, labels.relu()[..., None], quality[..., None])
    entropy = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    errors = ((corrected.boxes - truth).abs() / _sizes(truth).tile(2)).mean(dim=2)
    matches = is_matched.sum().clamp(min=1)
    return {
        "loss_cls": (entropy * (logits.sigmoid() - targets).square()).sum() / matches,
        "loss_box_reg": BOX_LOSS_WEIGHT * (errors * is_matched).sum() / matches,
    }
