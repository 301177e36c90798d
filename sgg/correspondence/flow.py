"""Flow fields [n, 2, height, width]: at each pixel's centre, its motion (x, y) in pixels."""

from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sgg.correspondence.extras import opencv

SIZE = 128  # the side of every predicted flow


def centres(height: int, width: int, device: torch.device) -> Tensor:
    """The pixels' centres [2, height, width], on sides that run from -1 to 1."""
    x, y = ((torch.arange(side, device=device) + 0.5) * 2 / side - 1 for side in (width, height))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))


def follow(flow: Tensor, field: Tensor) -> Tensor:
    """field(p + flow(p)), differentiable in both. Outside the picture, its border's value."""
    height, width = flow.shape[2:]
    half = flow.new_tensor([width / 2, height / 2])[:, None, None]
    places = (centres(height, width, flow.device) + flow / half).permute(0, 2, 3, 1)
    return F.grid_sample(field, places, padding_mode="border", align_corners=False)


def compose(*flows: Tensor) -> Tensor:
    """F_ac(p) = F_ab(p) + F_bc(p + F_ab(p)), along any number of legs."""
    return reduce(lambda so_far, leg: so_far + follow(so_far, leg), flows)


def classical_flow(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """OpenCV's DIS flow [2, SIZE, SIZE] between two RGB pictures."""
    cv2 = opencv()
    greys = (cv2.cvtColor(one, cv2.COLOR_RGB2GRAY) for one in (source, target))
    first, second = (cv2.resize(one, (SIZE, SIZE), interpolation=cv2.INTER_AREA) for one in greys)
    solver = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return solver.calc(first, second, None).transpose(2, 0, 1)
