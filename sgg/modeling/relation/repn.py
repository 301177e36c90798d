"""The relation proposal network: which pairs of objects are worth a closer look."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.config import CfgNode
from sgg.core.boxes import area, intersection, pairwise_iou
from sgg.modeling.features.geometry import PAIR_DIM
from sgg.modeling.layers import gather_rows, mlp
from sgg.modeling.structures import Nodes


def pair_scores(relatedness: Tensor, nodes: Nodes) -> Tensor:
    """[b, n, n] log scores. Two doubtful boxes make no good triplet, however related."""
    objects = nodes.best_labels()[1].clamp(min=1e-9).log()
    return F.logsigmoid(relatedness) + objects[:, :, None] + objects[:, None, :]


def top_pairs(scores: Tensor, nodes: Nodes, count: int) -> tuple[Tensor, Tensor]:
    """The best pairs [b, k, 2], in order, and which of them are real [b, k]."""
    n, possible = scores.shape[1], nodes.possible_pairs().flatten(1)
    scores = scores.flatten(1).masked_fill(~possible, -torch.inf)
    # A stable sort, since pure φ·ψ ties often and padding must not decide between ties.
    order = scores.argsort(dim=1, descending=True, stable=True)[:, : max(1, min(count, n * n - n))]
    return torch.stack([order // n, order % n], dim=-1), possible.gather(1, order)


class AllPairs(nn.Module):
    """In place of RePN: every ordered pair goes to the head."""

    def forward(self, labels: Tensor, geometry: Tensor | None = None) -> Tensor | None:
        return None

    def propose(self, relatedness: Tensor | None, nodes: Nodes) -> tuple[Tensor, Tensor]:
        """The pairs to classify [b, k, 2], and which of them are real [b, k]."""
        rows = torch.arange(nodes.valid.shape[1], device=nodes.valid.device)
        pairs = torch.cartesian_prod(rows, rows).expand(len(nodes.valid), -1, -1)
        return pairs, nodes.possible_pairs().flatten(1)


class RePN(AllPairs):
    """relatedness(i, j) = sigmoid(φ(p_i)·ψ(p_j)); the top K pairs are kept, then pair NMS runs.

    Args:
        label_dim: the width of an object's class distribution p, or of its embedding.
        dim: the width of φ and ψ.
        geometry: whether to add a term for where the two boxes lie.
        top_k: the most pairs of an image.
        nms_threshold: the overlap above which the worse of two pairs goes; 1 turns that off.
        nms_overlap: "ends" needs both ends to overlap; "paper" sums intersections and unions.
    """

    def __init__(
        self,
        label_dim: int,
        *,
        dim: int = 64,
        geometry: bool = False,
        top_k: int = 256,
        nms_threshold: float = 0.7,
        nms_overlap: str = "ends",
    ) -> None:
        super().__init__()
        self.phi, self.psi = mlp(label_dim, dim, dim), mlp(label_dim, dim, dim)
        self.geometry = GeometryTerm(label_dim, dim) if geometry else None
        self.top_k, self.nms_threshold, self.nms_overlap = top_k, nms_threshold, nms_overlap

    @classmethod
    def from_config(cls, cfg: CfgNode) -> Self:
        own, label_dim = cfg.MODEL.REPN, cfg.MODEL.RELATION.LABEL_DIM
        nms = {"nms_threshold": own.NMS_THRESH, "nms_overlap": own.NMS_OVERLAP}
        return cls(label_dim, dim=own.DIM, geometry=own.GEOMETRY, top_k=own.TOP_K, **nms)

    def forward(self, labels: Tensor, geometry: Tensor | None = None) -> Tensor:
        """`labels` [b, n, label_dim] and `pair_geometry`'s result give logits [b, n, n]."""
        logits = self.phi(labels) @ self.psi(labels).mT
        return logits if self.geometry is None else logits + self.geometry(labels, geometry)

    def propose(self, relatedness: Tensor | None, nodes: Nodes) -> tuple[Tensor, Tensor]:
        assert relatedness is not None
        pairs, valid = top_pairs(pair_scores(relatedness, nodes), nodes, self.top_k)
        if self.nms_threshold < 1:
            valid &= ~self.suppressed(pairs, nodes.boxes, nodes.best_labels()[0])
        return pairs, valid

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
    """Classes alone cannot tell which cup is on which table.

    Labels [b, n, `label_dim`] and geometry [b, n, n, PAIR_DIM] give logits [b, n, n], through a
    hidden layer of width `dim`.
    """

    def __init__(self, label_dim: int, dim: int) -> None:
        super().__init__()
        self.geometry = nn.Linear(PAIR_DIM, dim)
        self.roles = nn.Linear(label_dim, 2 * dim, bias=False)
        self.score = nn.Linear(dim, 1)

    def forward(self, labels: Tensor, geometry: Tensor) -> Tensor:
        as_subject, as_object = self.roles(labels).chunk(2, dim=-1)
        hidden = self.geometry(geometry) + as_subject[:, :, None] + as_object[:, None, :]
        return self.score(hidden.relu()).squeeze(-1)
