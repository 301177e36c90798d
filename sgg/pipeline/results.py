"""From a model's tensors to a scene graph in the photo's own pixels."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from sgg.core import SceneGraph
from sgg.core.masks import encode_mask
from sgg.modeling.nodes import Result

if TYPE_CHECKING:
    from sgg.modeling.meta_arch import Sample


def short_scores(scores: torch.Tensor) -> np.ndarray:
    """Six significant digits: float32 has no more, and files would be a third larger."""
    return np.array([float(f"{score:.6g}") for score in scores.tolist()])


def result_graph(
    task: str, result: Result, truth: SceneGraph, sample: "Sample", size: tuple[int, int]
) -> SceneGraph:
    width, height = size
    boxes, extras = truth.boxes, truth.photo_extras()
    if task == "sgdet":
        scale = np.array([width / sample.image.shape[2], height / sample.image.shape[1]] * 2)
        boxes = (result.boxes.numpy() * scale).round(2).clip(0, [width, height] * 2)
    if result.masks is not None:
        from detectron2.layers import paste_masks_in_image

        for row, box in enumerate(torch.from_numpy(boxes).to(result.masks)):
            mask = paste_masks_in_image(result.masks[row, None], box[None], (height, width))
            extras.objects[row] = {"mask": encode_mask(mask[0].cpu().numpy())}
    return replace(
        truth,
        boxes=boxes,
        labels=truth.labels if task == "predcls" else result.labels.numpy(),
        scores=short_scores(result.scores),
        relations=result.relations.numpy(),
        relation_scores=short_scores(result.relation_scores),
        width=width,
        height=height,
        extras=extras,
    )
