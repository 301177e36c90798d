"""What the relation stage takes and gives: plain tensors, padded to a batch.

Throughout: b images, n objects, k pairs, c classes, p predicates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

PER_IMAGE = ("context", "sizes", "labelled")  # the fields of Nodes that have no row per object


def pad_rows(batches: Sequence[Tensor], value: float = 0) -> Tensor:
    """Join [b, rows, ...] tensors, padding to the most rows, and to at least one."""
    rows = max(1, *(batch.shape[1] for batch in batches))
    if all(batch.shape[1] == rows for batch in batches):
        return torch.cat(list(batches))
    images = [image for batch in batches for image in batch]
    if all(len(image) == 0 for image in images):
        return batches[0].new_full((len(images), 1, *batches[0].shape[2:]), value)
    return pad_sequence(images, batch_first=True, padding_value=value)


def gather_rows(values: Tensor, rows: Tensor) -> Tensor:
    """[b, n, ...] and [b, k] give [b, k, ...]. `rows` may have further dimensions."""
    first_rows = torch.arange(len(values), device=rows.device)[:, None] * values.shape[1]
    flat_rows = (rows.flatten(1) + first_rows).flatten()
    return values.flatten(0, 1).index_select(0, flat_rows).unflatten(0, rows.shape)


def gather_pairs(values: Tensor, pairs: Tensor) -> Tensor:
    """[b, n, n, ...] and [b, k, 2] give [b, k, ...]."""
    return gather_rows(values.flatten(1, 2), pairs[..., 0] * values.shape[1] + pairs[..., 1])


@dataclass
class Nodes:
    """The objects of each image, wherever they came from."""

    boxes: Tensor  # [b, n, 4]
    probabilities: Tensor  # [b, n, c + 1], background last
    candidates: Tensor  # [b, n, c] the labels that each object may be given
    valid: Tensor  # [b, n] False for padding
    features: Tensor  # [b, n, d]; d is 0 without pixels
    context: (
        Tensor  # [b, channels, grid, grid] stretched over the image; no channels without pixels
    )
    sizes: Tensor  # [b, 2] width, height
    labelled: Tensor  # [b] True where the labels are given, and so are not predicted

    @classmethod
    def from_labels(
        cls, boxes: Tensor, labels: Tensor, size: tuple[int, int], classes: int
    ) -> "Nodes":
        """One image's given boxes [n, 4] and labels [n], without pixels. -1 is an unknown label."""
        one_hot = labels[None, :, None] == torch.arange(classes + 1, device=labels.device)
        return cls(
            boxes=boxes[None],
            probabilities=one_hot.float(),
            candidates=one_hot[..., :-1],
            valid=one_hot.new_ones(1, len(boxes)),
            features=boxes.new_zeros(1, len(boxes), 0),
            context=boxes.new_zeros(1, 0, 1, 1),
            sizes=boxes.new_tensor([size]),
            labelled=one_hot.new_ones(1),
        )

    @classmethod
    def join(cls, parts: Sequence["Nodes"]) -> "Nodes":
        columns = {name: [getattr(part, name) for part in parts] for name in vars(parts[0])}
        return cls(
            **{
                name: torch.cat(column) if name in PER_IMAGE else pad_rows(column)
                for name, column in columns.items()
            }
        )

    def to(self, device: torch.device) -> "Nodes":
        return Nodes(**{name: tensor.to(device) for name, tensor in vars(self).items()})

    def subset(self, rows: Tensor) -> "Nodes":
        per_object = {name: x for name, x in vars(self).items() if name not in PER_IMAGE}
        return replace(self, **{name: x[:, rows] for name, x in per_object.items()})

    def with_labels(self, labels: Tensor) -> "Nodes":
        """The same regions of one image, with their labels [n] given."""
        given = Nodes.from_labels(self.boxes[0], labels, (0, 0), self.candidates.shape[-1])
        return replace(given, features=self.features, context=self.context, sizes=self.sizes)

    def best_labels(self, probabilities: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Each object's label and score, both [b, n]. The label is -1 where none is allowed."""
        if probabilities is None:
            probabilities = self.probabilities
        scores, labels = probabilities[..., :-1].masked_fill(~self.candidates, -1).max(dim=-1)
        return labels.masked_fill(scores < 0, -1), torch.where(
            self.labelled[:, None], 1.0, scores.clamp(min=0)
        )

    def possible_pairs(self) -> Tensor:
        """[b, n, n]: two different, real objects."""
        same = torch.eye(self.valid.shape[1], dtype=torch.bool, device=self.valid.device)
        return self.valid[:, :, None] & self.valid[:, None, :] & ~same

    def all_pairs(self) -> tuple[Tensor, Tensor]:
        """Every ordered pair [b, n * n, 2], and which of them are possible [b, n * n]."""
        rows = torch.arange(self.valid.shape[1], device=self.valid.device)
        pairs = torch.cartesian_prod(rows, rows).expand(len(self.valid), -1, -1)
        return pairs, self.possible_pairs().flatten(1)


class Truth(NamedTuple):
    """The true graphs; padding has label -1 and predicate -1."""

    boxes: Tensor  # [b, m, 4]
    labels: Tensor  # [b, m]
    relations: Tensor  # [b, t, 3] subject, object, predicate

    @classmethod
    def join(cls, parts: Sequence["Truth"]) -> "Truth":
        boxes, labels, relations = zip(*parts, strict=True)
        return cls(pad_rows(boxes), pad_rows(labels, -1), pad_rows(relations, -1))

    def to(self, device: torch.device) -> "Truth":
        return Truth(*(tensor.to(device) for tensor in self))

    def one_hot(self, predicates: int) -> Tensor:
        """[b, t, p]: each relation's predicate; all zero for padding."""
        ids = torch.arange(predicates, device=self.relations.device)
        return (self.relations[..., 2, None] == ids).float()


class Example(NamedTuple):
    """What the relation stage learns from."""

    nodes: Nodes
    truth: Truth


class Result(NamedTuple):
    """One image's predicted graph, on the CPU, in the pixels that its nodes had."""

    boxes: Tensor
    labels: Tensor
    scores: Tensor
    relations: Tensor
    relation_scores: Tensor
    masks: Tensor | None = None  # [n, side, side] probabilities, each spanning its box

    def rescored(self, factors: Tensor) -> "Result":
        """With each relation's score multiplied by its factor, and the best still first."""
        scores, order = (self.relation_scores * factors).sort(descending=True, stable=True)
        return self._replace(relations=self.relations[order], relation_scores=scores)


class Prediction(NamedTuple):
    labels: Tensor  # [b, n]
    scores: Tensor  # [b, n]
    relations: Tensor  # [b, r, 3] subject, object, predicate; the best first
    relation_scores: Tensor  # [b, r]; padding is negative

    def per_image(self, images: Sequence[Nodes]) -> list[Result]:
        """Without the padding that joining `images` added."""
        results = []
        for nodes, *columns in zip(images, *(column.cpu() for column in self), strict=True):
            labels, scores, relations, relation_scores = columns
            boxes, real = nodes.boxes[0].cpu(), relation_scores >= 0
            objects = boxes, labels[: len(boxes)], scores[: len(boxes)]
            results.append(Result(*objects, relations[real], relation_scores[real]))
        return results
