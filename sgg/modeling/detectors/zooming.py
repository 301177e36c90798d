"""Where a detector should look again, closer, because it saw small objects there."""

import torch
from torch import Tensor

from sgg.core.boxes import area

ZOOM = 2.5
SMALL = 1 / 12  # of the image's longer side; two of OWL-ViT's patches
PLACES = 9  # that a window may take along each side
LEAST_WEIGHT = 0.1  # of the small objects in a window that is worth a look
MARGIN = 0.01  # of a window's side


def contains(windows: Tensor, boxes: Tensor) -> Tensor:
    """[w, 4] and [t, 4] give [w, t]."""
    starts, ends = windows[:, None, :2] <= boxes[:, :2], windows[:, None, 2:] >= boxes[:, 2:]
    return (starts & ends).all(dim=2)


def zoom_windows(boxes: Tensor, scores: Tensor, size: Tensor, most: int) -> Tensor:
    """[w, 4] whole pixels: the windows that hold most of the small `boxes`, the best first."""
    extent = size.clamp(max=float(size.max() / ZOOM)).ceil()
    steps = torch.linspace(0, 1, PLACES, device=size.device)
    corners = (torch.cartesian_prod(steps, steps) * (size - extent)).floor()
    windows = torch.cat([corners, corners + extent], dim=1)
    inside = contains(windows, boxes)
    off_centre = (boxes[:, :2] + boxes[:, 2:] - 2 * corners[:, None] - extent).abs() / extent
    fit = inside * (1 - 0.1 * off_centre.amax(dim=2))  # of two that hold the same, the more central
    weights, chosen = scores.square() * (area(boxes).sqrt() < SMALL * size.max()), []
    for _ in range(most):
        weight, best = (fit @ weights).max(dim=0)
        if weight < LEAST_WEIGHT:
            break
        chosen.append(int(best))
        weights = weights * ~inside[best]
    return windows[chosen]


def is_cut(boxes: Tensor, window: Tensor, size: Tensor) -> Tensor:
    """[t]: whether a box touches a side of the window beyond which the image goes on."""
    gaps = (boxes - window).abs() / (window[2:] - window[:2]).tile(2)
    goes_on = torch.cat([window[:2] > 0, window[2:] < size])
    return ((gaps < MARGIN) & goes_on).any(dim=1)
