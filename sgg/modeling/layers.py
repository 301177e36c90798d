"""Small parts that the relation stage shares."""

import torch
from torch import Tensor, nn


def full_precision(device: torch.device) -> torch.autocast:
    """For arithmetic on boxes, whose coordinates bfloat16 would round by whole pixels."""
    return torch.autocast("cpu" if device.type == "meta" else device.type, enabled=False)


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """For corrections, which should start by changing nothing."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """Softmax over the last dimension's entries inside `mask`; all zero where there are none."""
    return logits.masked_fill(~mask, -1e9).softmax(dim=-1) * mask


def gather_rows(values: Tensor, rows: Tensor) -> Tensor:
    """[b, n, ...] and [b, k] give [b, k, ...]. `rows` may have further dimensions."""
    first_rows = torch.arange(len(values), device=rows.device)[:, None] * values.shape[1]
    flat_rows = (rows.flatten(1) + first_rows).flatten()
    return values.flatten(0, 1).index_select(0, flat_rows).unflatten(0, rows.shape)


def gather_pairs(values: Tensor, pairs: Tensor) -> Tensor:
    """[b, n, n, ...] and [b, k, 2] give [b, k, ...]."""
    return gather_rows(values.flatten(1, 2), pairs[..., 0] * values.shape[1] + pairs[..., 1])
