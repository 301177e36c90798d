"""The default model's detector: one name for each thing, and the chance that it is right."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.config import CfgNode
from sgg.core import GraphSet
from sgg.core.boxes import area, intersection, pairwise_iou
from sgg.modeling.detectors.open_vocabulary import OpenVocabularyDetector
from sgg.modeling.detectors.rescoring import survivors
from sgg.modeling.detectors.zero_shot import ABSENT, Proposals
from sgg.modeling.features.text_labels import spoken
from sgg.modeling.layers import full_precision, gather_rows
from sgg.modeling.structures import Nodes

CANDIDATES = 160
DOUBLE_IOU = 0.7  # boxes that overlap more are one thing, whatever their names
MEASURES = 11


class Candidates(NamedTuple):
    """Each image's m best boxes, each with its likeliest name."""

    boxes: Tensor  # [b, m, 4] as fractions of the image
    labels: Tensor  # [b, m]
    valid: Tensor  # [b, m] False for the worse of two overlapping boxes of a class
    evidence: Tensor  # [b, m, MEASURES + dim]: the zero-shot logit, other measures, the token


class EverydayDetector(OpenVocabularyDetector):
    """Takes `OpenVocabularyDetector`'s arguments. It suits hundreds of names, which then compete.

    A score is a logistic regression on the box's evidence, plus its name's bias. Until
    tools/default_model has fitted that, it is the zero-shot network's own.
    """

    name_biases: Tensor  # [c]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        del self.rescorer
        self.truth = nn.Linear(MEASURES + self.feature_dim, 1)
        nn.init.eye_(self.truth.weight)
        nn.init.zeros_(self.truth.bias)
        self.register_buffer("name_biases", torch.zeros(self.classes))

    def initialise(self, cfg: CfgNode, graphs: GraphSet) -> None:
        self.zero_shot.embed_names()

    def look_for(self, names: Sequence[str]) -> None:
        """Makes `names` the classes. One that it knew keeps its bias, and its synonyms too."""
        names, words = list(map(spoken, names)), self.zero_shot.names
        old = dict(zip(words, self.name_classes.tolist(), strict=True))
        prompts = list(enumerate(names))
        prompts += [
            (names.index(words[label]), word)
            for word, label in old.items()
            if words[label] in names and word not in names
        ]
        rows = self.name_classes.new_tensor([old.get(name, -1) for name in names])
        # A rare name is marked down for being rare, but whoever asks for one expects it.
        self.name_biases = F.pad(self.name_biases, (0, 1))[rows].relu()
        self.class_offsets = torch.zeros_like(self.name_biases)
        self.name_classes = rows.new_tensor([label for label, _ in prompts])
        self.classes, self.zero_shot.names = len(names), [word for _, word in prompts]
        self.zero_shot.embed_names()

    def candidates(self, found: Proposals) -> Candidates:
        logits = found.logits[..., 0].where(area(found.boxes)[..., None] > 0, ABSENT)
        # With a floor for the second, in case there is one name only.
        two, labels = F.pad(logits + self.class_offsets, (0, 1), value=ABSENT - 9).topk(2)
        rows = two[..., 0].topk(min(CANDIDATES, logits.shape[1])).indices
        boxes, labels, two = (gather_rows(x, rows) for x in (found.boxes, labels[..., 0], two))
        own = two[..., 0] - self.class_offsets[labels]
        apart = boxes + 2 * labels[..., None]  # so that only boxes of one class overlap
        valid = survivors(apart, own, self.nms_threshold)
        better = valid[:, None, :] & (own[:, None, :] > own[..., None])  # [b, own, other]
        same_class = valid[:, None, :] & (labels[:, None, :] == labels[..., None])
        alike = better & same_class
        votes = (gather_rows(logits.mT, labels) - own[..., None]).exp()  # of every proposal
        inside = intersection(boxes[:, :, None], boxes[:, None]) / area(boxes)[..., None].clamp(
            1e-9
        )
        measures = [
            own,
            own.mean(dim=1, keepdim=True).expand_as(own),  # all run low in some photos
            (two[..., 0] - two[..., 1]).clamp(max=2),
            ((own[:, None, :] - own[..., None]) * alike).amax(dim=2),
            (inside * alike).amax(dim=2),  # a piece of a better box,
            (inside.mT * alike).amax(dim=2),  # or a group around one
            (pairwise_iou(boxes, boxes) * better).amax(dim=2),
            area(boxes).clamp(min=1e-5).log(),
            area(boxes),  # the whole photo is easily taken for a "picture"
            same_class.sum(dim=2).clamp(min=1).log(),
            (votes * pairwise_iou(boxes, found.boxes) ** 3).sum(dim=2).clamp(min=1).log(),
        ]
        tokens = F.normalize(gather_rows(found.tokens, rows), dim=-1)
        return Candidates(boxes, labels, valid, torch.cat([torch.stack(measures, -1), tokens], -1))

    def detect(self, features: tuple[Proposals, Tensor]) -> Nodes:
        found, sizes = features
        with full_precision(sizes.device):
            boxes, labels, valid, evidence = self.candidates(found)
            scores = (self.truth(evidence)[..., 0] + self.name_biases[labels]).sigmoid()
            valid &= survivors(boxes, scores * valid, DOUBLE_IOU)
        scores, rows = scores.where(valid, -1).topk(min(self.detections, scores.shape[1]))
        boxes = gather_rows(boxes, rows) * sizes.repeat(1, 2)[:, None]
        blank = Nodes.from_boxes(boxes, sizes, self.classes, valid=scores >= self.min_score)
        # The relation stage learnt from given boxes, so it reads these in the same way.
        nodes = replace(self.describe(features, blank), probabilities=blank.probabilities)
        return nodes.with_labels(labels.gather(1, rows), scores.relu())
