"""The models with no learnt relation stage: a detector alone, and the frequency table."""

from typing import Any

import torch
from torch import Tensor, nn

from sgg.modeling.detectors import Detector
from sgg.modeling.heads import Logits
from sgg.modeling.layers import full_precision
from sgg.modeling.priors import Priors
from sgg.modeling.relation.frequency import FrequencyBias
from sgg.modeling.relation.ranking import Ranking
from sgg.modeling.relation.repn import AllPairs
from sgg.modeling.structures import Batch, Nodes, Prediction


class SceneGraphModel(nn.Module):
    """A detector, whose graphs have no relations. The other models extend it.

    Args:
        priors: the vocabulary, and the training split's counts.
        detector: gives each image's objects as `Nodes`.
    """

    _placement: Tensor

    def __init__(self, *, priors: Priors, detector: Detector) -> None:
        super().__init__()
        self.priors, self.vocabulary, self.detector = priors, priors.vocabulary, detector
        self.finds_relations = type(self) is not SceneGraphModel
        self.tasks = detector.tasks if self.finds_relations else detector.tasks[:1]
        self.register_buffer("_placement", torch.empty(0), persistent=False)

    @property
    def device(self) -> torch.device:
        return self._placement.device

    def objects(self, inputs: Batch | Nodes, task: str) -> Nodes:
        return inputs if isinstance(inputs, Nodes) else self.detector(inputs, [task])[task]

    def with_masks(self, prediction: Prediction, nodes: Nodes) -> Prediction:
        return prediction._replace(masks=self.detector.masks(nodes, prediction.labels))

    def forward(self, inputs: Batch | Nodes, task: str = "sgdet") -> Any:
        nodes = self.objects(inputs, task)
        labels, scores = nodes.best_labels()
        relations = labels.new_zeros(len(labels), 0, 3), scores[:, :0]
        objects = nodes.boxes, labels, scores.where(nodes.valid, -1)
        return self.with_masks(Prediction(*objects, *relations), nodes)


class FrequencyBaseline(SceneGraphModel):
    """Scores every pair by the training split's counts alone. The arguments are `GraphRCNN`'s."""

    def __init__(self, *, priors: Priors, detector: Detector, ranking: Ranking) -> None:
        super().__init__(priors=priors, detector=detector)
        self.table, self.ranking = FrequencyBias(priors), ranking

    def forward(self, inputs: Batch | Nodes, task: str = "sgdet") -> Prediction:
        nodes = self.objects(inputs, task)
        with full_precision(self.device):
            pairs, valid = AllPairs().propose(None, nodes)
            predicates = self.table(nodes.best_labels()[0], pairs)
            predicates[..., -1] = -torch.inf  # the table counts only related pairs
            logits = Logits(nodes.probabilities.clamp(min=1e-30).log(), predicates)
            prediction = self.ranking(nodes, pairs, valid, logits)
        return self.with_masks(prediction, nodes)
