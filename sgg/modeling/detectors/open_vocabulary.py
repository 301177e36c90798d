"""A zero-shot detector, prompted with a data set's own class names."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.checkpoint.weight_files import load_weight_file
from sgg.config import CfgNode
from sgg.core import GraphSet, InputError
from sgg.core.boxes import pairwise_iou
from sgg.core.vocabulary import canonical
from sgg.modeling.detectors.interface import Detector
from sgg.modeling.detectors.rescoring import Rescorer, Shortlist, survivors
from sgg.modeling.detectors.zero_shot import ABSENT, Proposals, load_zero_shot
from sgg.modeling.features.text_labels import spoken
from sgg.modeling.layers import full_precision, gather_rows
from sgg.modeling.priors import Priors
from sgg.modeling.structures import Batch, Nodes

logger = logging.getLogger(__name__)
SHIPPED_RESCORER = Path(__file__).with_name("owlvit_rescorer.pth")
OVERLAP_WEIGHT = 15.0  # the logits that a proposal gains by covering a given box exactly


def parse_synonyms(entries: Sequence[str]) -> dict[str, list[str]]:
    """Entries such as "person: man / woman", by the class's canonical name."""
    synonyms: dict[str, list[str]] = {}
    for entry in entries:
        name, _, listed = entry.partition(":")
        if not all(words := [word.strip() for word in listed.split("/")]):
            raise InputError(
                f"MODEL.DETECTOR.SYNONYMS: {entry!r} is not like 'bike: bicycle / BMX'"
            )
        synonyms.setdefault(canonical(name), []).extend(words)
    return synonyms


class OpenVocabularyDetector(Detector):
    """A detection is a box with one class, so a box may be found both as a coat and as a jacket.

    Args:
        model: a zero-shot detector on the Hugging Face hub, or its folder.
        names: the classes.
        synonyms: further names to look for, by a class's canonical name.
        labelled: whether labels are passed on as settled, with their scores apart. A relation
            stage that learnt without photos has seen no others.
        min_score: of a detection.
        nms_threshold: the IoU above which the worse of two boxes of a class is dropped.
        detections: the most in an image.
    """

    tasks = ("sgdet", "sgcls", "predcls")
    name_classes: Tensor  # [q] the class that each of the network's names stands for
    class_offsets: Tensor  # [c]

    def __init__(
        self,
        model: str,
        names: Sequence[str],
        *,
        synonyms: Mapping[str, Sequence[str]] | None = None,
        labelled: bool = False,
        min_score: float = 0.0,
        nms_threshold: float = 0.5,
        detections: int = 64,
    ) -> None:
        super().__init__(len(names))
        prompts = list(enumerate(map(spoken, names)))
        for label, name in enumerate(names):
            prompts += [(label, word) for word in (synonyms or {}).get(canonical(name), ())]
        self.zero_shot = load_zero_shot(model, [word for _, word in prompts])
        _, wordings, name_dim = self.zero_shot.name_vectors.shape
        self.feature_dim = self.context_dim = self.zero_shot.dim
        self.rescorer = Rescorer(token_dim=self.feature_dim, name_dim=name_dim, wordings=wordings)
        self.register_buffer("name_classes", torch.tensor([label for label, _ in prompts]))
        self.register_buffer("class_offsets", torch.zeros(len(names)))
        self.resize, self.labelled, self.detections = self.zero_shot.resize, labelled, detections
        self.min_score, self.nms_threshold = min_score, nms_threshold

    @classmethod
    def from_config(cls, cfg: CfgNode, priors: Priors) -> Self:
        return cls(
            cfg.MODEL.DETECTOR.MODEL,
            priors.vocabulary.objects,
            synonyms=parse_synonyms(cfg.MODEL.DETECTOR.SYNONYMS),
            labelled=cfg.MODEL.TRAINING == "boxes",
            min_score=cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST,
            nms_threshold=cfg.MODEL.ROI_HEADS.NMS_THRESH_TEST,
            detections=cfg.TEST.DETECTIONS_PER_IMAGE,
        )

    def initialise(self, cfg: CfgNode, graphs: GraphSet) -> None:
        self.zero_shot.embed_names()
        self._load_rescorer(cfg.MODEL.DETECTOR.RESCORER)
        counts = torch.tensor(graphs.labels).bincount(minlength=self.classes)
        vectors = self.zero_shot.name_vectors[: self.classes, 0]
        self.class_offsets = self.rescorer.class_offsets((counts + 0.5) / len(graphs), vectors)

    def _load_rescorer(self, name: str) -> None:
        stored = load_weight_file(path := Path(name or SHIPPED_RESCORER).expanduser())
        checksum = stored.pop("checksum", None)
        is_known = (
            isinstance(checksum, Tensor) and stored.keys() == self.rescorer.state_dict().keys()
        )
        if is_known and self.zero_shot.has_checksum(checksum):
            self.rescorer.load_state_dict(stored)
        elif name:
            raise InputError(f"{path}: not a rescorer that was trained for this detector")
        else:
            logger.info("Detections are not rescored: the shipped rescorer is for another model")

    def backbones(self) -> list[tuple[nn.Module, bool]]:
        return self.zero_shot.backbones()

    def encode(self, batch: Batch) -> tuple[Proposals, Tensor]:
        """The proposals, and the images' sizes."""
        return self.by_class(self.zero_shot(batch.images)), batch.sizes

    def by_class(self, found: Proposals) -> Proposals:
        """With each class's best logit among its names."""
        classes = self.name_classes[:, None].expand_as(found.logits)
        own_names = found.logits[:, :, : len(self.class_offsets)]
        logits = own_names.scatter_reduce(2, classes, found.logits, "amax")
        return found._replace(logits=logits)

    def detect(self, features: tuple[Proposals, Tensor]) -> Nodes:
        found, sizes = features
        with full_precision(sizes.device):
            shortlist = Shortlist.of(found)
            appearance = gather_rows(self.rescorer.appearance(found.tokens), shortlist.rows)
            logits = self.rescorer(shortlist, appearance) + self.class_offsets[:, None]
            kept = survivors(shortlist.boxes, logits, self.nms_threshold)
            kept &= shortlist.logits[..., 0] > ABSENT
        scores = logits.sigmoid().where(kept, -1).flatten(1)
        scores, best = scores.topk(min(self.detections, scores.shape[1]))
        rows, labels = shortlist.rows.flatten(1).gather(1, best), best // logits.shape[2]
        boxes = gather_rows(found.boxes, rows) * sizes.repeat(1, 2)[:, None]
        nodes = Nodes.from_boxes(boxes, sizes, self.classes, valid=scores >= self.min_score)
        nodes = replace(nodes, features=gather_rows(found.tokens, rows), context=found.context)
        nodes, scores = nodes.with_labels(labels, scores.relu()), scores.relu()[..., None]
        if self.labelled:
            return nodes
        probabilities = torch.cat([nodes.candidates * scores, 1 - scores], dim=-1)
        return replace(nodes, probabilities=probabilities, labelled=False)

    def describe(self, features: tuple[Proposals, Tensor], nodes: Nodes) -> Nodes:
        """A given box is read from the proposals that overlap it well and score well."""
        found, sizes = features
        with full_precision(sizes.device):
            boxes = nodes.boxes / sizes.repeat(1, 2)[:, None]
            nearness = (OVERLAP_WEIGHT * pairwise_iou(boxes, found.boxes)).exp()  # [b, n, t]
            scores = found.logits[..., 0].sigmoid()
            weights = F.normalize(nearness * scores.amax(dim=2)[:, None], p=1, dim=-1)
            evidence = (nearness @ scores.square()) * self.class_offsets.exp()
            unsought = self.classes - len(self.class_offsets)  # names that only given boxes have
            probabilities = F.pad(F.normalize(evidence, p=1, dim=-1), (0, unsought + 1))
            nodes = replace(nodes, features=weights @ found.tokens, context=found.context)
        nodes = replace(nodes, probabilities=probabilities)
        return nodes.with_labels(*nodes.best_labels()) if self.labelled else nodes
