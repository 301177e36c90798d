"""`--inference`: evaluating a trained model."""

import logging
from pathlib import Path

from sgg.core import InputError
from sgg.pipeline.datasets import Priors, scoring_set
from sgg.pipeline.models import restore_model
from sgg.pipeline.request import ALGORITHM_KEY, Request
from sgg.pipeline.scoring import Scorer
from sgg.training.checkpoint import Checkpoint
from sgg.training.run_folder import RunFolder

logger = logging.getLogger(__name__)


def run_inference(request: Request) -> None:
    path, folder = _find_checkpoint(request)
    checkpoint = Checkpoint.load(path)
    request.recall_overrides(checkpoint.overrides, model_only=folder is None)
    if ALGORITHM_KEY in checkpoint.config:
        request.overrides.setdefault(ALGORITHM_KEY, checkpoint.config[ALGORITHM_KEY])
    cfg = request.config()
    folder = folder or request.folder(cfg)
    model, priors = restore_model(cfg, checkpoint), Priors.stored_in(checkpoint)
    truth = scoring_set(cfg, "test", folder.path, priors.vocabulary, request.instances)
    with folder.logging():
        name = "the detector" if model.relations is None else cfg.MODEL.RELATION.ALGORITHM
        logger.info(
            "Evaluating %s of %s, step %d, on %s", name, path, checkpoint.step, truth.source
        )
        Scorer(cfg, model, priors, truth).test(folder.path, request.visualize)


def _find_checkpoint(request: Request) -> tuple[Path, RunFolder | None]:
    """The checkpoint to evaluate and, if it is a run's own, that run's folder."""
    cfg = request.config()
    # A config file's MODEL.WEIGHTS may be where training starts, such as ImageNet's, which is no
    # model to evaluate; so it counts only where the run has no checkpoint.
    if cfg.MODEL.WEIGHTS and "MODEL.WEIGHTS" in request.overrides:
        return Path(cfg.MODEL.WEIGHTS).expanduser(), None
    folder = request.latest_folder(cfg)
    if request.resume_step is not None:
        return folder.require_step(request.resume_step), folder
    if last := folder.last_checkpoint():
        return last, folder
    if cfg.MODEL.WEIGHTS.endswith(".pth") and "://" not in cfg.MODEL.WEIGHTS:
        return Path(cfg.MODEL.WEIGHTS).expanduser(), None
    raise InputError(
        f"{folder.path}: no checkpoint to evaluate; train first, or name one with MODEL.WEIGHTS"
    )
