"""Any object-detection model of transformers, as a source of labelled boxes."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torchvision.ops import batched_nms

from sgg.core import InputError, SceneGraph, Vocabulary
from sgg.modeling.folding import fold_norms
from sgg.modeling.hub import import_transformers, load_pretrained, model_folder
from sgg.training.distributed import has_bfloat16, mixed_precision

MAX_DETECTIONS = 100
NMS_THRESHOLD = 0.6
LARGEST_SIDE = 2000  # no detector looks at more, and Pillow shrinks faster than they do
MAX_ASPECT = 8
# DETR is sure of far more than it gets right, and its own 800 pixels cost over twice as much.
DETR_MIN_SCORE, DETR_SIZE = 0.9, {"shortest_edge": 544, "longest_edge": 900}


class HubDetector:
    def __init__(self, name: str, device: torch.device, min_score: float | None = None) -> None:
        transformers = import_transformers()
        folder = model_folder(name, ("config.json", "preprocessor_config.json"))
        self.processor = load_pretrained(transformers.AutoImageProcessor, folder, name)
        network, report = load_pretrained(
            transformers.AutoModelForObjectDetection,
            folder,
            name,
            dtype=torch.float32,
            weights_only=True,
            output_loading_info=True,
        )
        if missing := sorted(report["missing_keys"]):
            raise InputError(f"{name}: not a trained detector: it has no weights for {missing[0]}")
        self.network = network.to(device).eval()
        self.min_score, config = 0.5, network.config
        if config.model_type == "detr":
            self.min_score = DETR_MIN_SCORE
            if self.processor.size.get("shortest_edge") == 800:
                self.processor.size = type(self.processor.size)(**DETR_SIZE)
        if min_score is not None:
            self.min_score = min_score
        names = [config.id2label.get(label, "N/A") for label in range(config.num_labels)]
        self.vocabulary = Vocabulary(tuple(names))
        self.is_named = torch.tensor([name != "N/A" for name in names])
        if (backbone := getattr(network.base_model, "backbone", None)) is not None:
            if "resnet" in str(getattr(config, "backbone_config", "")):
                fold_norms(backbone)
            _lower_precision(backbone, device)

    @torch.inference_mode()
    def __call__(self, photo: Image.Image) -> SceneGraph:
        inputs = self.processor(images=_manageable(photo), return_tensors="pt")
        outputs = self.network(**inputs.to(self.network.device))
        found = self.processor.post_process_object_detection(
            outputs, threshold=self.min_score, target_sizes=[photo.size[::-1]]
        )[0]
        boxes, labels, scores = (found[key].cpu() for key in ("boxes", "labels", "scores"))
        boxes = boxes.clamp(min=0).minimum(torch.tensor(photo.size * 2))
        real = self.is_named[labels] & (boxes[:, 2:] > boxes[:, :2]).all(dim=1)
        boxes, labels, scores = boxes[real], labels[real], scores[real]
        kept = batched_nms(boxes, scores, labels, NMS_THRESHOLD)[:MAX_DETECTIONS]
        return SceneGraph(
            self.vocabulary,
            boxes[kept].double().numpy().round(2),
            labels[kept].numpy(),
            np.empty(0),
            scores[kept].double().numpy().round(6),
            width=photo.width,
            height=photo.height,
        )


def _manageable(photo: Image.Image) -> Image.Image:
    """Boxes come as fractions of the picture, so stretching a thin strip does not move them."""
    scale = min(1, LARGEST_SIDE / max(photo.size))
    least = max(4, round(scale * max(photo.size) / MAX_ASPECT))  # under 4 looks like channels
    width, height = (max(least, round(side * scale)) for side in photo.size)
    return photo.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1)


def _lower_precision(backbone: nn.Module, device: torch.device) -> None:
    """Only the backbone: it is most of the work, and bfloat16 would move boxes by whole pixels."""
    forward = backbone.forward

    def mixed(*arguments: Any, **named: Any) -> Any:
        with mixed_precision(device, True):
            return tree_map_only(Tensor, restored, forward(*arguments, **named))

    def restored(output: Tensor) -> Tensor:
        return output.float() if output.is_floating_point() else output

    dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
    for module in backbone.modules():
        if isinstance(module, nn.Conv2d):
            module.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    backbone.forward = mixed
