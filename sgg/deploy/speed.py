"""Preparing a trained model for fast inference."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

from sgg.deploy.devices import has_bfloat16, mixed_precision
from sgg.deploy.fast_layers import use_fast_layers
from sgg.modeling.baselines import SceneGraphModel
from sgg.modeling.structures import Batch, Prediction, Sample


class FastModel:
    """Predicts with `model`, which it changes so that it can no longer be trained or saved.

    With `mixed`, the detector runs in bfloat16 where the hardware has it.
    """

    def __init__(self, model: SceneGraphModel, mixed: bool) -> None:
        self.model = model.eval().requires_grad_(False)
        self.mixed = mixed and has_bfloat16(model.device)
        for backbone, can_fold in model.detector.backbones():
            use_fast_layers(backbone)
            if can_fold:
                fold_norms(backbone)
            backbone.to(torch.bfloat16 if self.mixed else torch.float32)
            backbone.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def __call__(
        self, samples: Sequence[Sample], tasks: Sequence[str]
    ) -> dict[str, list[Prediction]]:
        """Each task's prediction for each sample, in that sample's pixels."""
        with mixed_precision(self.model.device, self.mixed):
            found = self.model.detector(Batch.of(samples, self.model.device), tasks)
            return {task: self.model(nodes).per_image() for task, nodes in found.items()}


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
