"""Graph R-CNN: a detector, then the relation stage."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Self

import torch
from detectron2.config import CfgNode
from detectron2.structures import BitMasks, Boxes, Instances
from torch import Tensor, nn

from sgg.core import Vocabulary
from sgg.evaluation.evaluator import TASKS
from sgg.modeling.detector import Detector, Seen
from sgg.modeling.frequency import FrequencyStage
from sgg.modeling.layers import full_precision
from sgg.modeling.nodes import Example, Nodes, Prediction, Result, Truth
from sgg.modeling.relation_stage import RelationStage, build_relations
from sgg.training.distributed import has_bfloat16, mixed_precision


@dataclass
class Sample:
    """One resized photo and its true graph."""

    image: Tensor  # [3, height, width] uint8
    boxes: Tensor  # [m, 4]
    labels: Tensor  # [m]; -1 for a label that the model does not know
    relations: Tensor  # [t, 3]
    masks: Tensor | None = None  # [m, height, width]

    def to(self, device: torch.device) -> "Sample":
        present = {name: value for name, value in vars(self).items() if value is not None}
        return Sample(**{name: value.to(device) for name, value in present.items()})

    def instances(self) -> Instances:
        size = tuple(self.image.shape[1:])
        objects = Instances(size, gt_boxes=Boxes(self.boxes), gt_classes=self.labels)
        if self.masks is not None:
            objects.gt_masks = BitMasks(self.masks)
        return objects


class GraphRCNN(nn.Module):
    def __init__(
        self,
        detector: Detector,
        relations: RelationStage | FrequencyStage | None,
        freeze_detector: bool = False,
    ) -> None:
        super().__init__()
        self.detector, self.relations, self.freeze_detector = detector, relations, freeze_detector
        self.tasks = TASKS[:1] if relations is None else TASKS
        self.mixed = False
        if freeze_detector:
            detector.requires_grad_(False).eval()

    @classmethod
    def from_config(
        cls, cfg: CfgNode, vocabulary: Vocabulary, triplet_counts: Tensor
    ) -> "GraphRCNN":
        detector = Detector.from_config(cfg, len(vocabulary.objects))
        if cfg.MODEL.TRAINING == "detector":
            return cls(detector, None)
        dims = detector.feature_dim, detector.context_dim
        relations = build_relations(cfg, vocabulary, triplet_counts, *dims)
        return cls(detector, relations, freeze_detector=cfg.MODEL.TRAINING != "joint")

    @property
    def device(self) -> torch.device:
        return self.detector.rcnn.device

    def for_inference(self, mixed: bool) -> Self:
        """A faster copy that cannot be trained or saved. `mixed` allows a bfloat16 detector."""
        copy = deepcopy(self).to(self.device).eval()  # `to` packs a copied LSTM's weights again
        copy.requires_grad_(False)
        copy.mixed = mixed and has_bfloat16(self.device)
        copy.detector.speed_up(torch.bfloat16 if copy.mixed else torch.float32)
        return copy

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.detector.train(mode and not self.freeze_detector)
        return self

    def forward(self, batch: Sequence[Sample | list[Example]]) -> dict[str, Tensor]:
        """The training losses. A frozen detector's `examples` may stand in for their sample."""
        samples = [item.to(self.device) for item in batch if isinstance(item, Sample)]
        examples = [example for item in batch if isinstance(item, list) for example in item]
        losses: dict[str, Tensor] = {}
        if self.freeze_detector:
            examples += [example for sample in samples for example in self.examples(sample)]
        else:
            truth = [sample.instances() for sample in samples]
            seen, losses = self.detector([sample.image for sample in samples], truth)
            if self.relations is not None:
                examples = [
                    e for both in zip(samples, seen, strict=True) for e in self.examples(*both)
                ]
        if self.relations is not None:
            with full_precision(self.device):
                losses |= self.relations(examples)
        return losses

    def examples(self, sample: Sample, seen: Seen | None = None) -> list[Example]:
        """The true objects and the detected ones: learning from both serves all three tasks."""
        seen = seen or self._see(sample)
        truth = Truth(sample.boxes[None], sample.labels[None], sample.relations[None])
        given = self.detector.classify(seen, sample.boxes).with_labels(sample.labels)
        return [Example(given, truth), Example(self.detector.detect(seen), truth)]

    def _see(self, sample: Sample) -> Seen:
        # Each image goes alone: padding it to a batch's size would change its features.
        return self.detector([sample.image])[0][0]

    @torch.no_grad()
    def predict(
        self, samples: Sequence[Sample], tasks: Sequence[str] = TASKS
    ) -> dict[str, list[Result]]:
        """Each task's graphs. Only `predcls` reads the true labels, and `sgdet` no truth at all."""
        seen, nodes = self.nodes(samples, tasks)
        return {task: self._results(nodes[task], seen, masks=task == "sgdet") for task in tasks}

    @torch.no_grad()
    def nodes(
        self, samples: Sequence[Sample], tasks: Sequence[str]
    ) -> tuple[list[Seen], dict[str, list[Nodes]]]:
        """The detector's part of `predict`."""
        seen, nodes = [], {task: list[Nodes]() for task in TASKS}
        with mixed_precision(self.device, self.mixed):
            for sample in (sample.to(self.device) for sample in samples):
                seen.append(image := self._see(sample))
                if "sgdet" in tasks:
                    nodes["sgdet"].append(self.detector.detect(image))
                if "sgcls" in tasks or "predcls" in tasks:
                    nodes["sgcls"].append(self.detector.classify(image, sample.boxes))
                    nodes["predcls"].append(nodes["sgcls"][-1].with_labels(sample.labels))
        return seen, nodes

    def _results(self, nodes: list[Nodes], seen: list[Seen], masks: bool) -> list[Result]:
        joined = Nodes.join(nodes)
        if self.relations is None:
            labels, scores = joined.best_labels()
            no_relations = labels.new_zeros(len(nodes), 0, 3), scores.new_zeros(len(nodes), 0)
            prediction = Prediction(labels, scores, *no_relations)
        else:
            with full_precision(self.device):
                prediction = self.relations.predict(joined)
        results = prediction.per_image(nodes)
        for index, (own, image) in enumerate(zip(nodes, seen, strict=True) if masks else ()):
            labels = prediction.labels[index, : own.boxes.shape[1]]
            with mixed_precision(self.device, self.mixed):
                shapes = self.detector.masks(image, own.boxes[0], labels)
            results[index] = results[index]._replace(masks=shapes)
        return results
