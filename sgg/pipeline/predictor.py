"""From a photo to its scene graph, with the shipped model or any checkpoint.

Importing this loads no torch, and only an R-CNN loads Detectron2.
"""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from sgg.core import Extras, GraphSet, InputError, SceneGraph
from sgg.core.files import StrPath
from sgg.core.graph import NO_SCORE
from sgg.core.images import as_photo, load_photo
from sgg.core.validation import box_format_problems, flagged_rows, refuse_any, validate

if TYPE_CHECKING:
    from sgg.modeling.hub_detector import HubDetector
    from sgg.pipeline.rcnn_predictor import RCNNPredictor
    from sgg.training.checkpoint import Checkpoint

DEFAULT_WEIGHTS = Path(__file__).with_name("default_model.pth")
DEFAULT_DETECTOR = "facebook/detr-resnet-50"
Photo = StrPath | Image.Image | np.ndarray


class Predictor:
    """`Predictor.load()("photo.jpg")` is a SceneGraph; its `confident()` is the part to show."""

    def __init__(
        self,
        checkpoint: "Checkpoint",
        detector: StrPath | None = None,
        device: str = "auto",
        min_object_score: float | None = None,
    ) -> None:
        from sgg.pipeline.boxes_predictor import BoxesPredictor
        from sgg.training.distributed import choose_device

        if min_object_score is not None and not 0 <= min_object_score <= 1:
            raise InputError(f"the least object score must be 0 to 1, not {min_object_score}")
        self._source, self._device = checkpoint.path, choose_device(device)
        self._detector_name = os.fspath(detector or DEFAULT_DETECTOR)
        self._min_score = min_object_score
        training = checkpoint.config.get("MODEL.TRAINING")
        self.reads_pixels, self.finds_relations = training != "boxes", training != "detector"
        self.unknown_labels: dict[str, None] = {}  # those met so far; they get no relations
        self._model: BoxesPredictor | RCNNPredictor
        if not self.reads_pixels:
            self._model = BoxesPredictor(checkpoint, self._device)
        elif detector:
            raise InputError(f"{checkpoint.path}: has its own detector, and can use no other")
        else:
            self._model = self._rcnn(checkpoint, min_object_score)

    @classmethod
    def load(
        cls,
        weights: StrPath | None = None,
        *,
        detector: StrPath | None = None,
        device: str = "auto",
        min_object_score: float | None = None,
    ) -> "Predictor":
        """`weights` is any checkpoint; one that reads only boxes gets them from `detector`.

        That is a transformers model on the hub or in a folder, a Detectron2 COCO config, or an
        R-CNN checkpoint. It is loaded with the first photo that needs it.
        """
        from sgg.training.checkpoint import Checkpoint

        checkpoint = Checkpoint.load(Path(weights or DEFAULT_WEIGHTS).expanduser())
        return cls(checkpoint, detector, device, min_object_score)

    def __call__(self, photo: Photo | None = None, boxes: SceneGraph | None = None) -> SceneGraph:
        """`photo` is a path, a PIL image or an RGB array. `boxes` stands in for the detector."""
        if boxes is not None:
            require_usable_boxes(given := validate(GraphSet.of([boxes], "boxes")))
            if photo is None and (self.reads_pixels or (not boxes.width and given.has_photo(0))):
                photo = load_photo(boxes)
        elif photo is None:
            raise InputError("give a photo, or a graph as `boxes`")
        picture = None if photo is None else as_photo(photo)
        if boxes is None:
            assert picture is not None
            graph = self.detect_and_relate(picture)
        else:
            graph = self.relate(boxes, picture)
        if isinstance(photo, str | os.PathLike):
            path = os.path.expanduser(photo)
            return replace(graph, image=path, folder=Path.cwd())
        return graph

    def detect_and_relate(self, photo: Image.Image) -> SceneGraph:
        """`photo` is upright and RGB."""
        if self.reads_pixels:
            assert callable(self._model)
            return self._model(photo)
        return self.relate(self._detector(photo), photo, self._detector.min_score)

    def relate(
        self, objects: SceneGraph, photo: Image.Image | None, detected_above: float | None = None
    ) -> SceneGraph:
        """The same objects, with predicted relations in place of any that they had.

        `detected_above` is the least score of the detector that found them, if one did.
        """
        from sgg.pipeline.boxes_predictor import BoxesPredictor
        from sgg.pipeline.results import short_scores

        if not self.finds_relations:
            raise InputError(f"{self._source}: holds only a detector, so it cannot relate boxes")
        if photo is not None:
            stated = objects.width, objects.height
            if all(stated) and stated != photo.size:
                raise InputError(
                    f"the upright photo is {photo.width} x {photo.height}, "
                    f"but its graph says {objects.width} x {objects.height}"
                )
            objects = replace(objects, width=photo.width, height=photo.height)
        names = objects.label_names()
        labels = self._model.label_ids(names)
        self.unknown_labels |= dict.fromkeys(names[row] for row in np.flatnonzero(labels < 0))
        rows = np.flatnonzero(labels >= 0)
        relations, scores = np.empty((0, 3), dtype=int), np.empty(0)
        if len(rows) > 1:
            known = objects.subgraph(rows, np.arange(0))
            known.scores = np.where(known.scores == NO_SCORE, 1.0, known.scores)
            if isinstance(self._model, BoxesPredictor):
                result = self._model.relate(known, labels[rows], detected_above)
            else:
                result = self._model.relate(known, labels[rows], photo)
            relations, scores = result.relations.numpy(), short_scores(result.relation_scores)
        return replace(
            objects,
            vocabulary=replace(objects.vocabulary, predicates=self._model.vocabulary.predicates),
            relations=np.column_stack([rows[relations[:, :2]], relations[:, 2]]),
            relation_scores=scores,
            extras=Extras(objects.extras.graph, objects.extras.objects),
        )

    @cached_property
    def _detector(self) -> "HubDetector | RCNNPredictor":
        from sgg.pipeline.boxes_predictor import BoxesPredictor
        from sgg.training.checkpoint import Checkpoint

        name, suffix = self._detector_name, Path(self._detector_name).suffix.lower()
        min_score = 0.5 if self._min_score is None else self._min_score
        detector: HubDetector | RCNNPredictor
        if suffix in (".yaml", ".yml"):
            detector = _rcnn_class(name).from_coco_config(name, self._device, min_score)
        elif suffix == ".pth" or Path(name).expanduser().is_file():
            checkpoint = Checkpoint.load(Path(name).expanduser())
            if checkpoint.config.get("MODEL.TRAINING") == "boxes":
                raise InputError(f"{name}: holds no detector")
            detector = self._rcnn(checkpoint, min_score)
        else:
            from sgg.modeling import hub_detector

            detector = hub_detector.HubDetector(name, self._device, self._min_score)
        assert isinstance(self._model, BoxesPredictor)
        found, known = detector.vocabulary.objects, self._model.vocabulary.objects
        if self._model.model.text_labels is None and (self._model.label_ids([*found]) < 0).all():
            raise InputError(
                f"{self._source}: knows none of the labels that {name} finds, only "
                f"{', '.join(known[:3])}, ...; give it boxes, or another detector"
            )
        return detector

    def _rcnn(self, checkpoint: "Checkpoint", min_score: float | None) -> "RCNNPredictor":
        from sgg.pipeline.priors import Priors

        Priors.stored_in(checkpoint)  # refuses another kind of model, even without Detectron2
        return _rcnn_class(checkpoint.path).from_checkpoint(checkpoint, self._device, min_score)


def require_usable_boxes(graphs: GraphSet) -> None:
    from sgg.pipeline.box_samples import require_few_objects

    refuse_any(box_format_problems(graphs))
    require_few_objects(graphs)
    scores = graphs.scores
    outside = (scores != NO_SCORE) & ((scores < 0) | (scores > 1))
    for place, row in flagged_rows(graphs, "object", outside):
        raise InputError(f"{place}: the score must be from 0 to 1, not {scores[row]:g}")


def _rcnn_class(source: object) -> type["RCNNPredictor"]:
    try:
        from sgg.pipeline.rcnn_predictor import RCNNPredictor
    except ModuleNotFoundError as error:
        raise InputError(
            f"{source}: this model needs Detectron2 ({error}): use ./run, "
            "or `conda install -c conda-forge detectron2`"
        ) from error
    return RCNNPredictor
