"""Labels and predicates known by the text of their names, so that a model serves any vocabulary."""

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


class TextEncoder:
    """Gives names their unit vectors. Its network is loaded for the first that is not `known`.

    Args:
        name: a sentence encoder on the hub or in a folder.
        dim: its width.
    """

    def __init__(self, name: str, dim: int) -> None:
        self.name, self.dim = name, dim
        self.known: dict[str, Tensor] = {}  # by the spoken name

    def __call__(self, names: Sequence[str]) -> Tensor:
        """[len(names), dim]"""
        vectors = torch.zeros(len(names), self.dim)
        for row, name in enumerate(map(spoken, names)):
            if name not in self.known:
                self.known[name] = self._vector(name)
            vectors[row] = self.known[name]
        return vectors

    @cached_property
    def _reader(self) -> tuple[Any, Any]:
        transformers = import_transformers()
        folder = model_folder(self.name, ("config.json", "tokenizer.json"))
        loaders = transformers.AutoTokenizer, transformers.AutoModel
        tokenizer, network = (load_pretrained(loader, folder, self.name) for loader in loaders)
        if (width := network.config.hidden_size) != self.dim:
            raise InputError(f"{self.name}: MODEL.RELATION.TEXT.DIM must be its width, {width}")
        return tokenizer, network

    @torch.no_grad()
    def _vector(self, name: str) -> Tensor:
        """The mean of its tokens. One name at a time, so that the others cannot change it."""
        tokenizer, network = self._reader
        tokens = tokenizer(name, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        return F.normalize(network(**tokens).last_hidden_state.mean(dim=1))[0]


def _noisy(vectors: Tensor, noise: float) -> Tensor:
    """A few hundred names leave most directions unseen; noise teaches a layer to ignore them."""
    return vectors + torch.randn_like(vectors) * noise / vectors.shape[-1] ** 0.5


class TextLabels(nn.Module):
    """`p @ E`, where E is a learned projection of the names' frozen text vectors.

    Args:
        classes: the number of names, which `embed` supplies.
        dim: the width of the result.
        encoder: gives the vectors.
        noise: the length of the noise that training adds to them.
    """

    vectors: Tensor  # [classes, encoder.dim]; checkpoints hold them, and so need no text encoder

    def __init__(self, classes: int, dim: int, encoder: TextEncoder, noise: float) -> None:
        super().__init__()
        self.encoder, self.noise = encoder, noise
        self.register_buffer("vectors", torch.zeros(classes, encoder.dim))
        self.projection = nn.Linear(encoder.dim, dim)

    def forward(self, probabilities: Tensor) -> Tensor:
        """[b, n, classes + 1] gives [b, n, dim]."""
        text = probabilities[..., :-1] @ self.vectors
        return self.projection(_noisy(text, self.noise) if self.training else text)

    def embed(self, names: Sequence[str], keep: int = 0) -> None:
        """Make `names` the classes after the first `keep`."""
        self.vectors = torch.cat([self.vectors[:keep], self.encoder(names).to(self.vectors)])


class TextPredicates(nn.Module):
    """A predicate classifier whose weights are a projection of the predicates' text vectors.

    Args:
        predicates: the number of predicates, which `embed` supplies.
        dim: the width of a pair's features.
        encoder: gives the vectors.
        noise: the length of the noise that training adds to them.
    """

    vectors: Tensor  # [predicates, encoder.dim]
    asked: Tensor | None  # the vectors of other phrases, to score in place of those

    def __init__(self, predicates: int, dim: int, encoder: TextEncoder, noise: float) -> None:
        super().__init__()
        self.encoder, self.noise = encoder, noise
        self.register_buffer("vectors", torch.zeros(predicates, encoder.dim))
        self.register_buffer("asked", None, persistent=False)
        self.projection = nn.Linear(encoder.dim, dim + 1, bias=False)  # the last is the bias
        self.unrelated = nn.Linear(dim, 1)

    def forward(self, relations: Tensor) -> Tensor:
        """[b, k, dim] gives logits [b, k, p + 1], "no relation" last."""
        vectors = _noisy(self.vectors, self.noise) if self.training else self.vectors
        logits = torch.cat([self._logits(relations, vectors), self.unrelated(relations)], dim=-1)
        if self.asked is None:
            return logits
        # Phrases compete with the trained predicates, or all that is worn could count as "held".
        shares = (self._logits(relations, self.asked) - logits.logsumexp(-1, keepdim=True)).exp()
        rest = 1 - shares.sum(dim=-1, keepdim=True)
        return torch.cat([shares, rest], dim=-1).clamp(1e-30, 1e30).log()

    @property
    def scored(self) -> Tensor:
        """The vectors of the predicates that `forward` scores."""
        return self.vectors if self.asked is None else self.asked

    def _logits(self, relations: Tensor, vectors: Tensor) -> Tensor:
        weights = self.projection(vectors)
        return F.linear(relations, weights[:, :-1], weights[:, -1])

    def embed(self, names: Sequence[str]) -> None:
        """Make `names` the predicates to train."""
        self.vectors = self.encoder(names).to(self.vectors)

    def ask(self, phrases: Sequence[str]) -> None:
        """Score `phrases` from now on, in place of the trained predicates."""
        self.asked = self.encoder(phrases).to(self.vectors)
