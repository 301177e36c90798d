"""Training and evaluating a correspondence model. docs/correspondence.md explains its keys."""

import logging
from collections.abc import Mapping
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.utils import comm

from sgg.checkpoint import Checkpoint
from sgg.config import CfgNode, as_config
from sgg.config.keys import TRAINING_DEFAULTS, TRAINING_RULES, within
from sgg.config.loading import file_entries, merged_settings, require
from sgg.core import InputError
from sgg.core.errors import counted
from sgg.correspondence.data.photo_sets import build_quartets, models, scoring_set, training_photos
from sgg.correspondence.extras import opencv
from sgg.correspondence.modeling.losses import CycleConsistency, Imitation
from sgg.correspondence.models import (
    ARCHITECTURE,
    MAX_INPUT_SIZE,
    MAX_WIDTH,
    NETWORKS,
    build_network,
    restore_network,
)
from sgg.correspondence.reports import Scorer, quartet_picture
from sgg.engine.loop import Trainer
from sgg.engine.run_folder import RunFolder
from sgg.engine.runner import Experiment

logger = logging.getLogger(__name__)

DEFAULTS = {
    **TRAINING_DEFAULTS,
    "DATASETS.MESHES": [],
    "MODEL.FLOW": {"ENCODER": "paper", "WIDTH": 256, "INPUT_SIZE": 224},
    "MODEL.FLOW.PRETRAINED": "facebook/dinov2-small",
    "RETRIEVAL": {"ELEVATIONS": [2.0, 10.0, 20.0], "STRETCHES": [1.0], "SAME_SIDE": True},
    "QUARTETS": {"MAX_TURN": 120.0, "MODELS_PER_PAIR": 10, "VARIANTS": 0, "CUT_OUT": 0.5},
    "LOSS": {"FOUR_CYCLE": 1.0, "THREE_CYCLE": 0.0, "TWO_CYCLE": 0.0, "MATCHABILITY": 100.0},
    "LOSS.RENDERED": 0.0,
    "LOSS.RETRIEVED": 0.0,
    "SOLVER.IMITATION_FACTOR": 0.0,
    "TEST.RENDERED_PAIRS": 200,
}
RULES = {
    **TRAINING_RULES,
    **within(0, inf, "LOSS.FOUR_CYCLE LOSS.THREE_CYCLE LOSS.TWO_CYCLE LOSS.MATCHABILITY"),
    **within(0, inf, "LOSS.RENDERED LOSS.RETRIEVED SOLVER.IMITATION_FACTOR"),
    **within(1, inf, "QUARTETS.MODELS_PER_PAIR TEST.RENDERED_PAIRS"),
    "MODEL.META_ARCHITECTURE": [ARCHITECTURE],
    "MODEL.FLOW.ENCODER": list(NETWORKS),
    "MODEL.FLOW.WIDTH": (8, MAX_WIDTH),
    "MODEL.FLOW.INPUT_SIZE": (32, MAX_INPUT_SIZE),
    "RETRIEVAL.ELEVATIONS": (-89, 89),
    "RETRIEVAL.STRETCHES": (0.25, 4),
    "QUARTETS.MAX_TURN": (0, 180),
    "QUARTETS.VARIANTS": (0, 2**31),
    "QUARTETS.CUT_OUT": (0, 1),
}


def correspondence_config(path: Path, overrides: Mapping[str, Any] | None = None) -> CfgNode:
    settings = merged_settings(file_entries(path), overrides or {}, DEFAULTS)
    require(settings, path, RULES)
    for key in "RETRIEVAL.ELEVATIONS", "RETRIEVAL.STRETCHES":
        if not settings[key]:
            raise InputError(f"{path}: {key} needs at least one value")
    return as_config(settings)


class CorrespondenceExperiment(Experiment):
    """Imitates a classical flow, then closes cycles, and scores keypoint transfer."""

    FIRST_STAGE = "imitation"

    def load_config(self, overrides: Mapping[str, Any]) -> CfgNode:
        opencv()
        return correspondence_config(self.config_path, overrides)

    def run_name(self) -> str:
        return "cycles"

    def stages(self, resumed: Checkpoint | None, earlier: Checkpoint | None) -> list[Trainer]:
        photos, self.meshes = training_photos(self.cfg), models(self.cfg)
        self.val, self.truth = (
            scoring_set(self.cfg, key, self.instances) if self.cfg.DATASETS[key] else None
            for key in ("VAL", "TEST")
        )
        start, weights = resumed or earlier, self.cfg.MODEL.WEIGHTS
        if start := start or (Checkpoint.load(Path(weights).expanduser()) if weights else None):
            self.network = restore_network(start).to(self.device)
            self.adopt(start)
        else:
            self.network = build_network(self.cfg).to(self.device)
        cfg, sizes = (
            self.cfg,
            (counted(len(photos), "photo"), counted(len(self.meshes), "3D model")),
        )
        self.quartets = build_quartets(cfg, photos, self.meshes, self.network.input_size)
        logger.info("Training on %s and %s", *sizes)
        known = {hash(photo.tobytes()) for photo in self.quartets.photos}
        if self.truth and (seen := sum(hash(one.tobytes()) in known for one in self.truth.photos)):
            logger.info("Also among the training photos: %s", counted(seen, "test photo"))
        stages = [self._trainer(cfg, self.folder, resumed)]
        steps = round(cfg.SOLVER.MAX_ITER * cfg.SOLVER.IMITATION_FACTOR)
        if steps and resumed is None and not weights:
            short = cfg.clone()
            short.SOLVER.MAX_ITER = max(steps, earlier.step if earlier else 0)
            stages.insert(0, self._trainer(short, self.first_stage, earlier))
        return stages

    def _trainer(self, cfg: CfgNode, folder: RunFolder, resumed: Checkpoint | None) -> Trainer:
        imitates = folder == self.first_stage
        weights = {name.lower(): weight for name, weight in cfg.LOSS.items()}
        objective = Imitation(self.network) if imitates else CycleConsistency(self.network, weights)
        return Trainer(
            cfg,
            model=objective,
            objective=objective,
            load=partial(_each, self.quartets.example if imitates else self.quartets),
            groups=np.zeros(len(self.quartets.photos)),
            folder=folder,
            start=self.starting_point(cfg, {"network": self.network.metadata()}, resumed),
            label="imitation step" if imitates else "cycle step",
            validate=Scorer(self.network, self.val).scores if self.val else None,
            illustrate=self._illustrate,
        )

    def _illustrate(self) -> dict[str, np.ndarray]:
        pictures = {"quartets": quartet_picture(self.quartets)}
        if self.val is not None:
            pictures["transfer"] = np.asarray(Scorer(self.network, self.val).picture(0))
        return pictures

    def restore(self, checkpoint: Checkpoint) -> None:
        self.network = restore_network(checkpoint).to(self.device)
        self.truth, self.meshes = scoring_set(self.cfg, "TEST", self.instances), models(self.cfg)
        logger.info("Evaluating %s, step %d", checkpoint.path, checkpoint.step)

    def test(self) -> None:
        if self.truth is not None and comm.is_main_process():
            quartets = build_quartets(
                self.cfg, self.truth.photos, self.meshes, self.network.input_size
            )
            pairs = self.cfg.TEST.RENDERED_PAIRS
            Scorer(self.network, self.truth).test(self.folder.path, quartets, pairs, self.visualize)


def _each(load: Any, draws: list[Any]) -> list[Any]:
    return list(map(load, draws))
