"""Applying a trained flow network to photos."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from sgg.core import InputError
from sgg.core.files import StrPath
from sgg.core.images import load_image
from sgg.correspondence.models import restore_network
from sgg.correspondence.network import FlowNetwork
from sgg.correspondence.warp import Warp
from sgg.training.checkpoint import Checkpoint
from sgg.training.distributed import choose_device


@dataclass
class Encoded:
    """A photo as the network sees it, to be used in any number of pairs."""

    features: Tensor
    size: tuple[int, int]


Photo = StrPath | Image.Image | np.ndarray | Encoded


class Transfer:
    """Photos are paths, PIL images, RGB arrays, or results of `encode`."""

    def __init__(self, network: FlowNetwork) -> None:
        self.network = network.eval()

    @classmethod
    def load(cls, checkpoint: StrPath, device: str = "auto") -> "Transfer":
        network = restore_network(Checkpoint.load(Path(checkpoint).expanduser()))
        return cls(network.to(choose_device(device)))

    @torch.no_grad()
    def encode(self, photo: Photo) -> Encoded:
        if isinstance(photo, Encoded):
            return photo
        image = load_image(Path(photo)) if isinstance(photo, str | os.PathLike) else photo
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        square = np.array(image.resize((self.network.input_size,) * 2))
        return Encoded(self.network.encode(torch.from_numpy(square)[None]), image.size)

    @torch.no_grad()
    def warp(self, source: Photo, target: Photo) -> Warp:
        first, second = self.encode(source), self.encode(target)
        flow, logits = self.network.decode(first.features, second.features, judged=1)
        matchability = logits[0, 0].sigmoid()
        return Warp(flow[0].cpu().numpy(), matchability.cpu().numpy(), first.size, second.size)

    def points(self, source: Photo, target: Photo, xy: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Where points [n, 2] of the source are in the target, and their matchabilities [n]."""
        try:
            places = np.asarray_chkfinite(xy, dtype=np.float64)
            if places.shape[1:] != (2,) and places.shape != (0,):
                raise ValueError(f"its shape is {places.shape}")
        except (TypeError, ValueError) as error:
            raise InputError(f"xy must be finite numbers of shape (n, 2): {error}") from error
        return self.warp(source, target).points(places.reshape(-1, 2))
