"""A boxes-only checkpoint, opened and applied without Detectron2."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor

from sgg.core import InputError, SceneGraph
from sgg.core.vocabulary import lookup
from sgg.modeling.boxes_model import BoxesModel
from sgg.modeling.doubts import Doubts
from sgg.modeling.nodes import Nodes, Result
from sgg.modeling.relation_stage import build_relations
from sgg.modeling.rivals import Rivals
from sgg.modeling.text_labels import spoken
from sgg.pipeline.box_samples import given_nodes
from sgg.pipeline.defaults import DEFAULTS, fill
from sgg.pipeline.priors import Priors
from sgg.training.checkpoint import Checkpoint


@dataclass
class _ScoredNodes(Nodes):
    """Given labels, with the confidence of whoever gave them."""

    scores: Tensor  # [b, n]

    def best_labels(self, probabilities: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return super().best_labels()[0], self.scores


class BoxesPredictor:
    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        priors = Priors.stored_in(checkpoint)
        self.vocabulary = priors.vocabulary
        try:
            cfg = fill(SimpleNamespace(), DEFAULTS | checkpoint.config, SimpleNamespace)
            self.model = BoxesModel(build_relations(cfg, self.vocabulary, priors.triplet_counts))
        except (AttributeError, LookupError, TypeError, RuntimeError) as error:
            raise InputError(f"{checkpoint.path}: its config makes no model: {error}") from error
        checkpoint.restore(self.model)
        self.model.to(device).eval()
        self.rivals = Rivals(checkpoint.metadata.get("rivals", {}), self.vocabulary.predicates)
        rules = checkpoint.metadata.get("doubts")
        self.doubts = Doubts(rules, self.vocabulary.predicates) if rules else None
        self.classes = len(self.vocabulary.objects)
        self._ids = {spoken(name): label for label, name in enumerate(self.vocabulary.objects)}

    def label_ids(self, names: list[str]) -> np.ndarray:
        """The model's own number for each name; -1 if it has none and cannot read text."""
        if (text := self.model.text_labels) is None:
            return lookup(names, self.vocabulary.objects)
        said = [spoken(name) for name in names]
        if new := [name for name in dict.fromkeys(said) if name not in self._ids]:
            text.embed(new, keep=self.classes)
            self._ids |= {name: label for label, name in enumerate(new, self.classes)}
            self.classes += len(new)
        return np.array([self._ids[name] for name in said], dtype=int)

    @torch.inference_mode()
    def relate(
        self, objects: SceneGraph, labels: np.ndarray, detected_above: float | None = None
    ) -> Result:
        """`detected_above` is the least score of the detector that found them, if one did."""
        nodes = given_nodes(objects, labels, self.classes).to(self.model.device)
        scored = _ScoredNodes(**vars(nodes), scores=nodes.boxes.new_tensor(objects.scores[None]))
        result = self.model.relations.predict(scored).per_image([nodes])[0]
        if self.doubts and detected_above is not None:
            result = self.doubts(result, objects.width * objects.height, detected_above)
        return self.rivals(result)
