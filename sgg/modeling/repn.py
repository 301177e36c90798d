"""The relation proposal network: which pairs of objects are worth a closer look."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from sgg.core.boxes import area, intersection, pairwise_iou
from sgg.modeling.geometry import PAIR_DIM
from sgg.modeling.layers import mlp
from sgg.modeling.nodes import gather_rows

if TYPE_CHECKING:
    from detectron2.config import CfgNode

OVERLAPS = ("ends", "paper")


def top_pairs(merit: Tensor, possible: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The best pairs [b, k, 2], in order, and which of them are real [b, k]."""
    n = merit.shape[1]
    merit = merit.masked_fill(~possible, -torch.inf).flatten(1)
    # A stable sort, since pure φ·ψ ties often and padding must not decide between ties.
    order = merit.argsort(dim=1, descending=True, stable=True)[:, : max(1, min(count, n * (n - 1)))]
    return torch.stack([order // n, order % n], dim=-1), possible.flatten(1).gather(1, order)


class RePN(nn.Module):
    def __init__(
        self,
        label_dim: int,
        dim: int = 64,
        geometry: bool = True,
        nms_threshold: float = 0.7,
        nms_overlap: str = "ends",
    ) -> None:
        super().__init__()
        self.phi, self.psi = mlp(label_dim, dim, dim), mlp(label_dim, dim, dim)
        self.geometry = GeometryTerm(label_dim, dim) if geometry else None
        self.nms_threshold, self.nms_overlap = nms_threshold, nms_overlap

    @classmethod
    def from_config(cls, cfg: "CfgNode") -> "RePN":
        own = cfg.MODEL.REPN
        label_dim = cfg.MODEL.RELATION.LABEL_DIM
        return cls(label_dim, own.DIM, own.GEOMETRY, own.NMS_THRESH, own.NMS_OVERLAP)

    def forward(self, embedded_labels: Tensor, geometry: Tensor) -> Tensor:
        """[b, n, n]: the logit of each ordered pair's relatedness."""
        logits = self.phi(embedded_labels) @ self.psi(embedded_labels).mT
        if self.geometry is not None:
            logits = logits + self.geometry(embedded_labels, geometry)
        return logits

    def suppressed(self, pairs: Tensor, boxes: Tensor, labels: Tensor) -> Tensor:
        """Pair NMS. [b, k]: whether a better pair overlaps this one."""

        def between(matrix: Tensor, end: int) -> Tensor:
            """A symmetric [b, n, n] matrix at the subjects, or objects, of every two pairs."""
            return gather_rows(gather_rows(matrix, pairs[..., end]).mT, pairs[..., end])

        if self.nms_overlap == "paper":
            shared = intersection(boxes[:, :, None], boxes[:, None, :])
            union = area(boxes)[:, :, None] + area(boxes)[:, None, :] - shared
            shared, union = (between(both, 0) + between(both, 1) for both in (shared, union))
            overlapping = shared > self.nms_threshold * union
        else:
            twins = pairwise_iou(boxes, boxes) > self.nms_threshold
            twins &= labels[:, :, None] == labels[:, None, :]
            overlapping = between(twins, 0) & between(twins, 1)
        return overlapping.tril(diagonal=-1).any(dim=2)


class GeometryTerm(nn.Module):
    """Classes alone cannot tell which cup is on which table."""

    def __init__(self, label_dim: int, dim: int) -> None:
        super().__init__()
        self.geometry = nn.Linear(PAIR_DIM, dim)
        self.roles = nn.Linear(label_dim, 2 * dim, bias=False)
        self.score = nn.Linear(dim, 1)

    def forward(self, embedded_labels: Tensor, geometry: Tensor) -> Tensor:
        as_subject, as_object = self.roles(embedded_labels).chunk(2, dim=-1)
        hidden = self.geometry(geometry) + as_subject[:, :, None] + as_object[:, None, :]
        return self.score(hidden.relu()).squeeze(-1)
