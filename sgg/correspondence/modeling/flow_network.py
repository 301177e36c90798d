"""What every flow network offers."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn


class FlowNetwork(nn.Module, ABC):
    """Each picture is encoded once, however many pairs it is in."""

    input_size: int

    @abstractmethod
    def encode(self, pictures: Tensor) -> Tensor:
        """Features of uint8 pictures [n, input_size, input_size, 3], which lie on the CPU."""

    @abstractmethod
    def decode(self, source: Tensor, target: Tensor, n_logits: int) -> tuple[Tensor, Tensor]:
        """Flow [n, 2, SIZE, SIZE], and the first pairs' matchability logits [n_logits, 1, ...]."""

    @abstractmethod
    def metadata(self) -> dict[str, Any]:
        """The arguments that build this network again."""
