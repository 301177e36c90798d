"""Layers that give torch's results, in less time on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ChannelsLastGELU(nn.Module):
    """torch's fast GELU on a CPU, at half the time, takes only tensors that look contiguous."""

    def forward(self, features: Tensor) -> Tensor:
        channels = 1 if features.dim() == 4 else -1
        return F.gelu(features.movedim(channels, -1)).movedim(-1, channels)


class _WeightGradient(torch.autograd.Function):
    """Passes a depthwise convolution's output on, and gives its weight and bias gradients."""

    @staticmethod
    def forward(ctx: Any, output: Tensor, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(features.to(output.dtype))
        ctx.margin = weight.shape[-1] // 2
        return output.view_as(output)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor, Tensor]:
        padded = F.pad(ctx.saved_tensors[0], [ctx.margin] * 4)
        per_image = [
            F.conv2d(image, own[:, None], groups=len(own)).float()
            for image, own in zip(padded.split(1), gradient, strict=True)
        ]
        weight = torch.cat(per_image).sum(dim=0)[:, None]
        return gradient, None, weight, gradient.sum(dim=(0, 2, 3), dtype=weight.dtype)


class WideDepthwiseConv(nn.Conv2d):
    """oneDNN has no fast weight gradient beyond 3 × 3, but that gradient is a convolution too."""

    def __init__(self, layer: nn.Conv2d) -> None:
        width, shape = layer.groups, {"padding": layer.padding, "device": "meta"}
        super().__init__(width, width, layer.kernel_size, groups=width, **shape)  # type: ignore[arg-type]
        self.weight, self.bias = layer.weight, layer.bias

    @staticmethod
    def suits(layer: nn.Module) -> bool:
        if type(layer) is not nn.Conv2d or layer.padding_mode != "zeros" or layer.bias is None:
            return False
        margin = layer.kernel_size[0] // 2
        return (
            margin > 1
            and layer.groups == layer.in_channels == layer.out_channels
            and (layer.kernel_size, layer.padding) == ((2 * margin + 1,) * 2, (margin,) * 2)
            and layer.stride == layer.dilation == (1, 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        learns = self.weight.requires_grad and torch.is_grad_enabled()
        if not (learns and features.is_cpu) or self.bias is None:
            return super().forward(features)
        output = self._conv_forward(features, self.weight.detach(), self.bias.detach())
        return _WeightGradient.apply(output, features, self.weight, self.bias)


def use_fast_layers(network: nn.Module) -> None:
    """In place. The weights and their names stay."""
    for path, layer in list(network.named_modules()):
        if type(layer).__name__ == "GELU" and getattr(layer, "approximate", "none") == "none":
            network.set_submodule(path, ChannelsLastGELU())
        elif WideDepthwiseConv.suits(layer):
            network.set_submodule(path, WideDepthwiseConv(layer))
