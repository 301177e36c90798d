"""Changes to training samples, and noise on the relation stage's input."""

from dataclasses import replace
from math import ceil

import numpy as np
import torch
from torch import Tensor

from sgg.core import GraphSet
from sgg.core.boxes import area
from sgg.core.ragged import owners
from sgg.modeling.structures import Nodes, Sample

ANYWHERE = 0.2  # the share of windows that ignore the objects, so that all background is seen
FITTING = 0.95
LEAST_VISIBLE = 0.3


def mirrored(sample: Sample, label_ids: Tensor, predicate_ids: Tensor) -> Sample:
    """The sample's mirror image, unless one of its names has none among the mirrored ids."""
    labels, predicates = label_ids[sample.labels], predicate_ids[sample.relations[:, 2:]]
    if (labels < 0).any() or (predicates < 0).any():
        return sample
    boxes = sample.boxes.clone()
    boxes[:, ::2] = sample.size[0] - sample.boxes[:, [2, 0]]
    image, masks = (x if x is None else x.flip(2) for x in (sample.image, sample.masks))
    relations = torch.cat([sample.relations[:, :2], predicates], dim=1)
    return replace(
        sample, boxes=boxes, labels=labels, relations=relations, image=image, masks=masks
    )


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
    assert sample.image is not None
    whole = np.array(sample.size, dtype=int)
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
    objects = boxes[kept], sample.labels[kept], sample.scores[kept]
    relations = sample.relations[:0], sample.triplets[:0]
    return Sample(tuple(size.tolist()), *objects, *relations, sample.image[inside].clone(), masks)


def jitter_colors(image: Tensor, strength: float, random: np.random.Generator) -> Tensor:
    """A random gamma and brightness, each within a factor of exp(strength)."""
    gamma, gain = np.exp(random.uniform(-strength, strength, 2))
    levels = (255 * gain * np.linspace(0, 1, 256) ** gamma).clip(0, 255).round().astype(np.uint8)
    return torch.from_numpy(levels[image.numpy()])


def drop_nodes(nodes: Nodes, share: float) -> Nodes:
    """Each object is left out with probability `share`, so that no scene is learnt by heart."""
    if not share:
        return nodes
    order = torch.rand_like(nodes.confidence).where(nodes.valid, 1).argsort(dim=1)
    most = max(1, ceil(order.shape[1] * (1 - share)))
    counts = nodes.valid.sum(dim=1, keepdim=True) * (1 - share)
    kept = torch.arange(1, most + 1, device=order.device) <= counts + torch.rand_like(counts)
    return replace(nodes.take(order[:, :most]), valid=kept)


def jitter_boxes(nodes: Nodes, share: float) -> Nodes:
    """Each side of each box moves by up to `share` times the box's size."""
    extents = (nodes.boxes[..., 2:] - nodes.boxes[..., :2]).repeat(1, 1, 2)
    moves = torch.empty_like(extents).uniform_(-share, share)
    return replace(nodes, boxes=nodes.boxes + moves * extents)
