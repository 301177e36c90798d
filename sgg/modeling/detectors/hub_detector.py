"""Any object-detection model of transformers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from sgg.checkpoint.hub import import_transformers, load_pretrained, model_folder
from sgg.config import CfgNode
from sgg.core import InputError
from sgg.core.vocabulary import lookup
from sgg.modeling.detectors.interface import Detector
from sgg.modeling.layers import full_precision
from sgg.modeling.priors import Priors
from sgg.modeling.structures import Batch, Nodes

NMS_THRESHOLD = 0.6
LARGEST_SIDE = 2000  # no detector looks at more, and Pillow shrinks faster than they do
MAX_ASPECT = 8
# DETR is sure of far more than it gets right, and its own 800 pixels cost over twice as much.
DETR_MIN_SCORE, DETR_SIZE = 0.9, {"shortest_edge": 544, "longest_edge": 900}


class HubDetector(Detector):
    """Labelled boxes, without pixel features.

    Args:
        name: a model on the Hugging Face hub, or its folder.
        names: the classes to find, matched by name. The default is all of the model's own.
        min_score: of a detection. The default is 0.9 for DETR, and 0.5 for other models.
        detections: the most in an image.
    """

    tasks = ("sgdet", "predcls")

    def __init__(
        self,
        name: str,
        names: Sequence[str] | None = None,
        min_score: float | None = None,
        detections: int = 100,
    ) -> None:
        transformers = import_transformers()
        folder = model_folder(name, ("config.json", "preprocessor_config.json"))
        network = trained_network(transformers.AutoModelForObjectDetection, folder, name)
        config = network.config
        own = [config.id2label.get(label, "N/A") for label in range(config.num_labels)]
        self.names = tuple(names or (name for name in own if name != "N/A"))
        super().__init__(len(self.names))
        self.network, self.label_ids = network, torch.from_numpy(lookup(own, self.names)).long()
        if (self.label_ids < 0).all():
            raise InputError(f"{name}: finds none of the classes {', '.join(self.names[:3])}, ...")
        self.processor = load_pretrained(transformers.AutoImageProcessor, folder, name)
        is_detr = config.model_type == "detr"
        if is_detr and self.processor.size.get("shortest_edge") == 800:
            self.processor.size = type(self.processor.size)(**DETR_SIZE)
        self.min_score = (DETR_MIN_SCORE if is_detr else 0.5) if min_score is None else min_score
        self.resize, self.detections = manageable, detections
        for backbone, _ in self.backbones():
            backbone.register_forward_pre_hook(_to_own_precision)
            backbone.register_forward_hook(_to_float32)

    @classmethod
    def from_config(cls, cfg: CfgNode, priors: Priors) -> Self:
        if not cfg.MODEL.DETECTOR.MODEL:
            raise InputError("the detector 'hub' needs MODEL.DETECTOR.MODEL, a name or a folder")
        limits = cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST, cfg.TEST.DETECTIONS_PER_IMAGE
        return cls(cfg.MODEL.DETECTOR.MODEL, priors.vocabulary.objects, *limits)

    def backbones(self) -> list[tuple[nn.Module, bool]]:
        # Only the backbone: it is most of the work, and bfloat16 would move boxes by whole pixels.
        backbone = getattr(self.network.base_model, "backbone", None)
        is_resnet = "resnet" in str(getattr(self.network.config, "backbone_config", ""))
        return [] if backbone is None else [(backbone, is_resnet)]

    def detect(self, features: Batch) -> Nodes:
        # Each image goes alone, because the processor's padding would change its result.
        with full_precision(features.sizes.device):
            return Nodes.join(list(map(self._detect, features.images, features.sizes)))

    def _detect(self, image: Tensor, size: Tensor) -> Nodes:
        from torchvision.ops import batched_nms  # which takes a second that given boxes can spare

        outputs = self.network(**self.processor(images=image, return_tensors="pt").to(size.device))
        found = self.processor.post_process_object_detection(
            outputs, threshold=self.min_score, target_sizes=[image.shape[1:]]
        )[0]
        boxes, scores = found["boxes"].clamp(min=0).minimum(size.repeat(2)), found["scores"]
        labels = self.label_ids.to(size.device)[found["labels"]]
        real = (labels >= 0) & (boxes[:, 2:] > boxes[:, :2]).all(dim=1)
        boxes, labels, scores = boxes[real], labels[real], scores[real]
        kept = batched_nms(boxes, scores, labels, NMS_THRESHOLD)[None, : self.detections]
        nodes = Nodes.from_boxes(boxes[kept], size[None], self.classes)
        return nodes.with_labels(labels[kept], scores[kept])


def trained_network(loader: Any, folder: Path, name: str) -> Any:
    options = {"dtype": torch.float32, "weights_only": True, "output_loading_info": True}
    network, report = load_pretrained(loader, folder, name, **options)
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{name}: not a trained detector: it has no weights for {missing[0]}")
    return network


def manageable(photo: Image.Image) -> Image.Image:
    """Boxes come as fractions of the picture, so stretching a thin strip does not move them."""
    scale = min(1, LARGEST_SIDE / max(photo.size))
    least = max(4, round(scale * max(photo.size) / MAX_ASPECT))  # under 4 looks like channels
    width, height = (max(least, round(side * scale)) for side in photo.size)
    return photo.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1)


def _to_own_precision(module: nn.Module, inputs: Any) -> Any:
    return _cast(inputs, next(module.parameters()).dtype)


def _to_float32(module: nn.Module, inputs: Any, outputs: Any) -> Any:
    return _cast(outputs, torch.float32)


def _cast(tensors: Any, dtype: torch.dtype) -> Any:
    return tree_map_only(Tensor, lambda x: x.to(dtype) if x.is_floating_point() else x, tensors)
