"""Applying a trained flow network to photos."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image, ImageOps
from torch import Tensor

from sgg.checkpoint import Checkpoint
from sgg.core import InputError
from sgg.core.files import StrPath
from sgg.core.images import as_photo
from sgg.correspondence.flow import SIZE
from sgg.correspondence.modeling.flow_network import FlowNetwork
from sgg.correspondence.models import restore_network
from sgg.correspondence.transfer.warp import Warp
from sgg.deploy.devices import choose_device


@dataclass
class Encoded:
    """A photo as the network sees it, to be used in any number of pairs."""

    features: Tensor
    size: tuple[int, int]
    mirrored: bool


Photo = StrPath | Image.Image | np.ndarray | Encoded


class Transfer:
    """Applies a trained `network` to photos: paths, PIL images, RGB arrays or `encode` results."""

    def __init__(self, network: FlowNetwork) -> None:
        self.network = network.eval()

    @classmethod
    def load(cls, checkpoint: StrPath, device: str = "auto") -> "Transfer":
        network = restore_network(Checkpoint.load(Path(checkpoint).expanduser()))
        return cls(network.to(choose_device(device)))

    @torch.no_grad()
    def encode(self, photo: Photo, mirrored: bool = False) -> Encoded:
        """`mirrored` is for an object that faces the other way; results stay in its own pixels."""
        if isinstance(photo, Encoded):
            return photo
        image = as_photo(photo)
        square = image.resize((self.network.input_size,) * 2)
        pixels = torch.from_numpy(np.array(ImageOps.mirror(square) if mirrored else square))
        return Encoded(self.network.encode(pixels[None]), image.size, mirrored)

    @torch.no_grad()
    def warp(self, source: Photo, target: Photo) -> Warp:
        first, second = self.encode(source), self.encode(target)
        flows, logits = self.network.decode(first.features, second.features, n_logits=1)
        flow, matchability = flows[0].cpu().numpy(), logits[0, 0].sigmoid().cpu().numpy()
        to_mirror_image = SIZE - 1 - 2 * np.arange(SIZE)
        if second.mirrored:
            flow[0] = to_mirror_image - flow[0]
        if first.mirrored:
            flow, matchability = flow[..., ::-1], matchability[:, ::-1]
            flow[0] += to_mirror_image
        return Warp(flow, matchability, first.size, second.size)

    def points(self, source: Photo, target: Photo, xy: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Where points [n, 2] of the source are in the target, and their matchabilities [n]."""
        try:
            places = np.asarray_chkfinite(xy, dtype=np.float64)
            if places.shape[1:] != (2,) and places.shape != (0,):
                raise ValueError(f"its shape is {places.shape}")
        except (TypeError, ValueError) as error:
            raise InputError(f"xy must be finite numbers of shape (n, 2): {error}") from error
        return self.warp(source, target).points(places.reshape(-1, 2))
