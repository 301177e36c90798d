"""Where a run's first weights come from: MODEL.WEIGHTS, a frozen detector, or nothing."""

from dataclasses import replace
from pathlib import Path

from sgg.checkpoint import Checkpoint
from sgg.checkpoint.weight_files import local_copy
from sgg.config import CfgNode
from sgg.core import GraphSet, InputError, Vocabulary
from sgg.engine.warm_start import warm_start
from sgg.modeling import Priors
from sgg.modeling.baselines import SceneGraphModel
from sgg.modeling.build import embed_names
from sgg.modeling.detectors.pretrained import (
    detectron2_config,
    detectron2_weights,
    trained_detector,
)


def named_checkpoint(cfg: CfgNode, config_path: Path, is_frozen: bool) -> Checkpoint | None:
    """MODEL.WEIGHTS, if that is one of ours, or Detectron2's for a detector that `is_frozen`."""
    checkpoint = Checkpoint.load_if_ours(path := local_copy(cfg.MODEL.WEIGHTS))
    if checkpoint:
        Priors.stored_in(checkpoint)  # refuses another kind of model
    if checkpoint or not is_frozen:
        return checkpoint
    theirs, name = cfg, cfg.MODEL.DETECTOR_CONFIG
    if name:
        beside = config_path.parent / name
        theirs = detectron2_config(str(beside) if beside.exists() else name)
    theirs.MODEL.DETECTOR.CLASSES = cfg.MODEL.DETECTOR.CLASSES or theirs.MODEL.DETECTOR.CLASSES
    return trained_detector(theirs, path, name or config_path)


def require_a_detector(checkpoint: Checkpoint) -> None:
    if checkpoint.config.get("MODEL.DETECTOR.NAME") == "given":
        raise InputError(f"{checkpoint.path}: holds no detector; it was trained on given boxes")


def initialise(
    cfg: CfgNode, model: SceneGraphModel, graphs: GraphSet, start: Checkpoint | None
) -> None:
    """`start` gives what it has. Without it, MODEL.WEIGHTS is a file of Detectron2's."""
    detector = model.detector
    if start is not None and (detector.look or not detector.is_trainable):
        # Such a detector is set up anew for each data set, but for the weights that it learns.
        learnt = dict(detector.named_parameters("detector")) if detector.is_trainable else {}
        dropped = {name for name in start.model if name.startswith("detector.")} - learnt.keys()
        kept = {name: x for name, x in start.model.items() if name not in dropped}
        start = replace(start, model=kept, config=start.config | {"MODEL.DETECTOR.NAME": ""})
    if start is None and cfg.MODEL.WEIGHTS:
        weights = detectron2_weights(path := local_copy(cfg.MODEL.WEIGHTS), model.detector)
        warm_start(cfg, model, weights, Vocabulary(), path)
    elif start is None or start.config["MODEL.DETECTOR.NAME"] != cfg.MODEL.DETECTOR.NAME:
        model.detector.initialise(cfg, graphs)
    if start is not None:
        warm_start(cfg, model, start.model, Priors.stored_in(start).vocabulary, start.path)
    embed_names(model)
