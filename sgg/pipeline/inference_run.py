"""`--inference`: evaluating a trained model."""

import logging
from pathlib import Path

from sgg.core import InputError
from sgg.pipeline.datasets import scoring_set
from sgg.pipeline.models import restore_model, takes_only_the_detector
from sgg.pipeline.priors import Priors
from sgg.pipeline.request import ALGORITHM_KEY, FREQUENCY_KEY, Request
from sgg.pipeline.scoring import RESULT_FILES, Scorer
from sgg.training import distributed
from sgg.training.checkpoint import Checkpoint
from sgg.training.config import flatten
from sgg.training.run_folder import RunFolder

logger = logging.getLogger(__name__)


def run_inference(request: Request) -> None:
    path, folder = _find_checkpoint(request)
    checkpoint = Checkpoint.load(path)
    stored, cfg = dict(checkpoint.overrides), request.config()
    is_own = path.resolve().is_relative_to((folder or request.folder(cfg)).path.resolve())
    if cfg.DATASETS.TEST and not is_own:
        stored.pop("DATASETS.TEST", None)  # somebody else's checkpoint, on this config's data
    request.recall_overrides(stored)
    if ALGORITHM_KEY in checkpoint.config:
        request.overrides.setdefault(ALGORITHM_KEY, checkpoint.config[ALGORITHM_KEY])
    request.follow(checkpoint, detector_only=takes_only_the_detector(request.config()))
    cfg = request.config()
    is_partial_or_other = bool(request.instances) or path != (folder and folder.last_checkpoint())
    for key in FREQUENCY_KEY, "TEST.LOGIT_ADJUSTMENT":
        is_partial_or_other |= checkpoint.config.get(key, 0) != flatten(cfg)[key]
    folder = folder or request.folder(cfg)
    model, priors = restore_model(cfg, checkpoint), Priors.stored_in(checkpoint)
    truth = scoring_set(cfg, "test", folder.path, priors.vocabulary, request.instances)
    with folder.logging():
        if is_partial_or_other and distributed.is_main():
            folder.set_aside([folder.path / name for name in RESULT_FILES])
        own = cfg.MODEL.RELATION
        name = "the frequency table" if own.FREQUENCY_ONLY else own.ALGORITHM
        name = "the detector" if model.relations is None else name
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
    earlier = " (earlier runs' are in earlier/)" * (folder.path / "earlier").exists()
    raise InputError(
        f"{folder.path}: no checkpoint to evaluate; train first, or name one with MODEL.WEIGHTS"
        + earlier
    )
