"""From a photo to its scene graph, with the shipped model or any checkpoint.

Only an R-CNN loads Detectron2.
"""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from sgg.checkpoint import Checkpoint
from sgg.core import Extras, GraphSet, InputError, SceneGraph, Vocabulary
from sgg.core.files import StrPath
from sgg.core.graph import NO_SCORE
from sgg.core.images import as_photo, load_photo
from sgg.core.validation import validate
from sgg.core.vocabulary import NO_LABEL
from sgg.data.samples import (
    graph_of,
    in_photo,
    placed,
    require_usable_boxes,
    sample_of,
    short_scores,
)
from sgg.deploy.devices import choose_device
from sgg.deploy.speed import FastModel
from sgg.inference import DEFAULT_DETECTOR, DEFAULT_WEIGHTS
from sgg.inference.doubts import Doubts
from sgg.inference.other_detectors import load_detector, threshold
from sgg.inference.rivals import Rivals
from sgg.modeling.build import label_ids, load_model
from sgg.modeling.structures import Prediction, Sample

Photo = StrPath | Image.Image | np.ndarray
NOTHING = SceneGraph(Vocabulary(), np.empty((0, 4)), np.empty(0, int), np.empty((0, 3), int))


class Predictor:
    """`Predictor.load()("photo.jpg")` is a SceneGraph; its `confident()` is the part to show.

    Args:
        checkpoint: any scene-graph model.
        detector: finds the objects in place of the model's own detector, or of DETR if it has none.
            It is a transformers model on the hub or in a folder, a checkpoint of an R-CNN, or a
            Detectron2 config or weights file. It is loaded with the first photo that needs it.
        device: "auto", "cpu", "cuda" or "cuda:N".
        min_object_score: of a detection that is kept.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        detector: StrPath | None = None,
        device: str = "auto",
        min_object_score: float | None = None,
    ) -> None:
        is_number = isinstance(min_object_score, int | float | np.floating)
        if min_object_score is not None and not (is_number and 0 <= min_object_score <= 1):
            raise InputError(f"the least object score must be 0 to 1, not {min_object_score!r}")
        self._source, self._device = checkpoint.path, choose_device(device)
        self._min_score = min_object_score
        self._mixed = checkpoint.config.get("TEST.MIXED_PRECISION", True)
        self.model = load_model(checkpoint, threshold(min_object_score)).to(self._device)
        self._fast = FastModel(self.model, self._mixed)
        self.reads_pixels = self.model.detector.resize is not None
        self.finds_relations = self.model.finds_relations
        self._detector_name = detector or ("" if "sgdet" in self.model.tasks else DEFAULT_DETECTOR)
        self.unknown_labels: dict[str, None] = {}  # those met so far; they get no relations
        predicates, rules = self.model.vocabulary.predicates, checkpoint.metadata
        self._rivals = Rivals(rules["rivals"], predicates) if "rivals" in rules else None
        self._doubts = Doubts(rules["doubts"], predicates) if "doubts" in rules else None

    @classmethod
    def load(
        cls,
        weights: StrPath | None = None,
        *,
        detector: StrPath | None = None,
        device: str = "auto",
        min_object_score: float | None = None,
    ) -> "Predictor":
        """`weights` is a checkpoint's path; the default is the shipped model."""
        for name, path in ("weights", weights), ("detector", detector):
            if not isinstance(path, str | os.PathLike | None):
                raise InputError(f"`{name}` is a name or a path, not {type(path).__name__}")
        checkpoint = Checkpoint.load(Path(weights or DEFAULT_WEIGHTS).expanduser())
        return cls(checkpoint, detector, device, min_object_score)

    def __call__(self, photo: Photo | None = None, boxes: SceneGraph | None = None) -> SceneGraph:
        """`photo` is a path, a PIL image or an RGB array. `boxes` stands in for the detector."""
        if boxes is None:
            if photo is None:
                raise InputError("give a photo, or a graph as `boxes`")
            graph = self.detect_and_relate(as_photo(photo))
        elif not isinstance(boxes, SceneGraph):
            raise InputError(f"`boxes` is a SceneGraph with labels, not {type(boxes).__name__}")
        else:
            require_usable_boxes(given := validate(GraphSet.of([boxes], "boxes")))
            if photo is None and (self.reads_pixels or (not boxes.width and given.has_photo(0))):
                photo = load_photo(boxes)
            graph = self.relate(boxes, None if photo is None else as_photo(photo))
        if isinstance(photo, str | os.PathLike):
            return replace(graph, image=os.path.expanduser(photo), folder=Path.cwd())
        return graph

    def detect_and_relate(self, photo: Image.Image) -> SceneGraph:
        """`photo` is upright and RGB."""
        finder, min_score = self._detector
        sample = placed(sample_of(NOTHING), photo, finder.model.detector.resize)
        found = in_photo(finder([sample], ["sgdet"])["sgdet"][0], sample, photo.size)
        # Soft NMS and the head change scores after the detector's own threshold.
        found, names = found.select(found.scores >= min_score), finder.model.vocabulary
        if finder is not self._fast:
            labels = [names.objects[label] for label in found.labels]
            objects = replace(
                sample, size=photo.size, boxes=found.boxes.float(), scores=found.scores
            )
            related = self._relate(replace(objects, image=None), labels, photo, min_score)
            found = found._replace(
                relations=related.relations, relation_scores=related.relation_scores
            )
            names = replace(names, predicates=self.model.vocabulary.predicates)
        return graph_of(
            found, replace(NOTHING, vocabulary=names, width=photo.width, height=photo.height)
        )

    def relate(self, objects: SceneGraph, photo: Image.Image | None) -> SceneGraph:
        """The same objects, with predicted relations in place of any that they had."""
        if photo is not None:
            if all(stated := (objects.width, objects.height)) and stated != photo.size:
                raise InputError(
                    f"the upright photo is {photo.width} x {photo.height}, "
                    f"but its graph says {objects.width} x {objects.height}"
                )
            objects = replace(objects, width=photo.width, height=photo.height)
        if NO_LABEL in objects.label_names():
            objects = self._labelled(objects, photo)
        scores = torch.tensor(np.where(objects.scores == NO_SCORE, 1, objects.scores)).float()
        related = self._relate(
            replace(sample_of(objects), scores=scores), objects.label_names(), photo
        )
        return replace(
            objects,
            vocabulary=replace(objects.vocabulary, predicates=self.model.vocabulary.predicates),
            relations=related.relations.numpy(),
            relation_scores=short_scores(related.relation_scores),
            extras=Extras(objects.extras.graph, objects.extras.objects),
        )

    def _labelled(self, objects: SceneGraph, photo: Image.Image | None) -> SceneGraph:
        """Boxes from a class-agnostic detector get their labels as in SGCls."""
        if photo is None or "sgcls" not in self.model.tasks:
            raise InputError(
                f"{self._source}: cannot label boxes; give each a `label`, or use an R-CNN"
            )
        sample = placed(sample_of(objects), photo, self.model.detector.resize)
        (found,) = self._fast([sample], ["sgcls"])["sgcls"]
        given = torch.tensor(np.where(objects.scores == NO_SCORE, 1, objects.scores))
        return replace(
            objects,
            vocabulary=self.model.vocabulary,
            labels=found.labels.numpy(),
            scores=short_scores(found.scores * given),
            relations=NOTHING.relations,
            relation_scores=NOTHING.relation_scores,
        )

    def _relate(
        self,
        sample: Sample,
        names: list[str],
        photo: Image.Image | None,
        detected_above: float | None = None,
    ) -> Prediction:
        """`detected_above` is the least score of the detector that found them, if one did."""
        if not self.finds_relations:
            raise InputError(f"{self._source}: holds only a detector, so it cannot relate boxes")
        labels = label_ids(self.model, names)
        self.unknown_labels |= dict.fromkeys(names[row] for row in np.flatnonzero(labels < 0))
        rows = (labels >= 0).nonzero()[:, 0]
        known = replace(
            sample, boxes=sample.boxes[rows], labels=labels[rows], scores=sample.scores[rows]
        )
        (related,) = self._fast([placed(known, photo, self.model.detector.resize)], ["predcls"])[
            "predcls"
        ]
        if self._doubts and detected_above is not None and len(related.relations):
            related = self._doubts(related, sample.size[0] * sample.size[1], detected_above)
        related = self._rivals(related) if self._rivals else related
        return related._replace(
            relations=torch.cat([rows[related.relations[:, :2]], related.relations[:, 2:]], 1)
        )

    @cached_property
    def _detector(self) -> tuple[FastModel, float]:
        """The model that finds the objects, and the least score of those that are kept."""
        if not (name := os.fspath(self._detector_name)):
            return self._fast, self._min_score or 0
        detector, min_score = load_detector(name, self._min_score)
        found, known = detector.vocabulary.objects, self.model.vocabulary.objects
        if (label_ids(self.model, list(found)) < 0).all():
            raise InputError(
                f"{self._source}: knows none of the labels that {name} finds, only "
                f"{', '.join(known[:3])}, ...; give it boxes, or another detector"
            )
        return FastModel(detector.to(self._device), self._mixed), min_score
