"""A zero-shot detector with a trained head, which takes a closer look at small objects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from sgg.config import CfgNode
from sgg.core import GraphSet
from sgg.core.boxes import area
from sgg.modeling.detectors.hub_detector import manageable
from sgg.modeling.detectors.open_vocabulary import OpenVocabularyDetector
from sgg.modeling.detectors.suppression import Suppression
from sgg.modeling.detectors.token_head import TokenHead, head_losses
from sgg.modeling.detectors.zero_shot import ABSENT, Proposals
from sgg.modeling.detectors.zooming import contains, is_cut, zoom_windows
from sgg.modeling.layers import full_precision
from sgg.modeling.priors import Priors
from sgg.modeling.structures import Batch, Nodes, padded

SCORES_PER_DETECTION = 6  # only the best (box, class) scores enter NMS
SEEN_CLOSER = 0.7  # what a box keeps of its score where a closer look covers it
SHARPNESS = 3  # a focal loss of exponent 2 leaves logits about this many times too near to 0


class Seen(NamedTuple):
    """A batch's whole images, before the head and after it."""

    frozen: Proposals
    corrected: Proposals
    batch: Batch


class TunedDetector(OpenVocabularyDetector):
    """Takes `OpenVocabularyDetector`'s arguments. Only its `TokenHead` learns.

    Its attribute `zooms` is the most closer looks at an image, and `suppression` its NMS.
    """

    is_trainable = True
    look: Callable[[Tensor], dict[str, Tensor]]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        del self.rescorer
        self.register_buffer("name_classes", self.name_classes, persistent=False)
        self.head = TokenHead(self.feature_dim, self.classes)
        self.resize, self.look = manageable, self._look  # a closer look needs the detail
        self.zooms, self.suppression = 0, Suppression(self.nms_threshold)

    @classmethod
    def from_config(cls, cfg: CfgNode, priors: Priors) -> Self:
        detector, own = super().from_config(cfg, priors), cfg.MODEL.ROI_HEADS
        detector.suppression = Suppression(
            own.NMS_THRESH_TEST, own.SOFT_NMS_TEST, own.BOX_VOTING_TEST
        )
        detector.zooms = cfg.MODEL.DETECTOR.ZOOMS_TEST
        return detector

    def initialise(self, cfg: CfgNode, graphs: GraphSet) -> None:
        self.zero_shot.embed_names()

    @torch.no_grad()
    def _look(self, image: Tensor) -> dict[str, Tensor]:
        photo = self.zero_shot.resize(Image.fromarray(image.permute(1, 2, 0).cpu().numpy()))
        pixels = torch.from_numpy(np.array(photo)).permute(2, 0, 1)
        found = self.zero_shot([pixels.to(self.name_classes.device)])
        seen = area(found.boxes[0]) > 0  # the rest is padding
        return {
            "boxes": found.boxes[0, seen],
            "logits": found.logits[0, seen, :, :1],
            "tokens": found.tokens[0, seen].bfloat16(),
            "context": found.context[0].bfloat16(),
        }

    def _proposals(self, looks: Sequence[dict[str, Tensor]]) -> Proposals:
        found = Proposals(
            padded([look["boxes"] for look in looks]),
            padded([look["logits"] for look in looks], ABSENT),
            padded([look["tokens"] for look in looks]).float(),
            torch.stack([look["context"] for look in looks]).float(),
        )
        return self.by_class(Proposals(*(part.to(self.name_classes.device) for part in found)))

    def encode(self, batch: Batch) -> Seen:  # type: ignore[override]
        frozen = self._proposals(batch.looks or [*map(self.look, batch.images)])
        return Seen(frozen, self.head(frozen), batch)

    def losses(self, features: Seen) -> dict[str, Tensor]:
        with full_precision(self.name_classes.device):
            return head_losses(*features)

    @torch.no_grad()
    def detect(self, features: Seen) -> Nodes:  # type: ignore[override]
        _, found, batch = features
        images = zip(batch.images, batch.sizes, found.boxes, found.logits, strict=True)
        detections = zip(*(self._detect(*image) for image in images), strict=True)
        boxes, labels, scores = (padded(column) for column in detections)
        blank = Nodes.from_boxes(boxes, batch.sizes, self.classes, valid=scores > self.min_score)
        return self.describe(features, blank).with_labels(labels, scores)

    def _detect(
        self, image: Tensor, size: Tensor, boxes: Tensor, logits: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One image's boxes, labels and scores, from the proposals of its whole view."""
        boxes, scores = boxes.clamp(0, 1) * size.tile(2), logits[..., 0].sigmoid()
        with full_precision(size.device):
            windows = zoom_windows(boxes, scores.amax(dim=1), size, self.zooms)
        is_covered = contains(windows, boxes).any(dim=0)[:, None]
        views = [(boxes, scores.where(~is_covered, SEEN_CLOSER * scores))]
        views += [self._look_closer(image, size, window) for window in windows]
        boxes, scores = map(torch.cat, zip(*views, strict=True))
        count = min(SCORES_PER_DETECTION * self.detections, scores.numel())
        scores, best = scores.flatten().topk(count)
        labels = best % self.classes
        with full_precision(size.device):
            kept = self.suppression(boxes[best // self.classes], scores, labels)
        rows, boxes, decay = (column[: self.detections] for column in kept)
        return boxes, labels[rows], (SHARPNESS * scores[rows].logit()).sigmoid() * decay

    def _look_closer(self, image: Tensor, size: Tensor, window: Tensor) -> tuple[Tensor, Tensor]:
        left, top, right, bottom = window.long().tolist()
        found = self.head(self._proposals([self.look(image[:, top:bottom, left:right])]))
        corner, extent = window[:2].tile(2), (window[2:] - window[:2]).tile(2)
        boxes = corner + found.boxes[0].clamp(0, 1) * extent
        return boxes, found.logits[0, ..., 0].sigmoid() * ~is_cut(boxes, window, size)[:, None]

    def describe(self, features: Seen, nodes: Nodes) -> Nodes:  # type: ignore[override]
        """The features are the zero-shot detector's, which the default model learnt from."""
        frozen, corrected, batch = features
        labelled = super().describe((corrected, batch.sizes), nodes)
        return replace(labelled, features=super().describe((frozen, batch.sizes), nodes).features)
