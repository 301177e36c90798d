"""Training and evaluating a scene-graph model."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from sgg.checkpoint import Checkpoint
from sgg.config import CfgNode, find_config, flatten, load_config
from sgg.config.keys import configures_detector
from sgg.core import InputError
from sgg.data.cache import CachedLooks, cache_home
from sgg.data.datasets import frozen_training, numbered_like, scoring_set, training_set
from sgg.data.provenance import data_digest, resumed_priors, trained_on, with_earlier
from sgg.deploy.fast_layers import use_fast_layers
from sgg.engine.loop import Trainer
from sgg.engine.run_folder import RunFolder
from sgg.engine.runner import Experiment
from sgg.engine.scorer import RESULT_FILES, Scorer
from sgg.engine.stages import stage_config, stage_trainer
from sgg.engine.starting_weights import initialise, named_checkpoint, require_a_detector
from sgg.modeling import Priors, build_model, load_model
from sgg.modeling.baselines import SceneGraphModel
from sgg.modeling.heads import RELATION_HEADS
from sgg.visualization import require_graphviz

logger = logging.getLogger(__name__)
ALGORITHM_KEY, FREQUENCY_KEY = "MODEL.RELATION.ALGORITHM", "MODEL.RELATION.FREQUENCY_ONLY"
SIZE_KEYS = "INPUT.MIN_SIZE_TEST", "INPUT.MAX_SIZE_TEST"
FROZEN = ("relations", "boxes")  # the kinds of training that leave the detector as it is


class SceneGraphExperiment(Experiment):
    """Trains the parts that MODEL.TRAINING names, and scores every task that the model has."""

    FIRST_STAGE, RESULT_FILES = "detector", RESULT_FILES
    FIXED_KEYS = (
        *("SOLVER.OPTIMIZER", "SOLVER.TRAINABLE"),
        *("MODEL.TRAINING", "MODEL.BACKBONE.FREEZE_AT", FREQUENCY_KEY),
    )

    def load_config(self, overrides: Mapping[str, Any]) -> CfgNode:
        return load_config(self.config_path, overrides)

    def run_name(self) -> str:
        if self.cfg.MODEL.TRAINING == "detector":
            return self.FIRST_STAGE
        own = self.cfg.MODEL.RELATION
        return "freq_prior" if own.FREQUENCY_ONLY else own.ALGORITHM

    def run(self) -> None:
        if ALGORITHM_KEY in self.overrides:  # a typing mistake must not name a folder
            RELATION_HEADS[self.cfg.MODEL.RELATION.ALGORITHM]
        if self.visualize:
            require_graphviz()
        super().run()

    def recall(self, stored: dict[str, Any]) -> None:
        if self.cfg.MODEL.RELATION.FREQUENCY_ONLY and stored.get("MODEL.TRAINING") == "detector":
            del stored["MODEL.TRAINING"]  # the table adds relations to any detector
        super().recall(stored)

    def stages(self, resumed: Checkpoint | None, earlier: Checkpoint | None) -> list[Trainer]:
        if self.cfg.MODEL.TRAINING == "auto":
            self._settle({"MODEL.TRAINING": frozen_training(self.cfg, self.folder.path)})
        self.graphs, self.fingerprints = training_set(self.cfg, self.folder.path)
        logger.info("Training on %s: %s", self.graphs.source, self.graphs.census())
        self.model = model = self._starting_model(resumed, earlier)
        for backbone, _ in model.to(self.device).detector.backbones():
            use_fast_layers(backbone)
        if model.detector.look and self.cfg.MODEL.RELATION.CACHE_DIR:
            home = cache_home(self.cfg, self.folder.path)
            model.detector.look = CachedLooks(self.cfg, model.detector, home)
        self.test_scorer, self.val_scorer = self._scorer("TEST"), self._scorer("VAL")
        if self.cfg.MODEL.TRAINING != "stepwise":
            return [self._stage(self.cfg.MODEL.TRAINING, model, self.folder, resumed)]
        last = self._stage("relations", model, self.folder, resumed)
        alone = SceneGraphModel(priors=model.priors, detector=model.detector).to(self.device)
        if resumed is not None:
            return [last]
        return [self._stage("detector", alone, self.first_stage, earlier), last]

    def _stage(
        self, training: str, model: SceneGraphModel, folder: RunFolder, resumed: Checkpoint | None
    ) -> Trainer:
        cfg = stage_config(self.cfg, training)
        seen = {"data": data_digest(self.graphs), "fingerprints": self.fingerprints}
        start = self.starting_point(cfg, model.priors.metadata() | seen, resumed)
        if resumed is not None:
            resumed.restore(model)
        return stage_trainer(cfg, model, self.graphs, folder, start, self.val_scorer)

    def _starting_model(
        self, resumed: Checkpoint | None, earlier: Checkpoint | None
    ) -> SceneGraphModel:
        """A checkpoint that is resumed or frozen also decides the config and the class numbers."""
        own, stored, start = self.cfg.MODEL, resumed or earlier, None
        freezes_rcnn = own.TRAINING in FROZEN and own.DETECTOR.NAME == "rcnn"
        if own.WEIGHTS and resumed is None:
            start = named_checkpoint(self.cfg, self.config_path, freezes_rcnn)
            if start and start.metadata.get("from_detectron2"):
                self._settle({key: start.config[key] for key in SIZE_KEYS} | self.overrides)
        elif freezes_rcnn and resumed is None:
            start = self._detector_of_another_run()
        if source := stored or start:
            self.fingerprints = with_earlier(self.fingerprints, source)
            if stored or freezes_rcnn:
                self.adopt(source, None if resumed else configures_detector)
            if freezes_rcnn:
                require_a_detector(source)
                self.graphs = numbered_like(self.graphs, source)
        if stored:
            priors = resumed_priors(stored, self.graphs)
        else:
            priors = Priors.count(self.graphs, self.cfg.MODEL.RELATION.MIRRORED)
        torch.manual_seed(self.cfg.SEED)
        model = build_model(self.cfg, priors)
        if not (model.detector.is_trainable or own.TRAINING in FROZEN):
            raise InputError(
                f"{self.config_path}: the detector {own.DETECTOR.NAME!r} cannot be trained; "
                "set MODEL.TRAINING relations, or boxes to train without photos"
            )
        if start and freezes_rcnn:
            start.restore(model.detector, "detector.")  # no part of it may be missing
        if resumed is None:
            initialise(self.cfg, model, self.graphs, start)
        return model

    def _settle(self, settings: dict[str, Any]) -> None:
        """As overrides, so that the run remembers them."""
        self.overrides = self.overrides | settings
        self.cfg = self.load_config(self.overrides)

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
                return Checkpoint.load(final).only("detector.")
        raise InputError(
            f"{final}: no trained detector; train one with --config-file {path}, "
            "or name its checkpoint with MODEL.WEIGHTS"
        )

    def _scorer(self, split: str) -> Scorer | None:
        if not (names := self.cfg.DATASETS[split]) and not self.inference:
            return None
        graphs = scoring_set(self.cfg, split, self.folder.path, self.model, self.instances)
        if not (seen := trained_on(graphs, self.fingerprints)):
            return Scorer(self.cfg, self.model, graphs)
        is_one_folder = names == self.cfg.DATASETS.TRAIN and Path(names[0]).is_dir()
        if is_one_folder and seen == len(graphs) and not self.inference:
            raise InputError(
                f"{names[0]}: has no separate splits for DATASETS.TRAIN and DATASETS.{split}; "
                "divide it into files or folders named train, val and test"
            )
        note = f"{seen:,} of the {len(graphs):,} images of {graphs.source} were trained on"
        logger.info("%s", note := f"{note}, so the scores flatter the model")
        return Scorer(self.cfg, self.model, graphs, [note])

    def evaluate(self) -> None:
        own, named = self.cfg.MODEL, self.folder
        if not self.cfg.OUTPUT_DIR and "MODEL.WEIGHTS" not in self.overrides:
            self.folder = self._latest_run()
        if own.RELATION.FREQUENCY_ONLY and own.TRAINING in (*FROZEN, "auto") and not own.WEIGHTS:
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
        own, trained = self.cfg.MODEL, checkpoint.config["MODEL.TRAINING"]
        only_detector = own.TRAINING == "detector" or own.RELATION.FREQUENCY_ONLY
        if own.TRAINING == "detector":
            require_a_detector(checkpoint)
        elif trained == "detector" and not only_detector:
            raise InputError(
                f"{checkpoint.path}: holds only a detector, but the config needs relations"
            )
        if not only_detector or (own.TRAINING in ("auto", "relations") and trained in FROZEN):
            self._settle({"MODEL.TRAINING": trained})  # without photos, it has no pixel features
        self.adopt(checkpoint, configures_detector if only_detector else None)
        if "MODEL.WEIGHTS" in self.overrides and checkpoint.path == Path(own.WEIGHTS).expanduser():
            self.folder = self.folder_named(self.run_name())
        self.model = load_model(checkpoint, flatten(self.cfg)).to(self.device)
        self.fingerprints = with_earlier(torch.zeros(0, 2).long(), checkpoint)
        self.test_scorer, name = self._scorer("TEST"), self.run_name()
        name = {"detector": "the detector", "freq_prior": "the frequency table"}.get(name, name)
        place = checkpoint.path, checkpoint.step, " + ".join(self.cfg.DATASETS.TEST)
        logger.info("Evaluating %s of %s, step %d, on %s", name, *place)

    def test(self) -> None:
        assert self.test_scorer is not None
        self.test_scorer.test(self.folder.path, self.visualize)
