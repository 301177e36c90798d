"""Detectron2's Faster and Mask R-CNN as a source of nodes."""

from math import ceil
from typing import NamedTuple

import torch
from detectron2.config import CfgNode
from detectron2.modeling import GeneralizedRCNN
from detectron2.modeling.roi_heads import Res5ROIHeads, StandardROIHeads
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.core import InputError
from sgg.modeling.backbones import TimmBackbone
from sgg.modeling.folding import fold_norms
from sgg.modeling.layers import full_precision
from sgg.modeling.nodes import Nodes
from sgg.modeling.proposals import ShortlistRPN
from sgg.modeling.suppression import Suppression

CONTEXT_GRID = 24
RES5_REGIONS = 32
ANSWERS_PER_DETECTION = 15  # only the best (region, class) answers enter NMS


class Seen(NamedTuple):
    """One image after the backbone."""

    features: dict[str, Tensor]  # each [1, channels, height, width]
    size: tuple[int, int]  # height, width
    context: Tensor  # [1, channels, CONTEXT_GRID, CONTEXT_GRID]
    proposals: Instances


class Detector(nn.Module):
    def __init__(
        self, rcnn: GeneralizedRCNN, suppression: Suppression, proposals: int = 300
    ) -> None:
        super().__init__()
        if type(rcnn.roi_heads) not in (Res5ROIHeads, StandardROIHeads):
            raise InputError("MODEL.ROI_HEADS.NAME must be Res5ROIHeads or StandardROIHeads")
        self.rcnn, self.proposals = rcnn.to(memory_format=torch.channels_last), proposals
        self.suppression = suppression
        shapes = rcnn.backbone.output_shape()
        self.context_name = min(
            rcnn.roi_heads.in_features, key=lambda f: abs(shapes[f].stride - 16)
        )
        self.context_dim = shapes[self.context_name].channels
        self.context_stride = shapes[self.context_name].stride
        self.feature_dim = rcnn.roi_heads.box_predictor.cls_score.in_features

    @classmethod
    def from_config(cls, cfg: CfgNode, classes: int) -> "Detector":
        cfg = cfg.clone()
        cfg.defrost()
        cfg.MODEL.ROI_HEADS.NUM_CLASSES = classes
        if cfg.MODEL.PROPOSAL_GENERATOR.NAME == "RPN":
            cfg.MODEL.PROPOSAL_GENERATOR.NAME = ShortlistRPN.__name__
        own = cfg.MODEL.ROI_HEADS
        suppression = Suppression(own.NMS_THRESH_TEST, own.SOFT_NMS_TEST, own.BOX_VOTING_TEST)
        return cls(GeneralizedRCNN(cfg), suppression, cfg.MODEL.RPN.POST_NMS_TOPK_TEST)

    def speed_up(self, dtype: torch.dtype) -> None:
        """For inference only: the weights are then no longer those of a checkpoint."""
        heads = self.rcnn.roi_heads
        for part in self.rcnn.backbone, heads.res5 if hasattr(heads, "res5") else heads.box_head:
            # Of timm's many networks, only the ResNets are known to run their layers in order.
            timm_names = [one.name for one in part.modules() if isinstance(one, TimmBackbone)]
            if all(name.removeprefix("timm/").startswith("resnet") for name in timm_names):
                fold_norms(part)
            part.to(dtype)

    def forward(
        self, images: list[Tensor], truth: list[Instances] | None = None
    ) -> tuple[list[Seen], dict[str, Tensor]]:
        """What each image shows and, in training, the detector's losses."""
        batch: ImageList = self.rcnn.preprocess_image([{"image": image} for image in images])
        features = self.rcnn.backbone(batch.tensor.contiguous(memory_format=torch.channels_last))
        proposals, losses = self.rcnn.proposal_generator(batch, features, truth)
        # Detectron2's poolers round the boxes to the features' type, which bfloat16 would ruin.
        features = {
            name: features[name].to(torch.float32, memory_format=torch.contiguous_format)
            for name in self.rcnn.roi_heads.in_features
        }
        if self.training:
            losses |= self.rcnn.roi_heads(batch, features, proposals, truth)[1]
        seen = []
        for index, size in enumerate(batch.image_sizes):
            own = {name: level[index : index + 1] for name, level in features.items()}
            height, width = (ceil(side / self.context_stride) for side in size)
            unpadded = own[self.context_name][..., :height, :width]
            context = F.adaptive_avg_pool2d(unpadded, CONTEXT_GRID)
            seen.append(Seen(own, size, context, proposals[index][: self.proposals]))
        return seen, losses

    def detect(self, seen: Seen) -> Nodes:
        """The objects found: NMS per class, then one node per box."""
        predictor, regions = self.rcnn.roi_heads.box_predictor, seen.proposals.proposal_boxes
        with torch.no_grad():
            features = self._describe(seen, regions)
            logits, deltas = (output.float() for output in predictor(features))
            probabilities = logits.softmax(dim=-1)
            rows, labels = (probabilities[:, :-1] > predictor.test_score_thresh).nonzero().unbind(1)
            if len(rows) > (most := ANSWERS_PER_DETECTION * predictor.test_topk_per_image):
                likeliest = probabilities[rows, labels].topk(most).indices
                rows, labels = rows[likeliest], labels[likeliest]
            deltas = deltas.unflatten(1, (-1, 4)).expand(-1, predictor.num_classes, -1)[
                rows, labels
            ]
            boxes = Boxes(predictor.box2box_transform.apply_deltas(deltas, regions.tensor[rows]))
            boxes.clip(seen.size)
            with full_precision(rows.device):
                kept = self.suppression(boxes.tensor, probabilities[rows, labels], labels)
            rows, labels = rows[kept.answers], labels[kept.answers]
            candidates = torch.zeros_like(probabilities[:, :-1], dtype=torch.bool)
            candidates[rows, labels] = True
            # What soft NMS takes from a class goes to the background.
            taken = probabilities[rows, labels] * (1 - kept.decay)
            probabilities[rows, labels] -= taken
            probabilities[:, -1].index_add_(0, rows, taken)
            best = _first_of_each(rows, len(regions)).nonzero()[: predictor.test_topk_per_image, 0]
            rows = rows[best]
        # Joint training needs gradients, but only through the few regions that were kept.
        features = self._describe(seen, regions[rows]) if self.training else features[rows]
        return _nodes(seen, kept.boxes[best], probabilities[rows], candidates[rows], features)

    def classify(self, seen: Seen, boxes: Tensor) -> Nodes:
        """Given boxes, each of which is known to be some object."""
        features = self._describe(seen, Boxes(boxes))
        with torch.no_grad():
            logits = self.rcnn.roi_heads.box_predictor(features)[0].float()[:, :-1]
        candidates = torch.ones_like(logits, dtype=torch.bool)
        return _nodes(seen, boxes, F.pad(logits.softmax(dim=-1), (0, 1)), candidates, features)

    def masks(self, seen: Seen, boxes: Tensor, labels: Tensor) -> Tensor | None:
        """[n, side, side] probabilities, each spanning its box; None without a mask head."""
        if not self.rcnn.roi_heads.mask_on or len(boxes) == 0:
            return None
        objects = Instances(seen.size, pred_boxes=Boxes(boxes), pred_classes=labels)
        (objects,) = self.rcnn.roi_heads.forward_with_given_boxes(seen.features, [objects])
        return objects.pred_masks[:, 0].float()

    def _describe(self, seen: Seen, boxes: Boxes) -> Tensor:
        heads, levels = self.rcnn.roi_heads, list(seen.features.values())
        if len(boxes) == 0:
            return levels[0].new_zeros(0, self.feature_dim)
        if isinstance(heads, Res5ROIHeads):
            # A few regions at a time stay in the processor's cache.
            step = len(boxes) if self.training or boxes.device.type != "cpu" else RES5_REGIONS
            pooled = (heads.pooler(levels, [Boxes(part)]) for part in boxes.tensor.split(step))
            return torch.cat([heads.res5(part).mean(dim=(2, 3)) for part in pooled]).float()
        return heads.box_head(heads.box_pooler(levels, [boxes])).flatten(1).float()


def _first_of_each(rows: Tensor, limit: int) -> Tensor:
    """A mask of the first occurrence of each value."""
    positions = torch.arange(len(rows), device=rows.device)
    first = rows.new_full((limit,), len(rows)).scatter_reduce(0, rows, positions, "amin")
    return first[rows] == positions


def _nodes(
    seen: Seen, boxes: Tensor, probabilities: Tensor, candidates: Tensor, features: Tensor
) -> Nodes:
    return Nodes(
        boxes=boxes[None],
        probabilities=probabilities[None],
        candidates=candidates[None],
        valid=candidates.new_ones(1, len(boxes)),
        features=features[None],
        context=seen.context,
        sizes=boxes.new_tensor([seen.size[::-1]]),
        labelled=candidates.new_zeros(1),
    )
