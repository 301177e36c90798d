"""Where each box lies relative to each other, as numbers that do not depend on resolution."""

import torch
from torch import Tensor

from sgg.core.boxes import area, intersection, pairwise_iou
from sgg.modeling.structures import Nodes

BOX_DIM = 6
PAIR_DIM = 2 * BOX_DIM + 32
# A mirror negates these features and exchanges each key with its value: left edges become right.
BOX_MIRROR = {0: 2}
PAIR_MIRROR = {0: 2, 6: 8, 12: 12, 14: 16, 18: 20, 25: 25, 27: 29, 31: 33, 38: 38}
RIVAL_SCORE = 0.3  # less certain detections do not count as anything's nearest or best container


def _unit_boxes(nodes: Nodes) -> tuple[Tensor, Tensor]:
    """Boxes and their extents, with the image's longer side as the unit."""
    boxes = nodes.boxes / nodes.sizes.amax(dim=1)[:, None, None]
    return boxes, (boxes[..., 2:] - boxes[..., :2]).clamp(min=1e-3)


def box_geometry(nodes: Nodes) -> Tensor:
    """[b, n, BOX_DIM]: position in the image, and log size."""
    position = nodes.boxes / nodes.sizes.repeat(1, 2)[:, None] * 4 - 2
    return torch.cat([position, _unit_boxes(nodes)[1].log() + 2], dim=-1)


def pair_geometry(nodes: Nodes) -> Tensor:
    """[b, n, n, PAIR_DIM], indexed by subject, then object."""
    boxes, extents = _unit_boxes(nodes)
    subject, target = boxes[:, :, None], boxes[:, None, :]
    edge_offsets = subject - target
    centre_offset = (edge_offsets[..., :2] + edge_offsets[..., 2:]) / 2
    facing_offsets = subject - target.roll(2, dims=-1)  # my bottom to your top, and so on
    offsets = torch.cat([centre_offset, edge_offsets, facing_offsets], dim=-1)  # x, y five times
    # Seen from the object, the offsets are the reverse pair's: hence the transpose below.
    relative = (2 * offsets / extents.repeat(1, 1, 5)[:, :, None]).asinh()

    inside = intersection(subject, target) / area(subject).clamp(min=1e-9)
    distance = (centre_offset.norm(dim=-1) + 0.01).log()
    labels, scores = nodes.best_labels()
    rivals = nodes.possible_pairs() & (scores >= RIVAL_SCORE)[:, None, :]
    nearest = distance.masked_fill(~rivals, torch.inf).amin(dim=2, keepdim=True)
    one_way = torch.stack(
        [
            inside * 2,
            2 * (inside - _best_of_class(inside * rivals, labels)).clamp(max=0),
            (distance - nearest).clamp(min=0),
        ],
        dim=-1,
    )
    directed = torch.cat([relative, one_way], dim=-1)
    each = box_geometry(nodes)[:, :, None].expand(-1, -1, boxes.shape[1], -1)
    return torch.cat(
        [
            each,
            each.transpose(1, 2),
            directed,
            directed.transpose(1, 2),
            (centre_offset * 20).asinh(),
            extents.log()[:, :, None] - extents.log()[:, None, :],
            torch.stack([pairwise_iou(boxes, boxes) * 2, distance + 2], dim=-1),
        ],
        dim=-1,
    )


def _best_of_class(values: Tensor, labels: Tensor) -> Tensor:
    """[b, i, j]: the largest values[b, i, l] over the objects l that have j's label."""
    first_of_class = (labels[:, :, None] == labels[:, None, :]).byte().argmax(dim=2)
    groups = first_of_class[:, None, :].expand_as(values)
    return torch.zeros_like(values).scatter_reduce(2, groups, values, "amax").gather(2, groups)
