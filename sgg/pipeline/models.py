"""Building a model from a config, and from a checkpoint."""

import traceback

import torch
from detectron2.config import CfgNode

from sgg.core import InputError
from sgg.modeling.meta_arch import GraphRCNN
from sgg.pipeline.config import require_same_model
from sgg.pipeline.datasets import Priors
from sgg.training.checkpoint import Checkpoint
from sgg.training.distributed import choose_device


def build_model(cfg: CfgNode, priors: Priors) -> GraphRCNN:
    torch.manual_seed(cfg.SEED)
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
    return model.to(choose_device(cfg.MODEL.DEVICE))


def restore_model(cfg: CfgNode, checkpoint: Checkpoint) -> GraphRCNN:
    detector_only = cfg.MODEL.TRAINING == "detector"
    if checkpoint.config.get("MODEL.TRAINING") == "detector" and not detector_only:
        raise InputError(
            f"{checkpoint.path}: holds only a detector, but the config needs relations"
        )
    require_same_model(cfg, checkpoint, detector_only)
    model = build_model(cfg, Priors.stored_in(checkpoint))
    if detector_only:
        checkpoint.restore(model.detector, "detector.")
    else:
        checkpoint.restore(model)
    return model
