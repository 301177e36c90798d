"""From a photo to its scene graph, with the shipped model or any checkpoint.

Only an R-CNN loads Detectron2.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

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
from sgg.inference.adapting import ask_for, checked_names, look_for, without_pixels
from sgg.inference.other_detectors import load_detector, threshold
from sgg.inference.showing import Showing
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
        objects: names for the default model to look for, in place of its own.
        predicates: phrases to score in place of the model's own, if it reads them as text.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        detector: StrPath | None = None,
        device: str = "auto",
        min_object_score: float | None = None,
        objects: Sequence[str] | None = None,
        predicates: Sequence[str] | None = None,
    ) -> None:
        if not isinstance(checkpoint, Checkpoint):
            raise InputError("Predictor takes a Checkpoint; for a path, use Predictor.load(path)")
        is_number = isinstance(min_object_score, int | float | np.floating)
        if min_object_score is not None and not (is_number and 0 <= min_object_score <= 1):
            raise InputError(f"the least object score must be 0 to 1, not {min_object_score!r}")
        self._checkpoint, self._source = checkpoint, checkpoint.path
        self._device, self._min_score = choose_device(device), min_object_score
        self._objects = checked_names(objects, "objects")
        self._predicates = checked_names(predicates, "predicates")
        config, metadata = checkpoint.config, checkpoint.metadata
        if self._objects and (detector or config.get("MODEL.DETECTOR.NAME") != "everyday"):
            raise InputError(f"{detector or self._source}: finds only the objects that it knows")
        if self._predicates and not config.get("MODEL.RELATION.TEXT.PREDICATES"):
            raise InputError(f"{self._source}: scores only the predicates that it was trained on")
        self._mixed = config.get("TEST.MIXED_PRECISION", True)
        self._showing = Showing(**metadata["showing"]) if "showing" in metadata else None
        if self._showing and (self._objects or self._predicates):
            # Its bar was set for its own words, and hardly an edge between others reaches that.
            self._showing = replace(self._showing, least_first_chance=0.5)
        # Such a model's detector is large, and is loaded only for a photo that it is to look at.
        is_optional = metadata.get("pixels_are_optional", False)
        self._fast = self._load(without_pixels(checkpoint) if is_optional else checkpoint)
        self._can_look = is_optional and not detector
        self.model = self._fast.model
        self.needs_photos = self.model.detector.resize is not None
        self.finds_relations = self.model.finds_relations
        detects = self._can_look or "sgdet" in self.model.tasks
        self._detector_name = detector or ("" if detects else DEFAULT_DETECTOR)
        self.unknown_labels: dict[str, None] = {}  # those met so far; they get no relations

    @classmethod
    def load(
        cls,
        weights: StrPath | None = None,
        *,
        detector: StrPath | None = None,
        device: str = "auto",
        min_object_score: float | None = None,
        objects: Sequence[str] | None = None,
        predicates: Sequence[str] | None = None,
    ) -> "Predictor":
        """`weights` is a checkpoint's path; the default is the shipped model."""
        for name, path in ("weights", weights), ("detector", detector):
            if not isinstance(path, str | os.PathLike | None):
                raise InputError(f"`{name}` is a name or a path, not {type(path).__name__}")
        checkpoint = Checkpoint.load(Path(weights or DEFAULT_WEIGHTS).expanduser())
        return cls(checkpoint, detector, device, min_object_score, objects, predicates)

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
            helps = (self._can_look or not boxes.width) and given.has_photo(0)
            if photo is None and (self.needs_photos or helps):
                photo = load_photo(boxes)
            graph = self.relate(boxes, None if photo is None else as_photo(photo))
        if isinstance(photo, str | os.PathLike):
            return replace(graph, image=os.path.expanduser(photo), folder=Path.cwd())
        return graph

    def detect_and_relate(self, photo: Image.Image) -> SceneGraph:
        """`photo` is upright and RGB."""
        finder, min_score = self._detector
        sample = placed(sample_of(NOTHING), photo, finder.model.detector.resize)
        (found,) = finder([sample], ["sgdet"])["sgdet"]
        # Soft NMS and the head change scores after the detector's own threshold.
        found, names = found.select(found.scores >= min_score), finder.model.vocabulary
        if not self._detector_name:
            found = self._shown(found, sample, finder.model, are_given=False)
            if self._showing and not self._objects:
                found = self._showing.uncluttered(found)
        found = in_photo(found, sample, photo.size)
        if self._detector_name:
            labels = [names.objects[label] for label in found.labels]
            objects = replace(
                sample, size=photo.size, boxes=found.boxes.float(), scores=found.scores
            )
            related = self._relate(replace(objects, image=None), labels, photo)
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
        fast = self._model_for(photo)
        if photo is None or "sgcls" not in fast.model.tasks:
            cause = " without their photo" if self._can_look or self.needs_photos else ""
            raise InputError(f"{self._source}: cannot label boxes{cause}; give each a `label`")
        sample = placed(sample_of(objects), photo, fast.model.detector.resize)
        (found,) = fast([sample], ["sgcls"])["sgcls"]
        given = torch.tensor(np.where(objects.scores == NO_SCORE, 1, objects.scores))
        return replace(
            objects,
            vocabulary=fast.model.vocabulary,
            labels=found.labels.numpy(),
            scores=short_scores(found.scores * given),
            relations=NOTHING.relations,
            relation_scores=NOTHING.relation_scores,
        )

    def _relate(self, sample: Sample, names: list[str], photo: Image.Image | None) -> Prediction:
        if not self.finds_relations:
            raise InputError(f"{self._source}: holds only a detector, so it cannot relate boxes")
        fast = self._model_for(photo)
        labels = label_ids(fast.model, names)
        self.unknown_labels |= dict.fromkeys(names[row] for row in np.flatnonzero(labels < 0))
        rows = (labels >= 0).nonzero()[:, 0]
        known = replace(
            sample, boxes=sample.boxes[rows], labels=labels[rows], scores=sample.scores[rows]
        )
        known = placed(known, photo, fast.model.detector.resize)
        (related,) = fast([known], ["predcls"])["predcls"]
        related = self._shown(related, known, fast.model, are_given=True)
        return related._replace(
            relations=torch.cat([rows[related.relations[:, :2]], related.relations[:, 2:]], 1)
        )

    def _shown(self, found: Prediction, sample: Sample, model: Any, are_given: bool) -> Prediction:
        if self._showing is None:
            return found
        names, predicates = model.label_embedding.vectors, model.head.predicate_classifier.scored
        return self._showing(found, sample.size, (names.cpu(), predicates.cpu()), are_given)

    def _load(self, checkpoint: Checkpoint) -> FastModel:
        model = load_model(checkpoint, threshold(self._min_score))
        if self._objects and "sgdet" in model.tasks:
            look_for(model, self._objects)
        if self._predicates:
            ask_for(model, self._predicates)
        return FastModel(model.to(self._device), self._mixed)

    def _model_for(self, photo: Image.Image | None) -> FastModel:
        return self._seeing if self._can_look and photo is not None else self._fast

    @cached_property
    def _seeing(self) -> FastModel:
        return self._load(self._checkpoint) if self._can_look else self._fast

    @cached_property
    def _detector(self) -> tuple[FastModel, float]:
        """The model that finds the objects, and the least score of those that are kept."""
        if not (name := os.fspath(self._detector_name)):
            return self._seeing, self._min_score or 0
        detector, min_score = load_detector(name, self._min_score)
        found, known = detector.vocabulary.objects, self.model.vocabulary.objects
        if (label_ids(self.model, list(found)) < 0).all():
            raise InputError(
                f"{self._source}: knows none of the labels that {name} finds, only "
                f"{', '.join(known[:3])}, ...; give it boxes, or another detector"
            )
        return FastModel(detector.to(self._device), self._mixed), min_score
