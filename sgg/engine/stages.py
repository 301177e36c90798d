"""The stages of a scene-graph run: each one's settings, data and trainer."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from sgg.checkpoint import Checkpoint
from sgg.config import CfgNode
from sgg.core import GraphSet
from sgg.data.cache import CachedLooks, CachedSamples, CachedViews, cache_home
from sgg.data.repeat_factors import repeat_factors
from sgg.data.training_samples import TrainingSamples
from sgg.engine.ceiling import log_ceiling
from sgg.engine.loop import Trainer
from sgg.engine.objective import Objective
from sgg.engine.run_folder import RunFolder
from sgg.engine.scorer import Scorer
from sgg.modeling.baselines import SceneGraphModel

logger = logging.getLogger(__name__)


def stage_config(cfg: CfgNode, training: str) -> CfgNode:
    """The settings of one stage: `detector`, `relations`, `joint` or `boxes`."""
    cfg = cfg.clone()
    cfg.MODEL.TRAINING = training
    if training == "relations":
        solver, own = cfg.SOLVER, cfg.SOLVER.RELATIONS
        solver.MAX_ITER = max(1, round(solver.MAX_ITER * own.STEP_FACTOR))
        solver.STEPS = [round(step * own.STEP_FACTOR) for step in solver.STEPS]
        for key in "IMS_PER_BATCH", "BASE_LR", "WEIGHT_DECAY":
            solver[key] = own[key] or solver[key]
        if cfg.MODEL.RELATION.CACHE_DIR:
            cfg.DATALOADER.NUM_WORKERS = 0  # a miss runs the detector, which lives in this process
    return cfg


def stage_trainer(
    cfg: CfgNode,
    model: SceneGraphModel,
    graphs: GraphSet,
    folder: RunFolder,
    start: Checkpoint,
    validation: Scorer | None,
) -> Trainer:
    """Trains `model` on `graphs`. Without a validation split, its pictures show those."""
    objective = Objective(cfg, model).to(model.device)
    resize, look = model.detector.resize, model.detector.look
    samples = TrainingSamples(cfg, graphs, model.priors.mirrored, resize, look is not None)
    scorer = replace(validation or Scorer(cfg, model, graphs), model=model)

    def illustrate() -> dict[str, np.ndarray]:
        samples.report_unusable()  # here, so that a long run says it early
        return scorer.sample_pictures()

    threshold = cfg.DATALOADER.REPEAT_THRESHOLD
    trainer = Trainer(
        cfg,
        model,
        objective,
        load=samples,
        groups=samples.groups,
        folder=folder,
        start=start,
        label=f"{cfg.MODEL.TRAINING} step",
        validate=partial(scorer.validate, folder.path) if validation else None,
        illustrate=illustrate,
        repeats=repeat_factors(graphs, threshold) if model.finds_relations else None,
    )
    if cfg.MODEL.TRAINING == "relations":
        split = "validation" if validation else "training"
        trainer.introduce = partial(log_ceiling, cfg, model, scorer.truth, split)
        if cfg.MODEL.RELATION.CACHE_DIR:
            home = cache_home(cfg, folder.path)
            trainer.load = CachedSamples(cfg, model, samples, objective.tasks, home)
    elif cfg.MODEL.TRAINING == "detector" and isinstance(look, CachedLooks):
        trainer.load = CachedViews(samples, look)
        note = "The first steps fill the cache; later ones are far faster than the time left says"
        trainer.introduce = partial(logger.info, note)
        cfg.DATALOADER.NUM_WORKERS = 0
    return trainer
