"""The network of Zhou et al.: a shared encoder, and a decoder each for flow and matchability."""

from typing import Any

import torch
from torch import Tensor, nn

from sgg.correspondence.flow import SIZE
from sgg.correspondence.modeling.flow_network import FlowNetwork

ENCODER_CHANNELS = (16, 32, 32, 64, 64, 128, 128, 256)
DECODER_DIVISORS = (1, 2, 2, 4, 4, 8, 8, 16)
FLOW_UNIT = 16  # pixels, so that outputs near 1 are usual motions


def _activated(convolution: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]


def _encoder() -> nn.Sequential:
    layers, before = [], 3
    for index, channels in enumerate(ENCODER_CHANNELS):
        layers += _activated(nn.Conv2d(before, channels, 3, 1 + index % 2, 1, bias=False))
        before = channels
    return nn.Sequential(*layers)


def _decoder(width: int, outputs: int) -> nn.Sequential:
    """Nine layers, of which four double the size. At stride 1 an up-convolution is a plain one."""
    layers, before = [], 2 * ENCODER_CHANNELS[-1]
    for index, divisor in enumerate(DECODER_DIVISORS):
        channels = max(width // divisor, 4)
        layers += _activated(
            nn.ConvTranspose2d(before, channels, 3, 2, 1, output_padding=1, bias=False)
            if index % 2
            else nn.Conv2d(before, channels, 3, padding=1, bias=False)
        )
        before = channels
    last = nn.Conv2d(before, outputs, 3, padding=1)
    for parameter in last.parameters():
        nn.init.normal_(parameter, std=0.01)
    return nn.Sequential(*layers, last)


class PaperNetwork(FlowNetwork):
    """`width` channels start the flow's decoder, and half as many that of matchability."""

    input_size = SIZE

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.encoder = _encoder()
        self.flow = _decoder(width, 2)
        self.matchability = _decoder(width // 2, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def encode(self, pictures: Tensor) -> Tensor:
        pixels = pictures.to(next(self.parameters()).device).permute(0, 3, 1, 2)
        return self.encoder(pixels / 64 - 2)  # [n, 256, 8, 8]

    def decode(self, source: Tensor, target: Tensor, n_logits: int) -> tuple[Tensor, Tensor]:
        both = torch.cat([source, target], dim=1)
        return FLOW_UNIT * self.flow(both).float(), self.matchability(both[:n_logits]).float()

    def metadata(self) -> dict[str, Any]:
        return {"width": self.width}
