"""Labels embedded by the text of their names, so that one model serves any vocabulary."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.checkpoint.hub import import_transformers, load_pretrained, model_folder
from sgg.core import InputError
from sgg.core.vocabulary import canonical

MAX_TOKENS = 32


def spoken(name: str) -> str:
    """`Dining_Table` is said "dining table"."""
    return canonical(name.replace("_", " ").replace("-", " "))


class TextLabels(nn.Module):
    """`p @ E`, where E is a learned projection of the names' frozen text vectors.

    Args:
        classes: the number of names, which `embed` supplies.
        dim: the width of the result.
        encoder: a sentence encoder on the hub or in a folder, whose width is `text_dim`.
        noise: the length of the noise that training adds to its unit vectors.
    """

    vectors: Tensor  # [classes, text_dim]; checkpoints hold them, and so need no text encoder

    def __init__(self, classes: int, dim: int, encoder: str, text_dim: int, noise: float) -> None:
        super().__init__()
        self.encoder, self.noise = encoder, noise
        self.register_buffer("vectors", torch.zeros(classes, text_dim))
        self.projection = nn.Linear(text_dim, dim)

    def forward(self, probabilities: Tensor) -> Tensor:
        """[b, n, classes + 1] gives [b, n, dim]."""
        text = probabilities[..., :-1] @ self.vectors
        if self.training:
            # A few hundred names leave most directions unseen; noise teaches it to ignore them.
            text = text + torch.randn_like(text) * self.noise / text.shape[-1] ** 0.5
        return self.projection(text)

    def embed(self, names: Sequence[str], keep: int = 0) -> None:
        """Make `names` the classes after the first `keep`."""
        self.vectors = torch.cat([self.vectors[:keep], *map(self._vector, names)])

    @cached_property
    def _reader(self) -> tuple[Any, Any]:
        transformers = import_transformers()
        folder = model_folder(self.encoder, ("config.json", "tokenizer.json"))
        loaders = transformers.AutoTokenizer, transformers.AutoModel
        tokenizer, network = (load_pretrained(loader, folder, self.encoder) for loader in loaders)
        if (width := network.config.hidden_size) != self.vectors.shape[1]:
            raise InputError(f"{self.encoder}: MODEL.RELATION.TEXT.DIM must be its width, {width}")
        return tokenizer, network

    @torch.no_grad()
    def _vector(self, name: str) -> Tensor:
        """The mean of its tokens. One name at a time, so that the others cannot change it."""
        tokenizer, network = self._reader
        tokens = tokenizer(
            spoken(name), truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
        )
        return F.normalize(network(**tokens).last_hidden_state.mean(dim=1)).to(self.vectors)
