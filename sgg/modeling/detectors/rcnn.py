"""Detectron2's Faster and Mask R-CNN."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import chain
from math import ceil
from typing import NamedTuple, Self

import torch
from detectron2.config import CfgNode as Detectron2Config
from detectron2.layers import FrozenBatchNorm2d
from detectron2.modeling import GeneralizedRCNN
from detectron2.modeling.backbone.resnet import BasicStem, BottleneckBlock
from detectron2.modeling.roi_heads import FastRCNNOutputLayers, Res5ROIHeads
from detectron2.structures import BitMasks, Boxes, Instances
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.config import CfgNode, as_config, flatten
from sgg.config.loading import detectron2_defaults
from sgg.core import GraphSet, InputError
from sgg.modeling.detectors.backbones import TimmBackbone
from sgg.modeling.detectors.interface import Detector, resize_shorter_side
from sgg.modeling.detectors.proposals import ShortlistRPN
from sgg.modeling.detectors.suppression import Suppression
from sgg.modeling.layers import full_precision
from sgg.modeling.priors import Priors
from sgg.modeling.structures import Batch, Nodes, padded

CONTEXT_GRID = 24
CPU_IMAGES, RES5_REGIONS = 2, 32  # more at once would overflow a processor's cache
SCORES_PER_DETECTION = 15  # only the best (region, class) scores enter NMS


class ImageFeatures(NamedTuple):
    """One image after the backbone and the RPN."""

    levels: dict[str, Tensor]  # each [1, channels, height, width]
    context: Tensor  # [1, channels, CONTEXT_GRID, CONTEXT_GRID]
    proposals: Instances
    losses: dict[str, Tensor]  # the whole batch's, in training


class RCNNDetector(Detector):
    """Finds objects with `rcnn`, whose ROI heads are standard or C4 ones, or extend those.

    Args:
        rcnn: Detectron2's model.
        suppression: NMS and its refinements.
        proposals: the most regions of an image to classify.
    """

    tasks, is_trainable = ("sgdet", "sgcls", "predcls"), True

    def __init__(self, rcnn: GeneralizedRCNN, suppression: Suppression, proposals: int) -> None:
        heads, shapes = rcnn.roi_heads, rcnn.backbone.output_shape()
        if not isinstance(getattr(heads, "box_predictor", None), FastRCNNOutputLayers):
            raise InputError(
                "MODEL.ROI_HEADS.NAME must be or extend Res5ROIHeads or StandardROIHeads"
            )
        if rcnn.proposal_generator is None:
            raise InputError("MODEL.PROPOSAL_GENERATOR.NAME: precomputed proposals are not read")
        super().__init__(heads.num_classes)
        self.rcnn = rcnn.to(memory_format=torch.channels_last)
        self.suppression, self.proposals = suppression, proposals
        self.context_name = min(heads.in_features, key=lambda name: abs(shapes[name].stride - 16))
        self.context_dim = shapes[self.context_name].channels
        self.context_stride = shapes[self.context_name].stride
        self.feature_dim = heads.box_predictor.cls_score.in_features

    @classmethod
    def from_config(cls, cfg: CfgNode, priors: Priors) -> Self:
        cfg = Detectron2Config(as_config(detectron2_defaults() | flatten(cfg)))
        own = cfg.MODEL.ROI_HEADS
        own.NUM_CLASSES = len(priors.vocabulary.objects)
        if cfg.MODEL.PROPOSAL_GENERATOR.NAME == "RPN":
            cfg.MODEL.PROPOSAL_GENERATOR.NAME = ShortlistRPN.__name__
        suppression = Suppression(own.NMS_THRESH_TEST, own.SOFT_NMS_TEST, own.BOX_VOTING_TEST)
        detector = cls(GeneralizedRCNN(cfg), suppression, cfg.MODEL.RPN.POST_NMS_TOPK_TEST)
        sides = {"shorter": cfg.INPUT.MIN_SIZE_TEST, "longer_limit": cfg.INPUT.MAX_SIZE_TEST}
        detector.resize = partial(resize_shorter_side, **sides)
        return detector

    def initialise(self, cfg: CfgNode, graphs: GraphSet) -> None:
        for part in self.modules():
            if isinstance(part, TimmBackbone) and cfg.MODEL.TIMM.PRETRAINED:
                part.load_hub_weights()
            # Frozen norms normalise nothing, so a random deep ResNet would overflow without these.
            if isinstance(part, BottleneckBlock) and isinstance(part.conv3.norm, FrozenBatchNorm2d):
                part.conv3.norm.weight.mul_(0.1)
            if isinstance(part, BasicStem) and isinstance(part.conv1.norm, FrozenBatchNorm2d):
                part.conv1.norm.weight.mul_(self.rcnn.pixel_std.mean() / 57)

    def backbones(self) -> list[tuple[nn.Module, bool]]:
        heads = self.rcnn.roi_heads
        # Of timm's many networks, only the ResNets are known to run their layers in order.
        names = [part.name for part in self.modules() if isinstance(part, TimmBackbone)]
        in_order = all(name.removeprefix("timm/").startswith("resnet") for name in names)
        box_head = heads.res5 if isinstance(heads, Res5ROIHeads) else heads.box_head
        return [(self.rcnn.backbone, in_order), (box_head, True)]

    def encode(self, batch: Batch) -> list[ImageFeatures]:
        images = [x.flip(0) if self.rcnn.input_format == "BGR" else x for x in batch.images]
        if self.training:
            return self._encode(images, [_instances(batch, row) for row in range(len(images))])
        # Only images of one size go together, because padding would change their features.
        by_size: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for image in images:
            by_size[image.shape].append(image)
        step = CPU_IMAGES if batch.sizes.is_cpu else len(images)
        encoded = {
            size: chain(*(self._encode(group[at : at + step]) for at in range(0, len(group), step)))
            for size, group in by_size.items()
        }
        return [next(encoded[image.shape]) for image in images]

    def _encode(self, pixels: list[Tensor], truth: list | None = None) -> list[ImageFeatures]:
        images = self.rcnn.preprocess_image([{"image": image} for image in pixels])
        levels = self.rcnn.backbone(images.tensor.contiguous(memory_format=torch.channels_last))
        proposals, losses = self.rcnn.proposal_generator(images, levels, truth)
        # Detectron2's poolers round the boxes to the features' type, which bfloat16 would ruin.
        levels = {
            name: levels[name].to(torch.float32, memory_format=torch.contiguous_format)
            for name in self.rcnn.roi_heads.in_features
        }
        if self.training:
            losses |= self.rcnn.roi_heads(images, levels, proposals, truth)[1]
        features = []
        for index, size in enumerate(images.image_sizes):
            own = {name: level[index : index + 1] for name, level in levels.items()}
            height, width = (ceil(side / self.context_stride) for side in size)
            unpadded = own[self.context_name][..., :height, :width]
            context = F.adaptive_avg_pool2d(unpadded, CONTEXT_GRID)
            features.append(ImageFeatures(own, context, proposals[index][: self.proposals], losses))
        return features

    def losses(self, features: list[ImageFeatures]) -> dict[str, Tensor]:
        return features[0].losses

    def detect(self, features: list[ImageFeatures]) -> Nodes:
        nodes = Nodes.join([self._detect(image) for image in features])
        return replace(nodes, feature_maps=features if self.rcnn.roi_heads.mask_on else None)

    def _detect(self, image: ImageFeatures) -> Nodes:
        """NMS per class, then one node per box."""
        predictor, regions = self.rcnn.roi_heads.box_predictor, image.proposals.proposal_boxes
        with torch.no_grad():
            features = self._pool(image, regions)
            logits, deltas = (output.float() for output in predictor(features))
            probabilities = logits.softmax(dim=-1)
            rows, labels = (probabilities[:, :-1] > predictor.test_score_thresh).nonzero().unbind(1)
            if len(rows) > (most := SCORES_PER_DETECTION * predictor.test_topk_per_image):
                likeliest = probabilities[rows, labels].topk(most).indices
                rows, labels = rows[likeliest], labels[likeliest]
            deltas = deltas.unflatten(1, (-1, 4)).expand(-1, self.classes, -1)[rows, labels]
            boxes = Boxes(predictor.box2box_transform.apply_deltas(deltas, regions.tensor[rows]))
            boxes.clip(image.proposals.image_size)
            with full_precision(rows.device):
                kept = self.suppression(boxes.tensor, probabilities[rows, labels], labels)
            rows, labels = rows[kept.indices], labels[kept.indices]
            candidates = torch.zeros_like(probabilities[:, :-1], dtype=torch.bool)
            candidates[rows, labels] = True
            # What soft NMS takes from a class goes to the background.
            taken = probabilities[rows, labels] * (1 - kept.decay)
            probabilities[rows, labels] -= taken
            probabilities[:, -1].index_add_(0, rows, taken)
            places = torch.arange(len(rows), device=rows.device)
            first = rows.new_full((len(regions),), len(rows)).scatter_reduce(
                0, rows, places, "amin"
            )
            best = (first[rows] == places).nonzero()[: predictor.test_topk_per_image, 0]
            rows = rows[best]
        # Joint training needs gradients, but only through the few regions that were kept.
        features = self._pool(image, regions[rows]) if self.training else features[rows]
        size = features.new_tensor([image.proposals.image_size[::-1]])
        return replace(
            Nodes.from_boxes(kept.boxes[None, best], size, self.classes),
            probabilities=probabilities[None, rows],
            candidates=candidates[None, rows],
            features=features[None],
            context=image.context,
        )

    def describe(self, features: list[ImageFeatures], nodes: Nodes) -> Nodes:
        pooled = nodes.boxes.new_zeros(*nodes.valid.shape, self.feature_dim)
        probabilities = torch.zeros_like(nodes.probabilities)
        for row, (image, valid) in enumerate(zip(features, nodes.valid, strict=True)):
            pooled[row, valid] = own = self._pool(image, Boxes(nodes.boxes[row, valid]))
            logits = self.rcnn.roi_heads.box_predictor(own)[0].detach().float()
            probabilities[row, valid, :-1] = logits[:, :-1].softmax(dim=-1)  # none is background
        context = torch.cat([image.context for image in features])
        return replace(nodes, probabilities=probabilities, features=pooled, context=context)

    def masks(self, nodes: Nodes, labels: Tensor) -> Tensor | None:
        if nodes.feature_maps is None:
            return None
        masks = []
        for row, image in enumerate(nodes.feature_maps):
            count = max(1, int(nodes.valid[row].sum()))
            objects = Instances(image.proposals.image_size, pred_classes=labels[row, :count].relu())
            objects.pred_boxes = Boxes(nodes.boxes[row, :count])
            (objects,) = self.rcnn.roi_heads.forward_with_given_boxes(image.levels, [objects])
            masks.append(objects.pred_masks[:, 0].float())
        return padded(masks)

    def _pool(self, image: ImageFeatures, boxes: Boxes) -> Tensor:
        heads, levels = self.rcnn.roi_heads, list(image.levels.values())
        if len(boxes) == 0:
            return levels[0].new_zeros(0, self.feature_dim)
        if isinstance(heads, Res5ROIHeads):
            step = len(boxes) if self.training or boxes.device.type != "cpu" else RES5_REGIONS
            pooled = (heads.pooler(levels, [Boxes(part)]) for part in boxes.tensor.split(step))
            return torch.cat([heads.res5(part).mean(dim=(2, 3)) for part in pooled]).float()
        return heads.box_head(heads.box_pooler(levels, [boxes])).flatten(1).float()


def _instances(batch: Batch, row: int) -> Instances:
    valid, size = batch.valid[row], tuple(batch.images[row].shape[1:])
    objects = Instances(size, gt_boxes=Boxes(batch.boxes[row, valid]))
    objects.gt_classes = batch.labels[row, valid]
    if batch.masks:
        objects.gt_masks = BitMasks(batch.masks[row])
    return objects
