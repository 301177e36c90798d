"""Changes to a detector's training samples."""

import numpy as np
import torch
from torch import Tensor

from sgg.core import GraphSet
from sgg.core.boxes import area
from sgg.core.ragged import owners
from sgg.modeling.meta_arch import Sample

ANYWHERE = 0.2  # the share of windows that ignore the objects, so that all background is seen
FITTING = 0.95
LEAST_VISIBLE = 0.3


def fitting_window(least: tuple[int, int], graphs: GraphSet, shorter_side: int) -> tuple[int, int]:
    """A height and a width that nearly all objects fit into, once their photos are resized."""
    image = owners(graphs.object_starts)
    sizes = graphs.sizes.astype(float)
    np.maximum.at(sizes, image, graphs.boxes[:, 2:])  # for photos of no stated size
    scales = shorter_side / sizes.min(axis=1)[image, None] if shorter_side else 1
    extents = (graphs.boxes[:, 2:] - graphs.boxes[:, :2]) * scales
    height, width = np.maximum(least, np.quantile(extents, FITTING, axis=0)[::-1]).astype(int)
    return int(height), int(width)


def window_of(sample: Sample, height: int, width: int, *, random: np.random.Generator) -> Sample:
    """A crop that usually holds a random object. Its relations are left out."""
    whole = np.array(sample.image.shape[:0:-1])
    size = np.minimum([width, height], whole)
    if len(sample.boxes) and random.random() >= ANYWHERE:
        box = sample.boxes[random.integers(len(sample.boxes))].numpy()
        corner = (box[:2] + box[2:]) / 2 - size * random.uniform(0.15, 0.85, 2)
    else:
        corner = random.uniform(0, whole) - size / 2
    left, top = corner.clip(0, whole - size).astype(int).tolist()
    inside = np.s_[:, top : top + size[1], left : left + size[0]]
    boxes = (sample.boxes - torch.tensor([left, top] * 2)).clamp(min=0)
    boxes = boxes.minimum(torch.tensor(size).repeat(2))
    # An object larger than the window can never show much of itself.
    kept = area(boxes) > LEAST_VISIBLE * area(sample.boxes).clamp(max=float(size.prod()))
    masks = None if sample.masks is None else sample.masks[inside][kept]
    image = sample.image[inside].clone()
    return Sample(image, boxes[kept], sample.labels[kept], sample.relations[:0], masks)


def jitter_colors(image: Tensor, strength: float, random: np.random.Generator) -> Tensor:
    """A random gamma and brightness, each within a factor of exp(strength)."""
    gamma, gain = np.exp(random.uniform(-strength, strength, 2))
    levels = (255 * gain * np.linspace(0, 1, 256) ** gamma).clip(0, 255).round().astype(np.uint8)
    return torch.from_numpy(levels[image.numpy()])
