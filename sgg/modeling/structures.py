"""What the model takes and gives: plain tensors, padded to a batch.

Throughout: b images, n objects, k pairs, c classes, p predicates, m true objects, t true relations.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils._pytree import tree_map_only

from sgg.modeling.layers import gather_rows

PER_OBJECT = ("boxes", "probabilities", "candidates", "valid", "confidence", "features")


def padded(images: Sequence[Tensor], value: float = 0) -> Tensor:
    """Stack [rows, ...] tensors, padding to the most rows, and to at least one."""
    if all(len(image) == 0 for image in images):
        return images[0].new_full((len(images), 1, *images[0].shape[1:]), value)
    return pad_sequence(list(images), batch_first=True, padding_value=value)


@dataclass
class Nodes:
    """The objects of each image, as every detector gives them."""

    boxes: Tensor  # [b, n, 4] x1, y1, x2, y2
    probabilities: Tensor  # [b, n, c + 1], background last
    candidates: Tensor  # [b, n, c] the labels that each object may be given
    valid: Tensor  # [b, n] False for padding
    confidence: Tensor  # [b, n] the scores of given labels
    features: Tensor  # [b, n, d]; d is 0 without pixels
    context: Tensor  # [b, channels, grid, grid] over the whole image; no channels without pixels
    sizes: Tensor  # [b, 2] width, height
    labelled: bool = False  # whether the labels are given, and so are not predicted
    feature_maps: Any = None  # the detector's own, if it can draw masks on them

    @classmethod
    def from_boxes(
        cls, boxes: Tensor, sizes: Tensor, classes: int, valid: Tensor | None = None
    ) -> "Nodes":
        """Boxes that could be of any class, without pixels."""
        ones = torch.ones_like(boxes[..., 0])
        return cls(
            boxes=boxes,
            probabilities=boxes.new_zeros(*ones.shape, classes + 1),
            candidates=ones.bool()[..., None].expand(-1, -1, classes),
            valid=ones.bool() if valid is None else valid,
            confidence=ones,
            features=boxes[..., :0],
            context=boxes.new_zeros(len(boxes), 0, 1, 1),
            sizes=sizes,
        )

    @classmethod
    def join(cls, parts: Sequence["Nodes"]) -> "Nodes":
        rows = {x: padded([row for part in parts for row in vars(part)[x]]) for x in PER_OBJECT}
        whole = {x: torch.cat([vars(part)[x] for part in parts]) for x in ("context", "sizes")}
        return cls(**rows, **whole, labelled=parts[0].labelled)

    def __getitem__(self, image: int) -> "Nodes":
        """One image's nodes without padding, as a batch of one."""
        rows = {name: vars(self)[name][image, self.valid[image]][None] for name in PER_OBJECT}
        whole = {name: vars(self)[name][image, None].clone() for name in ("context", "sizes")}
        return Nodes(**rows, **whole, labelled=self.labelled)

    def to(self, device: torch.device) -> "Nodes":
        return Nodes(**_moved(vars(self), device))

    def take(self, rows: Tensor) -> "Nodes":
        """Each image's objects `rows` [b, n]."""
        taken: dict[str, Any] = {name: gather_rows(vars(self)[name], rows) for name in PER_OBJECT}
        return replace(self, **taken)

    def with_labels(self, labels: Tensor, confidence: Tensor | None = None) -> "Nodes":
        """The same regions with their `labels` [b, n] given; -1 is one that the model lacks."""
        ids = torch.arange(self.probabilities.shape[-1], device=labels.device)
        one_hot = labels[..., None] == ids
        given = replace(self, probabilities=one_hot.float(), candidates=one_hot[..., :-1])
        confidence = self.confidence if confidence is None else confidence
        return replace(given, confidence=confidence, labelled=True)

    def best_labels(self, probabilities: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Each object's label and score, both [b, n]. The label is -1 where none is allowed."""
        if probabilities is None:
            probabilities = self.probabilities
        scores, labels = probabilities[..., :-1].masked_fill(~self.candidates, -1).max(dim=-1)
        labels = labels.masked_fill(scores < 0, -1)
        return labels, self.confidence if self.labelled else scores.clamp(min=0)

    def possible_pairs(self) -> Tensor:
        """[b, n, n]: two different, real objects."""
        same = torch.eye(self.valid.shape[1], dtype=torch.bool, device=self.valid.device)
        return self.valid[:, :, None] & self.valid[:, None, :] & ~same


@dataclass
class Sample:
    """One image: its resized photo, if it is seen, and what is known of its graph."""

    size: tuple[float, float]  # width, height
    boxes: Tensor  # [m, 4]
    labels: Tensor  # [m]; -1 for a label that the model lacks
    scores: Tensor  # [m]
    relations: Tensor  # [t, 3] subject, object, predicate
    triplets: Tensor  # [t, 3] subject class, object class, predicate, before any mirroring
    image: Tensor | None = None  # [3, height, width] uint8 RGB
    masks: Tensor | None = None  # [m, height, width]
    nodes: dict[str, Nodes] = field(default_factory=dict)  # by task, in place of `image`
    look: dict[str, Tensor] | None = None  # what `Detector.look` gave, in place of `image`


class Batch(NamedTuple):
    """Samples, padded. A padded label or predicate is -1."""

    images: list[Tensor]  # empty without photos
    sizes: Tensor  # [b, 2]
    boxes: Tensor  # [b, m, 4]
    labels: Tensor  # [b, m]
    scores: Tensor  # [b, m]
    valid: Tensor  # [b, m]
    relations: Tensor  # [b, t, 3]
    triplets: Tensor  # [b, t, 3]
    masks: list[Tensor]
    looks: Sequence[dict[str, Tensor]] = ()  # in place of `images`

    @classmethod
    def of(cls, samples: Sequence[Sample], device: torch.device | None = None) -> "Batch":
        batch = cls(
            images=[one.image for one in samples if one.image is not None],
            sizes=torch.tensor([one.size for one in samples], dtype=torch.float32),
            boxes=padded([one.boxes for one in samples]),
            labels=padded([one.labels for one in samples], -1),
            scores=padded([one.scores for one in samples]),
            valid=padded([torch.ones_like(one.labels, dtype=torch.bool) for one in samples]),
            relations=padded([one.relations for one in samples], -1),
            triplets=padded([one.triplets for one in samples], -1),
            masks=[one.masks for one in samples if one.masks is not None],
            looks=[one.look for one in samples if one.look is not None],
        )
        return _moved(batch, device)


class Prediction(NamedTuple):
    """Scene graphs. Those of `per_image` have no first dimension and no padding."""

    boxes: Tensor  # [b, n, 4]
    labels: Tensor  # [b, n]
    scores: Tensor  # [b, n]; negative for padding
    relations: Tensor  # [b, r, 3] subject, object, predicate; the best first
    relation_scores: Tensor  # [b, r]; negative for padding
    masks: Tensor | None = None  # [b, n, side, side] probabilities, each spanning its box

    def per_image(self) -> list["Prediction"]:
        columns = [column.cpu() for column in self if column is not None]
        images = (Prediction(*image) for image in zip(*columns, strict=True))
        return [image.select(image.scores >= 0) for image in images]

    def select(self, kept: Tensor) -> "Prediction":
        """One image's objects inside the mask `kept` [n], with their relations."""
        real = (self.relation_scores >= 0) & kept[self.relations[:, :2]].all(dim=1)
        relations = self.relations[real]
        relations[:, :2] = (kept.cumsum(0) - 1)[relations[:, :2]]
        objects = self.boxes[kept], self.labels[kept], self.scores[kept]
        masks = None if self.masks is None else self.masks[kept]
        return Prediction(*objects, relations, self.relation_scores[real], masks)

    def rescored(self, factors: Tensor) -> "Prediction":
        """One image, with each relation's score times its factor, and the best still first."""
        scores, order = (self.relation_scores * factors).sort(descending=True, stable=True)
        return self._replace(relations=self.relations[order], relation_scores=scores)


def _moved(tensors: Any, device: torch.device | None) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.to(device, non_blocking=True), tensors)
