"""Training and evaluating a scene-graph model."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sgg.checkpoint import Checkpoint
from sgg.config import CfgNode, find_config, flatten, load_config
from sgg.config.keys import configures_detector
from sgg.core import GraphSet, InputError
from sgg.data.cache import CachedSamples
from sgg.data.datasets import numbered_like, scoring_set, training_set
from sgg.data.provenance import data_digest, trained_on
from sgg.data.repeat_factors import repeat_factors
from sgg.data.training_samples import TrainingSamples
from sgg.deploy.fast_layers import use_fast_layers
from sgg.engine.ceiling import log_ceiling
from sgg.engine.loop import Trainer
from sgg.engine.objective import Objective
from sgg.engine.run_folder import RunFolder
from sgg.engine.runner import Experiment
from sgg.engine.scorer import RESULT_FILES, Scorer
from sgg.engine.starting_weights import initialise, named_checkpoint
from sgg.modeling import Priors, build_model, load_model
from sgg.modeling.baselines import SceneGraphModel
from sgg.visualization import require_graphviz

logger = logging.getLogger(__name__)
ALGORITHM_KEY, FREQUENCY_KEY = "MODEL.RELATION.ALGORITHM", "MODEL.RELATION.FREQUENCY_ONLY"
NO_FINGERPRINTS = torch.zeros(0, 2, dtype=torch.int64)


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


class SceneGraphExperiment(Experiment):
    """Trains the parts that MODEL.TRAINING names, and scores every task that the model has."""

    FIRST_STAGE, RESULT_FILES = "detector", RESULT_FILES
    FIXED_KEYS = (
        *Experiment.FIXED_KEYS,
        "MODEL.TRAINING",
        "MODEL.BACKBONE.FREEZE_AT",
        FREQUENCY_KEY,
    )

    def load_config(self, overrides: Mapping[str, Any]) -> CfgNode:
        return load_config(self.config_path, overrides)

    def run_name(self) -> str:
        if self.cfg.MODEL.TRAINING == "detector":
            return self.FIRST_STAGE
        own = self.cfg.MODEL.RELATION
        return "freq_prior" if own.FREQUENCY_ONLY else own.ALGORITHM

    def run(self) -> None:
        if self.visualize:
            require_graphviz()
        super().run()

    def stages(self, resumed: Checkpoint | None, earlier: Checkpoint | None) -> list[Trainer]:
        training, stored = self.cfg.MODEL.TRAINING, resumed or earlier
        is_frozen = training in ("relations", "boxes")
        freezes_rcnn = is_frozen and self.cfg.MODEL.DETECTOR.NAME == "rcnn"
        self.graphs, self.fingerprints = training_set(self.cfg, self.folder.path)
        start = None
        if self.cfg.MODEL.WEIGHTS and resumed is None:
            start = named_checkpoint(self.cfg, self.config_path, freezes_rcnn)
        elif freezes_rcnn and resumed is None:
            start = self._detector_of_another_run()
        if source := stored or start:
            self.fingerprints = _joined(self.fingerprints, source)
            if stored or freezes_rcnn:
                self.adopt(source, None if resumed else configures_detector)
            if freezes_rcnn:
                self.graphs = numbered_like(
                    self.graphs, Priors.stored_in(source).vocabulary, source.path
                )
        logger.info("Training on %s: %s", self.graphs.source, self.graphs.census())
        priors = Priors.count(self.graphs, self.cfg.MODEL.RELATION.MIRRORED)
        if stored:
            priors = self._require_same_data(stored, priors)
        last = stage_config(self.cfg, "relations" if training == "stepwise" else training)
        torch.manual_seed(self.cfg.SEED)
        self.model = model = build_model(last, priors)
        if not (model.detector.is_trainable or is_frozen):
            raise InputError(
                f"{self.config_path}: the detector {last.MODEL.DETECTOR.NAME!r} cannot be trained; "
                "set MODEL.TRAINING relations, or boxes to train without photos"
            )
        if start and freezes_rcnn:
            start.restore(model.detector, "detector.")  # no part of it may be missing
        if resumed is None:
            initialise(last, model, self.graphs, start)
        for backbone, _ in model.to(self.device).detector.backbones():
            use_fast_layers(backbone)
        self.test_scorer, self.val_scorer = self._scorer("TEST"), self._scorer("VAL")
        stages = [self._trainer(last, model, self.folder, resumed)]
        if training == "stepwise" and resumed is None:
            alone = SceneGraphModel(priors=priors, detector=model.detector).to(self.device)
            stages.insert(
                0,
                self._trainer(stage_config(self.cfg, "detector"), alone, self.first_stage, earlier),
            )
        return stages

    def _detector_of_another_run(self) -> Checkpoint:
        if not (name := self.cfg.MODEL.DETECTOR_CONFIG):
            raise InputError(
                f"{self.config_path}: MODEL.TRAINING {self.cfg.MODEL.TRAINING} needs a detector: "
                "set MODEL.WEIGHTS or MODEL.DETECTOR_CONFIG"
            )
        path = find_config(name, self.config_path.parent)
        for session in self.session, None:
            other = SceneGraphExperiment(str(path), session=session)
            if (final := other.folder_named(other.run_name()).final).exists():
                return Checkpoint.load(final)
        raise InputError(
            f"{final}: no trained detector; train one with --config-file {path}, "
            "or name its checkpoint with MODEL.WEIGHTS"
        )

    def _require_same_data(self, checkpoint: Checkpoint, priors: Priors) -> Priors:
        stored, source, digest = (
            Priors.stored_in(checkpoint),
            self.graphs.source,
            data_digest(self.graphs),
        )
        if stored.vocabulary != priors.vocabulary:
            raise InputError(f"{checkpoint.path}: its vocabulary is not that of {source}")
        is_same = stored.triplet_counts.equal(priors.triplet_counts)
        if not is_same or checkpoint.metadata.get("data", digest) != digest:
            raise InputError(f"{checkpoint.path}: was trained on other data than {source}")
        return stored

    def _trainer(
        self, cfg: CfgNode, model: SceneGraphModel, folder: RunFolder, resumed: Checkpoint | None
    ) -> Trainer:
        seen = {"data": data_digest(self.graphs), "fingerprints": self.fingerprints}
        start = self.starting_point(cfg, model.priors.metadata() | seen, resumed)
        if resumed is not None:
            resumed.restore(model)
        objective = Objective(cfg, model).to(self.device)
        samples = TrainingSamples(cfg, self.graphs, model.priors.mirrored, model.detector.resize)
        load: Any = samples
        if cfg.MODEL.TRAINING == "relations" and cfg.MODEL.RELATION.CACHE_DIR:
            home = folder.path / Path(cfg.MODEL.RELATION.CACHE_DIR).expanduser()
            load = CachedSamples(cfg, model, samples, objective.tasks, home)
        scorer = replace(self.val_scorer or Scorer(cfg, model, self.graphs), model=model)

        def illustrate() -> dict[str, np.ndarray]:
            samples.report_unusable()  # here, so that a long run says it early
            return scorer.sample_pictures()

        validate = partial(scorer.validate, folder.path) if self.val_scorer else None
        data = load, samples.groups
        repeats = (
            repeat_factors(self.graphs, cfg.DATALOADER.REPEAT_THRESHOLD)
            if model.finds_relations
            else None
        )
        split = "validation" if self.val_scorer else "training"
        introduce = (
            partial(log_ceiling, cfg, model, scorer.truth, split)
            if cfg.MODEL.TRAINING == "relations"
            else None
        )
        label = f"{cfg.MODEL.TRAINING} step"
        return Trainer(
            cfg,
            model,
            objective,
            *data,
            folder,
            start,
            label,
            validate,
            illustrate,
            repeats,
            introduce,
        )

    def _scorer(self, split: str) -> Scorer | None:
        if not (names := self.cfg.DATASETS[split]) and not self.inference:
            return None
        graphs: GraphSet = scoring_set(
            self.cfg, split, self.folder.path, self.model, self.instances
        )
        notes = []
        if seen := trained_on(graphs, self.fingerprints):
            if (
                not self.inference
                and names == self.cfg.DATASETS.TRAIN
                and Path(names[0]).is_dir()
                and seen == len(graphs)
            ):
                raise InputError(
                    f"{names[0]}: has no separate splits for DATASETS.TRAIN and DATASETS.{split}; "
                    "divide it into files or folders named train, val and test"
                )
            note = f"{seen:,} of the {len(graphs):,} images of {graphs.source} were trained on"
            notes.append(f"{note}, so the scores flatter the model")
            logger.info("%s", notes[0])
        return Scorer(self.cfg, self.model, graphs, notes)

    def evaluate(self) -> None:
        own, named = self.cfg.MODEL, self.folder
        if not self.cfg.OUTPUT_DIR and "MODEL.WEIGHTS" not in self.overrides:
            self.folder = self._latest_run()
        if (
            own.RELATION.FREQUENCY_ONLY
            and own.TRAINING in ("relations", "boxes")
            and not own.WEIGHTS
        ):
            # The table on given boxes, or on another run's detector, needs only counting.
            last = self.folder.last_checkpoint()
            has_new_data = "DATASETS.TRAIN" in self.overrides
            if last is None or (has_new_data and Checkpoint.load(last).config.get(FREQUENCY_KEY)):
                self.folder, self.inference = named, False
                return self.train()
        return super().evaluate()

    def _latest_run(self) -> RunFolder:
        """The run of the algorithm that the user names, or else the config's most recent."""
        if ALGORITHM_KEY in self.overrides and self.cfg.MODEL.TRAINING != "detector":
            return self.folder_named(self.cfg.MODEL.RELATION.ALGORITHM)
        runs = map(RunFolder, self.folder.path.parent.glob(f"*{self.suffix}"))
        times = {run: last.stat().st_mtime_ns for run in runs if (last := run.last_checkpoint())}
        return max(times, key=times.__getitem__, default=self.folder)

    def restore(self, checkpoint: Checkpoint) -> None:
        Priors.stored_in(checkpoint)  # refuses another kind of model
        if checkpoint.config.get(FREQUENCY_KEY) and self.cfg.MODEL.TRAINING != "detector":
            self.recall({FREQUENCY_KEY: True})
        own = self.cfg.MODEL
        only_detector = own.TRAINING == "detector" or own.RELATION.FREQUENCY_ONLY
        if checkpoint.config["MODEL.TRAINING"] == "detector" and not only_detector:
            raise InputError(
                f"{checkpoint.path}: holds only a detector, but the config needs relations"
            )
        self.adopt(checkpoint, configures_detector if only_detector else None)
        if "MODEL.WEIGHTS" in self.overrides and checkpoint.path == Path(own.WEIGHTS).expanduser():
            self.folder = self.folder_named(self.run_name())
        self.model = load_model(checkpoint, flatten(self.cfg)).to(self.device)
        self.fingerprints = _joined(NO_FINGERPRINTS, checkpoint)
        self.test_scorer = self._scorer("TEST")
        name = {"detector": "the detector", "freq_prior": "the frequency table"}
        place = (
            f"{checkpoint.path}, step {checkpoint.step}, on {' + '.join(self.cfg.DATASETS.TEST)}"
        )
        logger.info("Evaluating %s of %s", name.get(self.run_name(), self.run_name()), place)

    def test(self) -> None:
        assert self.test_scorer is not None
        self.test_scorer.test(self.folder.path, self.visualize)


def _joined(fingerprints: torch.Tensor, checkpoint: Checkpoint) -> torch.Tensor:
    earlier = checkpoint.metadata.get("fingerprints", NO_FINGERPRINTS)
    return torch.cat([fingerprints, earlier]).unique(dim=0)
