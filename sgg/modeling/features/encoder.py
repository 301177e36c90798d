"""The first features of object nodes and relation nodes."""

from typing import Self

import torch
from torch import Tensor, nn

from sgg.config import CfgNode
from sgg.core.boxes import area, enclosing
from sgg.modeling.detectors import Detector
from sgg.modeling.features.geometry import BOX_DIM, BOX_MIRROR, PAIR_DIM, box_geometry
from sgg.modeling.features.mirror import ChiralGeometry, Parity
from sgg.modeling.heads.base import Logits, ProposedGraph
from sgg.modeling.layers import gather_pairs, gather_rows, mlp
from sgg.modeling.priors import Priors
from sgg.modeling.structures import Nodes


def pool_boxes(feature_map: Tensor, boxes: Tensor, cells: int) -> Tensor:
    """The map's mean over each cell of each box, by two matrix products.

    `feature_map` is [b, channels, grid, grid] and `boxes` [b, k, 4], in fractions of the image.
    The result is [b, k, cells * cells * channels].
    """
    batch, channels, grid, _ = feature_map.shape
    pixels = torch.arange(grid, device=boxes.device)
    steps = torch.linspace(0, 1, cells + 1, device=boxes.device)

    def coverage(axis: int) -> Tensor:
        """[b, k, cells, grid]: the share of each cell that lies in each column, or row."""
        borders = torch.lerp(boxes[..., axis, None], boxes[..., axis + 2, None], steps) * grid
        covered = (borders[..., None] - pixels).clamp(0, 1).diff(dim=-2)
        return covered / covered.sum(dim=-1, keepdim=True).clamp(min=1e-6)

    rows = coverage(1).flatten(1, 2) @ feature_map.permute(0, 2, 3, 1).flatten(2)
    rows = rows.view(batch, boxes.shape[1], cells, grid, channels)
    return (coverage(0)[:, :, None] @ rows).flatten(2)


class GraphEncoder(nn.Module):
    """An object has its label, box and pixels; a pair, its ends, their layout and the union box.

    Args:
        dim: the width of the result.
        label_dim: the width of the embedded labels.
        feature_dim: the width of `Nodes.features`, or 0 to ignore them.
        context_dim: the channels of `Nodes.context`, or 0 to ignore it.
        union_channels: the context is thinned to so many channels,
        union_cells: and averaged over this many cells along each side of the union box.
        pixel_dropout: the share of training images whose pixels are hidden.
        mirrored: for a chiral encoder, `Priors.mirrored`.
    """

    def __init__(
        self,
        *,
        dim: int,
        label_dim: int,
        feature_dim: int = 0,
        context_dim: int = 0,
        union_channels: int = 32,
        union_cells: int = 2,
        pixel_dropout: float = 0.0,
        mirrored: list[int] | None = None,
    ) -> None:
        super().__init__()
        self.pixel_dropout, self.union_cells = pixel_dropout, union_cells
        self.describe_object = nn.Linear(label_dim + BOX_DIM, dim)
        self.appearance = self.thin_map = None
        if feature_dim:
            self.appearance = nn.Sequential(nn.LayerNorm(feature_dim), nn.Linear(feature_dim, dim))
        if context_dim:
            self.thin_map = nn.Sequential(
                nn.GroupNorm(1, context_dim), nn.Conv2d(context_dim, union_channels, 1), nn.ReLU()
            )
            self.union = nn.Linear(union_cells**2 * union_channels, dim)
        self.roles = nn.Linear(dim, 2 * dim)
        self.chiral = None if mirrored is None else ChiralGeometry(dim, mirrored)
        if self.chiral is None:
            self.describe_geometry = nn.Linear(PAIR_DIM, dim)
        else:
            self.box_parity = Parity(BOX_DIM, BOX_MIRROR)
        self.fuse = mlp(dim, dim, dim)

    @classmethod
    def from_config(cls, cfg: CfgNode, priors: Priors, detector: Detector) -> Self:
        own = cfg.MODEL.RELATION
        return cls(
            dim=own.DIM,
            label_dim=own.LABEL_DIM,
            feature_dim=detector.feature_dim * own.USE_PIXELS,
            context_dim=detector.context_dim * own.USE_PIXELS,
            union_channels=own.UNION_CHANNELS,
            union_cells=own.UNION_CELLS,
            pixel_dropout=own.PIXEL_DROPOUT,
            mirrored=priors.mirrored if own.CHIRAL else None,
        )

    def without_sides(self, geometry: Tensor) -> Tensor:
        """What RePN and the head see of the geometry: if chiral, only what a mirror keeps."""
        return geometry if self.chiral is None else self.chiral.parity.kept(geometry)

    def with_sides(self, logits: Logits, graph: ProposedGraph) -> Logits:
        """The head's logits, with left and right told apart where the head could not see them."""
        if self.chiral is None or graph.sides is None:
            return logits
        return logits._replace(predicates=self.chiral.oriented(logits.predicates, graph.sides))

    def forward(
        self, nodes: Nodes, labels: Tensor, geometry: Tensor, pairs: Tensor, valid: Tensor
    ) -> ProposedGraph:
        """`labels` is [b, n, label_dim], `geometry` [b, n, n, PAIR_DIM] and `pairs` [b, k, 2]."""
        geometry = gather_pairs(geometry, pairs)
        subject_rows, object_rows = pairs.unbind(dim=-1)
        places = box_geometry(nodes)
        if self.chiral is not None:
            places = self.box_parity.kept(places)
        objects = self.describe_object(torch.cat([labels, places], dim=-1))
        # Hiding whole images' pixels stops a small data set's photos being learnt by heart.
        shown = torch.arange(len(pairs))  # drawn on the host, so that a GPU need not wait
        if self.training and self.pixel_dropout:
            shown = shown[torch.rand(len(shown)) >= self.pixel_dropout]
        shown = shown.to(pairs.device, non_blocking=True)
        if self.appearance is not None:
            objects = objects.index_add(0, shown, self.appearance(nodes.features[shown]))
        objects = objects.relu()
        as_subject, as_object = self.roles(objects).chunk(2, dim=-1)
        ends = gather_rows(as_subject, subject_rows) + gather_rows(as_object, object_rows)
        if self.thin_map is not None:
            boxes = nodes.boxes / nodes.sizes.repeat(1, 2)[:, None]
            unions = enclosing(gather_rows(boxes, subject_rows), gather_rows(boxes, object_rows))
            pooled = pool_boxes(
                self.thin_map(nodes.context[shown]), unions[shown], self.union_cells
            )
            ends = ends.index_add(0, shown, self.union(pooled))
        if self.chiral is None:
            relations, sides = (ends + self.describe_geometry(geometry)).relu(), None
        else:
            sides = self.chiral(geometry, ends)
            relations = sides.mean(dim=2)
        return ProposedGraph(
            objects,
            (relations + self.fuse(relations)).relu(),
            pairs,
            valid,
            nodes.possible_pairs(),
            object_logits=nodes.probabilities.clamp(min=1e-8).log(),
            predicate_bias=torch.zeros_like(relations[..., :1]),
            geometry=self.without_sides(geometry),
            labels=nodes.best_labels()[0],
            areas=area(nodes.boxes).round().masked_fill(~nodes.valid, -1),
            sides=sides,
        )
