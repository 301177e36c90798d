"""Building a model from a config, and from a checkpoint."""

import traceback

import torch
from detectron2.config import CfgNode

from sgg.core import InputError
from sgg.modeling.boxes_model import BoxesModel
from sgg.modeling.meta_arch import GraphRCNN
from sgg.modeling.relation_stage import build_relations
from sgg.pipeline.config import require_same_model
from sgg.pipeline.priors import Priors
from sgg.training.checkpoint import Checkpoint
from sgg.training.distributed import choose_device

Model = GraphRCNN | BoxesModel


def build_model(cfg: CfgNode, priors: Priors) -> Model:
    torch.manual_seed(cfg.SEED)
    device = choose_device(cfg.MODEL.DEVICE)
    if cfg.MODEL.TRAINING == "boxes":
        return BoxesModel(build_relations(cfg, priors.vocabulary, priors.triplet_counts)).to(device)
    try:
        model = GraphRCNN.from_config(cfg, priors.vocabulary, priors.triplet_counts)
    except InputError:
        raise
    except (AssertionError, KeyError, IndexError, ValueError) as error:
        # Detectron2 checks its own keys with these, often with no message but the line itself.
        line = traceback.extract_tb(error.__traceback__)[-1].line
        cause = (
            error.args[0] if error.args and " " in str(error.args[0]) else f"{error!r} in `{line}`"
        )
        raise InputError(f"the config's MODEL keys do not make a model: {cause}") from error
    return model.to(device)


def takes_only_the_detector(cfg: CfgNode) -> bool:
    return cfg.MODEL.TRAINING == "detector" or cfg.MODEL.RELATION.FREQUENCY_ONLY


def restore_model(cfg: CfgNode, checkpoint: Checkpoint) -> Model:
    detector_only, trained = takes_only_the_detector(cfg), checkpoint.config.get("MODEL.TRAINING")
    if trained == "detector" and not detector_only:
        raise InputError(
            f"{checkpoint.path}: holds only a detector, but the config needs relations"
        )
    if (trained == "boxes") != (cfg.MODEL.TRAINING == "boxes"):
        raise InputError(
            f"{checkpoint.path}: trained with MODEL.TRAINING {trained}, "
            f"but the config has {cfg.MODEL.TRAINING}"
        )
    require_same_model(cfg, checkpoint, detector_only)
    model = build_model(cfg, Priors.stored_in(checkpoint))
    if not detector_only:
        checkpoint.restore(model)
    elif isinstance(model, GraphRCNN):
        checkpoint.restore(model.detector, "detector.")
    return model
