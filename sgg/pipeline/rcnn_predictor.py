"""An R-CNN checkpoint of ours, or one of Detectron2's COCO models, applied to single photos."""

import warnings
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data.datasets.builtin_meta import COCO_CATEGORIES
from PIL import Image

from sgg.core import InputError, SceneGraph, Vocabulary
from sgg.core.vocabulary import lookup
from sgg.modeling.meta_arch import GraphRCNN, Sample
from sgg.modeling.nodes import Result
from sgg.modeling.pretrained import load_trained
from sgg.pipeline.config import scene_graph_config, stored_config
from sgg.pipeline.models import build_model, restore_model
from sgg.pipeline.priors import Priors
from sgg.pipeline.results import result_graph
from sgg.pipeline.samples import make_sample
from sgg.training.checkpoint import Checkpoint

warnings.filterwarnings("ignore", message="torch.meshgrid|pkg_resources")  # Detectron2's
COCO = Vocabulary(tuple(kind["name"] for kind in COCO_CATEGORIES if kind["isthing"]))


class RCNNPredictor:
    def __init__(
        self, cfg: CfgNode, model: GraphRCNN, vocabulary: Vocabulary, min_score: float
    ) -> None:
        self.cfg, self.vocabulary, self.min_score = cfg, vocabulary, min_score
        self.model = model.for_inference(cfg.TEST.MIXED_PRECISION)

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, device: torch.device, min_score: float | None
    ) -> "RCNNPredictor":
        vocabulary, cfg = Priors.stored_in(checkpoint).vocabulary, stored_config(checkpoint)
        model = restore_model(_adapted(cfg, device, min_score), checkpoint)
        assert isinstance(model, GraphRCNN)
        return cls(cfg, model, vocabulary, min_score or 0)

    @classmethod
    def from_coco_config(cls, name: str, device: torch.device, min_score: float) -> "RCNNPredictor":
        """A file whose MODEL.WEIGHTS are trained, or a name in Detectron2's model zoo."""
        path, overrides = Path(name).expanduser(), [("MODEL.TRAINING", "detector")]
        if not path.exists():
            path = Path(str(files("detectron2")), "model_zoo/configs", name)
            overrides.append(("MODEL.WEIGHTS", _zoo_weights(name)))
        cfg = _adapted(scene_graph_config(path, overrides), device, min_score)
        if not cfg.MODEL.WEIGHTS or len(COCO.objects) != cfg.MODEL.ROI_HEADS.NUM_CLASSES:
            raise InputError(f"{name}: needs MODEL.WEIGHTS that were trained on COCO's 80 classes")
        model = build_model(cfg, Priors(COCO, torch.empty(0, 4)))
        assert isinstance(model, GraphRCNN)
        load_trained(model.detector, cfg.MODEL.WEIGHTS)
        return cls(cfg, model, COCO, min_score)

    def __call__(self, photo: Image.Image) -> SceneGraph:
        nothing = SceneGraph(self.vocabulary, np.empty(0), np.empty(0), np.empty(0))
        sample, result = self._run("sgdet", nothing, photo)
        graph = result_graph("sgdet", result, nothing, sample, photo.size)
        # Soft NMS and the head change scores after the detector's own threshold.
        sure = np.flatnonzero(graph.scores >= self.min_score)
        return graph.subgraph(sure, np.arange(len(graph.relations)))

    def label_ids(self, names: list[str]) -> np.ndarray:
        return lookup(names, self.vocabulary.objects)

    def relate(self, objects: SceneGraph, labels: np.ndarray, photo: Image.Image | None) -> Result:
        assert photo is not None
        given = replace(objects)
        given.labels = labels
        result = self._run("predcls", given, photo)[1]
        return result.rescored(torch.from_numpy(objects.scores)[result.relations[:, :2]].prod(1))

    def _run(self, task: str, objects: SceneGraph, photo: Image.Image) -> tuple[Sample, Result]:
        sides = self.cfg.INPUT.MIN_SIZE_TEST, self.cfg.INPUT.MAX_SIZE_TEST
        sample = make_sample(self.cfg, objects, photo, *sides)
        return sample, self.model.predict([sample], [task])[task][0]


def _adapted(cfg: CfgNode, device: torch.device, min_score: float | None) -> CfgNode:
    cfg.MODEL.DEVICE = str(device)
    if min_score is not None:
        cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST = min_score
    return cfg


def _zoo_weights(name: str) -> str:
    from detectron2.model_zoo import get_checkpoint_url

    try:
        return get_checkpoint_url(name)
    except RuntimeError as error:
        raise InputError(
            f"{name}: no such file, nor a model of Detectron2's zoo "
            "such as COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml"
        ) from error
