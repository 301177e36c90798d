"""Merging fixed batch norms into the convolutions before them, for inference."""

from itertools import pairwise

import torch
from torch import nn


@torch.no_grad()
def fold_norms(network: nn.Module) -> None:
    """In place. The network then gives the same answers, but has other weights than it stored.

    It folds Detectron2's `conv.norm`, and a norm that is registered straight after a convolution
    of its width, as in the ResNets of timm, torchvision and transformers. It does not suit a
    network that registers them so, but runs them in another order.
    """
    for module in list(network.modules()):
        if isinstance(module, nn.Conv2d) and _fold(module, getattr(module, "norm", None)):
            module.norm = None  # type: ignore[assignment]
        for (_, first), (name, second) in pairwise(list(module.named_children())):
            if isinstance(first, nn.Conv2d) and _fold(first, second):
                setattr(module, name, nn.Identity())


def _fold(convolution: nn.Conv2d, norm: nn.Module | None) -> bool:
    # Each library has its own frozen class; timm's `BatchNormAct2d` is more than a norm.
    if norm is None or not type(norm).__name__.endswith("BatchNorm2d"):
        return False
    numbers = norm.state_dict()
    if numbers["running_var"].shape != (convolution.out_channels,):
        return False
    scale = numbers["weight"] * (numbers["running_var"] + getattr(norm, "eps", 1e-5)).rsqrt()
    bias = 0 if convolution.bias is None else convolution.bias
    convolution.weight.mul_(scale[:, None, None, None])
    convolution.bias = nn.Parameter((bias - numbers["running_mean"]) * scale + numbers["bias"])
    return True
